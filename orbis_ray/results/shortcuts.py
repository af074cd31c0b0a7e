"""What the test for shortcuts says of each line: its reliance on each cue, and its score with the shortcuts broken."""

from collections.abc import Sequence

from orbis_ray.data.tables.cells import header_key
from orbis_ray.evaluation.metric import Answers
from orbis_ray.evaluation.verdicts import Sample
from orbis_ray.results.cells import CellResult
from orbis_ray.results.rows import Results
from orbis_ray.shortcuts import conclusions
from orbis_ray.shortcuts.swaps import BROKEN
from orbis_ray.spec.ablation import WITHOUT_COLUMNS
from orbis_ray.store.cues import Measured
from orbis_ray.store.entries import Ref
from orbis_ray.store.plans import PlannedRow
from orbis_ray.store.records import SCORED_KIND
from orbis_ray.training.stored import StoredLabels, StoredTrial

_METRIC = "balanced"


class SwappedScores:
    """The stored answers of a sweep's rows on the splits with swapped cues, each read once."""

    def __init__(self, results: Results) -> None:
        self._results, self._labels = results, StoredLabels(results.store)
        self._read: dict[tuple[str, int], tuple[StoredTrial, dict[str, Answers]] | None] = {}

    def reliance(self, cell: CellResult, place: int) -> Measured | None:
        """The validation accuracy that the cell's models lose to the cue at this place of the findings."""
        return conclusions.reliance([found[1] for row in cell.rows if (found := self._of(row))], place)

    def broken(self, rows: Sequence[PlannedRow], split: str) -> Sample:
        """One cell's class-balanced accuracy by seed, on `val` or `test` with the shortcuts broken."""
        values, noise, sources, test_set = {}, {}, {}, ""
        for row in rows:
            trial, by_split = self._of(row) or (None, {})
            if not trial or not trial.task or not (answers := by_split.get(BROKEN[split])):
                continue
            metric = trial.task.every_metric[_METRIC]
            if (value := metric.value(answers)) is not None:
                values[row.seed], sources[row.seed] = value, row.swapped
                if (terms := metric.noise(answers)) is not None:
                    noise[row.seed], test_set = terms, self._labels.identity(answers.truth)
        return Sample(values, noise, test_set, sources=sources)

    def without(self, cell: CellResult, cues: frozenset[str]) -> Sample:
        """The cell's class-balanced test accuracy when just these cues are of no use. Empty if it has no such score."""
        own = set(cell.data.cues.shortcuts if cell.data.cues else ())
        if own != {cue for cue in cues if not leaves_out(cell, cue)}:
            return Sample({})
        return self.broken(cell.rows, "test") if own else self._results.sample(cell.rows, f"test_{_METRIC}")

    def _of(self, row: PlannedRow) -> tuple[StoredTrial, dict[str, Answers]] | None:
        if not row.swapped or not (record := self._results.record(row)):
            return None
        if (key := (row.swapped, record.step)) not in self._read:
            trial = StoredTrial.find(Ref(SCORED_KIND, row.swapped), self._labels)
            self._read[key] = (trial, trial.answers(trial.position(record.step))) if trial else None
        return self._read[key]


def leaves_out(cell: CellResult, cue: str) -> bool:
    """Whether the cell reads none of the columns of a cue such as `column site` or `columns code, site`."""
    kind, _, listing = cue.partition(" ")
    if kind not in ("column", "columns"):
        return False
    names = listing.split(", ") if kind == "columns" else [listing]
    left_out = cell.planned.settings.get(WITHOUT_COLUMNS) or ()
    return set(map(header_key, names)) <= set(map(header_key, left_out))

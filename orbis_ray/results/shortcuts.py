"""What the test for shortcuts says of each line: its reliance on each cue, and its score with the shortcuts broken."""

from collections.abc import Sequence

from orbis_ray.evaluation.metric import Answers
from orbis_ray.evaluation.verdicts import Sample
from orbis_ray.results.cells import CellResult
from orbis_ray.results.rows import Results
from orbis_ray.shortcuts import conclusions
from orbis_ray.shortcuts.swaps import BROKEN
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

    def _of(self, row: PlannedRow) -> tuple[StoredTrial, dict[str, Answers]] | None:
        if not row.swapped or not (record := self._results.record(row)):
            return None
        if (key := (row.swapped, record.step)) not in self._read:
            trial = StoredTrial.find(Ref(SCORED_KIND, row.swapped), self._labels)
            self._read[key] = (trial, trial.answers(trial.position(record.step))) if trial else None
        return self._read[key]

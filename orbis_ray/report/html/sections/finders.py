"""What the finders flag, which may show a shortcut that no cue can, and how each method does on those inputs."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from orbis_ray.data.manifest import Labels
from orbis_ray.report.blocks import MOST_ROWS, Band, Block, Folded, Gallery, Row, Table, Value
from orbis_ray.report.html.sections.shortlist import MOST_CHARTS, rows_left_out, spread
from orbis_ray.results import words
from orbis_ray.results.cells import grouped
from orbis_ray.results.rows import Results
from orbis_ray.results.statistics import estimate
from orbis_ray.results.summary import Contest, Summary
from orbis_ray.shortcuts.previews import Previews
from orbis_ray.store.entries import DamagedEntry, Ref
from orbis_ray.store.plans import PlannedRow
from orbis_ray.store.records import TRIAL_KIND
from orbis_ray.training import findings


@dataclass(eq=False)
class _Finder:
    """One finder on one data set, with a stored trial for each seed."""

    name: str
    contest: Contest
    results: Results
    data: int
    keys: dict[int, str]
    """The keys of its trials, by seed."""
    train: Labels

    @property
    def where(self) -> str:
        return words.data_name(self.results.plan.data[self.data])

    def flags(self, split: str) -> dict[int, np.ndarray]:
        """For each seed, boolean [N]: the inputs of the split that it flags."""
        store = self.results.store
        entries = {seed: store[Ref(TRIAL_KIND, key)] for seed, key in self.keys.items()}
        return {seed: findings.Findings.load(entry, split).conflicting for seed, entry in entries.items()}

    def has_seen_test_of(self, row: PlannedRow) -> bool:
        """Whether its flags on test are of the inputs that the row is scored on, which may have changed since."""
        finder, trial = self.results.store[Ref(TRIAL_KIND, self.keys[row.seed])], self.results.trial(row)
        seen = finder.meta["data"]["sources"].get("test", {})
        return trial is not None and seen.get("shards") == trial.layout["sources"]["test"]["shards"]

    @cached_property
    def pictured(self) -> tuple[int, Previews] | None:
        """The first seed whose flags were pictured, and the entry with the pictures."""
        found = ((seed, Previews.find(self.results.store, self.results.plan, key)) for seed, key in self.keys.items())
        return next(((seed, previews) for seed, previews in found if previews), None)


def flagged_inputs(summary: Summary) -> list[Block]:
    """The blocks on the sweep's finders, of which there may be none."""
    finders = [finder for contest in summary.contests for finder in _finders(summary.results, contest)]
    if not finders:
        return []
    shown, left_out = spread(finders, MOST_CHARTS, "finders")
    try:
        blocks: list[Block] = [_quality(finders[:MOST_ROWS])]
        for finder in shown:
            details = [*_gallery(finder), _on_both_parts(finder)]
            title = f"What “{finder.name}” flags on {finder.where}"
            blocks += details if finder is shown[0] else [Folded(title, details)]
    except DamagedEntry:
        return ["A finder's stored files are damaged. Run the sweep again to rebuild them."]
    return [*blocks, *left_out]


def _finders(results: Results, contest: Contest) -> list[_Finder]:
    """The finders of a contest's lines. One whose trials several lines share is here once."""
    found: dict[tuple[str, ...], _Finder] = {}
    for line in contest.lines:
        rows = [row for row in line.cell.finished_rows if row.finder]
        answers = results.answers(rows[0]) if rows else None
        if answers and answers.train and answers.labels.label.ndim == 1:
            keys, name = {row.seed: row.finder or "" for row in rows}, line.cell.planned.finder or ""
            if any(finder.name == name for finder in found.values()):
                name = f"{name} (of {line.name})"
            finder = _Finder(name, contest, results, line.cell.planned.data, keys, answers.train.labels)
            found.setdefault(tuple(keys.values())[:1], finder)
    return list(found.values())


def _quality(finders: list[_Finder]) -> Table:
    """How much each finder flags, with its precision and recall over the inputs whose true side is known."""
    has_truth = any(finder.train.conflicting is not None for finder in finders)
    headers = ["flagged", "precision", "recall"] if has_truth else ["flagged"]
    rows = []
    for finder in finders:
        flags, truth, known = finder.flags("train").values(), finder.train.conflicting, finder.train.known
        values = [_mean(each.mean() for each in flags)]
        if truth is not None:
            values.append(_mean(truth[each & known].mean() for each in flags if (each & known).any()))
            values.append(_mean(each[truth].mean() for each in flags if truth.any()))
        rows.append(Row((finder.name, finder.where), values + [Value(words.NOTHING)] * (len(headers) - len(values))))
    notes = ["In percent of training inputs, mean ± sd over seeds."]
    if has_truth:
        notes.append("Precision and recall set the flags against the inputs that truly conflict.")
    return Table("Finders", ["finder", "data"], headers, [Band("", rows)], notes)


def _mean(values: Iterable[float]) -> Value:
    found = estimate(map(float, values))
    return Value(words.mean_and_sd(found)) if found else Value(words.NOTHING, "quiet")


def _gallery(finder: _Finder) -> list[Block]:
    if not finder.pictured:
        return []
    (seed, previews), classes = finder.pictured, finder.results.plan.data[finder.data].classes
    shown, flags = previews.entry.meta["shown"], finder.flags("train")[seed]
    rows = []
    for label, places in grouped(range(len(shown)), lambda place: shown[place][0]).items():
        strips = [[previews.item(p, "", shown[p][3]) for p in places if shown[p][1] == side] for side in (False, True)]
        own = flags[finder.train.label == label]
        rows.append((f"{words.one_line(classes[label])}\n{own.sum():,} of {len(own):,} flagged", strips))
    note = f"Training inputs, those that the finder is surest of first, on seed {seed}. "
    note += "Look for what a class's easy inputs share and its flagged ones lack."
    if len(rows) < len(classes):
        note += f" The {len(rows)} classes with most flags are shown."
    title = f"Easy and flagged inputs, by “{finder.name}” on {finder.where}"
    return [Gallery(title, previews.entry, ["easy for the biased model", "flagged"], rows, note)]


def _on_both_parts(finder: _Finder) -> Block:
    """Each line's accuracy on the test inputs that the finder flags, and on the others."""
    results, rows = finder.results, []
    judged = (row for line in finder.contest.lines for row in line.cell.finished_rows if row.seed in finder.keys)
    if not any(map(finder.has_seen_test_of, judged)):
        return "The test data is newer than this finder, which has not flagged it."
    flags = finder.flags("test")
    left_out = []
    for line in finder.contest.shortlist(MOST_ROWS):
        own = [row for row in line.cell.finished_rows if row.seed in flags]
        if not all(map(finder.has_seen_test_of, own)):  # as when it reads other columns
            left_out.append(f"“{line.name}” is left out: the finder has not seen its test inputs.")
            continue
        answers = {row.seed: results.answers(row) for row in own}
        right = {seed: found.correct for seed, found in answers.items() if found}
        if right and all(flags[seed].any() and (each != flags[seed]).all() for seed, each in right.items()):
            left_out.append(f"“{line.name}” is left out: its mistakes are the flags, so it would score 100 and 0.")
            continue
        parts = ([each[flags[seed] == side] for seed, each in right.items()] for side in (False, True))
        rows.append(Row((line.name,), [_mean(each.mean() for each in part if len(each)) for part in parts]))
    flagged, size = round(np.mean([each.sum() for each in flags.values()])), len(next(iter(flags.values())))
    headers = [f"not flagged ({size - flagged:,})", f"flagged ({flagged:,})"]
    note = "Mean ± sd over seeds. The test inputs are flagged for this table alone; brackets hold mean counts."
    title = f"Accuracy (%) on the two parts of the test set of {finder.where}"
    return (
        Table(title, ["row"], headers, [Band("", rows)], [note, *left_out, *rows_left_out(finder.contest)])
        if rows
        else " ".join(left_out)
    )

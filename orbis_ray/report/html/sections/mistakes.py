"""Error analysis on test: which classes are confused, the surest mistakes, and what a method fixes or breaks."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from orbis_ray.report.blocks import MOST_ROWS, Band, Block, Folded, Gallery, Row, Table, Value
from orbis_ray.report.html.sections.shortlist import rows_left_out, spread
from orbis_ray.results import words
from orbis_ray.results.rows import Results
from orbis_ray.results.summary import Contest, Summary, SummaryLine
from orbis_ray.shortcuts.previews import Previews, split_subject
from orbis_ray.store.entries import DamagedEntry

_MOST_CONTESTS = 3
_MOST_IN_MATRIX, _MOST_CONFUSIONS = 20, 12
_MOST_CLASSES = 10
_PICTURES_PER_ROW, _EXCERPTS_PER_STRIP = 8, 3


class _Answered(NamedTuple):
    """A line's answers for the N test inputs, on each of S seeds."""

    line: SummaryLine
    label: np.ndarray
    """[N]."""
    predicted: np.ndarray
    """[S, N]."""
    order: np.ndarray
    """[N]: its rows, in the order that all lines with these test examples share."""

    @property
    def right(self) -> np.ndarray:
        """[N]: the share of the seeds that are right."""
        return (self.predicted == self.label).mean(0)

    def in_order_of(self, other: "_Answered") -> "_Answered | None":
        """These answers in the order of another line's inputs, which other columns of a table change.

        None if the inputs cannot be matched.
        """
        if len(self.order) != len(other.order):
            return None
        rows = self.order[np.argsort(other.order)]
        if not np.array_equal(self.label[rows], other.label):
            return None
        return _Answered(self.line, other.label, self.predicted[:, rows], other.order)


def mistakes(summary: Summary) -> list[Block]:
    """The mistakes on each data set and ρ, with pictures for the baseline and the best other line on validation."""
    contests, left_out = spread(summary.contests, _MOST_CONTESTS, "data sets and values of ρ")
    blocks: list[Block] = []
    for contest in contests:
        try:
            found = _of_contest(summary.results, contest)
        except DamagedEntry:
            found = ["A stored file is damaged. Run the sweep again to rebuild it."]
        title = f"Mistakes on {contest.title}"
        blocks += [Folded(title, found)] if blocks and found else found
    return [*blocks, *left_out] if blocks else []


def _of_contest(results: Results, contest: Contest) -> list[Block]:
    answered = {line: found for line in contest.foremost(MOST_ROWS) if (found := _answered(results, line))}
    if not answered:
        return []
    main = next((each for each in answered.values() if each.line.baseline in answered), next(iter(answered.values())))
    baseline = answered.get(main.line.baseline) if main.line.baseline else None
    previews = None
    if main.line.cell.data.shown_split == "test":  # of new data, only the ids are stored
        previews = Previews.find(results.store, results.plan, split_subject(main.line.cell.planned.data, "test"))

    def of_line(each: _Answered) -> list[Block]:
        return [_confusions(each), *([_surest(results, each, previews)] if previews else [])]

    blocks = of_line(main)
    if baseline:
        blocks.append(Folded(f"The same for {baseline.line.name}", of_line(baseline)))
        if matched := baseline.in_order_of(main):
            blocks.append(_changes(contest, answered))
            blocks += [_fixed_and_broken(main, matched, previews)] if previews else []
    return blocks


def _answered(results: Results, line: SummaryLine) -> _Answered | None:
    """The line's answers on test. None without stored predictions, and in a multi-label task."""
    split = line.cell.data.shown_split
    answers = [found for row in line.cell.finished_rows if (found := results.answers(row, split))]
    if not answers or answers[0].labels.label.ndim > 1:
        return None
    label, orders = answers[0].labels.label, results.orders(line.cell.planned.data)
    predicted = np.array([each.predicted for each in answers])
    return _Answered(line, label, predicted, orders.get(split, np.arange(len(label))))


def _confusions(answered: _Answered) -> Table:
    line, classes = answered.line, list(map(words.one_line, answered.line.cell.data.classes))
    sizes = np.bincount(answered.label, minlength=len(classes))
    codes, counts = np.unique(answered.label.astype(np.int64) * len(classes) + answered.predicted, return_counts=True)
    shares = {
        divmod(code, len(classes)): count / len(answered.predicted) / sizes[code // len(classes)]
        for code, count in zip(codes.tolist(), counts.tolist(), strict=True)
    }
    subject = f"“{line.name}” on {words.data_name(line.cell.data)}"
    note = "In percent of the class's test inputs, over all seeds."
    if len(classes) > _MOST_IN_MATRIX:
        wrong = sorted((pair for pair in shares if pair[0] != pair[1]), key=lambda pair: -shares[pair])
        rows = [
            Row((classes[true], classes[given]), [Value(words.percent(shares[true, given])), Value(f"{sizes[true]:,}")])
            for true, given in wrong[:_MOST_CONFUSIONS]
        ]
        return Table(
            f"Commonest confusions of {subject}", ["class", "taken for"], ["%", "inputs"], [Band("", rows)], [note]
        )

    def value(share: float) -> Value:
        return Value(f"{100 * share:.0f}", "" if share >= 0.005 else "quiet", shade=share)

    rows = [
        Row(
            (name,),
            [*(value(shares.get((true, given), 0)) for given in range(len(classes))), Value(f"{size:,}", "quiet")],
        )
        for true, (name, size) in enumerate(zip(classes, sizes, strict=True))
        if size
    ]
    spanning = [("predicted", len(classes)), ("", 1)]
    return Table(f"Confusion matrix of {subject}", ["class"], [*classes, "inputs"], [Band("", rows)], [note], spanning)


def _surest(results: Results, answered: _Answered, previews: Previews) -> Gallery:
    answers = [found for row in answered.line.cell.finished_rows if (found := results.answers(row))]
    sure = np.array([np.ones(len(a.predicted)) if a.confidence is None else a.confidence for a in answers])
    wrongness = sure * (answered.predicted != answered.label)  # [S, N]
    seed = wrongness.argmax(0)

    def caption(row: int) -> str:
        given = _name(answered, answered.predicted[seed[row], row])
        return given if answers[seed[row]].confidence is None else f"{given}\n{sure[seed[row], row]:.2f}"

    strips = {"taken for, with the model's confidence": (np.where(answered.right < 0.5, wrongness.max(0), 0), caption)}
    title = f"Confident mistakes of “{answered.line.name}”"
    return _gallery(title, answered, previews, strips, "Inputs that most seeds get wrong, the surest first.")


def _changes(contest: Contest, answered: dict[SummaryLine, _Answered]) -> Table:
    lines, rows = [answered[line] for line in contest.lines if line in answered], []
    for each in lines:
        if each.line.baseline in answered and (baseline := answered[each.line.baseline].in_order_of(each)):
            changes = _fixes(each, baseline), _fixes(baseline, each)
            rows.append(Row((each.line.name,), [Value(f"{np.count_nonzero(change):,}") for change in changes]))
    note = (
        f"Of {len(lines[0].label):,} test inputs. One is fixed if most of the row's seeds get it right and most of the "
        "baseline's get it wrong, and broken the other way round."
    )
    notes = [note, *rows_left_out(contest)]
    return Table("Inputs that a row fixes or breaks", ["row"], ["fixed", "broken"], [Band("", rows)], notes)


def _fixes(after: _Answered, before: _Answered) -> np.ndarray:
    """[N]: the gain in the share of right seeds where the majority turns right, and otherwise 0."""
    return np.where((after.right > 0.5) & (before.right < 0.5), after.right - before.right, 0)


def _fixed_and_broken(main: _Answered, baseline: _Answered, previews: Previews) -> Gallery:
    def usual_answer(of: _Answered) -> Callable[[int], str]:
        return lambda row: _name(of, np.bincount(of.predicted[:, row][of.predicted[:, row] != of.label[row]]).argmax())

    strips = {
        "fixed, with the baseline's answer": (_fixes(main, baseline), usual_answer(baseline)),
        "broken, with the new answer": (_fixes(baseline, main), usual_answer(main)),
    }
    return _gallery(f"What “{main.line.name}” changes from “{baseline.line.name}”", main, previews, strips, "")


def _gallery(
    title: str,
    answered: _Answered,
    previews: Previews,
    strips: Mapping[str, tuple[np.ndarray, Callable[[int], str]]],
    note: str,
) -> Gallery:
    """Test inputs by class. Each strip gives a weight and a caption for every input, and shows the heaviest above 0."""
    labels = answered.label[previews.rows]
    most = _EXCERPTS_PER_STRIP if previews.texts is not None else _PICTURES_PER_ROW // len(strips)
    counts = np.bincount(labels, sum(weights[previews.rows] > 0 for weights, _ in strips.values()))
    classes = sorted(label for label in np.argsort(-counts, kind="stable")[:_MOST_CLASSES] if counts[label])

    def strip(label: int, weights: np.ndarray, caption: Callable[[int], str]) -> list:
        own = np.where(labels == label, weights[previews.rows], 0)
        places = [int(place) for place in np.argsort(-own, kind="stable")[:most] if own[place] > 0]
        return [previews.item(p, caption(previews.rows[p]), previews.ids[previews.rows[p]]) for p in places]

    rows = [(_name(answered, label), [strip(label, *each) for each in strips.values()]) for label in classes]
    if len(previews.rows) < len(answered.label):
        note += f" Drawn from {len(previews.rows):,} of the {len(answered.label):,} test inputs."
    if np.count_nonzero(counts) > len(classes):
        note += f" The {len(classes)} classes with most are shown."
    return Gallery(title, previews.entry, list(strips), rows, note.strip() if rows else "There are none.")


def _name(answered: _Answered, label: int | np.integer) -> str:
    return words.one_line(answered.line.cell.data.classes[label])

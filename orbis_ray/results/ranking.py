"""Putting cells in order by a validation score."""

from collections.abc import Sequence

from orbis_ray.evaluation.bounds import bounds_of, score_of
from orbis_ray.evaluation.inferred import InferredAccuracy
from orbis_ray.evaluation.metric import Answers
from orbis_ray.evaluation.rules import INFERRED
from orbis_ray.results.cells import CellResult
from orbis_ray.results.rows import Results
from orbis_ray.results.statistics import estimate
from orbis_ray.training.stored import StoredLabels


def ranked(results: Results, cells: Sequence[CellResult], column: str) -> list[CellResult]:
    """The cells by their mean of a validation column: the best first, and equals in their given order.

    A setting at which some seeds diverged must not win on the seeds that are left, so finished seeds count first.
    A cell at chance comes after all that learned something, since a constant answer has no gap between groups.
    If the column is a rule with bounds, the cells that miss them follow those that meet them.
    """
    bounds, column = bounds_of(column), score_of(column)
    finders = {
        (row.seed, row.finder): cell.data.counts.get("val")
        for cell in cells
        for row in cell.finished_rows
        if row.finder
    }
    has_several = column == INFERRED and len(finders) > len({seed for seed, _ in finders})
    labels = StoredLabels(results.store)

    def merit(cell: CellResult) -> tuple[bool, float, float, float]:
        found = estimate(_on_all_groups(results, cell, finders, labels)) if has_several else cell.estimate(column)
        if found is None:
            return False, 0.0, 0.0, 0.0
        is_lower_better = column.partition("_")[2] in cell.data.lower_is_better
        score = -found.mean if is_lower_better else found.mean
        return not cell.is_at_chance, len(cell.records) / len(cell.rows), -cell.excess(bounds), score

    return sorted(cells, key=merit, reverse=True)


def _on_all_groups(
    results: Results, cell: CellResult, finders: dict[tuple[int, str], int | None], labels: StoredLabels
) -> list[float]:
    """Each seed's `val_inferred` on the groups of each finder of that seed. `finders` has their validation sizes.

    On its own finder's groups alone, the cell whose finder flags nothing hard would come out best.
    """
    scores = []
    for row in cell.finished_rows:
        trial, answers = results.trial(row), results.answers(row, "val")
        if trial and answers and (task := trial.task):
            keys = [key for (seed, key), size in finders.items() if (seed, size) == (row.seed, len(answers.labels))]
            truths = filter(None, (labels.inferred(task, key) for key in keys))
            scores += [InferredAccuracy().value(Answers(each, answers.predictions)) for each in truths]
    return [score for score in scores if score is not None]

"""Each cell's checkpoint rule, and the bias labels that choosing by it uses. The planner and `report` share both."""

from collections.abc import Iterable, Sequence

from orbis_ray.evaluation.bounds import Bound, columns_of, with_bounds
from orbis_ray.evaluation.rules import INFERRED, LAST
from orbis_ray.results.cells import grouped
from orbis_ray.results.comparability import number_test_sets
from orbis_ray.store.plans import DataSummary, Plan
from orbis_ray.training.task import Task


def auto_rules(data: Sequence[DataSummary], cells: Sequence[tuple[int, bool]]) -> list[str]:
    """What `select: auto` means for each cell, given as the position of its data and whether it has a finder.

    Rivals are the cells with one data set, ρ and test set. They get one rule, or else early stopping could pass for
    a method's gain. A cell with a finder is chosen without true bias labels, unless its rivals have no rule at all.
    """
    test_sets = number_test_sets(data)

    def contest(cell: tuple[int, bool]) -> tuple[str, float | None, int]:
        place = cell[0]
        return data[place].dataset, data[place].rho, test_sets[place]

    rules: dict[tuple[int, bool], str] = {}
    for rivals in grouped(set(cells), contest).values():
        possible = {data[place].auto_select for place, _ in rivals}
        shared = possible.pop() if len(possible) == 1 else LAST
        finders_may_choose = shared != LAST or all(has_finder for _, has_finder in rivals)
        for place, has_finder in rivals:
            if has_finder:
                rules[place, has_finder] = INFERRED if finders_may_choose and "val" in data[place].counts else LAST
            else:
                rules[place, has_finder] = shared
    return [rules[cell] for cell in cells]


def rule_under_bounds(data: DataSummary, metric: str | None, tradeoff: Sequence[str]) -> str:
    """What `select: auto` maximises under `subject_to`: the first accuracy that the sweep names, or else `overall`."""
    named = (each for each in (metric, *tradeoff) if each and each not in data.lower_is_better)
    return f"val_{next(named, 'overall')}"


def cell_rules(plan: Plan, select: str | None) -> list[str]:
    """Each cell's checkpoint rule when `select` is asked for in place of the plan's own."""
    if select is None:
        return [cell.select for cell in plan.cells]
    if select != "auto":
        rules = [select] * len(plan.cells)
    elif plan.subject_to:
        rules = [rule_under_bounds(plan.data[cell.data], plan.metric, plan.tradeoff) for cell in plan.cells]
    else:
        rules = auto_rules(plan.data, [(cell.data, bool(cell.finder)) for cell in plan.cells])
    bounds = [Bound(*each) for each in plan.subject_to]
    return [with_bounds(rule, bounds) for rule in rules]


def bias_labels_used(of_method: Iterable[str], task: Task, select: str, objective: str | None) -> list[str]:
    """The splits whose true bias labels a cell uses: its method's, and validation's if a choice needs them.

    `select` chooses its checkpoints, and `objective` its settings, if any are tuned or searched.
    """
    splits = set(of_method)
    if any(map(task.uses_bias_labels, [*columns_of(select), *columns_of(objective or LAST)])):
        splits.add("val")
    return sorted(splits)

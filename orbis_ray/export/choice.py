"""Finding one finished trial among the stored plans, and the checkpoint of it to export."""

import contextlib
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from orbis_ray.errors import InputError, suggestion
from orbis_ray.evaluation.rules import INFERRED
from orbis_ray.report.folder import shown_select
from orbis_ray.results import words
from orbis_ray.results.cells import cell_results, grouped
from orbis_ray.results.pieces import with_other_pieces
from orbis_ray.results.pooling import cell_identity
from orbis_ray.results.questions import with_rule
from orbis_ray.results.rows import load_plan_plugins, load_results
from orbis_ray.results.selecting import cell_rules
from orbis_ray.results.summary import chosen_cells
from orbis_ray.results.upgrade import upgraded
from orbis_ray.settings import percentage_as_fraction
from orbis_ray.spec.sweep_file import load_sweep_file
from orbis_ray.spec.sweep_names import stored_name
from orbis_ray.store import files
from orbis_ray.store.entries import Store
from orbis_ray.store.plans import DataSummary, Plan, PlannedCell, PlannedRow, invocations, load_plan, sweep_names
from orbis_ray.store.records import TRIAL_KIND, Record
from orbis_ray.training.stored import StoredLabels, StoredTrial

_KEY = re.compile(r"[0-9a-f]{6,}")


@dataclass(frozen=True, eq=False)
class Choice:
    """One row of a stored plan."""

    plan: Plan
    row: PlannedRow

    @property
    def cell(self) -> PlannedCell:
        """The row's cell."""
        return self.plan.cells[self.row.cell]

    @property
    def key(self) -> str:
        """The key of the row's trial."""
        return self.row.key or ""

    @property
    def data(self) -> DataSummary:
        """The row's data set."""
        return self.plan.data[self.cell.data]

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting that the row was trained with, by dotted name."""
        return self.cell.settings | self.row.searched

    @cached_property
    def labels(self) -> dict[str, Any]:
        """The values that tell this row from the others in `results.csv`."""
        cell = self.cell
        labels = {"variant": cell.variant or None, "method": cell.method, "dataset": cell.dataset, "rho": cell.rho}
        swept = cell.swept | self.row.searched
        return labels | {axis: swept.get(axis) for axis in self.plan.axes} | {"seed": self.row.seed}

    @cached_property
    def values(self) -> dict[str, Any]:
        """The row's value of everything that a filter may name."""
        return self.cell.swept | self.settings | self.labels


@dataclass(frozen=True)
class Checkpoint:
    """Stored weights, with the record that describes them."""

    trial: StoredTrial
    record: Record
    weights_file: str


def under_rule(store: Store, choice: Choice, asked: str | None) -> tuple[Choice, Record, str]:
    """The row under the rule `asked`, or else that of its sweep's latest table; its record; and whose rule that is."""
    plan, cell = choice.plan, choice.cell
    if choice.row.has_thresholds:
        raise InputError(
            f"{cell.method} needs each input's bias value, which an exported model is not given. Export the row "
            "without +thresholds, and apply the thresholds that the report lists to its probabilities."
        )
    load_plan_plugins(store, plan)
    select = cell_rules(plan, asked or shown_select(store, plan))[choice.row.cell]
    cells = list(plan.cells)
    cells[choice.row.cell] = cell.model_copy(update={"select": select})
    results = load_results(store, plan.model_copy(update={"cells": cells, "rows": [choice.row]}))
    trial, record = results.trial(choice.row), results.record(choice.row)
    if not trial or not record or not trial.layout:
        raise InputError(f"the stored trial {choice.key} is incomplete. Run its sweep again.")
    viewed = Choice(results.plan, choice.row)
    if record.select == viewed.cell.select:
        return viewed, record, "as --select asks" if asked else "the rule of the sweep's latest table"
    if asked:
        raise InputError(
            f"--select: {cell.method} started from the checkpoint that {record.select} chose, so another rule means "
            f"another trial. Run the sweep with --set select={asked}."
        )
    return viewed, record, "the rule that chose the checkpoint that it started from"


def kept_checkpoint(store: Store, choice: Choice, record: Record) -> Checkpoint | None:
    """The checkpoint that `record` describes, if the trial kept its weights."""
    trial = StoredTrial.find(choice.row.predictions, StoredLabels(store)) if choice.row.predictions else None
    name = trial.weights_file(record.step) if trial else None
    return Checkpoint(trial, record, name) if trial and name else None


def choose(store: Store, target: str, filters: Sequence[str], select: str | None = None) -> Choice:
    """The one finished row of `target`, a sweep's name or the start of a trial's key, that passes the filters.

    The latest invocation with a match decides. Rows that share a trial are one choice if they come to the same
    checkpoint, as they do under one asked `select`. Tuned settings that no filter names are chosen as in the summary.
    """
    store.check_format()
    wanted = [_parsed(text) for text in filters]
    latest: list[Choice] = []
    known: set[str] = set()
    for choices in _by_invocation(store, target):
        latest = latest or choices
        known.update(*(choice.values for choice in choices))
        matches = [c for c in choices if all(_matches(name, text, c.values.get(name)) for name, text in wanted)]
        if not matches:
            continue
        plan = matches[0].plan
        rules = cell_rules(plan, select or shown_select(store, plan))
        matches = [choice for choice in matches if choice.row.finder or rules[choice.row.cell] != INFERRED] or matches
        matches = _at_chosen_settings(store, matches, select or shown_select(store, plan))
        matches = [choice for choice in matches if not choice.row.has_thresholds] or matches
        if len({_checkpoint_of(choice, rules[choice.row.cell]) for choice in matches}) > 1:
            raise InputError(f"{len(matches)} rows of '{target}' match. Choose one with {_options(matches)}.")
        return matches[0]
    if not latest:
        raise InputError(f"'{target}' has no finished trial in {store.out}")
    for name, _ in wanted:
        if name not in known:
            raise InputError(f"'{target}' has no setting '{name}'. {suggestion(name, known)}")
    raise InputError(
        f"no finished trial of '{target}' has {' and '.join(filters)}. "
        f"Its latest has {_options(latest, [name for name, _ in wanted])}."
    )


def _at_chosen_settings(store: Store, matches: list[Choice], select: str | None) -> list[Choice]:
    """The matches that are left once validation has chosen among the cells that differ in tuned settings only."""
    plan, matched = matches[0].plan, {choice.row.cell for choice in matches}
    if not plan.tuned or len(matched) == 1:
        return matches
    # Every seed of a cell counts towards the choice, whichever seed is asked for.
    plan = plan.model_copy(update={"rows": [row for row in plan.rows if row.cell in matched]})
    results = load_results(store, with_rule(plan, select) if select else plan)
    conditions = [axis for axis in plan.axes if axis not in plan.tuned]
    cells = [cell for cell in cell_results(results) if cell.position in matched]
    lines = grouped(cells, lambda cell: cell_identity(cell.planned, conditions))
    chosen = {cell.position for line in lines.values() for cell in chosen_cells(results, line)}
    return [choice for choice in matches if choice.row.cell in chosen] or matches


def _checkpoint_of(choice: Choice, rule: str) -> tuple[str, str, str | None]:
    return choice.key, rule, choice.row.finder if rule == INFERRED else None


def _by_invocation(store: Store, target: str) -> Iterator[list[Choice]]:
    """The finished rows of each plan, newest first."""
    names, keys = sweep_names(store), set(files.children(f"{store.root}/{TRIAL_KIND}"))
    if not names:
        raise InputError(f"--out: {store.out} holds no sweep")
    if target.endswith((".yaml", ".yml")) and target not in names:
        target = stored_name(store, load_sweep_file(target))
    if target in names:
        names = [target]
    elif not (keys := {key for key in keys if _KEY.fullmatch(target) and key.startswith(target)}):
        raise InputError(f"{store.out} has no sweep or trial key '{target}'. {suggestion(target, names)}")
    elif len(keys) > 1:
        raise InputError(f"{len(keys)} trial keys start with {target}. Give more of the key.")
    stored = [(invocation, name) for name in names for invocation in invocations(store, name)]
    latest = max((invocation for invocation, _ in stored), default="")
    for invocation, name in sorted(stored, reverse=True):
        plan = load_plan(store, name, invocation)
        if name == target and invocation == latest:  # as `report` shows it
            plan = with_other_pieces(store, plan)
        (plan,) = upgraded(store, [plan])
        yield [Choice(plan, row) for row in plan.rows if row.key in keys and row.error is None]


def _parsed(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"'{text}' is not a filter. Accepted: NAME=VALUE, as in seed=0 or variant=\"random open\".")
    return name.strip(), value.strip()


def _matches(name: str, text: str, value: Any) -> bool:
    if name == "method":
        return sorted(map(str.strip, text.lower().split("+"))) == sorted(value.split("+"))
    if isinstance(value, int | float):
        with contextlib.suppress(ValueError):
            return math.isclose(float(percentage_as_fraction(text)), value)
    shown = _shown(name, value)
    return text.replace(" ", "") == shown.replace(" ", "") if isinstance(value, list) else text == shown


def _shown(name: str, value: Any) -> str:
    return "null" if value is None else words.setting_value(name, value)


def _options(choices: list[Choice], always: Sequence[str] = ()) -> str:
    """The values of the labels in which these rows differ."""
    names = dict.fromkeys([*choices[0].labels, "select", *always])
    found = {name: list(dict.fromkeys(_shown(name, c.values.get(name)) for c in choices)) for name in names}
    parts = [
        f"{name}={' | '.join(values[:12])}{' | …' * (len(values) > 12)}"
        for name, values in found.items()
        if len(values) > 1 or name in always
    ]
    return "; ".join(parts)

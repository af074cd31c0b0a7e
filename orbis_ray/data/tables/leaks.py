"""Refusing, or naming in the plan, the columns through which a table's classes would leak."""

import numpy as np

from orbis_ray.data.tables.judgement import Judge
from orbis_ray.data.tables.table import LabelledTable
from orbis_ray.data.text import some_of
from orbis_ray.data.units import read_units
from orbis_ray.errors import InputError


def likely_units(table: LabelledTable, judge: Judge) -> list[str]:
    """The columns that look like units, unless `data.unit_column` has settled that, be it with null."""
    if "unit_column" in table.settings.model_fields_set:
        return []
    return [name for name in judge.units if not (table.has_own_test and name in table.roles.biases)]


def crossing_rows(table: LabelledTable, unit: str) -> np.ndarray:
    """For each of the table's rows, whether a later split has a row of its unit."""
    units = np.unique(read_units(table.sheet, unit, table.rows), return_inverse=True)[1]
    splits = np.array([{"train": 0, "val": 1}.get(name, 2) for name in table.splits])[table.split_of]
    latest = np.zeros(units.max() + 1, int)
    np.maximum.at(latest, units, splits)
    return splits < latest[units]


def refuse_parted_units(table: LabelledTable, judge: Judge) -> None:
    """Refuse a table whose likely unit would be on both sides of a split. Only its owner knows if that is meant."""
    is_drawn = not table.has_own_test or table.settings.val_fraction
    for name in () if table.settings.keep_copies else likely_units(table, judge):
        if is_drawn or crossing_rows(table, name).any():
            raise InputError(
                f"data.unit_column: rows with the same '{name}' share their class far beyond chance, and would be on "
                f"both sides of a split. If it is a patient or the like, set data.unit_column: {name!r}, which keeps "
                "them on one side. If new data will have the same values, set data.unit_column: null."
            )


def leak_notes(table: LabelledTable, judge: Judge) -> list[str]:
    """The plan's sentences on features that give the class away and on units. A pattern may not take in a leak."""
    roles, given_away = table.roles, []
    for name in roles.inputs if roles.kind == "vector" else ():
        verdict = judge.verdict(name)
        is_leak = verdict.kind in ("identifier", "label copy")
        if is_leak and name in roles.matched:
            raise InputError(
                f"data.feature_columns takes in '{name}' by a pattern, and that column {verdict.reason}, which may "
                f"give the class away. Leave it out with data.without_columns: [{name!r}], or name it in full "
                "to keep it."
            )
        if is_leak or (verdict.kind == "feature" and verdict.reason):
            given_away.append(f"'{name}' {verdict.reason}")
    notes = []
    if given_away:
        notes.append(f"Features that may give the class away: {some_of(given_away, 8, '; ')}.")
    if units := likely_units(table, judge):
        notes.append(
            f"Rows with the same '{units[0]}' share their class far beyond chance. If it is a patient or the like, "
            "set data.unit_column, which keeps its rows on one side of the split."
        )
    return notes

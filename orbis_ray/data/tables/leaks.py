"""Refusing, or naming in the plan, the columns through which a table's classes would leak."""

from orbis_ray.data.tables.table import LabelledTable
from orbis_ray.data.text import some_of
from orbis_ray.errors import InputError


def leak_notes(table: LabelledTable) -> list[str]:
    """The plan's sentences on features that give the class away and on units. A pattern may not take in a leak."""
    roles, judge, given_away = table.roles, table.judge(), []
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
    if not roles.unit and (units := judge.units):
        notes.append(
            f"Rows with the same '{units[0]}' share their class far beyond chance. If it is a patient or the like, "
            "set data.unit_column, which keeps its rows on one side of the split."
        )
    return notes

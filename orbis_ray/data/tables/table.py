"""A user's table, or tables, as one: its cells, the roles of its columns and the split of each row."""

from dataclasses import dataclass

import numpy as np

from orbis_ray.data.split_names import meanings_note, split_meanings, split_named_in, split_order
from orbis_ray.data.tables.columns import Roles, TableSettings, roles_in, sample_of
from orbis_ray.data.tables.files import tables_by_split, tables_in
from orbis_ray.data.tables.sheet import UNLABELLED, Column, NoSuchColumn, Sheet
from orbis_ray.data.tables.sheet_files import read_sheet
from orbis_ray.data.text import contents, some_of
from orbis_ray.errors import InputError
from orbis_ray.store import files


@dataclass(frozen=True)
class Table:
    """All the rows of a data set's tables."""

    sheet: Sheet
    sources: dict[str, int]
    """The files, in the sheet's order, each with its number of rows."""
    roles: Roles
    rows: np.ndarray
    """The sheet's rows that are not left out."""
    split_of: np.ndarray
    """For each of `rows`, its position in `splits`."""
    splits: list[str]
    notes: list[str]


def table_sources(root: str) -> dict[str, str]:
    """The tables at `root`, a file or a folder, each with the split that its name gives or else ''. Train is first."""
    if not files.is_folder(root):
        return {root: ""}
    if found := tables_by_split(root):
        stems: dict[str, str] = {}
        for table in found:
            if (other := stems.setdefault(table.rpartition(".")[0], table)) != table:
                raise InputError(f"{other} and {table} are both the {found[table]} table. Keep one of them there.")
        return dict(sorted(found.items(), key=lambda each: split_named_in(each[1]) != "train"))
    if len(tables := tables_in(root)) > 1:
        names = some_of([table.rpartition("/")[2] for table in tables])
        raise InputError(f"{root} holds several tables: {names}. Name the one to use.")
    if not tables:
        raise NoSuchColumn(contents(root))
    return {tables[0]: ""}


def read_table(sources: dict[str, str], settings: TableSettings) -> Table:
    """Read the tables that `table_sources` gives."""
    roles = roles_in(sample_of(sources, settings), settings)
    sheets: list[Sheet] = []
    notes = [roles.note()]
    for source in sources:
        if settings.splits.get(sources[source].lower(), "") is None:
            continue
        sheet = read_sheet(source, roles.wanted)
        if sheets and _is_unlabelled(sheet, sheets[0], roles):
            notes.append(f"{source} has no labels, and is left out.")
            continue
        for name in (*roles.inputs, *filter(None, [roles.split, roles.unit])):
            sheet.position(name)
        sheets.append(sheet)
    if not sheets:
        raise InputError("data.splits leaves every table out")
    whole = Sheet.joined(sheets, str(settings.root))
    counts = {sheet.source: len(sheet) for sheet in sheets}
    if roles.split:
        names = whole.column(roles.split)
    else:
        by_file = Column.of(sources[source] or "train" for source in counts)
        names = Column(by_file.values, np.repeat(by_file.codes, list(counts.values())))
    meanings = split_meanings(names.values, settings.splits)
    for name in sorted(names.values, key=lambda name: name in ("0", "1", "2")):  # a stray value casts doubt on these
        if name not in meanings:
            raise _unknown_split(whole, roles.split, names, name)
    splits = split_order(meanings)
    split_of = np.array([splits.index(split) if (split := meanings[name]) else -1 for name in names.values])[
        names.codes
    ]
    labels = whole.column(roles.label[0])
    if UNLABELLED in labels.values:
        is_unlabelled = labels.codes == labels.values.index(UNLABELLED)
        split_of[is_unlabelled] = -1
        notes.append(f"{is_unlabelled.sum():,} rows that are marked as unlabelled are left out.")
    if not len(rows := np.flatnonzero(split_of >= 0)):
        raise InputError(f"data.splits leaves every row of {whole.source} out")
    if len(sheets) > 1:
        notes.insert(0, f"Tables: {some_of([source.removeprefix(f'{settings.root}/') for source in counts], 6)}.")
    return Table(whole, counts, roles, rows, split_of[rows], splits, notes + meanings_note(meanings))


def _is_unlabelled(sheet: Sheet, train: Sheet, roles: Roles) -> bool:
    """A competition's test table has no column of classes, and on Hugging Face it has −1 throughout."""
    if not any(name in sheet for name in roles.label):
        return True
    values = sheet.column(roles.label[0]).values if len(roles.label) == 1 else []
    return values in ([""], ["-1"]) and values[0] not in train.column(roles.label[0]).values


def _unknown_split(sheet: Sheet, column: str | None, names: Column, name: str) -> InputError:
    if column and not name:
        return sheet.error(
            names.first_row(name), f"{column} is empty. To leave such rows out: data.splits: {{'': null}}"
        )
    return sheet.error(
        names.first_row(name),
        f"{column or 'the split'} is '{name[:80]}'. Accepted: train, val and test, or 0, 1 and 2 for them. The values "
        f"are {some_of(sorted(value[:20] for value in names.values))}; say what each is with data.splits, such as "
        f"{{{name[:20]}: test}}, where null leaves rows out and any other name makes a further test split.",
    )

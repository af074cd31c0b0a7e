"""A user's table, or tables, as one: its cells, the roles of its columns and the split of each row."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from orbis_ray.data.split_names import meanings_note, split_named_in, split_order
from orbis_ray.data.tables.cells import UNLABELLED
from orbis_ray.data.tables.class_column import classes_of, label_column, without_full_stops
from orbis_ray.data.tables.columns import Roles, TableSettings, roles_in, sample_of
from orbis_ray.data.tables.files import stem_of, tables_by_split, tables_in, with_test_file
from orbis_ray.data.tables.judgement import Judge
from orbis_ray.data.tables.repeats import RowHashes
from orbis_ray.data.tables.sheet import Column, NoSuchColumn, Sheet
from orbis_ray.data.tables.sheet_files import read_sheet
from orbis_ray.data.tables.split_column import ignored_split_note, meanings_in
from orbis_ray.data.text import contents, some_of
from orbis_ray.errors import InputError
from orbis_ray.store import files


@dataclass(frozen=True)
class LabelledTable:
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
    labels: Column
    """The label of each of the sheet's rows, after `data.labels`."""
    settings: TableSettings
    notes: list[str]

    @cached_property
    def _classes(self) -> tuple[list[str], np.ndarray]:
        return classes_of(self.sheet, self.roles.label, self.labels, self.rows, self.settings.labels)

    @property
    def classes(self) -> list[str]:
        """The names of the classes."""
        return self._classes[0]

    @property
    def label(self) -> np.ndarray:
        """For each of `rows`, its position in `classes`."""
        return self._classes[1]

    @property
    def has_own_test(self) -> bool:
        """Whether the test split is the user's, so that none is drawn."""
        present = {self.splits[split] for split in np.flatnonzero(np.bincount(self.split_of))}
        return "test" in present or ("val" in present and not self.settings.test_fraction)

    @property
    def other_columns(self) -> list[str]:
        """The columns that hold neither the class nor the split."""
        names = (name for name in self.sheet.names if name not in (*self.roles.label, self.roles.split))
        return [name for name in names if name in self.roles.inputs or not self.sheet.is_ambiguous(name)]

    @cached_property
    def hashes(self) -> RowHashes:
        """What tells the rows apart."""
        return RowHashes.of(self.sheet, self.other_columns, self.rows, self.label)

    def judge(self) -> Judge:
        """A judge of the other columns, which sees one of each set of copies, and no held-out split."""
        roles = self.roles
        names = [name for name in self.other_columns if roles.kind == "vector" or name not in roles.inputs]
        seen = np.flatnonzero(self.split_of == self.split_of.min())
        shuffle = np.arange(len(seen))
        if names:
            if self.hashes.has_copies:
                seen = np.sort(seen[np.unique(self.hashes.places[seen], return_index=True)[1]])
            shuffle = np.argsort(self.hashes.examples[seen])
        return Judge(self.sheet, names, self.rows[seen], self.label[seen], shuffle, self.settings.missing or ())


def table_sources(root: str, beside: bool = True) -> dict[str, str]:
    """The tables at `root`, a file or a folder, each with the split that its name gives or else ''. Train is first.

    With `beside`, a file such as `adult.data` brings its `adult.test`.
    """
    if not files.is_folder(root):
        return (with_test_file(root) if beside else {}) or {root: ""}
    if found := tables_by_split(root):
        stems: dict[tuple[str, str], str] = {}
        for table in found:
            if (other := stems.setdefault((stem_of(table), found[table]), table)) != table:
                raise InputError(f"{other} and {table} are both the {found[table]} table. Keep one of them there.")
        return dict(sorted(found.items(), key=lambda each: split_named_in(each[1]) != "train"))
    if len(tables := tables_in(root)) > 1:
        names = some_of([table.rpartition("/")[2] for table in tables])
        raise InputError(f"{root} holds several tables: {names}. Name the one to use.")
    if not tables:
        raise NoSuchColumn(contents(root))
    return {tables[0]: ""}


def read_table(sources: dict[str, str], settings: TableSettings, is_new: bool = False) -> LabelledTable:
    """Read the tables that `table_sources` gives.

    `is_new` is for data that a trained model is tested on, which may lack the columns of biases and units.
    """
    is_split_by_file = len(set(sources.values())) > 1
    sample = sample_of(sources, settings)
    if is_new:
        settings = _without_absent_columns(settings, sample)
    sheets, notes = _labelled_sheets(sources, settings, roles_in(sample, settings, is_split_by_file), sample)
    whole = Sheet.joined(sheets, str(settings.root))
    counts = {sheet.source: len(sheet) for sheet in sheets}
    # The first rows of a sorted table do not show which column holds its splits.
    roles = roles_in(replace(whole, source=sheets[0].source), settings, is_split_by_file)
    if roles.split:
        names = whole.column(roles.split)
    else:
        by_file = Column.of(sources[source] or "train" for source in counts)
        names = Column(by_file.values, np.repeat(by_file.codes, list(counts.values())))
    meanings = meanings_in(roles.split, names.values, settings.splits)
    for name in sorted(names.values, key=lambda name: name in ("0", "1", "2")):  # a stray value casts doubt on these
        if name not in meanings:
            raise _unknown_split(whole, roles.split, names, name)
    splits = split_order(meanings)
    places = [splits.index(split) if (split := meanings[name]) else -1 for name in names.values]
    split_of = np.array(places)[names.codes]
    labels = label_column(whole, roles.label, settings.labels)
    if UNLABELLED in labels.values:
        is_unlabelled = labels.codes == labels.values.index(UNLABELLED)
        split_of[is_unlabelled] = -1
        by = " by data.labels" if None in settings.labels.values() else ""
        notes.append(f"{is_unlabelled.sum():,} rows that are marked as unlabelled{by} are left out.")
    if not len(rows := np.flatnonzero(split_of >= 0)):
        raise InputError(f"data.splits and data.labels leave every row of {whole.source} out")
    trained = [labels.values[code] for code in np.unique(labels.codes[split_of == 0])]
    labels, matched = without_full_stops(labels, trained, settings.labels)
    notes = [roles.note(), *whole.notes, *notes, *matched, *meanings_note(meanings)]
    if len(sheets) > 1:
        notes.insert(0, f"Tables: {some_of([source.removeprefix(f'{settings.root}/') for source in counts], 6)}.")
    if not split_of.max() and settings.split_column:
        notes += ignored_split_note(whole, (*roles.label, *roles.biases))
    return LabelledTable(whole, counts, roles, rows, split_of[rows], splits, labels, settings, notes)


def _without_absent_columns(settings: TableSettings, sample: Sheet) -> TableSettings:
    changes: dict[str, str | None] = {}
    if settings.bias_column != ("bias",) and not all(name in sample for name in settings.bias_column or ()):
        changes["bias_column"] = None
    if settings.unit_column and settings.unit_column not in sample:
        changes["unit_column"] = None
    return settings.model_copy(update=changes)


def _labelled_sheets(
    sources: dict[str, str], settings: TableSettings, roles: Roles, sample: Sheet
) -> tuple[list[Sheet], list[str]]:
    """Each table that has labels and is not left out, and notes on those that have none."""
    sheets: list[Sheet] = []
    notes = []
    header = settings.columns or (() if sample.has_header else sample.header)
    for source in sources:
        if settings.splits.get(sources[source].lower(), "") is None:
            continue
        sheet = read_sheet(source, roles.wanted(header if settings.columns or sheets else ()))
        if sheets and _is_unlabelled(sheet, sheets[0], roles):
            notes.append(f"{source} has no labels, and is left out.")
            continue
        for name in (*roles.inputs, *filter(None, [roles.split, roles.unit])):
            sheet.position(name)
        sheets.append(sheet)
    if not sheets:
        raise InputError("data.splits leaves every table out")
    return sheets, notes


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
        f"{{{name[:20]}: test}}, where null leaves rows out and any other name makes a further test split. "
        "data.split_column: null has a split drawn instead.",
    )

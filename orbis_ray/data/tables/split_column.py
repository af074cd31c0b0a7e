"""Finding the column that holds a table's own split. Missing it would mix a test set into training."""

import re
from collections.abc import Collection, Mapping, Sequence

from orbis_ray.data.split_names import SPLIT_SPELLINGS, Meanings, split_meanings, split_named_in, words_of
from orbis_ray.data.tables.cells import header_key, plain_value
from orbis_ray.data.tables.sheet import Sheet
from orbis_ray.data.text import some_of
from orbis_ray.errors import InputError

USUAL_NAMES = ("split", "set", "subset", "partition")
_FLAG = re.compile(rf"(?:is|in)_?({'|'.join(SPLIT_SPELLINGS)})(?:_?(?:set|split))?")
_FOLD = re.compile(r"(?:k|cv|test|val|strat)?_?folds?(?:_?(?:id|idx|index|no|number))?")
_YES, _NO = ("1", "true", "yes"), ("0", "false", "no")
_MOST_VALUES = 20


def _few_values(sheet: Sheet, name: str) -> set[str]:
    """The column's values in lower case; none if it has too many to be splits."""
    column = sheet.columns[sheet.header.index(name)]
    if column is None or column.type.num_fields or len(column[:1000].unique()) > _MOST_VALUES:
        return set()
    values = column.unique()
    return {plain_value(value).lower() for value in values.to_pylist()} if len(values) <= _MOST_VALUES else set()


def find_split_column(sheet: Sheet, taken: Collection[str], is_split_by_file: bool) -> str | None:
    """The column of splits, by its name or its cells. `taken` has the keys of the columns that have another role."""
    values = {name: _few_values(sheet, name) for name in sheet.names if header_key(name) not in taken}
    varied = [name for name in values if len(values[name]) > 1]

    def named(keys: Sequence[str], among: Collection[str]) -> list[str]:
        return [name for name in among if header_key(name) in keys]

    def spells_splits(name: str) -> bool:
        spelt = {SPLIT_SPELLINGS[value] for value in values[name] if value in SPLIT_SPELLINGS}
        return len(spelt) > 1

    flags = [name for name in varied if _FLAG.fullmatch(header_key(name)) and values[name] <= {*_YES, *_NO}]
    folds = [name for name in varied if _FOLD.fullmatch(header_key(name))]
    # A column that says the same in every row splits nothing, so any other candidate comes first.
    not_constant = [name for name in values if len(values[name]) != 1]
    tiers = [
        named(USUAL_NAMES[:1], not_constant),
        list(filter(spells_splits, varied)),
        named(USUAL_NAMES, not_constant),
    ]
    if not is_split_by_file:
        if len(flags) == 2 and len({split_named_in(_flagged(name)) for name in flags} - {"val"}) == 2:
            flags = flags[:1]  # `is_train` beside `is_test` says the same twice
        tiers += [flags, folds, named(USUAL_NAMES[:1], values)]
    for found in filter(None, tiers):
        if len(found) > 1:
            raise InputError(f"{sheet.source}: '{found[0]}' or '{found[1]}' could be data.split_column. Set it.")
        return found[0]
    return None


def _flagged(column: str) -> str:
    """The split that a column such as `is_test` flags; empty for any other column."""
    flag = _FLAG.fullmatch(header_key(column))
    return SPLIT_SPELLINGS[flag[1]] if flag else ""


def meanings_in(column: str | None, values: Sequence[str], given: Mapping[str, str | None]) -> Meanings:
    """The split of each value of the column, where `data.splits` gives it or it is beyond doubt."""
    if column and (split := _flagged(column)):
        other = "test" if split == "train" else "train"
        given = dict.fromkeys(_YES, split) | dict.fromkeys(_NO, other) | dict(given)
    if column and _FOLD.fullmatch(header_key(column)):  # three folds are not train, validation and test
        values = [value for value in values if not value.isdigit() or value in given]
    return split_meanings(values, given)


def ignored_split_note(sheet: Sheet, used: Collection[str]) -> list[str]:
    """For a table whose split is drawn: the plan's sentence on the columns that may hold a split of its own."""
    suspects = []
    for name in sheet.names:
        values = _few_values(sheet, name)
        is_named = split_named_in(name) or {"split", "fold", "holdout"} & set(words_of(name))
        is_spelt = len(set(map(split_named_in, values)) - {None}) > 1
        if name not in used and len(values) > 1 and (is_named or is_spelt):
            suspects.append(f"'{name}'")
    if not suspects:
        return []
    return [f"A split is drawn, though {some_of(suspects, 4)} may hold one. To use it, set data.split_column."]

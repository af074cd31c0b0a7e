"""Which split a table's value, a file's name or a folder's name stands for."""

import difflib
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator

from orbis_ray.data.manifest import SPLIT_NAMES
from orbis_ray.data.tables.cells import plain_value
from orbis_ray.data.text import some_of

SPLIT_SPELLINGS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
"""The split that each name means, in lower case."""
_CODES = {"0": "train", "1": "val", "2": "test"}

Meanings = dict[str, str | None]
"""The split of each name; None for rows that are left out."""


def words_of(name: str) -> list[str]:
    """The words and numbers in a name such as `fairface_label_train.csv`."""
    return re.findall(r"[^\W\d_]+|\d+", name.lower())


def split_named_in(name: str) -> str | None:
    """The split that a word of `name` spells, if only one is spelt."""
    named = {SPLIT_SPELLINGS[word] for word in words_of(name) if word in SPLIT_SPELLINGS}
    return named.pop() if len(named) == 1 else None


def _further(name: str) -> str:
    """A further test split's name. It starts the names of metrics, so it must not pass for validation or training."""
    name = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")
    return f"test_{name}" if not name or name.startswith(("val", "train")) else name


def _checked(value: Any) -> Meanings:
    if not isinstance(value, dict) or any(isinstance(split, list | tuple | dict) for split in value.values()):
        raise ValueError("accepted: a mapping from each value to its split, such as {0: train, 1: test, extra: null}")
    meanings: Meanings = {}
    for name, split in value.items():
        word = "" if split is None else str(split).lower()
        if not split_named_in(word) and (near := difflib.get_close_matches(word, SPLIT_SPELLINGS, 1, 0.7)):
            raise ValueError(f"'{split}' is no split. Did you mean '{near[0]}'?")
        is_dropped = word in ("", "drop", "skip", "ignore", "none")
        meanings[plain_value(str(name)).lower()] = None if is_dropped else SPLIT_SPELLINGS.get(word) or _further(word)
    return meanings


SplitMapping = Annotated[Meanings, BeforeValidator(_checked)]
"""The type of the setting `data.splits`."""


def split_meanings(names: Sequence[str], given: Mapping[str, str | None]) -> Meanings:
    """The meaning of those `names` that `data.splits` gives or that are beyond doubt."""
    found = {name: given[name.lower()] for name in names if name.lower() in given}
    found |= {name: SPLIT_SPELLINGS[name.lower()] for name in names if name.lower() in SPLIT_SPELLINGS.keys() - given}
    rest = [name for name in names if name not in found]
    # 0 and 1 alone may be a flag either way round, and more than 0, 1 and 2 may be folds.
    if {"0", "2"} <= set(names) and set(rest) <= _CODES.keys():
        return found | {name: _CODES[name] for name in rest}
    like = {split: [name for name in rest if split_named_in(name) == split] for split in SPLIT_NAMES}
    is_styled = "train" not in found.values()  # all of them have names such as seg_train
    for split, alike in like.items():
        if len(alike) == 1 and split not in found.values() and (split != "val" or is_styled):
            found[alike[0]] = split
    if "test" in found.values():
        found |= {name: _further(name) for name in like["val"] + like["test"] if name not in found}
    return found


def split_order(meanings: Meanings) -> list[str]:
    """The names of the splits in order: `train`, `val`, `test`, then the further test splits."""
    return [*SPLIT_NAMES, *sorted({split for split in meanings.values() if split} - set(SPLIT_NAMES))]


def meanings_note(meanings: Meanings) -> list[str]:
    """The plan's sentence on what each name was taken to mean; none if all are plain spellings of a split."""

    def meant(name: str, split: str | None) -> str:
        if split is None or split in SPLIT_NAMES:
            return split or "left out"
        return "a further test split" if name == split else f"the further test split {split}"

    odd = sorted(name for name, split in meanings.items() if not split or SPLIT_SPELLINGS.get(name.lower()) != split)
    shown = some_of([f"'{name}' is {meant(name, meanings[name])}" for name in odd])
    return [f"Splits: {shown}. data.splits changes this."] if odd else []

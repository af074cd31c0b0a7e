"""Turning the names of classes and bias values into numbers."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from orbis_ray.errors import InputError


def ordered(names: Iterable[str], what: str, kept_apart: Collection[str] = ()) -> list[str]:
    """The distinct names, alphabetically and with 2 before 10.

    Two spellings of one name are refused, with a message that `what` starts, unless one is among `kept_apart`.
    """
    distinct = sorted(set(names))
    spellings: dict[str, str] = {}
    for name in distinct:
        loosely = unicodedata.normalize("NFKC", name).casefold().replace("_", " ").strip("*'\" ").rstrip(".,;:")
        if name not in kept_apart and (other := spellings.setdefault(loosely, name)) != name:
            problem = "differ only in case or punctuation"
            advice = "Spell them alike, or rename one. For a table's classes, data.labels does either."
            raise InputError(f"{what} {other!r} and {name!r} {problem}. {advice}")
    return sorted(distinct, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name.casefold()))


def positions(names: Sequence[str], known: Sequence[str]) -> np.ndarray:
    """The position of each name among the `known` ones."""
    place = {name: position for position, name in enumerate(known)}
    return np.array([place[name] for name in names], np.int64)

"""Turning the names of classes and bias values into numbers."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from orbis_ray.errors import InputError


def ordered(names: Iterable[str], what: str) -> list[str]:
    """The distinct names, alphabetically and with 2 before 10. `what` starts the message about two spellings of one."""
    spellings: dict[str, str] = {}
    for name in sorted(set(names)):
        loosely = unicodedata.normalize("NFKC", name).casefold().replace("_", " ").strip("*'\" ").rstrip(".,;:")
        if (other := spellings.setdefault(loosely, name)) != name:
            problem = "differ only in case or punctuation"
            raise InputError(f"{what} {other!r} and {name!r} {problem}. Spell them alike, or rename one.")
    return sorted(spellings.values(), key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name.casefold()))


def positions(names: Sequence[str], known: Sequence[str]) -> np.ndarray:
    """The position of each name among the `known` ones."""
    place = {name: position for position, name in enumerate(known)}
    return np.array([place[name] for name in names], np.int64)

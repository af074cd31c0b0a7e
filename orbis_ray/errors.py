"""The errors whose message is written for the user, and is shown without a traceback."""

import difflib
import re
from collections.abc import Iterable


class OrbisError(Exception):
    """The base class of this package's errors."""


class InputError(OrbisError):
    """A sweep file, an argument or a data file is wrong. The whole sweep stops with exit status 2."""


class StageError(OrbisError):
    """A stage cannot give a sound result. Trials that need it fail, and the others go on."""


def describe(error: BaseException) -> str:
    """The message for the user. That of an unforeseen error starts with its type."""
    return without_secrets(str(error) if isinstance(error, OrbisError) else f"{type(error).__name__}: {error}")


def without_secrets(text: str) -> str:
    """`text` without the user name, password and query of any URI in it."""
    text = re.sub(r"(?<=://)(?:[^\s/:@]*:[^\s@]*|[^\s/@]*)@", "", text)
    return re.sub(r"(://[^\s?]*)\?[^\s'\"]*", r"\1", text)


def suggestion(wrong: str, known: Iterable[str], most_listed: int = 24) -> str:
    """The end of a message about an unknown name: the nearest known one, and all of them if they are few."""
    names = sorted(known)
    nearest = difflib.get_close_matches(wrong.lower(), names, n=1, cutoff=0.6)
    parts = [f"Did you mean '{nearest[0]}'?"] if nearest else []
    if 0 < len(names) <= most_listed:
        parts.append(f"Accepted: {', '.join(names)}.")
    return " ".join(parts)

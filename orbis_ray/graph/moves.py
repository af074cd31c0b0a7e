"""Where a path lies after the project that holds it has been moved or copied."""

from pathlib import PurePath


def moved(path: str, before: str, after: str) -> str:
    """The place of `path` now, given one other path of the project `before` and `after` the move.

    The project is taken to be the folder from which those two are spelt alike. A path outside it has stayed.
    """
    old, new = PurePath(before), PurePath(after)
    while old.name and old.name == new.name:
        old, new = old.parent, new.parent
    return str(new / PurePath(path).relative_to(old)) if PurePath(path).is_relative_to(old) else path

"""The paths outside the store that stages have written, such as a plug-in's logs. They count as no stage's input.

`store/outputs/` has an empty file for each such path that a setting names, or that lies in a folder which a setting
names or a plug-in lists. While a stage runs, `<key>.open` lists the paths that it names and found unused. A stage that
is killed leaves that file behind, so what it has written is still known when it starts again.
"""

import contextlib
import os
from collections.abc import Iterable
from functools import cached_property

from orbis_ray.store import files
from orbis_ray.store.entries import Store
from orbis_ray.store.hashing import value_digest

_OPEN = ".open"


class Outputs:
    """A store's list of written paths, as it stood when it was first asked."""

    def __init__(self, store: Store) -> None:
        self._store, self._folder = store, f"{store.root}/outputs"

    def __contains__(self, path: object) -> bool:
        return bool(self._names) and self._name(str(path)) in self._names

    def add(self, path: str) -> None:
        if (name := self._name(path)) not in self._listed:
            self._listed.add(name)
            self._names.add(name)
            files.write(f"{self._folder}/{name}", b"")

    def open(self, key: str, named: Iterable[str]) -> list[str]:
        """Note which of these paths the stage with this key may be about to write, and return them."""
        before = self._opened(key + _OPEN) if key + _OPEN in self._listed else set()
        unused = [path for path in named if _is_unused(path) or self._name(path) in before]
        if unused:
            files.write(f"{self._folder}/{key}{_OPEN}", "\n".join(map(self._name, unused)).encode())
        return unused

    def close(self, key: str, unused: list[str]) -> None:
        """Add those of the paths from `open` that have been written since, perhaps by another program."""
        for path in unused:
            if not _is_unused(path):
                self.add(path)
        if unused:
            files.delete(f"{self._folder}/{key}{_OPEN}")

    @cached_property
    def _listed(self) -> set[str]:
        return set(files.children(self._folder))

    @cached_property
    def _names(self) -> set[str]:
        return self._listed.union(*(self._opened(name) for name in self._listed if name.endswith(_OPEN)))

    def _opened(self, file_name: str) -> set[str]:
        with contextlib.suppress(FileNotFoundError):  # its stage has just ended
            return set(files.read(f"{self._folder}/{file_name}").decode().split())
        return set()

    def _name(self, path: str) -> str:
        """A path's name in the list.

        It starts from the output folder, so it holds after a project has moved with that.
        """
        is_remote = files.is_remote(self._store.out) or files.is_remote(path)
        return value_digest(path if is_remote else os.path.relpath(path, self._store.out))


def _is_unused(path: str) -> bool:
    """Whether nothing, or only an empty folder, lies at this path."""
    return not os.listdir(path) if os.path.isdir(path) else not os.path.exists(path)

"""The paths outside the store that stages have written, such as a plug-in's logs. They count as no stage's input.

`store/outputs/` has an empty file for each such path that a setting names, or that lies in a folder which a setting
names or a plug-in lists.
"""

import os
from functools import cached_property

from orbis_ray.store import files
from orbis_ray.store.entries import Store
from orbis_ray.store.hashing import value_digest


class Outputs:
    """A store's list of written paths, as it stood when it was first asked."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def __contains__(self, path: object) -> bool:
        return bool(self._names) and self._name(str(path)) in self._names

    def add(self, path: str) -> None:
        if path not in self:
            self._names.add(name := self._name(path))
            files.write(f"{self._store.root}/outputs/{name}", b"")

    @cached_property
    def _names(self) -> set[str]:
        return set(files.children(f"{self._store.root}/outputs"))

    def _name(self, path: str) -> str:
        """A path's name in the list.

        It starts from the output folder, so it holds after a project has moved with that.
        """
        is_remote = files.is_remote(self._store.out) or files.is_remote(path)
        return value_digest(path if is_remote else os.path.relpath(path, self._store.out))

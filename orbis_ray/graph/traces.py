"""Keying a stage by what its plug-ins read while it ran, which is known only afterwards.

As a build system keeps a list of the headers that a compiler opened, `store/reads/<key>` keeps the digests of those
reads. While they all still hold, the key stands. Once one does not, the stage gets another key, made from the old
one and the digests as they are now. So undoing an edit finds the earlier result again.
"""

import contextlib
import json
import weakref
from collections.abc import Iterable
from typing import Any

from orbis_ray.graph import reads
from orbis_ray.graph.code import sources_of
from orbis_ray.graph.reads import Reads
from orbis_ray.store import files
from orbis_ray.store.entries import Store
from orbis_ray.store.hashing import value_digest

_CHANGED = "changed while the stage ran"
_traces_for_keys: "_StoredTraces | None" = None
_recording: weakref.WeakSet["Trace"] = weakref.WeakSet()


class _StoredTraces:
    def __init__(self, store: Store) -> None:
        self.store, self.keys = store, set(files.children(f"{store.root}/reads"))


def make_keys_for(store: Store) -> None:
    """From now on, keys that this process makes follow the traces in this store."""
    global _traces_for_keys
    _traces_for_keys = _StoredTraces(store) if reads.watched else None


def with_changed_reads(key_inputs: dict[str, Any]) -> dict[str, Any]:
    """What is hashed for a stage's key: `key_inputs`, unless a read that was traced under that key has changed."""
    while (stored := _traces_for_keys) and (key := value_digest(key_inputs)) in stored.keys:
        traced = {name: digest for name, digest in _load(stored.store, key).items() if digest != reads.MADE}
        if (now := {name: reads.current_digest(name) for name in traced}) == traced:
            break
        key_inputs = key_inputs | {"reads": value_digest([key, now])}
    return key_inputs


class Trace:
    """Records the reads of one running stage, each as it happens, so that its checkpoints are covered too."""

    def __init__(self, store: Store, key: str, roots: tuple[str, ...]) -> None:
        self._store, self._key, self._sources = store, key, set(sources_of(roots))
        self._assumed = _earlier_reads(self._sources)
        """What it may take from memory. If it reads one of these again, that counts instead."""
        self._seen = _load(store, key)
        self._saved = dict(self._seen)
        _recording.add(self)
        reads.listeners[:] = [_tell_traces]
        self._save()

    def close(self) -> None:
        _recording.discard(self)
        reads.listeners[:] = [_tell_traces] if _recording else []

    def add(self, readers: set[str], found: Reads) -> None:
        """Take in what these plug-in files have just read, if this stage uses one of them."""
        if readers & self._sources and not found.items() <= self._seen.items():
            for name, digest in found.items():
                both = {digest, self._seen.get(name, digest)}
                self._seen[name] = reads.MADE if reads.MADE in both else _CHANGED if len(both) > 1 else digest
            self._save()

    def _save(self) -> None:
        if (traced := self._assumed | self._seen) != self._saved:
            files.write(f"{self._store.root}/reads/{self._key}", json.dumps(traced).encode())
            self._saved = traced


def _tell_traces(readers: set[str], found: Reads) -> None:
    for trace in list(_recording):
        trace.add(readers, found)


def _earlier_reads(sources: Iterable[str]) -> Reads:
    """A plug-in may have cached what it read for an earlier stage, and Python caches the modules that it loaded."""
    found = {name: digest for source in sources for name, digest in reads.later[source].items()}
    if any(map(_loads_modules, sources)):  # it may be handed one that another plug-in has loaded
        for source, read in [*reads.later.items(), *reads.on_import.items()]:
            found |= {name: digest for name, digest in read.items() if name.removeprefix("file:") in reads.watched}
            found |= read if source not in reads.on_import else {}
    return found


def _loads_modules(source: str) -> bool:
    return any(sign in files.read(source) for sign in (b"importlib", b"__import__", b"sys.path"))


def _load(store: Store, key: str) -> Reads:
    with contextlib.suppress(FileNotFoundError):
        content = files.read(f"{store.root}/reads/{key}")
        with contextlib.suppress(ValueError):
            return json.loads(content)
        return {"file:": "a damaged trace, which vouches for nothing"}
    return {}

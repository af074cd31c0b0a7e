"""Keying a stage by what its plug-ins read while it ran, which is known only afterwards.

As a build system keeps a list of the headers that a compiler opened, `store/reads/<key>` keeps the digests of those
reads. While they all still hold, the key stands. Once one does not, the stage gets another key, made from the old
one and the digests as they are now. So undoing an edit finds the earlier result again.
"""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterable
from typing import Any

from orbis_ray.graph import reads
from orbis_ray.graph.code import sources_of
from orbis_ray.graph.moves import moved
from orbis_ray.graph.outputs import Outputs
from orbis_ray.graph.reads import Reads
from orbis_ray.store import files
from orbis_ray.store.entries import Store
from orbis_ray.store.hashing import value_digest

_CHANGED = "changed while the stage ran"
_HOME = "home:"
"""The item of a trace that holds the plug-in's folder as the stage ran, from which a moved project's paths are found.
"""
_traces_for_keys: "_StoredTraces | None" = None


class _StoredTraces:
    def __init__(self, store: Store) -> None:
        self.store, self.keys = store, set(files.children(f"{store.root}/reads"))
        self._outputs = Outputs(store)

    def now(self, traced: Reads, home: str) -> Reads:
        """What each read of a trace would find now, for the plug-in that now lies at `home`."""
        found = {}
        for name, digest in traced.items():
            if digest == reads.MADE or name == _HOME:
                continue
            here = _moved_read(name, traced.get(_HOME, home), home)
            found[name] = reads.current_digest(here, self._outputs)
            # A plug-in that was copied may still spell out the old path.
            if here != name and (there := reads.current_digest(name, self._outputs)) not in ("absent", digest):
                found[name] += there
        return found


def make_keys_for(store: Store) -> None:
    """From now on, keys that this process makes follow the traces in this store."""
    global _traces_for_keys
    _traces_for_keys = _StoredTraces(store) if reads.watched else None


def with_changed_reads(key_inputs: dict[str, Any], roots: tuple[str, ...]) -> tuple[dict[str, Any], list[str]]:
    """What is hashed for a stage's key: `key_inputs`, unless a read that was traced under that key has changed.

    With it come the paths and variables that differ from the last trace on the way.
    """
    changed: list[str] = []
    while (stored := _traces_for_keys) and (key := value_digest(key_inputs)) in stored.keys:
        traced, home = _load(stored.store, key), _home(roots)
        now = stored.now(traced, home)
        if not (names := [name for name in now if now[name] != traced[name]]):
            break
        changed = [_moved_read(name, traced.get(_HOME, home), home).partition(":")[2] for name in names]
        key_inputs = key_inputs | {"reads": value_digest([key, now])}
    return key_inputs, changed


class Trace:
    """Records the reads and outputs of one running stage as it goes, so that its checkpoints are covered too."""

    def __init__(self, store: Store, key: str, roots: tuple[str, ...], named: list[str]) -> None:
        """Start recording. `named` are the paths that the stage's settings name, whether or not anything lies there."""
        self._store, self._key, self._sources = store, key, set(sources_of(roots))
        self._home, self._outputs = _home(roots), Outputs(store)
        self._named = tuple(f"{path}/" for path in named)
        self._unused = self._outputs.open(key, named)
        self._assumed = _earlier_reads(self._sources)
        """What it may take from memory. If it reads one of these again, that counts instead."""
        self._seen = self._stored()
        self._saved = dict(self._seen)
        self._process = os.getpid()
        reads.listen(self)
        self._save()

    def close(self) -> None:
        reads.stop_listening(self)
        # A temporary file that has gone was scratch, though another thread or process made it, unseen.
        for name, digest in self._all_reads().items():
            kind, _, path = name.partition(":")
            is_temporary = kind in ("file", "folder") and path.startswith(tempfile.gettempdir())
            if is_temporary and digest != "absent" and not os.path.exists(path):
                self._seen[name] = reads.MADE
        self._save()
        self._outputs.close(self._key, self._unused)

    def add(self, readers: set[str], found: Reads) -> None:
        """Take in what these plug-in files have just read, if this stage uses one of them."""
        if readers & self._sources and not found.items() <= self._seen.items():
            for name, digest in found.items():
                both = {digest, self._seen.get(name, digest)}
                if reads.MADE in both:
                    self._seen[name] = reads.MADE
                else:
                    self._seen[name] = _CHANGED if len(both) > 1 else digest
            self._has_news = True
            if os.getpid() != self._process:  # a fork ends without closing its trace
                self.flush()

    def flush(self) -> None:
        """Store the reads so far. It is called between steps, and so before any checkpoint that rests on them."""
        if self._has_news:
            self._save()

    def wrote(self, path: str, is_listed: bool) -> None:
        """Keep a path that a plug-in has made out of the digest of a listing or of a named folder."""
        if is_listed or f"{path}/".startswith(self._named):
            self._outputs.add(path)

    def outputs(self) -> Outputs:
        return Outputs(self._store)  # as it is now, since other workers add to it

    def _all_reads(self) -> Reads:
        """This process's reads, and those that its forks, such as a `DataLoader`'s workers, have stored."""
        return self._assumed | self._stored() | self._seen

    def _stored(self) -> Reads:
        stored = _load(self._store, self._key)
        before = stored.pop(_HOME, self._home)
        return {_moved_read(name, before, self._home): digest for name, digest in stored.items()}

    def _save(self) -> None:
        self._has_news = False
        if (traced := self._all_reads()) != self._saved:
            files.write(f"{self._store.root}/reads/{self._key}", json.dumps(traced | {_HOME: self._home}).encode())
            self._saved = traced


def _home(roots: tuple[str, ...]) -> str:
    return os.path.dirname(next(iter(sources_of(roots)), ""))


def _moved_read(name: str, before: str, after: str) -> str:
    kind, _, what = name.partition(":")
    return name if kind == "env" or before == after else f"{kind}:{moved(what, before, after)}"


def _earlier_reads(sources: Iterable[str]) -> Reads:
    """What these plug-in files read for earlier stages, and may have kept, as Python keeps a loaded module."""
    found = {name: digest for source in sources for name, digest in reads.later[source].items()}
    if any(map(_loads_modules, sources)):  # it may be handed one that another plug-in has loaded
        for source, read in [*reads.later.items(), *reads.on_import.items()]:
            found |= {name: digest for name, digest in read.items() if name.removeprefix("file:") in reads.watched}
            if source not in reads.on_import:
                found |= read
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

"""The store: each stage's output under its key, whole or absent.

store/format.json
store/<kind>/<key>/<attempt>/<file>     each attempt writes its own folder,
store/<kind>/<key>/commit.json          and then this marker, which names it
"""

import io
import json
import uuid
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from orbis_ray.errors import InputError, StageError
from orbis_ray.store import files, node_cache
from orbis_ray.store.hashing import content_digest, value_digest
from orbis_ray.store.markers import MARKER, Markers

FORMAT_VERSION = 3
"""Each format only adds to the one before. `former_keys.py` finds the trials of format 2 under their own keys."""


class DamagedEntry(StageError):
    """A stored file is not what its marker says. The marker is gone by now, so planning again rebuilds it."""


class Ref(NamedTuple):
    """The address of an entry: its kind of stage, and its key."""

    kind: str
    key: str

    def __str__(self) -> str:
        return f"{self.kind}/{self.key}"


@dataclass(frozen=True)
class Output:
    """What a stage made: JSON values, and files given as bytes or as arrays (stored in NumPy's format)."""

    meta: dict[str, Any] = field(default_factory=dict)
    files: dict[str, bytes | np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class Entry:
    """A stage's committed output in the store."""

    ref: Ref
    folder: str
    attempt: str
    meta: dict[str, Any]
    key_inputs: dict[str, Any]
    """What was hashed to make the key."""
    sizes: dict[str, int]
    digests: dict[str, str]

    def location(self, name: str) -> str:
        return f"{self.folder}/{self.attempt}/{name}"

    def read(self, name: str) -> bytes:
        try:
            content = files.read(self.location(name))
        except FileNotFoundError:
            content = b""
        if content_digest(content).hex() != self.digests[name]:
            files.delete(f"{self.folder}/{MARKER}")
            raise DamagedEntry(f"the stored file {self.location(name)} is damaged")
        return content

    def array(self, name: str) -> np.ndarray:
        return np.load(io.BytesIO(self.read(name)), allow_pickle=False)

    def mapped(self, name: str) -> np.ndarray:
        """The array memory-mapped from this node's disk, so that the node's workers share one copy."""
        path = self.location(name)
        if not files.is_remote(path):
            self.read(name)
        else:
            path = node_cache.path_of(digest := bytes.fromhex(self.digests[name]))
            if node_cache.read(digest) is None:
                files.write(path, self.read(name))
        return np.load(path, mmap_mode="r", allow_pickle=False)


class Store:
    """The entries below one output folder."""

    def __init__(self, out: str) -> None:
        """The store of the output folder `out`. Opening it writes nothing."""
        self.out = files.absolute(out)
        self.root = f"{self.out}/store"
        self.refresh()

    def refresh(self) -> None:
        """Forget the entries that were seen in a bucket, as some may have been found damaged since."""
        self._markers = Markers() if files.is_remote(self.out) else None

    def forget(self, ref: Ref) -> None:
        """Look this entry up again next time, since another process may have replaced it."""
        if self._markers:
            self._markers.forget(f"{self.folder(ref)}/{MARKER}")

    def check_format(self) -> None:
        location = f"{self.root}/format.json"
        try:
            if not files.is_remote(self.out) and files.stat(self.out):
                raise InputError(f"--out: {self.out} is a file, and a folder is needed")
            version = json.loads(files.read(location))["version"] if files.stat(location) else FORMAT_VERSION
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"--out: cannot read {location}: {error}") from None
        if version not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"--out: {self.root} has store format {version}, and this orbis_ray reads up to {FORMAT_VERSION}. "
                "Upgrade orbis_ray or choose another --out."
            )

    def create(self) -> None:
        self.check_format()
        try:
            files.write(f"{self.root}/format.json", json.dumps({"version": FORMAT_VERSION}).encode())
        except OSError as error:
            raise InputError(f"--out: cannot write to {self.out}: {error}") from None

    def folder(self, ref: Ref) -> str:
        return f"{self.root}/{ref}"

    def get(self, ref: Ref) -> Entry | None:
        """The entry, or None if it was never committed, its marker is damaged or a file has the wrong size."""
        if not (entry := self._checked(ref, f"{self.folder(ref)}/{MARKER}")):
            self.forget(ref)
        return entry

    def _checked(self, ref: Ref, location: str) -> Entry | None:
        source: Any = self._markers or files
        try:
            marker = json.loads(source.read(location))
            if marker["check"] != value_digest(marker["entry"]):
                return None
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None
        stored = marker["entry"]
        entry = Entry(ref, self.folder(ref), key_inputs=stored.pop("recipe"), **stored)
        found = {name: source.stat(entry.location(name)) for name in entry.sizes}
        return entry if all(stat and stat.size == entry.sizes[name] for name, stat in found.items()) else None

    def __getitem__(self, ref: Ref) -> Entry:
        entry = self.get(ref)
        if entry is None:
            raise DamagedEntry(f"{self.folder(ref)} is missing or damaged")
        return entry

    def put(self, ref: Ref, key_inputs: dict[str, Any], output: Output) -> None:
        attempt = uuid.uuid4().hex[:12]
        sizes, digests = {}, {}
        for name, value in output.files.items():
            content = value if isinstance(value, bytes) else array_bytes(value)
            files.write(f"{self.folder(ref)}/{attempt}/{name}", content)
            sizes[name], digests[name] = len(content), content_digest(content).hex()
        entry = {"attempt": attempt, "meta": output.meta, "recipe": key_inputs, "sizes": sizes, "digests": digests}
        entry = json.loads(json.dumps(entry))  # hash it as it will be read back
        files.write(f"{self.folder(ref)}/{MARKER}", json.dumps({"entry": entry, "check": value_digest(entry)}).encode())


def array_bytes(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()

"""Which outputs of its needs a stored stage was made from, so that it is made again when one of them has been.

A key names a need by that need's key, which stays the same when `--rerun` gives it another output.
"""

from typing import Any

from orbis_ray.store import files
from orbis_ray.store.entries import Entry, Store
from orbis_ray.store.hashing import value_digest
from orbis_ray.store.markers import MARKER

_LINEAGE = "lineage"
"""The item of an entry's `meta`."""

BuiltOn = dict[str, str]
"""The `fingerprint` of each need, by its address."""


def with_lineage(meta: dict[str, Any], built_on: BuiltOn, is_remade: bool) -> dict[str, Any]:
    """An entry's `meta` as it is stored. `is_remade` says that the entry takes the place of an earlier one."""
    own = {name: value for name, value in meta.items() if name != _LINEAGE}  # a stage may pass on another's meta
    return own | {_LINEAGE: {"built_on": built_on, "is_remade": is_remade}} if built_on or is_remade else own


def fingerprint(entry: Entry) -> str:
    """A digest of an entry's content. It leaves out the time taken, so a run that repeats exactly has the same one."""
    return value_digest(entry.digests or with_lineage(entry.meta, {}, False))


def is_built_on(entry: Entry, need: Entry) -> bool:
    """Whether `entry` was made from what `need` holds now."""
    if str(need.ref) not in _built_on(entry):  # a release that kept no lineage made it, before anything was remade
        return not _is_remade(need)
    return not is_outlived(entry, need)


def is_outlived(entry: Entry, need: Entry) -> bool:
    """Whether `entry` records that it was made from another output than `need` holds now."""
    return _built_on(entry).get(str(need.ref)) not in (None, fingerprint(need))


def drop_outdated_checkpoints(store: Store, key: str, needs: list[Entry]) -> None:
    """Delete the checkpoints of an unfinished run that date from before one of its needs was made again."""
    remade = [entry for entry in needs if _is_remade(entry)]
    markers = filter(None, (files.stat(f"{entry.folder}/{MARKER}") for entry in remade))
    if latest := max((marker.mtime_ns for marker in markers), default=0):
        for checkpoint in files.walk(f"{store.root}/checkpoints/{key}"):
            if checkpoint.mtime_ns < latest:
                files.delete(checkpoint.location)


def _built_on(entry: Entry) -> BuiltOn:
    return entry.meta.get(_LINEAGE, {}).get("built_on", {})


def _is_remade(entry: Entry) -> bool:
    return entry.meta.get(_LINEAGE, {}).get("is_remade", False)

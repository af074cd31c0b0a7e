"""What the store holds that no plan needs. A file that is not recognised is never garbage."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from orbis_ray.errors import InputError, suggestion
from orbis_ray.store import files
from orbis_ray.store.entries import Entry, Ref, Store
from orbis_ray.store.leases import LEASE_SECONDS, is_current, is_in_use
from orbis_ray.store.plans import Plan, invocations, load_plan, sweep_names
from orbis_ray.store.records import TRIAL_KIND

_KEY = "[0-9a-f]{32}"
_IN_ENTRY = re.compile(rf"(?P<kind>[^/]+)/(?P<key>{_KEY}(/{_KEY})?)/(commit\.json|(?P<attempt>[0-9a-f]{{12}})/.+)")
_IN_CHECKPOINTS = re.compile(rf"checkpoints/(?P<key>{_KEY})/.+")
_PARTIAL = re.compile(r".*\.partial-[0-9a-f]{32}")


class Garbage(NamedTuple):
    """A file or folder of the store that can be deleted, and why."""

    reason: str
    path: str
    """The path of the file or folder, from the store's root."""
    bytes: int


def find_garbage(store: Store, keep_last: int | None = None, forget: Sequence[str] = ()) -> list[Garbage]:
    """What no plan needs. The plans of the sweeps in `forget`, and those redone `keep_last` times, do not count."""
    store.check_format()
    if not files.stat(f"{store.root}/format.json"):
        raise InputError(f"--out: {store.out} holds no store")
    # Listed before the plans are read, so that nothing is newer than the plan that would name it.
    stored = {file.location.removeprefix(f"{store.root}/"): file for file in files.walk(store.root)}
    names = sweep_names(store)
    for name in forget:
        if name not in names:
            raise InputError(f"--forget: there is no sweep '{name}'. {suggestion(name, names)}")
    named: set[str] = set()
    dropped = set()
    for name in names:
        later: list[Plan] = []
        for invocation in reversed(invocations(store, name)):
            plan = None if name in forget else load_plan(store, name, invocation)
            if not plan or (keep_last and sum(_supersedes(newer, plan) for newer in later) >= keep_last):
                dropped.add(f"plans/{name}/{invocation}.json")
            else:
                named.update(_named_by(plan))
                if keep_last:
                    later.append(plan)
    judge = _Judge(store, named)
    sizes: Counter[tuple[str, str]] = Counter()
    for path, file in stored.items():
        verdict: tuple[str, str] | None
        if path in dropped:
            verdict = ("forgotten plans", path)
        elif path.startswith("leases/"):
            verdict = None if is_current(file) else ("leases of killed commands", path)
        else:
            verdict = judge.verdict(path)
        if verdict:
            sizes[verdict] += max(0, file.size)
    # Plans go first: if deleting is interrupted, no plan is left that names what is gone.
    return sorted((Garbage(*key, size) for key, size in sizes.items()), key=lambda g: (g.path not in dropped, g))


def delete_garbage(store: Store, keep_last: int | None = None, forget: Sequence[str] = ()) -> list[Garbage]:
    """Delete what `find_garbage` finds, and return that."""
    _refuse_if_in_use(store)
    garbage = find_garbage(store, keep_last, forget)
    for item in garbage:
        _refuse_if_in_use(store)
        location = f"{store.root}/{item.path}"
        if not files.stat(location):
            files.delete(f"{location}/commit.json")  # first, so that an entry is whole or absent at every moment
        files.delete(location)
        if item.path.startswith("plans/") and not files.children(files.parent(location)):
            files.delete(files.parent(location))
    return garbage


def _refuse_if_in_use(store: Store) -> None:
    if is_in_use(store):
        raise InputError(
            f"a sweep is running in {store.out}, and may need files that its plan does not name yet. "
            f"Delete when it has ended, or {LEASE_SECONDS // 60} minutes after it was killed."
        )


def _supersedes(newer: Plan, older: Plan) -> bool:
    """Whether `newer` has done the job of `older` again: to its end, and with no row failing that had not before."""

    def failed(plan: Plan) -> set[str]:
        return {name for name, row in zip(plan.row_names(), plan.rows, strict=True) if row.error is not None}

    covers = set(older.row_names()) <= set(newer.row_names())
    if older.file == "":  # only its settings tell one mapping from another
        is_same = newer.file == "" and covers and (older.cells == newer.cells or older.overrides != newer.overrides)
    else:
        is_same = older.is_from(newer.file)
    is_same_job = newer.overrides == older.overrides or (covers and not newer.overrides)
    return is_same and is_same_job and newer.finished and failed(newer) <= failed(older)


def _named_by(plan: Plan) -> Iterator[str]:
    yield from plan.entries
    yield from (f"{TRIAL_KIND}/{row.key}" for row in plan.rows if row.key)


class _Judge:
    """Tells garbage from what is needed, given the entries that the plans name."""

    def __init__(self, store: Store, named: set[str]) -> None:
        self._entries: dict[str, Entry | None] = {name: store.get(Ref(*name.split("/", 1))) for name in named}
        # A trial's predictions mean nothing without its labels, though its sweep may have other test data by now.
        layouts = (entry.meta.get("data") for entry in self._entries.values() if entry)
        for labels in {layout["labels"] for layout in layouts if isinstance(layout, dict) and "labels" in layout}:
            self._entries[labels] = store.get(Ref(*labels.split("/")))
        unfinished = {name.partition("/")[2] for name, entry in self._entries.items() if entry is None}
        # A search that stopped a trial early may be extended, and then continues it.
        paused = {e.key_inputs["trial"] for e in self._entries.values() if e and e.ref.kind == "paused"}
        self._resumable = unfinished | {key for key in paused if store.get(Ref(TRIAL_KIND, key)) is None}

    def verdict(self, path: str) -> tuple[str, str] | None:
        """Why this file is garbage, and the file or folder to delete for it."""
        if (found := _IN_CHECKPOINTS.fullmatch(path)) and found["key"] not in self._resumable:
            return "checkpoints of finished or unnamed runs", f"checkpoints/{found['key']}"
        if found := _IN_ENTRY.fullmatch(path):
            name = f"{found['kind']}/{found['key']}"
            if name not in self._entries:
                return f"{found['kind']} that no plan names", name
            entry = self._entries[name]
            if found["attempt"] and found["attempt"] != (entry and entry.attempt):
                return "abandoned attempts", f"{name}/{found['attempt']}"
        return ("partly written files", path) if _PARTIAL.fullmatch(path) else None

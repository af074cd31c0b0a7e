"""Which rows may be compared, since they have the same test examples, and which pooled, since they trained alike."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from orbis_ray.store.entries import Ref, Store
from orbis_ray.store.hashing import value_digest
from orbis_ray.store.plans import DataSummary, PlannedCell, PlannedRow
from orbis_ray.store.records import CHOSEN_KIND, TRIAL_KIND


def number_test_sets(data: Sequence[DataSummary]) -> list[int]:
    """A number for each data set, which is equal for those that have the same test examples and classes.

    Two data sets have the same examples if they share one of their `test_digests`, or each shares one with a third.
    """
    numbers = list(range(len(data)))
    first_with: dict[tuple[str, ...], int] = {}
    for place, each in enumerate(data):
        for digest in each.test_digests or [each.test_task]:
            other = first_with.setdefault((digest, *each.classes), place)
            kept, dropped = sorted((numbers[other], numbers[place]))
            if kept != dropped:
                numbers = [kept if number == dropped else number for number in numbers]
    return numbers


class Trainings:
    """Digests of how stored trials were trained. They are equal for trials that differ in their seed alone."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._of_key = cache(self._seedless)

    def of_row(self, cell: PlannedCell, row: PlannedRow) -> str | None:
        """The digest for a row's trial and its finder. None if the store does not have the trial."""
        if row.key is None or row.error is not None:
            return None
        # A random pool holds other images for each seed, so the open set that it was drawn from stands for it.
        drawn_from = None
        if row.pool and cell.settings.get("orbis.pool") == "random":
            drawn_from = (row.pool.screen, row.pool.scores, row.pool.selected)
        trial = self._of_key(row.key, drawn_from)
        finder = self._of_key(row.finder, drawn_from) if row.finder else None
        return value_digest([trial, finder]) if trial else None

    def _seedless(self, key: str, drawn_from: tuple[Any, ...] | None) -> str | None:
        """A digest of all that was hashed for an entry but the seed, and likewise for the trials that it names."""
        entry = self._store.get(Ref(TRIAL_KIND, key)) or self._store.get(Ref(CHOSEN_KIND, key))
        if entry is None or not entry.key_inputs:
            return None
        inputs = {name: value for name, value in entry.key_inputs.items() if name not in ("seed", "seed_files")}
        if drawn_from and inputs.get("pool"):
            inputs["pool"] = drawn_from
        for name in ("trial", "finder"):
            if isinstance(inputs.get(name), str):
                inputs[name] = self._of_key(inputs[name], drawn_from)
        inputs["earlier"] = {name: self._of_key(each, drawn_from) for name, each in inputs.get("earlier", {}).items()}
        return value_digest(inputs)

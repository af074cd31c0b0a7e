"""Which rows may be compared, since they have the same test examples, and which pooled, since they trained alike."""

from collections.abc import Hashable, Sequence
from functools import cache
from typing import Any

import numpy as np

from orbis_ray.results.words import split_and_metric
from orbis_ray.shortcuts.previews import Previews, split_subject
from orbis_ray.store.entries import Ref, Store
from orbis_ray.store.hashing import value_digest
from orbis_ray.store.plans import DataSummary, Plan, PlannedCell, PlannedRow
from orbis_ray.store.records import CHOSEN_KIND, TRIAL_KIND


def number_test_sets(data: Sequence[DataSummary]) -> list[int]:
    """A number for each data set, which is equal for those that have the same test examples and classes.

    Two data sets have the same examples if they share one of their `test_digests`, or each shares one with a third.
    """
    return _number_by_shared([[(digest, *each.classes) for digest in _digests(each)] for each in data])


def _digests(data: DataSummary) -> list[str]:
    return data.test_digests or [data.test_task]


def number_groupings(data: Sequence[DataSummary], metric: str | None) -> list[int]:
    """A number for each data set. Of two with the same test examples, it is equal if `metric` groups those alike.

    `unbiased` by sex and `unbiased` by age are two measures. Without a `metric`, each data set's headline is meant.
    """
    of_groups = {name for each in data for name in each.group_metrics}
    # A metric that some data set gives without knowing which groups are aligned does not depend on that.
    sideless = {name for each in data if each.group_digests and not each.side_digests for name in each.group_metrics}
    has_digests = all(each.digests for each in data)  # plans of earlier releases know only the bias values' names
    keys: list[Sequence[Hashable]] = []
    for each in data:
        _, name = split_and_metric(metric or each.headline, each)
        if name not in of_groups:
            keys.append([None])
        elif has_digests and each.group_digests:
            keys.append(each.side_digests if each.side_digests and name not in sideless else each.group_digests)
        else:
            keys.append([tuple(each.bias_values)])
    return _number_by_shared(keys)


def _number_by_shared(keys: Sequence[Sequence[Hashable]]) -> list[int]:
    """For each list of keys, the position of the first list that a chain of shared keys joins it to."""
    numbers = list(range(len(keys)))
    first_with: dict[Hashable, int] = {}
    for place, own in enumerate(keys):
        for key in own:
            other = first_with.setdefault(key, place)
            kept, dropped = sorted((numbers[other], numbers[place]))
            if kept != dropped:
                numbers = [kept if number == dropped else number for number in numbers]
    return numbers


def matching_orders(store: Store, plan: Plan, place: int) -> dict[str, np.ndarray]:
    """By test split: the rows of one data set, in the order of the plan's first with the same test examples.

    A table's own splits are sorted by their inputs, so other columns give another order. A split whose order agrees
    is not listed, and neither is one whose ids cannot be matched.
    """
    first = number_test_sets(plan.data)[place]
    own, orders = plan.data[place], {}
    for split in own.counts.keys() - {"train", "val"}:
        if own.digests.get(split) == plan.data[first].digests.get(split):
            continue
        found = [Previews.find(store, plan, split_subject(each, split)) for each in (place, first)]
        if not found[0] or not found[1]:
            continue
        ids, wanted = found[0].ids, found[1].ids
        rows = {name: row for row, name in enumerate(ids)}
        if ids != wanted and len(rows) == len(ids) == len(wanted) and rows.keys() == set(wanted):
            orders[split] = np.array([rows[name] for name in wanted])
    return orders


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

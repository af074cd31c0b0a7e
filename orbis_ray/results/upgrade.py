"""Filling in what plans of releases before 0.3.0 do not say, from the entries that they name."""

from collections.abc import Sequence

from orbis_ray.results.comparability import number_test_sets
from orbis_ray.shortcuts.previews import Previews, split_subject
from orbis_ray.spec.setup import switched_off
from orbis_ray.store.entries import Store
from orbis_ray.store.hashing import value_digest
from orbis_ray.store.plans import Plan


def upgraded(store: Store, plans: Sequence[Plan]) -> list[Plan]:
    """The plans that are to share a table, with every field that results read."""
    if not any(map(_is_old, plans)):
        return list(plans)
    return [_upgraded(store, plan.model_copy(deep=True)) for plan in plans]


def _is_old(plan: Plan) -> bool:
    return not any(data.digests for data in plan.data)


def _upgraded(store: Store, plan: Plan) -> Plan:
    # A new plan gets these digests too, so that it can be matched with an old one.
    for place, data in enumerate(plan.data):
        data.test_digests.append(_stored_test_digest(store, plan, place))
    if not _is_old(plan):
        return plan
    # Of several variants that run the baseline's method, the other variants were paired with the plainest.
    pairs = [(cell, plan.cells[cell.baseline]) for cell in plan.cells if cell.baseline is not None]
    plainest = {baseline.variant for cell, baseline in pairs if baseline.variant != cell.variant}
    winners = {row.cell: row.searched for row in plan.rows}
    for place, cell in enumerate(plan.cells):
        cell.variant_size = 0 if cell.variant in plainest else 1
        cell.switched_off = switched_off(cell.method, cell.settings | winners.get(place, {}))
    test_sets = number_test_sets(plan.data)
    for cell, baseline in pairs:
        if test_sets[cell.data] != test_sets[baseline.data]:
            cell.baseline = None
    return plan


def _stored_test_digest(store: Store, plan: Plan, place: int) -> str:
    """A digest of the test labels and of the inputs that the report's previews show, which are up to 2,000.

    Without previews, as in release 0.1.0, the place that the data was read from has to stand for its inputs.
    """
    data = plan.data[place]
    previews = Previews.find(store, plan, split_subject(place, "test"))
    if previews and len(previews.rows):
        inputs = previews.entry.key_inputs.get("shown")
    else:
        inputs = next((cell.settings.get("data.root") for cell in plan.cells if cell.data == place), None)
    return value_digest([data.test_task, data.counts.get("test"), inputs])

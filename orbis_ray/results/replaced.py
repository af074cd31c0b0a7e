"""Finding the stored results that were built on a trial which `--rerun` has since replaced."""

from functools import cache

from orbis_ray.graph.lineage import is_built_on
from orbis_ray.store.entries import Entry, Ref, Store
from orbis_ray.store.records import CHOSEN_KIND, SCORED_KIND, TRIAL_KIND

REPLACED = "a result that it was built on has been replaced by --rerun; run the sweep again"


class Lineage:
    """Follows trials, chosen checkpoints and scorings back to the trials that their keys name."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._is_outdated = cache(lambda ref: self.is_outdated(store[ref]))

    def is_outdated(self, entry: Entry) -> bool:
        """Whether the next run of the entry's sweep would make it again, since something beneath it has changed."""
        return any(not is_built_on(entry, need) or self._is_outdated(need.ref) for need in self._needs(entry))

    def _needs(self, entry: Entry) -> list[Entry]:
        """The stored entries that the entry's key names, of the kinds that `--rerun` replaces."""
        inputs = entry.key_inputs
        if entry.ref.kind == SCORED_KIND:
            address = inputs.get("model") or inputs["predictions"]
            refs = [Ref(*address.split("/"))]
        else:
            keys = [inputs.get("trial"), inputs.get("finder"), *inputs.get("earlier", {}).values()]
            refs = [Ref(kind, key) for key in keys if isinstance(key, str) for kind in (TRIAL_KIND, CHOSEN_KIND)]
        return [need for ref in refs if (need := self._store.get(ref))]

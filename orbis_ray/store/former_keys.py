"""The migration from store format 2, whose trials have their test data in their keys.

Those trials keep their keys. What was hashed for each says under which identity its data went, and its layout says what
it trained on. From the two comes a table, and training data that is in the table goes on under its former identity.
"""

import contextlib
import json
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cache
from typing import Any

from orbis_ray.store import files
from orbis_ray.store.entries import Ref, Store
from orbis_ray.store.hashing import value_digest
from orbis_ray.store.records import TRAINING_SPLITS, TRIAL_KIND

FormerIdentities = dict[str, list[str]]
"""By `trained_on`: the identities that the data had together with its test splits, the most used first."""
_TABLE = "former_keys.json"


def training_labels(label_digests: Mapping[str, Any]) -> dict[str, str]:
    """The digests of the training and validation labels, out of what was hashed for a `labels` entry."""
    return {name: digest for name, digest in label_digests.items() if name.partition(".")[0] in TRAINING_SPLITS}


def trained_on(layout: Mapping[str, Any], label_digests: Mapping[str, Any]) -> str:
    """A digest of a trial's training and validation data, from what every format stores about them."""
    shards = {split: source["shards"] for split, source in layout["sources"].items() if split in TRAINING_SPLITS}
    return value_digest([shards, training_labels(label_digests), list(layout["counts"]), layout["task"]])


def former_identities(store: Store, save: bool) -> FormerIdentities:
    """The table for this store. It is worked out once, and with `save` it is kept."""
    location = f"{store.root}/{_TABLE}"
    with contextlib.suppress(FileNotFoundError, ValueError):
        return json.loads(files.read(location))
    table = _from_entries(store)
    if save:
        files.write(location, json.dumps(table).encode())
    return table


def _from_entries(store: Store) -> FormerIdentities:
    labels_entry = cache(store.get)
    refs = [Ref(kind, key) for kind in (TRIAL_KIND, "paused") for key in files.children(f"{store.root}/{kind}")]
    uses: dict[str, Counter[str]] = defaultdict(Counter)
    for entry in files.threaded_map(store.get, sorted(refs), 16 if files.is_remote(store.root) else 1):
        # Format 2 added `parts`, and format 3 `measured_by`. Predictions from outside were trained on no data.
        if entry is None or "parts" not in entry.meta or "measured_by" in entry.meta or "data" not in entry.key_inputs:
            continue
        layout = entry.meta["data"]
        if labels := labels_entry(Ref(*layout["labels"].split("/"))):
            uses[trained_on(layout, labels.key_inputs)][entry.key_inputs["data"]] += 1
    return {training: [identity for identity, _ in counts.most_common()] for training, counts in uses.items()}

"""The stored form of a finished trial."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from orbis_ray.store.hashing import value_digest

TRIAL_KIND = "trials"
CHOSEN_KIND = "chosen"
SCORED_KIND = "scored"
TRAINING_SPLITS = ("train", "val")
"""The splits that a trial's key holds. Any other is a test split."""
SPLITS = ("val", "test", "oracle_test")
CORE_METRICS = ("overall", "balanced", "unbiased", "aligned", "conflicting", "worst_group")


class GroupResult(BaseModel):
    """The test inputs of one class and one bias value or identity. Their names are in the plan."""

    label: int
    bias: int | None
    aligned: bool | None
    count: int
    correct: int
    identity: int | None = None
    """The group's identity, which takes the place of `bias` where groups overlap."""


class Record(BaseModel):
    """A trial's figures under one checkpoint rule and one headline metric. `training/stored.py` gives any other."""

    metrics: dict[str, float]
    """`<split>_<metric>` as fractions, and `<split>_<metric>.<rule>` for a method's further inference rules.
    What cannot be computed is absent."""
    select: str
    step: int
    """The step of the chosen checkpoint."""
    oracle_step: int
    """The step with the best headline metric on test, which the `oracle_test` metrics describe."""
    steps: int
    curve: list[dict[str, float]]
    """One point per evaluation: `step`, the `val` and `test` metrics, and `loss.<term>` since the last point."""
    notes: dict[str, Any]
    """What the method and its add-ons chose to report."""
    seconds: float
    environment: dict[str, str]
    """The machine, library versions and thread count."""
    parameters: int | None = None
    """How many the network that predicts has. None without a network, and from releases before 0.3.0."""
    weights: dict[str, int] = {}
    """The step of each file of weights that was kept."""
    fixed_select: bool = False
    """Whether the trial started from a checkpoint that its rule chose, so that another rule means another trial."""


def scored_on(layout: Mapping[str, Any]) -> str:
    """A digest of the test inputs and of all labels in a trial's layout, on which its stored figures rest."""
    shards = {split: source["shards"] for split, source in layout["sources"].items() if split not in TRAINING_SPLITS}
    return value_digest([shards, layout["labels"], layout.get("positive", 1)])

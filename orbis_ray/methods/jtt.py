"""Just Train Twice (Liu et al. 2021), as in anniesch/jtt.

A first model trains plainly for the start of the run. The evaluated model starts afresh, and each training image that
the first got wrong appears λ_up more times in its epochs, which therefore take more steps. The first model has no
add-ons and never sees λ_up, so one serves a whole grid.

Training reads no bias labels. The published results choose the checkpoint by `select: val_worst_group`, which does.

Departure: a first model that gets nothing wrong would leave plain training under this name. The 2% of the images with
the highest loss then count as its errors. On a user's own data, the default λ_up is held to the floor of
`parts/floor.py`.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from orbis_ray.lazy import F
from orbis_ray.methods.parts.floor import FloorSettings, floor_defaults
from orbis_ray.methods.vanilla import Vanilla
from orbis_ray.settings import PositiveShare
from orbis_ray.training.method import Method
from orbis_ray.training.spec import TrialSpec

if TYPE_CHECKING:
    from orbis_ray.training.context import Context

_HARDEST_SHARE = 0.02
_WATERBIRDS_RECIPE = {"jtt.upweight": 100, "train.lr": 1e-5, "train.weight_decay": 1.0, "train.batch_size": 64}


class JttSettings(FloorSettings):
    """The `jtt.*` settings."""

    first_share: PositiveShare = 0.2
    """How long the first model trains, as a share of `train.epochs` or `train.steps`."""
    upweight: Annotated[int, Field(ge=0)] = 50
    """λ_up, the further copies of each image that the first model gets wrong."""


def with_copies(wrong: np.ndarray, upweight: int) -> np.ndarray:
    """Every row, and `upweight` more of each that is `wrong`."""
    return np.repeat(np.arange(len(wrong)), 1 + upweight * wrong)


def most_copies(wrong: np.ndarray, classes: int) -> int:
    """The largest λ_up at which the other rows keep the weight of one class. It is at least 1."""
    return max(1, (classes - 1) * int((~wrong).sum()) // int(wrong.sum()) - 1)


class Jtt(Method):
    """Plain training, with more copies of the examples that a short first run got wrong."""

    name = "jtt"
    Settings = JttSettings
    allows_mixing = True

    @classmethod
    def defaults(cls, dataset: str, given: dict[str, Any]) -> dict[str, Any]:
        if dataset == "waterbirds":
            return dict(_WATERBIRDS_RECIPE)
        return {} if "jtt.upweight" in given else floor_defaults(cls.name, dataset)

    @classmethod
    def earlier(cls, settings: JttSettings, spec: TrialSpec) -> dict[str, TrialSpec]:
        share, train = settings.first_share, spec.train
        first = spec.with_method(Vanilla).with_train(
            # Rounded, or 10% of 30 would be a little over 3.
            steps=train.steps and math.ceil(round(share * train.steps, 9)),
            epochs=train.epochs and round(share * train.epochs, 9),
            # These are shares of a run, and the rate should fall at the steps where the whole run's does.
            decay_every=min(1.0, train.decay_every / share),
            decay_after=min(1.0, train.decay_after / share),
            warmup=min(1.0, train.warmup / share),
        )
        return {"first": first}

    def __init__(self, context: Context, settings: JttSettings) -> None:
        super().__init__(context, settings)
        self.wrong = context.share("jtt/wrong", self._first_model_errors)

    def training_rows(self) -> np.ndarray:
        upweight = self.settings.upweight
        if self.settings.floor:
            upweight = min(upweight, most_copies(self.wrong, self.context.task.classes))
        return with_copies(self.wrong, upweight)

    def notes(self) -> dict[str, Any]:
        return {"jtt_errors": int(self.wrong.sum())}

    def _first_model_errors(self) -> np.ndarray:
        context, labels = self.context, self.context.data.labels.label
        logits = context.predict(context.earlier_network("first"), context.data.inputs)
        wrong = logits.argmax(1).cpu().numpy() != labels
        if not wrong.any():
            losses = F.cross_entropy(logits.double(), context.tensor(labels), reduction="none")
            wrong[losses.topk(math.ceil(_HARDEST_SHARE * len(labels))).indices.cpu().numpy()] = True
        return wrong

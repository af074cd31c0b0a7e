"""A cell's settings, typed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from orbis_ray.data.dataset import DataSettings
from orbis_ray.data.images.open_set import OpenSettings
from orbis_ray.graph.resources import ResourceSettings
from orbis_ray.methods import METHODS
from orbis_ray.models.backbone import Backbone
from orbis_ray.models.hardware import Hardware
from orbis_ray.openset.settings import EncoderSettings, PoolSettings, SimclrSettings
from orbis_ray.training.method import AddOn, Component
from orbis_ray.training.spec import TrialSpec


@dataclass(frozen=True, eq=False)
class DataChoice:
    """The labelled data that a cell trains on."""

    dataset: str
    rho: float | None
    settings: DataSettings


@dataclass(frozen=True, eq=False)
class EncoderChoice:
    """The network that embeds the open set, or that `init: encoder` starts from, and how SimCLR trains it."""

    settings: EncoderSettings
    backbone: Backbone
    hardware: Hardware
    simclr: SimclrSettings | None
    unseen: tuple[DataChoice, ...]
    """The data sets, beside a cell's own, whose validation and test images SimCLR leaves out."""


@dataclass(frozen=True, eq=False)
class Setup:
    """All that a cell's trials do. Cells of one sweep with equal data, or an equal encoder, share that object."""

    method: str
    """The method's name in canonical order, with any add-on that its settings switch off."""
    spec: TrialSpec
    """What each trial does. Its `select` may still be `auto`, which only the data can settle."""
    data: DataChoice
    init: str
    open: OpenSettings | None
    pool: PoolSettings | None
    """The settings of the open images, or None if none are trained on."""
    encoder: EncoderChoice | None
    resources: ResourceSettings
    used: dict[str, Any]
    """The settings that act, by dotted name."""
    values: dict[str, Any]
    """The settings that act, and the given ones that do not."""

    @cached_property
    def described(self) -> str:
        """The trial's spec as text, which is equal for cells that train in the same way."""
        return repr(self.spec.describe())

    @property
    def tests_shortcuts(self) -> bool | None:
        """The setting `shortcuts`, which is None unless it is given."""
        return self.used.get("shortcuts")

    @property
    def without_cues(self) -> tuple[str, ...]:
        """The names of the cues that are broken in the training inputs, or `auto` alone."""
        return tuple(self.used.get("without_cues") or ())

    @property
    def waits_for_shortcuts(self) -> bool:
        """Whether the test for shortcuts has yet to say which cues are broken."""
        return self.without_cues == ("auto",)

    def without(self, cues: Sequence[str]) -> "Setup":
        """This setup with just these cues broken in training."""
        return replace(self, used=self.used | {"without_cues": list(dict.fromkeys(cues))})

    @property
    def has_thresholds(self) -> bool:
        """Whether the method ends in `+thresholds`, which acts on stored predictions and is not in `spec`."""
        return "thresholds" in self.method.split("+")

    @cached_property
    def switched_off(self) -> list[str]:
        """The add-ons in the method's name that the settings switch off."""
        return switched_off(self.method, self.used)


def switched_off(method: str, settings: dict[str, Any]) -> list[str]:
    """The add-ons of a method such as `lff+orbis` that these dotted settings make inert, or give a weight of 0."""
    found = []
    for name in method.split("+"):
        if name in METHODS and issubclass(kind := METHODS[name], AddOn):
            own = {key.partition(".")[2]: value for key, value in settings.items() if key.startswith(f"{name}.")}
            typed = kind.Settings.model_construct(**own)
            if kind.is_inert(typed) or getattr(typed, "weight", None) == 0:
                found.append(name)
    return found


def uses_stored_features(setup: Setup) -> bool:
    """Whether the backbone would give each input the same vector at every step, and in every seed's trial."""
    spec = setup.spec
    recipes = filter(None, (spec.train, spec.finder_train))
    return (
        setup.init != "scratch"
        and all(t.freeze == "backbone" and t.augment == "none" and t.normalize != "train" for t in recipes)
        and spec.takes_stored_features
        and not spec.uses_views
        and (not spec.finder or spec.finder.kind.takes_stored_features())
    )


def needs_scores(pool: PoolSettings, acting: Sequence[type[Component]]) -> bool:
    """Whether the open images must be embedded and scored for these components."""
    by_threshold = pool.pool == "random" and pool.tau is not None
    return pool.pool == "relevant" or by_threshold or any(kind.uses_pool_classes for kind in acting)

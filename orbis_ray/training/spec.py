"""All that a trial does to its data, as a value that needs no torch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from os import PathLike
from typing import Any, ClassVar

from orbis_ray.data.images.views import ViewSettings
from orbis_ray.graph.named_files import described_with_files
from orbis_ray.models.backbone import Backbone
from orbis_ray.models.hardware import Hardware
from orbis_ray.models.shape import InputShape
from orbis_ray.settings import Settings
from orbis_ray.training.settings import TrainSettings
from orbis_ray.training.task import Task


def is_built_in(kind: type) -> bool:
    """Whether a class is the package's own, and not a plug-in's."""
    return kind.__module__.startswith("orbis_ray.")


class Declaration:
    """What a method, add-on or finder says about itself, from which a sweep is planned before anything trains."""

    name: ClassVar[str]
    Settings: ClassVar[type[Settings]] = Settings
    """The settings under this component's name."""
    depends_on: ClassVar[Sequence[str | PathLike[str]]] = ()
    """Files and folders whose content belongs in the key, as paths from the plug-in's own folder."""
    input_kinds: ClassVar[tuple[str, ...]] = ("image", "text", "vector")
    """The inputs that its mathematics allows."""
    input_reason: ClassVar[str] = ""
    """Why it allows no others, as the rest of a sentence that starts with its name."""
    needs_bias_labels: ClassVar[tuple[str, ...]] = ()
    """The splits that must have them, true or from a finder: `train`, `val`."""
    handles_unknown_bias: ClassVar[bool] = False
    """Whether it can train on rows whose bias label is −1. If not, and it needs bias labels, those are left out."""
    uses_finder: ClassVar[bool] = False
    """Whether it reads what a finder found, if the cell has one, though it does not need bias labels."""
    handles_multi_label: ClassVar[bool] = False
    uses_pool: ClassVar[bool] = False
    """Whether it draws on the open images that `orbis.pool` names."""
    uses_pool_classes: ClassVar[bool] = False
    """Whether it also reads the nearest class of each of those images."""
    uses_views: ClassVar[bool] = False
    """Whether it reads the `views.*` settings."""
    cost: ClassVar[float] = 1.0
    """Its work in a step, roughly, in forward and backward passes of one batch."""
    backbones: ClassVar[float] = 0
    """The backbones that it trains, for the estimate of memory."""

    @classmethod
    def defaults(cls, dataset: str, given: dict[str, Any]) -> dict[str, Any]:
        """Dotted settings that replace the data set's defaults. `given` is what the user wrote, not yet checked."""
        return {}

    @classmethod
    def refusal(cls, settings: Any, spec: TrialSpec) -> str | None:
        """Why this cannot work in such a trial, if it cannot."""
        return None

    @classmethod
    def caution(cls, settings: Any, task: Task) -> str | None:
        """A sentence for the plan and the report, if data with these true labels will hold the component back."""
        return None

    @classmethod
    def earlier(cls, settings: Any, spec: TrialSpec) -> dict[str, TrialSpec]:
        """Trials on the same data to run first, usually `spec` with changes. They arrive in `context.earlier`."""
        return {}

    @classmethod
    def keys_earlier(cls, spec: TrialSpec) -> bool:
        """Whether a method's earlier trials are in its key. They need not be if they follow from the rest of it."""
        return True

    @classmethod
    def batches_held(cls, settings: Any, spec: TrialSpec, shape: InputShape) -> float:
        """Its activations at their peak, in those of one batch through the backbone, for the estimate of memory."""
        return min(1, cls.backbones)

    @classmethod
    def takes_stored_features(cls) -> bool:
        """Whether a frozen backbone's vectors may replace its inputs. A plug-in says so by setting `input_kinds`."""
        says = is_built_in(cls) or any("input_kinds" in vars(base) for base in cls.__mro__ if not is_built_in(base))
        return says and "vector" in cls.input_kinds


@dataclass(frozen=True)
class Part:
    """A method, an add-on or a finder: its class, with its settings."""

    kind: Any
    settings: Settings

    def describe(self) -> dict[str, Any]:
        """JSON values for a key, with the content of the files that a plug-in's settings and `depends_on` name."""
        return {"class": self.kind.__qualname__, **described_with_files(self.kind, self.settings)}


@dataclass(frozen=True)
class TrialSpec:
    """One trial's method, add-ons, model, recipe and seed. Its data is given apart."""

    method: Part
    addons: tuple[Part, ...]
    backbone: Backbone
    train: TrainSettings
    views: ViewSettings
    select: str
    """`last` or `val_<metric>`: whose weights to keep, and which a later trial starts from. It is not in the key."""
    hardware: Hardware
    seed: int = 0
    finder: Part | None = None
    finder_train: TrainSettings | None = None
    """The finder's recipe, by default `train`. It lacks the method's defaults, so that one finder serves them all."""

    @property
    def parts(self) -> tuple[Part, ...]:
        """The method and its add-ons. The finder is a trial of its own."""
        return (self.method, *self.addons)

    @property
    def name(self) -> str:
        """As a sweep file spells it, such as `adjust+committee+orbis`."""
        finder = (self.finder,) if self.finder and self.uses_finder else ()
        return "+".join(part.kind.name for part in (self.method, *finder, *self.addons))

    @property
    def uses_pool(self) -> bool:
        """Whether it trains on open images."""
        return any(part.kind.uses_pool for part in self.parts)

    @property
    def uses_views(self) -> bool:
        """Whether the `views.*` settings act."""
        return self.train.augment == "views" or any(part.kind.uses_views for part in self.parts)

    @property
    def uses_finder(self) -> bool:
        """Whether it has a finder that changes training. If not, the trial is the one without that finder."""
        return bool(self.finder) and any(part.kind.needs_bias_labels or part.kind.uses_finder for part in self.parts)

    @property
    def takes_stored_features(self) -> bool:
        """Whether all its components can train on a frozen backbone's vectors in place of the inputs."""
        return all(part.kind.takes_stored_features() for part in self._acting)

    @property
    def _acting(self) -> tuple[Part, ...]:
        return (*self.parts, self.finder) if self.finder and self.uses_finder else self.parts

    def input_refusal(self, input_kind: str) -> str | None:
        """Why it cannot train on `image`, `text` or `vector` inputs, if it cannot."""
        for kind in (part.kind for part in (*self.parts, self.finder) if part):
            if input_kind not in kind.input_kinds:
                reason = f"{kind.input_reason}, so it " if kind.input_reason else ""
                accepted = " or ".join(f"{each}s" for each in kind.input_kinds)
                return f"{kind.name} {reason}needs {accepted}, and this data has {input_kind}s"
        return None

    def with_train(self, **changes: Any) -> TrialSpec:
        """The same trial with these `train.*` settings changed, and the same finder."""
        finder_train = (self.finder_train or self.train) if self.finder else None
        return replace(self, train=self.train.model_copy(update=changes), finder_train=finder_train)

    def with_method(self, kind: Any, settings: Settings | None = None) -> TrialSpec:
        """A first stage: the same recipe with another method alone, taken at its last step."""
        return replace(self, method=Part(kind, settings or kind.Settings()), addons=(), select="last")

    @property
    def looped(self) -> TrialSpec:
        """What this trial's own loop runs: no add-on, and only the steps of a refit, if its method does not train."""
        kind = self.method.kind
        if kind.trains:
            return self
        steps = kind.refit_steps(self.method.settings)
        return replace(self, addons=()).with_train(steps=steps, epochs=None, eval_every=None)

    def earlier(self) -> dict[str, TrialSpec]:
        """The trials that its components start from, by name."""
        parts = self.looped.parts
        return {name: spec for part in parts for name, spec in part.kind.earlier(part.settings, self).items()}

    def finder_trial(self) -> TrialSpec | None:
        """The trial that infers bias labels for this one. Nothing of the method or its add-ons is in it."""
        if not self.finder:
            return None
        plain = replace(self, train=self.finder_train or self.train, finder=None, finder_train=None)
        alone = plain.with_method(self.finder.kind, self.finder.settings).with_train(eval_every=None)
        return self.finder.kind.trial(self.finder.settings, alone)

    def describe(self) -> dict[str, Any]:
        """JSON values for a key, so without the settings that have no effect."""
        finder = self.finder_trial() if self.uses_finder else None
        return {
            "method": self.method.describe(),
            "addons": [addon.describe() for addon in self.addons],
            "model": self.backbone.describe(),
            "train": self.train.describe(),
            "views": self.views.model_dump(mode="json") if self.uses_views else None,
            "seed": self.seed,
            **asdict(self.hardware),
            **({"finder": finder.describe()} if finder else {}),
        }

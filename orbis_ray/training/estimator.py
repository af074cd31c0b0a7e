"""The interface of an estimator: a model that the user's own code fits, outside our training loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from orbis_ray.errors import StageError
from orbis_ray.evaluation.predictions import Predictions
from orbis_ray.graph.named_files import Named
from orbis_ray.training.spec import Declaration, TrialSpec
from orbis_ray.training.task import Task

_LARGEST_ROUNDING = 0.02
"""How far an input's probabilities may be from adding up to 1. bfloat16 has two digits."""


@dataclass(frozen=True)
class Examples:
    """The N examples of the training or the validation split, as an estimator is given them."""

    inputs: Any
    """A float32 [N, columns] matrix, a list of texts or pairs of texts, or a torch `Dataset` of images in [0, 1]."""
    labels: np.ndarray
    """Integer [N] positions in the estimator's `classes`."""
    bias: np.ndarray | None
    """Integer [N] bias labels, true or from a finder. None where the row may not use any."""
    weights: np.ndarray
    """Float [N] with a mean of 1, which give each pair of a class and a bias value the same total. 1 without `bias`."""

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True)
class Surroundings:
    """What an estimator that starts a program needs of its trial."""

    threads: int
    log: str
    """Where the program's output belongs."""
    carried: dict[str, bytes]
    """What the estimator's `carried_files` gave on the driver."""
    hashed: Named
    """The digests of the files in the trial's key."""
    check_in: Callable[[], None]
    """To be called now and then. It raises if the trial is to stop."""


class Estimator(Declaration):
    """A row whose model is made by `fit` and asked by `predict`. Anything may run inside them.

    It is made without arguments, and the attributes below are set before its `__init__` runs. One without `fit` is an
    already trained model. One with `save` and `load` is scored on new test data without being fitted again.
    """

    settings: Any
    seed: int
    classes: list[str]
    """The names of the classes, in the order of the labels and of the columns that `predict` gives."""
    columns: list[str]
    """The names of a matrix's columns. Empty for texts and images."""
    device: str
    """`cpu` or `cuda`: the kind of device that this trial was given."""
    surroundings: Surroundings

    uses_finder = True
    uses_gpu: ClassVar[bool] = True
    """If not, it runs on a CPU whatever `device` says."""
    sees_test_inputs: ClassVar[bool] = False
    """Whether the test inputs are at hand while it fits, so that they belong in its key."""
    advice_on_drift = "Seed all that it draws at random, or give it `save` and `load`. Or fit it again with --rerun."

    # What planning asks of any row's method.
    rules: ClassVar[dict[str, str]] = {}
    trains = True
    fits_on_validation = False
    finds_bias = False

    def fit(self, train: Examples, val: Examples | None) -> None:
        """Learn from `train`. `val` may serve to stop early, and is None if the data has no validation split."""

    def predict(self, inputs: Any) -> Any:
        """[N, classes] probabilities, as an array or a tensor, for inputs of the kind that `fit` is given."""
        raise NotImplementedError

    def save(self, folder: str) -> None:
        """Write the fitted model into this empty folder, which is then kept in the store."""

    def load(self, folder: str) -> None:
        """Read what `save` wrote, in place of `fit`."""

    @classmethod
    def has(cls, hook: str) -> bool:
        """Whether the class has a version of its own of the method with this name."""
        return getattr(cls, hook) is not getattr(Estimator, hook)

    @classmethod
    def is_fitted_anew(cls) -> bool:
        """Whether each seed makes a model. If not, it is one already trained model, whatever the seed."""
        return cls.has("fit") or cls.has("fit_and_predict")

    @classmethod
    def takes_stored_features(cls) -> bool:
        """Only an estimator of vectors alone does. Any other is given images and texts as they are."""
        return tuple(cls.input_kinds) == ("vector",)

    @classmethod
    def defaults(cls, dataset: str, given: dict[str, Any]) -> dict[str, Any]:
        return {"train.freeze": "backbone"} if cls.takes_stored_features() else {}

    @classmethod
    def for_settings(cls, settings: Any) -> type[Estimator]:
        """The class that runs under these settings, for an estimator whose needs depend on them."""
        return cls

    @classmethod
    def files_of_seed(cls, settings: Any, seed: int) -> dict[str, str]:
        """The digests, by name, of the files that only the trial of this seed reads."""
        return {}

    @classmethod
    def carried_files(cls, settings: Any, seed: int) -> dict[str, bytes]:
        """Small files by name, which travel with each trial to a node that may lack them."""
        return {}

    @classmethod
    def rules_on(cls, task: Task) -> dict[str, str]:
        """An estimator has no further inference rules."""
        return {}

    @classmethod
    def refusal(cls, settings: Any, spec: TrialSpec) -> str | None:
        if not cls.has("predict") and not cls.has("fit_and_predict"):
            return f"{cls.__name__} needs a method `predict`"
        if cls.has("save") != cls.has("load"):
            return f"{cls.__name__} needs both `save` and `load`, or neither"
        if spec.addons:
            return f"{spec.addons[0].kind.name} changes the steps of our training loop, and {cls.name} trains by itself"
        return None

    def fit_and_predict(self, train: Examples, val: Examples | None, tests: Sequence[Any]) -> list[Predictions]:
        """Fit, and give the predictions for `val`, if there is one, and then for each of these test inputs."""
        self.fit(train, val)
        asked = [val.inputs, *tests] if val else tests
        return [self.predictions(inputs) for inputs in asked]

    def predictions(self, inputs: Any) -> Predictions:
        """What `predict` gives, once it is seen to be a probability for each input and class."""
        given = self.predict(inputs)
        if hasattr(given, "detach"):
            given = given.detach().cpu().float()
        chances, wanted = np.asarray(given, np.float64), (len(inputs), len(self.classes))
        if chances.shape != wanted:
            raise StageError(
                f"{self.name}.predict gave the shape {chances.shape}, and {wanted} is needed: "
                "a probability for each input and class"
            )
        if not np.isfinite(chances).all():
            raise StageError(f"{self.name}.predict gave NaN or an infinite value")
        if chances.min() < 0 or np.abs(chances.sum(1) - 1).max() > _LARGEST_ROUNDING:
            raise StageError(f"{self.name}.predict must give probabilities that add up to 1. Take a softmax of logits.")
        return Predictions.of_scores(np.log(chances.clip(np.finfo(np.float64).tiny)))

"""Deep Feature Reweighting (Kirichenko et al. 2023), as in PolinaKirichenko/deep_feature_reweighting.

The base model is the `vanilla` trial with the same recipe and add-ons, so a sweep that has that row trains it once. Its
last layer is refitted on the validation split, with features standardised by the training set's statistics: L1 logistic
regression on a draw of each group cut to the smallest group's size, averaged over 20 draws. The inverse strength C is
the one with the best worst-group accuracy on half of validation after a fit on the other half.

Departures: the halves are cut within each group, so that no group is missing from either; and the base model's
checkpoint is chosen by `select`, where the reference takes the last. The reference's choices of C end at 1, which is
too strong a penalty for a fit on few inputs, so ours go on to 10. Beyond that, the solver stops converging.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field, field_validator

from orbis_ray.errors import StageError
from orbis_ray.lazy import torch
from orbis_ray.methods.parts.groups import groups_of
from orbis_ray.methods.parts.last_layer import split_last_layer
from orbis_ray.methods.vanilla import Vanilla
from orbis_ray.settings import Count, Positive, Settings
from orbis_ray.training.method import Method
from orbis_ray.training.spec import Part, TrialSpec

if TYPE_CHECKING:
    from orbis_ray.training.context import Context
    from orbis_ray.training.task import Task

_FEWEST_IN_GROUP = 10


class DfrSettings(Settings):
    """The `dfr.*` settings."""

    c: Annotated[tuple[Positive, ...], Field(min_length=1)] = (1, 0.7, 0.3, 0.1, 0.07, 0.03, 0.01, 3, 10)
    """The inverse L1 strength, or a list to choose it from."""
    fits: Count = 20
    """The balanced draws whose fits are averaged."""

    @field_validator("c", mode="wrap")
    @classmethod
    def _one_is_a_list(cls, value: Any, handler: Any) -> Any:
        return handler(value if isinstance(value, list | tuple | bool) else [value])


def _shuffled_groups(group: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    return [rng.permutation(np.flatnonzero(group == number)) for number in np.unique(group)]


def balanced_rows(group: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A draw from each group, of the smallest group's size."""
    members = _shuffled_groups(group, rng)
    smallest = min(map(len, members))
    return np.concatenate([rows[:smallest] for rows in members])


def balanced_fit(
    features: np.ndarray, label: np.ndarray, group: np.ndarray, c: float, rng: np.random.Generator
) -> np.ndarray:
    """[classes, width + 1]: each class's weights against the rest, and then its intercept."""
    from sklearn.linear_model import LogisticRegression

    rows, seed = balanced_rows(group, rng), int(rng.integers(2**31))

    def against_rest(number: int) -> np.ndarray:
        regression = LogisticRegression(C=c, l1_ratio=1, solver="liblinear", random_state=seed)
        regression.fit(features[rows], label[rows] == number)
        return np.append(regression.coef_, regression.intercept_)

    classes = int(label.max()) + 1
    if classes == 2:
        return np.outer([-0.5, 0.5], against_rest(1))
    return np.stack([against_rest(number) for number in range(classes)])


def best_strength(
    features: np.ndarray, label: np.ndarray, group: np.ndarray, choices: Sequence[float], rng: np.random.Generator
) -> float:
    """The C with the best worst group on held-out rows. Ties go to the better mean, then to the earlier choice."""
    members = _shuffled_groups(group, rng)
    fitted, held = (np.concatenate([rows[half::2] for rows in members]) for half in (0, 1))
    if len(choices) == 1 or not len(held):
        return choices[0]

    def merit(c: float) -> tuple[float, float]:
        layer = balanced_fit(features[fitted], label[fitted], group[fitted], c, rng)
        predicted = (features[held] @ layer[:, :-1].T + layer[:, -1]).argmax(1)
        correct = predicted == label[held]
        by_group = np.array([correct[group[held] == number].mean() for number in np.unique(group[held])])
        return by_group.min(), by_group.mean()

    return max(choices, key=merit)


class Dfr(Method):
    """A trained `vanilla` model whose last layer is fitted again on balanced validation data."""

    name = "dfr"
    Settings = DfrSettings
    needs_bias_labels = ("val",)
    fits_on_validation = True
    trains = False

    @classmethod
    def earlier(cls, settings: DfrSettings, spec: TrialSpec) -> dict[str, TrialSpec]:
        return {"base": replace(spec, method=Part(Vanilla, Vanilla.Settings()))}

    @classmethod
    def caution(cls, settings: DfrSettings, task: Task) -> str | None:
        _, sizes = groups_of(task.labels["val"])
        if not len(sizes) or sizes.min() >= _FEWEST_IN_GROUP:
            return None
        return (
            f"dfr fits on only {sizes.min() * len(sizes):,} of the {sizes.sum():,} validation inputs at a time, since "
            f"the smallest of their {len(sizes)} groups has {sizes.min()}. A larger validation split would suit it."
        )

    def __init__(self, context: Context, settings: DfrSettings) -> None:
        super().__init__(context, settings)
        context.earlier_network("base", self.network)
        self.fitted: dict[str, float] = {}

    def finish(self) -> None:
        known = np.flatnonzero(self.context.task.labels["val"].known)
        labels, rng = self.context.task.labels["val"].take(known), self.context.rng("dfr")
        if missing := np.setdiff1d(np.arange(self.context.task.classes), labels.label).tolist():
            raise StageError(
                f"dfr fits on the validation split, which has no image of class number {missing[0]} with a known bias"
            )
        body, last = split_last_layer(self.network)
        train, val = (self.context.predict(body, self.context.inputs[split]).cpu() for split in ("train", "val"))
        mean, deviation = train.mean(0).double().numpy(), train.std(0, correction=0).double().numpy()
        deviation[deviation < 1e-6] = 1  # a unit that never fires in training
        features, (group, sizes) = (val.numpy()[known] - mean) / deviation, groups_of(labels)

        c = best_strength(features, labels.label, group, self.settings.c, rng)
        layer = np.mean([balanced_fit(features, labels.label, group, c, rng) for _ in range(self.settings.fits)], 0)
        if not layer[:, :-1].any():
            raise StageError(
                f"dfr's fit on {sizes.min()} validation images a group kept no feature at C = {c:g}. "
                "Raise dfr.c, or use a validation split with more images in its smallest group."
            )
        weight = layer[:, :-1] / deviation  # so that the stored network needs no standardising step
        last.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(layer[:, -1] - weight @ mean)})
        self.fitted = {"dfr_c": c, "dfr_rows_per_fit": int(sizes.min()) * len(sizes)}

    def notes(self) -> dict[str, Any]:
        return self.fitted

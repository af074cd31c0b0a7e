"""The interface of a metric, and what a metric is given to score."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from orbis_ray.data.manifest import Labels
from orbis_ray.evaluation.groups import Truth
from orbis_ray.evaluation.predictions import Predictions
from orbis_ray.registry import Registry

_FOLDS = 20


@dataclass(frozen=True, eq=False)
class Answers:
    """One checkpoint's predictions for the N inputs of a split, beside the truth."""

    truth: Truth
    predictions: Predictions
    train: Truth | None = None
    val: Answers | None = None
    """The same checkpoint on validation, from which a metric may take a threshold."""

    @property
    def labels(self) -> Labels:
        """The true classes (`label`) and whatever is known of the bias (`bias`, `aligned`, `known`)."""
        return self.truth.labels

    @property
    def predicted(self) -> np.ndarray:
        """Integer [N] class positions."""
        return self.predictions.predicted

    @cached_property
    def correct(self) -> np.ndarray:
        """Boolean [N]."""
        return self.predicted == self.labels.label

    @property
    def confidence(self) -> np.ndarray | None:
        """[N]: the probability of the predicted class."""
        return self.predictions.confidence

    @property
    def scores(self) -> np.ndarray:
        """[N, classes] log-probabilities; in a multi-label task, the method's score for each attribute."""
        return self.predictions.scores

    @property
    def probabilities(self) -> np.ndarray:
        """[N, classes] in a single-label task. Beyond the ten likeliest, classes share what is left."""
        return np.exp(self.scores)

    @cached_property
    def missing_groups(self) -> list[tuple[int, int]]:
        """The groups that a test split lacks, so that no figure about its worst group can be reported.

        Validation only ranks checkpoints and settings, and does so on the groups that it has.
        """
        is_validation = self.val is not None and self.val.truth is self.truth
        return [] if is_validation else self.truth.missing_groups(self.train)

    def take(self, rows: np.ndarray) -> Answers:
        """The answers for only these rows."""
        return replace(self, truth=self.truth.take(rows), predictions=self.predictions.take(rows))


class Metric:
    """One number for a split's answers. A plug-in's own needs only `name` and `value`."""

    name: str
    lower_is_better = False
    uses_bias_labels = True
    """Whether a row whose checkpoint this metric chooses is marked as using the bias labels of validation."""

    def value(self, answers: Answers) -> float | None:
        """The metric, or None where these answers cannot give it."""
        raise NotImplementedError

    def applies(self, perfect: Answers) -> bool:
        """Whether a split can give it, for planning. `perfect` predicts every label."""
        return self.value(perfect) is not None

    def influence(self, answers: Answers) -> np.ndarray | None:
        """[N]: the metric's derivative by each row's weight, if there is a formula. It spares `noise` a jackknife."""
        return None

    def resolution(self, answers: Answers) -> float:
        """About how far one input can move the metric: 1 / n for an accuracy over n independent inputs."""
        return 1 / (int(answers.truth.units.max()) + 1)

    def noise(self, answers: Answers) -> np.ndarray | None:
        """Independent terms whose squares add up to the variance that comes from drawing this split at random.

        Two models' terms on one split match one to one, so their difference gives the variance of a difference.
        """
        units = answers.truth.units
        if (influence := self.influence(answers)) is not None:
            terms = np.bincount(units, influence)
            return terms * np.sqrt(len(terms) / max(1, len(terms) - 1))
        folds = min(_FOLDS, int(units.max()) + 1)
        # Dealt at random, since a file's order may repeat with any period.
        fold = np.random.default_rng(0).permutation(units.max() + 1)[units] % folds
        if folds < 2:
            return np.zeros(1)
        left_out = (self.value(answers.take(np.flatnonzero(fold != each))) for each in range(folds))
        values = np.array(list(left_out), float)
        if np.isnan(values).all():
            return None
        return np.nan_to_num(np.nanmean(values) - values) * np.sqrt((folds - 1) / folds)


METRICS: Registry[Metric] = Registry("metric", "orbis_ray.evaluation.metrics")
"""Plug-ins' metrics. Those that are built in belong to tasks."""


def plugged_metric(select: str) -> type[Metric] | None:
    """The plug-in's class behind a checkpoint rule, if there is one. A worker knows only the classes sent to it."""
    return next((METRICS[name] for name in METRICS.names() if select == f"val_{name}"), None)

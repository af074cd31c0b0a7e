"""The cross-validated linear rule that turns a cue's features into its strength."""

from typing import Any, Literal

import numpy as np

from orbis_ray.data.manifest import Labels
from orbis_ray.data.subsets import place_in_group
from orbis_ray.shortcuts.cue import Cue
from orbis_ray.shortcuts.means import balanced_mean, skill
from orbis_ray.store.cues import CueFinding, Measured

STRONG, MODERATE = 0.6, 1 / 3
"""The least strength of a shortcut, and of a cue that is present."""
STRONG_FOR_A_CLASS, MODERATE_FOR_A_CLASS = 0.75, 0.6
"""The same, for a cue that marks one class among several."""
FEWEST_OF_A_CLASS = 8
_FEWEST_FOR_ABSENCE = 30
"""In each class. From fewer, the rule may fail to learn a cue that is there."""
_FOLDS = 3
_RIDGE = 0.1
"""The penalty, as a share of the mean variance of the features."""
_BEYOND_LUCK = 3.5
"""In standard errors, since each cue may be the best of very many words, columns or classes."""


class LinearRule:
    """Ridge classifiers for one sample's labels. No input is predicted by a fit that saw it, or any of its unit."""

    def __init__(self, labels: Labels) -> None:
        self._labels = labels
        self.classes, self._sizes = np.unique(labels.label, return_counts=True)
        order = np.random.default_rng(0).permutation(len(labels))
        self._folds = np.empty(len(labels), np.int64)
        self._folds[order] = place_in_group(labels.label[order]) % _FOLDS
        self._fewest = self._sizes.min()
        """The independent inputs in the smallest class."""
        if labels.unit is not None:
            self._fewest = min(len(np.unique(labels.unit[labels.label == each])) for each in self.classes)
            units, first, unit = np.unique(labels.unit, return_index=True, return_inverse=True)
            turns = np.argsort(np.argsort(labels.label[first], kind="stable"))
            self._folds = turns[unit] % _FOLDS if len(units) >= _FOLDS else self._folds

    def finding(self, cue: Cue, measured: np.ndarray) -> CueFinding:
        """The strength of a cue, from its measures on this sample."""
        from sklearn import config_context
        from sklearn.model_selection import PredefinedSplit, cross_val_predict

        features, label = cue.features(measured).astype(np.float64), self._labels.label
        with config_context(assume_finite=True, skip_parameter_validation=True):  # checks take most of a small fit
            predicted = cross_val_predict(_classifier(features), features, label, cv=PredefinedSplit(self._folds))
        strength = skill(balanced_mean(predicted == label, self._labels), len(self.classes))
        unit = self._labels.unit
        by_class = {int(each): _class_strength(predicted == each, label == each, unit) for each in self.classes}
        marked = max(by_class, key=lambda each: by_class[each].low())
        return CueFinding(
            name=cue.name,
            strength=Measured(mean=max(0.0, strength.mean), error=strength.error),
            marked_class=marked,
            class_strength=by_class[marked],
            level=self._level(strength, by_class[marked], max(each.high() for each in by_class.values())),
            can_swap=cue.can_swap,
            may_be_subject=cue.may_be_subject,
        )

    def predict(self, cue: Cue, measured: np.ndarray, of_others: np.ndarray) -> np.ndarray:
        """The classes of other inputs, by a rule that is fitted on this whole sample."""
        features = cue.features(np.concatenate([measured, of_others])).astype(np.float64)
        own, others = features[: len(measured)], features[len(measured) :]
        return _classifier(own).fit(own, self._labels.label).predict(others)

    def residuals(self, cue: Cue, measured: np.ndarray) -> np.ndarray:
        """The rule's scores as a flat array, each less the mean score of its input's class."""
        features, label = cue.features(measured).astype(np.float64), self._labels.label
        scores = _classifier(features).fit(features, label).decision_function(features)
        for each in self.classes:
            scores[label == each] -= scores[label == each].mean(0)
        return scores.ravel()

    def widest_gaps(self, marks: Any) -> np.ndarray:
        """For each column of [N, d] marks of 0 and 1: how far its rate in some class is from that in the others."""
        members = (self._labels.label[:, None] == self.classes) / self._sizes
        rates = np.asarray(marks.T @ members)  # [d, classes]
        return np.abs(rates - rates.mean(1, keepdims=True)).max(1)

    def _level(
        self, strength: Measured, of_class: Measured, most_of_a_class: float
    ) -> Literal["strong", "moderate", "weak", "unknown"]:
        def reaches(overall: float, for_a_class: float) -> bool:
            if strength.mean >= overall and strength.low(_BEYOND_LUCK) > 0:
                return True
            return of_class.mean >= for_a_class and of_class.low(_BEYOND_LUCK) > MODERATE

        if reaches(STRONG, STRONG_FOR_A_CLASS):
            return "strong"
        if reaches(MODERATE, MODERATE_FOR_A_CLASS):
            return "moderate"
        is_ruled_out = strength.high() < STRONG and most_of_a_class < STRONG_FOR_A_CLASS
        return "weak" if is_ruled_out and self._fewest >= _FEWEST_FOR_ABSENCE else "unknown"


def _classifier(features: np.ndarray) -> Any:
    from sklearn.linear_model import RidgeClassifier

    return RidgeClassifier(_RIDGE * len(features) * features.var(0).mean() + 1e-6, class_weight="balanced")


def _class_strength(is_named: np.ndarray, is_member: np.ndarray, unit: np.ndarray | None) -> Measured:
    """The share of a class that the rule names, less the share of the other inputs that it takes for that class."""
    sides = Labels(is_member.astype(np.int64), unit=unit)
    return skill(balanced_mean(is_named == is_member, sides), 2)

"""Gradient-boosted trees (Friedman 2001), from scikit-learn, on a table's columns or a frozen backbone's features."""

from typing import Annotated

import numpy as np
from pydantic import Field

from orbis_ray.settings import Count, NonNegative, Positive, Settings
from orbis_ray.training.estimator import Estimator, Examples


class TreesSettings(Settings):
    """The defaults are scikit-learn's."""

    rounds: Count = 100
    """The rounds of boosting. Each adds one tree, or one for each class if there are more than two."""
    lr: Positive = 0.1
    """The share of each tree's correction that is applied."""
    leaves: Annotated[int, Field(ge=2)] = 31
    """The most leaves of a tree."""
    min_leaf: Count = 20
    """The fewest examples in a leaf."""
    l2: NonNegative = 0.0
    """The penalty on the squares of the leaves' values."""


class Trees(Estimator):
    """Trees have no `save`, since scikit-learn can only pickle them. With a finder, all groups weigh the same."""

    name = "trees"
    Settings = TreesSettings
    input_kinds = ("vector",)
    input_reason = "splits on columns"
    uses_gpu = False

    def fit(self, train: Examples, val: Examples | None) -> None:
        from sklearn.ensemble import HistGradientBoostingClassifier

        settings = self.settings
        self.model = HistGradientBoostingClassifier(
            max_iter=settings.rounds,
            learning_rate=settings.lr,
            max_leaf_nodes=settings.leaves,
            min_samples_leaf=settings.min_leaf,
            l2_regularization=settings.l2,
            early_stopping=False,  # it would hold training rows out, and only on large data
            random_state=self.seed,
        )
        self.filled = ~np.isnan(train.inputs).all(0)  # a column without any value cannot be binned
        weights = None if train.bias is None else train.weights
        self.model.fit(train.inputs[:, self.filled], train.labels, sample_weight=weights)

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return self.model.predict_proba(inputs[:, self.filled])

"""GEORGE (Sohoni et al. 2020): clusters of a plain model's features within each class.

The standardised features of each class are reduced to a few dimensions and fitted with Gaussian mixtures, of which the
one with the best silhouette is kept. An input's cluster, numbered from the largest, is its inferred bias label. The
clusters whose mean loss is over twice the largest one's are flagged, and the score is the probability of being in one.

Departures: principal components in place of UMAP, and no second, finer clustering. A cluster's number means nothing
outside its class, so this suits methods that use groups, such as `groupdro`, and not those that compare bias values.
Where the conflicting inputs are few and unlike each other, as digits in many colours are, they form no cluster.
"""

from __future__ import annotations

from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from orbis_ray.methods.parts.finding import briefly, probabilities_of
from orbis_ray.settings import Count, Settings
from orbis_ray.training.finder import Finder
from orbis_ray.training.findings import Findings
from orbis_ray.training.spec import TrialSpec

_HARDER = 2.0
_MOST_IN_A_SILHOUETTE = 2000


class GeorgeSettings(Settings):
    """The `george.*` settings."""

    steps: Count | None = None
    """The plain model's updates: by default 1,000, or the recipe's if those are fewer."""
    dimensions: Count = 2
    """The principal components that are clustered."""
    clusters: Annotated[int, Field(ge=2)] = 5
    """The most clusters in a class."""


class Clusters:
    """The clusters of one class, fitted to its [n, width] training features and their [n] losses."""

    def __init__(self, features: np.ndarray, losses: np.ndarray, settings: GeorgeSettings, seed: int) -> None:
        from sklearn.decomposition import PCA
        from sklearn.metrics import silhouette_score
        from sklearn.mixture import GaussianMixture

        self._mixture: Any = None
        most = min(settings.clusters, len(np.unique(features, axis=0)) - 1)
        if most < 2:
            return
        self._reduce = PCA(min(settings.dimensions, *features.shape), random_state=seed).fit(features)
        points = self._reduce.transform(features)
        sample = np.random.default_rng(seed).permutation(len(points))[:_MOST_IN_A_SILHOUETTE]

        def silhouette(mixture: Any) -> float:
            found = mixture.predict(points[sample])
            return silhouette_score(points[sample], found) if len(set(found)) > 1 else -1.0

        mixtures = (GaussianMixture(count, random_state=seed).fit(points) for count in range(2, most + 1))
        self._mixture = max(mixtures, key=silhouette)
        found, count = self._mixture.predict(points), self._mixture.n_components
        sizes = np.bincount(found, minlength=count)
        self._by_size = np.argsort(-sizes, kind="stable")
        mean_losses = (np.bincount(found, losses, count) / sizes.clip(1))[self._by_size]
        self._is_hard = mean_losses > _HARDER * mean_losses[0]

    def assign(self, features: np.ndarray) -> tuple[np.ndarray | int, np.ndarray | bool, np.ndarray | float]:
        """The cluster, the flag and the score of each of these inputs."""
        if self._mixture is None or not len(features):
            return 0, False, 0.0
        memberships = self._mixture.predict_proba(self._reduce.transform(features))[:, self._by_size]
        cluster = memberships.argmax(1)
        return cluster, self._is_hard[cluster], memberships @ self._is_hard


class George(Finder):
    """A finder whose bias labels are clusters within each class."""

    name = "george"
    Settings = GeorgeSettings

    @classmethod
    def trial(cls, settings: GeorgeSettings, spec: TrialSpec) -> TrialSpec:
        return briefly(spec, settings.steps, 1000)

    def find(self, split: str) -> Findings:
        mean, deviation, by_class = self._fitted
        features, labels = (self._features(split) - mean) / deviation, self.context.task.labels[split].label
        found = Findings(np.zeros(len(labels), int), np.zeros(len(labels), bool), np.zeros(len(labels)))
        for label, clusters in enumerate(by_class):
            rows = labels == label
            found.bias[rows], found.conflicting[rows], found.score[rows] = clusters.assign(features[rows])
        return found

    def _features(self, split: str) -> np.ndarray:
        return self.context.predict(self.network.backbone, self.context.inputs[split]).cpu().double().numpy()

    @cached_property
    def _fitted(self) -> tuple[np.ndarray, np.ndarray, list[Clusters]]:
        features, labels = self._features("train"), self.context.data.labels.label
        mean, deviation = features.mean(0), features.std(0).clip(1e-6)
        probabilities = probabilities_of(self.context, self.network, "train")[np.arange(len(labels)), labels]
        losses, seed = -np.log(probabilities.clip(1e-12)), int(self.context.rng("george").integers(2**31))
        members = (labels == label for label in range(self.context.task.classes))
        by_class = [
            Clusters((features[rows] - mean) / deviation, losses[rows], self.settings, seed) for rows in members
        ]
        return mean, deviation, by_class

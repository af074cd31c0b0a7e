"""The test for a shortcut: does a simple cue give the class away, and mislead just where a finder raises its flag?

That a model fails on some inputs proves nothing, since every data set has hard ones. A shortcut is a cue too crude to
solve the task, such as an image's colours without its shapes, that still tells the class of the inputs that the biased
model finds easy, and does not on those that it flags.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from orbis_ray.data.images.decode import Geometry

_SIDE = 32
_LEVELS = 6
_MOST_WORDS = 200
_BINS = 8
_FOLDS = 4
_RIDGE = 1e-2
_LEAST_SKILL = 1 / 3
"""How far from chance towards perfect a cue must get on the easy inputs."""
_LEAST_LOSS = 1 / 2
"""How much of its lead over chance it must lose on the flagged ones."""
_LEVEL = 0.01


class CueResult(NamedTuple):
    """How well one cue alone tells the class. Accuracies are means over classes."""

    name: str
    easy: float
    flagged: float
    chance: float
    is_shortcut: bool


def examine(inputs: Any, labels: np.ndarray, flagged: np.ndarray, geometry: Geometry | None = None) -> list[CueResult]:
    """Try each cue of this kind of input. Shortcuts come first, and then the cues that tell the most."""
    _, labels = np.unique(labels, return_inverse=True)
    if labels.max(initial=0) == 0 or flagged.all() or not flagged.any():
        return []
    of_images = partial(_of_images, geometry=replace(geometry or Geometry(_SIDE), size=_SIDE))
    cues = list((of_images if inputs.kind == "image" else _of_texts if inputs.kind == "text" else _of_vectors)(inputs))
    found = [_tested(name, features, labels, flagged, _LEVEL / len(cues)) for name, features in cues]
    return sorted(found, key=lambda cue: (not cue.is_shortcut, -cue.easy))


def _tested(name: str, features: np.ndarray, labels: np.ndarray, flagged: np.ndarray, level: float) -> CueResult:
    chance, right = 1 / (labels.max() + 1), _predictions(features, labels, ~flagged) == labels
    easy, _ = _balanced(right[~flagged], labels[~flagged])
    hard, hard_variance = _balanced(right[flagged], labels[flagged])
    # The flagged inputs may lie in a few classes, so they are set against the easy ones of just those.
    alike = ~flagged & np.isin(labels, labels[flagged])
    expected, variance = _balanced(right[alike], labels[alike]) if alike.any() else (chance, 1.0)
    is_shortcut = (
        easy - chance >= _LEAST_SKILL * (1 - chance)
        and expected - hard >= _LEAST_LOSS * (easy - chance)
        and expected - hard > NormalDist().inv_cdf(1 - level) * math.sqrt(variance + hard_variance)
    )
    return CueResult(name, easy, hard, float(chance), bool(is_shortcut))


def _predictions(features: np.ndarray, labels: np.ndarray, is_easy: np.ndarray) -> np.ndarray:
    """By linear discriminant analysis on the easy inputs. No input is predicted by a fit that saw it."""
    predicted, fold = np.empty_like(labels), np.random.default_rng(0).permutation(len(labels)) % _FOLDS
    for held_out in range(_FOLDS):
        seen = is_easy & (fold != held_out)
        members = np.eye(labels.max() + 1)[labels[seen]]  # [seen, classes]
        means = members.T @ features[seen] / np.maximum(1, members.sum(0))[:, None]
        within = features[seen] - means[labels[seen]]
        scatter = within.T @ within / max(1, len(within))
        scatter += (_RIDGE * features.var(0).mean() + 1e-9) * np.eye(len(scatter))
        weights = np.linalg.solve(scatter, means.T)
        predicted[fold == held_out] = (features[fold == held_out] @ weights - (means * weights.T).sum(1) / 2).argmax(1)
    return predicted


def _balanced(right: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """The mean accuracy over the classes that occur, and its variance."""
    counts, hits = np.bincount(labels), np.bincount(labels, right)
    counts, hits = counts[counts > 0], hits[counts > 0]
    shrunk = (hits + 1) / (counts + 2)  # so that a class of two inputs is not taken for certain
    return float((hits / counts).mean()), float((shrunk * (1 - shrunk) / counts).sum() / len(counts) ** 2)


def _of_images(images: Any, geometry: Geometry) -> Iterator[tuple[str, np.ndarray]]:
    """Histograms of colours, which keep no shape. One of edges would: it tells a 1 from an 8."""
    pixels = images.pixels(geometry).astype(np.int32)  # [N, 3, side, side]
    colours = np.einsum("nchw,c->nhw", pixels * _LEVELS // 256, _LEVELS ** np.arange(3))
    border = np.ones((_SIDE, _SIDE), bool)
    border[_SIDE // 8 : -_SIDE // 8, _SIDE // 8 : -_SIDE // 8] = False
    yield "colour", _histograms(colours, _LEVELS**3)
    yield "colour near the edges", _histograms(colours[:, border], _LEVELS**3)


def _histograms(codes: np.ndarray, size: int) -> np.ndarray:
    """[N, size]. The square root keeps a large plain area from drowning all else."""
    return np.sqrt([np.bincount(row.ravel(), minlength=size) / row.size for row in codes])


def _of_texts(texts: Any) -> Iterator[tuple[str, np.ndarray]]:
    words = [re.findall(r"\w+", texts.preview(row).lower()) for row in range(len(texts))]
    yield "length", _binned(np.array(list(map(len, words)), float))
    present = [dict.fromkeys(each) for each in words]
    for word, _ in Counter(word for each in present for word in each).most_common(_MOST_WORDS):
        yield f"the word “{word}”", np.array([[word in each] for each in present], float)


def _of_vectors(vectors: Any) -> Iterator[tuple[str, np.ndarray]]:
    for column, values in zip(vectors.columns, vectors.values.T, strict=True):
        yield f"the column “{column}”", _binned(values)


def _binned(values: np.ndarray) -> np.ndarray:
    """[N, bins + 1], one-hot by quantile, with a last bin for what is missing."""
    known = values[~np.isnan(values)]
    edges = np.quantile(known, np.arange(1, _BINS) / _BINS) if len(known) else []
    return np.eye(_BINS + 1)[np.where(np.isnan(values), _BINS, np.searchsorted(np.unique(edges), values))]

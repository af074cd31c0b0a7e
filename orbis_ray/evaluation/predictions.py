"""A model's answers on one split, in the compact form that is stored at every evaluation."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

KEPT_CLASSES = 10
"""The probabilities kept for each input: all of them, or those of this many likeliest classes."""
LEVELS = 1 << 11
_LOWEST = -6e4  # float16 holds nothing much lower, and a class may be ruled out with −∞


class Predictions:
    """The answers for N inputs. They are a few named arrays, each fetched only when something asks for it.

    predicted  integer [N]
    log_p      float16 [N, K]: the log-probabilities of every class in order, or of the classes in `top`
    top        integer [N, K], only where some classes are left out
    scores     float32 [N, classes], in place of all those in a multi-label task
    """

    def __init__(self, classes: int, array: Callable[[str], np.ndarray | None]) -> None:
        self.classes, self.array = classes, array

    @classmethod
    def of_scores(cls, scores: np.ndarray, multi_label: bool = False) -> Predictions:
        """The predictions that [N, classes] logits give."""
        classes = scores.shape[1]
        if multi_label:
            return cls(classes, {"scores": scores.astype(np.float32)}.get)
        arrays = {"predicted": _narrow(scores.argmax(1), classes)}
        log_p = _log_softmax(scores.astype(np.float64 if classes <= KEPT_CLASSES else np.float32))
        if classes > KEPT_CLASSES:
            top = np.argpartition(log_p, -KEPT_CLASSES)[:, -KEPT_CLASSES:]
            arrays["top"], log_p = _narrow(top, classes), np.take_along_axis(log_p, top, 1)
        return cls(classes, (arrays | {"log_p": log_p.clip(_LOWEST).astype(np.float16)}).get)

    @classmethod
    def of_classes(cls, predicted: np.ndarray, confidence: np.ndarray | None, classes: int) -> Predictions:
        """Predictions from each input's class and, if it is known, the probability given to it."""
        arrays = {"predicted": _narrow(predicted, classes)}
        if confidence is not None:
            log_p = np.log(np.clip(confidence, 1e-30, 1)).astype(np.float16)
            arrays |= {"top": arrays["predicted"][:, None], "log_p": log_p[:, None]}
        return cls(classes, arrays.get)

    def answering(self, predicted: np.ndarray) -> Predictions:
        """These probabilities with other predicted classes, such as those that a threshold gives."""
        return Predictions(self.classes, (self.arrays() | {"predicted": _narrow(predicted, self.classes)}).get)

    def arrays(self) -> dict[str, np.ndarray]:
        """All that there is to store, by name."""
        found = {name: self.array(name) for name in ("predicted", "log_p", "top", "scores")}
        return {name: array for name, array in found.items() if array is not None}

    def take(self, rows: np.ndarray) -> Predictions:
        """The answers for these inputs."""
        return Predictions(self.classes, lambda name: None if (whole := self.array(name)) is None else whole[rows])

    @cached_property
    def predicted(self) -> np.ndarray:
        """Integer [N] class positions."""
        return self._needed("predicted").astype(np.intp)

    @cached_property
    def scores(self) -> np.ndarray:
        """[N, classes] by which a class's inputs are ranked: log-probabilities, or a multi-label task's own scores.

        The classes that were not kept share the probability that is left.
        """
        if (scores := self.array("scores")) is not None:
            return scores
        log_p = self._needed("log_p").astype(np.float64)
        if (top := self.array("top")) is None:
            return _log_softmax(log_p)  # restores the digits that float16 lacks close to certainty
        left = (-np.expm1(log_p.max(1)) - np.exp(np.sort(log_p)[:, :-1]).sum(1)).clip(1e-30)
        scores = np.repeat(np.log(left / (self.classes - top.shape[1]))[:, None], self.classes, 1)
        np.put_along_axis(scores, top.astype(np.intp), log_p, 1)
        return scores

    @property
    def levels(self) -> np.ndarray:
        """Integer [classes, N] below `LEVELS` that rise with the probability, and tell log p to about 1%."""
        log_p = self._needed("log_p") if self.array("top") is None else self.scores
        # Without its sign, a float's bits rise with its size. These are float16's 5 of exponent and 6 more.
        size = (np.ascontiguousarray(log_p.T, np.float16).view(np.int16) & 0x7FFF) >> 4
        if self.classes == 2:  # close to certainty, only the other class's probability still differs
            return (LEVELS + size[::-1] - size) >> 1
        return LEVELS - 1 - size

    @cached_property
    def confidence(self) -> np.ndarray | None:
        """[N]: the probability of the predicted class. None where only the classes are known."""
        if (log_p := self.array("log_p")) is None:
            return None
        if (top := self.array("top")) is not None:  # a class that was not kept counts as the least likely that was
            own = np.where(top == self.predicted[:, None], log_p, log_p.min(1, keepdims=True)).max(1)
        else:
            own = log_p[np.arange(len(log_p)), self.predicted]
        return np.exp(own, dtype=np.float64)

    @property
    def is_complete(self) -> bool:
        """Whether `scores` is the model's own for every class."""
        log_p = self.array("log_p")
        return self.array("scores") is not None if log_p is None else log_p.shape[1] >= self.classes - 1

    def _needed(self, name: str) -> np.ndarray:
        if (array := self.array(name)) is None:
            raise ValueError(f"these predictions hold no array '{name}'")
        return array


def _narrow(positions: np.ndarray, classes: int) -> np.ndarray:
    return positions.astype(np.uint8 if classes <= 1 << 8 else np.int16 if classes <= 1 << 15 else np.int32)


def _log_softmax(scores: np.ndarray) -> np.ndarray:
    by_class = np.array(scores.T, order="C")  # NumPy reduces a short last axis many times more slowly
    by_class -= by_class.max(0)
    by_class -= np.log(np.exp(by_class).sum(0))
    return by_class.T

"""Whether a model has learned anything. One that has not, such as a constant answer, has no gap between groups."""

import math

_MOST_LUCK = 0.1
"""The share of the way from chance to perfect beyond which no model is at chance, however small validation is."""


def is_at_chance(balanced: float, classes: int, inputs: int) -> bool:
    """Whether a class-balanced accuracy on so many inputs is at most two standard errors above guessing."""
    chance = 1 / classes
    standard_error = math.sqrt(chance * (1 - chance) / inputs)
    return balanced <= chance + min(2 * standard_error, _MOST_LUCK * (1 - chance))

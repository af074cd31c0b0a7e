"""Each effect of an ablation as weights on its rows. A row is known by the set of components that it has."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from orbis_ray.store.plans import Design

Present = frozenset[str]
Weights = dict[Present, float]
Kind = Literal["removed", "alone", "added", "shapley", "interaction"]


class Effect(NamedTuple):
    """What one component, or two together, add to the metric."""

    components: tuple[str, ...]
    kind: Kind
    weights: Weights

    @property
    def name(self) -> str:
        """The component, or "a × b" for an interaction."""
        return " × ".join(self.components)


def effects(components: Sequence[str], design: Design) -> list[Effect]:
    """The effects that the rows of a design give, by component and then by pair."""
    full, found = frozenset(components), []
    for place, name in enumerate(components):
        if design == "cumulative":
            found.append(Effect((name,), "added", _gain(name, frozenset(components[:place]))))
            continue
        found.append(Effect((name,), "removed", _gain(name, full - {name})))
        if design == "factorial":
            found.append(Effect((name,), "alone", _gain(name, frozenset())))
            found.append(Effect((name,), "shapley", _shapley(name, full)))
    if design == "factorial":
        found += [
            Effect(pair, "interaction", _interaction(*pair, full)) for pair in itertools.combinations(components, 2)
        ]
    return found


def _gain(name: str, others: Present, weight: float = 1.0) -> Weights:
    """The row that has this component beside `others`, less the row that has only those."""
    return {others | {name}: weight, others: -weight}


def _shapley(name: str, full: Present) -> Weights:
    """The component's gain, averaged over all orders in which the components could be added."""
    weights: Weights = {}
    for others in _subsets(full - {name}):
        weights |= _gain(name, others, 1 / (len(full) * math.comb(len(full) - 1, len(others))))
    return weights


def _interaction(first: str, second: str, full: Present) -> Weights:
    """How much more one component gains with the other than without it, averaged over all sets of the rest."""
    weights: Weights = {}
    share = 1 / 2 ** (len(full) - 2)
    for others in _subsets(full - {first, second}):
        weights |= _gain(first, others | {second}, share) | _gain(first, others, -share)
    return weights


def _subsets(names: Present) -> Iterator[Present]:
    for size in range(len(names) + 1):
        yield from map(frozenset, itertools.combinations(sorted(names), size))

"""One combination of a sweep's settings."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from orbis_ray.spec.layers import Layer, stacked
from orbis_ray.spec.search import Range, SearchSettings
from orbis_ray.spec.setup import Setup


@dataclass(frozen=True, eq=False)
class Cell:
    """One combination of settings, which becomes a row for each seed."""

    variant: str
    given: Layer
    axes: tuple[str, ...]
    """The settings that this cell has from a grid."""
    setup: Setup
    """Where tuning has yet to decide some settings, it has one of their possible values."""
    space: dict[str, Range] = field(default_factory=dict)
    """The searched settings that act on this cell and that neither its variant nor a grid fixes."""
    searched: Layer = field(default_factory=dict)
    """Those ranges as they were written."""
    shipped: frozenset[str] = frozenset()
    """The settings whose ranges come from a shipped space."""
    search: SearchSettings | None = None
    undecided: tuple[str, ...] = ()
    """The settings that tuning decides before its rows train: those of `space`, of `candidates` or of `tuned_as`."""
    candidates: tuple[Cell, ...] = ()
    """The cells of a tuned grid that it stands for, of which it becomes the best."""
    tuned_as: Cell | None = None
    """For a row of an ablation, the full method's cell, if it waits for that one's tuned settings."""
    components: tuple[str, ...] | None = None
    """For a row of an ablation, the components that it has."""

    @property
    def label(self) -> str:
        """What tells it from the other cells, for messages."""
        values = self.setup.values
        shown = (
            f"rho={values[key] * 100:g}%" if key == "rho" and values[key] else f"{key}={values[key]}"
            for key in self.axes
        )
        is_fixed = "method" in self.given and self.given["method"].is_override
        method = self.setup.method if is_fixed or not (self.variant or "method" in self.axes) else ""
        return ", ".join(filter(None, (self.variant, method, *shown)))

    def at(self, point: dict[str, Any]) -> Layer:
        """Its settings at one point of its search."""
        return stacked(self.given, {key: replace(self.searched[key], written=value) for key, value in point.items()})

    def probes(self) -> list[Layer]:
        """Its settings at each candidate, and at each end and each choice of a searched range.

        Trying these finds bad values before any training, and shows which settings ever act.
        """
        if self.candidates:
            return [layer for candidate in self.candidates for layer in candidate.probes()]
        if not self.space:
            return [self.given]
        last = {key: span.values[-1] for key, span in self.space.items()}
        return [self.at(last | {key: value}) for key, span in self.space.items() for value in span.values]

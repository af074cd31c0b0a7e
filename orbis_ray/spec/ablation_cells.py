"""The cells of an ablation: one for each combination of components, under each condition of the grid."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

from orbis_ray.errors import InputError
from orbis_ray.spec.ablation import Ablation
from orbis_ray.spec.cell import Cell
from orbis_ray.spec.layers import Layer, with_rivals
from orbis_ray.spec.setup import Setup
from orbis_ray.spec.tuned import by_condition, tuned_first

Combination = tuple[str, ...]


class AblationCells:
    """Turns the full method's cells into those of the whole design."""

    def __init__(
        self,
        ablation: Ablation,
        tuned: Collection[str],
        resolve: Callable[[Layer], Setup],
        with_space: Callable[[Cell, Collection[str]], Cell],
    ) -> None:
        """`with_space` gives a cell the full method's search, without the settings that it is told are fixed."""
        self._ablation, self._tuned, self._resolve, self._with_space = ablation, tuned, resolve, with_space

    def tables(self, full_cells: Sequence[Cell]) -> list[list[Cell]]:
        """For each condition, a cell for each of the ablation's combinations."""
        self._refuse_swept_settings(full_cells)
        groups = by_condition(full_cells, self._tuned)
        tables, trainings = [], []
        for group in groups:
            full = self._named(tuned_first(group, self._tuned), tuple(self._ablation.components))
            setups = {present: self._setups(full, present) for present in self._ablation.combinations}
            trainings.append({present: list(map(_training, own)) for present, own in setups.items()})
            tables.append([self._cell(group, full, present, own) for present, own in setups.items()])
        acting = self._ablation.changing(trainings)
        for removal in self._ablation.removals:
            if removal not in acting:
                how = ", ".join(removal.settings) or removal.dropped
                raise removal.error(
                    f"changes no trial in any combination: the full method, {full_cells[0].setup.method}, trains just "
                    f"as it does without it. Check that the full method uses {how}, and with another value."
                )
        return tables

    def _refuse_swept_settings(self, cells: Sequence[Cell]) -> None:
        conditions = with_rivals(axis for cell in cells for axis in cell.axes if axis not in self._tuned)
        for removal in self._ablation.removals:
            if swept := sorted(conditions & removal.settings.keys()):
                raise removal.error(f"sets {swept[0]}, which the grid sweeps too. Take it out of one of them.")

    def _named(self, cell: Cell, present: Combination) -> Cell:
        return replace(cell, variant=self._ablation.variant(present), components=present)

    def _setups(self, full: Cell, present: Combination) -> list[Setup]:
        """What a combination would train with, across all that the full method's tuning may choose."""
        layers = [self._ablation.with_only(present, layer) for layer in full.probes()]
        try:
            return [self._resolve(layer) for layer in layers]
        except InputError as error:
            absent = " and ".join(f"'{removal.component}'" for removal in self._ablation.absent(present))
            raise InputError(f"ablate: the row without {absent} cannot run: {error}") from None

    def _cell(self, group: Sequence[Cell], full: Cell, present: Combination, setups: list[Setup]) -> Cell:
        if present == full.components:
            return full
        fixed = with_rivals(self._ablation.settings(present))
        if self._ablation.retune:
            candidates = [self._with_space(self._without(cell, present), fixed) for cell in group]
            return tuned_first(candidates, self._tuned)
        used = {key for setup in setups for key in setup.used}
        undecided = tuple(key for key in full.undecided if key in used and key not in fixed)
        return replace(self._without(full, present), undecided=undecided, tuned_as=full if undecided else None)

    def _without(self, full: Cell, present: Combination) -> Cell:
        given = self._ablation.with_only(present, full.given)
        axes = tuple(axis for axis in full.axes if axis in given)
        return self._named(Cell("", given, axes, self._resolve(given), search=full.search), present)


def _training(setup: Setup) -> Any:
    """A value that is equal for setups that are sure to give the same figures."""
    trial = setup.described, setup.spec.select, setup.data, setup.init, setup.open, setup.pool, setup.encoder
    return trial, setup.has_thresholds, setup.without_cues

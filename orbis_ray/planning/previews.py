"""Planning what a report shows of the inputs: their ids, and likenesses of held-out and of flagged ones."""

import contextlib
from collections.abc import Awaitable, Sequence
from functools import partial

import numpy as np

from orbis_ray.data.manifest import Labels
from orbis_ray.errors import StageError
from orbis_ray.graph.builder import Builder
from orbis_ray.graph.stage import Stage
from orbis_ray.planning.labelled import LoadedDatasets
from orbis_ray.planning.trials import PlannedTrial
from orbis_ray.shortcuts.previews import MOST_PREVIEWS, PreviewStage, evenly_by_group, split_subject
from orbis_ray.shortcuts.suspects import SuspectsStage
from orbis_ray.spec.setup import DataChoice, Setup
from orbis_ray.store.entries import Ref


class PlannedPreviews:
    """Starts each preview once a trial has ended that it serves, so that it never holds training up."""

    def __init__(self, builder: Builder, datasets: LoadedDatasets) -> None:
        self._builder, self._datasets = builder, datasets
        self._of_splits: dict[tuple[DataChoice, str], str] = {}
        self._of_finders: dict[str, str] = {}

    def keys(self, data: Sequence[DataChoice]) -> dict[str, str]:
        """Those stored so far, as `Plan.previews` has them. `data` is in the plan's order."""
        of_splits = {split_subject(data.index(choice), split): key for (choice, split), key in self._of_splits.items()}
        return dict(sorted((of_splits | self._of_finders).items()))

    async def after(self, training: Awaitable[Stage | None], trial: PlannedTrial, is_first_seed: bool) -> Stage | None:
        """The result of `training`, once its splits' ids are stored. A finder is pictured for the first seed only."""
        if not (trained := await training) or not trial.stage:
            return trained
        setup, tasks = trial.setup, self._builder.tasks
        splits = self._datasets[setup.data].manifest.splits.keys() - {"train"}
        started = [tasks.once((PreviewStage, setup.data, name), partial(self._split, setup, name)) for name in splits]
        if is_first_seed and (finder := trial.stage.finder):
            tasks.once((SuspectsStage, finder), partial(self._finder, setup, finder))
        for preview in started:
            with contextlib.suppress(StageError):  # the trial stands without it
                await preview
        return trained

    async def _split(self, setup: Setup, name: str) -> None:
        data = self._datasets[setup.data]
        split = data.manifest.splits[name]
        is_shown = name == "test" and split.labels.label.ndim == 1
        rows = evenly_by_group(_groups(split.labels), MOST_PREVIEWS) if is_shown else np.arange(0)
        stage = PreviewStage(split.inputs, setup.data.settings.root, rows, data.geometry)
        await self._builder.build(stage, setup.resources)
        self._of_splits[setup.data, name] = stage.ref.key

    async def _finder(self, setup: Setup, finder: Ref) -> None:
        data = self._datasets[setup.data]
        train = data.manifest.splits["train"]
        if train.labels.label.ndim == 1:
            stage = SuspectsStage(finder, train.inputs, train.labels.label, setup.data.settings.root, data.geometry)
            await self._builder.build(stage, setup.resources)
            self._of_finders[finder.key] = stage.ref.key


def _groups(labels: Labels) -> np.ndarray:
    """[N]: a number for each pair of a class and a bias value, or of a class and a side."""
    within = next((each for each in (labels.bias, labels.aligned) if each is not None), 0)
    return (labels.label.astype(np.int64) << 32) + within

"""Planning one trial: its pool, its initial weights, and then its own stage."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from orbis_ray.errors import StageError, describe
from orbis_ray.graph.builder import Builder
from orbis_ray.graph.promises import all_of
from orbis_ray.graph.stage import Stage
from orbis_ray.models.weights import PretrainedWeights, WeightsStage
from orbis_ray.openset.features import on_features
from orbis_ray.planning.features import Features, uses_stored_features
from orbis_ray.planning.labelled import LoadedDatasets
from orbis_ray.planning.pools import Pools
from orbis_ray.spec.setup import Setup
from orbis_ray.store.plans import PoolSummary
from orbis_ray.training.spec import TrialSpec
from orbis_ray.training.stage import TrainStage, earlier_stage, estimated_seconds


@dataclass(eq=False)
class PlannedTrial:
    """One trial of a row or of a search. It is filled in as planning and training get further."""

    setup: Setup
    select: str
    seed: int
    stage: TrainStage | None = None
    pool: PoolSummary | None = None
    error: str | None = None
    ended: bool = False
    trained: bool = False
    """Whether any of it ran in this sweep, or would have to."""


class Trials:
    """Plans each trial's stage, and has it built."""

    def __init__(self, builder: Builder, datasets: LoadedDatasets, pools: Pools) -> None:
        self._builder, self._datasets, self._pools = builder, datasets, pools
        self._pretrained: dict[Any, PretrainedWeights] = {}
        self._features = Features(builder, pools.tables)
        self._seconds: dict[Setup, float] = {}
        self.seconds_unplanned = 0.0
        """The rough cost of the trials whose keys wait for earlier stages."""

    async def run(self, trial: PlannedTrial, evaluations: int | None = None) -> Stage | None:
        """Train the whole trial, or up to that many evaluations. Returns the stage that holds its record."""
        trial.ended = False
        try:
            stage = trial.stage = trial.stage or await self.stage(trial)
            if evaluations and not self._builder.is_stored(stage):
                stage = stage.paused_after(evaluations)
            trial.trained |= not self._builder.is_stored(stage)
            if stage.finder_stage:  # here, so that its failure is this row's and not that of others with this key
                await self._builder.build(stage.finder_stage, trial.setup.resources)
            await self._builder.build(stage, trial.setup.resources)
            return stage
        except StageError as error:
            trial.error = describe(error)
            return None
        finally:
            trial.ended = True

    def identity(self, trial: PlannedTrial) -> Any:
        """Its key or, until that is known, a value that is equal for trials that are sure to share one."""
        if trial.stage:
            return trial.stage.ref
        setup = trial.setup
        pool = self._pools.identity(setup, trial.seed) if setup.pool else None
        return setup.described, trial.select, trial.seed, setup.data, setup.init, setup.encoder, pool

    def seconds(self, setup: Setup) -> float:
        """The rough cost, on one core, of one trial that is not planned yet."""
        spec = on_features(setup.spec) if uses_stored_features(setup) else setup.spec
        return estimated_seconds(spec, self._datasets[setup.data].trial_data(setup.spec.backbone))

    async def stage(self, trial: PlannedTrial) -> TrainStage:
        """The trial's stage, once all that its key depends on is known."""
        setup = trial.setup
        if setup not in self._seconds:
            self._seconds[setup] = self.seconds(setup)
        self.seconds_unplanned += self._seconds[setup]
        try:
            # First, so that an unreadable image stops the sweep before any long work.
            await self._pools.screens.screened(self._datasets[setup.data], setup.resources)
            spec = replace(setup.spec, seed=trial.seed, select=trial.select)
            return await (self._on_features if uses_stored_features(setup) else self._on_inputs)(trial, spec)
        finally:
            self.seconds_unplanned -= self._seconds[setup]

    async def _on_inputs(self, trial: PlannedTrial, spec: TrialSpec) -> TrainStage:
        setup, pool = trial.setup, None
        data = self._datasets[setup.data].trial_data(spec.backbone)
        if setup.pool or setup.init == "encoder":
            self._builder.tasks.once(data, lambda: self._build_ahead(data.stages, setup))
        pooled = self._pools.pool(setup, trial.seed) if setup.pool else None
        init = await self._weights(setup)
        if pooled:
            # Voters and the like need no open images, so they train while those are embedded.
            if earlier := [earlier_stage(s, data, None, init) for s in spec.earlier().values() if not s.uses_pool]:
                self._builder.tasks.start(self._build_ahead(earlier, setup))
            pool, selection = await pooled
            trial.pool = selection.summary
        return TrainStage(spec, data, pool, init)

    async def _on_features(self, trial: PlannedTrial, spec: TrialSpec) -> TrainStage:
        setup, pool = trial.setup, None
        labelled, weights = self._datasets[setup.data], await self._weights(setup)
        assert weights
        table = self._features.table(setup, labelled, weights)
        data = self._features.trial_data(labelled, table, setup.resources)
        if setup.pool:
            pool, selection = await self._pools.pool(setup, trial.seed)
            trial.pool = selection.summary
            pool = replace(pool, source=await self._features.source(selection.images, table, setup.resources))
        return TrainStage(on_features(spec), await data, pool)

    async def _weights(self, setup: Setup) -> WeightsStage | None:
        """The stage that gives the weights that the backbone starts from."""
        if setup.init != "pretrained":
            return await self._pools.weights(setup, setup.data.settings.size) if setup.init == "encoder" else None
        key = (setup.spec.backbone, setup.data.settings.size)
        if key not in self._pretrained:
            self._pretrained[key] = PretrainedWeights(*key)
        return self._pretrained[key]

    async def _build_ahead(self, stages: Sequence[Stage], setup: Setup) -> None:
        self._builder.needed.update(stage.ref for stage in stages)
        await all_of(self._builder.build(stage, setup.resources) for stage in stages)

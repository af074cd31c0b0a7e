"""Planning one trial: its pool, its initial weights, and then its own stage."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from orbis_ray.errors import StageError, describe
from orbis_ray.graph.builder import Builder
from orbis_ray.graph.promises import all_of
from orbis_ray.graph.stage import Stage
from orbis_ray.models.weights import PretrainedWeights
from orbis_ray.planning.labelled import LoadedDatasets
from orbis_ray.planning.pools import Pools
from orbis_ray.spec.setup import Setup
from orbis_ray.store.plans import PoolSummary
from orbis_ray.training.stage import TrainStage, estimated_seconds


@dataclass(eq=False)
class PlannedTrial:
    """Filled in as planning and training get further."""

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
    def __init__(self, builder: Builder, datasets: LoadedDatasets, pools: Pools) -> None:
        self._builder, self._datasets, self._pools = builder, datasets, pools
        self._pretrained: dict[Any, PretrainedWeights] = {}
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

    async def stage(self, trial: PlannedTrial) -> TrainStage:
        setup, pool = trial.setup, None
        spec = replace(setup.spec, seed=trial.seed, select=trial.select)
        data = self._datasets[setup.data].for_trials
        if self._datasets[setup.data].manifest.extra:
            await self._pools.check_extra(setup)
        if not setup.pool and setup.init != "encoder":
            return TrainStage(spec, data, None, self._pretrained_weights(setup))
        seconds = estimated_seconds(spec, data)
        self.seconds_unplanned += seconds
        try:
            # Labelled images are decoded in the first wave, so an unreadable one stops the sweep before long work.
            self._builder.tasks.once(data, lambda: self._build_ahead(data.stages, setup))
            pooled = self._pools.pool(setup, trial.seed) if setup.pool else None
            init = await self._pools.weights(setup) if setup.init == "encoder" else self._pretrained_weights(setup)
            if pooled:
                # Voters and the like need no open images, so they train while those are embedded.
                if earlier := [TrainStage(s, data, None, init) for s in spec.earlier().values() if not s.uses_pool]:
                    self._builder.tasks.start(self._build_ahead(earlier, setup))
                pool, trial.pool = await pooled
        finally:
            self.seconds_unplanned -= seconds
        return TrainStage(spec, data, pool, init)

    def _pretrained_weights(self, setup: Setup) -> Stage | None:
        key = (setup.spec.backbone, setup.data.settings.size)
        if setup.init == "pretrained" and key not in self._pretrained:
            self._pretrained[key] = PretrainedWeights(*key)
        return self._pretrained[key] if setup.init == "pretrained" else None

    async def _build_ahead(self, stages: Sequence[Stage], setup: Setup) -> None:
        self._builder.needed.update(stage.ref for stage in stages)
        await all_of(self._builder.build(stage, setup.resources) for stage in stages)

"""Planning one trial: its pool, its initial weights, and then its own stage."""

import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from orbis_ray.embedding.features import on_features
from orbis_ray.errors import StageError, describe
from orbis_ray.graph.builder import Builder
from orbis_ray.graph.promises import all_of
from orbis_ray.graph.stage import Stage
from orbis_ray.models.weights import PretrainedWeights, WeightsStage
from orbis_ray.planning.features import Features
from orbis_ray.planning.labelled import LabelledData, LoadedDatasets
from orbis_ray.planning.pools import Pools
from orbis_ray.planning.scans import Scans
from orbis_ray.planning.scoring import Scoring
from orbis_ray.scoring.stage import ScoringStage
from orbis_ray.scoring.thresholds import ThresholdsStage
from orbis_ray.spec.cell import Cell
from orbis_ray.spec.setup import DataChoice, Setup, uses_stored_features
from orbis_ray.store.entries import Ref
from orbis_ray.store.former_keys import former_identities
from orbis_ray.store.plans import PoolSummary
from orbis_ray.training.estimator import Estimator
from orbis_ray.training.fitting import FITTING_SECONDS, FitStage
from orbis_ray.training.inputs import TrialData
from orbis_ray.training.spec import TrialSpec
from orbis_ray.training.stage import TrainStage, earlier_stage, estimated_seconds


@dataclass(eq=False)
class PlannedTrial:
    """One trial of a row or of a search. It is filled in as planning and training get further."""

    setup: Setup
    select: str
    seed: int
    cell: Cell | None = None
    stage: TrainStage | None = None
    evaluations: int | None = None
    """How many of its evaluations a search has asked for, if not all."""
    pool: PoolSummary | None = None
    error: str | None = None
    ended: bool = False
    trained: bool = False
    """Whether any of it ran in this sweep, or would have to."""
    is_row: bool = True
    """Whether its test scores are reported. A trial that only serves tuning needs none."""
    thresholds_for: str | None = None
    """With `+thresholds`, the score and bounds that they are fitted for."""
    scoring: Ref | None = None
    """The entry that has its figures, if they are not those of its training."""
    swapped: Ref | None = None
    """The entry that has its predictions for the inputs with swapped cues."""

    @property
    def label(self) -> str:
        return f"{self.cell.label if self.cell else self.setup.method}, seed {self.seed}"


class Trials:
    """Plans each trial's stage, and has it built."""

    def __init__(
        self,
        builder: Builder,
        datasets: LoadedDatasets,
        pools: Pools,
        shortcuts_of: Callable[[DataChoice], Awaitable[list[str]]],
    ) -> None:
        """`shortcuts_of` gives the cues that `without_cues: auto` stands for."""
        self._builder, self._datasets, self._pools, self._shortcuts_of = builder, datasets, pools, shortcuts_of
        self._pretrained = cache(PretrainedWeights)
        self._features = Features(builder, pools.tables)
        self.scoring = Scoring(builder)
        self._former = cache(lambda: former_identities(builder.store, save=builder.writes))
        self._keyed = cache(self._with_former_identity)
        self.seconds = cache(self._seconds)
        self.unfinished: dict[PlannedTrial, None] = {}
        """Those that have been asked for and have not ended. One with no `stage` has a key that waits for others."""
        self.by_stage: dict[Ref, PlannedTrial] = {}

    async def run(self, trial: PlannedTrial, share: float = 1.0) -> Stage | None:
        """Train the trial, up to the evaluation nearest this share of it. Returns the stage that holds its record."""
        trial.ended, self.unfinished[trial] = False, None
        try:
            stage = trial.stage = trial.stage or await self.stage(trial)
            total = math.ceil(stage.steps / stage.spec.train.evaluation_period(stage.steps))
            trial.evaluations = number if (number := max(1, round(share * total))) < total else None
            if trial.evaluations and not self._builder.is_stored(stage):
                stage = stage.paused_after(trial.evaluations)
            self.by_stage.setdefault(stage.ref, trial)
            trial.trained |= not self._builder.is_stored(stage) or stage.ref in self._builder.tally.made
            if stage.finder_stage:  # here, so that its failure is this row's and not that of others with this key
                await self._builder.build(stage.finder_stage, trial.setup.resources)
            await self._builder.build(stage, trial.setup.resources)
            if trial.is_row and not stage.pauses:
                await self.score(trial, stage)
            return stage
        except StageError as error:
            trial.error = describe(error)
            return None
        finally:
            trial.ended = True
            del self.unfinished[trial]

    async def score(self, trial: PlannedTrial, stage: TrainStage) -> None:
        """Have a stored trial scored on the test splits of `stage`, unless its training has done that."""
        scoring: Stage | None = await self.scoring.for_row(stage, trial.setup.resources)
        if isinstance(scoring, ScoringStage):
            trial.trained |= scoring.model in self._builder.tally.made  # as when the wanted weights were not kept
        if trial.thresholds_for:
            scoring = ThresholdsStage(scoring or stage, trial.select, trial.thresholds_for)
        if scoring:
            trial.scoring = scoring.ref
            await self._builder.build(scoring, trial.setup.resources)

    def identity(self, trial: PlannedTrial) -> Any:
        """Its key or, until that is known, a value that is equal for trials that are sure to share one."""
        if trial.stage:
            return trial.stage.ref
        setup = trial.setup
        pool = self._pools.identity(setup, trial.seed) if setup.pool else None
        return (
            setup.described,
            trial.select,
            trial.seed,
            setup.data,
            setup.init,
            setup.encoder,
            pool,
            setup.without_cues,
        )

    def _seconds(self, setup: Setup) -> float:
        """The rough cost, on one core, of one trial that is not planned yet."""
        if issubclass(setup.spec.method.kind, Estimator):
            return FITTING_SECONDS
        spec = on_features(setup.spec) if uses_stored_features(setup) else setup.spec
        return estimated_seconds(spec, self._datasets[setup.data].trial_data(setup.spec.backbone))

    async def stage(self, trial: PlannedTrial) -> TrainStage:
        """The trial's stage, once all that its key depends on is known."""
        if trial.setup.waits_for_shortcuts:
            trial.setup = trial.setup.without(await self._shortcuts_of(trial.setup.data))
        setup = trial.setup
        # First, so that an unreadable image stops the sweep before any long work.
        await self._pools.screens.screened(self._datasets[setup.data], setup.resources)
        spec = replace(setup.spec, seed=trial.seed, select=trial.select)
        if issubclass(spec.method.kind, Estimator):
            return await self._of_estimator(trial, spec)
        return await self._on_our_loop(trial, spec)

    async def _on_our_loop(self, trial: PlannedTrial, spec: TrialSpec) -> TrainStage:
        return await (self._on_features if uses_stored_features(trial.setup) else self._on_inputs)(trial, spec)

    async def data(self, setup: Setup, labelled: LabelledData) -> TrialData:
        """A data set in the form that the cell's trials read: a frozen backbone's features, or else the inputs."""
        labelled = labelled.without_cues(setup.without_cues)
        if uses_stored_features(setup):
            table = await self._feature_table(setup, labelled)
            return self._keyed(await self._features.trial_data(labelled, table, setup.resources))
        is_estimator = issubclass(setup.spec.method.kind, Estimator)
        return self._keyed(labelled.trial_data(None if is_estimator else setup.spec.backbone))

    async def _of_estimator(self, trial: PlannedTrial, spec: TrialSpec) -> FitStage:
        finder_stage = None
        if finder := spec.finder_trial():  # it may train on frozen features, though the estimator takes none
            finder_stage = await self._on_our_loop(replace(trial, setup=replace(trial.setup, spec=finder)), finder)
        return FitStage(spec, await self.data(trial.setup, self._datasets[trial.setup.data]), finder_stage)

    async def _on_inputs(self, trial: PlannedTrial, spec: TrialSpec) -> TrainStage:
        setup, pool = trial.setup, None
        data = self._keyed(self._datasets[setup.data].without_cues(setup.without_cues).trial_data(spec.backbone))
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
        labelled = self._datasets[setup.data]
        data = self._builder.tasks.start(self.data(setup, labelled))
        if setup.pool:
            table = await self._feature_table(setup, labelled)
            pool, selection = await self._pools.pool(setup, trial.seed)
            trial.pool = selection.summary
            pool = replace(pool, source=await self._features.source(selection.images, table, setup.resources))
        return TrainStage(on_features(spec), await data, pool)

    async def _feature_table(self, setup: Setup, labelled: LabelledData) -> Scans:
        weights = await self._weights(setup)
        assert weights
        return self._features.table(setup, labelled, weights)

    def _with_former_identity(self, data: TrialData) -> TrialData:
        data.keep_former_identity(self._former())
        return data

    async def _weights(self, setup: Setup) -> WeightsStage | None:
        """The stage that gives the weights that the backbone starts from."""
        if setup.init == "pretrained":
            return self._pretrained(setup.spec.backbone, setup.data.settings.size)
        return await self._pools.weights(setup, setup.data.settings.size) if setup.init == "encoder" else None

    async def _build_ahead(self, stages: Sequence[Stage], setup: Setup) -> None:
        self._builder.needed.update(stage.ref for stage in stages)
        await all_of(self._builder.build(stage, setup.resources) for stage in stages)

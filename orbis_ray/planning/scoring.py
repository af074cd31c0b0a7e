"""Planning a row's predictions: its trial's own if they still hold, and otherwise a stage that scores its model."""

from orbis_ray.evaluation.metric_code import metrics_digest
from orbis_ray.graph.builder import Builder
from orbis_ray.graph.resources import ResourceSettings
from orbis_ray.graph.stage import Stage
from orbis_ray.scoring.stage import ScoringStage, splits_to_predict
from orbis_ray.store.records import scored_on
from orbis_ray.training.chosen import ChosenStage
from orbis_ray.training.stage import TrainStage
from orbis_ray.training.stored import StoredLabels, StoredTrial


class Scoring:
    """Has stored trials scored on the test data that their rows have now."""

    def __init__(self, builder: Builder) -> None:
        self._builder, self._labels = builder, StoredLabels(builder.store)

    async def for_row(self, trial: TrainStage, resources: ResourceSettings) -> ScoringStage | None:
        """The stage that scores a stored trial on `trial.data`. None if training did that, with today's metrics."""
        scoring = self.of_model(trial, trial)
        if scoring is None or not scoring.splits:
            return scoring
        stored = StoredTrial(self._builder.store[trial.ref], self._labels)
        finder = trial.finder.key if trial.finder else None
        if stored.chosen_step(trial.spec.select, finder) in trial.kept_steps(stored):
            return scoring
        # It was trained under another checkpoint rule, and the weights that this row stands for are gone.
        chosen = ChosenStage(trial, trial.spec.select, trial.finder_stage)
        await self._builder.build(chosen, resources)
        return self.of_model(trial, chosen) or ScoringStage(trial, chosen, [])

    def of_model(self, trial: TrainStage, model: Stage) -> ScoringStage | None:
        """The stage that scores on `trial.data` what `model` has stored, unless its own figures still hold."""
        store = self._builder.store
        entry = store[model.ref]
        if entry.meta.get("measured_by") == metrics_digest() and scored_on(entry.meta["data"]) == trial.data.scored_on:
            return None
        return ScoringStage(trial, model, splits_to_predict(store, StoredTrial(entry, self._labels), trial))

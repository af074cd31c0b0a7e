"""The stage that gives a stored model a threshold for each bias value. It reads predictions, and imports no torch."""

from typing import Any

from orbis_ray.errors import StageError
from orbis_ray.evaluation import thresholds
from orbis_ray.evaluation.bounds import bounds_of, score_of
from orbis_ray.evaluation.metric_code import metrics_digest
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.store.entries import Output, Store
from orbis_ray.store.records import SCORED_KIND
from orbis_ray.training.evaluator import Evaluator
from orbis_ray.training.stored import StoredLabels, StoredTrial

NAME_IN_KEYS = "scoring.thresholds"


class ThresholdsStage(Stage):
    """The predictions of one checkpoint under fitted thresholds, as a scoring with a single evaluation.

    Those for validation are cross-fitted, so that its scores can rank the row beside others.
    """

    kind = SCORED_KIND
    is_rerun = True

    def __init__(self, source: Stage, select: str, objective: str) -> None:
        """`source` stores the predictions, and `select` picks their checkpoint. The thresholds serve `objective`."""
        self.source, self.select, self.objective = source.ref, select, objective
        self.needs = [source]
        self.label = f"thresholds for {source.label}"

    def inputs(self) -> dict[str, Any]:
        rules = {"select": self.select, "objective": self.objective}
        return {"predictions": str(self.source), **rules, "metrics": metrics_digest()}

    def code_roots(self) -> tuple[str, ...]:
        return (*super().code_roots(), thresholds.__name__)

    def run(self, store: Store, progress: Progress) -> Output:
        stored = StoredTrial.find(self.source, StoredLabels(store))
        if stored is None or (task := stored.task) is None:
            raise StageError(f"the predictions that {self.label} need are not in the store. Run the sweep again.")
        step = stored.chosen_step(self.select)
        answers = stored.answers(stored.position(step))
        val = answers["val"]
        if not val.predictions.is_complete:
            raise StageError("thresholds needs the probabilities of the classes, and this row gave only the classes")
        bounds = {
            each.metric: each.limit for each in bounds_of(self.objective) if each.metric in thresholds.BOUNDED_GAPS
        }
        score = score_of(self.objective).removeprefix("val_")
        fitted = thresholds.fit_thresholds(thresholds.log_odds(val.predictions), val.truth, bounds, score)

        predictions = {"val": val.predictions.answering(fitted.cross_fitted)}
        for split, each in answers.items():
            if split != "val" and each.labels.bias is not None:
                odds = thresholds.log_odds(each.predictions)
                predicted = thresholds.classes_by(fitted.thresholds, odds, each.labels.bias)
                predictions[split] = each.predictions.answering(predicted)
        evaluator = Evaluator(task, self.select)
        evaluator.add(step, {}, {split: {"": each} for split, each in predictions.items()})
        record = stored.stored
        output = evaluator.output(
            data=stored.layout,
            steps=record.steps,
            notes=record.notes | {"thresholds": thresholds.as_probabilities(fitted.thresholds).tolist()},
            seconds=record.seconds,
            environment=record.environment,
            fixed_select=True,
        )
        held_out = [split for split in task.labels if split != "train"]
        scoring = {"model": str(stored.entry.ref), "predicted": held_out, "positions": [0], "select": self.select}
        return Output(output.meta | scoring, output.files)

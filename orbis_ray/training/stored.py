"""Views of finished trials: any checkpoint rule and any metric, from what was stored and without training.

A record's curve holds the task's own metrics at every evaluation, so most views read nothing else. Predictions are read
for a plug-in's metric, for `val_inferred`, for a checkpoint's groups, and for verdicts.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, cached_property

import numpy as np

from orbis_ray.errors import StageError
from orbis_ray.evaluation.bounds import columns_of, score_of
from orbis_ray.evaluation.groups import Truth
from orbis_ray.evaluation.history import inference_rules, stored_predictions
from orbis_ray.evaluation.inferred import InferredAccuracy
from orbis_ray.evaluation.metric import METRICS, Answers
from orbis_ray.evaluation.metric_code import metrics_digest
from orbis_ray.evaluation.predictions import Predictions
from orbis_ray.evaluation.rules import (
    INFERRED,
    LAST,
    Point,
    best_point,
    can_rank,
    chosen_fields,
    column,
    inferred_truth,
    merit,
)
from orbis_ray.graph.lineage import is_outlived
from orbis_ray.models.weights import WEIGHTS_FILE
from orbis_ray.store.entries import Entry, Output, Ref, Store
from orbis_ray.store.hashing import array_digest
from orbis_ray.store.records import SCORED_KIND, SPLITS, TRIAL_KIND, GroupResult, Record, scored_on
from orbis_ray.training.evaluator import Evaluator, Histories, measured_curve
from orbis_ray.training.findings import Findings
from orbis_ray.training.task import TASKS, Task, stored_labels


class StoredLabels:
    """The tasks and inferred groups behind a store's trials, each read once however many trials share it."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.task, self.inferred = cache(self._task), cache(self._inferred)

    def _task(self, name: str, labels: str, classes: int, bias_values: int, positive: int) -> Task | None:
        ref = Ref(*labels.split("/"))
        if name not in TASKS or self.store.get(ref) is None:
            return None
        by_split = stored_labels(self.store, ref)
        for array in (array for each in by_split.values() for array in each.arrays().values()):
            array.flags.writeable = False  # every trial's metrics share them, a plug-in's too
        return TASKS[name](classes, bias_values, by_split, positive)

    def _inferred(self, task: Task, finder: str) -> Truth | None:
        entry = self.store.get(Ref(TRIAL_KIND, finder))
        if entry is None or "val" not in task.truths:
            return None
        return inferred_truth(task.truths["val"], Findings.load(entry, "val").conflicting)

    @staticmethod
    def identity(truth: Truth) -> str:
        """A digest that is equal for splits whose terms of test noise match one to one."""
        return array_digest(truth.labels.label.astype(np.int64)) + array_digest(truth.units)


class StoredTrial:
    """A finished or paused trial's entry, from which records are made under any rule and headline."""

    def __init__(self, entry: Entry, labels: StoredLabels, scoring: Entry | None = None) -> None:
        """With a `scoring` of the trial, its figures and test splits are those of that entry."""
        self.entry, self.scoring, self._labels = entry, scoring, labels
        meta = (scoring or entry).meta
        self.stored = Record.model_validate(meta)
        self.layout = meta.get("data", {})
        self._curve = [dict(point) for point in self.stored.curve]
        self._measured: set[tuple[str, int]] = set()
        self._is_outdated = meta.get("measured_by") != metrics_digest()
        """Whether other code computed the curve's metrics, which are then computed again from the predictions."""
        self._is_as_trained = scoring is None

    @classmethod
    def find(cls, ref: Ref, labels: StoredLabels) -> StoredTrial | None:
        """The trial at a reference to itself or to a scoring of it. None unless all of it is stored.

        The scoring of a model that `--rerun` has replaced counts as not stored.
        """
        entry = labels.store.get(ref)
        if entry is None or ref.kind != SCORED_KIND:
            return cls(entry, labels) if entry else None
        model = labels.store.get(Ref(*entry.meta["model"].split("/")))
        return cls(model, labels, entry) if model and not is_outlived(entry, model) else None

    @property
    def has_predictions(self) -> bool:
        """False for a trial that release 0.1.0 stored."""
        return any(name.startswith("predictions.") for name in self.entry.sizes)

    @cached_property
    def scored_on(self) -> str | None:
        """A digest of the test data and labels that its figures rest on."""
        return scored_on(self.layout) if self.layout else None

    @property
    def task(self) -> Task | None:
        """The task with its labels, unless they are gone or it is a plug-in's that is not loaded."""
        layout = self.layout
        if not layout:
            return None
        return self._labels.task(layout["task"], layout["labels"], *layout["counts"], layout.get("positive", 1))

    @cached_property
    def is_rule_fixed(self) -> bool:
        """Whether it started from a checkpoint that its rule chose, so that another rule means another trial."""
        before_the_flag = "fixed_select" not in self.entry.meta
        started_from = self.entry.key_inputs.get("earlier", {}).keys() & {"base", "teacher"}
        return self.stored.fixed_select or (before_the_flag and bool(started_from))

    def weights_file(self, step: int) -> str | None:
        """The file with the weights of that step, if they were kept."""
        kept = self.stored.weights or {WEIGHTS_FILE: self.stored.step}  # release 0.1.0 kept the chosen ones alone
        return next((name for name, kept_step in kept.items() if kept_step == step and name in self.entry.sizes), None)

    def record(
        self,
        select: str,
        headline: str,
        lower_is_better: Collection[str],
        shown: Sequence[str] = (),
        finder: str | None = None,
    ) -> Record | None:
        """The record under that rule, with the oracle by `headline` and also the metrics in `shown`.

        None if the rule's score cannot be had, or if it chooses a checkpoint that the test data was not scored on.
        """
        stored = self.stored
        self._bring_up_to_date()
        curve = self.curve([select, f"val_{headline}", *([INFERRED] if finder else [])], finder)
        at = best_point(curve, select, lower_is_better)
        for name in shown:
            self._measure(name, [at])
        if select != LAST and not can_rank(curve[at], select):
            return None
        is_as_stored = select == stored.select and headline == self.layout.get("headline", headline)
        if is_as_stored and self._is_as_trained and not finder and not self._measured:
            return stored
        curve = [point | measured for point, measured in zip(curve, self._curve, strict=True)]
        fields = chosen_fields(curve, select, headline, lower_is_better)
        if self.scoring and self.scoring.meta["predicted"]:
            if at not in self.scoring.meta["positions"]:
                return None
            # The best of the one or two checkpoints that were scored is no oracle.
            whole = set(curve[0]).intersection(*curve)
            whole = whole if column("test", headline) in whole else set()
            metrics = fields["metrics"].items()
            fields["metrics"] = {n: v for n, v in metrics if n in curve[at] or n.removeprefix("oracle_") in whole}
        return stored.model_copy(update=fields | {"curve": curve})

    def chosen_step(self, select: str, finder: str | None = None) -> int:
        """The step of the checkpoint that a rule chooses."""
        curve = self.curve([select], finder)
        return int(curve[best_point(curve, select, self.task.lower_is_better if self.task else ())]["step"])

    def groups(self, step: int) -> list[GroupResult]:
        """The test groups at that step. Release 0.1.0 stored those of its chosen step, in place of predictions."""
        if (task := self.task) and (answers := self.answers(self.position(step)).get("test")):
            return task.group_results(answers)
        stored = self.entry.meta.get("groups", []) if step == self.stored.step else []
        return [GroupResult.model_validate(group) for group in stored]

    def curve(self, columns: Collection[str], finder: str | None = None) -> list[Point]:
        """The curve, with these validation columns at every point if they can be had."""
        for name in {each for rule in columns for each in columns_of(rule)} - {LAST, INFERRED}:
            self._measure(name.removeprefix("val_"), range(len(self._curve)))
        task = self.task if INFERRED in columns and finder else None
        if task is None or (truth := self._labels.inferred(task, finder)) is None:
            return self._curve
        metric = InferredAccuracy()
        scores = (
            metric.value(Answers(truth, each)) for each in stored_predictions(self.entry, "val", "", task.classes)
        )
        curve = [dict(point) for point in self._curve]
        for point, score in zip(curve, scores, strict=False):
            point |= {} if score is None else {INFERRED: score}
        return curve

    def answers(self, at: int, inference: str = "") -> dict[str, Answers]:
        """Each split's answers at that position of the curve; empty if no predictions were stored."""
        return self._history(inference)(at) if self.has_predictions and self.task else {}

    def position(self, step: int) -> int:
        """The position of that step's evaluation in the curve."""
        return [point["step"] for point in self._curve].index(step)

    def noise(
        self, record: Record, name: str, orders: Mapping[str, np.ndarray]
    ) -> tuple[np.ndarray, float, str] | None:
        """`Metric.noise` and `resolution` for a record's column, and what identifies the inputs it was scored on.

        `orders` has, by split, the order in which to take its rows, if that is not the stored one.
        """
        if not self.has_predictions or (task := self.task) is None:
            return None
        plain, inference = name.removeprefix("oracle_"), name.partition(".")[2]
        if plain == name:
            at = self.position(record.step)
        else:
            at = max(at for at, point in enumerate(record.curve) if point.get(plain) == record.metrics[name])
        for split, stored in self.answers(at, inference).items():
            for metric in task.every_metric.values():
                if column(split, metric.name, inference) != plain:
                    continue
                answers = stored.take(orders[split]) if split in orders else stored
                if (noise := metric.noise(answers)) is not None:
                    return noise.astype(np.float32), metric.resolution(answers), self._labels.identity(answers.truth)
        return None

    def histories(self, splits: Iterable[str], classes: int) -> Histories:
        """The predictions that are stored for these splits."""
        found: Histories = {}
        for split in splits:
            is_later = self.scoring is not None and split in self.scoring.meta["predicted"]
            entry = self.scoring if self.scoring and is_later else self.entry
            positions = entry.meta.get("positions", range(len(self._curve)))
            for inference in inference_rules(entry, split):
                by_position = dict(zip(positions, stored_predictions(entry, split, inference, classes), strict=True))
                found.setdefault(split, {})[inference] = [by_position.get(at) for at in range(len(self._curve))]
        return found

    def _history(self, inference: str) -> Callable[[int], dict[str, Answers]]:
        """The answers at any position, for which each file is read once."""
        task = self.task
        assert task
        histories = self.histories(task.labels, task.classes)
        by_split = {split: by_rule[inference] for split, by_rule in histories.items() if inference in by_rule}
        return lambda at: task.answers({split: found for split, each in by_split.items() if (found := each[at])})

    def _bring_up_to_date(self) -> None:
        if self._is_outdated and self.has_predictions and (task := self.task):
            self._curve = measured_curve(task, self._curve, self.histories(task.labels, task.classes))
            self._is_outdated, self._is_as_trained, self._measured = False, False, set()

    def _measure(self, name: str, points: Sequence[int]) -> None:
        """Put a metric into the curve at these positions, unless training did."""
        is_stored = name not in METRICS and any(column(split, name) in self.stored.curve[-1] for split in SPLITS)
        is_stored &= not self._is_outdated
        points = [at for at in points if (name, at) not in self._measured]
        if is_stored or not points or not self.has_predictions or not self.task or name not in self.task.every_metric:
            return
        task, metric = self.task, self.task.every_metric[name]
        for inference in {"", *(each.partition(".")[2] for each in self._curve[-1] if each.startswith("test_"))}:
            history = self._history(inference)
            for at in points:
                for split, answers in history(at).items():
                    self._curve[at].pop(column(split, name, inference), None)
                    values = task.measure(answers, [metric]).values()
                    self._curve[at] |= {column(split, name, inference): value for value in values}
        self._measured.update((name, at) for at in points)


def validation_score(
    store: Store, ref: Ref, select: str, objective: str, finder: str | None = None, evaluations: int | None = None
) -> tuple[float, float, int]:
    """`objective` at the checkpoint that `select` chooses among a trial's first `evaluations`.

    Returns its value, the same turned so that higher is better, and the step of the last of those evaluations.
    """
    trial = StoredTrial(store[ref], StoredLabels(store))
    lower = trial.task.lower_is_better if trial.task else ()
    curve = trial.curve([select, objective], finder)[:evaluations]
    chosen = curve[best_point(curve, select, lower)]
    if not can_rank(chosen, objective):
        raise StageError(f"{objective} cannot be computed at step {chosen['step']:.0f} of this trial")
    return chosen[score_of(objective)], merit(chosen, objective, lower), int(curve[-1]["step"])


def outside_trial(trial: StoredTrial, predictions: Mapping[str, Predictions]) -> Output:
    """An entry for predictions that other code made, by split, on the data of a stored trial."""
    if trial.task is None:
        raise StageError(f"the labels of the trial {trial.entry.ref.key} are not in the store. Run its sweep again.")
    evaluator = Evaluator(trial.task, LAST)
    evaluator.add(0, {}, {split: {"": each} for split, each in predictions.items()})
    return evaluator.output(data=trial.layout, steps=0, notes={}, seconds=0.0, environment={}, fixed_select=True)

"""`subject_to` and `tradeoff`, checked against a sweep's data."""

from collections.abc import Sequence

from orbis_ray.errors import InputError
from orbis_ray.evaluation.bounds import Bound
from orbis_ray.evaluation.metric import METRICS
from orbis_ray.evaluation.rules import INFERRED, LAST
from orbis_ray.planning.labelled import LabelledData
from orbis_ray.spec.objectives import limits_of, tradeoff_of
from orbis_ray.spec.setup import Setup
from orbis_ray.spec.sweep_file import SweepFile


class Objectives:
    """What a sweep asks for beside its one score."""

    def __init__(self, file: SweepFile, datasets: Sequence[LabelledData]) -> None:
        """Raises InputError for a metric that some data set's validation split cannot give."""
        limits, self.tradeoff = limits_of(file), tradeoff_of(file)
        for key, metrics in (("subject_to", limits), ("tradeoff", self.tradeoff)):
            for data in datasets:
                for metric in metrics:
                    data.check_validation_metric(key, f"val_{metric}")
        lower_is_better = datasets[0].task.lower_is_better
        self.bounds = [Bound(metric, metric in lower_is_better, limit) for metric, limit in limits.items()]
        for bound in self.bounds:
            self.check_rule("subject_to", bound.column)
            if bound.is_upper and bound.limit < 0 and bound.metric.endswith("_gap"):
                raise file.single["subject_to"].refused(f"{bound.metric} is never below 0")
        self.metric = file.metric
        """The headline of the tables; None for each data set's own."""
        if not self.metric and self.tradeoff:
            self.metric = self.tradeoff[0]
        if not self.metric and self.bounds and all("overall" in data.metrics["val"] for data in datasets):
            self.metric = "overall"

    def check_rule(self, key: str, rule: str) -> None:
        """Refuse a score that cannot go with the bounds: every worker must be able to compute it from true labels."""
        if not self.bounds or rule == LAST:
            return
        if rule == INFERRED:
            raise InputError(f"{key}: {INFERRED} does without true labels, so it cannot go with subject_to")
        if rule.removeprefix("val_") in METRICS:
            raise InputError(f"{key}: {rule} is a plug-in's metric, and subject_to works with built-in ones only")


def check_thresholds(setup: Setup, data: LabelledData, rules: Sequence[str | None]) -> None:
    """Refuse `+thresholds` where they cannot be fitted or applied. `rules` are those that choose on validation."""
    task, name = data.task, setup.data.dataset
    unlabelled = [split for split in ("val", "test") if split not in task.labels or task.labels[split].bias is None]
    if task.multi_label or task.classes != 2:
        problem = f"thresholds needs two classes, and this {name} has {task.classes:,}"
    elif unlabelled:
        problem = f"thresholds needs true bias labels for the {unlabelled[0]} split, and this {name} has none"
    elif task.labels["val"].identities is not None:
        problem = f"thresholds needs each input to be in one group, and those of this {name} overlap"
    elif setup.spec.method.kind.fits_on_validation:
        problem = f"thresholds are fitted on validation, which {setup.spec.method.kind.name} has already trained on"
    elif INFERRED in rules:
        problem = f"thresholds reads true bias labels, so it has no use for {INFERRED}. Set select: val_overall"
    else:
        return
    raise InputError(f"method: {setup.method}: {problem}. Drop such cells with exclude.")

"""The labelled data sets of a sweep: read once each, and checked against what the cells ask of them."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from orbis_ray.data.dataset import DATASETS
from orbis_ray.data.finder import ImageFinder
from orbis_ray.data.images import Images, JoinedImages
from orbis_ray.errors import InputError, suggestion
from orbis_ray.openset.segments import distinct
from orbis_ray.spec.cells import Cell
from orbis_ray.spec.setup import DataChoice, Setup
from orbis_ray.store.digest_cache import look_up
from orbis_ray.store.hashing import array_digest
from orbis_ray.store.plans import DataSummary
from orbis_ray.store.records import CORE_METRICS
from orbis_ray.training.inputs import TrialData
from orbis_ray.training.task import TASKS

_METRICS_WITHOUT_BIAS_LABELS = ("val_overall", "val_balanced", "val_map", "last")


class LabelledData:
    def __init__(self, choice: DataChoice, finder: ImageFinder) -> None:
        self.choice = choice
        self.dataset = DATASETS[choice.dataset](choice.settings, choice.rho, finder)
        self.manifest = manifest = self.dataset.load()
        labels = {name: split.labels for name, split in manifest.splits.items()}
        self.task = TASKS[manifest.task](len(manifest.classes), len(manifest.bias_values), labels)
        self.train = manifest.splits["train"].images

    @cached_property
    def for_trials(self) -> TrialData:
        return TrialData(self.manifest, self.choice.settings.geometry)

    @cached_property
    def held_out(self) -> Images:
        return distinct(JoinedImages([split.images for name, split in self.manifest.splits.items() if name != "train"]))

    @cached_property
    def copies(self) -> list[tuple[str, str]]:
        """Training images with the held-out ones that they copy: byte for byte, until a screen has found more."""
        found, originals = look_up(self.train.digests, self.held_out.digests)
        pairs = zip(np.flatnonzero(found).tolist(), originals.tolist(), strict=True)
        return sorted((self.train.name(row), self.held_out.name(original)) for row, original in pairs)

    @cached_property
    def test_task(self) -> str:
        """Differs for data sets whose test figures answer different questions, such as two of CelebA's targets."""
        return array_digest(self.manifest.splits["test"].labels.label)

    @cached_property
    def memberships(self) -> np.ndarray:
        return self.task.memberships("train")

    @cached_property
    def metrics(self) -> dict[str, list[str]]:
        return {split: self.task.available_metrics(split) for split in ("val", "test")}

    def summary(self) -> DataSummary:
        splits = self.manifest.splits
        aligned = {name: split.labels.aligned for name, split in splits.items()}
        return DataSummary(
            dataset=self.choice.dataset,
            rho=self.choice.rho,
            classes=self.manifest.classes,
            bias_values=self.manifest.bias_values,
            counts={name: len(split) for name, split in splits.items()},
            conflicting={name: int((~flags).sum()) for name, flags in aligned.items() if flags is not None},
            headline=self.manifest.headline,
            also_shown=list(self.task.also_shown),
            lower_is_better=list(self.task.lower_is_better),
            missing_metrics=[f"{s}_{m}" for s, found in self.metrics.items() for m in CORE_METRICS if m not in found],
            notes=self.manifest.notes + [self._copies_note(*pair) for pair in self.copies[:1]],
        )

    def _copies_note(self, copy: str, original: str) -> str:
        return (
            f"Training images that look like copies of validation or test images: {len(self.copies):,}, such as "
            f"{copy} of {original}. They are trained on."
        )

    def check_needs(self, setup: Setup) -> None:
        """Refuse a cell that this data cannot serve."""
        name = self.choice.dataset
        for kind in (part.kind for part in setup.spec.parts):
            problem = None
            if self.task.multi_label and not kind.handles_multi_label:
                problem = f"{kind.name} needs one label per image, and this {name} is multi-label"
            for split in kind.needs_bias_labels:
                if split not in self.task.labels or self.task.labels[split].bias is None:
                    problem = f"{kind.name} needs bias labels for the {split} images, and this {name} has none"
            if problem:
                raise InputError(f"method: {setup.method}: {problem}. Drop such cells with exclude.")

    def check_validation_metric(self, key: str, value: str) -> None:
        accepted = [f"val_{metric}" for metric in self.metrics["val"]]
        if value not in accepted:
            reason = f"cannot give that. {suggestion(value, accepted)}" if accepted else "has no validation images."
            raise InputError(f"{key}: '{value}': this {self.choice.dataset} {reason}")


class LoadedDatasets(dict[DataChoice, LabelledData]):
    def __init__(self, finder: ImageFinder) -> None:
        self.finder = finder

    def __missing__(self, choice: DataChoice) -> LabelledData:
        return self.setdefault(choice, LabelledData(choice, self.finder))

    def auto_rules(self, cells: Sequence[Cell]) -> dict[DataChoice, str]:
        """One rule for all of a data set's cells, so that a curve over ρ never changes rule midway."""
        versions: dict[tuple[str, str | None], set[DataChoice]] = defaultdict(set)
        for choice in {cell.setup.data for cell in cells}:
            versions[choice.dataset, choice.settings.root].add(choice)
        rules: dict[DataChoice, str] = {}
        for choices in versions.values():
            metric, *others = {self[choice].task.auto_metric() for choice in choices}
            rules |= dict.fromkeys(choices, f"val_{metric}" if metric and not others else "last")
        return rules


def uses_bias_labels(rule: str) -> bool:
    return rule not in _METRICS_WITHOUT_BIAS_LABELS

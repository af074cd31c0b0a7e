"""The labelled data sets of a sweep: read once each, and checked against what the cells ask of them."""

import copy
from collections import Counter
from dataclasses import replace
from functools import cached_property

import numpy as np

from orbis_ray.copies.labelled import LeftOut, Screening
from orbis_ray.copies.open_set import LeftOutStage
from orbis_ray.data.dataset import DATASETS
from orbis_ray.data.images.collection import Images, JoinedImages
from orbis_ray.data.images.listing import ImageLister
from orbis_ray.data.inputs import Inputs
from orbis_ray.data.manifest import Manifest, Split
from orbis_ray.embedding.segments import distinct
from orbis_ray.errors import InputError, suggestion
from orbis_ray.evaluation.rules import LAST
from orbis_ray.models.backbone import Backbone
from orbis_ray.results.missing_groups import missing_group_notes
from orbis_ray.shortcuts.cues import named_cue
from orbis_ray.shortcuts.swaps import swapped
from orbis_ray.spec.setup import DataChoice, Setup, uses_stored_features
from orbis_ray.store.hashing import array_digest, value_digest
from orbis_ray.store.plans import DataSummary
from orbis_ray.store.records import CORE_METRICS
from orbis_ray.training.estimator import Estimator
from orbis_ray.training.inputs import TrialData
from orbis_ray.training.task import TASKS


class LabelledData:
    """One labelled data set of a sweep.

    Exact copies of held-out inputs are left out at once. Near copies and damaged images go when `Screens` has had the
    images decoded, which changes `manifest` and all that follows from it.
    """

    manifest: Manifest
    """What trials train on and are scored on."""

    def __init__(self, choice: DataChoice, finder: ImageLister) -> None:
        self.choice = choice
        self.dataset = DATASETS[choice.dataset](choice.settings, choice.rho, finder)
        self.read = self.dataset.load()
        """The data set with nothing left out."""
        self.kind = self.read.splits["train"].inputs.kind
        self.geometry = choice.settings.geometry
        self.notes: list[str] = []
        """What planning has to say, beside the reader's notes."""
        self._trial_data: dict[Backbone | None, TrialData] = {}
        self._left_out = LeftOut(self.read, Screening.of_empty_files(self.read), choice.settings.keep_copies)
        self._adopt(self._left_out.remainder())

    def leave_out(self, findings: Screening | None) -> None:
        """Act on what decoding has shown or, with None, go on without it, as a dry run does."""
        settings = self.choice.settings
        if findings is None:
            self.notes.append("The images have yet to be decoded. Near copies and damaged files show when they are.")
        elif findings.near_copies or findings.unreadable:
            self._left_out = LeftOut(self.read, findings, settings.keep_copies)
        if settings.unreadable == "stop":
            self._left_out.refuse_unreadable()
        if findings and (findings.near_copies or findings.unreadable):
            self._adopt(self._left_out.remainder())
        if findings and findings.levels:
            levels = [findings.levels[digest] for digest in self.train.digests.tolist() if digest in findings.levels]
            self.geometry, self._trial_data = settings.geometry.scaled_for(np.reshape(levels, (-1, 3))), {}

    def split_again(self, findings: Screening) -> bool:
        """Where the splits were drawn here, keep near copies in one of them. Returns whether any were apart."""
        if self.read.unsplit is None or (groups := findings.groups(self.read)) is None:
            return False
        self.read = self.dataset.load(groups)
        vars(self).pop("held_out", None)
        return True

    def without_cues(self, names: tuple[str, ...]) -> "LabelledData":
        """This data set with these cues of each training input taken from one of a random class."""
        if names and names not in self._without_cues:
            cues = [named_cue(name, self.manifest) for name in names]
            train = swapped(self.manifest.splits["train"], cues, "any", self.geometry)
            self._without_cues[names] = self.with_splits({"train": train})
        return self._without_cues[names] if names else self

    def with_test_split(self, name: str, split: Split) -> "LabelledData":
        """This data set with one more test split, which no screen has seen. What is trained on stays as it is."""
        return self.with_splits({name: split})

    def with_splits(self, splits: dict[str, Split]) -> "LabelledData":
        """This data set with these splits added, or in place of those with their names."""
        changed = copy.copy(self)
        changed._adopt(replace(self.manifest, splits=self.manifest.splits | splits))
        return changed

    def _adopt(self, manifest: Manifest) -> None:
        self.manifest, self._trial_data = manifest, {}
        self._without_cues: dict[tuple[str, ...], LabelledData] = {}
        labels = {name: split.labels for name, split in manifest.splits.items()}
        self.task = TASKS[manifest.task](len(manifest.classes), len(manifest.bias_values), labels, manifest.positive)
        for name in ("memberships", "metrics", "listing", "digests", "test_digests", "group_digests", "side_digests"):
            vars(self).pop(name, None)

    @property
    def train(self) -> Inputs:
        """The training inputs."""
        return self.manifest.splits["train"].inputs

    def trial_data(self, backbone: Backbone | None) -> TrialData:
        """The data as workers read it. Only texts depend on the backbone."""
        key = backbone if self.kind == "text" else None
        if key not in self._trial_data:
            self._trial_data[key] = TrialData(self.manifest, self.geometry, key)
        return self._trial_data[key]

    @cached_property
    def held_out(self) -> Images:
        """The validation and test images, each once and sorted by digest."""
        return distinct(
            JoinedImages([split.as_images() for name, split in self.read.splits.items() if name != "train"])
        )

    @cached_property
    def listing(self) -> LeftOutStage | None:
        """The stage that lists what is left out, if anything is."""
        name, left_out = self._left_out.name, self._left_out
        skipped = sorted((name(place), reason) for place, reason in left_out.unreadable.items())
        leaked = sorted((name(place), name(original)) for place, original in left_out.copies.items())
        return LeftOutStage(skipped, leaked) if left_out else None

    @cached_property
    def test_digests(self) -> list[str]:
        """Digests of the labelled test examples: one as the models see them, and one whatever they see of them."""
        return self._test_digests_with(self.manifest.splits["test"].labels.label)

    @cached_property
    def group_digests(self) -> list[str]:
        """Such digests of the test examples with their bias values. Empty if they have none."""
        labels = self.manifest.splits["test"].labels
        return [] if labels.bias is None else self._test_digests_with(np.column_stack([labels.label, labels.bias]))

    @cached_property
    def side_digests(self) -> list[str]:
        """Such digests of the test examples with their bias values and sides. Empty if they lack either."""
        labels = self.manifest.splits["test"].labels
        if labels.bias is None or labels.aligned is None:
            return []
        return self._test_digests_with(np.column_stack([labels.label, labels.bias, labels.aligned]))

    def _test_digests_with(self, labels: np.ndarray) -> list[str]:
        inputs = self.manifest.splits["test"].inputs
        return sorted({unordered_digest(digests, labels) for digests in (inputs.digests, inputs.example_digests)})

    @cached_property
    def digests(self) -> dict[str, str]:
        """By split: a digest of its inputs and of all its labels."""
        return {
            name: value_digest([split.inputs.digest, *map(array_digest, split.labels.arrays().values())])
            for name, split in self.manifest.splits.items()
        }

    @cached_property
    def memberships(self) -> np.ndarray:
        """Whether each training input has each class: boolean [rows, classes]."""
        return self.task.memberships("train")

    @cached_property
    def metrics(self) -> dict[str, list[str]]:
        """The names of the metrics that validation and test can give."""
        return {split: self.task.available_metrics(split) for split in ("val", "test")}

    def summary(self) -> DataSummary:
        """What the plan stores about this data set."""
        manifest, auto_metric = self.manifest, self._auto_metric()
        labels = {name: split.labels for name, split in manifest.splits.items()}
        unknown = {name: int((~each.known).sum()) for name, each in labels.items() if each.bias is not None}
        summary = DataSummary(
            dataset=self.choice.dataset,
            rho=self.choice.rho,
            classes=manifest.classes,
            positive=manifest.positive,
            bias_values=manifest.bias_values,
            counts={name: len(each) for name, each in labels.items()},
            conflicting={n: int(each.conflicting.sum()) for n, each in labels.items() if each.conflicting is not None},
            headline=manifest.headline,
            also_shown=list(self.task.also_shown),
            lower_is_better=list(self.task.lower_is_better),
            missing_metrics=[f"{s}_{m}" for s, found in self.metrics.items() for m in CORE_METRICS if m not in found],
            notes=[*manifest.notes, *self._left_out_notes(), *dict.fromkeys(self.notes)],
            copies=Counter(place.split for place in self._left_out.copies),
            unreadable=Counter(place.split for place in self._left_out.unreadable),
            screen=self.listing.ref.key if self.listing else None,
            unknown_bias={name: count for name, count in unknown.items() if count},
            biases=manifest.biases,
            identities=manifest.identities,
            encoding=manifest.encoding or {},
            test_task=array_digest(labels["test"].label),
            test_digests=self.test_digests,
            group_digests=self.group_digests,
            side_digests=self.side_digests,
            group_metrics=list(filter(self.task.uses_bias_labels, self.metrics["test"])),
            digests=self.digests,
            auto_select=f"val_{auto_metric}" if auto_metric else LAST,
        )
        summary.notes += missing_group_notes(self.task, summary)
        return summary

    def _auto_metric(self) -> str | None:
        """The metric of `select: auto`: a benchmark's published one, if validation shows its bias labels."""
        val = self.task.labels.get("val")
        if self.dataset.chosen_by and val is not None and val.bias is not None:
            return self.dataset.chosen_by
        return self.task.auto_metric()

    def _left_out_notes(self) -> list[str]:
        def by_split(places: dict) -> str:
            return " and ".join(f"{count:,} from {name}" for name, count in Counter(p.split for p in places).items())

        noun, notes = self.manifest.noun, []
        if self.listing and self.listing.leaked:
            leaked, original = self.listing.leaked[0]
            counts = by_split(self._left_out.copies)
            notes.append(f"Left out as copies of held-out {noun}: {counts}, such as {leaked} of {original}.")
        if self.listing and self.listing.skipped:
            notes.append(
                f"Left out as unreadable: {by_split(self._left_out.unreadable)}, such as {self.listing.skipped[0][0]}."
            )
        if self.choice.settings.keep_copies:
            notes.append(f"data.keep_copies is set, so any copies of held-out {noun} are trained and validated on.")
        return notes

    def check_needs(self, setup: Setup) -> None:
        """Refuse a cell that this data cannot serve."""
        name, spec = self.choice.dataset, setup.spec
        if setup.without_cues and self.task.multi_label:
            raise InputError(f"without_cues needs one label per image, and this {name} is multi-label")
        for cue in () if setup.waits_for_shortcuts else setup.without_cues:
            named_cue(cue, self.manifest)
        is_estimator, on_features = issubclass(spec.method.kind, Estimator), uses_stored_features(setup)
        if (not is_estimator or spec.finder or on_features) and (refusal := spec.backbone.refusal(self.kind)):
            raise InputError(f"model: {refusal}.")
        problem = spec.input_refusal("vector" if is_estimator and on_features else self.kind)
        if problem and is_estimator and spec.takes_stored_features:
            problem += ". For their features, name a pretrained model, with train.freeze: backbone"
        if not problem and self.kind != "image" and (setup.pool or setup.encoder):
            problem = f"open sets and their encoders are of images, and this data has {self.kind}s"
        for part in filter(None, (*spec.parts, spec.finder)):
            kind, is_inferred = part.kind, spec.finder is not None and part is not spec.finder
            if self.task.multi_label and not kind.handles_multi_label:
                problem = f"{kind.name} needs one label per image, and this {name} is multi-label"
            for split in kind.needs_bias_labels:
                if split not in self.task.labels or (self.task.labels[split].bias is None and not is_inferred):
                    needed = f"{split} " if is_inferred else f"bias labels for the {split} "
                    problem = f"{kind.name} needs {needed}{self.manifest.noun}, and this {name} has none"
        if problem:
            raise InputError(f"method: {setup.method}: {problem}. Drop such cells with exclude.")
        if not spec.finder:
            self.notes += filter(None, (part.kind.caution(part.settings, self.task) for part in spec.parts))

    def check_validation_metric(self, key: str, value: str) -> None:
        """Refuse the setting `key` if it names a metric that validation cannot give."""
        accepted = [f"val_{metric}" for metric in self.metrics["val"]]
        if value not in accepted:
            lacks = f"has no validation {self.manifest.noun}."
            reason = f"cannot give that. {suggestion(value, accepted)}" if accepted else lacks
            raise InputError(f"{key}: '{value}': this {self.choice.dataset} {reason}")


def unordered_digest(inputs: np.ndarray, label: np.ndarray) -> str:
    """A digest of [N] digests of inputs, each with its class or classes, that no order of the rows changes."""
    words = np.ascontiguousarray(inputs).view("<i8").reshape(len(inputs), -1)
    rows = np.column_stack([words, label.astype("<i8")])
    return array_digest(rows[np.lexsort(rows.T)])


class LoadedDatasets(dict[DataChoice, LabelledData]):
    """The data sets of a sweep, each read when it is first asked for."""

    def __init__(self, finder: ImageLister) -> None:
        self.finder = finder

    def __missing__(self, choice: DataChoice) -> LabelledData:
        return self.setdefault(choice, LabelledData(choice, self.finder))

"""Planning the scoring of a finished sweep's models on new data, as one more test split."""

import copy
from collections.abc import Callable, Sequence

import numpy as np

from orbis_ray.data.manifest import SPLIT_NAMES, Manifest, Split
from orbis_ray.data.tables.new_rows import with_copies_judged
from orbis_ray.errors import InputError, StageError, describe
from orbis_ray.graph.promises import all_of
from orbis_ray.graph.resources import ResourceSettings
from orbis_ray.planning.forecast import key_changes
from orbis_ray.planning.labelled import LabelledData, unordered_digest
from orbis_ray.planning.planner import Planner
from orbis_ray.planning.stored_rows import StoredRows
from orbis_ray.shortcuts.previews import PreviewStage, split_subject
from orbis_ray.store.entries import Ref
from orbis_ray.store.hashing import value_digest
from orbis_ray.store.plans import Plan, PlannedRow
from orbis_ray.store.records import TRIAL_KIND
from orbis_ray.training.fitting import FitStage

ReadNew = Callable[[LabelledData], tuple[Split, list[str]]]
"""Gives the new data in the terms of a data set that was trained on, with notes on how it was read."""
_PLAIN_METRIC = "balanced"
"""The headline of new data that lacks what the sweep's own needs, such as bias labels."""


class Evaluation:
    """Scores some rows of a stored plan on new data. `plan` becomes that of a sweep with the further split `name`."""

    def __init__(self, planner: Planner, plan: Plan, stored: StoredRows, name: str, read: ReadNew) -> None:
        self._planner, self._stored, self._name, self._read = planner, stored, name, read
        self.plan = copy.deepcopy(plan)
        self.trained = 0
        """The trials that had to train again, because the weights that their rows stand for were not kept."""
        self.fitted_again = 0
        """The trials of commands, and of estimators that save nothing, that had to run once more."""
        self.notes: list[str] = []
        """How the new data was read, and what was left out of it."""
        self._metrics: list[list[str]] = []
        """For each data set, the metrics that the new split can give."""

    async def run(self, rows: Sequence[int]) -> "Evaluation":
        """Score the rows at these positions of the plan."""
        plan, tasks = self.plan, self._planner.builder.tasks
        await all_of(tasks.start(self._score(plan.rows[at])) for at in rows)
        headlines = {plan.metric or plan.data[plan.cells[plan.rows[at].cell].data].headline for at in rows}
        wanted = [*(headlines if len(headlines) == 1 else ()), _PLAIN_METRIC, *self._metrics[0]]
        metric = next(name for name in wanted if all(name in available for available in self._metrics))
        plan.name, plan.metric = f"{plan.name}-{self._name}", f"{self._name}_{metric}"
        plan.entries = sorted({*plan.entries, *map(str, self._planner.builder.named)})
        return self

    async def _score(self, row: PlannedRow) -> None:
        planner, place = self._planner, self.plan.cells[row.cell].data
        trial = self._stored.trial(planner, row)
        stage = await planner.trials.stage(trial)
        if stage.ref.key != row.key or not planner.builder.is_stored(stage):
            changes = key_changes(planner.builder.store[Ref(TRIAL_KIND, str(row.key))].key_inputs, stage.key_inputs)
            cause = "; ".join(changes[:3]) or "a stage that it builds on was made again"
            raise InputError(
                f"what {trial.setup.method} rests on has changed since it ran in {self.plan.name} ({cause}). "
                "Run the sweep again, which trains only what has changed."
            )
        setup = trial.setup
        extended = planner.builder.tasks.once(
            (Evaluation, place), lambda: self._extended(planner.datasets[setup.data], place, setup.resources)
        )
        data = await planner.trials.data(setup, await extended)
        try:
            await planner.trials.score(trial, stage.with_data(data))
        except StageError as error:
            row.error = describe(error)
        row.scoring, row.scored_on = trial.scoring and trial.scoring.key, data.scored_on
        row.reused = not trial.trained
        self.trained += trial.trained
        if isinstance(stage, FitStage) and stage.is_fitted_to_predict and trial.scoring in planner.builder.tally.made:
            self.fitted_again += 1

    async def _extended(self, data: LabelledData, place: int, resources: ResourceSettings) -> LabelledData:
        """The data set with the new split, of which copies of what was trained or validated on are left out."""
        if self._name in data.manifest.splits:
            raise InputError(f"--name: the data already has a split '{self._name}'")
        if self._name in SPLIT_NAMES:
            raise InputError(f"--name: the new data is a further test split, and cannot be called '{self._name}'")
        new, notes = self._read(data)
        kept, left_out = await self._without_seen(data, new, resources)
        extended = data.with_test_split(self._name, kept)
        self._metrics.append(extended.task.available_metrics(self._name))
        summary, now = self.plan.data[place], extended.summary()
        summary.counts, summary.conflicting, summary.unknown_bias = now.counts, now.conflicting, now.unknown_bias
        # Rows are compared on the new split, so a joined report must see the same examples there too.
        examples = unordered_digest(kept.inputs.digests, kept.labels.label)
        summary.test_digests = [value_digest([each, examples]) for each in now.test_digests]
        if left_out:
            summary.copies = summary.copies | {self._name: len(left_out)}
            notes.append(
                f"Left out of {self._name} as copies of training or validation {data.manifest.noun}: "
                f"{len(left_out):,} of {len(new):,}, such as {left_out[0]}."
            )
        summary.notes = [*summary.notes, *notes]
        self.notes += notes
        names = PreviewStage(kept.inputs, None, np.arange(0), data.geometry)
        await self._planner.builder.build(names, resources)
        self.plan.previews[split_subject(place, self._name)] = names.ref.key
        return extended

    async def _without_seen(
        self, data: LabelledData, new: Split, resources: ResourceSettings
    ) -> tuple[Split, list[str]]:
        """The new inputs that the models have not seen, and a line about each of the others."""
        # The screen leaves out of `train` what copies another split, so the new data stands in that place.
        splits = {"train": new, "test": data.manifest.splits["train"]}
        if "val" in data.manifest.splits:
            splits["val"] = data.manifest.splits["val"]
        if data.kind == "vector":
            splits = with_copies_judged(splits)
        found = await self._planner.pools.screens.left_out(
            Manifest(data.manifest.classes, splits, ""), data.choice.settings.keep_copies, resources
        )
        if data.choice.settings.unreadable == "stop":
            found.refuse_unreadable()
        copies = {place: original for place, original in found.copies.items() if place.split == "train"}
        dropped = [place.row for place in (*copies, *found.unreadable) if place.split == "train"]
        lines = [f"{found.name(place)} of {found.name(original)}" for place, original in copies.items()]
        if len(dropped) == len(new):
            raise InputError(f"all of the new {data.manifest.noun} are unreadable, or copy what was trained on")
        return new.take(np.setdiff1d(np.arange(len(new)), dropped)), lines

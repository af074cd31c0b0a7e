"""Planning the scoring of a finished sweep's models on new data, as one more test split."""

import copy
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from orbis_ray.data.manifest import SPLIT_NAMES, Manifest, Split
from orbis_ray.data.tables.new_rows import with_copies_judged
from orbis_ray.errors import InputError, StageError, describe
from orbis_ray.graph.promises import Promise, all_of
from orbis_ray.planning.forecast import key_changes
from orbis_ray.planning.labelled import LabelledData, unordered_digest
from orbis_ray.planning.planner import Planner
from orbis_ray.planning.stored_rows import StoredRows
from orbis_ray.results.comparability import number_test_sets
from orbis_ray.shortcuts.previews import PreviewStage, split_subject
from orbis_ray.spec.setup import Setup
from orbis_ray.store.entries import Ref
from orbis_ray.store.hashing import value_digest
from orbis_ray.store.plans import Plan, PlannedRow
from orbis_ray.store.records import TRIAL_KIND
from orbis_ray.training.fitting import FitStage

ReadNew = Callable[[LabelledData], tuple[Split, list[str]]]
"""Gives the new data in the terms of a data set that was trained on, with notes on how it was read."""
_PLAIN_METRIC = "balanced"
"""The headline of new data that lacks what the sweep's own needs, such as bias labels."""


class _Screened(NamedTuple):
    """The new data as one data set reads it, and the rows of it that the models of that data set must not be asked."""

    new: Split
    notes: list[str]
    copies: dict[int, str]
    """By row: a line about the training or validation input that it copies."""
    unreadable: list[int]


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
        self._setups: dict[int, Setup] = {}
        """By the place of each data set that is scored: the setup of one of its rows."""
        self._test_sets = list(zip((data.dataset for data in plan.data), number_test_sets(plan.data), strict=True))

    async def run(self, rows: Sequence[int]) -> "Evaluation":
        """Score the rows at these positions of the plan."""
        plan, tasks = self.plan, self._planner.builder.tasks
        for row in (plan.rows[at] for at in rows):
            self._setups.setdefault(plan.cells[row.cell].data, self._stored.trial(self._planner, row).setup)
        await all_of(tasks.start(self._score(plan.rows[at])) for at in rows)
        headlines = {plan.metric or plan.data[plan.cells[plan.rows[at].cell].data].headline for at in rows}
        wanted = [*(headlines if len(headlines) == 1 else ()), _PLAIN_METRIC, *self._metrics[0]]
        metric = next(name for name in wanted if all(name in available for available in self._metrics))
        plan.name, plan.metric = f"{plan.name}-{self._name}", f"{self._name}_{metric}"
        for data in plan.data:
            data.new_split = self._name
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
        extended = planner.builder.tasks.once((Evaluation, place), lambda: self._extended(place))
        data = await planner.trials.data(trial.setup, await extended)
        try:
            await planner.trials.score(trial, stage.with_data(data))
        except StageError as error:
            row.error = describe(error)
        row.scoring, row.scored_on = trial.scoring and trial.scoring.key, data.scored_on
        row.reused = not trial.trained
        self.trained += trial.trained
        if isinstance(stage, FitStage) and stage.is_fitted_to_predict and trial.scoring in planner.builder.tally.made:
            self.fitted_again += 1

    async def _extended(self, place: int) -> LabelledData:
        """The data set with the new split, of which copies of what was trained or validated on are left out.

        Data sets whose rows are compared, such as those of a table with and without a column, all keep the same inputs.
        """
        setup = self._setups[place]
        data = self._planner.datasets[setup.data]
        if self._name in data.manifest.splits:
            raise InputError(f"--name: the data already has a split '{self._name}'")
        if self._name in SPLIT_NAMES:
            raise InputError(f"--name: the new data is a further test split, and cannot be called '{self._name}'")
        own = await self._screened(place)
        new, notes = own.new, list(own.notes)
        rivals = [other for other in self._setups if self._test_sets[other] == self._test_sets[place]]
        readings = await all_of(map(self._screened, rivals))
        readings = [each for each in readings if np.array_equal(each.new.labels.label, new.labels.label)]
        left_out = {row: line for each in readings for row, line in each.copies.items()}
        dropped = [*left_out, *(row for each in readings for row in each.unreadable)]
        rows = np.setdiff1d(np.arange(len(new)), dropped)
        if not len(rows):
            raise InputError(f"all of the new {data.manifest.noun} are unreadable, or copy what was trained on")
        kept = new.take(rows)
        extended = data.with_test_split(self._name, kept)
        self._metrics.append(extended.task.available_metrics(self._name))
        summary, now = self.plan.data[place], extended.summary()
        summary.counts, summary.conflicting, summary.unknown_bias = now.counts, now.conflicting, now.unknown_bias
        # Rows are compared on the new split, so a joined report must see the same examples there too.
        examples = {unordered_digest(each.new.inputs.digests[rows], kept.labels.label) for each in readings}
        summary.test_digests = [value_digest([old, added]) for old in now.test_digests for added in sorted(examples)]
        if left_out:
            summary.copies = summary.copies | {self._name: len(left_out)}
            notes.append(
                f"Left out of {self._name} as copies of training or validation {data.manifest.noun}: "
                f"{len(left_out):,} of {len(new):,}, such as {left_out[min(left_out)]}."
            )
        summary.notes = [*summary.notes, *notes]
        self.notes += notes
        names = PreviewStage(kept.inputs, None, np.arange(0), data.geometry)
        await self._planner.builder.build(names, setup.resources)
        self.plan.previews[split_subject(place, self._name)] = names.ref.key
        return extended

    def _screened(self, place: int) -> Promise[_Screened]:
        return self._planner.builder.tasks.once((_Screened, place), lambda: self._screen(self._setups[place]))

    async def _screen(self, setup: Setup) -> _Screened:
        """Read the new data for one data set, and find the inputs that its models have seen."""
        data = self._planner.datasets[setup.data]
        new, notes = self._read(data)
        # The screen leaves out of `train` what copies another split, so the new data stands in that place.
        splits = {"train": new, "test": data.manifest.splits["train"]}
        if "val" in data.manifest.splits:
            splits["val"] = data.manifest.splits["val"]
        if data.kind == "vector":
            splits = with_copies_judged(splits)
        found = await self._planner.pools.screens.left_out(
            Manifest(data.manifest.classes, splits, ""), data.choice.settings.keep_copies, setup.resources
        )
        if data.choice.settings.unreadable == "stop":
            found.refuse_unreadable()
        copies = {
            place.row: f"{found.name(place)} of {found.name(original)}"
            for place, original in found.copies.items()
            if place.split == "train"
        }
        return _Screened(new, notes, copies, [place.row for place in found.unreadable if place.split == "train"])

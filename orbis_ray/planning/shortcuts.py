"""Planning the test for shortcuts: cue strengths, stored models on swapped cues, and a model without a cue."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from orbis_ray.data.manifest import Split
from orbis_ray.data.own_data import OwnData
from orbis_ray.errors import StageError
from orbis_ray.evaluation.metric import Answers
from orbis_ray.graph.builder import Builder
from orbis_ray.graph.promises import Promise, all_of
from orbis_ray.graph.resources import ResourceSettings
from orbis_ray.planning.labelled import LabelledData, LoadedDatasets
from orbis_ray.planning.rows import PlannedRows
from orbis_ray.planning.screens import Screens
from orbis_ray.planning.trials import PlannedTrial, Trials
from orbis_ray.results.cells import grouped
from orbis_ray.results.rows import Results
from orbis_ray.results.summary import summarise
from orbis_ray.scoring.thresholds import ThresholdsStage
from orbis_ray.shortcuts import conclusions
from orbis_ray.shortcuts.cues import named_cue
from orbis_ray.shortcuts.strengths import StrengthsStage
from orbis_ray.shortcuts.swaps import BROKEN, ExamplesStage, sampled, swapped, swapped_name
from orbis_ray.spec.cell import Cell
from orbis_ray.spec.setup import DataChoice, Setup
from orbis_ray.store.cues import CueTest
from orbis_ray.store.entries import Ref
from orbis_ray.training.estimator import Estimator
from orbis_ray.training.stored import StoredLabels, StoredTrial

TESTED_BY_DEFAULT = (OwnData,)
"""A benchmark's bias is known, so it is tested only if the sweep asks."""
_REFERENCE_SEEDS = 3
_MOST_VECTORS = 2000
_SHARE_OF_TRAINING, _FEWEST, _MOST = 1 / 8, 128, 1000
"""How many held-out images or texts a strong cue is swapped in. Each costs a pass through the backbone."""


class _Scored(NamedTuple):
    """A stored model on some splits with swapped cues."""

    ref: Ref
    answers: dict[str, Answers]


class PlannedShortcuts:
    """Tests each data set of a sweep for shortcuts, and has the models of the summary's lines scored on what it finds.

    The conclusions rest on the first seeds of one reference row, which is the baseline if there is one.
    """

    def __init__(
        self,
        builder: Builder,
        datasets: LoadedDatasets,
        screens: Screens,
        trials: Trials,
        cells: Sequence[PlannedRows],
        baseline: str | None,
        winning_setup: Callable[[PlannedRows], Awaitable[Setup]],
    ) -> None:
        self._builder, self._datasets, self._screens, self._trials = builder, datasets, screens, trials
        self._cells, self._baseline, self._winning_setup = cells, baseline, winning_setup
        self._labels = StoredLabels(builder.store)
        by_data = grouped(cells, lambda rows: rows.cell.setup.data)
        self._tested = {choice: same for choice, same in by_data.items() if self._is_wanted(choice, same)}
        self.tests: dict[DataChoice, CueTest] = {}
        """The tests that have come to their conclusions."""

    def _is_wanted(self, choice: DataChoice, cells: Sequence[PlannedRows]) -> bool:
        data, setups = self._datasets[choice], [rows.cell.setup for rows in cells]
        if data.task.multi_label:
            return False
        if any(_waits(rows.cell) for rows in cells):
            return True
        is_own = isinstance(data.dataset, TESTED_BY_DEFAULT)
        return any(setup.tests_shortcuts or (is_own and setup.tests_shortcuts is None) for setup in setups)

    async def found(self, choice: DataChoice) -> list[str]:
        """The names of a data set's shortcuts, which `without_cues: auto` stands for."""
        return (await self._test(choice)).shortcuts if choice in self._tested else []

    async def run(self, training: Sequence[Promise], results: Callable[[], Results]) -> None:
        """Test each data set and, once all `training` has ended, score the summary's lines."""
        if not self._tested:
            return
        for test in [*map(self._test, self._tested), *training]:
            with suppress(StageError):
                await test
        if not any(test.reference for test in self.tests.values()):
            return
        lines = dict.fromkeys(self._cells[line.cell.position] for line in summarise(results()).lines)
        trials = [trial for rows in lines for trial in rows.trials if trial.setup.data in self.tests]
        await all_of(self._builder.tasks.start(self._score_row(trial)) for trial in trials)

    def _test(self, choice: DataChoice) -> Promise[CueTest]:
        return self._builder.tasks.once((CueTest, choice), lambda: self._concluded(choice))

    async def _concluded(self, choice: DataChoice) -> CueTest:
        data, resources = self._datasets[choice], self._tested[choice][0].cell.setup.resources
        await self._screens.screened(data, resources)
        strengths = StrengthsStage(data.manifest, data.geometry)
        await self._builder.build(strengths, resources)
        test = CueTest.model_validate(self._builder.store[strengths.ref].meta)
        classes = conclusions.judged_classes(data.manifest)
        places = conclusions.probed(test.findings) if len(classes) > 1 else []
        reference = await self._reference(choice) if places else []
        if reference:
            test.reference = reference[0].label.rpartition(", seed")[0]
            models = await self._answers(reference, await self._with_swaps(data, test, resources))
            for place in places:
                test.findings[place].reliance = conclusions.reliance(models, place)
        for finding in test.findings:
            obstacle = conclusions.obstacle_before_training(finding)
            if not obstacle:
                models = await self._without([*test.shortcuts, finding.name], reference)
                if models:
                    finding.without = conclusions.accuracy([each[BROKEN["val"]] for each in models], classes)
                obstacle = conclusions.obstacle_after_training(finding, len(classes))
            conclusions.conclude(finding, obstacle)
        self.tests[choice] = test
        return test

    async def _reference(self, choice: DataChoice) -> list[PlannedTrial]:
        """The trained first seeds of the baseline, or else of the first row, at the settings that learn best."""

        def precedence(rows: PlannedRows) -> tuple[bool, bool, bool]:
            setup = rows.cell.setup
            is_baseline = self._baseline in (rows.cell.variant, setup.method)
            return bool(setup.without_cues), setup.has_thresholds, not is_baseline

        usable = sorted((rows for rows in self._tested[choice] if _may_score(rows.cell.setup)), key=precedence)
        for series in grouped(usable, lambda rows: (rows.cell.variant, rows.cell.setup.method)).values():
            started = [self._builder.tasks.start(self._first_seeds(rows)) for rows in series]
            if trained := [trials for trials in await all_of(started) if trials]:
                return max(trained, key=self._validation_accuracy) if len(trained) > 1 else trained[0]
        return []

    async def _first_seeds(self, rows: PlannedRows) -> list[PlannedTrial]:
        """A cell's first trials with every cue left in, as far as they train."""
        try:
            # The tuning of a row without the shortcuts waits for this test, which so cannot wait for it.
            setup = rows.cell.setup if _waits(rows.cell) else await self._winning_setup(rows)
        except StageError:
            return []
        seeds = [trial.seed for trial in rows.trials[:_REFERENCE_SEEDS]]
        setup = setup.without([]) if setup.waits_for_shortcuts else setup
        return await self._trained([PlannedTrial(setup, rows.select, seed, rows.cell) for seed in seeds])

    async def _trained(self, trials: Sequence[PlannedTrial]) -> list[PlannedTrial]:
        for trial in trials:
            trial.is_row = False
        stages = await all_of(self._builder.tasks.start(self._trials.run(trial)) for trial in trials)
        return [trial for trial, stage in zip(trials, stages, strict=True) if stage]

    def _validation_accuracy(self, trials: Sequence[PlannedTrial]) -> float:
        answers = []
        for trial in trials:
            stored, step = self._stored(trial)
            answers.append(stored.answers(stored.position(step))["val"])
        classes = conclusions.judged_classes(self._datasets[trials[0].setup.data].manifest)
        return conclusions.accuracy(answers, classes).mean

    def _stored(self, trial: PlannedTrial) -> tuple[StoredTrial, int]:
        """A trained trial, and the step that its checkpoint rule chooses."""
        assert trial.stage
        stored = StoredTrial(self._builder.store[trial.stage.ref], self._labels)
        return stored, stored.chosen_step(trial.select, trial.stage.finder.key if trial.stage.finder else None)

    async def _without(self, cues: list[str], reference: Sequence[PlannedTrial]) -> list[dict[str, Answers]]:
        """The answers of the reference when it is trained, and scored, with these cues broken. It may have none."""
        first = reference[0]
        setup, kind = first.setup, first.setup.spec.method.kind
        has_own_row = any(_waits(rows.cell) for rows in self._tested[setup.data])
        # An upgrade must train nothing unasked. Earlier releases did not note what measured a trial.
        is_of_earlier_release = "measured_by" not in self._stored(first)[0].entry.meta
        if is_of_earlier_release and not (has_own_row or setup.tests_shortcuts):
            return []
        if issubclass(kind, Estimator) and not kind.is_fitted_anew():
            return []
        without = setup.without([*setup.without_cues, *cues])
        trials = [PlannedTrial(without, first.select, trial.seed, first.cell) for trial in reference]
        # The other seeds are those that the sweep's own row is likely to need. Only the first is evidence.
        trained = await self._trained(trials if has_own_row else trials[:1])
        return await self._answers(trained[:1], await self._with_broken(self._datasets[setup.data], cues, "val"))

    async def _score_row(self, trial: PlannedTrial) -> None:
        """Have a row's model scored on the swapped cues, and with the shortcuts broken."""
        data, test = self._datasets[trial.setup.data], self.tests[trial.setup.data]
        if not test.reference or not trial.stage or trial.error or not _may_score(trial.setup):
            return
        extended = await self._with_swaps(data, test, trial.setup.resources)
        if test.shortcuts:
            key = ("all swaps", data.choice)
            extended = await self._builder.tasks.once(key, lambda: self._with_all(extended, data, test.shortcuts))
        scored = await self._scored(trial, extended)
        trial.swapped = scored.ref if scored else None

    async def _answers(self, trials: Sequence[PlannedTrial], data: LabelledData) -> list[dict[str, Answers]]:
        found = await all_of(self._builder.tasks.start(self._scored(trial, data)) for trial in trials)
        return [scored.answers for scored in found if scored]

    async def _scored(self, trial: PlannedTrial, data: LabelledData) -> _Scored | None:
        """None if the model cannot be scored, which is no fault of its row."""
        stored, step = self._stored(trial)
        if not trial.stage or step not in trial.stage.kept_steps(stored):
            return None
        try:
            stage = trial.stage.with_data(await self._trials.data(trial.setup, data))
            if not (scoring := self._trials.scoring.of_model(stage, stage)):
                return None
            last = ThresholdsStage(scoring, trial.select, trial.thresholds_for) if trial.thresholds_for else scoring
            await self._builder.build(last, trial.setup.resources)
        except StageError:
            return None
        scored = StoredTrial(stored.entry, self._labels, self._builder.store[last.ref])
        return _Scored(last.ref, scored.answers(scored.position(step)))

    def _with_swaps(self, data: LabelledData, test: CueTest, resources: ResourceSettings) -> Promise[LabelledData]:
        """The data with two further splits for each probed cue: validation with it from the same class, and another."""

        async def extended() -> LabelledData:
            val, splits, cues = data.manifest.splits["val"], {}, []
            val = val.take(np.flatnonzero(np.isin(val.labels.label, conclusions.judged_classes(data.manifest))))
            for place in conclusions.probed(test.findings):
                finding = test.findings[place]
                cues.append(named_cue(finding.name, data.manifest))
                # A cue that cannot be a shortcut gets less of the time.
                is_excused = finding.level != "strong" or finding.echo_of or finding.may_be_subject
                decides = data.kind == "vector" or not is_excused
                sample = sampled(val, _most_rows(data) if decides else _most_rows(data) // 3)
                for donors in ("same", "other"):
                    splits[swapped_name(place, donors)] = swapped(sample, cues[-1:], donors, data.geometry)
            examples = ExamplesStage(val, cues, data.geometry)
            self._builder.build(examples, resources)
            test.examples = examples.ref.key
            return data.with_splits(splits)

        return self._builder.tasks.once(("swaps", data.choice), extended)

    def _with_broken(self, data: LabelledData, cues: Sequence[str], split: str) -> Promise[LabelledData]:
        """The data with one further split: a sample of a held-out one, with these cues broken."""

        async def extended() -> LabelledData:
            sample = sampled(data.manifest.splits[split], 2 * _most_rows(data))
            broken = swapped(sample, [named_cue(name, data.manifest) for name in cues], "any", data.geometry)
            return data.with_splits({BROKEN[split]: broken})

        return self._builder.tasks.once(("broken", data.choice, tuple(cues), split), extended)

    async def _with_all(self, with_swaps: LabelledData, data: LabelledData, cues: Sequence[str]) -> LabelledData:
        splits: dict[str, Split] = {}
        for split, name in BROKEN.items():
            splits[name] = (await self._with_broken(data, cues, split)).manifest.splits[name]
        return with_swaps.with_splits(splits)


def _waits(cell: Cell) -> bool:
    """Whether the cell's trials, or those that tune it, need to know the shortcuts."""
    tuners = [*cell.candidates, cell.tuned_as] if cell.tuned_as else cell.candidates
    return cell.setup.waits_for_shortcuts or any(map(_waits, tuners))


def _may_score(setup: Setup) -> bool:
    """Whether the row's models may be given further inputs. A script would have to run again, so it is asked first."""
    kind = setup.spec.method.kind
    return bool(setup.tests_shortcuts) or not (issubclass(kind, Estimator) and kind.sees_test_inputs)


def _most_rows(data: LabelledData) -> int:
    if data.kind == "vector":
        return _MOST_VECTORS
    return min(max(round(len(data.train) * _SHARE_OF_TRAINING), _FEWEST, 6 * len(data.manifest.classes)), _MOST)

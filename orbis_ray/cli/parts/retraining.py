"""Training one stored row again in this process, for the weights of a checkpoint that its trial did not keep."""

from orbis_ray.errors import InputError
from orbis_ray.export.choice import Checkpoint, Choice
from orbis_ray.models.weights import WEIGHTS_FILE
from orbis_ray.planning.planner import Planner
from orbis_ray.planning.stored_rows import StoredRows
from orbis_ray.runner import Invocation, Options
from orbis_ray.store.entries import Ref, Store
from orbis_ray.store.records import TRIAL_KIND
from orbis_ray.training.chosen import ChosenStage
from orbis_ray.training.stored import StoredLabels, StoredTrial


def retrained_checkpoint(store: Store, choice: Choice) -> Checkpoint:
    """The checkpoint that the row's rule chooses in a new run. It is stored, so a second export trains nothing."""
    stored, select = store[Ref(TRIAL_KIND, choice.key)], choice.cell.select
    rows = StoredRows(store, choice.plan, [choice.row])

    async def train(planner: Planner) -> Ref:
        planned = rows.trial(planner, choice.row)
        setup, trial = planned.setup, await planner.trials.stage(planned)
        # Release 0.1.0 keyed data in another way, so only its counts can be compared.
        counts = {split: source.count for split, source in trial.data.sources.items()}
        is_same = trial.key_inputs["data"] == stored.key_inputs["data"]
        if not (is_same if "earlier" in stored.meta else counts == choice.data.counts):
            raise InputError(
                f"the data has changed since this trial was trained. Export the weights that it kept with --select "
                f"{stored.meta['select']}, or run the sweep again."
            )
        await planner.builder.build(stage := ChosenStage(trial, select, trial.finder_stage), setup.resources)
        if scoring := planner.trials.scoring.of_model(trial, stage):
            await planner.builder.build(scoring, setup.resources)
        return (scoring or stage).ref

    with Invocation.open(rows.sweep, (), Options(store.out, tracks=False, in_process=True)) as invocation:
        ref = invocation.complete(lambda planner: planner.builder.tasks.start(train(planner)), raises=True).result()
    trial, data = StoredTrial.find(ref, StoredLabels(store)), choice.data
    assert trial
    record = trial.record(choice.cell.select, data.headline, data.lower_is_better, data.also_shown, choice.row.finder)
    return Checkpoint(trial, record or trial.stored, WEIGHTS_FILE)

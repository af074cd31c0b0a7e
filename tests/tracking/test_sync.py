import shutil
import statistics
from pathlib import Path

import pytest
from mlflow import MlflowClient
from mlflow.entities import ViewType
from scipy import stats

from orbis_ray.results.rows import load_results
from orbis_ray.results.summary import summarise
from orbis_ray.store import files
from orbis_ray.store.entries import Store
from orbis_ray.tracking.contents import look
from orbis_ray.tracking.destination import find_destination
from orbis_ray.tracking.sync import Sync
from tests import sweeps
from tests.mirrors import client_of, runs_of
from tests.plans import made_up_score, make_record, put_record, stored_plan

ONE_CELL = {"variants": {"vanilla": "vanilla"}, "rhos": (0.01,)}


def sync_of(store):
    return Sync(store, find_destination(store, None))


def mirrored(store, **options):
    plan = stored_plan(store, **options)
    sync_of(store).finish(plan)
    return plan


def test_each_row_is_a_finished_child_with_the_names_and_values_of_the_csv(store):
    plan = mirrored(store, rhos=(0.005,), seeds=2, grid={"orbis.tau": [0.5, 0.8]})
    client, rows = client_of(store), load_results(store, plan).rows()
    runs, cells = runs_of(client, "row"), {run.info.run_id: run for run in runs_of(client, "cell")}
    assert len(runs) == 8 and len({row["key"] for row in rows}) == 6 and len(cells) == 4
    for run, row in zip(runs, rows, strict=True):
        assert run.info.status == "FINISHED" and run.data.tags["orbis.key"] == row["key"]
        for name in ("variant", "method", "dataset", "rho", "seed", "orbis.tau", "select"):
            assert run.data.params[name] == str(row[name])
        summary = {name: value for name, value in run.data.metrics.items() if not name.startswith("curve/")}
        assert summary == {
            n: v for n, v in row.items() if v is not None and (n == "step" or "val_" in n or "test_" in n)
        }
        assert run.info.run_name == f"{cells[run.data.tags['mlflow.parentRunId']].info.run_name}, seed {row['seed']}"
    assert runs[-1].info.run_name == "relevant open, ρ = 0.5%, τ = 0.8, seed 1"


def test_the_summary_is_the_chosen_checkpoint_and_the_curve_is_whole(store):
    plan = stored_plan(store, **ONE_CELL, seeds=1, outcome=lambda *_: 0.4)
    plan.cells[0].select = "val_conflicting"
    sync_of(store).finish(plan)
    client = client_of(store)
    (run,) = runs_of(client, "row")
    assert run.data.metrics["test_conflicting"] == pytest.approx(0.42) and run.data.metrics["step"] == 50
    curve = client.get_metric_history(run.info.run_id, "curve/test_conflicting")
    assert [point.step for point in curve] == [25, 50, 100]
    assert [point.value for point in curve] == pytest.approx([0.2, 0.42, 0.4])
    assert run.info.end_time - run.info.start_time == 2000


def test_a_cell_has_the_mean_interval_and_paired_difference(store):
    plan = mirrored(store, rhos=(0.01,))
    baseline, values = ([made_up_score(cell, seed) for seed in range(3)] for cell in plan.cells)
    metrics = runs_of(client_of(store), "cell")[1].data.metrics
    assert metrics["n"] == 3 and metrics["test_conflicting"] == pytest.approx(statistics.mean(values))
    assert metrics["test_conflicting/sd"] == pytest.approx(statistics.stdev(values))
    for prefix, test in (("", stats.ttest_1samp(values, 0)), ("diff_", stats.ttest_rel(values, baseline))):
        found = [metrics[f"test_conflicting/{prefix}ci95_{end}"] for end in ("low", "high")]
        assert found == pytest.approx(list(test.confidence_interval()))


def test_the_summary_leads_a_tuned_sweep_and_a_deleted_view_comes_back(store):
    plan = stored_plan(store, rhos=(0.01,), seeds=2, grid={"orbis.tau": [0.5, 0.8]}, tuned=["orbis.tau"])
    for cell in plan.cells:
        cell.select = cell.objective = "val_conflicting"
    sync_of(store).finish(plan)
    client, destination = client_of(store), find_destination(store, None)
    chosen = client.search_runs(["1"], "tags.orbis.summary = 'yes'")
    line = summarise(load_results(store, plan)).lines[1]
    assert len(chosen) == 2 and chosen[1].data.params["orbis.tau"] == str(line.settings["orbis.tau"])
    assert chosen[1].data.metrics["summary/diff"] == line.difference.mean
    assert look(destination, "sweep").views == ["orbis-summary", "orbis-table", "orbis-rows"]

    client.delete_experiment_tag("1", "mlflow.sharedViewState.orbis-table")
    assert look(destination, "sweep") is None
    sync_of(store).finish(plan)
    assert "params.`rho`" in client.get_experiment("1").tags["mlflow.sharedViewState.orbis-table"]


def test_another_rule_changes_a_runs_figures_and_keeps_its_note(store):
    plan, client = mirrored(store, **ONE_CELL, seeds=1, outcome=lambda *_: 0.4), client_of(store)
    client.set_tag(runs_of(client, "row")[0].info.run_id, "mlflow.note.content", "mine")
    plan.cells[0].select = "val_conflicting"
    sync_of(store).finish(plan)
    (run,) = runs_of(client, "row")
    assert run.data.metrics["step"] == 50 and run.data.metrics["test_conflicting"] == pytest.approx(0.42)
    assert run.data.params["select"] == "val_conflicting" and run.data.tags["mlflow.note.content"] == "mine"


@pytest.mark.parametrize("resumed_alike", [True, False])
def test_a_curve_grows_while_its_trial_trains_and_ends_as_the_records(store, resumed_alike):
    plan = stored_plan(store, **ONE_CELL, seeds=2, outcome=lambda *_: None, finished=False)
    client, sync, key, record = client_of(store), sync_of(store), plan.rows[0].key, make_record(0.5)

    def shown():
        (run,) = runs_of(client, "row")
        curve = client.get_metric_history(run.info.run_id, "curve/val_conflicting")
        return run.info.status, sorted((point.step, point.value) for point in curve)

    for point, expected in (({}, []), (record.curve[0], [(25, 0.25)])):
        sync.note(key, point)
        sync.note("no row's key", point)
        sync.advance(plan)
        assert shown() == ("RUNNING", expected)
    first = runs_of(client, "row")[0].info.run_id
    mirrored(store, **ONE_CELL, seeds=1, name="other")
    assert shown()[0] == "RUNNING"
    sync._claim.drop()  # as a kill does
    mirrored(store, **ONE_CELL, seeds=1, name="other")
    assert shown()[0] == runs_of(client, "cell")[0].info.status == "KILLED"

    sync = sync_of(store)
    for point in record.curve[:2]:
        sync.note(key, point)
    sync.advance(plan)
    assert shown() == ("RUNNING", [(25, 0.25), (50, 0.52)])
    score = 0.5 if resumed_alike else 0.25
    put_record(store, key, make_record(score))
    sync.finish(plan)
    assert shown() == ("FINISHED", [(25, score / 2), (50, score + 0.02), (100, score)])
    assert (runs_of(client, "row")[0].info.run_id == first) == resumed_alike


def test_a_new_key_supersedes_the_old_and_going_back_revives_it(store):
    client = client_of(store)
    first = mirrored(store, **ONE_CELL, seeds=2, outcome=lambda *_: 0.2)
    ids = [run.info.run_id for run in runs_of(client, "row")]
    second = stored_plan(store, **ONE_CELL, seeds=1, outcome=lambda *_: 0.6, invocation="later")
    second.cells[0].settings["train.lr"] = 0.1
    sync_of(store).finish(second)

    (cell,) = runs_of(client, "cell")
    assert cell.data.metrics["test_conflicting"] == 0.6 and cell.data.params["train.lr"] == "0.1"
    assert "test_conflicting/sd" not in cell.data.metrics
    assert {run.data.tags["mlflow.parentRunId"] for run in runs_of(client, "row")} == {cell.info.run_id}
    assert {run.data.tags["orbis.state"]: run.info.run_name for run in runs_of(client, "row")} == {
        "current": "vanilla, ρ = 1%, seed 0",
        "superseded": "vanilla, ρ = 1%, seed 0 (superseded)",
        "earlier": "vanilla, ρ = 1%, seed 1",
    }

    sync_of(store).finish(first)
    current = runs_of(client, "row", state="current")
    assert [run.info.run_id for run in current] == ids and current[0].info.run_name.endswith("seed 0")
    assert runs_of(client, "cell")[0].data.metrics["test_conflicting"] == 0.2


def test_a_further_seed_adds_one_run_and_keeps_the_others(store):
    mirrored(store, **ONE_CELL, seeds=2)
    client = client_of(store)
    before = {run.info.run_id for kind in ("row", "cell") for run in runs_of(client, kind)}
    mirrored(store, **ONE_CELL, seeds=3)
    after = {run.info.run_id for run in client.search_runs(["1"], run_view_type=ViewType.ALL)}
    assert before < after and len(after) == 4 and runs_of(client, "cell")[0].data.metrics["n"] == 3


def test_a_changed_setting_with_the_same_key_is_never_shown_with_its_old_value(store):
    plan = mirrored(store, **ONE_CELL, seeds=1)
    added = {"mlflow.note.content": "for figure 2", "reviewed": "yes"}
    for name, value in added.items():
        client_of(store).set_tag(runs_of(client_of(store), "row")[0].info.run_id, name, value)
    plan.cells[0].settings["train.lr"] = 0.5
    sync_of(store).finish(plan)
    (run,) = runs_of(client_of(store), "row")
    assert run.data.params["train.lr"] == "0.5" and added.items() <= run.data.tags.items()


def test_a_failed_row_shows_its_cause_until_it_succeeds(store):
    cause = "the loss became NaN\n<b>[x](y)</b>"
    mirrored(store, **ONE_CELL, seeds=2, outcome=lambda cell, seed: cause if seed else 0.5)
    client = client_of(store)
    failed = runs_of(client, "row")[1]
    assert failed.info.status == "FAILED" and failed.data.tags["orbis.error"] == cause and not failed.data.metrics
    assert all(line.startswith("    ") for line in failed.data.tags["mlflow.note.content"].splitlines())
    assert runs_of(client, "cell")[0].data.metrics["n"] == 1
    mirrored(store, **ONE_CELL, seeds=2)
    mended = runs_of(client, "row")[1]
    assert mended.info.run_id == failed.info.run_id and mended.info.status == "FINISHED"
    assert "orbis.error" not in mended.data.tags and "curve/test_aligned" in mended.data.metrics


def test_names_and_values_that_mlflow_refuses_are_mended(store):
    plan = stored_plan(store, **ONE_CELL, seeds=1, outcome=lambda *_: make_record(0.5, {"test_f(1)@%": 0.25}))
    plan.cells[0].settings |= {"mine.a+b": [1, True], "long": "x" * 9000, "../up//": "\0", "unset": None}
    plan.rows[0].searched = {"train.lr": 0.25}
    sync_of(store).finish(plan)
    (run,) = runs_of(client_of(store), "row")
    assert run.data.metrics["test_f_1___"] == 0.25 and run.data.params["mine.a_b"] == "[1, true]"
    assert run.data.params["train.lr"] == "0.25" and "unset" not in run.data.params


def test_rows_appear_as_they_end_and_two_writers_make_no_duplicates(store):
    plan = stored_plan(store, **ONE_CELL, outcome=lambda *_: None, finished=False)
    client, writers = client_of(store), [sync_of(store), sync_of(store)]
    for count, row in enumerate(plan.rows, 1):
        put_record(store, row.key, make_record(0.5))
        for writer in writers if count % 2 else reversed(writers):
            writer.advance(plan)
        assert len(runs_of(client, "row")) == count
        assert [run.info.status for run in runs_of(client, "cell")] == ["FINISHED" if count == 3 else "RUNNING"]


class Killed(BaseException):
    pass


def test_a_pass_cut_off_after_any_write_is_completed_by_the_next(store, monkeypatch):
    def counted(write):
        def wrapper(*arguments, **options):
            nonlocal writes_left
            result = write(*arguments, **options)
            writes_left -= 1
            if writes_left == 0:
                raise Killed
            return result

        return wrapper

    for name in ("create_experiment", "set_experiment_tag", "create_run", "log_batch", "set_terminated"):
        monkeypatch.setattr(MlflowClient, name, counted(getattr(MlflowClient, name)))
    client, destination = client_of(store), find_destination(store, None)
    for cut in range(1, 12):
        writes_left, plan = cut, stored_plan(store, **ONE_CELL, seeds=1, name=f"cut{cut}")
        with pytest.raises(Killed):
            sync_of(store).finish(plan)
        assert look(destination, plan.name) is None
        sync_of(store).finish(plan)
        (row,), (cell,) = runs_of(client, "row", plan.name), runs_of(client, "cell", plan.name)
        assert row.info.status == cell.info.status == "FINISHED" and cell.data.metrics["n"] == 1
        lengths = [len(client.get_metric_history(row.info.run_id, n)) for n in ("curve/val_aligned", "val_aligned")]
        assert lengths == [3, 1]


def test_a_deleted_experiment_is_restored_and_the_users_own_runs_are_left_alone(store):
    mirrored(store, **ONE_CELL, seeds=1)
    client = client_of(store)
    own = client.create_run("1", run_name="mine").info.run_id
    client.delete_experiment("1")
    assert look(find_destination(store, None), "sweep") is None
    mirrored(store, **ONE_CELL, seeds=1)
    assert len(runs_of(client, "row")) == 1 and client.get_run(own).info.status == "RUNNING"


def test_the_views_become_artifacts_under_out_even_after_it_is_copied(store, tmp_path):
    for name in ("table.md", "old.csv", "plots/old.pdf"):
        files.write(f"{store.out}/sweep/{name}", b"first")
    plan = mirrored(store, **ONE_CELL, seeds=1)
    client_of(store).set_tag(runs_of(client_of(store), "row")[0].info.run_id, "reviewed", "yes")
    copy = Store(shutil.copytree(store.out, str(tmp_path / "a 100% copy?")))
    files.delete(f"{copy.out}/sweep")
    for name in ("table.md", "plots/new.pdf"):
        files.write(f"{copy.out}/sweep/{name}", b"second")
    sync_of(copy).finish(plan)

    def artifacts(store):
        (run,) = runs_of(client_of(store), "report")
        found = Path(store.root).glob(f"mlflow-artifacts/sweep/{run.info.run_id}/artifacts/**/*.*")
        return {path.name: path.read_text() for path in found}

    assert artifacts(store) == dict.fromkeys(("table.md", "old.csv", "old.pdf"), "first")
    assert artifacts(copy) == dict.fromkeys(("table.md", "new.pdf"), "second")
    client = client_of(copy)
    assert [run.data.tags["reviewed"] for run in runs_of(client, "row")] == ["yes"]
    assert {experiment.name for experiment in client.search_experiments()} == {"Default", "sweep"}
    assert "| vanilla | &emsp;" in runs_of(client, "report")[0].data.tags["mlflow.note.content"]


def test_duplicates_are_deleted_without_skipping_a_run_on_the_next_page(store, monkeypatch):
    plan = mirrored(store, **ONE_CELL)
    client = client_of(store)
    (cell,) = runs_of(client, "cell")
    client.create_run("1", cell.info.start_time + 1, cell.data.tags)
    rows = [run.info.run_id for run in runs_of(client, "row")]
    monkeypatch.setattr("orbis_ray.tracking.client._PAGE_SIZE", 2)
    client.set_experiment_tag("1", "orbis.holds", "another machine")
    sync_of(store).finish(plan)
    assert len(runs_of(client, "cell")) == 1 and [run.info.run_id for run in runs_of(client, "row")] == rows


def test_a_sweep_named_like_mlflows_own_experiment_keeps_its_artifacts_under_out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = Store("out")
    files.write(f"{store.out}/Default/table.md", b"table")
    mirrored(store, **ONE_CELL, seeds=1, name="Default")
    assert len(list(Path(store.root).glob("mlflow-artifacts/**/artifacts/table.md"))) == 1
    assert not Path("mlruns").exists()


def test_the_verdicts_and_check_marks_of_an_earlier_ablation_go(store):
    def full_row(**top):
        sweep = sweeps.brief({"method": "vanilla+spectral", "train.steps": 2}, name="sweep", seeds=2, **top)
        sync_of(store).finish(sweeps.run(sweep, store.out).results.plan)
        return next(run for run in runs_of(client, "cell", state="current") if run.data.params["variant"] == "full")

    def ours(run):
        return {name for name in run.data.tags if name.startswith(("has/", "ablation/", "effect/", "orbis.ablation"))}

    client = client_of(store)
    first = full_row(ablate={"without": {"old name": "spectral"}, "design": "cumulative"})
    assert {"has/old name", "ablation/verdict"} < ours(first)
    client.set_tag(first.info.run_id, "effect/mine", "kept")
    renamed = full_row(ablate={"without": {"new name": "spectral"}})
    assert "has/new name" in ours(renamed)
    assert [name for name in ours(renamed) if "old name" in name or name == "ablation/verdict"] == []
    assert ours(full_row(variants={"full": {}})) == {"effect/mine"}
    assert "mlflow.sharedViewState.orbis-ablation" not in client.get_experiment_by_name("sweep").tags

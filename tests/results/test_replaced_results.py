"""A report shows no row that was built on a result which `--rerun` has since replaced."""

from unittest import mock

from orbis_ray.results.questions import ask
from orbis_ray.store.entries import Store
from orbis_ray.training.method import Method
from tests.scoring.tables import examples, sweep_on, write_table
from tests.sweeps import invoke, run, write_sweep


def test_a_row_goes_with_the_trial_that_it_was_built_on(tmp_path, monkeypatch):
    monkeypatch.setattr("orbis_ray.report.outputs.write_page", lambda *arguments, **options: [])
    table, out = write_table(tmp_path / "t.csv", test=examples(80, seed=3)), tmp_path / "out"
    host = write_sweep(tmp_path / "host.yaml", sweep_on(table, ["vanilla"]) | {"name": "host", "seeds": 1})
    built_on_it = sweep_on(table, ["vanilla", "vanilla+distill", "dfr", "vanilla+thresholds", "reweight"]) | {
        "seeds": 1
    }
    run(built_on_it, out)

    def statuses():
        return [row["status"] for row in ask(Store(str(out)), ["t"]).rows()]

    def rerun():
        invoke("sweep", host, "--out", out, "--in-process", "--no-tracking", "--rerun")

    rerun()  # it repeats exactly
    assert statuses() == ["done"] * 5
    with mock.patch.object(Method, "update", return_value={}):
        rerun()
    assert statuses() == ["done", "failed", "failed", "failed", "done"]
    assert "3 rows failed: a result that it was built on has been replaced" in invoke("report", "t", "--out", out)
    assert run(built_on_it, out).counts.trained == 2
    assert statuses() == ["done"] * 5

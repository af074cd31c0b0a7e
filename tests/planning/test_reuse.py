"""A key covers all that matters and nothing else, and a result depends on its key alone."""

import shutil
from pathlib import Path

import pytest

from orbis_ray.errors import InputError
from orbis_ray.planning.counts import count
from orbis_ray.planning.planner import Planner
from orbis_ray.runner import Invocation, Options
from orbis_ray.store.entries import Ref
from tests import trees
from tests.sweeps import brief, forecast, run

POOLS = brief({"method": "lff+orbis"}, grid={"orbis.pool": ["relevant", "random", "all", "none"]}, seeds=2)


@pytest.fixture(scope="module")
def pools(tmp_path_factory):
    return run(POOLS, tmp_path_factory.mktemp("pools"))


@pytest.fixture
def out(pools, tmp_path):
    return shutil.copytree(pools.results.store.out, tmp_path / "out")


def tally(outcome):
    counts = outcome.counts
    return counts.rows, counts.trials, counts.reused, counts.trained, counts.failed, counts.embedded


def test_the_four_pools(pools):
    assert tally(pools) == (8, 8, 0, 8, 0, 2700)
    assert [row["open_selected"] for row in pools.results.rows()[::2]] == [270, 270, 2700, None]


def test_a_moved_store_trains_nothing_again(pools, out):
    again = run(POOLS, out)
    assert tally(again) == (8, 8, 8, 0, 0, 0)
    assert again.results.rows() == pools.results.rows()


def test_another_seed_trains_alone_and_equals_a_run_in_an_empty_store(out, tmp_path):
    more = run(POOLS, out, "seeds=3")
    assert tally(more) == (12, 12, 8, 4, 0, 0)
    alone = run(POOLS, tmp_path / "empty", "seeds=[2]", "resources.lockstep=1").results
    assert alone.rows() == [row for row in more.results.rows() if row["seed"] == 2]
    for key, record in alone.records.items():
        assert record.curve == more.results.records[key].curve
        assert alone.store[Ref("trials", key)].digests == more.results.store[Ref("trials", key)].digests


def test_settings_without_effect_make_one_trial(out):
    grid = [{"method": "vanilla", "orbis.tau": [0.1, 0.2, 0.3]}, {"method": "vanilla+orbis", "orbis.lambda": 0}]
    assert tally(run(brief(grid=grid), out)) == (4, 1, 0, 1, 0, 0)


def test_thresholds_that_select_the_same_images_are_one_trial(out):
    assert tally(run(brief({"method": "lff+orbis"}, grid={"orbis.tau": [-1, -0.99]}), out)) == (2, 1, 1, 0, 0, 0)


def test_names_and_resources_are_in_no_key(out):
    assert run(POOLS, out, "name=other", "resources.checkpoint_seconds=5").counts.trained == 0


def test_a_key_follows_the_content_of_the_data_and_not_its_place(tmp_path):
    root = trees.folder(tmp_path / "first")
    sweep = brief({"dataset": "folder", "data.root": str(root), "model": "cnn", "data.size": 12})
    assert run(sweep, tmp_path / "out").counts.trained == 1
    moved = Path(shutil.move(root, tmp_path / "second"))
    assert run(sweep, tmp_path / "out", f"data.root={moved}").counts.trained == 0
    trees.save(next(moved.glob("train/*/*")), label=3)
    assert run(sweep, tmp_path / "out", f"data.root={moved}").counts.trained == 1


@pytest.mark.parametrize(
    "kind", ["packs", "labels", "scores", "screens", "embeddings", "simclr", "galleries", "trials"]
)
def test_damaged_entries_are_rebuilt(pools, out, kind):
    for marker in (out / "store" / kind).rglob("commit.json"):
        for file in marker.parent.glob("*/*"):
            content = file.read_bytes()
            file.write_bytes(content[:-1] + (b"" if kind == "trials" else bytes([content[-1] ^ 1])))
    for above in {"embeddings": ["scores"], "simclr": ["scores", "embeddings"]}.get(kind, []):
        shutil.rmtree(out / "store" / above)
    shutil.rmtree(out / "store/trials" / pools.results.plan.rows[0].key)
    assert run(POOLS, out, "orbis.pool=relevant", "seeds=1").results.records.popitem()[1].curve == (
        pools.results.records[pools.results.plan.rows[0].key].curve
    )


def test_a_dry_run_writes_nothing_and_bounds_the_trials(tmp_path):
    found = forecast(POOLS, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert (found.counts.trials, found.stages["trials"].to_run, found.stages["trials"].pending) == (8, 2, 6)
    assert found.stages["trials"].steps == 8 * 20


def test_a_dry_run_says_why_a_trial_will_run(out):
    assert forecast(POOLS, out).counts.reused == 8
    assert forecast(POOLS, out, "train.lr=0.5").stages["trials"].reasons == {"train.lr: 0.001 → 0.5": 8}
    assert forecast(POOLS, out, "lff.q=0.5").stages["trials"].reasons == {"lff.q: 0.7 → 0.5": 8}
    assert forecast(POOLS, out, "seeds=3").stages["trials"].reasons == {"not stored yet": 4}


def test_an_impossible_request_is_refused_before_ray_starts(tmp_path):
    with pytest.raises(InputError, match=r"resources\.cpus: no node can ever give 5000 CPUs"):
        forecast(brief({"resources.cpus": 5000}), tmp_path)


def test_rerun_trains_again_under_the_same_key_and_changes_what_mlflow_must_show(tmp_path):
    sweep, options = brief({"train.steps": 2}), Options(str(tmp_path), tracks=False, in_process=True, rerun=True)
    (before,) = run(sweep, tmp_path).results.plan.rows
    with Invocation.open(sweep, (), options) as invocation:
        assert invocation.forecast().counts.reused == 0
        again = invocation.run()
    (after,) = again.results.plan.rows
    assert (again.counts.trained, after.key) == (1, before.key)
    assert before.attempt != after.attempt == run(sweep, tmp_path).results.plan.rows[0].attempt


def test_rerun_trains_again_though_a_damaged_entry_makes_it_plan_twice(out):
    for file in (out / "store/packs").glob("*/*/*"):
        file.write_bytes(file.read_bytes()[::-1])
    options = Options(str(out), tracks=False, in_process=True, rerun=True)
    with Invocation.open(POOLS, ("orbis.pool=none", "seeds=1"), options) as invocation:
        counts = count(invocation.complete(Planner.start))
    assert (counts.trained, counts.reused, counts.failed) == (1, 0, 0)

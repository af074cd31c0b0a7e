import os
from pathlib import Path

import pytest

from orbis_ray.errors import InputError
from orbis_ray.store import files
from orbis_ray.store.entries import Output, Ref, Store
from orbis_ray.store.garbage import delete_garbage, find_garbage
from orbis_ray.store.leases import is_in_use, leased
from orbis_ray.store.plans import save_plan, sweep_names
from orbis_ray.training.trial import Trial
from tests.plans import stored_plan
from tests.sweeps import brief, command, run, write_sweep

A, B, C, D = (letter * 32 for letter in "abcd")


@pytest.fixture
def store(tmp_path):
    return Store(str(tmp_path))


def put(store, name, size=10, recipe=None):
    store.put(Ref(*name.split("/", 1)), recipe or {}, Output(files={"data": b"x" * size}))
    return store[Ref(*name.split("/", 1))]


def stored_files(store):
    return {str(path.relative_to(store.root)) for path in Path(store.root).rglob("*") if path.is_file()}


def test_each_kind_of_garbage_is_found_and_nothing_else(store):
    plan = stored_plan(store, seeds=1, outcome=lambda cell, seed: 0.5 if cell.rho == 0.01 else None, finished=False)
    finished, unfinished = plan.rows[0].key, plan.rows[1].key
    plan.entries += [f"embeddings/{A}/{B}", f"paused/{A}", f"simclr/{D}"]
    save_plan(store, plan)
    abandoned = put(store, f"embeddings/{A}/{B}", 77).attempt
    put(store, f"embeddings/{A}/{B}")
    put(store, f"embeddings/{A}/{C}")
    put(store, f"paused/{A}", recipe={"trial": B})
    for key in (finished, unfinished, B, C, D):
        files.write(f"{store.root}/checkpoints/{key}/0001-x", b"12345")
    for path in (f"digests/.partial-{A}", f"packs/{A}/{'0' * 12}/pixels", f"digests/{A}", "notes.txt", "trials/mine/a"):
        files.write(f"{store.root}/{path}", b"123")
    before = stored_files(store)

    found = {item.path: item.bytes for item in find_garbage(store)}
    assert found.pop(f"embeddings/{A}/{C}") > 10
    assert found == {
        f"embeddings/{A}/{B}/{abandoned}": 77,
        f"checkpoints/{finished}": 5,
        f"checkpoints/{C}": 5,
        f"digests/.partial-{A}": 3,
        f"packs/{A}": 3,
    }
    assert stored_files(store) == before
    delete_garbage(store)
    assert len(before - stored_files(store)) == 7 and not find_garbage(store)
    assert store[Ref("embeddings", f"{A}/{B}")].read("data") == b"x" * 10


def test_a_forgotten_sweep_goes_but_what_another_names_stays(store):
    gone, kept = stored_plan(store, name="gone"), stored_plan(store, name="kept")
    kept.entries.append(gone.entries[0])
    save_plan(store, kept)
    with pytest.raises(InputError, match="Did you mean 'gone'"):
        delete_garbage(store, forget=["gon"])
    delete_garbage(store, forget=["gone"])
    assert sweep_names(store) == ["kept"]
    assert {f"trials/{key}" for key in files.children(f"{store.root}/trials")} == set(kept.entries)


def test_a_damaged_plan_stops_everything(store):
    plan = stored_plan(store)
    files.write(f"{store.root}/plans/sweep/{plan.invocation}.json", b"{")
    before = stored_files(store)
    with pytest.raises(InputError, match="damaged"):
        delete_garbage(store)
    assert stored_files(store) == before


def test_nothing_is_deleted_while_a_lease_is_current(store):
    stored_plan(store)
    put(store, f"packs/{A}")
    with leased(store):
        with pytest.raises(InputError, match="a sweep is running"):
            delete_garbage(store)
        os.utime(files.walk(f"{store.root}/leases")[0].location, (0, 0))
        assert [item.path.split("/")[0] for item in delete_garbage(store)] == ["leases", "packs"]


def test_the_command_keeps_all_that_the_last_invocation_needs(store, monkeypatch):
    output, in_use = Trial.output, []
    monkeypatch.setattr(Trial, "output", lambda self: in_use.append(is_in_use(store)) or output(self))
    sweep = brief({"method": "lff+be+orbis", "be.steps": 5, "be.threshold": 0.1}, seeds=1)
    run(sweep, store.out, "train.lr=0.5e-3")
    run(sweep, store.out)
    run(sweep, store.out)
    assert in_use and all(in_use) and not is_in_use(store) and not find_garbage(store)

    before = stored_files(store)
    listed = command("gc", "--out", store.out, "--keep-last", "1", module="orbis_ray")
    assert "trials that no plan names" in listed.stdout and stored_files(store) == before
    assert "Deleted" in command("gc", "--out", store.out, "--keep-last=1", "--delete", module="orbis_ray").stdout
    assert {path.split("/")[0] for path in before - stored_files(store)} == {"plans", "trials"}
    assert run(sweep, store.out).counts.reused == 1


def test_a_quick_or_failed_run_or_another_file_of_the_same_name_costs_no_results(tmp_path):
    out, full = tmp_path / "out", brief({"train.steps": 2}, seeds=2)
    for project, rate in (("birds", 0.01), ("cars", 0.02)):
        (tmp_path / project).mkdir()
        write_sweep(tmp_path / project / "sweep.yaml", full | {"base": full["base"] | {"train.lr": rate}})
    birds, cars = tmp_path / "birds/sweep.yaml", tmp_path / "cars/sweep.yaml"
    assert [run(file, out).results.plan.name for file in (birds, cars, birds)] == ["sweep", "cars-sweep", "sweep"]
    run(birds, out, "seeds=1")
    text = cars.read_text()
    cars.write_text(text.replace("0.02", '1e30, "train.optimizer": "sgd"'))
    assert run(cars, out).counts.failed == 2
    cars.write_text(text)
    assert {item.reason for item in delete_garbage(Store(str(out)), keep_last=1)} == {"forgotten plans"}
    assert [run(file, out).counts.reused for file in (birds, cars)] == [2, 2]

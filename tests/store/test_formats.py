"""What was stored in each format must open, whole, in every later version. Never regenerate `format_*.tar.gz`.

Each is the output folder of `sweep.yaml` inside it, run on `trees.table` with `trees.open_folder` as the open set: a
halving search of `lff+be+orbis` beside `vanilla`, and a row that failed. That of format 3 was run again without its
last test row, so its rows point at scorings. A change of format adds an archive.
"""

import shutil
from pathlib import Path

import pytest

from orbis_ray.store.entries import FORMAT_VERSION, Ref, Store
from orbis_ray.store.plans import invocations, load_plan
from tests.sweeps import invoke, results_csv


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def out(tmp_path, request):
    shutil.unpack_archive(Path(__file__).with_name(f"format_{request.param}.tar.gz"), tmp_path)
    return tmp_path / "out"


def test_every_entry_is_read_whole(out):
    store = Store(str(out))
    store.check_format()
    plan = load_plan(store, "sweep", invocations(store, "sweep")[-1])
    entries = [store[Ref(*name.split("/", 1))] for name in plan.entries]
    kinds = "embeddings fingerprints galleries labels packs paused scores screens simclr trials"
    assert {entry.ref.kind for entry in entries} >= set(kinds.split())
    assert all(len(entry.read(name)) == size for entry in entries for name, size in entry.sizes.items())


def test_the_results_are_rebuilt_as_they_were(out):
    stored = results_csv(out / "sweep")
    shutil.rmtree(out / "sweep")
    invoke("report", "sweep", "--out", out)
    rebuilt = results_csv(out / "sweep")
    assert [row["status"] for row in stored] == ["done"] * 4 + ["failed"] * 2
    for old, new in zip(stored, rebuilt, strict=True):
        for column, text in old.items():
            if text and column.startswith(("val_", "test_", "oracle_")):  # measured again, perhaps on another processor
                assert float(new[column]) == pytest.approx(float(text), abs=1e-12)
            else:
                assert new[column] == text
    assert (out / "sweep/gallery.png").exists()


def test_a_stored_model_is_exported(out, tmp_path):
    recorded = 100 * float(results_csv(out / "sweep")[2]["test_unbiased"])
    printed = invoke("export", "sweep", "variant=ours", "seed=0", "--out", out, "--to", tmp_path / "model")
    assert f"exported model: {recorded:.1f}%" in printed

"""Every shipped sweep file plans as it is written, and runs to its table at a tiny size on generated data."""

from pathlib import Path

import pytest

from orbis_ray import run_sweep
from orbis_ray.methods import METHODS
from orbis_ray.openset.simclr import SimclrStage
from orbis_ray.runner import Invocation, Options
from orbis_ray.spec.search import read_space_named, shipped_spaces
from orbis_ray.spec.sweep_file import load_sweep_file
from orbis_ray.training.method import AddOn
from tests import trees
from tests.components import first_host

ABLATIONS = Path(__file__).parents[1] / "ablations"
TESTED_APART = ("leaderboard/", "open_set/", "real_bias/")
SHIPPED = (str(path.relative_to(ABLATIONS)) for path in ABLATIONS.rglob("*.yaml"))
SWEEPS = sorted(name for name in SHIPPED if not name.startswith(TESTED_APART))
TINY = {
    "seeds": 1,
    "device": "cpu",
    "model": "cnn",
    "cnn.widths": [4, 8],
    "data.size": 12,
    "train": {"steps": 2, "batch_size": 16, "eval_every": 2},
    "encoder": {"name": "simclr", "model": "cnn", "size": 12, "steps": 2, "batch_size": 8},
    "be": {"steps": 1, "voters": 1, "threshold": 0},
    "rebias.network": "pointwise",
    "simsiam.width": 16,
}


@pytest.fixture(scope="module", autouse=True)
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    for tree in (trees.bffhq, trees.dogs_and_cats, trees.bar, trees.mnist, trees.waterbirds):
        tree(root / tree.__name__)
    trees.celeba(root / "celeba", "kaggle", count=240)
    trees.cifar10_batches(root / "cifar10", per_class=80)
    trees.cinic10(root / "cinic10", per_class=80)
    trees.webvision(root / "webvision", per_query=75)
    trees.curated(root / "curated", per_class=150)
    trees.open_folder(root / "photos")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DATA", str(root))
        yield


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("out")


def forecast(source, out):
    """What `--dry-run` prints."""
    with Invocation.open(source, [], Options(str(out))) as invocation:
        return invocation.forecast()


@pytest.mark.parametrize("name", SWEEPS)
def test_plans_as_written(name, tmp_path):
    counts = forecast(str(ABLATIONS / name), tmp_path).counts
    assert counts.trials > 0 == counts.failed


@pytest.mark.parametrize("name", [name for name in SWEEPS if "/" in name])
def test_a_papers_file_fits_the_clusters_gpu_by_the_estimate(name, tmp_path):
    """An A10G has bf16 and 22 GiB, of which CUDA itself takes about one."""
    with Invocation.open(str(ABLATIONS / name), ["device=cpu", "precision=bf16"], Options(str(tmp_path))) as invocation:
        label, memory = invocation.forecast().memory
    assert memory.least < 21 * 2**30, label


@pytest.mark.parametrize("name", SWEEPS)
def test_runs_to_its_table(name, out):
    rows = run_sweep(ABLATIONS / name, out=out, overrides=TINY, tracking=False, in_process=True)
    assert set(rows["status"]) == {"done"}, set(rows["error"])
    table = (out / load_sweep_file(str(ABLATIONS / name)).name / "table.md").read_text("utf-8")
    assert "failed" not in table and "No difference is given" not in table


def test_table_4_has_the_cells_of_the_paper(tmp_path):
    cells = forecast(str(ABLATIONS / "orbis/table4.yaml"), tmp_path).plan.cells
    lower = [cell for cell in cells if cell.settings["init"] == "encoder"]
    assert (len(cells) - len(lower), len(lower)) == (14 * 8 - 4, 6 * 8)
    assert {(cell.dataset, cell.settings["model"], cell.settings["train.epochs"]) for cell in lower} == {
        ("bffhq", "resnet50", 10),
        ("dogs_and_cats", "resnet50", 10),
        ("bar", "resnet50", 50),
    }
    assert all(cell.method == "vanilla" or cells[cell.baseline].variant == cell.variant for cell in cells)


def test_one_encoder_serves_every_table_of_the_paper(tmp_path):
    # `cnn.widths` shapes an encoder only where it initialises the model, so it is left at its default.
    overrides = TINY | {"method": "vanilla+orbis", "cnn.widths": [32, 64, 128]}
    for table in (5, 6):
        source = ABLATIONS / f"orbis/table{table}.yaml"
        run_sweep(source, out=tmp_path, overrides=overrides, tracking=False, in_process=True)
    assert len(list((tmp_path / "store" / SimclrStage.kind).iterdir())) == 1


@pytest.mark.parametrize("name", shipped_spaces())
def test_every_setting_of_a_search_space_acts_on_its_method(name, tmp_path):
    method = f"{first_host(name)}+{name}" if issubclass(METHODS[name], AddOn) else name
    sweep = {"base": {"method": method}, "search": {"space": name}}
    with Invocation.open(sweep, [], Options(str(tmp_path))) as invocation:
        assert invocation.sweep.cells[0].space.keys() == read_space_named(name).keys()

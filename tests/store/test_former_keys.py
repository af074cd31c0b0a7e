"""A sweep that release 0.2.0 finished trains nothing. Never regenerate `format_2_project.tar.gz`.

It is a project with its images, its plug-in and the output of that release: a search with open images, a second stage
that starts from a chosen checkpoint, and a finder.
"""

import shutil
import sys
from pathlib import Path

import pytest

from orbis_ray.graph.code import name_in_keys
from orbis_ray.graph.stage import Stage
from orbis_ray.graph.versions import VERSIONS
from tests.release import keyed_modules
from tests.scoring.test_new_test_data import without_training
from tests.sweeps import forecast, results_csv, run


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return tmp_path_factory.mktemp("project")


@pytest.fixture
def unpacked(project, tmp_path):
    """In one place for all tests, since Python imports the plug-in once."""
    shutil.unpack_archive(Path(__file__).with_name("format_2_project.tar.gz"), project)
    (project / "out").rename(tmp_path / "out")
    return project / "sweep.yaml", tmp_path / "out"


def test_its_rows_keep_their_keys_and_figures(unpacked):
    file, out = unpacked
    stored = results_csv(out / "sweep")
    assert forecast(file, out, "name=sweep").stages["trials"].to_run == 0
    with without_training():
        outcome = run(file, out, "name=sweep")
    assert outcome.counts.trained == 0
    for old, new in zip(stored, outcome.results.rows(), strict=True):
        assert (new["key"], new["status"]) == (old["key"], "done")
        for column in ("val_unbiased", "test_overall", "test_auroc", "oracle_test_unbiased"):
            assert new[column] == pytest.approx(float(old[column]))


def test_its_models_are_scored_on_a_corrected_test_split(unpacked):
    file, out = unpacked
    table = file.with_name("photos") / "labels.csv"
    table.write_text("".join(table.read_text().splitlines(keepends=True)[:-2]))
    with without_training():
        outcome = run(file, out, "name=sweep", "variants=[vanilla, second stage, found, own]")
    assert [row["status"] for row in outcome.results.rows()] == ["done"] * 4
    assert len(outcome.results.answers(outcome.results.plan.rows[0]).correct) == 10


def test_every_stage_and_version_has_a_name_that_a_move_leaves_alone():
    import orbis_ray.runner  # noqa: F401 (it imports every stage)

    def modules(kind):
        return {kind.__module__}.union(*map(modules, kind.__subclasses__()))

    of_stages = {name for name in modules(Stage) if name.startswith("orbis_ray.")}
    abstract = {"orbis_ray.graph.stage", "orbis_ray.training.loop"}
    assert [name for name in of_stages - abstract if not hasattr(sys.modules[name], "NAME_IN_KEYS")] == []
    assert len(set(map(name_in_keys, of_stages))) == len(of_stages)
    assert VERSIONS.keys() <= set(keyed_modules())

"""Each way in which a stage can fail gives its own cause, and harms no other stage. No Ray is started."""

import errno
import os
import signal
import weakref
from functools import partial
from unittest import mock

import numpy as np
import pytest
import torch

from orbis_ray.execution.events import Events
from orbis_ray.execution.failures import Failure, perform_in_child
from orbis_ray.execution.jobs import Update, in_background
from orbis_ray.graph.builder import Builder, Work
from orbis_ray.graph.resources import ResourceSettings
from orbis_ray.methods.lff import Lff
from orbis_ray.store.entries import Ref, Store
from orbis_ray.training.loop import LoopStage
from orbis_ray.training.state.checkpoints import Checkpoints
from tests.execution import crashes
from tests.sweeps import brief, run

PAIR = brief(grid={"method": ["vanilla", "lff"]}, seeds=1)


def errors(outcome):
    return [row.error for row in outcome.results.plan.rows]


def test_sys_exit_fails_one_trial_with_its_message(tmp_path, monkeypatch):
    monkeypatch.setattr(Lff, "update", mock.Mock(side_effect=SystemExit("config file not found")))
    assert errors(run(PAIR, tmp_path)) == [None, "it called sys.exit('config file not found')"]


def test_a_trial_that_ran_out_of_memory_is_tried_alone_without_its_old_tensors(tmp_path, monkeypatch):
    update, held, alive = Lff.update, [], []

    def greedy_once(method, batch):
        if held:
            alive.append(held[0]() is not None)
            return update(method, batch)
        activations = torch.zeros(8)
        held.append(weakref.ref(activations))
        kept.append(RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"))
        raise kept[0]

    kept = []
    monkeypatch.setattr(Lff, "update", greedy_once)
    assert errors(run(PAIR, tmp_path)) == [None, None]
    assert alive and not any(alive)


def test_a_checkpoint_that_cannot_be_written_is_reported_once_and_fails_no_trial(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Checkpoints, "save", save := mock.Mock(side_effect=OSError(errno.EIO, "I/O error")))
    assert errors(run(PAIR, tmp_path, "resources.checkpoint_seconds=0")) == [None, None]
    assert save.call_count > 1
    assert capsys.readouterr().err.count("A checkpoint could not be written") == 1


def test_a_trial_that_cannot_be_stored_fails_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(Lff, "products", lambda method: {"odd": np.array([object()])})
    vanilla, lff = errors(run(PAIR, tmp_path))
    assert vanilla is None and "allow_pickle" in lff


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (torch.OutOfMemoryError("CUDA out of memory"), "memory"),
        (torch.AcceleratorError("CUDA error: out of memory"), "memory"),
        (MemoryError(), "memory"),
        (torch.AcceleratorError("CUDA error: device-side assert triggered"), "device"),
        (ValueError("a bug"), "stage"),
    ],
)
def test_kinds_of_error(error, kind):
    assert Failure.of(error).kind == kind


@pytest.mark.parametrize(
    ("how", "kind", "message"),
    [
        (signal.SIGSEGV, "stage", f"its process crashed (Segmentation fault) at {crashes.__file__}, line 9"),
        (signal.SIGKILL, "memory", "its process was killed"),
        (None, "stage", "its process exited with status 3"),
    ],
)
def test_a_crash_is_named(how, kind, message):
    told = []
    assert perform_in_child(partial(crashes.crash, how), told.append) == Failure(kind, message)
    assert told == ["begun"]


def test_a_child_that_ends_well_is_no_failure():
    assert perform_in_child(crashes.survive, lambda message: None) is None


def test_a_stage_fails_once_its_workers_keep_dying_at_one_place(tmp_path):
    events, stage = Events(Builder(Store(os.fspath(tmp_path))), lambda work, update: None), LoopStage()
    stage.ref = Ref("trials", "key")
    work = events.builder.missing[stage.ref] = Work(stage, ResourceSettings())
    for share, cause in [(0.1, "gone"), (0.2, "gone"), (0.2, None), (0.2, "gone"), (0.2, "gone")]:
        events.hear(assignment := events.assign([work]), Update(stage.ref, share))
        events.lose(assignment, cause)
    assert work.alone and not work.outcome.done
    events.lose(events.assign([work]), "Traceback\nThe node was reclaimed")
    assert str(work.outcome.error) == "its worker was lost 4 times at one place. The node was reclaimed"


def test_work_in_the_background_goes_no_further_than_it_is_asked_to():
    begun = []

    def work(tell):
        for step in range(10):
            begun.append(step)
            tell(Update(Ref("trials", "key"), step))

    updates = in_background(work, waits=True)
    assert [next(updates).share for _ in range(2)] == [0, 1]
    updates.close()
    assert begun == [0, 1]

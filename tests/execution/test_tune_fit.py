"""How Tune's own classes treat a worker's death. No Ray is started."""

from unittest import mock

import pytest
from ray.air.execution._internal.actor_manager import RayActorManager
from ray.exceptions import OutOfMemoryError, RayActorError
from ray.tune.experiment import Trial

from orbis_ray.execution import tune_fit


@pytest.fixture
def trial(tmp_path):
    with mock.patch.object(Trial, "local_path", str(tmp_path)):
        yield Trial("worker", stub=True)


def test_a_worker_on_a_preempted_node_is_reported_lost_with_its_cause(trial, monkeypatch):
    trial.handle_error(RayActorError(error_msg="the node was reclaimed", preempted=True))
    assert not trial.should_recover()
    fit = mock.Mock(lanes={trial.trial_id: "lane"})
    monkeypatch.setitem(tune_fit._fits, "fit", fit)
    tune_fit._Listener("fit").on_trial_error(0, [trial], trial)
    lane, cause = fit.on_lost.call_args.args
    assert lane == "lane" and "the node was reclaimed" in cause


def test_a_worker_that_the_memory_monitor_kills_fails_alone():
    task = mock.Mock()
    RayActorManager._actor_task_failed(mock.Mock(), tracked_actor_task=task, exception=OutOfMemoryError("95% used"))
    error = task._on_error.call_args.args[1]
    assert isinstance(error, RayActorError) and "95% used" in str(error)

"""What a sweep does when Tune ends a whole fit, and at each of its steps. No Ray is started."""

from unittest import mock

import pytest
from ray.exceptions import NodeDiedError, OutOfMemoryError

from orbis_ray.execution import ray_tune
from orbis_ray.execution.resources import Request
from orbis_ray.execution.scheduler import Scheduler


def causes_after(death, monkeypatch):
    """The cause that is put down to each of two running Tune trials."""
    error, scheduler = RuntimeError("Caught unexpected exception"), mock.Mock()
    error.__cause__ = death
    monkeypatch.setattr("os.environ", {})
    monkeypatch.setattr("ray.tune.Tuner", mock.Mock(side_effect=error))
    fit = ray_tune.Fit(scheduler)
    fit.live = {str(pid): ray_tune._Live(Request(1, 0), mock.Mock(), pid=pid) for pid in (12, 123)}
    fit.run([])
    return [call.args[2] for call in scheduler.events.post.call_args_list]


def test_both_go_back_and_only_the_one_that_was_killed_is_blamed(monkeypatch):
    assert causes_after(OutOfMemoryError("pid=123, 9 GB"), monkeypatch) == [None, "OutOfMemoryError: pid=123, 9 GB"]


def test_a_death_that_names_no_worker_counts_against_all(monkeypatch):
    assert causes_after(NodeDiedError("gone"), monkeypatch) == ["NodeDiedError: gone"] * 2


def test_any_other_error_ends_the_sweep(monkeypatch):
    with pytest.raises(RuntimeError):
        causes_after(ValueError(), monkeypatch)


@pytest.mark.parametrize(
    ("actor", "trials", "waits"),
    [("idle", None, True), ("idle", "held back", True), ("idle", "ready", False), ("training", None, False)],
)
def test_a_step_with_nothing_for_tune_to_do_gives_way_to_the_drivers_stages(actor, trials, waits):
    planner, events = mock.Mock(), mock.Mock(running={"a stage in a thread": None})
    planner.builder.needed, planner.builder.take_ready.return_value = set(), []
    scheduler = Scheduler(planner, events, mock.Mock(), tick=lambda: None)
    if trials:
        scheduler.trials[Request(1, 0)].add(mock.Mock(**{"stage.seconds": 1.0}))
    if trials == "held back":
        scheduler.preparing.add(mock.Mock(**{"outcome.done": False}))
    fit = ray_tune.Fit(scheduler)
    fit.live["1"] = ray_tune._Live(Request(1, 0), mock.Mock(), finished_at=1.0 if actor == "idle" else None)
    ray_tune._fit.set(fit)
    ray_tune._Listener().on_step_begin(0, [])
    (timeout,) = events.take_in.call_args.args
    assert (timeout > 0) == waits

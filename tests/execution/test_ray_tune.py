"""What a sweep does when Tune ends a whole fit. No Ray is started."""

from unittest import mock

import pytest
from ray.exceptions import NodeDiedError, OutOfMemoryError

from orbis_ray.execution import ray_tune
from orbis_ray.execution.resources import Request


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

from unittest import mock

import pytest

from orbis_ray.execution.events import Events
from orbis_ray.execution.jobs import Update
from orbis_ray.execution.status import WAITING, StatusMeter
from orbis_ray.store.entries import Ref


@pytest.mark.parametrize(("silence", "activity"), [(1, "training"), (20, WAITING)])
def test_a_sweep_whose_short_trials_keep_ending_is_not_waiting_for_workers(silence, activity):
    works = {
        ref: mock.Mock(share=0, stage=mock.Mock(ref=ref, seconds=1)) for ref in (Ref("trials", key) for key in "ab")
    }
    planner = mock.Mock(builder=mock.Mock(missing=works), seconds_left=lambda: 1)
    events = Events(planner.builder, mock.Mock())
    with mock.patch("time.monotonic", return_value=100) as clock, mock.patch("orbis_ray.execution.status.count"):
        first, _ = (events.assign([work]) for work in works.values())
        events.hear(first, Update(Ref("trials", "a"), ended=True))
        clock.return_value += silence
        assert StatusMeter(planner, events).read().activity == activity

from hypothesis import given, settings
from hypothesis import strategies as st

from orbis_ray.execution.waiting import Waiting
from orbis_ray.graph.builder import Work
from orbis_ray.graph.resources import ResourceSettings
from orbis_ray.store.entries import Ref
from orbis_ray.training.loop import LoopStage

TENTHS = st.integers(0, 60).map(lambda tenths: tenths / 10)


def waiting_for(*stages, needed=(), lockstep=4):
    """Each stage is its group and its seconds, and is known by its position."""
    waiting = Waiting({Ref("test", str(number)) for number in needed})
    for number, (group, seconds) in enumerate(stages):
        stage = LoopStage()
        stage.ref, stage.group, stage.seconds = Ref("test", str(number)), group, seconds
        waiting.add(Work(stage, ResourceSettings(lockstep=lockstep)))
    return waiting


def take(waiting, share):
    return [[int(work.stage.ref.key) for work in group] for group in waiting.take(share)]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from([None, "a", "b", "c"]), TENTHS), max_size=40), TENTHS)
def test_every_stage_is_taken_once_and_only_with_its_own_group(stages, share):
    waiting, groups = waiting_for(*stages), []
    while waiting.count:
        groups += take(waiting, share)
    assert sorted(number for group in groups for number in group) == list(range(len(stages)))
    assert all(len(group) <= 4 and len({stages[number][0] for number in group}) == 1 for group in groups)


def test_what_others_wait_for_goes_first_and_then_the_longest():
    waiting = waiting_for(("a", 5), ("b", 50), ("c", 2), needed=[2])
    assert [take(waiting, 100) for _ in range(3)] == [[[2]], [[1]], [[0]]]


def test_a_group_is_split_to_keep_workers_busy_and_short_groups_are_bundled():
    assert take(waiting_for(*[("a", 10)] * 4), 20) == [[0, 1]]
    assert len(take(waiting_for(*((str(number), 0.1) for number in range(50))), 20)) == 10

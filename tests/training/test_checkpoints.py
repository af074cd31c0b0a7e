"""What checkpoints cost, and what becomes of damaged ones."""

import gc
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from orbis_ray.store import files
from orbis_ray.store.entries import Store
from orbis_ray.training import loop
from orbis_ray.training.memory import Memory
from orbis_ray.training.stage import TrainStage
from orbis_ray.training.state import checkpoints, notice
from orbis_ray.training.state.checkpoints import Checkpoints
from orbis_ray.training.state.snapshot import Snapshot
from tests.method_trials import digits, run, trial_spec


def size(content):
    return sum(map(len, content)) if isinstance(content, list) else len(content)


def test_every_form_of_tensor_comes_back_as_it_was(tmp_path):
    whole = torch.randn(2, 3, 4, 5)
    state = [whole, whole[1], whole[:, :1, 0, 0], whole.to(memory_format=torch.channels_last), whole[0, 0, 0, 3]]
    state += [
        whole > 0,
        whole.bfloat16(),
        torch.zeros(0, 3),
        torch.tensor(7),
        torch.ones(1).expand(3),
        whole[:1, 1, 1, 1],
    ]
    (saved := Checkpoints(Store(str(tmp_path)), "key")).save(1, state)
    torch.testing.assert_close(saved.load(1), state, rtol=0, atol=0)


def test_a_checkpoint_leaves_no_copy_of_itself_for_the_garbage_collector(tmp_path):
    """A long run hardly ever collects, so it would grow by one state for each checkpoint."""
    saved = Checkpoints(Store(str(tmp_path)), "key")
    state = {"weights": [torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last)]}
    saved.save(1, state)
    saved.load(1)  # for its imports
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)  # whatever only the collector can free then lands in gc.garbage
    try:
        saved.save(2, state)
        saved.load(2)
        gc.collect()
        assert not [each for each in gc.get_referents(*gc.garbage) if type(each) is torch.Tensor]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


def stage_of(store, method="vanilla"):
    return TrainStage(trial_spec(method, steps=8, eval_every=4, batch_size=16), digits(store)[0])


def test_kept_weights_are_written_once_and_deleted_when_nothing_holds_them(tmp_path, monkeypatch):
    written, write = [], files.write
    monkeypatch.setattr(
        files, "write", lambda location, content: written.append(size(content)) or write(location, content)
    )
    saved, first, second = Checkpoints(Store(str(tmp_path)), "key"), b"a" * 2**20, b"b" * 2**20
    for step, kept in enumerate((first, first, second), 1):
        saved.save(step, Snapshot([torch.tensor(step), kept]).content)
    assert written.count(2**20) == 2
    assert sum(written) < 2**21 + 3000
    assert len(list(tmp_path.glob("store/checkpoints/key/*"))) == 2
    assert saved.load(3)[3][1][1].tobytes() == second


@pytest.mark.parametrize("damaged", ["0*", "kept-*", "nothing"])
def test_a_damaged_checkpoint_changes_no_result_in_its_group(store, monkeypatch, damaged):
    monkeypatch.setattr(checkpoints, "_SMALLEST_KEPT_APART", 1)
    stages = [stage_of(store), stage_of(store, "lff")]
    for stage in stages:
        stage.checkpoints(store).clear()
    straight = run(store, *stages)
    run(store, *(stage.paused_after(1) for stage in stages))
    folder = Path(store.root, "checkpoints", stages[1].ref.key)
    assert len(list(folder.iterdir())) == 2
    for file in folder.glob(damaged):
        file.write_bytes(file.read_bytes()[:-1] + b"!")
    assert run(store, *stages) == straight


class Counting(loop.LoopStage):
    """Its own run and checkpoints, on a clock of its own: a step takes 1 s, and a checkpoint 5 s."""

    step, stop, seconds, now = 0, 5000, 0.0, 0.0
    memory = Memory(5 * loop._GUESSED_BYTES_PER_SECOND, 0)

    def __init__(self, at_each_step=lambda step: None):
        self.saved, self.at_each_step = [], at_each_step

    def start(self, store, shared):
        return self

    def checkpoints(self, store):
        return SimpleNamespace(latest_step=int, save=self.save)

    def save(self, step, state):
        self.now += 5
        self.saved.append(step)

    def advance(self):
        self.step, self.now = self.step + 1, self.now + 1
        self.at_each_step(self.step)

    output = state_dict = dict

    def run_alone(self, monkeypatch):
        monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: self.now, perf_counter=float))
        assert list(self.run_together([self], None, lambda *_: None)) == [(self, {})]


def test_slow_checkpoints_become_rare_enough_to_take_2_percent(monkeypatch):
    (stage := Counting()).run_alone(monkeypatch)
    assert stage.saved == list(range(250, 5000, 250))


def test_a_notice_is_answered_with_one_checkpoint(monkeypatch, tmp_path):
    monkeypatch.setenv(notice.FOLDER_VARIABLE, str(tmp_path))
    progress = []
    stage = Counting(lambda step: step in (7, 9) and progress.append(notice.give(str(tmp_path), 0)))
    stage.stop = 20
    stage.run_alone(monkeypatch)
    assert (stage.saved, progress) == ([7], [False, True])

import errno
import itertools

import pytest

from orbis_ray.errors import OrbisError
from orbis_ray.store import files
from tests.sweeps import brief, results_csv, run

SWEEP = brief(
    {"method": "lff+orbis", "orbis.pool": "none", "train.steps": 4, "resources.checkpoint_seconds": 0}, seeds=2
)


def test_wherever_the_disk_fills_the_same_command_ends_whole(tmp_path, monkeypatch):
    write, writes = files.write, []
    with monkeypatch.context() as patch:
        patch.setattr(files, "write", lambda *arguments: (writes.append(1), write(*arguments)))
        undisturbed = results_csv(run(SWEEP, tmp_path / "undisturbed").folder)
    # The last writes are left out, since the number of times that a plan is saved depends on the clock.
    for room in range(0, len(writes) * 3 // 4, 7):
        written = itertools.count()

        def write_while_there_is_room(location, content, room=room, written=written):
            if next(written) >= room:
                raise OSError(errno.ENOSPC, "No space left on device")
            write(location, content)

        with monkeypatch.context() as patch, pytest.raises((OSError, OrbisError), match="No space left"):
            patch.setattr(files, "write", write_while_there_is_room)
            run(SWEEP, tmp_path / str(room))
        assert results_csv(run(SWEEP, tmp_path / str(room)).folder) == undisturbed

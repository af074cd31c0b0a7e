from pathlib import Path

import numpy as np
import pytest

from orbis_ray.errors import InputError
from orbis_ray.store import files
from orbis_ray.store.entries import DamagedEntry, Output, Ref, Store

REF = Ref("things", "key")


@pytest.fixture
def store(tmp_path):
    store = Store(str(tmp_path))
    store.create()
    store.put(REF, {"setting": 1}, Output({"answer": 42}, {"array": np.arange(5), "text": b"words"}))
    return store


def test_an_entry_comes_back_whole(store):
    entry = store[REF]
    assert (entry.meta, entry.key_inputs, entry.read("text")) == ({"answer": 42}, {"setting": 1}, b"words")
    assert entry.array("array").tolist() == entry.mapped("array").tolist() == [0, 1, 2, 3, 4]


def test_an_attempt_that_stops_before_its_marker_changes_nothing(store, monkeypatch):
    write = files.write

    def all_but_markers(location, content):
        if location.endswith("commit.json"):
            raise OSError("No space left on device")
        write(location, content)

    monkeypatch.setattr(files, "write", all_but_markers)
    for ref in (REF, Ref("things", "other")):
        with pytest.raises(OSError, match="No space"):
            store.put(ref, {}, Output({"answer": 0}, {"text": b"other"}))
    assert store[REF].read("text") == b"words"
    assert store.get(Ref("things", "other")) is None


def test_an_edited_marker_or_a_shortened_file_is_no_entry(store):
    marker, text = Path(store.folder(REF), "commit.json"), Path(store[REF].location("text"))
    whole = marker.read_text()
    marker.write_text(whole.replace('"answer": 42', '"answer": 43'))
    assert store.get(REF) is None
    marker.write_text(whole)
    text.write_bytes(b"word")
    assert store.get(REF) is None


def test_a_changed_byte_is_noticed_when_read(store):
    Path(store[REF].location("text")).write_bytes(b"wards")
    with pytest.raises(DamagedEntry):
        store[REF].read("text")
    assert store.get(REF) is None


def test_a_later_format_is_refused(store):
    Path(store.root, "format.json").write_text('{"version": 999}')
    with pytest.raises(InputError, match="store format 999"):
        store.create()


def test_a_file_is_no_output_folder(tmp_path):
    (tmp_path / "sweep.yaml").touch()
    with pytest.raises(InputError, match="is a file"):
        Store(str(tmp_path / "sweep.yaml")).check_format()

"""A small JPEG without metadata skips Pillow's reading of its header, which must change nothing."""

import io

import numpy as np
import pytest
from PIL import Image

from orbis_ray.data import decode as decoder


def outcome(content):
    try:
        picture = decoder.decode(content)
    except decoder.UnreadableImage as error:
        return str(error)
    return picture.mode, picture.size, picture.tobytes()


@pytest.mark.parametrize(
    "options", [{}, {"subsampling": 0, "optimize": True}, {"restart_marker_blocks": 1, "comment": "a cat"}]
)
def test_whole_and_damaged_files_give_what_they_do_through_pillows_reader(options, monkeypatch):
    rng = np.random.default_rng(0)
    Image.fromarray(rng.integers(0, 256, (21, 35, 3), np.uint8)).save(file := io.BytesIO(), "JPEG", **options)
    whole = file.getvalue()
    cut = [whole[:end] for end in range(len(whole) - 1, 0, -13)]
    changed = [whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :] for at in range(0, len(whole), 7)]
    contents = [whole, whole + b"trailing", whole[:-2], *cut, *changed]
    assert decoder._plain_jpeg_size(whole) == (35, 21)
    found = list(map(outcome, contents))
    monkeypatch.setattr(decoder, "_plain_jpeg_size", lambda content: None)
    assert found == list(map(outcome, contents))

"""Reading one evaluation of a trial's stored predictions."""

from pathlib import Path

import numpy as np
import pytest

from orbis_ray.evaluation.history import parts_of, stored_predictions
from orbis_ray.store.entries import DamagedEntry, Output, Ref, Store


def test_one_evaluation_of_a_large_file_is_read_and_checked_by_itself(tmp_path):
    store, ref = Store(str(tmp_path)), Ref("trials", "0")
    log_p = np.random.default_rng(0).normal(size=(3, 2000, 10)).astype(np.float16)
    files = {"predictions.test.log_p": log_p, "predictions.test.predicted": log_p.argmax(2).astype(np.uint8)}
    store.put(ref, {}, Output({"curve": [{}] * 3, "parts": parts_of(files)}, files))
    path = Path(store[ref].location("predictions.test.log_p"))
    path.write_bytes(path.read_bytes()[:-4] + b"oops")
    first, second, last = stored_predictions(store[ref], "test", "", 10)
    assert np.array_equal([first.array("log_p"), second.array("log_p")], log_p[:2])
    assert np.array_equal(last.predicted, log_p[2].argmax(1))
    with pytest.raises(DamagedEntry):
        last.array("log_p")
    assert store.get(ref) is None

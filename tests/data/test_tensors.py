import threading

import numpy as np
import torch
from PIL import Image

from orbis_ray.data.images.collection import Images
from orbis_ray.data.images.decode import Geometry
from orbis_ray.data.packed.pixels import PixelSource, source_for
from orbis_ray.data.packed.tensors import JoinedTensors, free_device_memory, open_source
from orbis_ray.data.packed.vectors import Vectors
from orbis_ray.models.networks import FeatureExtractor
from orbis_ray.store.entries import Store

CPU = torch.device("cpu")


def opened(values, out):
    store, source = Store(str(out)), source_for(Vectors(values, range(len(values))), Geometry(8))
    for stage in source.stages:
        store.put(stage.ref, {}, stage.run(store, None))
    return open_source(source, store, CPU)


def test_vectors_are_standardised_by_column_and_a_missing_value_becomes_the_mean(tmp_path):
    values = np.random.default_rng(0).normal([3, 1.7e9, 5, 0], [2, 1e4, 0, 1], (200, 4)).astype(np.float32)
    values[::3, 3] = np.nan
    tensors = opened(values, tmp_path)
    mean, deviation = np.nanmean(values, 0, float), np.nanstd(values.astype(float), 0) + np.array([0, 0, 1, 0])
    np.testing.assert_allclose(tensors.statistics, [mean, deviation], rtol=1e-9)
    found = FeatureExtractor(torch.nn.Flatten(), tensors.shape, tensors.statistics, "fp32")(torch.tensor(values))
    np.testing.assert_allclose(found, np.nan_to_num((values - mean) / deviation), atol=0.01)


def test_freeing_the_device_changes_no_row(tmp_path):
    tensors, rows = opened(values := np.arange(20, dtype=np.float32).reshape(10, 2), tmp_path), np.array([7, 0, 7])
    free_device_memory()
    assert tensors.resident is None
    np.testing.assert_array_equal(tensors.gather(rows), values[rows])


def test_prefetched_rows_of_a_file_are_read_off_the_training_thread(tmp_path, monkeypatch):
    tensors = opened(values := np.arange(40, dtype=np.float32).reshape(20, 2), tmp_path)
    free_device_memory()
    threads, read = [], tensors._read
    monkeypatch.setattr(tensors, "_read", lambda rows: threads.append(threading.current_thread()) or read(rows))
    tensors.prefetch(rows := np.array([7, 19, 0]))
    np.testing.assert_array_equal(tensors.gather(np.tile(rows, 2)), values[np.tile(rows, 2)])
    assert len(threads) == 1
    assert threads[0] is not threading.current_thread()


def test_a_preview_names_columns_and_categories():
    vectors = Vectors(np.array([[39, 0, 1]]), ["row 2"], ["age", "job=cook", "job=clerk"])
    assert vectors.take(np.array([0])).preview(0) == "age=39, job=clerk"


class Counted(Images):
    def __init__(self):
        self.digests, self.opened = np.array([b"counted %d" % row for row in range(9)], "S16"), []

    def open(self, row, *detail):
        self.opened.append(row)
        return Image.new("RGB", (4, 4), (row,) * 3)


def test_prefetched_images_are_decoded_once(tmp_path):
    images = Counted()
    pool = open_source(PixelSource(images, Geometry(4), largest_packed=0), Store(str(tmp_path)), CPU)
    joined = JoinedTensors([pool, pool])
    joined.prefetch(np.array([3, 14]))
    assert joined.gather(np.array([14, 3, 1, 3]))[:, 0, 0, 0].tolist() == [5, 3, 1, 3]
    assert sorted(images.opened) == [1, 3, 5]

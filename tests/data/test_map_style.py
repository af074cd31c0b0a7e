"""A data set plug-in may hand over a map-style torch `Dataset`."""

import pickle
import uuid

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import Dataset, TensorDataset

from orbis_ray.data.images.decode import Geometry
from orbis_ray.errors import InputError, StageError
from orbis_ray.plugin import Labels, Manifest, Split, Vectors
from tests.sweeps import brief, run

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 3, 8, 8), np.uint8)
LABELS = np.arange(6) % 2


class Mapped(Dataset):
    def __init__(self, change):
        self.change = change

    def __len__(self):
        return len(PIXELS)

    def __getitem__(self, row):
        return self.change(PIXELS[row]), LABELS[row]


def test_images_are_the_same_inputs_in_every_form_and_reach_a_worker():
    forms = [
        TensorDataset(torch.from_numpy(PIXELS), torch.from_numpy(LABELS)),
        Mapped(lambda pixels: torch.from_numpy(pixels) / 255),
        Mapped(lambda pixels: pixels.transpose(1, 2, 0)),
        Mapped(lambda pixels: Image.fromarray(pixels.transpose(1, 2, 0))),
    ]
    splits = [Split.of_items(form) for form in forms]
    assert len({split.inputs.digest for split in splits}) == 1
    assert len(set(splits[0].inputs.digests)) == 6
    for split in splits:
        assert split.labels.label.tolist() == LABELS.tolist()
        sent = pickle.loads(pickle.dumps(split.inputs.take(np.array([4, 1]))))
        np.testing.assert_array_equal(sent.pixels(Geometry(8)), PIXELS[[4, 1]])


def test_vectors_texts_and_pairs():
    values = torch.arange(12.0).view(6, 2)
    vectors = Split(TensorDataset(values), Labels(torch.from_numpy(LABELS))).inputs
    assert vectors.digest == Vectors(values.numpy(), [""] * 6).digest
    splits = Manifest(["a", "b"], {"train": [("x", 0), ("y", 1)], "test": [(("p", "q"), 1)]}, "balanced").splits
    assert [split.inputs.rows() for split in splits.values()] == [[("x",), ("y",)], [("p", "q")]]


def test_an_image_that_changes_after_it_was_hashed_is_not_trained_on():
    pixels = torch.from_numpy(PIXELS.copy())
    images = Split(TensorDataset(pixels), Labels(LABELS)).inputs
    pixels[3] += 1
    with pytest.raises(StageError, match="TensorDataset #3 changed"):
        images.pixels(Geometry(8))


@pytest.mark.parametrize(
    ("items", "message"),
    [
        (Mapped(lambda pixels: torch.rand(3, 8, 8)), "#0 is different each time"),
        (Mapped(lambda pixels: (pixels - 128.0) / 64), "Take out any Normalize"),
        (Mapped(lambda pixels: {"image": pixels}), "this dict is none of those"),
        ([(np.ones(2), 0), (np.ones(3), 1)], "#1 is a vector of length 3, and #0 is a vector of length 2"),
        ([("premise", "hypothesis")], "a pair of texts is given as"),
        ([(np.ones(2), 0.5)], "with a class's number"),
        ([np.ones(2)], "with a class's number"),
        (iter([]), "which has __len__ and __getitem__"),
        ([], "is empty"),
    ],
)
def test_refusals(items, message):
    with pytest.raises(InputError, match=message):
        Split.of_items(items)


def test_labels_must_fit():
    with pytest.raises(InputError, match="6 inputs and 2 labels"):
        Split(Mapped(np.asarray), Labels(LABELS[:2]))
    with pytest.raises(InputError, match="2 classes, and the label 2 in test"):
        Manifest(["a", "b"], {"train": [("x", 0), ("y", 1)], "test": [("z", 2)]}, "balanced").check("it")


PLUGIN = """
import torch
from orbis_ray.plugin import Dataset, DataSettings, Manifest

class Shade(DataSettings):
    lift: float = 0.5

class Shades(Dataset):
    name = "shades"
    Settings = Shade

    def read(self):
        def part(seed):
            labels = torch.arange(40) % 2
            noise = torch.rand(40, 3, 8, 8, generator=torch.Generator().manual_seed(seed))
            return torch.utils.data.TensorDataset(noise / 2 + self.settings.lift * labels.view(-1, 1, 1, 1), labels)
        return Manifest(["dark", "light"], {"train": part(0), "test": part(1)}, "balanced")
"""


def test_a_sweep_learns_from_one_and_is_keyed_by_its_content(tmp_path):
    (plugin := tmp_path / f"plugin_{uuid.uuid4().hex}.py").write_text(PLUGIN)
    settings = {"dataset": "shades", "data.size": 8, "model": "mlp", "train.steps": 100, "train.eval_every": 100}
    sweep = brief(settings | {"train.lr": 0.01}, plugins=[str(plugin)])
    outcomes = [run(sweep, tmp_path / "out", f"data.lift={lift}") for lift in (0.5, 0.5, 0)]
    assert [outcome.counts.trained for outcome in outcomes] == [1, 0, 1]
    planted, _, noise = (next(iter(outcome.results.rows()))["test_balanced"] for outcome in outcomes)
    assert planted > 0.85
    assert noise < 0.75

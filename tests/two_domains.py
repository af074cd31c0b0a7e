"""Small generated data with two domains, and trials on it that a test can step by hand."""

from dataclasses import replace

import numpy as np

from orbis_ray.data.images.collection import MadeImages
from orbis_ray.data.images.decode import Geometry
from orbis_ray.data.manifest import Labels, Manifest, Split
from orbis_ray.data.packed.texts import Texts
from orbis_ray.data.packed.vectors import Vectors
from orbis_ray.models.hf_backbone import HfBackbone, HfSettings
from orbis_ray.training.inputs import TrialData
from orbis_ray.training.shared import Shared
from orbis_ray.training.stage import TrainStage
from tests.stages import build, trial_spec
from tests.text_models import WORDS, tiny_bert

SIDE = 4
SKEWED = {(0, 0): 90, (0, 1): 6, (1, 0): 6, (1, 1): 90}
EVEN = dict.fromkeys(SKEWED, 40)


def _pictures(red, green, seed):
    """Noise, with each image's own faint addition to its rows of red, and a plain one to its green."""
    pixels = np.random.default_rng(seed).normal(100, 25, (len(green), SIDE, SIDE, 3))
    pixels[..., 0] += np.array(red)[:, :, None]
    pixels[..., 1] += 100 * np.array(green)[:, None, None]
    return pixels.clip(0, 255).astype(np.uint8)


def _split(labels, red, seed):
    arguments = (tuple(map(tuple, red.tolist())), tuple(labels.bias.tolist()), seed)
    return Split(MadeImages.of("test", len(labels), _pictures, arguments, arguments), labels)


def group_labels(sizes):
    """From {(class, domain): count}."""
    label, bias = np.repeat(list(sizes), list(sizes.values()), 0).T
    return Labels(label, bias, label == bias)


def single_label(train=SKEWED, val=EVEN, val_has_bias=True):
    """The class is hard to see, and the domain is easy."""
    splits = {}
    for seed, (name, sizes) in enumerate({"train": train, "val": val, "test": EVEN}.items()):
        labels = group_labels(sizes)
        splits[name] = _split(labels, 15 * np.outer(labels.label, np.ones(SIDE)), seed)
    if not val_has_bias:
        splits["val"] = replace(splits["val"], labels=Labels(splits["val"].labels.label))
    return TrialData(Manifest(["a", "b"], splits, "unbiased", ["0", "1"], "two_domain"), Geometry(SIDE, "squash", 1.0))


def multi_label():
    """Each row of an image shows one attribute, and every attribute is commoner in domain 1."""
    splits = {}
    for seed, name in enumerate(("train", "val", "test")):
        rng = np.random.default_rng(seed)
        bias = rng.integers(0, 2, 128)
        label = (rng.random((128, SIDE)) < 0.2 + 0.3 * bias[:, None]).astype(np.uint8)
        splits[name] = _split(Labels(label, bias), 100.0 * label, seed)
    manifest = Manifest(list("abcd"), splits, "weighted_map", ["0", "1"], "multi_label")
    return TrialData(manifest, Geometry(SIDE, "squash", 1.0))


def _with_inputs(make, unknown):
    splits = {}
    for seed, (name, sizes) in enumerate({"train": SKEWED, "val": EVEN, "test": EVEN}.items()):
        labels = group_labels(sizes)
        inputs = make(labels, np.random.default_rng(seed), [f"{name} {row}" for row in range(len(labels))])
        if name == "train" or unknown.step:
            labels.bias[unknown], labels.aligned[unknown] = -1, False
        splits[name] = Split(inputs, labels)
    return Manifest(["a", "b"], splits, "unbiased", ["0", "1"])


def vectors(unknown=slice(0)):
    """The same problem as vectors. The bias of the rows in `unknown` is hidden: in every split if it has a step."""

    def make(labels, rng, names):
        values = rng.normal(size=(len(labels), 6))
        values[:, :2] += np.stack([2 * labels.label, 5 * labels.bias], 1)
        return Vectors(values, names)

    return TrialData(_with_inputs(make, unknown), Geometry(SIDE))


def texts(folder):
    """The same as texts of several lengths, with a tiny Transformers backbone."""

    def make(labels, rng, names):
        filler = [" ".join(rng.choice(WORDS[2:], rng.integers(1, 6))) for _ in names]
        rows = zip(labels.label, labels.bias, filler, strict=True)
        return Texts([f"{'not ' * bias}{WORDS[label]} {rest}" for label, bias, rest in rows], None, names)

    backbone = HfBackbone(HfSettings(), tiny_bert(folder))
    return backbone, TrialData(_with_inputs(make, slice(0)), Geometry(SIDE), backbone)


def stage(data, method, settings=None, **recipe):
    return TrainStage(trial_spec(method, settings, **{"batch_size": 32, "lr": 3e-3, **recipe}), data)


class _Alone(Shared):
    """Keeps nothing from step to step, so that a test need not end each one."""

    def this_step(self, key, compute):
        return compute()


def started(store, stage):
    """The trial before its first step."""
    for need in stage.needs:
        build(store, need)
    return stage.start(store, _Alone())


def first_batch(trial):
    return trial.context.batch(trial.sampler, 0)

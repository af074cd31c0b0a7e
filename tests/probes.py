"""Figures from code that the stored loss curves do not reach: decoding images, and timm and text models.

Each is stored beside those curves. All inputs and weights are made here, so nothing is downloaded.
"""

import io
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import ExifTags, Image

from orbis_ray.data.images.decode import Geometry, decode, levels
from orbis_ray.data.packed.pixels import source_for
from orbis_ray.data.packed.tensors import open_source
from orbis_ray.data.packed.texts import Texts
from orbis_ray.models.backbone import BACKBONES
from orbis_ray.models.hardware import torch_seeded
from orbis_ray.models.hf_backbone import HfBackbone, HfSettings
from orbis_ray.models.networks import FeatureExtractor
from orbis_ray.models.shape import InputShape
from orbis_ray.models.timm_backbone import timm_backbone
from orbis_ray.store.entries import Store
from tests.stages import build
from tests.text_models import tiny_bert

CPU = torch.device("cpu")


def _projections(name, values):
    """Three random sums of the values. Unlike a mean, they change when values move or some rise as others fall."""
    values = np.asarray(values, np.float64).ravel()
    directions = np.random.default_rng(0).normal(size=(3, len(values))) / np.sqrt(len(values))
    return {f"{name}@{at}": float(f"{each:.7g}") for at, each in enumerate(directions @ (values - values.mean()))} | {
        f"{name}@mean": float(f"{values.mean():.7g}")
    }


def _saved(image, form, **options):
    image.save(file := io.BytesIO(), form, **options)
    return file.getvalue()


def decoding():
    """Files of each kind that the decoder treats in its own way, under each way of making a square."""
    noise = np.random.default_rng(0).integers(0, 256, (20, 28, 4), np.uint8)
    colour = Image.fromarray(noise[..., :3])
    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    files = {
        "png": _saved(colour, "PNG"),
        "turned": _saved(colour, "PNG", exif=turned),
        "transparent": _saved(Image.fromarray(noise), "PNG"),
        "grey": _saved(colour.convert("L"), "BMP"),
        "deep": _saved(Image.fromarray(noise[..., 0].astype(np.uint16) * 13), "PNG"),
        "deep colour": b"P6 28 20 65535\n" + (noise[..., :3].astype(np.uint16) * 4).astype(">u2").tobytes(),
        "large jpeg": _saved(colour.resize((1400, 1100), Image.Resampling.NEAREST), "JPEG"),
    }
    figures = {}
    for name, content in files.items():
        image = decode(content, 12)
        geometries = (Geometry(12), Geometry(12, "crop", 0.8).scaled_for(np.array([levels(image)])))
        figures |= _projections(name, [geometry.apply(image) for geometry in geometries])
        figures[f"{name}@width"] = image.width
    return figures


def timm_models():
    """Fresh networks in training mode: our two stems of a ResNet, and a transformer whose patches do not fit."""
    backbones = [BACKBONES[name](BACKBONES[name].Settings()) for name in ("resnet18", "resnet18_cifar")]
    shape, figures = InputShape.of(24), {}
    images = torch.from_numpy(np.random.default_rng(0).random((4, 3, 24, 24), np.float32))
    for backbone in (*backbones, timm_backbone("test_vit")):
        with torch_seeded(0, CPU), torch.no_grad():
            network = FeatureExtractor(backbone.build_for(shape), shape, backbone.usual_statistics(), "fp32")
            figures |= _projections(backbone.name, network(images))
    return figures


def text_model():
    """Single texts and pairs, one of them too long, from their characters to their features."""
    first, second = ["good film", "The plot is not very good", "bad " * 40], ["a film", "bad and unknown", "plot"]
    figures = {}
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        backbone, store = HfBackbone(HfSettings(max_tokens=24), tiny_bert(Path(folder, "bert"))), Store(folder)
        encoder = backbone.pretrained(0)[0].eval()
        for name, texts in {"single": Texts(first, None, first), "pairs": Texts(first, second, first)}.items():
            source = source_for(texts, Geometry(8), backbone)
            for stage in source.stages:
                build(store, stage)
            figures |= _projections(name, encoder(open_source(source, store, CPU).gather(np.arange(len(texts)))))
    return figures


_RESNETS = ("orbis_ray.models.backbones.resnet18", "orbis_ray.models.backbones.resnet18_cifar")
PROBES = {
    "decoding": (("orbis_ray.data.images.decode",), decoding),
    "timm_models": ((*_RESNETS, "orbis_ray.models.networks"), timm_models),
    "text_model": (("orbis_ray.models.hf_backbone", "orbis_ray.data.packed.texts"), text_model),
}
"""Each probe, with the modules whose versions, and those of their imports, stand for what it measures."""

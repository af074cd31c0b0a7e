"""Loading a data set or an open set with no planner."""

from orbis_ray.data.dataset import DATASETS
from orbis_ray.data.images.decode import Geometry
from orbis_ray.data.images.listing import ImageLister
from orbis_ray.data.images.open_set import open_images
from orbis_ray.store.digest_cache import DigestCache
from orbis_ray.store.entries import Store


def finder():
    return ImageLister(DigestCache(Store("/nonexistent/store"), save=False))


def load(name, root, rho=None, **settings):
    kind = DATASETS[name]
    paths = {
        key: str(value) for key, value in {"root": root, **settings}.items() if key in kind.Settings.paths and value
    }
    return kind(kind.Settings(**(settings | paths)), rho, finder()).load()


def open_set(root):
    return open_images(str(root), "open.root", finder())


def names(images):
    return [images.name(row) for row in range(len(images))]


def pixels(images, size=32):
    """uint8 [N, size, size, 3]."""
    return images.pixels(Geometry(size)).transpose(0, 2, 3, 1)


def sizes(manifest):
    return {name: len(split) for name, split in manifest.splits.items()}


def essence(manifest):
    """All that a result depends on."""
    splits = {
        name: (split.inputs.digest, {field: array.tolist() for field, array in split.labels.arrays().items()})
        for name, split in manifest.splits.items()
    }
    return manifest.classes, manifest.bias_values, manifest.headline, manifest.task, splits

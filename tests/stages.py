"""Running stages in the test's own process, with no planner and no Ray."""

import numpy as np

from orbis_ray.data.dataset import DATASETS
from orbis_ray.data.images.listing import ImageLister
from orbis_ray.data.images.views import ViewSettings
from orbis_ray.data.packed.pixels import PixelSource
from orbis_ray.methods import METHODS
from orbis_ray.models.backbone import BACKBONES
from orbis_ray.models.hardware import Hardware
from orbis_ray.store.digest_cache import DigestCache
from orbis_ray.store.records import Record
from orbis_ray.training.finder import Finder
from orbis_ray.training.inputs import Pool, TrialData
from orbis_ray.training.settings import TrainSettings
from orbis_ray.training.spec import Part, TrialSpec


def no_progress(stage, share):
    pass


def build(store, *stages, progress=no_progress):
    """Store these stages, side by side, after all that they need. Returns their entries."""
    missing = [stage for stage in stages if store.get(stage.ref) is None]
    for stage in missing:
        for need in stage.needs:
            build(store, need)
    for stage, result in type(missing[0]).run_together(missing, store, progress) if missing else ():
        if isinstance(result, Exception):
            raise result
        store.put(stage.ref, stage.key_inputs, result)
        stage.tidy(store)
    return [store[stage.ref] for stage in stages]


def record(store, stage):
    return Record.model_validate(build(store, stage)[0].meta)


def digits(store, rho=0.05):
    """The built-in digits, and their open set's 300 digits as a pool."""
    kind = DATASETS["digits"]
    dataset = kind(kind.Settings(size=12), rho, ImageLister(DigestCache(store, save=False)))
    geometry, rows = dataset.settings.geometry, np.arange(300)
    return TrialData(dataset.load(), geometry), Pool(PixelSource(dataset.open_set().take(rows), geometry), rows // 30)


def trial_spec(method, settings=None, model="mlp", select="last", seed=0, **train):
    """`settings` holds each component's own, by name: {"orbis": {"lambda": 0.1}}."""
    parts = [
        Part(METHODS[name], METHODS[name].Settings(**(settings or {}).get(name, {}))) for name in method.split("+")
    ]
    finders = [part for part in parts[1:] if issubclass(part.kind, Finder)]
    backbone = BACKBONES[model]
    return TrialSpec(
        method=parts[0],
        addons=tuple(sorted((part for part in parts[1:] if part not in finders), key=lambda part: part.kind.order)),
        backbone=backbone(backbone.Settings()),
        train=TrainSettings(**{"steps": 100, **train}),
        views=ViewSettings(flip=0, min_area=0.6, blur=0),
        select=select,
        hardware=Hardware("cpu", "fp32"),
        seed=seed,
        finder=finders[0] if finders else None,
    )

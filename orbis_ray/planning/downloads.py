"""All that a sweep needs from the network: published weights, tokenizers, and data with `data.download`."""

from orbis_ray.data.dataset import DATASETS
from orbis_ray.data.images.listing import ImageLister
from orbis_ray.data.packed.texts import TokenizerStage
from orbis_ray.graph.stage import Stage
from orbis_ray.models.weights import PretrainedWeights
from orbis_ray.spec.cells import Sweep
from orbis_ray.spec.setup import Setup
from orbis_ray.store.digest_cache import DigestCache
from orbis_ray.store.entries import Store


def missing_downloads(sweep: Sweep, store: Store) -> list[Stage]:
    """The stages that would download something and are not stored. They are found without reading any data."""
    stages = {stage.ref: stage for cell in sweep.cells for stage in _downloads(cell.setup)}
    return [stage for ref, stage in stages.items() if not store.get(ref)]


def download_data(sweep: Sweep, store: Store) -> None:
    """Read the data sets that have `data.download` set, which makes them fetch what their folders lack."""
    lister = ImageLister(DigestCache(store, save=True))
    for choice in dict.fromkeys(cell.setup.data for cell in sweep.cells):
        if getattr(choice.settings, "download", False):
            DATASETS[choice.dataset](choice.settings, choice.rho, lister).load()


def _downloads(setup: Setup) -> list[Stage]:
    backbone, size, encoder = setup.spec.backbone, setup.data.settings.size, setup.encoder
    stages: list[Stage] = []
    if setup.init == "pretrained":
        stages.append(PretrainedWeights(backbone, size))
    if "image" not in backbone.takes and "text" in backbone.takes:
        stages.append(TokenizerStage(backbone))
    if encoder and not encoder.simclr and not encoder.settings.is_file:
        if setup.pool:
            stages.append(PretrainedWeights(encoder.backbone, encoder.settings.side))
        if setup.init == "encoder":
            stages.append(PretrainedWeights(encoder.backbone, size))
    return stages

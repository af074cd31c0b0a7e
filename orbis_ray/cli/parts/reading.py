"""Reading data by dotted settings, outside any sweep."""

from collections.abc import Sequence
from typing import Any

from orbis_ray.cli.parts.options import absolute
from orbis_ray.data.dataset import DATASETS, Dataset
from orbis_ray.data.images.listing import ImageLister
from orbis_ray.data.manifest import Manifest
from orbis_ray.models.hardware import Hardware
from orbis_ray.spec.resolve import Resolver
from orbis_ray.spec.sweep_file import load_sweep_file

Given = dict[str, Any]
"""Dotted settings."""
NO_MODEL = {"model": "linear", "train.freeze": "none"}
"""For questions that do not concern the model, which might otherwise be looked up on the network."""
PATHS = ("data.root", "data.images", "data.features", "data.extra", "data.cinic", "open.root")


def given_settings(overrides: Sequence[str]) -> Given:
    """The values of `--set`, with each path made absolute."""
    written = load_sweep_file({"base": {}}, overrides).base
    return {key: absolute(str(g.value)) if key in PATHS and g.value else g.value for key, g in written.items()}


class Reader:
    """Checks dotted settings, and reads the data that they name."""

    def __init__(self, lister: ImageLister) -> None:
        self._lister = lister
        self._resolver = Resolver(lambda device, precision: Hardware("cpu", "fp32"))

    def settings(self, given: Given) -> Any:
        """The typed `data.*` settings."""
        return self._resolver.from_settings(given | NO_MODEL).data.settings

    def manifest(self, given: Given) -> Manifest:
        """The data set that these settings name."""
        choice = self._resolver.from_settings(given | NO_MODEL).data
        return self.loaded(DATASETS[choice.dataset](choice.settings, choice.rho, self._lister))

    def loaded(self, dataset: Dataset) -> Manifest:
        """The data set as a sweep would have it."""
        return dataset.load()

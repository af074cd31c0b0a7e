"""What the settings `method` and `dataset` name."""

import re
from collections.abc import Callable
from typing import TypeVar

from orbis_ray.data.dataset import DATASETS
from orbis_ray.errors import InputError
from orbis_ray.methods import METHODS
from orbis_ray.spec.layers import Given, Layer
from orbis_ray.training.estimator import Estimator
from orbis_ray.training.finder import Finder
from orbis_ray.training.method import AddOn, Component, Method

T = TypeVar("T")


def components(method: str) -> tuple[type[Component], ...]:
    """The method, then any finder, then the add-ons in their canonical order."""
    try:
        kinds = [METHODS[name.strip().lower()] for name in method.split("+")]
    except InputError as error:
        raise InputError(f"{error} For one of your own, name its file under plugins.") from None
    addons = sorted((kind for kind in kinds if issubclass(kind, AddOn)), key=lambda kind: (kind.order, kind.name))
    finders = [kind for kind in kinds if issubclass(kind, Finder)]
    methods = [kind for kind in kinds if issubclass(kind, Method | Estimator) and kind not in finders]
    if len(set(kinds)) < len(kinds):
        raise InputError("a name is in it twice")
    if not methods and finders:
        raise InputError(f"a finder gives its bias labels to a method, as in groupdro+{finders[0].name}")
    if not methods:
        raise InputError(f"an add-on joins a method, as in vanilla+{addons[0].name}")
    if len(methods) > 1:
        raise InputError(
            f"{' and '.join(kind.name for kind in methods)} are both methods, and only add-ons can join one"
        )
    if len(finders) > 1:
        raise InputError(f"{' and '.join(kind.name for kind in finders)} are both finders, and a method takes one")
    return (methods[0], *finders, *addons)


def method_name(method: str) -> str:
    return "+".join(kind.name for kind in components(method))


def named_method(name: str) -> str | None:
    """The method that a variant's or a baseline's name stands for, if any."""
    try:
        return method_name(name)
    except InputError:
        return None


def looked_up(given: Given, find: Callable[[str], T]) -> T:
    if not isinstance(given.value, str):
        raise given.refused(
            "it must be a name" + (". To sweep a list, put it under grid" if isinstance(given.value, list) else "")
        )
    try:
        return find(given.value)
    except InputError as error:
        raise given.refused(str(error)) from None


def dataset_name(given: Layer) -> str:
    return looked_up(given["dataset"], lambda name: DATASETS[name.lower()].name) if "dataset" in given else "digits"


def is_one_line(name: str) -> bool:
    """Whether a name that a user chose is free of line breaks and other control characters."""
    return not re.search("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]", name)

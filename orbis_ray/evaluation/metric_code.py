"""The identity of the built-in metrics' code. It is in no training key, and is stored beside what it has measured."""

import pkgutil
from functools import cache

from orbis_ray.evaluation import metrics
from orbis_ray.graph.code import code_digest, edited_modules, modules_used

_MODULES = tuple(module.name for module in pkgutil.iter_modules(metrics.__path__, f"{metrics.__name__}."))


@cache
def metrics_digest() -> str:
    """A digest that changes whenever a built-in metric may give another value."""
    return code_digest(_MODULES)


def edited_metrics() -> list[str]:
    """The digests of the metrics' modules that are not as they were released."""
    return sorted(modules_used(_MODULES)[module] for module in edited_modules(_MODULES))

"""One file per method, estimator, add-on or finder, named as sweep files name it. `parts` holds what they share."""

from orbis_ray.registry import Registry
from orbis_ray.training.method import Component

METHODS: Registry[Component] = Registry("method, add-on or finder", __name__)

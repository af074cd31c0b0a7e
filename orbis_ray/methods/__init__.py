"""One file per method, add-on or finder, named as sweep files name it. Files that start with `_` hold shared parts."""

from orbis_ray.registry import Registry
from orbis_ray.training.method import Component

METHODS: Registry[Component] = Registry("method, add-on or finder", __name__)

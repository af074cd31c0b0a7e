"""The former names of `data.tensors`."""

from orbis_ray.data.tensors import InputTensors as Pixels
from orbis_ray.data.tensors import JoinedTensors as JoinedPixels
from orbis_ray.data.tensors import open_source as open_pixels

__all__ = ["JoinedPixels", "Pixels", "open_pixels"]

"""A matrix of features in a file of its own."""

import io
import zipfile

import numpy as np

from orbis_ray.data.text import read_bytes, some_of
from orbis_ray.errors import InputError

ARRAY_SUFFIXES = (".npy", ".npz", ".safetensors")


def read_array(source: str) -> np.ndarray:
    """[rows, length] from a .npy file, or from a .npz or .safetensors file that holds one matrix."""
    import safetensors.numpy

    if not source.lower().endswith(ARRAY_SUFFIXES):
        raise InputError(f"data.features: {source} is no .npy, .npz or .safetensors file. Save it with numpy.save.")
    content = read_bytes(source)
    try:
        is_numpy = source.lower().endswith((".npy", ".npz"))
        loaded = np.load(io.BytesIO(content)) if is_numpy else safetensors.numpy.load(content)
        arrays = {"its array": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, KeyError, zipfile.BadZipFile, safetensors.SafetensorError) as error:
        raise InputError(f"data.features: {source} holds no plain array of numbers ({error})") from None
    matrices = [array for array in arrays.values() if array.ndim == 2 and array.dtype.kind in "fiub" and array.size]
    if len(matrices) != 1:
        found = some_of([f"{name} is {array.dtype} {list(array.shape)}" for name, array in arrays.items()])
        raise InputError(f"data.features: {source} must hold one matrix of numbers, [rows, features], and {found}")
    values = matrices[0] if matrices[0].dtype.itemsize > 4 else matrices[0].astype(np.float32, copy=False)
    if (is_infinite := (np.abs(values) > np.finfo(np.float32).max).any(1)).any():
        raise InputError(f"data.features: row {is_infinite.argmax() + 1} of {source} holds an infinity")
    return values

"""The four IDX files of MNIST (LeCun, Cortes and Burges)."""

import gzip
import hashlib
import math
import struct
import zlib

import numpy as np

from orbis_ray.data.text import read_bytes
from orbis_ray.errors import InputError
from orbis_ray.store import files

MIRROR = "https://ossci-datasets.s3.amazonaws.com/mnist"
CHECKSUMS = {
    "train-images-idx3-ubyte": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte": "d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte": "9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte": "ec29112dd5afa0611ce80d1b7f02629c",
}
"""The MD5 of each file's gzip archive, as published."""


def find_mnist(root: str) -> dict[str, str]:
    """The MNIST files that lie in `root`, or where torchvision puts them, packed or not."""
    found: dict[str, str] = {}
    for folder in (root, f"{root}/raw", f"{root}/MNIST/raw", f"{root}/MNIST"):
        for name in CHECKSUMS:
            for spelling in (name, f"{name}.gz", name.replace("-idx", ".idx")):
                if name not in found and files.stat(f"{folder}/{spelling}"):
                    found[name] = f"{folder}/{spelling}"
    return found


def download_mnist(root: str) -> None:
    """Fetch the files that `root` lacks."""
    import http.client
    import urllib.request

    for name in sorted(CHECKSUMS.keys() - find_mnist(root).keys()):
        url = f"{MIRROR}/{name}.gz"
        try:
            with urllib.request.urlopen(url, timeout=60) as response:
                content = response.read()
            if hashlib.md5(content, usedforsecurity=False).hexdigest() != CHECKSUMS[name]:
                raise InputError(f"data.download: {url} gave something other than the published file")
            files.write(f"{root}/{name}.gz", content)
        except (OSError, http.client.HTTPException) as error:
            raise InputError(f"data.download: cannot fetch {url} into {root}: {error}") from None


def read_idx(location: str, dimensions: int) -> np.ndarray:
    content = read_bytes(location)
    try:
        content = gzip.decompress(content) if location.endswith(".gz") else content
        magic, *shape = struct.unpack_from(f">{1 + dimensions}I", content)
    except (OSError, EOFError, zlib.error, struct.error) as error:
        raise InputError(f"{location} is damaged ({error}). Download it again.") from None
    values = np.frombuffer(content, np.uint8, offset=4 + 4 * dimensions)
    if magic != 0x800 + dimensions or len(values) != math.prod(shape):
        raise InputError(f"{location} is not a whole IDX file of {'labels' if dimensions == 1 else 'images'}")
    return values.reshape(shape)

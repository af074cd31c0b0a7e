import functools
import gzip
import hashlib
import http.server
import threading

import numpy as np
import pytest

from orbis_ray.data import mnist
from orbis_ray.data.colouring import COLOURS
from orbis_ray.errors import InputError
from tests import trees
from tests.readers import essence, load, pixels, sizes


def test_made_from_mnist(tree):
    manifest = load("cmnist", tree("mnist"), 0.1)
    assert sizes(manifest) == {"train": 220, "val": 20, "test": 100}
    assert [int((~split.labels.aligned).sum()) for split in manifest.splits.values()] == [22, 2, 90]
    val = manifest.splits["val"]
    content = gzip.decompress((tree("mnist") / "MNIST/raw/train-images-idx3-ubyte.gz").read_bytes())
    grey = np.frombuffer(content[16:], np.uint8).reshape(-1, 28, 28, 1)[220:]
    colours = np.array(list(COLOURS.values()))[val.labels.bias]
    np.testing.assert_allclose(pixels(val.inputs, 28), grey * colours[:, None, None], atol=6)
    assert val.labels.label.tolist() == list(range(10)) * 2
    assert (val.labels.aligned == (val.labels.label == val.labels.bias)).all()


def test_made_pixels_are_the_same_one_by_one(tree):
    images = load("cmnist", tree("mnist"), 0.1).splits["test"].inputs.take(np.array([5, 2]))
    np.testing.assert_array_equal(pixels(images, 28), [np.asarray(images.open(row)) for row in range(2)])


def test_a_smaller_rho_conflicts_in_a_subset_and_shares_the_test_set(tree):
    few, many = (load("cmnist", tree("mnist"), rho).splits for rho in (0.02, 0.2))
    assert (few["train"].labels.aligned >= many["train"].labels.aligned).all()
    assert few["train"].inputs.digest != many["train"].inputs.digest
    assert few["test"].inputs.digest == many["test"].inputs.digest


def test_unpacked_files(tree, tmp_path):
    for file in (tree("mnist") / "MNIST/raw").iterdir():
        (tmp_path / file.stem.replace("-idx", ".idx")).write_bytes(gzip.decompress(file.read_bytes()))
    unpacked, packed = (load("cmnist", root, 0.1).splits["train"].inputs for root in (tmp_path, tree("mnist")))
    np.testing.assert_array_equal(pixels(unpacked, 28), pixels(packed, 28))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<html>403</html>", "page of HTML"),
        (b"\x1f\x8b\x08", "damaged"),
        (gzip.compress(bytes(20), mtime=0), "not a whole IDX"),
    ],
)
def test_a_wrong_file(tmp_path, content, message):
    (trees.mnist(tmp_path, 24, 10) / "MNIST/raw/t10k-labels-idx1-ubyte.gz").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load("cmnist", tmp_path, 0.1)


@pytest.fixture
def requests(tree, monkeypatch):
    """The paths asked of a mirror on loopback that serves the generated files."""
    raw, asked = tree("mnist") / "MNIST/raw", []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            asked.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=raw)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(mnist, "MIRROR", f"http://127.0.0.1:{server.server_port}")
        for file in raw.iterdir():
            monkeypatch.setitem(mnist.CHECKSUMS, file.stem, hashlib.md5(file.read_bytes()).hexdigest())
        yield asked
        server.shutdown()


def test_it_downloads_once_and_only_if_asked(tree, tmp_path, requests):
    with pytest.raises(InputError, match=r"data.download: true"):
        load("cmnist", tmp_path / "new", 0.1)
    assert not requests
    for _ in range(2):
        assert essence(load("cmnist", tmp_path / "new", 0.1, download=True)) == essence(
            load("cmnist", tree("mnist"), 0.1)
        )
    assert len(requests) == 4


def test_a_wrong_download_is_not_kept(tmp_path, requests, monkeypatch):
    monkeypatch.setitem(mnist.CHECKSUMS, "t10k-images-idx3-ubyte", "0" * 32)
    with pytest.raises(InputError, match="other than the published file"):
        load("cmnist", tmp_path, 0.1, download=True)
    assert not list(tmp_path.iterdir())

import os

from orbis_ray.store import files
from orbis_ray.store.digest_cache import DigestCache
from orbis_ray.store.entries import Store
from orbis_ray.store.hashing import content_digest


def test_a_file_replaced_under_its_old_size_and_time_is_read_again(tmp_path):
    cache, path = DigestCache(Store(str(tmp_path / "out")), save=True), tmp_path / "image"
    for content in (b"one", b"two"):
        path.write_bytes(content)
        os.utime(path, (1, 1))
        assert cache.digests("source", [files.stat(str(path))]).tobytes() == content_digest(content)

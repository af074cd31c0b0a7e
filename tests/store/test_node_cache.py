import pytest

from orbis_ray.store import files, node_cache
from orbis_ray.store.hashing import content_digest


@pytest.mark.parametrize(
    ("total_gb", "free_gb", "is_kept"),
    [(250, 30, True), (250, 22, False), (4000, 220, True), (20, 4, True), (20, 2, False)],
)
def test_a_copy_is_kept_while_ray_and_the_results_have_room(total_gb, free_gb, is_kept, disk, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "node_cache", lambda: str(tmp_path))
    disk.total, disk.free = total_gb * 10**9, free_gb * 10**9
    digest = content_digest(b"an image")
    node_cache.offer(node_cache.path_of(digest), b"an image")
    assert node_cache.read(digest) == (b"an image" if is_kept else None)

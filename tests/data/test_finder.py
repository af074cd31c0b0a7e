import os
import shutil
import unicodedata

import pytest

from orbis_ray.data.images.decode import UnreadableImage
from orbis_ray.data.images.listing import ImageLister
from orbis_ray.errors import InputError, StageError
from orbis_ray.store import digest_cache, files
from orbis_ray.store.digest_cache import DigestCache
from orbis_ray.store.entries import Store
from tests import trees
from tests.readers import finder, names


def found(folder):
    return [name.removeprefix(f"{folder}/") for name in names(finder().folder(str(folder)))]


def test_litter_and_sidecars_are_ignored(tmp_path):
    image = trees.save(tmp_path / "a/1.JPG")
    for name in ("a/._1.JPG", "__MACOSX/a/1.JPG", "a/.ipynb_checkpoints/1.JPG", "a/@eaDir/1.JPG", "a/1.JPG.bak"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(image, tmp_path / name)
    for name in ("Thumbs.db", ".DS_Store", "README", "a/1.json", "desktop.ini"):
        (tmp_path / name).write_text("not an image")
    assert found(tmp_path) == ["a/1.JPG"]


def test_the_extension_does_not_matter(tmp_path):
    for name in ("a.jpg", "b", "c.php", "d.png?width=200"):
        trees.save(tmp_path / "1.png").rename(tmp_path / name)
    images = finder().folder(str(tmp_path))
    assert [images.open(row).size for row in range(len(images))] == [(32, 32)] * 4


def test_a_root_inside_a_hidden_folder(tmp_path):
    trees.save(tmp_path / ".cache/a/1.png")
    assert found(tmp_path / ".cache") == ["a/1.png"]


def test_links_are_followed_but_not_round_a_loop(tmp_path):
    trees.save(tmp_path / "elsewhere/1.png")
    trees.save(tmp_path / "root/a/2.png")
    (tmp_path / "root/b").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "root/a/up").symlink_to("..")
    assert found(tmp_path / "root") == ["a/2.png", "b/1.png"]


def test_a_broken_link_is_an_unreadable_image(tmp_path):
    (tmp_path / "1.png").symlink_to("gone.png")
    with pytest.raises(UnreadableImage, match="missing"):
        finder().folder(str(tmp_path)).open(0)


def test_a_name_that_is_not_utf8(tmp_path):
    trees.save(tmp_path / "1.png").rename(tmp_path / os.fsdecode(b"caf\xe9.png"))
    with pytest.raises(InputError, match=r"caf.*not UTF-8"):
        found(tmp_path)


@pytest.mark.parametrize(("on_disk", "listed"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_an_accent_encoded_either_way(tmp_path, on_disk, listed):
    path = trees.save(tmp_path / unicodedata.normalize(on_disk, "café.png"))
    assert names(finder().listed("list", [unicodedata.normalize(listed, str(path))])) == [str(path)]


def test_a_file_that_changes_after_planning(tmp_path):
    trees.save(tmp_path / "1.png")
    images = finder().folder(str(tmp_path))
    trees.save(tmp_path / "1.png", label=1)
    with pytest.raises(StageError, match="changed during the sweep"):
        images.open(0)


class TestDigestCache:
    @pytest.fixture
    def read_now(self, tmp_path, monkeypatch):
        """Lists five images as a new process would, and returns them with the names of the files that it read."""
        trees.open_folder(tmp_path / "images", 5)
        read, real = [], files.read
        monkeypatch.setattr(files, "read", lambda location: read.append(location) or real(location))

        def look(save=True):
            read.clear()
            images = ImageLister(DigestCache(Store(str(tmp_path / "store")), save)).folder(str(tmp_path / "images"))
            return images, [os.path.basename(location) for location in read if location.endswith(".png")]

        return look

    def test_only_new_and_changed_files_are_read_again(self, tmp_path, read_now):
        first, read = read_now()
        assert len(read) == 5
        again, read = read_now()
        assert (again.digest, read) == (first.digest, [])
        trees.save(tmp_path / "images/00002.png", label=7)
        trees.save(tmp_path / "images/new.png")
        changed, read = read_now()
        assert read == ["00002.png", "new.png"]
        assert (changed.digests[:5] == first.digests).tolist() == [True, True, False, True, True]

    def test_a_dry_run_writes_nothing(self, tmp_path, read_now):
        read_now(save=False)
        assert not (tmp_path / "store").exists()

    def test_a_damaged_cache_is_rebuilt(self, tmp_path, read_now):
        first, _ = read_now()
        (cache,) = tmp_path.glob("store/**/digests/*")
        cache.write_bytes(cache.read_bytes()[:-1] + b"?")
        again, read = read_now()
        assert (again.digest, len(read)) == (first.digest, 5)

    def test_an_interrupted_reading_continues(self, read_now, monkeypatch):
        monkeypatch.setattr(digest_cache, "_FILES_PER_BATCH", 2)
        monkeypatch.setattr(digest_cache, "_SECONDS_BETWEEN_SAVES", -1)
        real = digest_cache._content

        def interrupted(location):
            if location.endswith("00003.png"):
                raise KeyboardInterrupt
            return real(location)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(digest_cache, "_content", interrupted)
            read_now()
        assert read_now()[1] == ["00002.png", "00003.png", "00004.png"]

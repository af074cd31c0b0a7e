import shutil
import tarfile

import pytest

from orbis_ray.data.images.decode import UnreadableImage
from orbis_ray.errors import InputError
from tests import trees
from tests.forms import CSV_FORMS, TEXT_FORMS, rewrite
from tests.readers import names, open_set

NAMES = ["a/1.png", "a/two words, 2.JPG", "b/3.png", "b/é 4.png"]
LIST_FORMS = TEXT_FORMS | {
    "plain": lambda text: text,
    "labels": lambda text: text.replace("\n", " 17\n"),
    "labels after a semicolon": lambda text: text.replace("\n", ";cat\n"),
    "labels after a tab, and a header": lambda text: "image\tlabel\n" + text.replace("\n", "\tcat\n"),
    "quotes": lambda text: "".join(f'"{line}"\n' for line in text.splitlines()),
    "pasted with its Markdown fence": lambda text: f"```text\n{text}```\n",
    "from find": lambda text: "".join(f"./{line}\n" for line in text.splitlines()),
    "backslashes": CSV_FORMS["backslashes"],
    "reversed and repeated": lambda text: "\n".join(text.splitlines()[::-1] * 2),
    "a column": lambda text: "score,Path\n" + "".join(f'0.5,"{line}"\n' for line in text.splitlines()),
}


@pytest.fixture
def root(tmp_path):
    for name in NAMES:
        trees.save(tmp_path / name)
    return tmp_path


@pytest.mark.parametrize("form", LIST_FORMS)
def test_every_form_of_list_gives_the_folder(root, form):
    listed = open_set(rewrite(root / "list.txt", LIST_FORMS[form]("".join(f"{name}\n" for name in NAMES))))
    assert names(listed) == [f"{root}/{name}" for name in NAMES]
    assert listed.digest == open_set(root).digest


def test_a_first_line_without_an_extension_is_no_title(root):
    shutil.copy(root / "a/1.png", root / "a/download")
    listed = open_set(rewrite(root / "list.txt", "My images\na/download\nb/3.png"))
    assert names(listed) == [f"{root}/a/download", f"{root}/b/3.png"]


def test_absolute_paths(root):
    assert names(open_set(rewrite(root / "a/list.txt", f"{root}/b/3.png"))) == [f"{root}/b/3.png"]


def test_a_missing_file_is_unreadable(root):
    images = open_set(rewrite(root / "list.txt", "a/0.png\na/1.png\nb/3.png"))
    assert len(images) == 3
    with pytest.raises(UnreadableImage, match="missing"):
        images.open(0)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a/list.txt", "a/1.png\nb/3.png", "a/a/1.png and 1 more .* start from its own folder"),
        ("list.txt", "\n", "holds no images"),
        ("list.txt", "<html><body>Quota exceeded", "page of HTML"),
        ("list.txt", "http://images.invalid/1.jpg", "web addresses"),
        ("photos.tar.gz", "", "is compressed"),
        ("a/1.png", "", "is one image"),
    ],
)
def test_a_wrong_list(root, name, text, message):
    with pytest.raises(InputError, match=message):
        open_set(rewrite(root / name, text))


def test_a_missing_open_set_says_what_one_is(tmp_path):
    with pytest.raises(InputError, match=r"open.root: there is no folder or list file .*WebVision"):
        open_set(tmp_path / "gone")


def test_webvision(tree, tmp_path):
    root = tree("webvision")
    assert len(open_set(root)) == 60
    assert open_set(root).digest == open_set(root / "info/train_filelist_all.txt").digest
    assert open_set(root / "info/train_filelist_google.txt").digest == open_set(root / "google").digest
    assert open_set(root / "info/val_filelist.txt").digest == open_set(root / "val_images_256").digest
    google_only = shutil.copytree(root, tmp_path / "copy", ignore=shutil.ignore_patterns("flickr"))
    assert open_set(google_only).digest == open_set(root / "google").digest


def shard(path, members):
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w") as tar:
        for name in members:
            trees.save(path.parent / "image.png")
            tar.add(path.parent / "image.png", name)
    (path.parent / "image.png").unlink()
    return path


def test_braces_and_globs_name_shards(tmp_path):
    for number in range(3):
        shard(tmp_path / f"open/s-{number:03}.tar", [f"{number}.png"])
    patterns = {"open/s-{000..001}.tar": "01", "open/s-{000,002}.tar": "02", "o*/*.tar": "012", "open/s-00[12].*": "12"}
    for pattern, numbers in patterns.items():
        assert "".join(name[-5] for name in names(open_set(tmp_path / pattern))) == numbers
    for pattern, message in {"open/s-{000..003}.tar": r"no file .*s-003\.tar", "open/t*.tar": "no file"}.items():
        with pytest.raises(InputError, match=message):
            open_set(tmp_path / pattern)


def test_a_sample_of_a_shard_is_one_image(tmp_path):
    kept = ["0.jpg", "1.jpg", "2.jpg", "3.rgb.png", "cat.1.jpg", "cat.2.jpg", "St.Ives.jpg", "St.Louis.jpg"]
    members = ["0.jpg", "0.mask.png", "1.depth.png", "1.jpg", "2.png", "2.jpg", "3.seg.png", *kept[3:]]
    assert [name.rpartition("/")[2] for name in names(open_set(shard(tmp_path / "a.tar", members)))] == kept

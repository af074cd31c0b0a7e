"""Small trees of generated images in each published layout. Every function returns what `data.root` would name.

A picture's stripes give its class and its tint gives its bias value, so both can be learnt. No two are alike, even to
the screen for duplicates.
"""

import csv
import gzip
import pickle
import struct
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from orbis_ray.data.colouring import COLOURS
from orbis_ray.data.images.cifar_batches import CLASSES as CIFAR_CLASSES
from orbis_ray.data.sets.celeba import ATTRIBUTES

RATIOS = ("0.5pct", "1pct", "2pct", "5pct")
BAR_CLASSES = ("climbing", "diving", "fishing", "pole vaulting", "racing", "throwing")
_TINTS = np.array(list(COLOURS.values()))


def picture(label, bias, seed, side=32):
    """uint8 [side, side, 3]."""
    blotches = Image.fromarray(np.random.default_rng(seed).integers(0, 256, (8, 8), np.uint8))
    noise = np.asarray(blotches.resize((side, side), Image.Resampling.BILINEAR)) / 255
    down, across = np.mgrid[:side, :side] / side
    stripes = np.sin(2 * np.pi * (2 + label // 2) * (down if label % 2 else across)) / 2 + 0.5
    return (255 * (0.25 * stripes + 0.75 * noise)[..., None] * _TINTS[bias % len(_TINTS)]).astype(np.uint8)


def save(path, label=0, bias=0, side=32):
    """The picture depends on the last parts of its path, so two trees in different folders are equal."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(picture(label, bias, zlib.crc32("/".join(path.parts[-2:]).encode()), side)).save(path)
    return path


def _named(folder, prefix, pairs, by_class=True):
    for number, (label, bias) in enumerate(pairs):
        save((folder / str(label) if by_class else folder) / f"{prefix}{number}_{label}_{bias}.png", label, bias)


def _pairs(classes, aligned, conflicting):
    """(class, bias value), with these counts for each class."""
    shifts = [0] * aligned + [1 + number % (classes - 1) for number in range(conflicting)]
    return [(label, (label + shift) % classes) for label in range(classes) for shift in shifts]


def align_conflict(root, classes, ratios=RATIOS, aligned=12, shared_valid=False, valid_by_class=False):
    """Each class has `aligned` aligned training images and 1, 2, ... conflicting ones as the ratio rises."""
    root = Path(root)
    for number, ratio in enumerate(ratios, 1):
        _named(root / ratio / "align", "", _pairs(classes, aligned, 0))
        _named(root / ratio / "conflict", "", _pairs(classes, 0, number))
        _named(root / ("" if shared_valid else ratio) / "valid", "7000", _pairs(classes, 2, 1), valid_by_class)
    _named(root / "test", "9000", _pairs(classes, 2, 2), not shared_valid)
    return root


def cmnist(root, ratios=RATIOS):
    return align_conflict(root, 10, ratios, aligned=4)


def cifar10c(root, ratios=RATIOS):
    return align_conflict(root, 10, ratios, aligned=4, valid_by_class=True)


def bffhq(root, ratios=RATIOS, aligned=12):
    return align_conflict(root, 2, ratios, aligned, shared_valid=True)


def dogs_and_cats(root):
    return align_conflict(root, 2, ("1pct", "5pct"))


def bar(root):
    """The 1% and 5% split. As in the published files, the bias in a name means nothing."""
    root = Path(root)
    _named(root / "train/align", "", _pairs(6, 4, 0))
    _named(root / "train/conflict/1pct", "5000", _pairs(6, 1, 0))
    _named(root / "train/conflict/5pct", "5000", _pairs(6, 2, 0))
    _named(root / "valid", "7000", _pairs(6, 1, 0))
    _named(root / "test", "9000", _pairs(6, 2, 0))
    return root


def bar_original(root):
    for label, name in enumerate(BAR_CLASSES):
        for number in range(6):
            split = "train" if number < 4 else "test"
            save(Path(root, split, f"{name}_{number}.jpg"), label, label + (split == "test"))
    return Path(root)


def mnist(root, train=240, test=100):
    """IDX files where torchvision puts them."""
    raw = Path(root, "MNIST/raw")
    raw.mkdir(parents=True)
    for stem, count in (("train", train), ("t10k", test)):
        labels = (np.arange(count) % 10).astype(np.uint8)
        images = np.stack([picture(int(label), 1, [count, row], 28)[..., 0] for row, label in enumerate(labels)])
        for name, array in ((f"{stem}-images-idx3-ubyte.gz", images), (f"{stem}-labels-idx1-ubyte.gz", labels)):
            header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
            (raw / name).write_bytes(gzip.compress(header + array.tobytes(), mtime=0))
    return Path(root)


def cifar10_arrays(split, per_class):
    labels = np.arange(10 * per_class) % 10
    return np.stack([picture(int(label), row // 10, [len(split), row]) for row, label in enumerate(labels)]), labels


def cifar10_batches(root, per_class=40, test_per_class=2, protocol=2):
    """With 40 a class, 2 of each are in the minority domain; `data.fraction: 5%` leaves 20 images."""
    folder = Path(root, "cifar-10-batches-py")
    folder.mkdir(parents=True)
    train = zip(*(np.array_split(array, 5) for array in cifar10_arrays("train", per_class)), strict=True)
    batches = {f"data_batch_{number}": batch for number, batch in enumerate(train, 1)}
    for name, (images, labels) in (batches | {"test_batch": cifar10_arrays("test", test_per_class)}).items():
        data = images.transpose(0, 3, 1, 2).reshape(len(images), -1)
        batch = {"batch_label": name, "labels": labels.tolist(), "data": data, "filenames": ["a.png"] * len(data)}
        (folder / name).write_bytes(pickle.dumps(batch, protocol))
    return Path(root)


def cifar10_folders(root, per_class=40, test_per_class=2):
    """The same pictures as `cifar10_batches`."""
    for split, count in (("train", per_class), ("test", test_per_class)):
        for row, (image, label) in enumerate(zip(*cifar10_arrays(split, count), strict=True)):
            Path(root, split, CIFAR_CLASSES[label]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(Path(root, split, CIFAR_CLASSES[label], f"{row:04}.png"))
    return Path(root)


def cinic10(root, per_class=40, test_per_class=2):
    """For `data.cinic`."""
    for split, count in (("train", per_class), ("test", test_per_class)):
        for label, name in enumerate(CIFAR_CLASSES):
            for stem in [f"cifar10-{split}-1", *(f"n0{label}{len(split)}_{number}" for number in range(count))]:
                save(Path(root, split, name, f"{stem}.png"), label, 9)
    return Path(root)


def celeba_truth(count=120):
    """File names, partitions, and −1/+1 attributes [count, 40]. Most blond or made-up faces are women's."""
    attributes = np.random.default_rng(0).choice([-1, 1], (count, len(ATTRIBUTES)))
    row = np.arange(count)
    male = attributes[:, ATTRIBUTES.index("Male")] = np.where(row % 2, 1, -1)
    attributes[:, ATTRIBUTES.index("Blond_Hair")] = np.where(row % 10 < 2, male, -male)
    attributes[:, ATTRIBUTES.index("Heavy_Makeup")] = np.where(row % 10 >= 8, male, -male)
    return [f"{number + 1:06}.jpg" for number in row], np.digitize(row, [count * 2 // 3, count * 5 // 6]), attributes


def celeba(root, layout="torchvision", count=120):
    """`layout` is `torchvision`, `kaggle` or `official`."""
    images, attribute_file, partition_file = {
        "torchvision": ("celeba/img_align_celeba", "celeba/list_attr_celeba.txt", "celeba/list_eval_partition.txt"),
        "kaggle": ("img_align_celeba/img_align_celeba", "list_attr_celeba.csv", "list_eval_partition.csv"),
        "official": ("images", "Anno/list_attr_celeba.txt", "Eval/list_eval_partition.txt"),
    }[layout]
    names, partitions, attributes = celeba_truth(count)
    for number, (name, row) in enumerate(zip(names, attributes > 0, strict=True)):
        Path(root, images).mkdir(parents=True, exist_ok=True)
        blond, male = (int(row[ATTRIBUTES.index(each)]) for each in ("Blond_Hair", "Male"))
        Image.fromarray(picture(blond, 4 * male, number)[:, :26]).save(Path(root, images, name))
    gap = "," if layout == "kaggle" else " "
    values = [gap.join(f"{value:{1 if layout == 'kaggle' else 2}}" for value in row) for row in attributes]
    headers = [f"{count}\n{' '.join(ATTRIBUTES)} \n", ""]
    if layout == "kaggle":
        headers = [f"image_id,{','.join(ATTRIBUTES)}\n", "image_id,partition\n"]
    for file, header, cells in zip((attribute_file, partition_file), headers, (values, partitions), strict=True):
        Path(root, file).parent.mkdir(exist_ok=True)
        Path(root, file).write_text(header + "".join(f"{n}{gap}{c}\n" for n, c in zip(names, cells, strict=True)))
    return Path(root)


def waterbirds(root):
    folder, rows = Path(root, "waterbird_complete95_forest2water2"), []
    for split, (aligned, conflicting) in enumerate([(12, 2), (5, 5), (3, 3)]):
        for label, place in _pairs(2, aligned, conflicting):
            name = f"00{len(rows) % 3 + 1}.Some_Bird/Bird_{len(rows):04}.jpg"
            save(folder / name, label, 4 * place)
            rows.append([len(rows) + 1, name, label, split, place, "/o/ocean/00002178.jpg"])
    _write_csv(folder / "metadata.csv", ["img_id", "img_filename", "y", "split", "place", "place_filename"], rows)
    return folder


def webvision(root, per_query=10):
    """For `open.root`: 4 queries from Google, 2 from Flickr, and 3 validation images outside the open set."""
    root, lists = Path(root), {}
    for part, queries in (("google", 4), ("flickr", 2)):
        names = [(f"{part}/q{q + 1:04}/{part[0]}{n}.jpg", q) for q in range(queries) for n in range(per_query)]
        for number, (name, query) in enumerate(names):
            save(root / name, query, number)
        lists[f"train_filelist_{part}"] = "".join(f"{name} {query}\n" for name, query in names)
    lists["train_filelist_all"] = lists["train_filelist_google"] + lists["train_filelist_flickr"]
    lists["val_filelist"] = "".join(f"{save(root / f'val_images_256/val{n:06}.jpg').name} 0\n" for n in range(3))
    (root / "info").mkdir()
    for name, text in lists.items():
        (root / "info" / f"{name}.txt").write_text(text)
    return root


def open_folder(root, count=60):
    for number in range(count):
        save(Path(root, f"{number:05}.png"), number % 10, number // 10)
    return Path(root)


def curated(root, classes=("0", "1"), per_class=4):
    """For `data.extra`. The default classes are those of bFFHQ."""
    for label, name in enumerate(classes):
        for number in range(per_class):
            save(Path(root, name, f"curated{number}.png"), label, number)
    return Path(root)


def folder(root):
    """Cats and dogs; 12 of each train, 10 validate and 4 test."""
    table(root)
    Path(root, "labels.csv").unlink()
    return Path(root)


def table(root):
    """The images of `folder`, with a CSV. Cats are mostly dark and dogs mostly bright."""
    rows = []
    for split, (aligned, conflicting) in {"train": (10, 2), "val": (5, 5), "test": (2, 2)}.items():
        for label, bias in _pairs(2, aligned, conflicting):
            name = f"{split}/{('cat', 'dog')[label]}/{len(rows):03}.png"
            save(Path(root, name), label, 6 - 5 * bias)
            rows.append([name, ("cat", "dog")[label], split, ("dark", "bright")[bias]])
    return _write_csv(Path(root, "labels.csv"), ["path", "label", "split", "bias"], rows)


def _write_csv(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])
    return path


def urbancars(root):
    """One photograph, and its mask, in each of the eight groups of each split."""
    kinds = ("urban", "country")
    for share, split in ((0.95, "train"), (0.5, "val"), (0.5, "test")):
        for label, place, beside in np.ndindex(2, 2, 2):
            group = f"obj-{kinds[label]}_bg-{kinds[place]}_co_occur_obj-{kinds[beside]}"
            for name in (f"{split}.jpg", f"{split}_mask.png"):
                save(
                    Path(root, f"urbancars/bg-{share}_co_occur_obj-{share}", split, group, name),
                    label,
                    2 * place + beside,
                )
    return Path(root)

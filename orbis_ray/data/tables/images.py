"""The images of a table: those inside it, or the files that it names, wherever and however it was written."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from orbis_ray.data.images.collection import Images, JoinedImages
from orbis_ray.data.images.listing import ImageLister, is_image, is_litter, look_for
from orbis_ray.data.manifest import Labels
from orbis_ray.data.split_names import split_named_in
from orbis_ray.data.tables.parquet import ParquetImages, is_parquet
from orbis_ray.data.tables.sheet import NoSuchColumn
from orbis_ray.data.tables.table import LabelledTable
from orbis_ray.data.text import listed_locations
from orbis_ray.errors import InputError
from orbis_ray.store import files

_SAMPLED_PATHS = 25

Found = tuple[Images, np.ndarray, list[str]]
"""An image for each row, an order of the rows that sorting the table does not change, and notes for the plan."""


def table_images(table: LabelledTable, labels: Labels, start: str | None, finder: ImageLister) -> Found:
    """The images of the table's rows. `start` is the setting `data.images`."""
    is_inside = all(map(is_parquet, table.sources)) and not table.sheet.holds_text(table.roles.inputs[0])
    return _images_inside(table, finder) if is_inside else _image_files(table, labels, start, finder)


def _image_files(table: LabelledTable, labels: Labels, start: str | None, finder: ImageLister) -> Found:
    sheet, rows, column = table.sheet, table.rows, table.roles.inputs[0]
    cells = sheet.cells(column)
    paths = [cells[row] for row in rows.tolist()]
    del cells
    if "" in paths:
        raise sheet.error(rows[paths.index("")], f"{column} is empty")
    locations: list[str] = []
    notes: list[str] = []
    for source, end in zip(table.sources, np.searchsorted(rows, np.cumsum(list(table.sources.values()))), strict=True):
        if end > (first := len(locations)):
            splits = [table.splits[split] for split in table.split_of[first:end].tolist()]
            found, note = _locate(paths[first:end], source, start or files.parent(source), splits)
            locations += found
            notes = notes or note
    del paths
    images = finder.listed(sheet.source, locations)
    order = np.argsort(images.locations, kind="stable")
    again = np.flatnonzero(images.locations[order[1:]] == images.locations[order[:-1]])
    earlier, later = order[again], order[again + 1]
    for facts in (table.split_of, labels.label, labels.bias):
        if facts is not None and (differs := facts[earlier] != facts[later]).any():
            at = differs.argmax()
            other = sheet.place(rows[earlier[at]]).removeprefix(f"{sheet.source}, ")
            raise sheet.error(rows[later[at]], f"{locations[later[at]]} has another split, label or bias on {other}")
    if len(again):
        notes.append(f"{len(again):,} of the table's rows repeat an earlier one, and count again.")
    return images, order, notes


def _images_inside(table: LabelledTable, finder: ImageLister) -> Found:
    parts = [ParquetImages.of(source, table.roles.inputs[0], finder.file_digest(source)) for source in table.sources]
    names = np.array([name for _, names in parts for name in names], object)[table.rows]
    return JoinedImages([images for images, _ in parts]).take(table.rows), np.argsort(names, kind="stable"), []


def _locate(paths: list[str], source: str, start: str, splits: list[str]) -> tuple[list[str], list[str]]:
    """The location of each path in the table `source`, and notes for the plan.

    Paths start from the folder `start`. If most of them name no file there, the table was written for another layout:
    each image is then the one below `start` whose path ends as the table's does, once a prefix that is the same for
    all rows has been dropped. An image's extension may be left out. Where several fit, the row's split may tell.
    """
    if not files.is_folder(start):
        raise InputError(f"data.images: there is no folder {start}{files.near_miss(start)}")
    sample = [paths[row] for row in np.unique(np.linspace(0, len(paths) - 1, _SAMPLED_PATHS).astype(int))]
    if 2 * sum(stat.size != files.ABSENT for stat in look_for(listed_locations(sample, source, start))) > len(sample):
        return listed_locations(paths, source, start), []
    below = [stat.location[len(start) + 1 :] for stat in files.walk(start, is_litter) if is_image(stat.location)]
    dropped = _foreign_parts(sample, below)
    if dropped is None:
        may_be_no_images = not any(map(is_image, sample))
        raise (NoSuchColumn if may_be_no_images else InputError)(
            f"{source} lists {sample[0]}, and none of the {len(below):,} images below {start} has that name. "
            "Set data.images to the folder that holds the images."
        )
    tails = ["/".join(_parts(path)[dropped:]) for path in paths]
    fitting = _by_ending(below, set(tails))
    found: list[str] = []
    listed_as: dict[str, str] = {}
    for row, (path, tail) in enumerate(zip(paths, tails, strict=True)):
        fits = _best(fitting.get(tail, []), tail, splits[row])
        if len(fits) > 1:
            raise InputError(
                f"{source} lists {path}, which could be {start}/{fits[0]} or {start}/{fits[1]}. "
                "Set data.images to the folder that the paths start from."
            )
        if fits and (other := listed_as.setdefault(fits[0], path)) != path and _parts(other) != _parts(path):
            raise InputError(
                f"{source} lists {other} and {path}, and {start}/{fits[0]} cannot be both. Set data.images."
            )
        found.append(f"{start}/{fits[0] if fits else tail}")
    return found, [
        f"Paths: {paths[0]} is taken to be {found[0]}, and the others likewise. data.images sets the folder."
    ]


def _parts(path: str) -> list[str]:
    return [part for part in path.replace("\\", "/").split("/") if part not in ("", ".")]


def _by_ending(below: Sequence[str], tails: set[str]) -> dict[str, list[str]]:
    """For each of `tails`, the files whose paths end so, with their extension or without."""
    depths, found = {tail.count("/") + 1 for tail in tails}, defaultdict(list)
    for file in below:
        parts = file.split("/")
        for ending in {"/".join(parts[-depth:]) for depth in depths}:
            for spelling in tails.intersection((ending, ending.rpartition(".")[0])):
                found[spelling].append(file)
    return found


def _foreign_parts(sample: list[str], below: Sequence[str]) -> int | None:
    """The fewest leading folders to drop for most of `sample` to be found."""
    parts = list(map(_parts, sample))
    tails = [(dropped, "/".join(each[dropped:])) for each in parts for dropped in range(len(each))]
    fitting = _by_ending(below, {tail for _, tail in tails})
    hits = Counter(dropped for dropped, tail in tails if tail in fitting)
    return min((dropped for dropped, count in hits.items() if 2 * count > max(hits.values())), default=None)


def _best(fits: list[str], tail: str, split: str) -> list[str]:
    """Of several files, those that lie right at `tail`, or else those in a folder named after the row's split."""
    if len(fits) < 2:
        return fits
    direct = [file for file in fits if file.count("/") == tail.count("/")]
    return direct or [file for file in fits if split_named_in(file.rpartition("/")[0]) == split] or fits

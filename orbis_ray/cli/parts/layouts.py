"""Recognising what lies at a path: a benchmark, a table, or folders of images."""

import re
from dataclasses import replace

from orbis_ray.cli.parts.reading import Given, Reader
from orbis_ray.data.dataset import DATASETS
from orbis_ray.data.manifest import Manifest
from orbis_ray.data.tables.arrays import ARRAY_SUFFIXES
from orbis_ray.data.tables.cells import header_key
from orbis_ray.data.tables.columns import TableSettings, roles_in, sample_of
from orbis_ray.data.tables.files import tables_by_split, tables_in
from orbis_ray.data.tables.proposal import Proposal, propose
from orbis_ray.data.tables.sheet import NoSuchColumn
from orbis_ray.data.tables.table import read_table, table_sources
from orbis_ray.data.text import contents, some_of
from orbis_ray.errors import InputError
from orbis_ray.store import files

Reading = tuple[Given, Manifest]
"""The settings that read some data, and what they give."""


_SIGNS = {
    "waterbirds": ("waterbird_complete95_forest2water2", "waterbirds_v1.0", "001.Black_footed_Albatross"),
    "celeba": ("list_attr_celeba.txt", "list_attr_celeba.csv", "Anno", "img_align_celeba"),
    "cifar10s": ("data_batch_1", "cifar-10-batches-py"),
    "cmnist": ("train-images-idx3-ubyte", "train-images-idx3-ubyte.gz", "train-images.idx3-ubyte", "MNIST"),
    "bar": ("BAR-master", "BAR"),
    "urbancars": ("bg-0.95_co_occur_obj-0.95",),
    "civilcomments": ("all_data_with_identities.csv", "civilcomments_v1.0"),
    "multinli": ("multinli_1.0_train.jsonl", "multinli_1.0"),
    "metashift": ("metadata_metashift.csv",),
    "living17": ("metadata_living17.csv", "breeds"),
    "imagenet9": ("backgrounds_challenge",),
    "mimic_cxr": ("MIMIC-CXR-JPG",),
}
"""Names of a benchmark's folder, or of something in it, besides the benchmark's own."""


def recognise(path: str, given: Given, read: Reader) -> Reading:
    """The first reading of `path` that works, with the user's settings. If none does, the likeliest one's error."""
    if given.get("dataset", "table") != "table":
        return _tried({"data.root": path} | given, read)
    if path.lower().endswith(ARRAY_SUFFIXES):
        given, path = {"data.features": path} | given, files.parent(path)
    if "dataset" in given:
        return _table(path, given, read, may_be_features=True)
    errors: list[InputError] = []
    for name in _benchmarks_suggested(path):
        for rho in ({}, {"rho": "1%"}):
            try:
                return _tried({"dataset": name, "data.root": path} | rho | given, read)
            except InputError as error:
                # A folder of one's own may share a benchmark's name, and then lacks its layout.
                errors += [] if rho or str(error).startswith("data.root:") else [error]
    try:
        return _own_data(path, given, read)
    except InputError as error:
        raise (errors or [error])[0] from None


def _tried(settings: Given, read: Reader) -> Reading:
    return settings, read.manifest(settings)


def _benchmarks_suggested(path: str) -> list[str]:
    name = path.rpartition("/")[2]
    present = {name} if files.stat(path) else {name, *files.children(path)}
    found = []
    for dataset in set(DATASETS.names()) - {"digits", "folder", "table"}:
        if header_key(name) == dataset or present & set(_SIGNS.get(dataset, ())) or present - {name} == {dataset}:
            found.append(dataset)
    if "train" in present - {name} and {"align", "climbing_0.jpg"} & set(files.children(f"{path}/train")):
        found.append("bar")
    return sorted(found)


def _refuse_ratio_folders(path: str) -> None:
    if any(re.fullmatch(r"[\d.]+pct", name) for name in files.children(path)):
        raise InputError(
            f"{contents(path)}, as cmnist, cifar10c, bffhq and dogs_and_cats do. Say which: --set dataset=bffhq"
        )


def _own_data(path: str, given: Given, read: Reader) -> Reading:
    if not files.is_folder(path):
        return _table(path, given, read, may_be_features=True)
    _refuse_ratio_folders(path)
    tables = [path] if tables_by_split(path) else tables_in(path)
    # A table that names images or texts is meant to be used, so its faults are not passed over.
    found, lacking = {}, []
    for table in tables:
        try:
            found[table.rpartition("/")[2]] = _table(table, given, read, may_be_features=False)
        except NoSuchColumn as error:
            lacking.append(error)
    if len(found) > 1:
        raise InputError(f"{path} holds several tables of data: {some_of(list(found))}. Name the one to use.")
    if found:
        return next(iter(found.values()))
    try:
        return _tried({"dataset": "folder", "data.root": path} | given, read)
    except InputError as error:
        if len(tables) == 1:
            try:
                return _table(tables[0], given, read, may_be_features=True)
            except NoSuchColumn as lack:
                lacking = [lack]
        raise InputError(
            "\n".join(map(str, [*lacking[:3], f"As a folder of images: {error}" if lacking else error]))
        ) from None


def _table(root: str, given: Given, read: Reader, may_be_features: bool) -> Reading:
    base = {"dataset": "table", "data.root": root} | given
    if not files.stat(root) and not files.is_folder(root):
        return _tried(base, read)  # which says what is wrong
    settings: TableSettings = read.settings(base)
    sources = table_sources(root)
    if not may_be_features and not roles_in(sample := sample_of(sources, settings), settings).kind:
        raise sample.lacks("column 'path' or 'text'")
    table = read_table(sources, settings)
    if table.roles.kind == "image" and may_be_features and not settings.path_column:
        try:
            read.manifest(base)
        except NoSuchColumn:  # a column such as `id` was taken for the names of images, and there are none
            table = replace(table, roles=replace(table.roles, kind="", inputs=()))
    proposal = propose(table)
    del table  # its cells may be large, and the data set reads them again
    return _as_proposed(base, proposal, read)


def _as_proposed(base: Given, proposal: Proposal, read: Reader) -> Reading:
    """The user's settings win, except that the proposal's labels include theirs."""
    settings = base | {
        key: value for key, value in proposal.settings.items() if key not in base or key == "data.labels"
    }
    try:
        manifest = read.manifest(settings)
    except NoSuchColumn as error:
        raise NoSuchColumn(" ".join([str(error), *proposal.notes[:10]])) from None
    return settings, replace(manifest, notes=[*manifest.notes, *proposal.notes])

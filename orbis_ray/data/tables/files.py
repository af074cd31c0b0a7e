"""Finding the tables of a data set: one file, or one for each split."""

import re

from orbis_ray.data.images.listing import is_litter
from orbis_ray.data.split_names import split_named_in, words_of
from orbis_ray.data.tables.sheet_files import is_table
from orbis_ray.errors import InputError
from orbis_ray.store import files

_SHARD = re.compile(r"[-_]\d+-of-\d+.*")
_UCI_TRAINING = re.compile(r"(.+)\.(?:data|train)((?:\.gz)?)")


def tables_in(folder: str) -> list[str]:
    """The tables directly inside `folder`, without hidden files and the lock files of an open workbook."""
    names = [name for name in files.children(folder) if not is_litter(name) and not name.startswith("~$")]
    return [f"{folder}/{name}" for name in names if is_table(name)]


def stem_of(table: str) -> str:
    """A table's name or location without its extension, and without that of gzip."""
    return table.removesuffix(".gz").rpartition(".")[0]


def with_test_file(table: str) -> dict[str, str]:
    """`adult.data` and the `adult.test` beside it, as UCI names them, each with its split. Empty for other files."""
    if named := _UCI_TRAINING.fullmatch(table):
        for test in (f"{named[1]}.test{named[2]}", f"{named[1]}.test", f"{named[1]}.test.gz"):
            if files.stat(test):
                return {table: "train", test: "test"}
    return {}


def tables_by_split(root: str) -> dict[str, str]:
    """The tables under `root` that their own name or their folder's gives to a split, each with that name.

    These are `train.csv`, `labels_train.csv`, `train/metadata.csv`, `data/train-00000-of-00002.parquet` and
    `adult.data`.
    """
    for folder in (root, f"{root}/data"):
        stems = {table: _SHARD.sub("", stem_of(table[len(folder) + 1 :])) for table in tables_in(folder)}
        found = _without_shared_words({table: stem for table, stem in stems.items() if split_named_in(stem)})
        if "train" in map(split_named_in, found.values()):
            return found
    pairs = list(filter(None, (with_test_file(f"{root}/{name}") for name in files.children(root))))
    if len(pairs) == 1 and not tables_in(root):
        return pairs[0]
    found = {}
    for name in filter(split_named_in, files.children(root)):
        tables = tables_in(f"{root}/{name}") if files.is_folder(f"{root}/{name}") else []
        if len(tables) > 1 and not all(table.endswith(".parquet") for table in tables):
            raise InputError(f"{root}/{name} holds several tables: {', '.join(tables)}. Keep one of them there.")
        found |= dict.fromkeys(tables, name)
    return found if "train" in map(split_named_in, found.values()) else {}


def _without_shared_words(stems: dict[str, str]) -> dict[str, str]:
    """`fairface_label_train` and `fairface_label_val` are `train` and `val`."""
    words = {table: words_of(stem) for table, stem in stems.items()}
    shared = {word for word in set.intersection(*map(set, words.values() or [[]])) if not split_named_in(word)}
    return {table: "_".join(word for word in each if word not in shared) for table, each in words.items()}

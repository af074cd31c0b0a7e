"""Finding the tables of a data set: one file, or one for each split."""

import re

from orbis_ray.data.images.listing import is_litter
from orbis_ray.data.split_names import split_named_in, words_of
from orbis_ray.data.tables.sheet_files import TABLE_SUFFIXES
from orbis_ray.errors import InputError
from orbis_ray.store import files

_SHARD = re.compile(r"[-_]\d+-of-\d+.*")


def tables_in(folder: str) -> list[str]:
    """The tables directly inside `folder`, without hidden files and the lock files of an open workbook."""
    names = [name for name in files.children(folder) if not is_litter(name) and not name.startswith("~$")]
    return [f"{folder}/{name}" for name in names if name.lower().endswith(TABLE_SUFFIXES)]


def tables_by_split(root: str) -> dict[str, str]:
    """The tables under `root` that their own name or their folder's gives to a split, each with that name.

    These are `train.csv`, `labels_train.csv`, `train/metadata.csv` and `data/train-00000-of-00002.parquet`.
    """
    for folder in (root, f"{root}/data"):
        stems = {table: _SHARD.sub("", table[len(folder) + 1 :].rpartition(".")[0]) for table in tables_in(folder)}
        found = _without_shared_words({table: stem for table, stem in stems.items() if split_named_in(stem)})
        if "train" in map(split_named_in, found.values()):
            return found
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

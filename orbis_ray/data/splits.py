"""Drawing validation and test splits for data that comes without them."""

from dataclasses import replace

import numpy as np

from orbis_ray.data.manifest import Manifest, Split
from orbis_ray.data.subsets import place_in_group
from orbis_ray.errors import InputError
from orbis_ray.store.hashing import DIGEST_DTYPE

TEST_FRACTION = 0.2
VAL_FRACTION = 0.1
_TOLERANCE = 0.1
"""How far a stratum's share may stray, relative to the share asked for, before its boundary is moved."""


def with_drawn_splits(
    manifest: Manifest, test_fraction: float | None, val_fraction: float | None, copies: np.ndarray | None = None
) -> Manifest:
    """`manifest` with a test split. `copies` is equal for training rows that are near copies of each other."""
    splits = manifest.splits
    if "train" not in splits:
        return manifest
    if "test" in splits and test_fraction:
        raise InputError("data.test_fraction: this data set has a test split of its own. Remove the setting.")
    if "val" in splits and "test" not in splits and test_fraction is None:
        splits = {"test" if name == "val" else name: split for name, split in splits.items()}
        note = (
            "There is no test split, so the validation split is the test split. data.test_fraction draws one instead."
        )
        manifest = replace(manifest, splits=splits, notes=[*manifest.notes, note])
    if "val" in splits and val_fraction:
        raise InputError("data.val_fraction: this data set has a validation split of its own. Remove the setting.")
    whole = splits["train"]
    shares = {"test": 0.0, "val": val_fraction or 0.0}
    if "test" not in splits:
        shares["test"] = test_fraction or TEST_FRACTION
        wanted = VAL_FRACTION if val_fraction is None else val_fraction
        shares["val"] = 0.0 if "val" in splits else wanted
    elif not val_fraction or whole.labels.unit is None:
        return manifest  # `data.val_fraction` then takes the last rows of each group, as in every data set
    if sum(shares.values()) >= 1:
        raise InputError("data.test_fraction and data.val_fraction leave nothing to train on")
    split_of = _drawn(whole, shares["test"], shares["val"], copies)
    drawn = {name: whole.take(np.flatnonzero(split_of == at)) for at, name in enumerate(("test", "val", "train"))}
    if shares["test"] and not len(drawn["test"]):
        raise InputError(
            "data.test_fraction: no test split can be drawn, since no class has two rows that are neither copies "
            "of each other nor of one data.unit_column"
        )
    splits = splits | {name: split for name, split in drawn.items() if len(split)}
    in_order = {name: splits[name] for name in dict.fromkeys(("train", "val", "test", *splits)) if name in splits}
    sizes = " and ".join(f"{len(drawn[name]):,} {name} ({share:.0%})" for name, share in shares.items() if share)
    strata = "class and bias" if manifest.bias_values else "class"
    together = "copies" if whole.labels.unit is None else "copies and units"
    note = (
        f"Split here: {sizes} of {len(whole):,} rows, stratified by {strata}, with {together} kept together. "
        "data.test_fraction and data.val_fraction set the shares."
    )
    return replace(manifest, splits=in_order, notes=[*manifest.notes, note], unsplit=whole.inputs)


def _drawn(whole: Split, test: float, val: float, copies: np.ndarray | None) -> np.ndarray:
    """0 for test rows, 1 for validation and 2 for training.

    Each block of rows that belong together has a fixed place in [0, 1), from its content. Test takes the lowest
    places and validation the next, so a row keeps its split when others are added. Only where chance gives a stratum
    too many or too few is its boundary moved, and then just the rows next to the boundary change sides.
    """
    unit, content = whole.labels.unit, _first_words(whole.inputs.place_digests)
    ties = [tie for tie in (_first_words(whole.inputs.copy_digests), unit, copies) if tie is not None]
    block = _blocks(ties)
    place = np.ones(block.max() + 1)
    np.minimum.at(place, block, _spread(content if unit is None else unit.astype(np.uint64)))
    stratum = _strata(whole, block, 1 / (test or val))
    sizes = np.bincount(stratum)
    order = np.argsort(place, kind="stable")
    rank = np.empty(len(place), np.int64)
    rank[order] = place_in_group(stratum[order])

    def count(by_chance: np.ndarray, share: float, left: np.ndarray) -> np.ndarray:
        least, most = (np.rint(share * sizes * factor) for factor in (1 - _TOLERANCE, 1 + _TOLERANCE))
        return np.minimum(np.maximum(by_chance.clip(least, most), share > 0), left - 1)  # one is always left to train

    tested = count(np.bincount(stratum, place < test), test, sizes)
    held_out = tested + count(np.bincount(stratum, place < test + val) - tested, val, sizes - tested)
    return ((rank >= tested[stratum]).astype(int) + (rank >= held_out[stratum]))[block]


def _first_words(digests: np.ndarray) -> np.ndarray:
    """The first eight bytes of each digest, as uint64."""
    return np.ascontiguousarray(digests).view("<u8").reshape(-1, DIGEST_DTYPE.itemsize // 8)[:, 0]


def _blocks(ties: list[np.ndarray]) -> np.ndarray:
    """For each row, the number of its block. Rows that are equal in any of `ties` share one."""
    numbered = [np.unique(tie, return_index=True, return_inverse=True)[1:] for tie in ties]
    if len(ties) == 1:
        return numbered[0][1]
    count = len(ties[0])
    firsts = np.concatenate([first[number] for first, number in numbered])
    return components(count, np.tile(np.arange(count), len(ties)), firsts)


def components(count: int, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """A number for each of `count` rows, equal for those that a chain of links from `starts` to `ends` joins."""
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(starts)), (starts, ends)), (count, count))
    return csgraph.connected_components(links, directed=False)[1]


def _strata(whole: Split, block: np.ndarray, least: float) -> np.ndarray:
    """Each block's stratum: the rarest (class, bias) group among its rows, or its class if that group is too small."""
    label, bias = whole.labels.label, whole.labels.bias
    group = np.unique(label if bias is None else label * (bias.max() + 2) + bias + 1, return_inverse=True)[1]
    rarest_first = np.lexsort((group, np.bincount(group)[group], block))
    row = rarest_first[np.unique(block[rarest_first], return_index=True)[1]]
    is_small = np.bincount(group[row])[group[row]] < least
    return np.unique(np.where(is_small, -1 - label[row], group[row]), return_inverse=True)[1]


def _spread(numbers: np.ndarray) -> np.ndarray:
    """Even neighbouring integers get unrelated places in [0, 1), by the mixing step of SplitMix64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        numbers = (numbers ^ numbers >> np.uint64(shift)) * np.uint64(factor)
    return (numbers >> np.uint64(11)) / 2**53

"""Which rows of a table are the same, whichever of its columns a cell of the sweep uses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from orbis_ray.data.subsets import place_in_group
from orbis_ray.data.tables.cells import header_key
from orbis_ray.data.tables.profiles import Profile, cell_hashes, row_hashes
from orbis_ray.data.tables.sheet import Sheet
from orbis_ray.store.hashing import DIGEST_DTYPE, content_digest

_FEWEST_DISTINCT_ROWS = 20
_MOST_PARTINGS = 16
_TIMES_CHANCE = 3
_PARTS_OF_A_MATRIX = 16


def mixed(numbers: np.ndarray) -> np.ndarray:
    """uint64 in which even neighbouring integers are unrelated, by the mixing step of SplitMix64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        numbers = (numbers ^ numbers >> np.uint64(shift)) * np.uint64(factor)
    return numbers ^ numbers >> np.uint64(31)


def _salted(name: str, hashes: np.ndarray) -> np.ndarray:
    """One column's share of its rows' hashes. The shares are added up, so the order of columns does not matter."""
    return mixed(mixed(hashes) + np.uint64(int.from_bytes(content_digest(header_key(name).encode())[:8])))


def as_digests(hashes: np.ndarray) -> np.ndarray:
    """[N] of DIGEST_DTYPE from uint64 [N]."""
    return np.stack([hashes, mixed(hashes)], 1).astype("<u8").view(DIGEST_DTYPE).ravel()


def _equal_pairs(hashes: np.ndarray) -> float:
    ends = np.flatnonzero(np.diff(np.sort(hashes)))
    sizes = np.diff(ends, prepend=-1, append=len(hashes) - 1).astype(float)
    return float((sizes * (sizes - 1)).sum() / 2)


def are_copies(parts: Sequence[np.ndarray], label: np.ndarray) -> bool:
    """Whether equal rows are too many for chance, and share their classes. Each part is one column's hashes.

    Part the columns in two. If chance makes rows equal, it makes many more of them equal in one side only, and these
    near misses say how many equal pairs to expect. Copies come with no near misses. Columns may depend on each other,
    so several partings are tried, and the one that expects most counts.
    """
    if not parts:
        return False
    whole = sum(parts[1:], parts[0])
    pairs, equal = len(whole) * (len(whole) - 1) / 2, _equal_pairs(whole)
    if not equal or pairs / equal < _FEWEST_DISTINCT_ROWS or len(parts) < 2:
        return False
    classes = mixed(label.astype(np.uint64))
    if _equal_pairs(whole + classes) / equal < (1 + _equal_pairs(classes) / pairs) / 2:
        return False
    places = np.unique(np.linspace(0, len(parts) - 1, _MOST_PARTINGS).astype(int)).tolist()
    for place in places:
        for side in (parts[place : place + 1], parts[:place]):
            one = sum(side, np.zeros_like(whole))
            first, second = _equal_pairs(one) - equal, _equal_pairs(whole - one) - equal
            expected = first * second / max(1, pairs - first - second - equal)
            if equal <= _TIMES_CHANCE * expected:
                return False
    return True


def matrix_parts(matrix: np.ndarray) -> list[np.ndarray]:
    """The parts for `are_copies` of a matrix's rows: the hashes of a few blocks of its columns."""
    blocks = np.array_split(matrix, min(matrix.shape[1], _PARTS_OF_A_MATRIX), 1)
    return [row_hashes(block) * np.uint64(2 * at + 1) for at, block in enumerate(blocks)]


def column_parts(sheet: Sheet, names: Sequence[str], rows: np.ndarray) -> dict[str, np.ndarray]:
    """The share of each of these columns in the hashes of `rows`, by name. A constant column has none."""
    parts = {}
    for name in sorted(names, key=header_key):
        if sheet.holds_text(name) or sheet.holds_vectors(name):
            hashes = cell_hashes(sheet, name)[rows]
            if (hashes != hashes[0]).any():
                parts[name] = _salted(name, hashes)
    return parts


@dataclass(frozen=True)
class RowHashes:
    """What tells a table's rows apart. Each array is uint64 [rows], and depends on no order of rows or of columns."""

    examples: np.ndarray
    """From all columns. It differs for any two rows."""
    places: np.ndarray
    """From the columns that are no identifiers. It is equal for rows that are copies, and for no others."""
    has_copies: bool

    @classmethod
    def of(cls, sheet: Sheet, names: Sequence[str], rows: np.ndarray, label: np.ndarray) -> "RowHashes":
        """The hashes of `rows`, whose classes are `label`, from the columns `names`."""
        parts = column_parts(sheet, names, rows)
        ids = [name for name in parts if sheet.holds_text(name) and Profile(sheet, name, rows).is_identifier]
        facts = [part for name, part in parts.items() if name not in ids]
        nothing = np.zeros(len(rows), np.uint64)
        content, whole = sum(facts, nothing), sum(parts.values(), nothing)
        if not parts:  # only its labels, in their order, tell this table from another
            whole = whole + np.uint64(int.from_bytes(content_digest(label.tobytes())[:8]))
        classes = mixed(label.astype(np.uint64) + np.uint64(1))
        examples = _numbered(whole + classes)
        if are_copies(facts, label):
            return cls(examples, content, True)
        if not facts:
            return cls(examples, examples if parts else _numbered(classes), False)
        order = np.argsort(examples)
        places = np.empty_like(content)
        places[order] = _numbered((content + classes)[order])
        # Only rows that are equal by chance need their class to tell them apart. The others outlast a change of labels.
        _, value, counts = np.unique(content, return_inverse=True, return_counts=True)
        return cls(examples, np.where(counts[value] == 1, content, places), False)


def _numbered(hashes: np.ndarray) -> np.ndarray:
    """Hashes that differ where these are equal, by how many equal ones came before."""
    return mixed(mixed(hashes) + place_in_group(hashes).astype(np.uint64))

"""What a column holds, whatever its name: numbers, categories, sentences or identifiers."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from orbis_ray.data.tables.cells import NO_VALUE, Gaps, looks_numeric, plain_value
from orbis_ray.data.tables.sheet import Column, Sheet
from orbis_ray.store.hashing import content_digest

MANY_VALUES = 20
_FORMULA_ERROR = re.compile(r"#[^\sa-z]+[!?]")
"""What a spreadsheet shows for a formula that failed, in any language: `#DIV/0!`, `#NAME?`, `#WERT!`."""
_SAMPLED_CELLS = 200
_LONGEST_NUMBER = 40
_LEAST_NEIGHBOURS = 14
"""Measurements that give this many pairs of consecutive integers give no tie about once in a thousand times."""
_SHORTEST_RUN = 10
"""Sorted by a quantity, however strong, rows of two classes mingle in shorter runs where the classes meet."""
_ID_NAME = re.compile(r"(?i:(?:.*[\W_])?(?:id|uuid|guid))|.*[a-z](?:ID|Id)")
_ROW_NUMBER_NAME = re.compile(r"(?i)(?:.*[\W_])?(?:idx|index)|unnamed:.\d+|__index_level_\d+__")


def gaps_in(sheet: Sheet, name: str, missing: Sequence[str], usual_mark: str | None = None) -> np.ndarray:
    """Boolean [rows]: the gaps of a column that is read as numbers."""
    numbers = sheet.numbers(name, usual_mark)
    gaps = Gaps(name, missing, numbers.decimal_mark)
    return np.isin(numbers.values, gaps.numbers) | numbers.of_words(gaps.has_word, bool)


def cell_hashes(sheet: Sheet, name: str) -> np.ndarray:
    """uint64 [rows], equal for cells that differ only in their case or in how a number is spelt. A gap has 0."""

    def of_word(word: str) -> int:
        return 0 if word.lower() in NO_VALUE else int.from_bytes(content_digest(word.lower().encode())[:8])

    if sheet.holds_vectors(name):
        return row_hashes(sheet.vectors(name))
    cells = sheet.text(name)
    if cells.nbytes > (_LONGEST_NUMBER + 8) * len(cells):  # prose, in which numbers are not worth looking for
        column = Column.of_arrow(cells)
        return np.array([of_word(" ".join(word.split())) for word in column.values], np.uint64)[column.codes]
    numbers = sheet.numbers(name)
    # Rounding to 40 bits, or 12 digits, hides how many digits a program wrote. Adding 0 turns −0 into 0.
    exact = (numbers.values + 0.0).view(np.uint64)
    bits = (exact + np.uint64(1 << 11)) >> np.uint64(12)
    # A whole number may be a long id, whose last digits matter most. Its last 12 bits go where rounding left room.
    bits |= np.where(numbers.values == np.floor(numbers.values), exact << np.uint64(52), np.uint64(0))
    if len(long := np.flatnonzero(np.abs(numbers.values) >= 2**53)):  # float64 has lost those digits
        bits[long] = [
            of_word(cell) if cell.isdigit() else own
            for cell, own in zip(cells.take(long).to_pylist(), bits[long].tolist(), strict=True)
        ]
    return np.where(np.isnan(numbers.values), numbers.of_words(of_word, np.uint64), bits + np.uint64(1))


def row_hashes(matrix: np.ndarray) -> np.ndarray:
    """uint64 [rows], equal for equal rows of a matrix."""
    return np.array([int.from_bytes(content_digest(row.tobytes())[:8]) for row in matrix], np.uint64)


def _are_handed_out(steps: np.ndarray) -> bool:
    """Whether sorted whole numbers with these steps lie close together and yet never meet, as measured ones would."""
    if not steps.any() or steps.max() > 2**53:
        return False
    ties, neighbours = (steps == 0).sum(), (steps == np.gcd.reduce(steps.astype(np.int64))).sum()
    return bool(neighbours >= _LEAST_NEIGHBOURS and ties <= neighbours / 20)


class Profile:
    """One column of words or numbers, in some of a table's rows. Its arrays have an entry for each of those rows."""

    def __init__(self, sheet: Sheet, name: str, rows: np.ndarray, missing: Sequence[str] = ()) -> None:
        self.name, self._sheet, self._rows, self._missing = name, sheet, rows, missing

    @cached_property
    def hashes(self) -> np.ndarray:
        """The `cell_hashes`."""
        return cell_hashes(self._sheet, self.name)[self._rows]

    @cached_property
    def count(self) -> int:
        """The number of distinct values, of which a gap is one."""
        return int(np.count_nonzero(np.diff(np.sort(self.hashes)))) + 1

    @cached_property
    def is_known(self) -> np.ndarray:
        """The rows that are no gaps."""
        if self.words_per_cell >= 3:
            return self.hashes != 0
        return ~gaps_in(self._sheet, self.name, self._missing)[self._rows]

    @cached_property
    def words_per_cell(self) -> float:
        """The mean number of words in the filled cells. The groups of digits in `1 000 000` are none."""
        sample = self._sheet.text(self.name).take(self._rows[:: max(1, len(self._rows) // _SAMPLED_CELLS)])
        counts = [0 if looks_numeric(cell) else len(cell.split()) for cell in sample.to_pylist() if cell]
        return sum(counts) / max(1, len(counts))

    @cached_property
    def is_prose(self) -> bool:
        """Whether the cells are sentences, and too many different ones for the long names of categories."""
        return self.words_per_cell >= 3 and self.count > min(len(self._rows) / 4, 1000) and self.count > MANY_VALUES

    @cached_property
    def stray_words(self) -> list[str]:
        """The distinct cells that are neither numbers nor gaps."""
        numbers = self._sheet.numbers(self.name)
        is_word = np.isnan(numbers.values)
        is_wanted = np.zeros(len(is_word), bool)
        is_wanted[self._rows[self.is_known]] = True
        words = [numbers.words.values[code] for code in np.unique(numbers.words.codes[is_wanted[is_word]])]
        return [word for word in words if not looks_numeric(word) and not _FORMULA_ERROR.fullmatch(word)]

    @cached_property
    def is_numeric(self) -> bool:
        """Whether the column holds numbers. Many numbers with some stray words are faulty numbers, not categories."""
        if self.words_per_cell >= 3:
            return False
        if not self.stray_words:
            return True
        words = len(set(map(plain_value, self.stray_words)))
        return self.count - words > max(MANY_VALUES, words)

    @cached_property
    def numbers(self) -> np.ndarray:
        """float64, with NaN for a gap or a word."""
        return np.where(self.is_known, self._sheet.numbers(self.name).values[self._rows], np.nan)

    @cached_property
    def is_measurement(self) -> bool:
        """Whether the column has numbers with a fraction, which name or count nothing."""
        return self.is_numeric and bool((self.numbers % 1 > 0).any())

    @property
    def is_named_as_id(self) -> bool:
        """Whether the name is such as `id`, `patient_id` or `PatientID`."""
        return bool(_ID_NAME.fullmatch(self.name))

    @cached_property
    def is_identifier(self) -> bool:
        """Whether the column numbers or names the rows, each in its own way."""
        known = int(self.is_known.sum())
        if self.count < 0.5 * known or 2 * known < len(self._rows) or self.count < 3 or self.is_measurement:
            return False
        if self.is_named_as_id or (_ROW_NUMBER_NAME.fullmatch(self.name) and self.count > 0.9 * known):
            return True
        if not self.is_numeric:
            return self.count >= max(0.9 * known, 10) and not self.is_prose
        return _are_handed_out(np.diff(np.sort(self.numbers[~np.isnan(self.numbers)])))

    def counts_within(self, label: np.ndarray) -> bool:
        """Whether the column numbers the rows of each class afresh, as when one table for each class was joined."""
        if self.count < 0.9 * np.bincount(label).max() or not self.is_numeric or self.is_measurement:
            return False
        rows = np.flatnonzero(~np.isnan(self.numbers))
        rows = rows[np.lexsort((self.numbers[rows], label[rows]))]
        return _are_handed_out(np.diff(self.numbers[rows])[np.diff(label[rows]) == 0])

    def runs_through(self, label: np.ndarray) -> bool:
        """Whether the column has a whole number for each row, and sorting by it leaves the classes in long runs."""
        if self.count < 0.95 * len(label) or not self.is_numeric or self.is_measurement:
            return False
        rows = np.flatnonzero(~np.isnan(self.numbers))
        in_order = label[rows[np.argsort(self.numbers[rows])]]
        starts = np.flatnonzero(np.diff(in_order, prepend=-1))
        lengths = np.diff(starts, append=len(rows))
        is_long, is_whole_class = lengths >= _SHORTEST_RUN, lengths == np.bincount(in_order)[in_order[starts]]
        return len(np.unique(in_order[starts[is_long]])) > 1 and bool((is_long | is_whole_class).all())

    @cached_property
    def counts_rows(self) -> bool:
        """Whether the column's whole numbers rise, or fall, from each row to the next."""
        if len(self._rows) < MANY_VALUES or not self.is_numeric or self.is_measurement:
            return False
        steps = np.diff(self.numbers)
        return bool((steps > 0).all() or (steps < 0).all())

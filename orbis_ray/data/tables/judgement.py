"""Judging a table's columns against its classes: which give the class away, and which tie rows together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from orbis_ray.data.subsets import place_in_group
from orbis_ray.data.tables.profiles import MANY_VALUES, Profile
from orbis_ray.data.tables.sheet import Sheet

MOST_CATEGORIES = 1000
_FEWEST_ROWS = 12
"""In fewer, a column matches the classes by chance too often."""
_STRONG = 0.8
"""The share of the errors of a constant answer that a strong column mends."""
_BINS = 32
_MOST_STRAY_WORDS = 5
_MOST_COMPARED_COLUMNS = 50

Kind = Literal["feature", "identifier", "label copy", "unit", "text", "useless"]


@dataclass(frozen=True)
class Verdict:
    """What one column is good for."""

    kind: Kind
    reason: str = ""
    """What follows the column's name in a sentence. A feature has one only if it is strong."""


class Judge:
    """Judges columns by some rows, which are neither held out nor copies of each other."""

    def __init__(
        self,
        sheet: Sheet,
        names: Sequence[str],
        rows: np.ndarray,
        label: np.ndarray,
        shuffle: np.ndarray,
        missing: Sequence[str],
    ) -> None:
        """`names` are the columns to judge. `shuffle` orders the rows in a way that is unrelated to their cells."""
        self._sheet, self._shuffle = sheet, shuffle
        self._label = np.unique(label, return_inverse=True)[1]
        self._classes = int(self._label.max()) + 1
        self.profiles = {name: Profile(sheet, name, rows, missing) for name in names if sheet.holds_text(name)}

    def verdict(self, name: str) -> Verdict:
        """What the column is good for."""
        if name not in self.profiles:
            is_usable = self._sheet.holds_vectors(name)
            return Verdict("feature") if is_usable else Verdict("useless", "holds neither text nor numbers")
        column = self.profiles[name]
        if column.count == 1:
            return Verdict("useless", "is the same in every row")
        if self._is_label_copy(column):
            return Verdict("label copy", "is the class under other names")
        if column.is_identifier or column.counts_rows or column.counts_within(self._label):
            return Verdict("identifier", "numbers or names the rows")
        if column.runs_through(self._label):
            return Verdict("identifier", "has a range of numbers for each class, as ids do that are handed out so")
        if column.is_prose:
            return Verdict("text", "holds texts")
        if name in self.units and not column.is_measurement:
            return Verdict("unit", "ties rows together: those with one value mostly share their class")
        if column.is_named_as_id and column.count > MANY_VALUES and not column.is_measurement:
            return Verdict("useless", "is an id, by its name")
        if column.is_numeric and len(column.stray_words) > _MOST_STRAY_WORDS:
            return Verdict("useless", f"mixes numbers with codes, such as {column.stray_words[0][:40]!r}")
        if not column.is_numeric and column.count > min(MOST_CATEGORIES, max(MANY_VALUES, column.is_known.sum() / 2)):
            return Verdict("useless", f"has {column.count:,} different words, too many for categories")
        accuracy = self._accuracy_from(column)
        constant = np.bincount(self._label).max() / len(self._label)
        if len(self._label) >= _FEWEST_ROWS and accuracy - constant >= _STRONG * (1 - constant) > 0:
            return Verdict("feature", f"alone gives the class of {accuracy:.0%} of the rows")
        return Verdict("feature")

    def _is_label_copy(self, column: Profile) -> bool:
        """Whether values and classes map one to one, with a gap as a value or with the gaps left aside."""
        if not self._classes <= column.count <= self._classes + 3:
            return False
        for rows in (np.ones(len(self._label), bool), column.is_known):
            values, codes = np.unique(column.hashes[rows], return_inverse=True)
            label = self._label[rows]
            pairs = len(np.unique(codes * self._classes + label))
            is_enough = len(label) >= max(_FEWEST_ROWS, 2 * self._classes)
            if is_enough and pairs == len(values) == len(np.unique(label)) == self._classes:
                return True
        return False

    def _accuracy_from(self, column: Profile) -> float:
        """The share of rows whose class is the commonest among the other rows with their value, or range of values."""
        if column.is_numeric and column.count > _BINS:
            known = column.numbers[~np.isnan(column.numbers)]
            bins = int(np.clip(len(known) // 5, 2, _BINS))
            edges = np.quantile(known, np.arange(1, bins) / bins) if len(known) else []
            codes = np.where(np.isnan(column.numbers), bins, np.searchsorted(edges, column.numbers))
        else:
            codes = np.unique(column.hashes, return_inverse=True)[1]
        counts = np.bincount(codes * self._classes + self._label, minlength=(codes.max() + 1) * self._classes)
        ranked = np.sort(counts.reshape(-1, self._classes), 1)
        first, second = ranked[:, -1], ranked[:, :-1].max(1, initial=0)
        return float(first[first - 1 > second].sum() / len(codes))

    @cached_property
    def units(self) -> list[str]:
        """The columns, such as a patient, whose repeats share a class far beyond chance. The likeliest is first."""
        found = {name: share for name, column in self.profiles.items() if (share := self._unit_share(column))}

        def likelihood(name: str) -> tuple[float, bool, bool, int]:
            column = self.profiles[name]
            return round(found[name], 1), column.is_named_as_id, not column.is_measurement, -column.count

        return sorted(sorted(found), key=likelihood, reverse=True)

    def _unit_share(self, column: Profile) -> float:
        """How far rows with one value go from chance to always sharing their class; 0 if the column is no unit."""
        if not max(MANY_VALUES, 2 * self._classes) <= column.count < len(self._label) or column.is_prose:
            return 0
        rows = self._shuffle[column.is_known[self._shuffle]]
        is_exact = not (column.is_numeric and (np.abs(column.numbers) >= 2**53).any())
        values = column.numbers if column.is_numeric and is_exact and not column.stray_words else column.hashes
        rows = rows[np.argsort(values[rows], kind="stable")]
        is_repeat = values[rows[1:]] == values[rows[:-1]]
        group = np.concatenate([[0], np.cumsum(~is_repeat)])
        sizes = np.bincount(group)
        if is_repeat.sum() < MANY_VALUES / 2 or sizes.max() > len(rows) / 4:
            return 0
        repeats = rows[1:][is_repeat], rows[:-1][is_repeat]
        chance = float(((np.bincount(self._label[repeats[0]]) / len(repeats[0])) ** 2).sum())
        chance = max(chance, float(((np.bincount(self._label) / len(self._label)) ** 2).sum()))
        agreement = self._agreement(repeats)
        if agreement - chance <= 4 * np.sqrt(chance * (1 - chance) / len(repeats[0])):
            return 0
        share = (agreement - chance) / (1 - chance)
        if column.is_named_as_id:
            return share
        # A category, such as a job, has few values for its rows, and a survey's weights have few repeats. Both go with
        # the class, but seldom settle it.
        is_shaped_so = len(sizes) ** 2 >= len(rows) and is_repeat.mean() >= 1 / 3
        if share < (0.5 if is_shaped_so else 0.9):
            return 0
        if values is column.hashes:
            return share
        # A quantity, such as an age, says the same of the next value. So do patients who are numbered class by class,
        # but their rows resemble each other in some other column, and not those of the next patient.
        following = (group + 1) % len(sizes)
        neighbours = rows, rows[(np.cumsum(sizes) - sizes)[following] + place_in_group(group) % sizes[following]]
        is_smooth = self._agreement(neighbours) - chance > (agreement - chance) / 2
        return share if not is_smooth or self._resemble(column, repeats, neighbours) else 0

    def _agreement(self, pairs: tuple[np.ndarray, np.ndarray]) -> float:
        return float((self._label[pairs[0]] == self._label[pairs[1]]).mean())

    def _resemble(
        self, column: Profile, repeats: tuple[np.ndarray, np.ndarray], neighbours: tuple[np.ndarray, np.ndarray]
    ) -> bool:
        """Whether another column of numbers is alike in repeats, while neighbours differ in it as any two rows do."""
        others = [each for each in self.profiles.values() if each is not column and each.is_numeric]
        for other in others[:_MOST_COMPARED_COLUMNS]:
            numbers = np.nan_to_num(other.numbers)
            within, beside, apart = (
                np.abs(numbers[first] - numbers[second]).mean()
                for first, second in (repeats, neighbours, (self._shuffle[1:], self._shuffle[:-1]))
            )
            if other.count >= MANY_VALUES and within < beside / 2 and beside > 0.6 * apart:
                return True
        return False

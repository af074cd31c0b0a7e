"""What one cell of a table stands for: a gap, a number or a category.

An exported model carries a copy of this file, so that it reads a cell as training did. It imports nothing of ours.
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

UNLABELLED = "<unlabelled>"
"""The cell for a row that its file marks as having no label."""
NO_VALUE = frozenset({"", "n/a", "#n/a", "nan", "null", "<na>", UNLABELLED})
"""What programs write into a cell that has no value, in lower case."""
MAYBE_NO_VALUE = frozenset({"na", "n.a.", "?", "-", "--", "-1", "unknown", "unk", "missing"})
"""What people write there. These can also be real: NA is North America."""

_TRUTHS = ("true", "false")
_WHOLE_NUMBER = re.compile(r"([+-]?\d+)(?:(?:\.0+|,00?)?[eE]\+00|\.0+|,00?)")
CURRENCIES = "$€£¥₹"
_CURRENCY = f"[{CURRENCIES}]"
_AMOUNT = re.compile(rf"([+-]?){_CURRENCY} ?(.+)|(.+?) ?{_CURRENCY}")
_DEBT = re.compile(rf"\(({_CURRENCY}.+|.+{_CURRENCY})\)")


def _written_with(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands} ]\d{{3}})+)"
    return re.compile(rf"[+-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?")


_FORMS = {".": _written_with(".", ","), ",": _written_with(",", ".")}


def tidy(word: str) -> str:
    """A name without the differences that cannot be seen: stray spaces, and how an accent is encoded."""
    return unicodedata.normalize("NFC", " ".join(word.replace("\u200b", "").replace("\ufeff", "").split()))


def plain_value(cell: str) -> str:
    """A label as its writer meant it: spreadsheets and data frames save the number 1 as 1.0, 1,00 or 1.0e+00."""
    cell = tidy(cell).replace("−", "-")
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(cell)) else cell


def header_key(cell: str) -> str:
    """A column's name without the differences that people do not mean."""
    return re.sub(r"[\s_-]+", "_", tidy(cell).strip("# ").lower())


def _digits(cell: str) -> str:
    """The cell without a sign of currency or per cent. Accountants put a negative amount in brackets."""
    cell = cell.replace("−", "-")
    if debt := _DEBT.fullmatch(cell):
        return "-" + _digits(debt[1])
    if amount := _AMOUNT.fullmatch(cell):
        return amount[3] or amount[1] + amount[2]
    return cell.removesuffix("%").rstrip()


def looks_numeric(cell: str) -> bool:
    """Whether the cell is a number, an amount or a percentage, with one decimal mark or the other."""
    digits = _digits(cell)
    return any(form.fullmatch(digits) for form in _FORMS.values())


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of the cells that have just one reading, unlike `1,500`. None if they show neither, or both."""
    shown = set()
    for cell in cells:
        if "." not in cell and "," not in cell:
            continue
        digits = _digits(cell)
        marks = [mark for mark, form in _FORMS.items() if form.fullmatch(digits)]
        if len(marks) == 1:
            shown.add(marks[0])
        elif marks and "," in cell and cell.lstrip("(+-−").startswith(("$", "£")):
            shown.add(".")
    return shown.pop() if len(shown) == 1 else None


def number_in(cell: str, mark: str | None) -> float:
    """The number that a cell stands for, or NaN. If the decimal `mark` is not known, a comma leaves it in doubt."""
    digits = _digits(cell)
    if not _FORMS[mark or "."].fullmatch(digits) or (not mark and "," in digits):
        return math.nan
    thousands = "." if mark == "," else ","
    number = float(digits.replace(thousands, "").replace(",", ".").replace(" ", ""))
    return number / 100 if cell.endswith("%") else number


def marks_of(column: str, missing: Sequence[str]) -> list[str]:
    """The entries of `data.missing` that hold for this column: the plain ones, and those written `column=value`."""
    pairs = (entry.rpartition("=") for entry in missing)
    return [value for name, _, value in pairs if not name or header_key(name) == header_key(column)]


class Gaps:
    """The cells that mean "no value" in one column of numbers. A number does only if it is listed for that column."""

    def __init__(self, column: str, missing: Sequence[str], mark: str | None) -> None:
        listed = marks_of(column, [entry for entry in missing if "=" in entry or not looks_numeric(entry)])
        self._words = {*NO_VALUE, *MAYBE_NO_VALUE - {"-1"}, *(word.lower() for word in listed)}
        self.numbers = [number_in(word, mark) for word in listed]

    def has_word(self, word: str) -> bool:
        """Whether this cell, which is no number, is a gap."""
        return plain_value(word).lower() in self._words


class Categories:
    """The categories of one column."""

    def __init__(self, names: Sequence[str]) -> None:
        self._places = {name: place for place, name in enumerate(names)}
        self._truths = {name.lower(): place for name, place in self._places.items() if name.lower() in _TRUTHS}

    def place(self, cell: str) -> int:
        """The position of the cell's category, or -1 if there is none. Programs differ on the case of `true`."""
        value = plain_value(cell)
        return self._places.get(value, self._truths.get(value.lower(), -1))

"""Numbers as they are written in tables: with a decimal point or a decimal comma, and with marks between thousands."""

import re
from collections.abc import Sequence

import numpy as np


def _written_with(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands} ]\d{{3}})+)"
    return re.compile(rf"[+−-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+−-]?\d+)?")


_FORMS = {".": _written_with(".", ","), ",": _written_with(",", ".")}


def looks_numeric(cell: str) -> bool:
    """Whether the cell is a number with one decimal mark or the other."""
    return any(form.fullmatch(cell) for form in _FORMS.values())


def decimal_mark(cells: Sequence[str]) -> str | None:
    """The mark of the cells that have just one reading, unlike `1,500`. None if they show neither, or both."""
    with_point, with_comma = _FORMS["."].fullmatch, _FORMS[","].fullmatch
    marked = [cell for cell in cells if "." in cell or "," in cell]
    has_point = any(not with_comma(cell) for cell in filter(with_point, marked))
    has_comma = any(not with_point(cell) for cell in filter(with_comma, marked))
    return None if has_point == has_comma else "." if has_point else ","


def numbers_in(cells: Sequence[str], mark: str | None) -> np.ndarray:
    """The number that each cell stands for, or NaN. If the decimal `mark` is not known, a comma leaves it in doubt."""
    form, thousands = _FORMS[mark or "."], "." if mark == "," else ","
    numbers = [
        float(cell.replace(thousands, "").replace(",", ".").replace(" ", "").replace("−", "-"))
        if form.fullmatch(cell) and (mark or "," not in cell)
        else np.nan
        for cell in cells
    ]
    return np.array(numbers, np.float64)

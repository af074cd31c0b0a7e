"""Numbers as they are written in tables: with a decimal point or a decimal comma, and with marks between thousands."""

import re
from collections.abc import Sequence

import numpy as np


def _written_with(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands} ]\d{{3}})+)"
    return re.compile(rf"[+−-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+−-]?\d+)?")


WITH_POINT, WITH_COMMA = _written_with(".", ","), _written_with(",", ".")


def numbers_in(cells: Sequence[str]) -> np.ndarray:
    """The number that each cell of a column stands for, or NaN if it is not one beyond doubt.

    `1,500` has two readings. It takes the decimal mark of the cells that have just one, as `1.500` does.
    """
    with_point, with_comma = (np.fromiter(map(form.fullmatch, cells), bool) for form in (WITH_POINT, WITH_COMMA))
    has_point, has_comma = (with_point & ~with_comma).any(), (with_comma & ~with_point).any()
    is_number, thousands = (with_comma, ".") if has_comma and not has_point else (with_point, ",")
    if has_point == has_comma:
        is_number &= np.array(["," not in cell for cell in cells], bool)
    numbers = np.full(len(cells), np.nan)
    written = (cell.replace(thousands, "") for cell, is_one in zip(cells, is_number.tolist(), strict=True) if is_one)
    numbers[is_number] = [float(cell.replace(",", ".").replace(" ", "").replace("−", "-")) for cell in written]
    return numbers

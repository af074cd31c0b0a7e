"""CSV files that are safe to open in a spreadsheet."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

_STARTS_A_FORMULA = ("=", "+", "-", "@")
_NUMBER = re.compile(r"[+-][0-9]+(\.[0-9]+)?")


def csv_bytes(columns: Sequence[str], rows: Iterable[Iterable[Any]]) -> bytes:
    """A UTF-8 file with this header. Lists and booleans are written as JSON."""
    text = io.StringIO()
    csv.writer(text).writerows([_field(value) for value in row] for row in (columns, *rows))
    return text.getvalue().encode(errors="backslashreplace")


def guarded(text: str) -> str:
    """The text, with a leading ' if a spreadsheet would otherwise run it as a formula."""
    return f"'{text}" if text.lstrip().startswith(_STARTS_A_FORMULA) and not _NUMBER.fullmatch(text) else text


def _field(value: Any) -> Any:
    if isinstance(value, str):
        return guarded(value)
    return json.dumps(value, ensure_ascii=False) if isinstance(value, (bool, list, tuple, dict)) else value

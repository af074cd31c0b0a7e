"""Predictions from a table that other code wrote.

A row has the class in `predicted` (or `prediction`), optionally with its `confidence`, or each class's probability in
`p.<class>`, or both. Finding the row of each input is left to the caller.
"""

import math
from collections.abc import Sequence

import numpy as np

from orbis_ray.data.tables.cells import plain_value
from orbis_ray.data.tables.sheet import Sheet
from orbis_ray.errors import suggestion
from orbis_ray.evaluation.predictions import Predictions
from orbis_ray.settings import percentage_as_fraction

_CLASS_COLUMNS = ("predicted", "prediction")
_ROUNDING = 0.005
"""How far a probability that was written with two digits can be from its value."""
_WIDEST_SUM = 0.1


def prediction_columns(classes: Sequence[str]) -> list[str]:
    """The names of all the columns that `read_predictions` looks at."""
    return [*_CLASS_COLUMNS, "confidence", *(f"p.{name}" for name in classes)]


def read_predictions(sheet: Sheet, rows: Sequence[int], classes: Sequence[str]) -> Predictions:
    """The predictions in these rows, in their order. Raises InputError, with the line, for a cell that cannot be."""
    column = next((name for name in _CLASS_COLUMNS if name in sheet), None)
    predicted = read_classes(sheet, column, rows, classes) if column else None
    if (probabilities := _class_probabilities(sheet, rows, classes)) is not None:
        found = Predictions.of_scores(np.log(probabilities.clip(1e-30)))
        # The class need not be the likeliest one, since the model may have a threshold of its own.
        return found if predicted is None else found.answering(predicted)
    if predicted is None:
        raise sheet.lacks("column 'predicted'", f"It needs that, or each class's probability, as in p.{classes[0]}.")
    return Predictions.of_classes(predicted, _confidence(sheet, rows, len(classes)), len(classes))


def read_classes(sheet: Sheet, column: str, rows: Sequence[int], classes: Sequence[str]) -> np.ndarray:
    """Integer [rows]: the position among `classes` of each cell of a column of class names."""
    cells = sheet.cells(column)
    # Our own CSV files put an apostrophe before a name that a spreadsheet would run as a formula.
    places = {f"'{name}": place for place, name in enumerate(classes)}
    places |= {name: place for place, name in enumerate(classes)}
    for row in rows:
        if (text := cells[row]) in places:
            continue
        if not text:
            raise sheet.error(row, f"{column} is empty")
        if plain_value(text) not in places:
            raise sheet.error(row, f"{column} is '{text[:80]}', which names no class. {suggestion(text, classes)}")
        places[text] = places[plain_value(text)]
    return np.array([places[cells[row]] for row in rows])


def read_number(sheet: Sheet, column: str, row: int, text: str) -> float | None:
    """The number in a cell, which may be a percentage or have a decimal comma. None for an empty cell."""
    try:
        return float(percentage_as_fraction(text.replace(",", "."))) if text else None
    except ValueError:
        raise sheet.error(row, f"{column} is '{text[:80]}', and a number is needed") from None


def _probabilities(sheet: Sheet, column: str, rows: Sequence[int]) -> np.ndarray:
    """[rows] numbers from 0 to 1, with NaN for an empty cell."""
    cells, values = sheet.cells(column), []
    for row in rows:
        value = read_number(sheet, column, row, cells[row])
        if value is not None and not 0 <= value <= 1:
            raise sheet.error(row, f"{column} must be a probability, from 0 to 1")
        values.append(math.nan if value is None else value)
    return np.array(values)


def _confidence(sheet: Sheet, rows: Sequence[int], classes: int) -> np.ndarray | None:
    """[rows]: the probability of each predicted class. None unless every row has one."""
    if "confidence" not in sheet:
        return None
    confidence = _probabilities(sheet, "confidence", rows)
    if len(too_low := np.flatnonzero(confidence < 1 / classes - _ROUNDING)):
        raise sheet.error(
            rows[too_low[0]],
            f"confidence is {confidence[too_low[0]]:.3g}, and the likeliest of {classes} classes has at least "
            f"{1 / classes:.3g}. If this is the probability of one class, name the column p.<class>.",
        )
    return None if np.isnan(confidence).any() else confidence


def _class_probabilities(sheet: Sheet, rows: Sequence[int], classes: Sequence[str]) -> np.ndarray | None:
    """[rows, classes] from the `p.<class>` columns, if there are any. Of two classes, one column is enough."""
    columns = [f"p.{name}" for name in classes]
    given = {column: _probabilities(sheet, column, rows) for column in columns if column in sheet}
    if not given:
        return None
    for column, values in given.items():
        if np.isnan(values).any():
            raise sheet.error(rows[np.isnan(values).argmax()], f"{column} is empty")
    missing = [column for column in columns if column not in given]
    if missing and len(classes) > 2:
        raise sheet.lacks(f"column '{missing[0]}'", "Give the probability of every class, or of none.")
    if missing:
        given[missing[0]] = 1 - next(iter(given.values()))
    probabilities = np.stack([given[column] for column in columns], 1)
    totals = probabilities.sum(1)
    if len(wrong := np.flatnonzero(abs(totals - 1) > min(_WIDEST_SUM, _ROUNDING * len(classes)) + 1e-9)):
        raise sheet.error(rows[wrong[0]], f"the probabilities of the classes add up to {totals[wrong[0]]:.3g}, not 1")
    return probabilities

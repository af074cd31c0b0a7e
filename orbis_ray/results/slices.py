"""Each line's test accuracy on each value of a column of the user's table, from stored predictions alone."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from orbis_ray.data.images.listing import ImageLister
from orbis_ray.data.inputs import Inputs
from orbis_ray.data.manifest import Labels
from orbis_ray.data.tables.columns import TableSettings
from orbis_ray.data.tables.images import table_images
from orbis_ray.data.tables.inputs import feature_vectors, texts_of
from orbis_ray.data.tables.profiles import Profile
from orbis_ray.data.tables.sheet import Sheet
from orbis_ray.data.tables.table import LabelledTable, read_table, table_sources
from orbis_ray.errors import InputError
from orbis_ray.results.cells import grouped
from orbis_ray.results.predictions import split_ids
from orbis_ray.results.rows import Results
from orbis_ray.results.summary import Summary, SummaryLine
from orbis_ray.shortcuts.previews import Previews, excerpts, possible_ids, split_subject
from orbis_ray.store.digest_cache import DigestCache

_MOST_VALUES, _MOST_NUMBERS, _RANGES = 30, 10, 5
_EMPTY, _OTHERS = "(empty)", "(others)"


class Slice(NamedTuple):
    """One line's accuracy on the test inputs that have one value."""

    line: SummaryLine
    value: str
    size: int
    accuracy: float
    """The mean over the line's seeds."""
    low: float
    high: float


@dataclass(frozen=True)
class Slices:
    """The answer to `report --by`."""

    column: str
    slices: list[Slice]


def sliced(summary: Summary, column: str) -> Slices:
    """Raises InputError if the data is no table, lacks the column, or has changed in what the models were scored on."""
    results, slices = summary.results, []
    if (split := results.plan.data[0].shown_split) != "test":
        raise InputError(
            f"--by reads the table that a sweep trained on, and {results.plan.name} is about the new data '{split}'. "
            "Ask it of that sweep, or write the new data's predictions with --predictions."
        )
    finished = (line for line in summary.lines if line.cell.finished_rows)
    for place, lines in grouped(finished, lambda line: line.cell.planned.data).items():
        answers = {line: list(filter(None, map(results.answers, line.cell.finished_rows))) for line in lines}
        if not (answers := {line: found for line, found in answers.items() if found}):
            continue
        labels = next(iter(answers.values()))[0].labels
        table = _table_of(lines[0])
        rows = _test_rows(results, place, table, labels)
        for value, is_member in _values(table.sheet, column, rows).items():
            count = _independent_count(labels.take(np.flatnonzero(is_member)))
            for line, found in answers.items():
                accuracy = float(np.mean([each.correct[is_member] for each in found]))
                slices.append(Slice(line, value, int(is_member.sum()), accuracy, *_wilson(accuracy, count)))
    if not slices:
        raise InputError(f"--by: {results.plan.name} has no finished row with stored predictions")
    return Slices(column, slices)


def _independent_count(labels: Labels) -> float:
    """How many independent inputs these are worth, if the inputs of a unit are right or wrong together."""
    if labels.unit is None:
        return len(labels)
    sizes = np.unique(labels.unit, return_counts=True)[1]
    return float(sizes.sum() ** 2 / (sizes @ sizes))


def _wilson(share: float, count: float, errors: float = 1.96) -> tuple[float, float]:
    """Wilson's 95% interval, which holds for small counts and for shares near 0 and 1."""
    extra = errors**2 / count
    centre, reach = share + extra / 2, np.sqrt(extra * share * (1 - share) + extra**2 / 4)
    return max(0.0, float(centre - reach) / (1 + extra)), min(1.0, float(centre + reach) / (1 + extra))


def _table_of(line: SummaryLine) -> LabelledTable:
    given = line.cell.planned.settings
    if given["dataset"] != "table":
        raise InputError(f"--by takes a column of a table, and the data set {given['dataset']} has none")
    settings = TableSettings(**{key[5:]: value for key, value in given.items() if key.startswith("data.")})
    return read_table(table_sources(settings.root or ""), settings)


def _test_rows(results: Results, place: int, table: LabelledTable, labels: Labels) -> np.ndarray:
    """The sheet's row for each test input, once it is seen to hold that input still."""
    data, stored = results.plan.data[place], split_ids(results, place, "test", labels)
    if table.roles.kind == "image":
        finder = ImageLister(DigestCache(results.store, save=False))
        images = table_images(table, Labels(table.label), table.settings.images, finder)[0]
        names = [images.name(row) for row in range(len(images))]
    else:
        names = table.sheet.places(table.rows)
    root = table.settings.root or ""
    by_id = {each: position for position, name in enumerate(names) for each in possible_ids(name, root)}
    changed = InputError(f"--by: {table.sheet.source} has changed since the sweep ran. Run the sweep again.")
    if not all(each in by_id for each in stored):
        raise changed
    positions = np.array([by_id[each] for each in stored])
    if [table.classes[at] for at in table.label[positions]] != [data.classes[at] for at in labels.label]:
        raise changed
    rows = table.rows[positions]
    previews = Previews.find(results.store, results.plan, split_subject(place, "test"))
    inputs = _inputs(table, data.encoding, rows[previews.rows]) if previews else None
    if previews and inputs and excerpts(inputs) != previews.texts:
        raise changed
    return rows


def _inputs(table: LabelledTable, encoding: dict, rows: np.ndarray) -> Inputs | None:
    """The texts or vectors of these rows, if they are in the table itself."""
    if "text_columns" in encoding:
        return texts_of(table.sheet, encoding["text_columns"], rows)
    return feature_vectors(table.sheet, encoding, rows) if "columns" in encoding else None


def _values(sheet: Sheet, column: str, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Boolean [rows] for each value of the column. Numbers with many values are cut into ranges of like size."""
    sheet.position(column)  # which refuses an unknown name, and lists the known ones
    if not sheet.holds_text(column):
        raise InputError(f"--by: the column '{column}' holds neither text nor numbers")
    profile = Profile(sheet, column, rows)
    if profile.is_numeric:
        return _numbers(profile.numbers)
    whole = sheet.column(column)
    codes, counts = np.unique(whole.codes[rows], return_counts=True)
    kept = sorted(codes[np.argsort(-counts, kind="stable")[:_MOST_VALUES]], key=lambda code: whole.values[code])
    values = {whole.values[code] or _EMPTY: whole.codes[rows] == code for code in kept}
    if len(kept) < len(codes):
        values[_OTHERS] = ~np.isin(whole.codes[rows], kept)
    return values


def _numbers(numbers: np.ndarray) -> dict[str, np.ndarray]:
    known = numbers[~np.isnan(numbers)]
    tops = np.unique(known)
    if len(tops) > _MOST_NUMBERS:
        tops = np.unique(np.quantile(known, np.arange(1, _RANGES + 1) / _RANGES, method="lower"))
    values, part = {}, np.searchsorted(tops, numbers)  # NaN sorts after every number
    for at in np.unique(part):
        own = numbers[part == at]
        ends = dict.fromkeys(f"{end:.10g}" for end in (own.min(), own.max()))
        values[" to ".join(ends) if at < len(tops) else _EMPTY] = part == at
    return values

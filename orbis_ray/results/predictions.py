"""Each trial's answer for each held-out input, as rows for a data frame, a CSV file or a Parquet file."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePath

import numpy as np
import pyarrow as pa
from pyarrow import csv, fs, parquet

from orbis_ray.data.manifest import Labels
from orbis_ray.errors import InputError
from orbis_ray.results import words
from orbis_ray.results.cells import grouped
from orbis_ray.results.rows import Results
from orbis_ray.results.spreadsheet import guarded
from orbis_ray.shortcuts.previews import Previews, split_subject
from orbis_ray.store import files
from orbis_ray.store.entries import Ref
from orbis_ray.store.plans import DataSummary, PlannedRow
from orbis_ray.store.records import SCORED_KIND, TRIAL_KIND

_SUFFIXES = (".csv", ".parquet")
_OWN_COLUMNS = ("key", "split", "id", "label", "predicted", "confidence")


class PredictionRows:
    """The predictions of a sweep's finished trials at their chosen checkpoints. `as_text` is applied to every name."""

    def __init__(self, results: Results, as_text: Callable[[str], str] = str) -> None:
        self._results, self._as_text = results, as_text
        self._rows = _distinct_trials(results)
        self._known: dict[tuple[int, str], dict[str, pa.Array]] = {}
        for data, rows in grouped(self._rows, lambda row: results.plan.cells[row.cell].data).items():
            for split in ("val", "test", *words.further_test_splits(results.plan.data[data])):
                # Not every row has every split: new data is scored only by the rows of the summary.
                if answers := next(filter(None, (results.answers(row, split) for row in rows)), None):
                    self._known[data, split] = self._what_is_known(answers.labels, data, split)
        types = {name: column.type for columns in self._known.values() for name, column in columns.items()}
        ends = {"key": pa.string(), "split": pa.string()}, {"predicted": pa.string(), "confidence": pa.float32()}
        self.schema = pa.schema(ends[0] | types | ends[1])

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        """One batch for each trial and split, so that no more than that is ever in memory."""
        plan = self._results.plan
        for row in self._rows:
            for (data, split), known in self._known.items():
                if data == plan.cells[row.cell].data and (answers := self._results.answers(row, split)):
                    count = len(answers.predicted)
                    columns = known | {
                        "key": pa.repeat(row.shown_key, count),
                        "split": pa.repeat(self._as_text(split), count),
                    }
                    columns["predicted"] = self._named(answers.predicted, plan.data[data].classes)
                    if answers.confidence is not None:
                        columns["confidence"] = pa.array(answers.confidence.round(4), pa.float32())
                    filled = [columns.get(field.name, pa.nulls(count, field.type)) for field in self.schema]
                    yield pa.record_batch(filled, schema=self.schema)

    def table(self) -> pa.Table:
        """All the rows at once."""
        return pa.Table.from_batches(self, self.schema)

    def _what_is_known(self, labels: Labels, place: int, split: str) -> dict[str, pa.Array]:
        """The columns of a split that are the same for every trial: ids, labels and bias values."""
        data, ids = self._results.plan.data[place], split_ids(self._results, place, split, labels)
        columns = {
            "id": pa.array(map(self._as_text, ids), pa.string()),
            "label": self._named(labels.label, data.classes),
        }
        for name, column in self._bias_columns(labels, data).items():
            columns[self._as_text(f"bias.{name}" if name in _OWN_COLUMNS else name)] = column
        return columns

    def _bias_columns(self, labels: Labels, data: DataSummary) -> dict[str, pa.Array]:
        columns = {}
        if labels.biases is not None:
            for (name, values), codes in zip(data.biases.items(), labels.biases.T, strict=True):
                columns[name] = self._named(codes, values)
        elif labels.bias is not None:
            columns["bias"] = self._named(labels.bias, data.bias_values)
        if labels.identities is not None:
            columns |= {name: pa.array(has) for name, has in zip(data.identities, labels.identities.T, strict=True)}
        if labels.aligned is not None:
            columns["aligned"] = pa.array(labels.aligned, mask=~labels.known)
        return columns

    def _named(self, positions: np.ndarray, names: Sequence[str]) -> pa.Array:
        return pa.array(map(self._as_text, names), pa.string()).take(pa.array(positions, mask=positions < 0))


def split_ids(results: Results, place: int, split: str, labels: Labels) -> list[str]:
    """The id of each input of a split of the data at that position, if its predictions can be rows of a table."""
    dataset = results.plan.data[place].dataset
    if (previews := Previews.find(results.store, results.plan, split_subject(place, split))) is None:
        raise InputError(f"the ids of the {split} inputs of {dataset} are not stored. Run the sweep again.")
    if labels.label.ndim > 1:
        raise InputError(f"this {dataset} is multi-label, and a row of predictions holds one class")
    return previews.ids


def _distinct_trials(results: Results) -> list[PlannedRow]:
    """One finished row of the plan for each set of predictions."""
    found: dict[Ref | None, tuple[PlannedRow, int]] = {}
    for row in results.plan.rows:
        if (record := results.record(row)) and (trial := results.trial(row)):
            if not trial.has_predictions:
                raise InputError(
                    f"trial {row.key} was stored by release 0.1.0, without predictions. Train it with --rerun."
                )
            if found.setdefault(row.predictions, (row, record.step))[1] != record.step:
                raise InputError(
                    f"{results.plan.name} shows a trial under several checkpoint rules. Name one as select."
                )
    if not found:
        raise InputError(f"{results.plan.name} has no finished trial")
    return [row for row, _ in found.values()]


def write_predictions(results: Results, location: str) -> int:
    """Write every prediction as CSV or Parquet, by the file's extension. Returns the number of rows."""
    suffix = PurePath(location).suffix.lower()
    if suffix not in _SUFFIXES:
        raise InputError(f"--predictions: {location} must end in {' or '.join(_SUFFIXES)}")
    _refuse_to_replace(results, location)
    rows, count = PredictionRows(results, guarded if suffix == ".csv" else str), 0
    try:
        files.write(location, b"")  # makes its folder
        system, path = (
            fs.FileSystem.from_uri(location) if files.is_remote(location) else (fs.LocalFileSystem(), location)
        )
        writer = csv.CSVWriter if suffix == ".csv" else parquet.ParquetWriter
        with system.open_output_stream(path) as stream, writer(stream, rows.schema) as file:
            for batch in rows:
                file.write(batch)
                count += len(batch)
    except OSError as error:
        raise InputError(f"--predictions: cannot write {location}: {error}") from None
    return count


def _refuse_to_replace(results: Results, location: str) -> None:
    """Refuse to replace a file that `--predictions` did not write: it is easily mistaken for the way to read one."""
    from orbis_ray.data.tables.grid import Wanted
    from orbis_ray.data.tables.sheet_files import read_sheet

    if not (found := files.stat(location)) or not found.size:
        return
    first = read_sheet(location, Wanted(["key"], sample=1))
    keys = {key for kind in (TRIAL_KIND, SCORED_KIND) for key in files.children(f"{results.store.root}/{kind}")}
    if "key" not in first or first.cells("key")[0] not in keys:
        raise InputError(
            f"--predictions: {location} exists, and holds no predictions of this store. Name another file to write, "
            "or put this one after the sweep's name to make it a row of the table."
        )

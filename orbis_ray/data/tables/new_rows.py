"""The rows of a new table as a trained model takes them, by the encoding that was stored with it."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from orbis_ray.data.images.listing import ImageLister
from orbis_ray.data.inputs import Inputs
from orbis_ray.data.manifest import UNKNOWN, Labels, Split
from orbis_ray.data.packed.texts import Texts
from orbis_ray.data.packed.vectors import Vectors
from orbis_ray.data.tables.arrays import read_array
from orbis_ray.data.tables.bias_columns import read_bias
from orbis_ray.data.tables.class_column import without_full_stops
from orbis_ray.data.tables.columns import TableSettings
from orbis_ray.data.tables.features import Encoding
from orbis_ray.data.tables.grid import Wanted
from orbis_ray.data.tables.images import table_images
from orbis_ray.data.tables.inputs import array_rows, array_vectors, feature_vectors, texts_of
from orbis_ray.data.tables.repeats import are_copies, matrix_parts
from orbis_ray.data.tables.sheet_files import read_sheet
from orbis_ray.data.tables.table import LabelledTable, read_table, table_sources
from orbis_ray.data.units import read_units, with_units_counted
from orbis_ray.errors import InputError, suggestion


def read_inputs(source: str, encoding: Encoding) -> Texts | Vectors:
    """The texts or vectors of all the rows of a table, in its order."""
    texts = encoding.get("text_columns", ())
    sheet = read_sheet(source, Wanted((), texts or list(encoding["columns"]), texts, header=encoding.get("header", ())))
    rows = np.arange(len(sheet))
    return texts_of(sheet, texts, rows) if texts else feature_vectors(sheet, encoding, rows)


def read_labelled(
    settings: TableSettings,
    encoding: Encoding,
    classes: Sequence[str],
    bias_values: Sequence[str],
    biases: Mapping[str, Sequence[str]],
    finder: ImageLister,
) -> Split:
    """The test rows at `settings.root`, or all its labelled rows if it marks none, as a trained model takes them.

    The arguments between are the manifest's that it was trained on. A bias value that is new counts as not known.
    """
    changes: dict[str, object] = {"without_columns": None}
    if "columns" in encoding:
        changes |= {
            "feature_columns": tuple(encoding["columns"]),
            "missing": tuple(encoding["missing"]) or settings.missing,
        }
    elif "text_columns" in encoding:
        changes["text_column"] = tuple(encoding["text_columns"])
    if not bias_values:
        changes["bias_column"] = None
    settings = settings.model_copy(update=changes)
    table = read_table(table_sources(str(settings.root), beside=False), settings, is_new=True)
    if "test" in table.splits and (is_test := table.split_of == table.splits.index("test")).any():
        table = replace(table, rows=table.rows[is_test], split_of=table.split_of[is_test])
    sheet, roles, rows = table.sheet, table.roles, table.rows
    labels = Labels(_known_classes(table, classes), unit=read_units(sheet, roles.unit, rows) if roles.unit else None)
    labels = _with_bias(labels, table, settings, bias_values, biases)
    inputs: Inputs
    if roles.kind == "image":
        inputs = table_images(table, labels, settings.images, finder)[0]
    elif roles.kind == "text":
        inputs = texts_of(sheet, roles.inputs, rows)
    elif settings.features:
        inputs = array_vectors(
            array_rows(table, read_array(settings.features), settings.features), encoding, sheet, rows
        )
    else:
        inputs = feature_vectors(sheet, encoding, rows)
    return with_units_counted(Split(inputs, labels))


def with_copies_judged(splits: Mapping[str, Split]) -> dict[str, Split]:
    """Splits of vectors from different tables, in which equal rows are copies if chance cannot explain them."""
    vectors = [copy.copy(split.inputs) for split in splits.values() if isinstance(split.inputs, Vectors)]
    digests = np.concatenate([each.digests for each in vectors])
    has_copies = False
    if len(np.unique(digests)) < len(digests) and len({each.stored.shape[1] for each in vectors}) == 1:
        parts = matrix_parts(np.concatenate([each.stored for each in vectors]))
        label = np.concatenate([split.labels.label for split in splits.values()])
        has_copies = are_copies([part for part in parts if (part != part[0]).any()], label)
    for each in vectors:
        each.copies = each.digests if has_copies else None
    return {name: Split(each, split.labels) for (name, split), each in zip(splits.items(), vectors, strict=True)}


def _known_classes(table: LabelledTable, classes: Sequence[str]) -> np.ndarray:
    column = without_full_stops(table.labels, classes, {})[0]
    places = {name: place for place, name in enumerate(classes)}
    label = np.array([places.get(value, -1) for value in column.values], np.int64)[column.codes[table.rows]]
    if (label < 0).any():
        row = int(table.rows[label.argmin()])
        value = column.values[column.codes[row]]
        problem = (
            f"{table.roles.label[0]} is {value[:80]!r}, which is no class of the model. {suggestion(value, classes)}"
        )
        raise table.sheet.error(row, f"{problem.strip()} data.labels renames a label, or leaves its rows out.")
    return label


def _with_bias(
    labels: Labels,
    table: LabelledTable,
    settings: TableSettings,
    values: Sequence[str],
    biases: Mapping[str, Sequence[str]],
) -> Labels:
    def renumbered(codes: np.ndarray, found: Sequence[str], known: Sequence[str]) -> np.ndarray:
        places = [known.index(value) if value in known else UNKNOWN for value in found]
        return np.array([*places, UNKNOWN])[codes]

    bias = read_bias(table.sheet, table.roles.biases, table.rows, table.split_of, settings.missing)
    if bias.labels is None:
        return labels
    if len(bias.each_values) != len(biases):
        raise InputError(f"{table.sheet.source} must have values for all of the model's biases, or for none")
    labels = replace(labels, bias=renumbered(bias.labels, bias.values, values))
    if bias.each_labels is None:
        return labels
    each = zip(bias.each_labels.T, bias.each_values.values(), biases.values(), strict=True)
    return replace(labels, biases=np.stack([renumbered(*arguments) for arguments in each], 1))

"""Your own images, texts or vectors, in a table with their class and optionally their split and bias values."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from orbis_ray.data.alignment import with_alignment
from orbis_ray.data.manifest import Labels, Manifest, Split, split_by
from orbis_ray.data.names import ordered, positions
from orbis_ray.data.own_data import OwnData
from orbis_ray.data.sets._recipes import RECIPES
from orbis_ray.data.tables.bias_columns import NO_VALUE, bias_note, read_bias
from orbis_ray.data.tables.columns import TableSettings, roles_in, sample_of
from orbis_ray.data.tables.inputs import table_inputs, with_feature_vectors
from orbis_ray.data.tables.sheet import NoSuchColumn, Sheet
from orbis_ray.data.tables.table import Table, read_table, table_sources
from orbis_ray.data.text import some_of, why_not_a_file
from orbis_ray.data.units import read_units, with_units_counted, with_units_parted
from orbis_ray.errors import InputError
from orbis_ray.store import files

_ROLE_SETTINGS = ("root", "features", *(name for name in TableSettings.model_fields if "_column" in name))


class TableDataset(OwnData):
    """A table, or one for each split, whose rows are image files, texts or features."""

    name = "table"
    Settings = TableSettings
    layout = """
        a table (CSV, Excel, Parquet or JSON Lines) with the columns path or text, label, and optionally split and bias;
        or a folder with such a table for each split, as train.csv or as train/metadata.csv
        (for a folder of class folders, use `dataset: folder`)
    """

    @classmethod
    def defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        written = {name: given[f"data.{name}"] for name in _ROLE_SETTINGS if f"data.{name}" in given}
        root = given.get("data.root")
        try:
            kind = _kind(json.dumps(written, default=str), files.stat(root) if isinstance(root, str) else None)
        except (InputError, ValueError, OSError):  # reading the table will say what is wrong
            kind = "image"
        return RECIPES[kind](given)

    def tables(self) -> tuple[dict[str, str], str | None]:
        """The files, each with the split that its name gives or else '', and the folder that their paths start from."""
        root = self.settings.root
        if root is None:
            raise self.not_found("it is not set")
        if not files.stat(root) and not files.is_folder(root):
            raise self.not_found(why_not_a_file(root, root))
        try:
            return table_sources(root), self.settings.images
        except NoSuchColumn as error:
            raise self.not_found(str(error)) from None

    def read(self) -> Manifest:
        self.refuse_rho()
        table, settings = self._table, self.settings
        sheet, roles, rows = table.sheet, table.roles, table.rows
        classes, label = _classes(sheet, roles.label, rows)
        bias = read_bias(sheet, roles.biases, rows, table.split_of, settings.missing)
        unit = read_units(sheet, roles.unit, rows) if roles.unit else None
        labels = Labels(label, bias.labels, unit=unit, biases=bias.each_labels)
        inputs, order, input_notes = table_inputs(table, labels, self.tables()[1], settings.features, self.finder)
        splits = split_by(Split(inputs, labels), table.split_of, order, table.splits)
        notes = [*table.notes, *input_notes, *bias.notes]
        encoding = {"text_columns": list(roles.inputs)} if roles.kind == "text" else None
        return Manifest(
            classes, splits, "balanced", bias.values, notes=notes, biases=bias.each_values, encoding=encoding
        )

    def divide(self, manifest: Manifest, copies: np.ndarray | None) -> Manifest:
        if self.settings.unit_column and not self.settings.keep_copies:
            manifest = with_units_parted(manifest, self.settings.unit_column)
        manifest = super().divide(manifest, copies)
        manifest.check(self.settings.root)
        manifest = replace(manifest, notes=[*manifest.notes, *bias_note(manifest)])
        manifest = with_alignment(manifest, self.settings.aligned)
        return manifest if manifest.splits["test"].labels.bias is None else replace(manifest, headline="unbiased")

    def finish(self, manifest: Manifest) -> Manifest:
        splits = {name: with_units_counted(split) for name, split in manifest.splits.items()}
        manifest = replace(manifest, splits=splits)
        if self.settings.feature_columns:
            manifest = with_feature_vectors(manifest, self._table, self.settings.missing)
        del self._table  # its cells may take far more memory than the manifest
        return manifest

    @cached_property
    def _table(self) -> Table:
        return read_table(self.tables()[0], self.settings)


@lru_cache(maxsize=64)
def _kind(written: str, _stat: Any) -> str:
    """The kind of input, given the role settings as JSON. Every cell of a sweep asks, so the answer is cached."""
    settings = TableSettings(**json.loads(written))
    if settings.features or settings.feature_columns:
        return "vector"
    if settings.text_column or settings.path_column or not settings.root:
        return "text" if settings.text_column else "image"
    return roles_in(sample_of(table_sources(settings.root), settings), settings).kind


def _classes(sheet: Sheet, columns: Sequence[str], rows: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The classes, and the position among them of each of `rows`."""
    if len(columns) == 1:
        column = sheet.column(columns[0])
        values, codes = column.values, column.codes[rows]
    else:
        flags = np.stack([sheet.codes(name, {"": 0, "0": 0, "1": 1})[rows] for name in columns], 1)
        for row in np.flatnonzero(flags.sum(1) != 1)[:1]:
            raise sheet.error(
                rows[row],
                f"{flags[row].sum()} of the columns {some_of(columns)} hold a 1, where classes would have exactly "
                "one. Name the column of classes with data.label_column.",
            )
        values, codes = list(columns), flags.argmax(1)
    present, firsts, label = np.unique(codes, return_index=True, return_inverse=True)
    names = [values[code] for code in present]
    for name, first in zip(names, firsts, strict=True):
        if name.lower() in NO_VALUE:
            raise sheet.error(rows[first], f"{columns[0]} is {repr(name) if name else 'empty'}")
    classes = ordered(names, f"{sheet.source}: the {columns[0]} values")
    return classes, positions(names, classes)[label]

"""Your own images, texts or vectors, in a table with their class and optionally their split and bias values."""

import json
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from orbis_ray.data.alignment import with_alignment
from orbis_ray.data.inputs import Inputs
from orbis_ray.data.manifest import Labels, Manifest, Split, split_by
from orbis_ray.data.own_data import OwnData
from orbis_ray.data.sets._recipes import RECIPES
from orbis_ray.data.tables.bias_columns import bias_note, read_bias
from orbis_ray.data.tables.class_column import no_label_marks
from orbis_ray.data.tables.columns import TableSettings, roles_in, sample_of
from orbis_ray.data.tables.images import table_images
from orbis_ray.data.tables.leaks import leak_notes, refuse_parted_units
from orbis_ray.data.tables.sheet import NoSuchColumn
from orbis_ray.data.tables.splitting import RowInputs
from orbis_ray.data.tables.table import LabelledTable, read_table, table_sources
from orbis_ray.data.text import why_not_a_file
from orbis_ray.data.units import read_units, with_units_counted, with_units_parted
from orbis_ray.errors import InputError
from orbis_ray.store import files

_ROLE_SETTINGS = ("root", "features", "columns", *(name for name in TableSettings.model_fields if "_column" in name))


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
        if not roles.kind:
            advice = "Name the input with data.path_column, data.text_column, data.feature_columns or data.features."
            raise sheet.lacks("column 'path' or 'text'", advice)
        classes, label = table.classes, table.label
        bias = read_bias(sheet, roles.biases, rows, table.split_of, settings.missing)
        unit = read_units(sheet, roles.unit, rows) if roles.unit else None
        labels = Labels(label, bias.labels, unit=unit, biases=bias.each_labels)
        inputs: Inputs
        if roles.kind == "image":
            inputs, order, notes = table_images(table, labels, self.tables()[1], self.finder)
        else:
            (inputs, order), notes = self._row_inputs.rows(labels), []
        splits = split_by(Split(inputs, labels), table.split_of, order, table.splits)
        judge = table.judge()
        notes = [*table.notes, *notes, *bias.notes, *leak_notes(table, judge)]
        if self.name == TableDataset.name:  # a benchmark keeps its published splits
            refuse_parted_units(table, judge)
        for mark in no_label_marks(classes, label):
            notes.append(
                f"The class '{mark}' may mean 'no label'. data.labels: {{'{mark}': null}} leaves its rows out."
            )
        return Manifest(classes, splits, "balanced", bias.values, notes=notes, biases=bias.each_values)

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
        if self._table.roles.kind != "image":
            manifest = self._row_inputs.finished(manifest)
            del self._row_inputs
        del self._table  # its cells may take far more memory than the manifest
        return manifest

    @cached_property
    def _row_inputs(self) -> RowInputs:
        return RowInputs(self._table, self.settings)

    @cached_property
    def _table(self) -> LabelledTable:
        return read_table(self.tables()[0], self.settings)


@lru_cache(maxsize=64)
def _kind(written: str, _stat: Any) -> str:
    """The kind of input, given the role settings as JSON. Every cell of a sweep asks, so the answer is cached."""
    settings = TableSettings(**json.loads(written))
    if settings.features or settings.feature_columns:
        return "vector"
    if settings.text_column or settings.path_column or not settings.root:
        return "text" if settings.text_column else "image"
    return roles_in(sample_of(table_sources(settings.root), settings), settings).kind or "image"

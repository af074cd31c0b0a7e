"""A file of predictions that other code wrote, as a row of a sweep's table."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import PurePath

import numpy as np

from orbis_ray.data.tables.sheet import Sheet, plain_value
from orbis_ray.data.tables.sheet_files import Wanted, read_sheet
from orbis_ray.errors import InputError, suggestion
from orbis_ray.evaluation.predictions import Predictions
from orbis_ray.results import words
from orbis_ray.results.cells import grouped
from orbis_ray.results.pairing import paired
from orbis_ray.results.predictions import split_ids
from orbis_ray.results.rows import Results
from orbis_ray.results.spreadsheet import guarded
from orbis_ray.settings import percentage_as_fraction
from orbis_ray.store.entries import Ref, array_bytes
from orbis_ray.store.hashing import content_digest, value_digest
from orbis_ray.store.plans import Plan, PlannedCell, PlannedRow
from orbis_ray.store.records import TRIAL_KIND
from orbis_ray.training.stored import outside_trial

_RUN_COLUMNS = ("key", "seed", "dataset", "rho")


def with_outside_rows(results: Results, plan: Plan, location: str) -> Plan:
    """The plan of `results` with the file's runs added under the file's name. Each distinct `key` is one run."""
    sheet = read_sheet(location, Wanted(["id", "predicted"], ["split", "label", "confidence", *_RUN_COLUMNS]))
    file, plan, name = _File(sheet, results), plan.model_copy(deep=True), PurePath(location).stem
    if any(name in (cell.variant, cell.method) for cell in plan.cells):
        name = PurePath(location).name
    runs = [(file.row_like(rows), rows) for rows in file.runs]
    for place, same in grouped(runs, lambda run: plan.cells[run[0].cell].data).items():
        data, has_variants = plan.data[place], any(cell.variant for cell in plan.cells)
        plan.cells.append(
            PlannedCell(
                variant=name * has_variants,
                method=name,
                dataset=data.dataset,
                rho=data.rho,
                swept={},
                settings={"select": words.GIVEN},
                data=place,
                select="last",
                baseline=None,
                bias_labels=["not stated"],
            )
        )
        for seed, (like, rows) in zip(file.seeds([rows for _, rows in same]), same, strict=True):
            plan.rows.append(PlannedRow(cell=len(plan.cells) - 1, seed=seed, key=file.stored(like, rows), reused=True))
    plan.name = f"{plan.name}+{name}"
    return paired(plan, plan.baseline, keeps_pairs=True) if plan.baseline else plan


class _File:
    """A table of predictions, read against the data of some results."""

    def __init__(self, sheet: Sheet, results: Results) -> None:
        self._sheet, self._results = sheet, results
        self._cells = {name: sheet.filled(name) for name in ("id", "predicted")}
        self._cells |= {
            name: sheet.cells(name) for name in ("split", "label", "confidence", *_RUN_COLUMNS) if name in sheet
        }
        names = zip(*(self._cells.get(name, itertools.repeat("", len(sheet))) for name in _RUN_COLUMNS), strict=True)
        self.runs = list(grouped(range(len(sheet)), list(names).__getitem__).values())
        self._own = {row.key: row for row in results.plan.rows if (t := results.trial(row)) and t.has_predictions}

    def row_like(self, rows: list[int]) -> PlannedRow:
        """A finished row of the sweep on the data that this run is for."""
        plan = self._results.plan
        if own := self._own.get(self._cell("key", rows[0])):
            return own
        if not self._own:
            raise InputError(f"{plan.name} has no trial with stored predictions that {self._sheet.source} could join")
        by_data = grouped(self._own.values(), lambda row: words.data_name(plan.data[plan.cells[row.cell].data]))
        dataset, rho = self._cell("dataset", rows[0]), self._number("rho", rows[0])
        found = [
            same[0]
            for same in by_data.values()
            if dataset in ("", (cell := plan.cells[same[0].cell]).dataset)
            and (rho is None or np.isclose(rho, cell.rho or 0))
        ]
        if len(found) != 1:
            choices = words.listed(list(by_data), last="or")
            raise self._sheet.error(rows[0], f"the columns dataset and rho must say which data this is for: {choices}")
        return found[0]

    def seeds(self, runs: Sequence[list[int]]) -> list[int]:
        """What pairs the runs with other rows: their `seed` if the sweep has each, or else its seeds in turn."""
        given = [self._number("seed", rows[0]) for rows in runs]
        used = list(dict.fromkeys(row.seed for row in self._results.plan.rows))
        if len(set(given) & set(used)) == len(given):
            return [int(seed or 0) for seed in given]
        return [*used, *range(max(used) + 1, max(used) + 1 + len(runs))][: len(runs)]

    def stored(self, like: PlannedRow, rows: list[int]) -> str:
        """Score one run and keep it as a trial. Returns its key."""
        by_split = grouped(rows, lambda row: self._cell("split", row) or "test")
        if "test" not in by_split:
            raise self._sheet.error(rows[0], "this run has no rows whose split is test")
        found = {split: self._predictions(like, split, own) for split, own in by_split.items() if split != "train"}
        arrays = [(split, array) for split, each in found.items() for array in each.arrays().values()]
        key_inputs = {"outside": [[split, content_digest(array_bytes(array)).hex()] for split, array in arrays]}
        ref, store = Ref(TRIAL_KIND, value_digest([key_inputs, like.predictions])), self._results.store
        trial = self._results.trial(like)
        assert trial
        store.put(ref, key_inputs, outside_trial(trial, found))
        return ref.key

    def _predictions(self, like: PlannedRow, split: str, rows: list[int]) -> Predictions:
        results, place = self._results, self._results.plan.cells[like.cell].data
        data, answers = results.plan.data[place], results.answers(like, split)
        if answers is None:
            raise self._sheet.error(rows[0], f"{data.dataset} has no split '{split}'. {suggestion(split, data.counts)}")
        rows = self._in_order(rows, split_ids(results, place, split, answers.labels), split)
        if "label" in self._cells:
            for row, given, true in zip(
                rows, self._classes("label", rows, data.classes), answers.labels.label, strict=True
            ):
                if given != true:
                    raise self._sheet.error(row, f"the sweep's label for this input is {data.classes[true]}")
        confidence = [self._number("confidence", row) for row in rows]
        for row, value in zip(rows, confidence, strict=True):
            if value is not None and not 0 <= value <= 1:
                raise self._sheet.error(row, "confidence must be a probability, from 0 to 1")
        known = None if None in confidence else np.array(confidence)
        return Predictions.of_classes(self._classes("predicted", rows, data.classes), known, len(data.classes))

    def _in_order(self, rows: list[int], ids: list[str], split: str) -> list[int]:
        """The file's row for each of the split's inputs. An id may have any folders in front."""
        spellings = {spelling: name for name in ids for spelling in (guarded(name), name)}

        def meant(row: int) -> str:
            parts = self._cells["id"][row].replace("\\", "/").split("/")
            for ending in (self._cells["id"][row], *("/".join(parts[start:]) for start in range(len(parts)))):
                if ending in spellings:
                    return spellings[ending]
            raise self._sheet.error(row, f"no {split} input has the id {self._cells['id'][row]}. One is {ids[0]}.")

        found, wanted = dict(zip(_numbered(map(meant, rows)), rows, strict=True)), _numbered(ids)
        if missing := [name for name, turn in wanted if (name, turn) not in found]:
            raise self._sheet.error(rows[0], f"this run has no prediction for the {split} input {missing[0]}")
        if repeated := [found[each] for each in found.keys() - set(wanted)]:
            raise self._sheet.error(min(repeated), "this input occurs twice. Give each run a key of its own.")
        return [found[each] for each in wanted]

    def _classes(self, column: str, rows: list[int], classes: list[str]) -> np.ndarray:
        places = {spelling: place for place, name in enumerate(classes) for spelling in (guarded(name), name)}
        for text, same in grouped(rows, self._cells[column].__getitem__).items():
            if places.setdefault(text, places.get(plain_value(text), -1)) < 0:
                raise self._sheet.error(
                    same[0], f"{column} is '{text}', which names no class. {suggestion(text, classes)}"
                )
        return np.array([places[self._cells[column][row]] for row in rows])

    def _cell(self, column: str, row: int) -> str:
        return self._cells[column][row] if column in self._cells else ""

    def _number(self, column: str, row: int) -> float | None:
        text = self._cell(column, row)
        try:
            return float(percentage_as_fraction(text.replace(",", "."))) if text else None
        except ValueError:
            raise self._sheet.error(row, f"{column} is '{text[:80]}', and a number is needed") from None


def _numbered(ids: Iterable[str]) -> list[tuple[str, int]]:
    """Each id with the count of its earlier occurrences, since a data set may list a file twice."""
    seen: Counter[str] = Counter()
    numbered = []
    for name in ids:
        numbered.append((name, seen[name]))
        seen[name] += 1
    return numbered

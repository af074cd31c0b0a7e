"""A file of predictions that other code wrote, as a row of a sweep's table."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import PurePath

import numpy as np

from orbis_ray.data.tables.grid import Wanted
from orbis_ray.data.tables.sheet import Sheet
from orbis_ray.data.tables.sheet_files import read_sheet
from orbis_ray.errors import InputError, suggestion
from orbis_ray.evaluation.prediction_files import prediction_columns, read_classes, read_number, read_predictions
from orbis_ray.evaluation.predictions import Predictions
from orbis_ray.results import words
from orbis_ray.results.cells import grouped
from orbis_ray.results.comparability import number_test_sets
from orbis_ray.results.pairing import paired
from orbis_ray.results.predictions import split_ids
from orbis_ray.results.rows import Results
from orbis_ray.results.spreadsheet import guarded
from orbis_ray.store.entries import Ref, array_bytes
from orbis_ray.store.hashing import content_digest, value_digest
from orbis_ray.store.plans import Plan, PlannedCell, PlannedRow
from orbis_ray.store.records import TRIAL_KIND
from orbis_ray.training.stored import outside_trial

_RUN_COLUMNS = ("key", "seed", "dataset", "rho")


def with_outside_rows(results: Results, plan: Plan, location: str) -> Plan:
    """The plan of `results` with the file's runs added under the file's name. Each distinct `key` is one run."""
    classes = list(dict.fromkeys(name for data in plan.data for name in data.classes))
    sheet = read_sheet(
        location, Wanted(["id"], ["path", "split", "label", *_RUN_COLUMNS, *prediction_columns(classes)])
    )
    file, plan, name = _File(sheet, results), plan.model_copy(deep=True), PurePath(location).stem
    if any(name in (cell.variant, cell.method) for cell in plan.cells):
        name = PurePath(location).name
    runs = [(file.row_like(rows), rows) for rows in file.runs]
    for place, same in grouped(runs, lambda run: plan.cells[run[0].cell].data).items():
        data, has_variants = plan.data[place], any(cell.variant for cell in plan.cells)
        plan.cells.append(
            PlannedCell(
                variant=name if has_variants else "",
                method=name,
                dataset=data.dataset,
                rho=data.rho,
                swept={},
                settings={"select": words.GIVEN},
                data=place,
                select="last",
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
        self._is_from_predict = "path" in sheet and "split" not in sheet
        self._cells = {"id": sheet.filled("path" if "path" in sheet and "id" not in sheet else "id")}
        self._cells |= {name: sheet.cells(name) for name in ("split", "label", *_RUN_COLUMNS) if name in sheet}
        names = zip(*(self._cells.get(name, itertools.repeat("", len(sheet))) for name in _RUN_COLUMNS), strict=True)
        self.runs = list(grouped(range(len(sheet)), list(names).__getitem__).values())
        plan = results.plan
        self._finished = [
            row for row in plan.rows if results.answers(row, plan.data[plan.cells[row.cell].data].shown_split)
        ]

    def row_like(self, rows: list[int]) -> PlannedRow:
        """A finished row of the sweep on the data that this run is for."""
        plan = self._results.plan
        if not self._finished:
            raise InputError(f"{plan.name} has no trial with stored predictions that {self._sheet.source} could join")
        test_sets = number_test_sets(plan.data)
        of_that_trial = [row for row in self._finished if row.key == self._cell("key", rows[0])]
        places = {plan.cells[row.cell].data: row for row in reversed(of_that_trial or self._finished)}
        by_data = grouped(sorted(places), lambda place: (words.data_name(plan.data[place]), test_sets[place]))
        dataset, rho = self._cell("dataset", rows[0]), self._number("rho", rows[0])
        found = [
            place
            for place, *_ in by_data.values()
            if dataset in ("", plan.data[place].dataset) and (rho is None or np.isclose(rho, plan.data[place].rho or 0))
        ]
        if len(found) == 1:
            return places[found[0]]
        if len(names := {words.data_name(plan.data[place]) for place in found}) == 1:
            problem = f"{plan.name} has several test sets of {names.pop()}, and nothing says which one this is for"
            raise self._sheet.error(rows[0], f"{problem}. Join the file to a sweep with one of them.")
        choices = words.listed(list(dict.fromkeys(name for name, _ in by_data)), last="or")
        raise self._sheet.error(rows[0], f"the columns dataset and rho must say which data this is for: {choices}")

    def seeds(self, runs: Sequence[list[int]]) -> list[int]:
        """The seed that each run stands for: its own if the sweep has them all, or else the sweep's seeds in turn."""
        given = [self._number("seed", rows[0]) for rows in runs]
        for place, seed in enumerate(given):
            if seed is not None and seed in given[:place]:
                raise self._sheet.error(
                    runs[place][0],
                    f"two runs have the seed {seed:.0f}, so they are not repeats of one model. "
                    "Give each model a file of its own.",
                )
        used = list(dict.fromkeys(row.seed for row in self._results.plan.rows))
        if all(seed in used for seed in given):
            return [int(seed or 0) for seed in given]
        return [*used, *range(max(used) + 1, max(used) + 1 + len(runs))][: len(runs)]

    def stored(self, like: PlannedRow, rows: list[int]) -> str:
        """Score one run and keep it as a trial. Returns the trial's key."""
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
            given = read_classes(self._sheet, "label", rows, data.classes)
            if len(wrong := np.flatnonzero(given != answers.labels.label)):
                true = data.classes[answers.labels.label[wrong[0]]]
                raise self._sheet.error(rows[wrong[0]], f"the sweep's label for this input is {true}")
        return read_predictions(self._sheet, rows, data.classes)

    def _in_order(self, rows: list[int], ids: list[str], split: str) -> list[int]:
        """The file's row for each of the split's inputs. An id may have any folders in front."""
        spellings = {spelling: name for name in ids for spelling in (guarded(name), name)}

        def meant(row: int) -> str | None:
            written = self._cells["id"][row]
            parts = written.replace("\\", "/").split("/")
            endings = (written, *("/".join(parts[start:]) for start in range(len(parts))))
            return next((spellings[ending] for ending in endings if ending in spellings), None)

        known = {row: name for row in rows if (name := meant(row)) is not None}
        # `predict` knows nothing of splits, so what it wrote for a whole folder or table has other inputs too.
        if len(known) < len(rows) and not (known and self._is_from_predict):
            row = next(row for row in rows if row not in known)
            raise self._sheet.error(row, f"no {split} input has the id {self._cells['id'][row]}. One is {ids[0]}.")
        found, wanted = dict(zip(_numbered(known.values()), known, strict=True)), _numbered(ids)
        if missing := [name for name, turn in wanted if (name, turn) not in found]:
            raise self._sheet.error(rows[0], f"this run has no prediction for the {split} input {missing[0]}")
        if repeated := [found[each] for each in found.keys() - set(wanted)]:
            raise self._sheet.error(min(repeated), "this input occurs twice. Give each run a key of its own.")
        return [found[each] for each in wanted]

    def _cell(self, column: str, row: int) -> str:
        return self._cells[column][row] if column in self._cells else ""

    def _number(self, column: str, row: int) -> float | None:
        return read_number(self._sheet, column, row, self._cell(column, row))


def _numbered(ids: Iterable[str]) -> list[tuple[str, int]]:
    """Each id with the count of its earlier occurrences, since a data set may list a file twice."""
    seen: Counter[str] = Counter()
    numbered = []
    for name in ids:
        numbered.append((name, seen[name]))
        seen[name] += 1
    return numbered

"""What MLflow should show of a plan: one run per row, one per cell and one for the report."""

import json
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from orbis_ray.evaluation.verdicts import Difference, judge, t_quantile
from orbis_ray.results import words
from orbis_ray.results.ablation import AblationResults, Claim
from orbis_ray.results.rows import Results
from orbis_ray.results.statistics import Estimate, estimate
from orbis_ray.results.summary import Summary
from orbis_ray.store.hashing import value_digest
from orbis_ray.store.plans import PlannedRow

Curves = dict[tuple[str, int], float]
"""Values by name and step. MLflow sums a metric up by its last step, so curves have names of their own."""

KIND_TAG, STATE_TAG, KEY_TAG, ERROR_TAG = "orbis.kind", "orbis.state", "orbis.key", "orbis.error"
NOTE_TAG, _SUMMARY_TAG = "mlflow.note.content", "orbis.summary"
ABLATION_TAG = "orbis.ablation"
REPORT = "report"
CURVE_PREFIX = "curve/"

_OF_AN_ABLATION = re.compile(r"orbis\.ablation|has/.+|(ablation|effect(_over_rho)?/.+)/verdict")
_LONGEST_NAME, _LONGEST_TEXT = 230, 5000
_COUNT_COLUMNS = ("step", "open_selected", "open_skipped", "open_leaked")


@dataclass
class MirroredRun:
    """What one MLflow run should hold."""

    identity: str
    """What tells the run apart within its sweep: `report`, `<cell>` or `<cell>/<seed>/<key>`."""
    name: str
    status: str
    place: int = 0
    """The run's place in the list of runs, which MLflow sorts by starting time."""
    params: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    curves: Curves = field(default_factory=dict)
    seconds: float = 0.0


def report_run(tables: str, artifacts: Iterable[str]) -> MirroredRun:
    """The run whose description is the sweep's leading tables, given as Markdown."""

    def spaced(line: re.Match[str]) -> str:
        """MLflow draws a table's cells with no space between them."""
        return re.sub(" +", " ", line[0]).replace(" | ", " | &emsp;")

    note = re.sub(r"^\| (?![:-]{3}).*", spaced, tables, flags=re.MULTILINE)
    note = note if len(note) <= _LONGEST_TEXT else "The tables and the report are under Artifacts."
    # The client cannot delete an artifact, and another param makes a new run.
    params = {"artifacts": " ".join(sorted(artifacts))[:_LONGEST_TEXT]}
    tags = _tags(REPORT) | {NOTE_TAG: note, _SUMMARY_TAG: REPORT, ABLATION_TAG: REPORT}
    return MirroredRun(REPORT, REPORT, "FINISHED", params=params, tags=tags)


def component_tag(component: str) -> str:
    """The tag that has a check mark on the cells of an ablation that have this component."""
    return _key(f"has/{component}")


def ablation_tags(tags: Mapping[str, str]) -> list[str]:
    """The names among a run's tags that an ablation has given it."""
    return list(filter(_OF_AN_ABLATION.fullmatch, tags)) if ABLATION_TAG in tags else []


def curves_of(points: Iterable[Mapping[str, float]]) -> Curves:
    """A trial's evaluations, under the names that its run gives them."""
    return {
        (CURVE_PREFIX + name, int(point["step"])): value
        for point in points
        for name, value in _metrics(point).items()
        if name != "step"
    }


class Runs:
    """Makes the runs of rows and cells. `rows` are all of the plan's, of which `results` may have only some."""

    def __init__(self, results: Results, rows: list[PlannedRow]) -> None:
        self._results, self._plan = results, results.plan
        self.rows_of: dict[int, list[PlannedRow]] = defaultdict(list)
        for row in self._plan.rows:
            self.rows_of[row.cell].append(row)
        # A run keeps the place that it first got, so `seeds: auto` needs room for the seeds to come.
        seeds = dict.fromkeys([*(row.seed for row in rows), *range(self._plan.seed_cap or 0)])
        self._seeds = {seed: place for place, seed in enumerate(sorted(seeds) if self._plan.seed_cap else seeds)}
        self._has_several_data_sets = len({data.dataset for data in self._plan.data}) > 1
        self._methods_of: dict[str, set[str]] = defaultdict(set)
        for cell in self._plan.cells:
            self._methods_of[cell.variant].add(cell.method)

    def row(self, row: PlannedRow) -> MirroredRun:
        """A row's run, with its figures and curves if it is done, and its error if it failed."""
        values, record = self._results.row(row), self._results.record(row)
        run = MirroredRun(
            identity=f"{self._identity(row.cell)}/{row.seed}/{row.shown_key or ''}",
            name=f"{self._name(row.cell)}, seed {row.seed}",
            status={"done": "FINISHED", "failed": "FAILED", "pending": "RUNNING"}[values["status"]],
            place=self._place(row.cell) + 1 + self._seeds[row.seed],
            params=self._params(row.cell, row.searched | {"seed": row.seed}),
            metrics=_metrics({name: values[name] for name in (*_COUNT_COLUMNS, *self._results.metric_columns)}),
            tags=_tags("row") | {KEY_TAG: row.key or ""},
        )
        if record:
            run.seconds, run.curves = record.seconds, curves_of(record.curve)
        elif error := values["error"]:
            # Indented, Markdown shows it as it is.
            run.tags |= {ERROR_TAG: _text(error), NOTE_TAG: _text(textwrap.indent(error, "    "))}
        return run

    def running_cell(self, position: int) -> MirroredRun:
        """A parent for the cell's rows, with no figures yet."""
        searched = {name: value for row in self.rows_of[position] for name, value in row.searched.items()}
        params, name = self._params(position, searched), self._name(position)
        return MirroredRun(self._identity(position), name, "RUNNING", self._place(position), params, tags=_tags("cell"))

    def cell(self, position: int) -> MirroredRun:
        """A cell's run, with the means of its rows that are done."""
        records = [record for row in self.rows_of[position] if (record := self._results.record(row))]
        run, shown = self.running_cell(position), self._shown(position)
        metrics: dict[str, float | None] = {"n": len(records)}
        for name, by_seed in self._by_metric(position).items():
            if mean := estimate(by_seed.values()):
                metrics[name] = mean.mean
                if name in shown:
                    metrics |= _spread(f"{name}/", mean.sd, _interval(mean))
        run.status, run.metrics = "FINISHED" if records else "FAILED", _metrics(metrics)
        run.seconds = sum(record.seconds for record in records)
        return run

    def compared_cells(self, summary: Summary) -> dict[int, MirroredRun]:
        """Every cell by position, with the differences that the report gives. Those depend on all cells together."""
        runs = {position: self.cell(position) for position in self.rows_of}
        for (position, name), difference in self._differences(summary).items():
            spread = _spread(f"{name}/diff_", difference.sd, difference.interval)
            runs[position].metrics |= _metrics({f"{name}/diff": difference.mean} | spread)
        lines = {line.cell.position: line for line in summary.lines}
        for position, run in runs.items():
            run.tags[_SUMMARY_TAG] = "yes" if position in lines else "no"
            if summary.is_tuned and position in lines and (tuned := lines[position].difference):
                low, high = tuned.interval or (None, None)
                run.metrics |= _metrics(
                    {"summary/diff": tuned.mean, "summary/diff_low": low, "summary/diff_high": high}
                )
        for ablation in summary.ablations:
            _add_ablation(runs, ablation)
        return runs

    def _differences(self, summary: Summary) -> dict[tuple[int, str], Difference]:
        """The differences by cell and column.

        The report judges the headline only, so each other column is its own family.
        """
        found: dict[tuple[int, str], Difference] = {}
        for comparison in summary.comparisons:
            paired = {cell: cell.baseline for cell in comparison.cells if cell.baseline}
            headline, *beside = self._shown(comparison.cells[0].position)
            found |= {(cell.position, headline): cell.differences[""] for cell in paired if "" in cell.differences}
            for name in beside:
                sample = self._results.sample
                pairs = [(sample(cell.rows, name), sample(other.rows, name)) for cell, other in paired.items()]
                judged = judge(pairs, self._results.criteria)
                found |= {(cell.position, name): each for cell, each in zip(paired, judged, strict=True) if each}
        return found

    def _shown(self, position: int) -> list[str]:
        data = self._plan.data[self._plan.cells[position].data]
        return [f"test_{name}" for name in (data.headline, *data.also_shown)]

    def _by_metric(self, position: int) -> dict[str, dict[int, float]]:
        """Each metric's value by seed."""
        by_metric: dict[str, dict[int, float]] = defaultdict(dict)
        for row in self.rows_of[position]:
            if record := self._results.record(row):
                for name, value in record.metrics.items():
                    by_metric[name][row.seed] = value
        return by_metric

    def _axes(self, position: int) -> dict[str, Any]:
        swept = self._plan.cells[position].swept
        return {name: swept[name] for name in self._plan.axes if name in swept}

    def _identity(self, position: int) -> str:
        """A cell is its place in the table: it stays the same cell when a setting in `base` or its code changes."""
        cell = self._plan.cells[position]
        return value_digest([cell.variant, cell.method, cell.dataset, cell.rho, self._axes(position)])[:16]

    def _place(self, position: int) -> int:
        return 1 + position * (1 + len(self._seeds))

    def _name(self, position: int) -> str:
        cell = self._plan.cells[position]
        parts = [
            cell.variant,
            cell.method if not cell.variant or len(self._methods_of[cell.variant]) > 1 else "",
            cell.dataset if self._has_several_data_sets else "",
            words.setting("rho", cell.rho) if cell.rho is not None else "",
            *(words.setting(name, value) for name, value in self._axes(position).items()),
        ]
        return _text(words.one_line(", ".join(filter(None, parts))))[: _LONGEST_NAME - 30]

    def _params(self, position: int, further: dict[str, Any]) -> dict[str, str]:
        cell = self._plan.cells[position]
        labels = {"variant": cell.variant or None, "method": cell.method, "dataset": cell.dataset, "rho": cell.rho}
        values = cell.swept | cell.settings | labels | {"select": cell.select} | further
        return {_key(name): _text(value) for name, value in values.items() if value is not None}


def _add_ablation(runs: dict[int, MirroredRun], ablation: AblationResults) -> None:
    """Give each row of the ablation its check marks and its difference, and the full method the components' effects."""

    def add(run: MirroredRun, prefix: str, claim: Claim | None) -> None:
        if claim and (difference := claim.difference):
            low, high = difference.interval or (None, None)
            figures = {"diff": difference.mean, "diff_low": low, "diff_high": high, "n": difference.n}
            run.metrics |= _metrics({f"{prefix}/{name}": value for name, value in figures.items()})
            run.tags[_key(f"{prefix}/verdict")] = difference.verdict(claim.condition.lower_is_better)

    components = ablation.planned.components
    for line in ablation.lines:
        run = runs[line.cell.position]
        run.tags |= {component_tag(name): "✓" if name in line.present else "–" for name in components}
        run.tags[ABLATION_TAG] = "yes"
        add(run, "ablation", line.claim)
    for effect, claim in ablation.effects:
        prefix = "effect_over_rho" if claim.condition.is_mean else "effect"
        for point in claim.condition.points:
            run = runs[point[frozenset(components)].position]
            add(run, f"{prefix}/{' x '.join(effect.components)}/{effect.kind}", claim)


def _interval(mean: Estimate) -> tuple[float, float] | None:
    """The 95% t interval of a mean over seeds."""
    if mean.sd is None:
        return None
    margin = t_quantile(mean.n - 1) * mean.sd / mean.n**0.5
    return mean.mean - margin, mean.mean + margin


def _spread(prefix: str, sd: float | None, interval: tuple[float, float] | None) -> dict[str, float | None]:
    low, high = interval or (None, None)
    return {f"{prefix}sd": sd, f"{prefix}ci95_low": low, f"{prefix}ci95_high": high}


def _tags(kind: str) -> dict[str, str]:
    return {KIND_TAG: kind, STATE_TAG: "current"}


def _metrics(values: Mapping[str, Any]) -> dict[str, float]:
    return {_key(name): float(value) for name, value in values.items() if value is not None}


def _key(name: str) -> str:
    """A name as MLflow accepts it. One name that it refuses would lose a whole batch."""
    return re.sub(r"[^\w.\- /]|^[./]|/(?=[./]|$)", "_", name[:_LONGEST_NAME])


def _text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="backslashreplace").decode().replace("\0", "")[:_LONGEST_TEXT]

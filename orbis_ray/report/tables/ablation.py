"""An ablation as tables: the combinations with their check marks, and the components' effects."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from orbis_ray.report import notes
from orbis_ray.report.blocks import Band, Routine, Row, Table, Value
from orbis_ray.report.conclusions import component_sentences
from orbis_ray.report.tables.cells import count_value, mean_value
from orbis_ray.report.tables.markdown import markdown
from orbis_ray.report.tables.tuning import ON_EDGE, CsvRows, edge_notes
from orbis_ray.report.tables.verdicts import VERDICT_COLUMNS, verdict_fields, verdict_value
from orbis_ray.results import words
from orbis_ray.results.ablation import AblationLine, AblationResults, Claim, Condition
from orbis_ray.results.cells import grouped
from orbis_ray.results.effects import Effect
from orbis_ray.results.tuning import TunedSetting, searched_settings

CHECK = "✓"
_MOST_CHECK_COLUMNS = 8
KINDS = {
    "removed": "in the full method",
    "alone": "alone",
    "added": "when added",
    "shapley": "Shapley value",
    "interaction": "interaction",
}
_GLOSSES = {"conflicting": ", on inputs that break the shortcut", "unbiased": ", with all groups weighted alike"}
"""What follows a metric's name in the title, where that name is the field's jargon."""
_MEANINGS = {
    "removed": "In the full method: the full method less the row without the component.",
    "alone": "Alone: the row with only the component less the row with none.",
    "added": "When added: the row that adds the component less the row before it.",
    "shapley": "Shapley value: its gain, averaged over all orders of adding components. These sum to full less none.",
    "interaction": "Interaction: how much more one component gains with the other than without it.",
}


def ablation_tables(ablations: Sequence[AblationResults]) -> list[Table]:
    """For each ablation, the table of combinations and then that of the effects."""
    tables: list[Table] = []
    for number, ablation in enumerate(ablations, 1):
        combinations, effects = combinations_table(ablation), effects_table(ablation)
        if number > 1:
            combinations, effects = (
                replace(combinations, label=f"{number}"),
                replace(effects, label=f"{number}-effects"),
            )
        tables += [combinations, effects]
    return tables


def ablation_markdown(name: str, ablations: Sequence[AblationResults]) -> str:
    """The ablations' findings and tables as a Markdown document titled `name`."""
    sentences = [sentence for ablation in ablations for sentence in component_sentences(ablation)]
    return markdown(name, ablation_tables(ablations), sentences)


class _Figures:
    """The columns of one table's contrasts: the difference, its seeds if those vary, and the verdict."""

    def __init__(self, claims: Iterable[Claim | None], seeds: int, has_reasons: bool = False) -> None:
        self.differences = [claim.difference for claim in claims if claim and claim.difference]
        self._has_verdicts = any(difference.interval for difference in self.differences)
        self._has_counts = any(difference.n != seeds for difference in self.differences)
        self._has_reasons = has_reasons

    def headers(self, difference: str) -> list[str]:
        """The headers, given that of the difference."""
        headers = [f"{difference} [95%]" if self._has_verdicts else difference]
        if self._has_counts:
            headers.append("n")
        return [*headers, "verdict"] if self._has_verdicts else headers

    def values(self, claim: Claim | None) -> list[Value]:
        """What stands under the headers for one contrast."""
        if claim is None or (difference := claim.difference) is None:
            return [Value(words.NOTHING if claim else "", "quiet"), *(Value("") for _ in self.headers("")[1:])]
        verdict = verdict_value(difference, claim.condition.lower_is_better)
        values = [Value(words.mean_and_interval(difference), verdict.tone)]
        if self._has_counts:
            values.append(Value(str(difference.n)))
        if self._has_verdicts:
            # A paper prints these tables, so they say what stopped a contrast and give no advice.
            has_stopped = not difference.is_open or difference.is_at_cap
            values.append(verdict if self._has_reasons and has_stopped else verdict._replace(text=verdict.tone))
        return values


def combinations_table(ablation: AblationResults, is_narrow: bool = False) -> Table:
    """A line for each combination and a band for each condition.

    A narrow table names its rows in place of check marks, if they have many components.
    """
    components, cells = ablation.planned.components, [line.cell for line in ablation.lines]
    has_checks = not is_narrow or len(components) <= _MOST_CHECK_COLUMNS
    seeds = _most_seeds(ablation)
    figures = _Figures((line.claim for line in ablation.lines), seeds)
    has_counts = any(len(cell.records) != seeds for cell in cells)

    def row(line: AblationLine) -> Row:
        checks = tuple(CHECK if name in line.present else words.NOTHING for name in components)
        score = [mean_value(line.cell, line.cell.headline, None)._replace(marks=ON_EDGE if _on_edges(line) else "")]
        if has_counts:
            score.append(count_value(line.cell))
        beside = [mean_value(line.cell, f"test_{metric}", None) for metric in ablation.second_objectives]
        labels = checks if has_checks else (_short_name(ablation, line),)
        return Row(labels, [*score, *figures.values(line.claim), *beside])

    by_condition = grouped(ablation.lines, lambda line: line.condition)
    bands = [Band(_heading(ablation, condition), list(map(row, lines))) for condition, lines in by_condition.items()]
    reference = "Δ from above" if ablation.planned.design == "cumulative" else "Δ from full"
    further = [words.metric_name(metric, cells[0].data) for metric in ablation.second_objectives]
    remarks = [
        notes.spread_note(cells),
        *notes.interval_notes(figures.differences),
        *_tuning_notes(ablation),
        *edge_notes([(_row_name(ablation, line), _on_edges(line)) for line in ablation.lines]),
        *notes.direction_notes(cells),
        *notes.checkpoint_notes(cells, words.checkpoint),
        *notes.doubt_notes(((_row_name(ablation, line), line.cell) for line in ablation.lines), is_ablation=True),
        *notes.provenance_notes(cells),
    ]
    return Table(
        f"Ablation{subject(ablation)}: test {_metric(ablation)} (%){_gloss(ablation)}",
        list(map(words.one_line, components)) if has_checks else ["row"],
        [*(["score", "n"] if has_counts else ["score"]), *figures.headers(reference), *further],
        bands,
        remarks,
        caption=notes.caption(cells, figures.differences, "ablation.md", _chosen(ablation)),
        has_checks=has_checks,
    )


def effects_table(ablation: AblationResults) -> Table:
    """A line for each effect of each component, and a band for each condition and each mean over ρ."""
    effects, seeds = shown_effects(ablation), _most_seeds(ablation)
    figures, bands = _Figures((claim for _, claim in effects), seeds, has_reasons=True), []
    for condition, own in grouped(effects, lambda each: each[1].condition).items():
        rows = []
        for name, same in grouped(own, lambda each: each[0].name).items():
            for place, (effect, claim) in enumerate(same):
                rows.append(Row(("" if place else words.one_line(name), KINDS[effect.kind]), figures.values(claim)))
        bands.append(Band(_heading(ablation, condition), rows))
    remarks = [_MEANINGS[kind] for kind in dict.fromkeys(effect.kind for effect, _ in effects)]
    remarks += notes.interval_notes(figures.differences)
    remarks += notes.direction_notes([line.cell for line in ablation.lines])
    title = f"What each component{subject(ablation)} adds to test {_metric(ablation)}, in points"
    return Table(title, ["component", "effect"], figures.headers("Δ"), bands, remarks, label="effects")


def shown_effects(ablation: AblationResults) -> list[tuple[Effect, Claim]]:
    """The effects that tables and charts show. All the effects of a single component are one."""
    is_single = len(ablation.planned.components) == 1
    return [each for each in ablation.effects if not is_single or each[0].kind in ("removed", "added")]


def subject(ablation: AblationResults) -> str:
    """What all the conditions have in common, as in " of lff+be on cmnist at ρ = 1%"."""
    settings, text = ablation.conditions[0].settings, ""
    if "method" not in ablation.varied:
        text += f" of {words.one_line(settings['method'])}"
    if "dataset" not in ablation.varied:
        text += f" on {words.one_line(settings['dataset'])}"
    if "rho" not in ablation.varied and settings["rho"] is not None:
        text += f" at {words.setting('rho', settings['rho'])}"
    if ablation.planned.sweep:
        text += f" in {ablation.planned.sweep}"
    return text


def ablation_rows(ablation: AblationResults) -> CsvRows:
    """The columns and rows of `ablation.csv`. Figures are fractions, and what is not known is None."""
    components = ablation.planned.components
    # A row has a method of its own. The full one is a condition only where the grid sweeps it.
    conditions = [name for name in _condition_columns(ablation) if name != "method" or name in ablation.varied]
    tuned = list(dict.fromkeys(name for line in ablation.lines for name in line.cell.rows[0].searched))
    rows = []
    for line in ablation.lines:
        cell, score = line.cell, line.cell.estimate(line.cell.headline)
        difference = line.claim.difference if line.claim else None
        rows.append(
            [
                cell.planned.variant,
                *(CHECK if name in line.present else None for name in components),
                cell.planned.method,
                *map(line.condition.settings.get, conditions),
                *map((cell.planned.swept | cell.rows[0].searched).get, tuned),
                *((score.n, score.mean, score.sd) if score else (0, None, None)),
                difference.n if difference else None,
                *verdict_fields(difference, line.condition.lower_is_better),
            ]
        )
    named = ["full_method" if name == "method" else name for name in conditions]
    others = ["method", *named, *tuned, "n", "mean", "sd", "diff_n", *VERDICT_COLUMNS]
    checks = [f"{name} (component)" if name in ("sweep", "variant", *others) else name for name in components]
    return ["variant", *checks, *others], rows


def effects_rows(ablation: AblationResults) -> CsvRows:
    """The columns and rows of `effects.csv`."""
    conditions = _condition_columns(ablation)
    rows = [
        [
            effect.name,
            effect.kind,
            *map(claim.condition.settings.get, conditions),
            claim.difference.n if claim.difference else 0,
            *verdict_fields(claim.difference, claim.condition.lower_is_better),
        ]
        for effect, claim in ablation.effects
    ]
    return ["effect", "kind", *conditions, "n", *VERDICT_COLUMNS], rows


def rows_of_all(ablations: Sequence[AblationResults], rows_of: Callable[[AblationResults], CsvRows]) -> CsvRows:
    """One CSV file for these ablations. Several have the columns of all, after one that names each row's sweep."""
    if len(ablations) == 1:
        return rows_of(ablations[0])
    named: list[tuple[str, dict[str, Any]]] = []
    for ablation in ablations:
        own_columns, rows = rows_of(ablation)
        named += [(ablation.planned.sweep, dict(zip(own_columns, row, strict=True))) for row in rows]
    columns = list(dict.fromkeys(column for _, row in named for column in row))
    return ["sweep", *columns], [[sweep, *map(row.get, columns)] for sweep, row in named]


def _condition_columns(ablation: AblationResults) -> list[str]:
    return list(dict.fromkeys(name for condition in ablation.conditions for name in condition.settings))


def _most_seeds(ablation: AblationResults) -> int:
    return max(len(line.cell.rows) for line in ablation.lines)


def _gloss(ablation: AblationResults) -> str:
    headlines = {condition.example.data.headline for condition in ablation.conditions}
    return _GLOSSES.get(headlines.pop(), "") if len(headlines) == 1 else ""


def _metric(ablation: AblationResults) -> str:
    names = _metric_names(ablation.conditions)
    return names[0] if len(names) == 1 else "score"


def _metric_names(conditions: Sequence[Condition]) -> list[str]:
    return list(dict.fromkeys(condition.metric for condition in conditions))


def _heading(ablation: AblationResults, condition: Condition) -> str:
    """The heading of a condition's band, with its metric where the data sets have different ones."""
    title = ablation.title(condition)
    return title if len(_metric_names(ablation.conditions)) == 1 else f"{title}: {condition.metric}"


def _row_name(ablation: AblationResults, line: AblationLine) -> str:
    return ", ".join(filter(None, [words.one_line(line.cell.planned.variant), ablation.title(line.condition)]))


def _short_name(ablation: AblationResults, line: AblationLine) -> str:
    """A row of a design that changes one component at a time, by that component."""
    components = ablation.planned.components
    if line.claim is None:
        return line.cell.planned.variant
    if ablation.planned.design == "cumulative":
        return f"+ {words.one_line(components[len(line.present) - 1])}"
    return f"without {words.listed([words.one_line(name) for name in components if name not in line.present])}"


def _tuning_notes(ablation: AblationResults) -> list[str]:
    """What tuning chose, and for which rows."""
    if ablation.planned.retune:
        searched = (name for line in ablation.lines for name in line.cell.rows[0].searched)
        names = list(dict.fromkeys(map(words.setting_name, searched)))
        return [Routine(f"Each row has its own {words.listed(names)}, chosen on validation.")] if names else []
    choices = [f"{values} for {title}" if title else values for title, values in _choices(ablation).items()]
    note = f"Chosen on validation for the full method, and kept in the other rows: {words.listed(choices)}."
    return [Routine(note)] if choices else []


def _on_edges(line: AblationLine) -> list[TunedSetting]:
    return [setting for setting in searched_settings(line.search) if setting.edge] if line.search else []


def _choices(ablation: AblationResults) -> dict[str, str]:
    """The full method's tuned settings, by the title of their condition."""
    return {
        ablation.title(line.condition): ", ".join(
            f"{words.setting_name(name)} = {words.rounded(name, value)}" for name, value in searched.items()
        )
        for line in ablation.lines
        if len(line.present) == len(ablation.planned.components) and (searched := line.cell.rows[0].searched)
    }


def _chosen(ablation: AblationResults) -> str:
    """The tuned settings for a caption, if all rows have the same."""
    choices = set(_choices(ablation).values())
    return choices.pop() if len(choices) == 1 and not ablation.planned.retune else ""

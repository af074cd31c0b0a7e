"""Writing a sweep's folder."""

from collections.abc import Callable

from orbis_ray.report.blocks import Block, Conclusions, Folded, Section, Table
from orbis_ray.report.cue_sentences import cue_sentences, tested
from orbis_ray.report.folder import ReportFolder
from orbis_ray.report.html.page import write_page
from orbis_ray.report.html.sections.ablation import ablation_section
from orbis_ray.report.html.sections.curves import learning_curves
from orbis_ray.report.html.sections.failures import failures
from orbis_ray.report.html.sections.groups import group_accuracy
from orbis_ray.report.html.sections.left_out import left_out
from orbis_ray.report.html.sections.mistakes import mistakes
from orbis_ray.report.html.sections.models import models
from orbis_ray.report.html.sections.open_set import open_set, selections
from orbis_ray.report.html.sections.oracle import oracle_gap
from orbis_ray.report.html.sections.provenance import compute, data_and_settings
from orbis_ray.report.html.sections.pseudo_labels import pseudo_labelled
from orbis_ray.report.html.sections.rules import checkpoint_rules
from orbis_ray.report.html.sections.searches import searches
from orbis_ray.report.html.sections.sensitivity import against_rho, against_settings
from orbis_ray.report.html.sections.shortcuts import shortcuts
from orbis_ray.report.html.sections.shortlist import MOST_CHARTS, rows_per_band
from orbis_ray.report.html.sections.thresholds import fitted_thresholds
from orbis_ray.report.html.sections.tradeoff import tradeoff
from orbis_ray.report.html.sections.verdicts import all_pairs, differences, findings
from orbis_ray.report.tables.ablation import (
    ablation_markdown,
    ablation_rows,
    ablation_tables,
    effects_rows,
    rows_of_all,
)
from orbis_ray.report.tables.cells import results_table
from orbis_ray.report.tables.latex import latex
from orbis_ray.report.tables.markdown import markdown
from orbis_ray.report.tables.shortcuts import broken_tables, shortcut_rows
from orbis_ray.report.tables.slices import slice_rows, slice_tables
from orbis_ray.report.tables.summary import summary_rows, summary_tables, validation_tables
from orbis_ray.report.tables.tuning import compute_rows, compute_table, tuning_rows, tuning_table
from orbis_ray.results import words
from orbis_ray.results.comparison import Comparison
from orbis_ray.results.costs import line_costs
from orbis_ray.results.frontier import frontier_rows, frontiers
from orbis_ray.results.rows import Results
from orbis_ray.results.slices import Slices
from orbis_ray.results.spreadsheet import csv_bytes
from orbis_ray.results.summary import Summary, summarise
from orbis_ray.results.tuning import line_tunings


def write_outputs(results: Results, select: str | None = None, question: str = "", slices: Slices | None = None) -> str:
    """Write the sweep's folder and return it. The tables come first, so they are there whatever befalls the page.

    `select` is the rule that was asked for in place of the sweep's own, which export then takes too. `question`
    names all that was asked for, and ends the names of the LaTeX and PDF files and the labels of the tables.
    """
    store, plan = results.store, results.plan
    folder = ReportFolder(store, f"{store.out}/{plan.name}", question)
    folder.write("results.csv", csv_bytes(results.columns, (row.values() for row in results.rows())))
    summary = summarise(results)
    tuned = summary_tables(summary) + validation_tables(summary)
    tables = list(map(results_table, summary.comparisons))
    folder.write("summary.csv", csv_bytes(*summary_rows(summary)))
    name = f"{plan.name}-{question}" if question else plan.name
    broken = broken_tables(summary)
    for stem, label, each in (("summary", f"{name}-summary", tuned + broken), ("table", name, tables)):
        folder.write(f"{stem}.md", markdown(plan.name, each).encode())
        folder.write(f"{stem}.tex", latex(each, label).encode())
    tunings, costs = line_tunings(summary), line_costs(summary)
    tried, spent = tuning_table(summary, tunings), compute_table(summary, costs)
    folder.write("tuning.csv", csv_bytes(*tuning_rows(summary, tunings)))
    folder.write("tuning.tex", latex([tried], f"{name}-tuning").encode())
    folder.write("compute.csv", csv_bytes(*compute_rows(summary, costs)))
    folder.write("compute.tex", latex([spent], f"{name}-compute").encode())
    if ablations := summary.ablations:
        folder.write("ablation.csv", csv_bytes(*rows_of_all(ablations, ablation_rows)))
        folder.write("effects.csv", csv_bytes(*rows_of_all(ablations, effects_rows)))
        folder.write("ablation.md", ablation_markdown(plan.name, ablations).encode())
        folder.write("ablation.tex", latex(ablation_tables(ablations), f"{name}-ablation").encode())
    if tested(summary):
        folder.write("shortcuts.csv", csv_bytes(*shortcut_rows(summary)))
    if slices:
        folder.write("slices.csv", csv_bytes(*slice_rows(slices)))
    warnings: list[Block] = [Conclusions(cue_sentences(summary)), *broken] if tested(summary) else []
    unbeaten = frontiers(plan, summary.comparisons)
    if plan.tradeoff:
        folder.write("frontier.csv", csv_bytes(*frontier_rows(plan, unbeaten)))
    opening = [
        Section("slices", "Slices", [*slice_tables(summary, slices)] if slices else []),
        Section("shortcut", "Is there a shortcut?", warnings),
        Section("ablation", "Ablation", [block for each in ablations for block in ablation_section(each)]),
        Section("results", "Results", _overview(summary, tuned, tables)),
        Section("tradeoff", "Trade-off", tradeoff(plan, unbeaten)),
    ]
    write_page(folder, "report.html", plan.name, _facts(results), [*opening, *_sections(summary, folder, tried, spent)])
    folder.finish(plan.invocation, select)
    return folder.location


def written_line(results: Results, folder: str, question: str = "") -> str:
    """The line that tells the user of a command where its report and its main tables are."""
    stem = "ablation" if results.plan.ablation else "summary"
    if question:
        return f"Report: {folder}/report.html (beside {stem}-{question}.tex; {stem}.tex is left as it was)"
    data = "results.csv, effects.csv" if results.plan.ablation else "results.csv"
    return f"Report: {folder}/report.html (beside {data}, and {stem} as .csv, .md and .tex)"


def _overview(summary: Summary, tuned: list[Table], tables: list[Table]) -> list[Block]:
    lines: list[Block] = [table.shortened("summary.md") for table in tuned]
    cells: list[Block] = [table.shortened("table.md") for table in tables]
    if summary.is_tuned:
        return [*findings(summary), *lines, Folded("Every cell, against the baseline at the same settings", cells)]
    return [*findings(summary), *cells, Folded("The summary, as summary.tex has it", lines)]


def _sections(summary: Summary, folder: ReportFolder, tried: Table, spent: Table) -> list[Section]:
    """The sections that follow the results. The lists of what was left out go into `folder`."""
    results, compared = summary.results, summary.comparisons
    store, plan = results.store, results.plan

    def each(blocks: Callable[[Comparison], list[Block]]) -> list[Block]:
        return [block for comparison in compared for block in blocks(comparison)]

    pools, charts = selections(compared), max(1, MOST_CHARTS // max(1, len(compared)))
    of_pools, of_data = [s.pool.screen for s in pools], [data.screen for data in plan.data if data.screen]
    if of_pools or of_data:
        left_out(store, of_pools + of_data).write(folder)
    most = rows_per_band(2 * len(tried.bands))  # the two tables share the room of one
    tuning = [tried.shortened("tuning.csv", most)] if any(line.chosen for line in summary.lines) else []
    training = checkpoint_rules(summary) + each(lambda c: learning_curves(c, charts) + oracle_gap(c))
    return [
        Section("failures", "Failures", failures(results, compared)),
        Section("shortcuts", "Shortcuts", shortcuts(summary)),
        Section("differences", "Is the gain real?", differences(summary) + all_pairs(summary)),
        Section("sensitivity", "Sensitivity", each(lambda c: against_rho(c) + against_settings(c, charts))),
        Section("search", "Search", [*tuning, *searches(plan, compared)]),
        Section("groups", "Groups", group_accuracy(summary)),
        Section("mistakes", "Mistakes", mistakes(summary)),
        Section("training", "Training", training),
        Section("open-set", "Open set", open_set(store, pools) + left_out(store, of_pools).tables()),
        Section("pseudo-labels", "Pseudo-labels", pseudo_labelled(store, compared)),
        Section("models", "Models", models(summary) + each(fitted_thresholds)),
        Section("compute", "Compute", [spent.shortened("compute.csv", most), *compute(results)]),
        Section("data", "Data and settings", data_and_settings(plan) + left_out(store, of_data).tables()),
    ]


def _facts(results: Results) -> list[str]:
    plan = results.plan
    command = " ".join([plan.source, *(f"--set {override}" for override in plan.overrides)])
    facts = [command, f"{words.counted(len(plan.rows), 'row')}: {results.tally()}", f"invocation {plan.invocation}"]
    if plan.pieces:
        facts.append(f"further seeds from {words.listed(plan.pieces, 4)}")
    return facts if plan.finished else [*facts, "This sweep has not finished."]

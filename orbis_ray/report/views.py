"""Writing a sweep's folder."""

from collections.abc import Callable

from orbis_ray.report import words
from orbis_ray.report.blocks import Block, Section, Table
from orbis_ray.report.comparison import Comparison
from orbis_ray.report.latex import latex
from orbis_ray.report.markdown import markdown
from orbis_ray.report.page import write_page
from orbis_ray.report.results import Results
from orbis_ray.report.sections.curves import learning_curves
from orbis_ray.report.sections.failures import failures
from orbis_ray.report.sections.groups import group_accuracy
from orbis_ray.report.sections.open_set import left_out, open_set, selections
from orbis_ray.report.sections.oracle import oracle_gap
from orbis_ray.report.sections.provenance import compute, data_and_settings, models
from orbis_ray.report.sections.pseudo_labels import pseudo_labelled
from orbis_ray.report.sections.searches import searches
from orbis_ray.report.sections.sensitivity import against_rho, against_settings
from orbis_ray.report.sections.shortlist import MOST_CHARTS, MOST_ROWS
from orbis_ray.report.sections.verdicts import differences, findings
from orbis_ray.report.spreadsheet import csv_bytes
from orbis_ray.report.summary import summarise
from orbis_ray.report.summary_tables import summary_rows, summary_tables
from orbis_ray.report.tables import results_table
from orbis_ray.store import files


def write_views(results: Results) -> str:
    """Returns the folder. The figures come first, so that they are there whatever happens to the page."""
    store, plan = results.store, results.plan
    folder = f"{store.out}/{plan.name}"
    files.write(f"{folder}/results.csv", csv_bytes(results.columns, (row.values() for row in results.rows())))
    summary = summarise(results)
    compared, tuned = summary.comparisons, summary_tables(summary)
    files.write(f"{folder}/summary.csv", csv_bytes(*summary_rows(summary)))
    files.write(f"{folder}/summary.md", markdown(plan.name, tuned).encode())
    files.write(f"{folder}/summary.tex", latex(tuned, f"{plan.name}-summary").encode())
    tables = [results_table(comparison) for comparison in compared]
    files.write(f"{folder}/table.md", markdown(plan.name, tables).encode())
    files.write(f"{folder}/table.tex", latex(tables, plan.name).encode())

    def each(blocks: Callable[[Comparison], list[Block]]) -> list[Block]:
        return [block for comparison in compared for block in blocks(comparison)]

    pools, charts = selections(compared), max(1, MOST_CHARTS // max(1, len(compared)))
    unused = left_out(store, pools)
    sections = [
        Section("results", "Results", [b for pair in zip(compared, tables, strict=True) for b in _overview(*pair)]),
        Section("failures", "Failures", failures(results, compared)),
        Section("differences", "Is the gain real?", each(differences)),
        Section("sensitivity", "Sensitivity", each(lambda c: against_rho(c) + against_settings(c, charts))),
        Section("search", "Search", searches(plan, compared)),
        Section("groups", "Groups", each(group_accuracy)),
        Section("training", "Training", each(lambda c: learning_curves(c, charts) + oracle_gap(c))),
        Section("open-set", "Open set", open_set(store, pools, unused)),
        Section("pseudo-labels", "Pseudo-labels", pseudo_labelled(store, compared)),
        Section("models", "Models", models(results)),
        Section("compute", "Compute", compute(results)),
        Section("data", "Data and settings", data_and_settings(plan)),
    ]
    write_page(store, folder, "report.html", plan.name, _facts(results), sections, unused.files() if pools else {})
    return folder


def _overview(comparison: Comparison, table: Table) -> list[Block]:
    return [*findings(comparison), table.shortened(MOST_ROWS, "table.md")]


def _facts(results: Results) -> list[str]:
    plan = results.plan
    command = " ".join([plan.source, *(f"--set {override}" for override in plan.overrides)])
    facts = [command, f"{words.counted(len(plan.rows), 'row')}: {results.tally()}", f"invocation {plan.invocation}"]
    return facts if plan.finished else [*facts, "This sweep has not finished."]

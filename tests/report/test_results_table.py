import html
import io
import re
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console

from orbis_ray.report.tables import latex, markdown, terminal
from orbis_ray.report.tables.cells import results_table
from orbis_ray.results.comparison import comparisons
from orbis_ray.results.rows import load_results
from orbis_ray.results.summary import summarise
from tests.plans import data_summary, make_record, stored_plan

SCORES = {"vanilla": [0.30, 0.40, 0.50], "relevant open": [0.41, 0.52, 0.63]}
AWKWARD = ["a_b % & # $", r"\input{x} ^ ~", "[ρ] τ λ é ß", "*<b>|</b>* `x` [bold red]", "深度 🙂 ð\nnext"]


def known(cell, seed):
    return SCORES[cell.variant][seed]


def tables(store, plan):
    return [results_table(comparison) for comparison in comparisons(load_results(store, plan))]


def texts(band):
    return [[*row.labels, *(value.text for value in row.values)] for row in band.rows]


def printed(store, plan):
    console = Console(width=100, file=io.StringIO())
    console.print(terminal.table(summarise(load_results(store, plan))))
    return console.file.getvalue()


def test_values_of_rho_are_columns(store):
    (table,) = tables(store, stored_plan(store, outcome=known))
    means, differences, oracle = table.bands
    assert (table.title, table.value_headers) == ("Test conflicting accuracy (%) on pets", ["ρ = 1%", "ρ = 5%"])
    assert "n = 3" in means.heading and "Oracle" in oracle.heading and "select: last" in " ".join(table.notes)
    assert texts(means) == [["vanilla", *["40.0 ± 10.0"] * 2], ["relevant open", *["52.0 ± 11.0"] * 2]]
    assert [text[:7] for text in texts(differences)[0][1:]] == ["+12.0 ["] * 2
    assert texts(oracle)[0] == ["vanilla", *["42.0 ± 10.0"] * 2]


def test_differences_are_paired_by_seed(store):
    (table,) = tables(store, stored_plan(store, rhos=[0.01], outcome=known))
    # The differences are 11, 12 and 13, so the interval is 12 ± 4.303 / √3, though the seeds differ by ten times that.
    assert table.bands[0].rows[1].values[2].text == "+12.0 [9.5, 14.5]"


def test_a_row_that_ignores_an_axis_stands_once(store):
    (table,) = tables(store, stored_plan(store, rhos=[0.01], grid={"orbis.tau": [0.5, 0.8]}, outcome=known))
    difference = table.bands[0].rows[1].values[2].text
    assert table.label_headers + table.value_headers == [
        "variant",
        "τ",
        "conflicting",
        "n",
        "Δ from vanilla [95%]",
        "oracle",
    ]
    assert texts(table.bands[0]) == [
        ["vanilla", "–", "40.0 ± 10.0", "3", "", "42.0 ± 10.0"],
        *(["relevant open", tau, "52.0 ± 11.0", "3", difference, "54.0 ± 11.0"] for tau in ("0.5", "0.8")),
    ]


def test_failed_and_pending_seeds_are_shown_and_not_averaged(store):
    outcomes = {0.01: [0.41, "NaN", 0.63], 0.02: ["NaN"] * 3, 0.05: [0.41, None, None]}

    def outcome(cell, seed):
        return known(cell, seed) if cell.variant == "vanilla" else outcomes[cell.rho][seed]

    (table,) = tables(store, stored_plan(store, rhos=list(outcomes), outcome=outcome, finished=False))
    assert texts(table.bands[0])[1][1:] == ["52.0 ± 15.6 (n = 2, 1 failed)", "failed", "41.0 (n = 1, 2 pending)"]
    assert texts(table.bands[1])[0][1:] == ["+12.0 [−0.7, 24.7] (n = 2)", "–", "+11.0 (n = 1)"]


def test_inference_rules_and_bias_labels_are_marked(store):
    def outcome(cell, seed):
        return make_record(0.5, {"test_conflicting.sum": 0.6, "test_conflicting.rba": 0.7})

    plan = stored_plan(store, {"vanilla": "vanilla", "fair": "discriminative"}, [None], seeds=1, outcome=outcome)
    plan.cells[1].rules, plan.cells[1].bias_labels = (
        {"sum": "", "skipped": "a wish", "rba": "the whole test set"},
        ["train", "val"],
    )
    (table,) = tables(store, plan)
    assert [row[:6] for row in texts(table.bands[0])] == [
        ["vanilla", "main", "none", "50.0", "1", ""],
        ["fair", "main", "train, val", "50.0", "1", "+0.0"],
        ["fair", "sum", "train, val", "60.0", "1", "+10.0"],
        ["fair", "rba†", "train, val", "70.0", "1", "+20.0"],
    ]
    assert table.notes[-1] == "† Uses the whole test set."


def test_each_data_set_has_its_own_table_and_direction(store):
    def outcome(cell, seed):
        return make_record(known(cell, seed), {"test_error_rate": known(cell, seed)})

    plan = stored_plan(store, outcome=outcome)
    plan.data[1] = data_summary(0.05, dataset="faces", headline="error_rate", lower_is_better=["error_rate"])
    for cell in plan.cells:
        cell.dataset = plan.data[cell.data].dataset
    pets, faces = tables(store, plan)
    assert faces.title == "Test error rate (%) on faces at ρ = 5%"
    assert [table.bands[0].rows[1].values[2].tone for table in (pets, faces)] == ["better", "worse"]


def test_the_component_ablation_fits_a_terminal(store):
    variants = {"contrastive only": "vanilla+orbis", "vanilla": "vanilla"}
    plan = stored_plan(
        store, variants, [0.005, 0.01, 0.02, 0.05], outcome=lambda c, s: 0.3 * len(c.method) / 7 + s / 50
    )
    assert re.search(r"^vanilla( +−25\.7 \[−25\.7, −25\.7\]){4}$", printed(store, plan), re.MULTILINE)


def test_columns_that_do_not_fit_go_on_below(store):
    plan = stored_plan(store, rhos=[n / 100 for n in range(1, 7)], outcome=known)
    lines = [line for line in printed(store, plan).splitlines() if re.match(r"relevant open +\+", line)]
    assert [line.count("+12.0 [") for line in lines] == [3, 3, 1]  # the last is the mean over ρ


def test_names_stay_text_in_the_terminal_and_in_markdown(store):
    plan = stored_plan(store, dict.fromkeys([*AWKWARD, "\x1b[2J"], "vanilla"), [0.01])
    shown = printed(store, plan)
    assert "[bold red]" in shown and "\x1b" not in shown
    page = MarkdownIt().enable(["table", "strikethrough"]).render(markdown.markdown("sweep", tables(store, plan)))
    names = [html.unescape(name) for name in re.findall(r'<tr>\n<td style="text-align:left">([^<]*)</td>', page)]
    assert names[:-1] == [name.replace("\n", " ") for name in AWKWARD]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("ab1_*`[]()<>!&#;\\~|:", min_size=1, max_size=12))
def test_markdown_shows_any_text_as_it_is(text):
    rendered = MarkdownIt().enable("strikethrough").renderInline(markdown.escape(text))
    assert "<" not in rendered and html.unescape(rendered) == text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("packages", ["", r"\usepackage[T1]{fontenc}\usepackage{booktabs,graphicx}"])
def test_latex_compiles_whatever_the_names_and_the_length(store, tmp_path, packages):
    every_character = "".join(map(chr, [*range(32, 0x180), *range(0x391, 0x3CA)]))
    names = AWKWARD + [every_character[start : start + 12] for start in range(0, len(every_character), 12)]
    source = latex.latex(tables(store, stored_plan(store, dict.fromkeys(names, "vanilla"), seeds=2)))
    assert source.isascii() and r"a\_b \% \& \# \$ &" in source and r"{}[$\rho$] $\tau$ $\lambda$ \'{e}" in source
    (tmp_path / "table.tex").write_text(source)
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}{packages}\begin{{document}}\input{{table}}\end{{document}}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-draftmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace", timeout=120)
    assert done.returncode == 0 and "Float too large" not in done.stdout, done.stdout[-2000:]

import shutil
import subprocess

import numpy as np
import pytest

from orbis_ray.report.tables.markdown import markdown
from orbis_ray.report.tables.summary import leading_markdown, summary_tables
from orbis_ray.report.tables.terminal import print_table
from orbis_ray.results.rows import load_results
from orbis_ray.results.summary import summarise
from orbis_ray.store.entries import Output, Ref
from orbis_ray.store.records import GroupResult
from orbis_ray.training.findings import Findings
from tests.plans import data_summary, make_record, predicted_trial, stored_plan
from tests.report.pages import csv_rows, report, text_of

pytestmark = pytest.mark.usefixtures("no_drawing")
METHODS = {"vanilla": "vanilla", "lff": "lff", "jtt": "jtt"}
SCORES = {  # on validation and on test, by learning rate
    "vanilla": {0.1: (0.60, 0.60), 0.01: (0.40, 0.40)},
    "lff": {0.1: (0.45, 0.90), 0.01: (0.50, 0.50)},
    "jtt": {0.1: (0.55, 0.61), 0.01: (0.20, 0.20)},
}
NOISE = {"vanilla": [0, 0.01, -0.01], "lff": [0.001, 0.009, -0.01], "jtt": [0.012, -0.002, -0.01]}


def outcome(cell, seed):
    val, test = SCORES[cell.method][cell.swept["train.lr"]]
    return make_record(test + NOISE[cell.method][seed], {"val_conflicting": val}, select=cell.select)


def tuned_plan(store, **fields):
    defaults = {"rhos": [0.01], "outcome": outcome, "select": "val_conflicting", "tuned": ["train.lr"]}
    return stored_plan(store, METHODS, grid={"train.lr": [0.1, 0.01]}, **defaults | fields)


def test_each_method_is_tuned_on_validation_and_meets_the_tuned_baseline(store):
    page = report(store, tuned_plan(store))
    vanilla, lff, jtt = csv_rows(page.parent / "summary.csv")
    assert " ".join(lff) == "variant method dataset rho train.lr n mean sd diff diff_low diff_high verdict"
    # At its own learning rate LfF is 10 points above vanilla, and its other one is best of all on test.
    assert (lff["train.lr"], lff["n"], lff["verdict"]) == ("0.01", "3", "worse")
    assert [float(lff[name]) for name in ("mean", "diff")] == pytest.approx([0.5, -0.1])
    assert float(lff["diff_low"]) < -0.1 < float(lff["diff_high"]) < 0
    assert (vanilla["diff"], vanilla["verdict"], jtt["verdict"]) == ("", "", "unclear")
    written = (page.parent / "summary.md").read_text()
    assert "**60.0 ± 1.0**" in written and "**61.0 ± 1.1**" in written and " 50.0 ± 1.0 " in written
    assert leading_markdown(load_results(store, tuned_plan(store))) == written
    assert "“vanilla” leads on validation. On test, “vanilla” and “jtt” are the best" in text_of(page, "results")
    assert "unclear: try seeds: auto" in text_of(page, "differences")
    assert "lff −10.0 jtt +1.0" in text_of(page, "differences")


def test_the_suggested_export_is_the_leader_on_validation(store):
    plan = tuned_plan(store)
    assert f"orbis-ray export {plan.rows[0].key[:12]} --select val_conflicting --out {store.out}" in text_of(
        report(store, plan), "models"
    )


def test_a_setting_that_diverged_on_some_seeds_does_not_win(store):
    def diverging(cell, seed):
        return "NaN" if seed and cell.swept["train.lr"] == 0.1 else outcome(cell, seed)

    lines = summarise(load_results(store, tuned_plan(store, outcome=diverging))).lines
    assert [line.settings for line in lines] == [{"train.lr": 0.01}] * 3


def test_without_a_validation_score_every_cell_is_listed_and_none_leads(store):
    page = report(store, tuned_plan(store, select="last"))
    rows, written = csv_rows(page.parent / "summary.csv"), (page.parent / "summary.md").read_text()
    assert [row["train.lr"] for row in rows] == ["0.1", "0.01"] * 3 and float(rows[3]["diff"]) == pytest.approx(0.1)
    assert "**" not in written and "No leader is named: no validation score chooses checkpoints." in written
    assert "leads" not in text_of(page, "results") and "export KEY" in text_of(page, "models")


def test_a_method_that_trains_on_validation_is_not_tuned_there(store):
    plan = tuned_plan(store)
    plan.cells[2].fits_on_validation = plan.cells[3].fits_on_validation = True
    summary = summarise(load_results(store, plan))
    assert [(line.name, line.is_best) for line in summary.lines if line.is_listed] == [
        ("lff, train.lr = 0.1", False),
        ("lff, train.lr = 0.01", False),
    ]
    assert [line.name for line in summary.contests[0].ranking] == ["vanilla", "jtt"]
    assert "since the method trains on the validation set" in leading_markdown(summary.results)


def test_a_line_that_could_not_be_compared_is_not_bold(store):
    def one_seed_of_lff(cell, seed):
        return "NaN" if seed and cell.method == "lff" else outcome(cell, seed)

    summary = summarise(load_results(store, tuned_plan(store, outcome=one_seed_of_lff)))
    assert [line.name for line in summary.lines if line.is_best] == ["vanilla", "jtt"]
    assert "for lack of two seeds in common: lff." in leading_markdown(summary.results)


@pytest.mark.parametrize(("step", "bold"), [(-0.1, ["vanilla", "jtt"]), (0.1, ["lff", "jtt"])])
def test_the_loser_of_a_comparison_with_the_baseline_is_not_bold(store, step, bold):
    def scores(cell, seed):  # JTT is the best, and too unsteady to be told from anything
        return {"vanilla": 0.5, "lff": 0.5 + step, "jtt": 0.61 + (-1) ** seed * 0.15}[cell.method]

    summary = summarise(load_results(store, stored_plan(store, METHODS, [0.01], seeds=8, outcome=scores)))
    assert [line.name for line in summary.lines if line.is_best] == bold


def test_a_line_far_under_the_best_is_not_bold_for_being_unsteady_beside_it(store):
    def scores(cell, seed):
        if cell.method == "jtt":  # the best, with so few seeds that a direct comparison decides nothing
            return 0.8 if seed < 3 else "NaN"
        return 0.5 + (cell.method == "lff") * (-1) ** seed * 0.15

    summary = summarise(load_results(store, stored_plan(store, METHODS, [0.01], seeds=8, outcome=scores)))
    _, lff, jtt = summary.lines
    assert lff.from_best[1].sign == lff.difference.sign == 0
    assert [line for line in summary.lines if line.is_best] == [jtt]


def test_a_finder_that_flags_easy_inputs_does_not_win_by_that(store):
    # The first setting's finder flags the conflicting half. The second's flags four inputs that are always right.
    accuracy, flags = {1: 0.8, 2: 0.7}, {1: np.arange(200) >= 100, 2: np.arange(200) < 4}

    def trained(cell, seed):
        return predicted_trial(store, [(accuracy[cell.swept["xrm.steps"]], 0.5)])

    fields = {"outcome": trained, "select": "val_inferred", "tuned": ["xrm.steps"]}
    plan = stored_plan(store, {"": "groupdro+xrm"}, [0.01], 1, {"xrm.steps": [1, 2]}, **fields)
    for row, found in zip(plan.rows, flags.values(), strict=True):
        row.finder = f"finder{row.cell}"
        store.put(Ref("trials", row.finder), {}, Output(files=Findings(found, found, found).files("val")))
    (line,) = summarise(load_results(store, plan)).lines
    first, second = (cell.estimate("val_inferred").mean for cell in line.candidates)
    assert second > first and line.chosen == {"xrm.steps": 1}


def test_methods_with_grids_of_their_own_are_still_compared(store):
    plan = tuned_plan(store)
    for cell in plan.cells:
        cell.baseline = None
    assert summarise(load_results(store, plan)).lines[1].difference.mean == pytest.approx(-0.1)


def test_notes_count_what_was_left_out_and_name_mixed_machines(store):
    data = [data_summary(copies={"train": 3, "val": 1}, unknown_bias={"test": 7})]

    def on_two_versions(cell, seed):
        return outcome(cell, seed).model_copy(update={"environment": {"host": f"{seed}", "torch": f"2.{seed % 2}"}})

    folder = report(store, tuned_plan(store, data=data, outcome=on_two_versions)).parent
    for name in ("summary.md", "summary.tex", "table.md", "table.tex", "report.html"):
        text = (folder / name).read_text()
        assert "copies of held-out inputs: 3 training and 1 validation." in text and "is not known: 7 test." in text
        assert "did not all run alike: torch 2.0 and 2.1." in text and "validation inputs: 100 of 200." in text


@pytest.mark.parametrize(
    ("is_last", "whose"),
    [
        (lambda cell: cell.dataset == "cars", "cars"),
        (lambda cell: cell.variant == "lff", "lff"),
        (lambda cell: cell.variant == "lff" and cell.dataset == "cars", "lff on cars"),
        (lambda cell: cell.finder and cell.dataset == "cars", "rows with a finder on cars"),
    ],
)
def test_the_note_names_just_the_rows_that_have_another_rule(store, is_last, whose):
    plan = stored_plan(store, METHODS, seeds=1, outcome=lambda *_: None, finished=False)
    plan.data[1].dataset = "cars"
    for cell in plan.cells:
        cell.dataset, cell.finder = plan.data[cell.data].dataset, None if cell.variant == "vanilla" else "xrm"
        cell.select = cell.swept["select"] = "last" if is_last(cell) else "val_overall"
    assert f"overall accuracy; for {whose}, the last step." in markdown(
        "", summary_tables(summarise(load_results(store, plan)))
    )


def test_the_last_row_of_a_leaderboard_is_in_every_view(store, capsys):
    variants = {"vanilla": "vanilla", **{f"row{n}": "lff" for n in range(44)}, "mine": "jtt"}
    plan = stored_plan(store, variants, seeds=1, outcome=lambda cell, seed: 0.9 if cell.variant == "mine" else 0.5)
    page = report(store, plan)
    print_table(load_results(store, plan))
    assert capsys.readouterr().out.count("mine") == 2  # its score and its difference
    assert text_of(page, "differences").count("mine +40.0") >= 2 and "The first" not in page.read_text()
    assert "mine</li>" in page.read_text()  # among the ten lines of a chart
    assert "continued" not in (page.parent / "summary.tex").read_text()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("packages", ["", r"\usepackage{booktabs,graphicx}"])
def test_data_sets_span_their_values_of_rho_in_latex(store, packages):
    plan = tuned_plan(store, rhos=[0.01, 0.05, None])
    plan.data[2].dataset = "b_a%r"
    for cell in plan.cells:
        cell.dataset = plan.data[cell.data].dataset
    folder = report(store, plan).parent
    assert r"\multicolumn{2}{c}{pets} & \multicolumn{1}{c}{b\_a\%r}" in (folder / "summary.tex").read_text()
    source = rf"\documentclass{{article}}{packages}\begin{{document}}\input{{summary}}\end{{document}}"
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-draftmode", source]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", timeout=120)
    assert done.returncode == 0, done.stdout[-2000:]


def test_a_further_test_split_can_give_the_headline(store):
    data = data_summary()
    data.counts |= {"night": 50, "rain": 50}
    record = make_record(0.5, {"test_night_overall": 0.25, "test_rain_overall": 0.75})
    plan = stored_plan(store, METHODS, [0.01], outcome=lambda *_: record, data=[data], metric="night_overall")
    folder = report(store, plan).parent
    for written in ((folder / name).read_text() for name in ("table.md", "summary.md")):
        assert "overall accuracy on night" in written and "on rain" in written and "75.0" in written


def test_the_largest_of_equally_bad_groups_is_named_first(store):
    groups = [GroupResult(label=c, bias=0, aligned=c == 0, count=size, correct=0) for c, size in enumerate((2, 90))]
    page = report(store, stored_plan(store, METHODS, [0.01], outcome=lambda *_: make_record(0.5, groups=groups)))
    assert "0% of 90 (2 groups tie) cat, dark: 0% of 2 (2 groups tie)" in text_of(page, "groups")

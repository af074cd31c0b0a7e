"""An ablation with known effects, from its sweep file to its tables."""

import itertools
import math
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from orbis_ray.errors import InputError
from orbis_ray.report.conclusions import component_sentences
from orbis_ray.report.outputs import write_outputs
from orbis_ray.report.tables.ablation import effects_rows
from orbis_ray.results.effects import effects
from orbis_ray.results.rows import load_results
from orbis_ray.results.summary import summarise
from orbis_ray.tracking.runs import Runs
from tests.report.pages import text_of
from tests.sweeps import brief, run

NAMES = ("cue", "idle", "left", "right")
WITHOUT = {name: {f"planted.{name}": False} for name in NAMES}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("out")


@pytest.fixture(scope="module")
def factorial(planted, out):
    return run(planted | {"name": "factorial", "seeds": "auto", "ablate": {"without": WITHOUT}}, out)


def table(outcome, name):
    return pd.read_csv(Path(outcome.folder, f"{name}.csv"))


def verdicts(outcome):
    return {(row.effect, row.kind): row.verdict for row in table(outcome, "effects").itertuples()}


def test_the_verdicts_say_what_was_planted(factorial):
    found = verdicts(factorial)
    helping = {("cue", kind) for kind in ("removed", "alone", "shapley")} | {("left × right", "interaction")}
    helping |= set(itertools.product(("left", "right"), ("removed", "shapley")))
    assert len(found) == 4 * 3 + 6
    assert found == {effect: "better" if effect in helping else "same" for effect in found}
    cue, idle, left, _ = component_sentences(summarise(factorial.results).ablations[0])
    assert cue.startswith("Keeping “cue” in the full method helps: overall accuracy rises by 2")
    assert "“idle” in the full method makes no difference beyond 3 points" in idle
    assert "Alone, it makes no difference" in left and left.endswith("It is worth more together with “right”.")


def test_shapley_values_are_the_mean_gain_over_all_orders(factorial):
    scores = table(factorial, "results").groupby("variant")["test_overall"].mean()

    def score(present):
        return scores["full" if len(present) == 4 else " + ".join(sorted(present)) or "none"]

    gains = {name: [] for name in NAMES}
    for order in itertools.permutations(NAMES):
        for place, name in enumerate(order):
            gains[name].append(score(order[: place + 1]) - score(order[:place]))
    found = table(factorial, "effects").query("kind == 'shapley'").set_index("effect")["diff"]
    assert found.to_dict() == pytest.approx({name: np.mean(each) for name, each in gains.items()})
    assert found.sum() == pytest.approx(scores["full"] - scores["none"])


@pytest.mark.parametrize("count", [2, 3, 5])
def test_effects_recover_the_coefficients_of_a_quadratic(count):
    names, rng = "abcde"[:count], np.random.default_rng(count)
    terms = {each: rng.normal() for size in (0, 1, 2) for each in itertools.combinations(names, size)}
    for effect in effects(names, "factorial"):
        scores = (w * sum(c for term, c in terms.items() if set(term) <= row) for row, w in effect.weights.items())
        shared = sum(c for term, c in terms.items() if len(term) == 2 and effect.components[0] in term)
        share = {"alone": 0, "shapley": 0.5, "removed": 1, "interaction": 0}[effect.kind]
        assert math.fsum(scores) == pytest.approx(terms[effect.components] + share * shared)


def test_the_table_has_a_line_of_checks_for_each_combination(factorial):
    lines = table(factorial, "ablation").set_index("variant")
    assert len(lines) == 16 and lines.loc["cue + left", list(NAMES)].notna().tolist() == [True, False, True, False]
    assert (lines["mean"] - lines.loc["full", "mean"]).drop("full").tolist() == pytest.approx(lines["diff"].dropna())
    removed = table(factorial, "effects").query("effect == 'cue' and kind == 'removed'").iloc[0]
    without = lines.loc["idle + left + right"]
    assert (without["diff_low"], without["diff_high"]) == (-removed["diff_high"], -removed["diff_low"])


@pytest.mark.parametrize(
    ("design", "expected"),
    [
        ("cumulative", {"cue": "better", "idle": "same", "left": "same", "right": "better"}),
        ("leave_one_out", {"cue": "better", "idle": "same", "left": "better", "right": "better"}),
    ],
)
def test_smaller_designs_reuse_the_trials_of_the_factorial(planted, out, factorial, design, expected):
    outcome = run(planted | {"seeds": 3, "ablate": {"without": WITHOUT, "design": design}}, out)
    kind = "added" if design == "cumulative" else "removed"
    assert (outcome.counts.rows, outcome.counts.trained) == (15, 0)
    assert verdicts(outcome) == {(name, kind): verdict for name, verdict in expected.items()}


def test_the_order_of_the_components_changes_no_effect(planted, out, factorial):
    reordered = run(planted | {"seeds": "auto", "ablate": {"without": dict(reversed(WITHOUT.items()))}}, out)
    first, second = (table(each, "effects").query("kind != 'interaction'") for each in (factorial, reordered))
    pd.testing.assert_frame_equal(*(each.set_index(["effect", "kind"]).sort_index() for each in (first, second)))


def test_lower_is_better_turns_the_verdict_and_not_the_difference(factorial):
    plan = factorial.results.plan.model_copy(deep=True)
    plan.data[0].lower_is_better = ["overall"]
    ablation = summarise(load_results(factorial.results.store, plan)).ablations[0]
    columns, (cue, *_) = effects_rows(ablation)
    assert cue[columns.index("diff")] > 0 and cue[columns.index("verdict")] == "worse"
    assert "in the full method hurts: overall accuracy rises" in component_sentences(ablation)[0]


def test_feature_columns_are_components(planted, out):
    base = planted["base"] | {"method": "vanilla", "train.steps": 30, "train.eval_every": 30, "train.lr": 0.1}
    sweep = planted | {"base": base, "seeds": 3}
    found = verdicts(run(sweep | {"ablate": ["cue", "shake"]}, out))
    assert found["cue", "removed"] == "better" and found["shake", "removed"] in ("same", "unclear")
    with pytest.raises(InputError, match="shaek"):
        run(sweep | {"ablate": ["shaek"]}, out)


def test_a_component_that_changes_the_test_set_or_no_key_is_refused(planted, out):
    fewer = pd.read_csv(planted["base"]["data"]["root"]).iloc[:-50]
    fewer.to_csv(out / "fewer.csv", index=False)
    with pytest.raises(InputError, match="'rows' changes the test examples"):
        run(planted | {"ablate": {"without": {"rows": {"data.root": str(out / "fewer.csv")}}}}, out)
    with pytest.raises(InputError, match="'labels' changes no trial in any combination"):
        run(planted | {"ablate": {"without": {"labels": {"data.unreadable": "skip"}}}}, out)


def test_the_mean_over_rho_is_a_contrast_of_its_own(tmp_path):
    settings = {"method": "vanilla+spectral", "train.steps": 10}
    outcome = run(brief(settings, ablate=["spectral"], grid={"rho": ["1%", "20%"]}, seeds=2), tmp_path)
    removed = table(outcome, "effects").query("kind == 'removed'")
    assert removed["rho"].isna().tolist() == [False, False, True]
    assert removed["diff"].iloc[2] == pytest.approx(removed["diff"].iloc[:2].mean())
    full = table(outcome, "summary").query("variant == 'full'")
    assert full["over_rho_diff"].tolist() == pytest.approx([removed["diff"].iloc[2]] * 2)
    assert "mean over ρ" in Path(outcome.folder, "summary.md").read_text()


def test_the_report_opens_with_the_findings_and_mlflow_has_them(factorial):
    page = Path(write_outputs(factorial.results), "report.html")
    assert text_of(page, "ablation").startswith("Ablation Keeping “cue” in the full method helps")
    assert page.read_text().index('id="ablation"') < page.read_text().index('id="results"')
    assert page.with_name("plot-effects.pdf").exists()
    runs = Runs(factorial.results, factorial.results.plan.rows).compared_cells(summarise(factorial.results))
    none, *_, full = runs.values()
    assert (none.tags["has/cue"], full.tags["has/cue"], none.tags["ablation/verdict"]) == ("–", "✓", "worse")
    assert full.metrics["effect/left x right/interaction/diff"] == pytest.approx(0.25, abs=0.03)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("packages", ["", r"\usepackage{amssymb,booktabs,graphicx}"])
def test_the_latex_compiles_whatever_the_components_are_called(planted, out, factorial, tmp_path, packages):
    without = {"50% & $x_1$ \\": WITHOUT["cue"], "[n]": WITHOUT["idle"]}
    outcome = run(planted | {"seeds": 3, "ablate": {"without": without}}, out)
    body = rf"\begin{{document}}\input{{{outcome.folder}/ablation.tex}}\end{{document}}"
    (tmp_path / "paper.tex").write_text(rf"\documentclass{{article}}{packages}{body}")
    ended = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, capture_output=True, check=False)
    assert ended.returncode == 0, ended.stdout[-1000:]

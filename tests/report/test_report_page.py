import csv
import re
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from orbis_ray.report.charts import COLOURS, Line, LineChart
from orbis_ray.report.html import drawing
from orbis_ray.report.html.sections.curves import learning_curves
from orbis_ray.report.html.sections.sensitivity import against_rho, against_settings
from orbis_ray.report.html.sections.thresholds import threshold_text
from orbis_ray.report.selection import write_selection_page
from orbis_ray.results import words
from orbis_ray.results.comparison import comparisons
from orbis_ray.results.rows import load_results
from orbis_ray.store.entries import Ref, Store
from orbis_ray.store.plans import save_plan
from orbis_ray.store.records import GroupResult
from tests import browser
from tests.plans import add_search, data_summary, make_record, put_record, stored_plan, stored_pool, thumbnails
from tests.report.pages import report, text_of

ODD = '<img src=x onerror="document.title=1"> $a_b$ & 深'
GRID = {"orbis.tau": [0.5, 0.8], "orbis.lambda": [0.01, 1.0]}
SKIPPED, LEAKED = [(f"={ODD}.jpg", "not an image")], [("open/copy.jpg", "test/cat/1.jpg")]


def grid_score(cell, seed):
    """λ adds 20 points and τ adds 2."""
    gain = 0.2 * (cell.swept.get("orbis.lambda") == 1) + 0.02 * (cell.swept.get("orbis.tau") == 0.8)
    return 0.3 + cell.rho + gain + seed / 100


@pytest.fixture(scope="module")
def full_page(tmp_path_factory):
    """With every section, and awkward text wherever users' text can stand."""
    store = Store(str(tmp_path_factory.mktemp("out")))

    def outcome(cell, seed):
        return f"it broke: {ODD}" if cell.variant == ODD and seed == 2 else grid_score(cell, seed)

    data = [data_summary(0.01, classes=[ODD, "dog"], bias_values=["dark", ODD], notes=[f"A note: {ODD}"])]
    variants = {"vanilla": "vanilla", ODD: "vanilla+orbis+fixmatch"}
    plan = stored_plan(store, variants, [0.01], grid=GRID, outcome=outcome, data=data, overrides=[f"x={ODD}"])
    for row in plan.rows[12:]:
        row.pool = stored_pool(store, plan.cells[row.cell].swept["orbis.tau"], SKIPPED, LEAKED)
    notes = {"pseudo_labelled": {"labels": [1, 0, 1], "confidences": [0.61, 0.72, 0.99]}}
    put_record(store, plan.rows[12].key, make_record(0.31, notes=notes), {"pseudo_labelled": thumbnails(3)})
    plan.rows[0].reused = True
    add_search(plan, cell=4)
    save_plan(store, plan)
    return report(store, plan)


@pytest.mark.parametrize(
    ("anchor", "expected"),
    [
        ("results", "Of 4 comparisons with vanilla, 3 are better and 1 is unclear."),
        ("failures", f"seed 2 it broke: {ODD}"),
        ("differences", "0.8 1 +22.0 [22.0, 22.0] better"),
        ("sensitivity", "orbis.lambda 20.0 1 0.01 orbis.tau 2.0 0.8 0.5"),
        ("search", "0.25 62.5 4 1 0 230"),
        ("search", "the loss became NaN"),
        ("groups", "test inputs 100 100 100 100 vanilla 32 95 95 32"),
        ("training", "vanilla – – 2.0 ± 0.0 100 / 50"),
        ("open-set", "pets at ρ = 1% 101 1.000 51 21 11"),
        ("open-set", "open/copy.jpg test/cat/1.jpg"),
        ("pseudo-labels", f"{ODD} 0.72 dog 0.99 0.61"),
        ("models", "no leader is named: no validation score chooses checkpoints."),
        ("compute", "Trained now 10 1,000 20 s Saved: found in the store 1 100 2.0 s"),
        ("compute", "the same trial as another row 9 900 18 s"),
        ("data", f"A note: {ODD}"),
    ],
)
def test_sections_say_what_the_records_hold(full_page, anchor, expected):
    assert expected in text_of(full_page, anchor)


def test_files_beside_the_page(full_page):
    folder = full_page.parent
    linked = set(re.findall(r'href="(plot-[^"]+)"', full_page.read_text()))
    assert len(linked) == 7 and linked == {path.name for path in folder.glob("*.pdf")}
    assert all(
        (content := (folder / name).read_bytes()).startswith(b"%PDF") and b"Type3" not in content for name in linked
    )
    assert Image.open(folder / "gallery.png").width > 300 and Image.open(folder / "pseudo-labelled.png").width > 300
    assert list(csv.reader((folder / "skipped.csv").read_text().splitlines()))[1:] == [[f"'={ODD}.jpg", "not an image"]]
    assert (folder / "duplicates.csv").read_text().split() == ["path,duplicate_of", ",".join(LEAKED[0])]


def test_the_page_alone_works_in_a_browser(full_page, tmp_path):
    alone = tmp_path / "report.html"
    alone.write_bytes(full_page.read_bytes())
    with browser.chromium() as driver:
        driver.get(alone.as_uri())
        run = driver.execute_script
        assert driver.title == "sweep · orbis_ray"
        assert ODD in [item.text for item in driver.find_elements("css selector", "#results td")]
        assert run("return document.images.length > 0 && [...document.images].every(image => image.naturalWidth == 72)")
        driver.find_element("link text", "Open set").click()
        assert 0 < run("return document.getElementById('open-set').getBoundingClientRect().top") < 120
        folded = driver.find_element("css selector", "#open-set details")
        assert not folded.find_element("tag name", "img").is_displayed()
        folded.find_element("tag name", "summary").click()
        assert folded.find_element("tag name", "img").is_displayed()
        brightness = {}
        for scheme in ("light", "dark"):
            browser.prefer(driver, scheme)
            parts = [("body", "background-color"), ("svg text", "fill")]
            colours = [driver.find_element("css selector", part).value_of_css_property(name) for part, name in parts]
            brightness[scheme] = [int(re.search(r"\d+", colour).group()) for colour in colours]
        assert brightness["light"][0] > 200 > 60 > brightness["light"][1]
        assert brightness["dark"][1] > 200 > 60 > brightness["dark"][0]
        browser.resize(driver, 360, 700)
        assert run("return document.documentElement.scrollWidth") == 360
        assert browser.console_errors(driver) == []


def test_a_second_report_is_the_same_and_imports_nothing_heavy(full_page):
    before = {path.name: path.read_bytes() for path in full_page.parent.iterdir()}
    for name in before:
        (full_page.parent / name).unlink()
    script = """
import sys
from orbis_ray.results import rows as results
from orbis_ray.report.tables import terminal
from orbis_ray.report import outputs as views
from orbis_ray.store import entries, plans
store = entries.Store(sys.argv[1])
found = results.load_results(store, plans.load_plan(store, "sweep", plans.invocations(store, "sweep")[0]))
views.write_outputs(found), terminal.table(terminal.summarise(found))
print(*{"matplotlib", "pandas", "torch"} & set(sys.modules))
"""
    root = Path(__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", script, full_page.parents[1]], text=True, cwd=root) == "\n"
    assert {path.name: path.read_bytes() for path in full_page.parent.iterdir()} == before


def test_charts_hold_the_right_figures(store):
    (comparison,) = comparisons(load_results(store, stored_plan(store, grid=GRID, outcome=grid_score)))
    vanilla, *_, best = against_rho(comparison)[0].charts[0].lines
    assert best.label == "relevant open, τ = 0.8, λ = 1"
    assert vanilla.y + best.y + best.spread == pytest.approx([32, 36, 54, 58, 1, 1])
    zero, *_, gain = against_rho(comparison)[0].charts[1].lines
    assert zero.y + gain.y == pytest.approx([0, 0, 22, 22])
    _, maps, by_lambda, _ = against_settings(comparison, most_charts=6)
    heat = maps.charts[1]
    assert (heat.title, heat.rows, heat.columns) == ("relevant open, ρ = 5%", ["0.5", "0.8"], ["0.01", "1"])
    assert heat.values[0] + heat.values[1] == pytest.approx([36, 56, 38, 58])
    level, low_tau, _ = by_lambda.charts[0].lines
    assert (level.label, level.style) == ("vanilla", "dashed") and low_tau.y == pytest.approx([32, 52])
    curve = learning_curves(comparison, most_charts=6)[0].charts[0].lines[0]
    assert curve.x == [25, 50, 100] and curve.y == pytest.approx([16, 34, 32])


def test_it_says_when_the_seeds_cannot_tell_rows_apart(store, no_drawing):
    scores = {"a": [0.1, 0.2, 0.15], "b": [0.5, 0.6, 0.55], "c": [0.58, 0.5, 0.54]}
    plan = stored_plan(store, dict.fromkeys(scores, "vanilla"), [None], outcome=lambda c, seed: scores[c.variant][seed])
    assert "On test, “b” and “c” are the best or cannot be told from it." in text_of(report(store, plan), "results")


def test_many_groups_are_merged_by_their_sizes(store, no_drawing):
    def group(label, bias):
        count = 10 if bias == label else bias + 1
        return GroupResult(label=label, bias=bias, aligned=bias == label, count=count, correct=count * (bias < 2))

    record = make_record(0.5, groups=[group(label, bias) for label in range(5) for bias in range(5)])
    data = [data_summary(None, classes=list("abcde"), bias_values=list("vwxyz"))]
    page = report(store, stored_plan(store, {"": "lff"}, [None], outcome=lambda cell, seed: record, data=data))
    # Class a has 2 + 3 + 4 + 5 conflicting images, and only the first 2 are right.
    assert "10 10 10 10 10 14 13 12 11 10 lff 100 100 0 0 0 14 8 25 27 30" in text_of(page, "groups")


def test_an_earlier_page_leaves_nothing_behind_and_users_files_stay(store, no_drawing):
    plan = stored_plan(store, seeds=1)
    plan.rows[-1].pool = stored_pool(store)
    folder = report(store, plan).parent
    (folder / "plot-final.pdf").write_text("drawn by the user")
    (folder / "plot-curves-pets-at-rho-1.pdf").write_text("edited by the user")
    assert {"plot-by-rho-pets.pdf", "gallery.png", "skipped.csv"} <= {path.name for path in folder.iterdir()}
    page = report(store, stored_plan(store, outcome=lambda cell, seed: None, finished=False, invocation="later"))
    assert {path.name for path in folder.iterdir()} == {
        "report.html",
        "results.csv",
        *(f"{stem}.{suffix}" for stem in ("tuning", "compute") for suffix in ("csv", "tex")),
        "table.md",
        "table.tex",
        "plot-final.pdf",
        "plot-curves-pets-at-rho-1.pdf",
        *(f"summary.{ending}" for ending in ("csv", "md", "tex")),
    }
    assert "12 rows: 12 pending" in page.read_text()


def test_a_summary_that_the_user_wrote_is_kept(store, no_drawing):
    plan = stored_plan(store, rhos=[0.01], seeds=1)
    Path(store.out, "sweep").mkdir()
    Path(store.out, "sweep/summary.md").write_text("my notes")
    report(store, plan)
    folder = report(store, stored_plan(store, rhos=[0.05], seeds=1)).parent
    assert [path.read_text() for path in folder.glob("*.bak")] == ["my notes"]


def test_damage_in_the_store_costs_only_the_damaged_picture(store):
    plan = stored_plan(store, rhos=[0.01], seeds=1)
    plan.rows[-1].pool = pool = stored_pool(store)
    report(store, plan)
    for path in (*Path(store.root, "views").iterdir(), Path(store[Ref("galleries", pool.gallery)].location("open"))):
        path.write_bytes(path.read_bytes()[::-1])
    text = text_of(report(store, plan), "open-set")
    assert "These images are damaged" in text and "Open images" in text


def test_the_page_of_a_large_sweep_is_bounded(store, no_drawing):
    grid = {"orbis.tau": [n / 20 for n in range(8)], "orbis.lambda": [0.0, 0.1, 1.0], "model": ["mlp", "cnn"]}
    page = report(store, stored_plan(store, rhos=[n / 100 for n in range(1, 9)], seeds=1, grid=grid))
    assert page.stat().st_size < 400_000 and len(list(page.parent.glob("*.pdf"))) <= 32
    assert "The first 60 of 400 rows" in text_of(page, "results")
    assert (page.parent / "table.md").read_text().count("| relevant open") == 384


def test_selection_page(store):
    entries = [(f"τ = {tau}", data_summary(), stored_pool(store, tau, leaked=LEAKED)) for tau in (0.5, 0.8)]
    page = Path(write_selection_page(store, f"{store.out}/selection", entries))
    text = text_of(page, "open-set")
    assert "τ = 0.5 51 0.500 0 1 τ = 0.8 21 0.800 0 1" in text and "cat dog τ = 0.5 50 1" in text
    assert {"gallery.png", "skipped.csv", "duplicates.csv"} <= {path.name for path in page.parent.iterdir()}


@pytest.mark.parametrize("models", [["small"], ["small", "large"]])
def test_a_baseline_method_within_each_variant_is_named_as_the_method(store, models):
    variants = {f"{model}/{method}": method for model in models for method in ("vanilla", "lff")}
    plan = stored_plan(store, variants, outcome=lambda cell, seed: 0.5 if cell.method == "lff" else 0.3)
    for position, cell in enumerate(plan.cells):
        cell.variant, cell.baseline = cell.variant.partition("/")[0], position - 2 if cell.method == "lff" else None
    (comparison,) = comparisons(load_results(store, plan))
    gains = against_rho(comparison)[0].charts[1]
    assert gains.y_label == "Δ from vanilla (points)"
    assert {line.label: line.y for line in gains.lines} == {
        f"{model}, {method}": pytest.approx([gain, gain])
        for model in models
        for method, gain in (("vanilla", 0), ("lff", 20))
    }


def test_a_legend_has_the_colour_of_each_line_beside_error_bars(monkeypatch):
    legends = []
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda figure, *_, **__: legends.extend(figure.legends))
    monkeypatch.setattr(drawing, "_for_page", lambda svg: "")
    lines = [Line(f"row {colour}", colour, [1], [50], [2]) for colour in range(3)]
    drawing.draw(LineChart("name", "title", "x", "y", lines))
    assert [handle.get_color() for handle in legends[0].legend_handles] == list(COLOURS[:3])


@pytest.mark.parametrize(
    ("value", "text"), [(0.9999, "0.9999"), (0.9995, "0.9995"), (0.99973219, "0.999732"), (0.999, "0.999"), (1.0, "1")]
)
def test_a_setting_near_one_keeps_the_digits_that_tell_it_apart(value, text):
    assert words.rounded("train.ema", value) == text


def test_a_threshold_near_an_end_keeps_its_digits():
    thresholds = [0.5, 0.9999876543, 0.00000123456, 0.0, 1.0]
    assert list(map(threshold_text, thresholds)) == ["0.5000", "0.9999877", "0.00000123", "0.0000", "1.0000"]

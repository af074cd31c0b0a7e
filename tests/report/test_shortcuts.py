"""The test for shortcuts, from a sweep on a user's files to the report."""

import csv
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from orbis_ray.errors import InputError
from orbis_ray.report.conclusions import component_sentences
from orbis_ray.report.cue_sentences import cue_sentences
from orbis_ray.report.outputs import write_outputs
from orbis_ray.results.slices import _wilson, sliced
from orbis_ray.results.summary import summarise
from tests.report.pages import text_of
from tests.sweeps import brief, invoke, results_csv, run

VARIANTS = {"vanilla": {}, "mended": {"without_cues": "auto"}}
pytestmark = pytest.mark.usefixtures("no_drawing", "shortcuts_by_default")


def table(rows=1500, flipped=0.03, core=2.0, seed=0):
    """`core` is the honest signal, and `site` goes with the class except in the `flipped` share of rows."""
    random = np.random.default_rng(seed)
    label = random.integers(0, 2, rows)
    site = np.where(label ^ (random.random(rows) < flipped), "north", "south")
    numbers = {"core": random.normal(size=rows) + core * label, "noise": random.normal(size=rows)}
    return pd.DataFrame(numbers).round(3).assign(site=site, ward=random.choice(["a", "b", ""], rows), label=label)


def sweep_on(frame, folder, **top):
    folder.mkdir(exist_ok=True)
    frame.to_csv(folder / "t.csv", index=False)
    base = {"dataset": "table", "data.root": str(folder / "t.csv"), "data.feature_columns": ["core", "noise", "site"]}
    base |= {"model": "linear", "train.steps": 60, "train.eval_every": 60, "train.lr": 0.05}
    return brief(base | top.pop("base", {}), **{"variants": VARIANTS} | top)


def conclusions(results):
    return {each.name: each.obstacle or each.conclusion for each in results.plan.data[0].cues.findings}


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    sweep = sweep_on(table(), folder, seeds=3)
    return sweep, folder, run(sweep, folder / "out")


def test_a_planted_column_is_a_shortcut_and_the_only_honest_one_is_kept(planted):
    results = planted[2].results
    found = conclusions(results)
    assert found["column site"] == "shortcut" and found["column noise"] == "absent"
    assert found["column core"] in ("needed", "unclear", "not relied on")
    assert results.plan.cells[1].settings["without_cues"] == ["column site"]
    with open(f"{planted[2].folder}/shortcuts.csv", encoding="utf-8") as file:
        first = next(csv.DictReader(file))
    assert (first["cue"], first["conclusion"]) == ("column site", "shortcut")
    assert float(first["strength"]) == pytest.approx(0.94, abs=0.03) and float(first["reliance_low"]) > 0.5
    assert not [column for column in results_csv(planted[2].folder)[0] if "cue0" in column or "broken" in column]


def test_a_row_that_drops_the_shortcut_is_not_worse_and_leads(planted):
    summary = summarise(planted[2].results)
    vanilla, mended = summary.lines
    assert mended.difference.sign == -1 and mended.difference.verdict() == "unclear" and not vanilla.is_best
    assert mended.broken_difference.verdict() == "better" and summary.contests[0].leader is mended
    # The best that `core` alone allows is Φ(1) = 84%.
    assert np.mean([*mended.broken.values.values()]) == pytest.approx(0.84, abs=0.05)
    page = f"{write_outputs(summary.results)}/report.html"
    assert "Use “mended”" in text_of(page, "shortcut") and "site=north" in text_of(page, "shortcuts")
    printed = invoke("report", "--out", planted[1] / "out")
    assert "Shortcut: the column “site”" in printed and printed.count("only you can judge") == 1


def ablated(planted, base, without):
    """The verdicts of the effects and of the rows, and the sentence, for one component on the planted table."""
    sweep = planted[0] | {"name": "ablated", "variants": {}, "ablate": {"without": {"part": without}}}
    outcome = run(sweep | {"base": sweep["base"] | base}, planted[1].with_name(f"{planted[1].name}-ablated"))
    effects, rows = (pd.read_csv(f"{outcome.folder}/{name}.csv") for name in ("effects", "ablation"))
    verdicts = {*effects.verdict, *rows.verdict.dropna()}
    return effects["diff"][0], verdicts, component_sentences(summarise(outcome.results).ablations[0])[0]


def test_a_component_that_removes_the_shortcut_is_not_said_to_hurt(planted):
    effect, verdicts, sentence = ablated(planted, {"without_cues": "auto"}, {"without_cues": []})
    assert effect < -0.08 and verdicts == {"unclear"}
    assert "The test split rewards a shortcut. With the shortcut broken, it helps" in sentence


@pytest.mark.parametrize("without", [{"without_cues": "auto"}, "site"])
def test_a_component_that_brings_the_shortcut_is_not_said_to_help(planted, without):
    effect, verdicts, sentence = ablated(planted, {}, without)
    assert effect > 0.08 and verdicts == {"unclear"} and "With the shortcut broken, it hurts" in sentence


def test_a_component_that_hurts_with_the_shortcut_broken_too_still_hurts(planted):
    base = {"without_cues": ["column site", "column core"]}
    _, verdicts, sentence = ablated(planted, base, {"without_cues": ["column site"]})
    assert verdicts == {"worse", "better"} and "in the full method hurts" in sentence


def test_on_a_further_split_a_verdict_is_its_own(planted):
    data = planted[2].results.plan.data[0]
    on_new = data.model_copy(update={"headline": "new_balanced", "counts": data.counts | {"new": 10}})
    assert data.rewards_shortcut("test") and not on_new.rewards_shortcut("test")


def test_a_rerun_makes_nothing_and_another_route_to_the_table_concludes_the_same(planted, tmp_path):
    sweep, folder, first = planted
    stored = sorted((folder / "out/store").glob("[ts]*/*"))
    assert run(sweep, folder / "out").results.plan.data == first.results.plan.data
    assert sorted((folder / "out/store").glob("[ts]*/*")) == stored
    shutil.copytree(folder / "out", tmp_path / "out")
    moved = sweep_on(table().sample(frac=1, random_state=0), tmp_path, seeds=3)
    assert run(moved, tmp_path / "out").results.plan.data[0].cues == first.results.plan.data[0].cues


def test_without_a_shortcut_the_offered_row_is_the_baseline(tmp_path):
    summary = summarise(run(sweep_on(table(flipped=0.5), tmp_path), tmp_path / "out").results)
    assert conclusions(summary.results) == {"column core": "needed", "column noise": "absent", "column site": "absent"}
    assert summary.lines[1].difference.is_identical and not summary.lines[1].broken
    assert "may be the task's own signal" in cue_sentences(summary)[0]
    assert "none is broken for “mended”" in cue_sentences(summary)[1]


@pytest.mark.parametrize("strays", [1, 5])  # validation gets none of them, or one
def test_a_stray_class_neither_makes_a_shortcut_nor_hides_one(tmp_path, strays):
    def concluded(frame, name):
        frame.loc[: strays - 1, "label"] = 2
        return conclusions(run(sweep_on(frame, tmp_path / name), tmp_path / name / "out").results)

    assert concluded(table(flipped=0.5, core=5, seed=1), "honest")["column core"] == "needed"
    assert concluded(table(), "planted")["column site"] == "shortcut"


def test_too_few_rows_are_no_evidence_of_absence(tmp_path):
    results = run(sweep_on(table(60, 0.5, core=0), tmp_path), tmp_path / "out").results
    assert set(conclusions(results).values()) == {"cannot tell"}


def test_it_is_on_by_default_can_be_switched_off_and_an_unknown_cue_is_refused(tmp_path):
    sweep = sweep_on(table(600), tmp_path, variants={}, base={"shortcuts": False})
    assert run(sweep, tmp_path / "out").results.plan.data[0].cues is None
    del sweep["base"]["shortcuts"]
    assert "without_cues: auto" in cue_sentences(summarise(run(sweep, tmp_path / "out").results))[1]
    with pytest.raises(InputError, match=r"no cue 'column sight'.*column site"):
        run(sweep, tmp_path / "out", "without_cues=column sight")


def test_a_stamp_on_every_image_of_a_class_is_found_and_unlearned(tmp_path):
    random = np.random.default_rng(0)
    for at in range(400):
        pixels = random.integers(60, 140, (12, 12, 3), np.uint8)
        pixels[(slice(5, 11), random.integers(5, 11))[:: 1 if at % 2 else -1]] += 110  # upright, or lying
        if at % 2:
            pixels[:2, :2] = 255, 0, 0
        (folder := tmp_path / "photos" / str(at % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{at}.png")
    base = {"dataset": "folder", "data.root": str(tmp_path / "photos"), "data.size": 12, "data.keep_copies": True}
    base |= {"model": "cnn", "train.augment": "none", "train.steps": 60, "train.eval_every": 60}
    summary = summarise(run(brief(base, variants=VARIANTS), tmp_path / "out").results)
    test = summary.results.plan.data[0].cues
    assert test.shortcuts == ["region A1"] and test.region_map[0][0] == 1
    assert conclusions(summary.results)["border"] == "echo"
    assert summary.lines[1].broken.values[0] > summary.lines[0].broken.values[0] + 0.1
    assert "region A1 (top left) swapped" in text_of(f"{write_outputs(summary.results)}/report.html", "shortcuts")


def test_by_a_column_that_no_model_saw_agrees_with_a_join_by_hand(planted):
    _, folder, _ = planted
    invoke("report", "--out", folder / "out", "--by", "ward", "--predictions", folder / "p.csv")
    answers = pd.read_csv(folder / "p.csv").query("split == 'test'")
    answers = answers.merge(pd.DataFrame(results_csv(planted[2].folder))[["key", "variant"]])
    ward = table().ward.replace("", "(empty)").to_numpy()[answers.id.str.extract(r"(\d+)$")[0].astype(int) - 2]
    by_hand = (answers.label == answers.predicted).groupby([answers.variant, ward]).mean()
    found = pd.read_csv(f"{planted[2].folder}/slices.csv").set_index(["variant", "value"])
    assert found.accuracy.to_dict() == pytest.approx(by_hand.to_dict())
    assert ((found.low < found.accuracy) & (found.accuracy <= found.high)).all()
    ranges = sliced(summarise(planted[2].results), "core").slices[::2]
    assert len(ranges) == 5 and sum(each.size for each in ranges) == planted[2].results.plan.data[0].counts["test"]


def test_by_refuses_an_unknown_column_and_a_table_whose_rows_have_moved(tmp_path):
    frame = table(200)
    summary = summarise(run(sweep_on(frame, tmp_path, variants={}, base={"shortcuts": False}), tmp_path / "o").results)
    with pytest.raises(InputError, match=r"wart.*ward"):
        sliced(summary, "wart")
    frame.assign(later=frame.core > 0).to_csv(tmp_path / "t.csv", index=False)
    assert [each.value for each in sliced(summary, "later").slices] == ["False", "True"]
    frame.assign(core=frame.core.to_numpy()[::-1]).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match="has changed since"):
        sliced(summary, "ward")


def test_the_interval_of_a_slice_is_wilsons():
    from scipy.stats import binomtest

    for right, count in ((0, 5), (7, 10), (99, 100)):
        expected = binomtest(right, count).proportion_ci(method="wilson")
        assert _wilson(right / count, count) == pytest.approx(tuple(expected), abs=1e-4)


def test_a_finder_is_pictured_and_a_benchmark_is_not_tested_unasked(tmp_path):
    sweep = brief({"dataset": "digits", "rho": "5%", "method": "vanilla+errors", "train.steps": 60}, seeds=1)
    results = run(sweep, tmp_path / "out", "train.eval_every=60").results
    page = f"{write_outputs(results)}/report.html"
    text = text_of(page, "shortcuts")
    assert results.plan.data[0].cues is None and "Easy and flagged inputs" in text
    assert "“vanilla+errors” is left out: its mistakes are the flags" in text  # the finder trains the same model
    row = results.plan.rows[0]
    stored = results.store[results.trial(row).entry.ref._replace(key=row.finder)].meta["notes"]["finder"]["train"]
    assert f"{100 * stored['precision']:.1f} {100 * stored['recall']:.1f}" in text
    assert "Confident mistakes of" in text_of(page, "mistakes")


def test_an_honest_column_is_no_shortcut_for_being_there_twice(tmp_path):
    frame = table(flipped=0.5, core=3)
    frame["core, inches"] = (frame.core / 2.54).round(1)
    sweep = sweep_on(frame, tmp_path, base={"data.feature_columns": ["core", "core, inches", "noise"]})
    found = conclusions(run(sweep, tmp_path / "out").results)
    assert found == {"columns core, core, inches": "needed", "column noise": "absent"}


def test_a_shortcut_that_is_there_twice_is_broken_in_both_columns(tmp_path):
    frame = table()
    frame["code"] = frame.site.map({"north": 1, "south": 2})
    base = {"method": "trees", "trees.rounds": 20, "data.feature_columns": ["core", "site", "code"]}
    summary = summarise(run(sweep_on(frame, tmp_path, base=base), tmp_path / "out").results)
    assert summary.results.plan.data[0].cues.shortcuts == ["columns code, site"]
    assert summary.lines[1].broken.values[0] == pytest.approx(0.84, abs=0.05)  # all that `core` allows
    assert "Shortcut: the set of columns “code, site”" in cue_sentences(summary)[0]


def test_a_row_with_thresholds_has_them_with_the_shortcut_broken_too(tmp_path):
    frame = table()
    frame["sex"] = frame.label ^ (np.random.default_rng(1).random(len(frame)) < 0.1)
    variants = {"vanilla": {}, "fair": {"method": "vanilla+thresholds"}}
    sweep = sweep_on(frame, tmp_path, variants=variants, base={"data.bias_column": "sex", "select": "val_overall"})
    summary = summarise(run(sweep | {"subject_to": {"parity_gap": "5%"}}, tmp_path / "out").results)
    (host, fair), results = (line.cell.rows[0] for line in summary.lines), summary.results
    answers = summary.swapped._of(host)[1]["broken_test"]
    limits = np.array(results.record(fair).notes["thresholds"])[answers.labels.bias]
    is_right = (np.exp(answers.predictions.scores[:, 1]) > limits) == answers.labels.label
    by_hand = np.mean([is_right[answers.labels.label == each].mean() for each in (0, 1)])
    assert summary.lines[1].broken.values[0] == pytest.approx(by_hand) != summary.lines[0].broken.values[0]


def test_a_tuning_that_needs_the_shortcuts_is_not_waited_for(tmp_path):
    sweep = sweep_on(table(), tmp_path, variants={}, seeds={"up_to": 3}, search={"objective": "val_balanced"})
    sweep |= {"grid": {"without_cues": [[], "auto"]}, "tuned": ["without_cues"]}
    results = run(sweep, tmp_path / "out").results
    assert results.plan.data[0].cues.shortcuts == ["column site"] and all(map(results.record, results.plan.rows))

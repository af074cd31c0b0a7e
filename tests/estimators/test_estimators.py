"""A plug-in with `fit` and `predict` is a row like any other."""

import itertools
import textwrap
import uuid
from pathlib import Path

import numpy as np
import pytest

from orbis_ray.errors import InputError
from orbis_ray.report.tables.summary import summary_tables
from orbis_ray.results.summary import summarise
from tests import trees
from tests.scoring.tables import examples, sweep_on, write_rows, write_table
from tests.sweeps import ROOT, invoke, run
from tests.text_models import WORDS, tiny_bert

CENTROIDS = """
import json
import numpy as np
from orbis_ray.plugin import Estimator, Settings

class Given(Settings):
    columns: int = 3

class Mine(Estimator):
    name = "mine"
    Settings = Given

    def fit(self, train, val):
        note("fit")
        self.means = np.stack([train.inputs[train.labels == each].mean(0) for each in range(len(self.classes))])

    def predict(self, inputs):
        distances = np.square(inputs[:, None] - self.means)[..., -self.settings.columns :].sum(2)
        return np.exp(-distances) / np.exp(-distances).sum(1, keepdims=True)
"""
SAVING = """
    def save(self, folder):
        np.save(f"{folder}/means.npy", self.means)

    def load(self, folder):
        self.means = np.load(f"{folder}/means.npy")
"""


def with_plugin(tmp_path, source, sweep):
    """The plug-in may call `note(text)`, and `notes(tmp_path)` gives what it has noted."""
    path = tmp_path / f"estimator_{uuid.uuid4().hex}.py"
    note = (
        f"def note(text):\n    with open({str(tmp_path / 'notes')!r}, 'a') as file:\n        print(text, file=file)\n"
    )
    path.write_text(note + source)
    return sweep | {"plugins": [str(path)]}


def notes(tmp_path):
    return (tmp_path / "notes").read_text().splitlines()


def column(outcome, name):
    rows = outcome.results.rows()
    assert {row["status"] for row in rows} == {"done"}, [row["error"] for row in rows]
    return [row[name] for row in rows]


@pytest.fixture
def table(tmp_path):
    return write_table(tmp_path / "t.csv", test=examples(300, seed=3))


def test_it_is_tuned_on_validation_judged_and_reused(table, tmp_path):
    sweep = sweep_on(table, ["vanilla", "mine"])
    sweep["grid"] |= {"mine.columns": [1, 3], "train.lr": [0.01, 0.02]}
    sweep = with_plugin(tmp_path, CENTROIDS, sweep)
    first = run(sweep, tmp_path / "out")
    _, line = summarise(first.results).lines
    assert line.chosen == {"mine.columns": 3}  # the last column alone is noise
    assert line.cell.estimate("test_overall").mean > 0.9
    assert line.difference.interval
    assert len(notes(tmp_path)) == 4  # `train.lr` means nothing to it
    assert run(sweep, tmp_path / "out").counts.trained == 0


def test_a_search_finds_its_setting(table, tmp_path):
    sweep = sweep_on(table, ["mine"]) | {"search": {"space": {"mine.columns": {"int": [1, 3]}}, "halving": True}}
    assert column(run(with_plugin(tmp_path, CENTROIDS, sweep), tmp_path / "out"), "mine.columns") == [3, 3]


@pytest.mark.parametrize(("source", "fits"), [(CENTROIDS + SAVING, 2), (CENTROIDS, 4)], ids=["saved", "fitted again"])
def test_new_test_data_gives_the_figures_of_fitting_beside_it(table, tmp_path, source, fits):
    sweep = with_plugin(tmp_path, source, sweep_on(table, ["mine"]))
    run(sweep, tmp_path / "out")
    write_table(table, test=examples(90, seed=5))
    scored = run(sweep, tmp_path / "out")
    assert len(notes(tmp_path)) == fits
    assert column(scored, "test_auroc") == column(run(sweep, tmp_path / "fresh"), "test_auroc")


def test_a_second_fit_must_repeat_the_first(table, tmp_path):
    unseeded = CENTROIDS.replace("self.means = ", "self.means = np.random.default_rng().normal(size=(2, 3)) + ")
    sweep = with_plugin(tmp_path, unseeded, sweep_on(table, ["mine"]))
    run(sweep, tmp_path / "out")
    write_table(table, test=examples(90, seed=5))
    for row in run(sweep, tmp_path / "out").results.rows():
        assert "does not repeat its stored validation predictions" in row["error"]


def test_export_gives_what_it_saved_or_says_that_there_is_nothing(table, tmp_path):
    run(with_plugin(tmp_path, CENTROIDS + SAVING, sweep_on(table, ["mine", "trees"])), tmp_path / "out")
    invoke("export", "t", "method=mine", "seed=0", "--out", tmp_path / "out", "--to", tmp_path / "model")
    assert np.load(tmp_path / "model/means.npy").shape == (2, 3)
    with pytest.raises(InputError, match="saved no model"):
        invoke("export", "t", "method=trees", "seed=0", "--out", tmp_path / "out", "--to", tmp_path / "other")


def test_the_order_of_test_rows_tells_it_nothing(tmp_path):
    source = """
        import numpy as np
        from orbis_ray.plugin import Estimator
        class Mine(Estimator):
            name = "mine"
            def predict(self, inputs):
                return np.eye(2)[(np.arange(len(inputs)) >= len(inputs) / 2).astype(int)]
    """
    table = write_table(tmp_path / "t.csv", test=sorted(examples(600, seed=3), key=lambda row: row["label"]))
    outcome = run(with_plugin(tmp_path, textwrap.dedent(source), sweep_on(table, ["mine"])), tmp_path / "out")
    assert abs(column(outcome, "test_overall")[0] - 0.5) < 0.08
    assert outcome.counts.trials == 1  # with nothing to fit, seeds change nothing


def test_bias_labels_reach_it_only_where_its_row_is_marked(table, tmp_path):
    seen = """
        groups = None if train.bias is None else 10 * train.labels + train.bias
        totals = None if groups is None else len({round(train.weights[groups == g].sum(), 6) for g in set(groups)})
        note((totals, round(float(train.weights.mean()), 6), val.bias is not None))
    """
    source = CENTROIDS.replace('note("fit")', seen.strip())
    source += "\nclass Told(Mine):\n    name = 'told'\n    needs_bias_labels = ('train',)\n"
    for method in ("mine", "told", "mine+errors"):
        sweep = with_plugin(tmp_path, source, sweep_on(table, [method], {"select": "last"}))
        cell = run(sweep, tmp_path / "out", "seeds=1").results.plan.cells[0]
        assert cell.bias_labels == (["train"] if method == "told" else [])
    assert notes(tmp_path) == ["(None, 1.0, False)", "(1, 1.0, False)", "(1, 1.0, True)"]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ("np.ones(len(inputs))", "gave the shape (100,), and (100, 2) is needed"),
        ("inputs[:, :2]", "must give probabilities"),
        ("np.full((len(inputs), 2), np.nan)", "NaN"),
        ("exit(3)", "exit"),
    ],
)
def test_a_wrong_answer_fails_its_row_with_the_cause(table, tmp_path, answer, cause):
    source = f"{CENTROIDS}\n    def predict(self, inputs):\n        return {answer}\n"
    rows = run(with_plugin(tmp_path, source, sweep_on(table, ["mine", "trees"])), tmp_path / "out", "seeds=1")
    mine, other = rows.results.rows()
    assert cause.lower() in mine["error"].lower()
    assert other["status"] == "done"


def test_what_cannot_work_is_refused(table, tmp_path):
    with pytest.raises(InputError, match="trees trains by itself"):
        run(sweep_on(table, ["trees+mixup"]), tmp_path / "out")
    with pytest.raises(InputError, match=r"trees splits on columns.*train\.freeze"):
        run({"base": {"method": "trees"}}, tmp_path / "out")


def test_trees_learn_a_planted_rule_and_nothing_from_noise_whatever_the_idle_columns(tmp_path):
    def accuracy(name, change):
        splits = {"train": examples(600, seed=1), "test": examples(600, seed=3)}
        rows = [change(at, row) | {"split": split} for split in splits for at, row in enumerate(splits[split])]
        sweep = sweep_on(write_rows(tmp_path / f"{name}.csv", rows), ["trees"], {"trees.rounds": 20})
        sweep["base"]["data.feature_columns"] = [key for key in ("x", "y", "z", "constant") if key in rows[0]]
        return column(run(sweep, tmp_path / "out", "seeds=1"), "test_overall")[0]

    planted = accuracy("planted", lambda at, row: row)
    assert planted > 0.9
    assert accuracy("constant", lambda at, row: row | {"constant": 7}) == planted
    assert abs(accuracy("noise", lambda at, row: row | {"label": ["yes", "no"][at % 2]}) - 0.5) < 0.07


def test_trees_take_a_frozen_backbones_features(tmp_path):
    base = {"dataset": "folder", "data.root": str(trees.folder(tmp_path / "photos")), "data.size": 8, "device": "cpu"}
    base |= {"open.root": str(trees.open_folder(tmp_path / "open")), "init": "encoder", "model": "mlp"}
    base |= {"encoder": {"name": "simclr", "model": "mlp", "size": 8, "steps": 1, "batch_size": 8}}
    outcome = run({"base": base | {"method": "trees", "trees.min_leaf": 1, "trees.rounds": 5}}, tmp_path / "out")
    assert column(outcome, "test_overall")[0] > 0.6
    assert outcome.results.trial(outcome.results.plan.rows[0]).layout["sources"]["train"]["shape"]["kind"] == "vector"


def test_the_example_of_a_trained_model_gives_that_models_own_answers(tmp_path):
    from transformers import BertForSequenceClassification, pipeline

    folder = tiny_bert(tmp_path / "bert").removeprefix("hf:")
    BertForSequenceClassification.from_pretrained(folder, id2label={0: "POSITIVE", 1: "NEGATIVE"}).save_pretrained(
        folder
    )
    texts = [" ".join(words) for words in itertools.islice(itertools.permutations(WORDS, 3), 0, None, 12)]
    rows = [{"text": text, "label": ["negative", "positive"][at % 2]} for at, text in enumerate(texts)]
    table = write_rows(
        tmp_path / "t.csv", [row | {"split": ["train", "test"][at // 30]} for at, row in enumerate(rows)]
    )
    settings = (f"data.root={table}", "method=trained", f"trained.model={folder}", "device=cpu")
    outcome = run(ROOT / "examples/trained_row.yaml", tmp_path / "out", *settings)
    assert outcome.counts.trials == 1
    answers = pipeline("text-classification", folder, device="cpu", top_k=None)(texts[30:])
    expected = [each["score"] for answer in answers for each in answer if each["label"] == "POSITIVE"]
    found = outcome.results.answers(outcome.results.plan.rows[0]).probabilities[:, 1]
    assert sorted(found) == pytest.approx(sorted(expected), abs=5e-4)


def test_the_lightning_example_learns_and_is_reused(tmp_path):
    pytest.importorskip("lightning")
    arguments = (ROOT / "examples/lightning_row.yaml", tmp_path, "method=lit", "seeds=1", "lit.epochs=3", "device=cpu")
    assert column(run(*arguments), "test_aligned")[0] > 0.8
    assert run(*arguments).counts.trained == 0


ON_IMPORT = """
import torch
from orbis_ray.plugin import Estimator

torch.manual_seed(0)
NETWORK = torch.nn.Sequential(torch.nn.Linear(3, 2))
NETWORK.register_buffer("ballast", torch.zeros({ballast}))
HEAD = NETWORK[0]
OPTIMIZER = torch.optim.Adam(HEAD.parameters(), 0.1)
SCHEDULE = torch.optim.lr_scheduler.StepLR(OPTIMIZER, 30)

class Mine(Estimator):
    name = "mine"

    def fit(self, train, val):
        for _ in range(40):
            OPTIMIZER.zero_grad()
            torch.nn.functional.cross_entropy(HEAD(torch.tensor(train.inputs)), torch.tensor(train.labels)).backward()
            OPTIMIZER.step()
            SCHEDULE.step()

    def predict(self, inputs):
        note(NETWORK[0].weight.sum().item())
        return NETWORK(torch.tensor(inputs)).softmax(1)
"""


@pytest.mark.filterwarnings("ignore:Seems like `optimizer.step")
@pytest.mark.parametrize("ballast", [1, 5_000_000], ids=["copied", "too large to copy"])
def test_a_global_optimiser_trains_the_global_network(tmp_path, table, ballast):
    sweep = with_plugin(tmp_path, ON_IMPORT.format(ballast=ballast), sweep_on(table, ["mine"]))
    assert min(column(run(sweep, tmp_path / "out"), "test_overall")) > 0.9
    if ballast == 1:
        assert len(set(notes(tmp_path))) == 1  # both seeds began afresh


def test_tables_of_estimators_alone_name_no_checkpoint(tmp_path, table):
    sweep = with_plugin(tmp_path, CENTROIDS, sweep_on(table, ["mine"], {"select": "val_overall"}))
    sweep["grid"]["mine.columns"] = [2, 3]
    outcome = run(sweep, tmp_path / "out")
    for name in ("summary.md", "summary.tex", "table.md", "table.tex"):
        assert "Checkpoint" not in Path(outcome.folder, name).read_text()
    assert "Settings are chosen by the best validation overall" in Path(outcome.folder, "summary.md").read_text()
    assert "Checkpoint" not in " ".join(summary_tables(summarise(outcome.results))[0].caption)
    sweep["grid"]["method"] = ["vanilla", "mine"]
    assert "Checkpoint" in Path(run(sweep, tmp_path / "out").folder, "summary.md").read_text()

"""No column and no row of a table gives its classes away, while honest features stay."""

import os

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesClassifier

from orbis_ray.errors import InputError
from tests.readers import load, sizes
from tests.sweeps import run
from tests.tables import Started, lines_of, write

TABLES = int(os.environ.get("FUZZ_RUNS", 16))


def noise(draws, count, columns=4):
    values = pd.DataFrame(draws.normal(size=(count, columns)).round(4)).add_prefix("x")
    return values.assign(label=np.sort(draws.choice(["no", "yes"], count)))


def leaky_table(seed, is_honest=False):
    """Noise with some of: repeated patients, repeated rows, row numbers in class order, and a copy of the label."""
    draws = np.random.default_rng(seed)
    table = noise(draws, 400, columns=6)
    if seed % 2:
        patient = np.repeat(np.arange(400), draws.integers(2, 7, 400))
        table = table.iloc[patient].reset_index(drop=True)
        table.iloc[:, :6] += draws.normal(0, 0.03, (len(table), 6)).round(4)
        spellings = [patient, draws.permutation(400)[patient] * 3 + 1000, [f"k{each:04}" for each in patient]]
        table["who"] = spellings[draws.integers(3)]
    if is_honest:
        signal = (table.label == "yes") * 4 + draws.normal(size=len(table))
        forms = [signal.round(3), (40 + 6 * signal).round(), pd.cut(signal, 8, labels=list("pqrstuvw"))]
        table["honest"] = forms[draws.integers(3)]
    if draws.random() < 0.5:
        table["before"] = np.arange(len(table)) * draws.choice([1, 10]) + 17
    if seed % 4 > 1:
        table = table.iloc[np.repeat(np.arange(len(table)), draws.integers(1, 4, len(table)))]
    if draws.random() < 0.7:
        table = table.assign(after=np.cumsum(draws.integers(1, draws.choice([2, 6]), len(table))))
    if draws.random() < 0.5:
        table = table.assign(code=[f"r-{at}" for at in range(len(table))])
    if draws.random() < 0.7:
        copies = [(0, 1), ("dead", "alive"), (2.5, -1), ("", "x")][draws.integers(4)]
        table = table.assign(copy=np.where(table.label == "yes", *copies))
    if draws.random() < 0.7:
        table = table.sample(frac=1, random_state=seed)
    odd = {name: "".join(draws.choice(list("bcghjkmqvwz"), 5)) for name in table if name not in ("label", "honest")}
    return table[draws.permutation(table.columns)].rename(columns=odd)


def memorised(manifest):
    """The balanced test accuracy of trees that learn every training row by heart, and so use any leak."""
    train, test = manifest.splits["train"], manifest.splits["test"]
    trees = ExtraTreesClassifier(15, max_features=None, random_state=0).fit(train.inputs.values, train.labels.label)
    right = trees.predict(test.inputs.values) == test.labels.label
    return np.mean([right[test.labels.label == label].mean() for label in (0, 1)])


@pytest.mark.parametrize("seed", range(TABLES))
def test_noise_stays_at_chance_and_an_honest_feature_stays(tmp_path, seed):
    """About 80 independent test cases give chance a standard error of 6 points. Any one leak gives over 85%."""
    assert memorised(Started(write(tmp_path / "a.csv", leaky_table(seed))).manifest) < 0.72
    started = Started(write(tmp_path / "a.csv", leaky_table(seed, is_honest=True)))
    assert "honest" in started.settings.feature_columns
    assert "'honest' alone gives the class" in started.comments
    assert memorised(started.manifest) > 0.85


@pytest.mark.parametrize(("seed", "is_honest"), [(1, False), (2, False), (3, False), (3, True)])
def test_the_sweep_that_init_writes(tmp_path, seed, is_honest):
    started = Started(write(tmp_path / "a.csv", leaky_table(seed, is_honest)))
    results = run(
        started.file, tmp_path / "out", "variants=vanilla", "seeds=1", "train.steps=150", "device=cpu"
    ).results
    accuracy = results.record(results.plan.rows[0]).metrics["test_balanced"]
    assert accuracy > 0.85 if is_honest else accuracy < 0.72


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("PatientID", np.arange(200) ** 2, "numbers or names the rows"),
        ("n", np.arange(200), "numbers or names the rows"),
        ("outcome", None, "is the class under other names"),
    ],
)
def test_a_leak_is_left_out_refused_in_a_pattern_and_kept_if_named(tmp_path, name, values, reason):
    table = noise(np.random.default_rng(0), 200)
    table[name] = table.label.map({"no": "failed", "yes": "passed"}) if values is None else values
    path = write(tmp_path / "a.csv", table.sample(frac=1, random_state=0))
    assert f"Left out: '{name}' {reason}" in Started(path).comments
    with pytest.raises(InputError, match=f"takes in '{name}' by a pattern"):
        load("table", path, feature_columns="*")
    assert name not in load("table", path, feature_columns="*", without_columns=name).encoding["columns"]
    named = load("table", path, feature_columns=["*", name])
    assert name in named.encoding["columns"]
    assert any(f"give the class away: '{name}' {reason}" in note for note in named.notes)


def test_the_index_that_pandas_saves_is_no_feature(tmp_path):
    table = noise(np.random.default_rng(0), 200).sample(frac=1, random_state=0)
    assert Started(write(tmp_path / "a.parquet", table)).settings.feature_columns == ("x0", "x1", "x2", "x3")


def test_measurements_are_neither_ids_nor_units(tmp_path):
    draws = np.random.default_rng(0)
    age = draws.integers(18, 80, 2000)
    label = age > 50
    weight = draws.integers(0, 1200, 2000) * 2 + (label ^ (draws.random(2000) < 0.3))
    columns = {
        "age": age,
        "born": 2020 - age,
        "pay": draws.integers(0, 10**7, 2000),
        "mass_index": draws.integers(15, 45, 2000),
        "weight": draws.permutation(10**6)[weight],
        "gain": np.where(label & (draws.random(2000) < 0.2), draws.integers(1, 40, 2000), 0),
        "job": [f"job {each}" for each in draws.integers(0, 15, 2000) + 15 * (label ^ (draws.random(2000) < 0.1))],
    }
    started = Started(write(tmp_path / "a.csv", columns | {"label": label}))
    assert (started.settings.feature_columns, started.settings.unit_column) == (tuple(columns), None)


def test_sentences_are_the_input_and_what_is_left_out_is_named(tmp_path):
    rows = {
        "tone": ["warm", "soft", "cold", "harsh"] * 15,
        "said": [f"it was item {at} that broke" for at in range(60)],
    }
    started = Started(write(tmp_path / "a.csv", rows | {"label": [0, 0, 1, 1] * 15, "year": 2020}))
    assert started.settings.text_column == ("said",)
    assert "Left out: 'tone'" in started.comments and "Left out: 'year' is the same" in started.comments


def test_patients_stay_on_one_side_however_they_are_spelt(tmp_path):
    draws = np.random.default_rng(0)
    patient = np.repeat(np.arange(60), 6)
    table = noise(draws, 360).assign(label=draws.integers(0, 2, 60)[patient])
    table["chart"] = [f"{each:03}" if at % 2 else str(each) for at, each in enumerate(patient)]
    started = Started(write(tmp_path / "a.csv", table))
    assert started.settings.unit_column == "chart"
    seen = [set(patient[np.array(lines_of(split)) - 2]) for split in started.manifest.splits.values()]
    assert sum(map(len, seen)) == 60
    own = Started(write(tmp_path / "a.csv", table.assign(split=["train"] * 303 + ["test"] * 57)))
    assert own.settings.unit_column == "chart" and sizes(own.manifest) == {"train": 300, "test": 57}


def patients(split=None):
    """Noise on 200 patients with three visits each. `split` gives the split of each visit of the first 80."""
    draws = np.random.default_rng(0)
    table = noise(draws, 200).assign(chart=[f"k{each}" for each in range(200)]).iloc[np.repeat(np.arange(200), 3)]
    table.iloc[:, :4] += draws.normal(0, 0.03, (600, 4)).round(4)
    table["label"] = np.repeat(draws.choice(["no", "yes"], 200), 3)
    return table.assign(split=split * 80 + ["train"] * 360) if split else table


@pytest.mark.parametrize("split", [None, ["train", "train", "test"]])
def test_patients_on_both_sides_of_a_split_are_refused_until_the_unit_is_settled(tmp_path, split):
    path = write(tmp_path / "a.csv", patients(split))
    with pytest.raises(InputError, match="same 'chart' share their class"):
        load("table", path, feature_columns="x*")
    assert memorised(load("table", path, feature_columns="x*", unit_column=None)) > 0.85
    assert memorised(load("table", path, feature_columns="x*", unit_column="chart")) < 0.72
    assert memorised(Started(path).manifest) < 0.72
    assert Started(path, "data.unit_column=null").count == 600


def test_splits_that_keep_patients_apart_are_not_refused(tmp_path):
    path = write(tmp_path / "a.csv", patients(["test"] * 3))
    assert sizes(load("table", path, feature_columns="x*")) == {"train": 360, "test": 240}


def test_init_asks_before_a_unit_takes_most_of_training(tmp_path):
    path = write(tmp_path / "a.csv", patients().assign(split=["train", "train", "test"] * 200))
    with pytest.raises(InputError, match=r"set data\.unit_column: null"):
        Started(path)


def test_repeated_rows_stay_together_or_leave_training(tmp_path):
    table = noise(np.random.default_rng(0), 100)
    drawn = Started(write(tmp_path / "a.csv", pd.concat([table] * 3)))
    assert drawn.count == 300
    assert sum(len(np.unique(split.inputs.digests)) for split in drawn.manifest.splits.values()) == 100
    own = pd.concat([table.assign(split="train"), table[::5].assign(split="test")])
    assert sizes(Started(write(tmp_path / "a.csv", own)).manifest) == {"train": 80, "test": 20}
    assert sizes(Started(tmp_path / "a.csv", "data.keep_copies=true").manifest) == {"train": 100, "test": 20}
    np.save(tmp_path / "x.npy", own.filter(like="x").to_numpy())
    write(tmp_path / "a.csv", own[["label", "split"]])
    assert sizes(Started(tmp_path / "a.csv").manifest) == {"train": 80, "test": 20}


@pytest.mark.parametrize("is_one_hot", [False, True])
def test_equal_rows_of_coarse_columns_stay(tmp_path, is_one_hot):
    table = pd.DataFrame(np.random.default_rng(0).choice(list("pqrs"), (1500, 5))).add_prefix("answer")
    label = table.answer0 < table.answer1
    table = pd.get_dummies(table, dtype=int) if is_one_hot else table.assign(again=table.answer2)
    path = write(tmp_path / "a.csv", table.assign(label=label, split=["train", "train", "test"] * 500))
    assert sizes(Started(path).manifest) == {"train": 1000, "test": 500}


def test_texts_are_copies_whatever_their_spacing(tmp_path):
    texts = [f"good , fun {at}" for at in range(20)] + [f"Good, fun {at}" for at in range(6)]
    table = {"text": texts, "label": [0, 1] * 13, "split": ["train"] * 20 + ["test"] * 6}
    assert sizes(Started(write(tmp_path / "a.csv", table)).manifest) == {"train": 14, "test": 6}


def test_the_test_rows_depend_on_no_choice_of_input_and_no_idle_column(tmp_path):
    table = noise(np.random.default_rng(0), 200).assign(coarse=[0, 1, 2, 3] * 50)
    path = write(tmp_path / "a.csv", table)
    np.save(tmp_path / "x.npy", table[["x0"]].to_numpy() * 2)
    wider = write(tmp_path / "b.csv", table.assign(constant=4, n=range(200)).iloc[:, ::-1])
    tests = [
        load("table", root, **settings).splits["test"]
        for root, settings in (
            (path, {"feature_columns": "*"}),
            (path, {"feature_columns": "coarse"}),
            (path, {"feature_columns": "*", "without_columns": "x1"}),
            (path, {"features": tmp_path / "x.npy"}),
            (wider, {"feature_columns": ["x0", "constant"]}),
        )
    ]
    assert len({tuple(lines_of(test)) for test in tests}) == 1
    assert len({test.inputs.example_digests.tobytes() for test in tests[:4]}) == 1
    shuffled = load("table", write(path, table.sample(frac=1, random_state=0)), feature_columns="*")
    assert shuffled.splits["test"].inputs.digest == tests[0].inputs.digest


def test_one_text_of_a_pair_has_the_pairs_test_rows(tmp_path):
    rows = {name: [f"{name} {at}" for at in range(100)] for name in ("premise", "hypothesis")}
    path = write(tmp_path / "a.csv", rows | {"label": [0, 1] * 50})
    both, one = (load("table", path, **settings).splits["test"] for settings in ({}, {"text_column": "hypothesis"}))
    assert one.inputs.first.tolist() == both.inputs.second.tolist()


@pytest.mark.parametrize("first", [860_000_000_000_000, 1_200_000_000_000_000_000])
def test_long_ids_that_differ_in_their_last_digits_are_units(tmp_path, first):
    draws = np.random.default_rng(0)
    table = noise(draws, 100).assign(patient=first + draws.permutation(100)).iloc[np.repeat(np.arange(100), 4)]
    table.iloc[:, :4] += draws.normal(0, 0.03, (400, 4)).round(4)
    assert Started(write(tmp_path / "a.csv", table)).settings.unit_column == "patient"


@pytest.mark.parametrize("batches", [2, 8])
def test_scattered_numbers_that_were_handed_out_class_by_class_are_no_feature(tmp_path, batches):
    draws = np.random.default_rng(0)
    table = noise(draws, 400).assign(label=np.arange(400) * batches // 400 % 2)
    table["accession"] = np.sort(draws.choice(10**7, 400, replace=False))
    table["pay"] = (10**6 * (4 * table.label + draws.normal(size=400))).astype(int)
    path = write(tmp_path / "a.csv", table.sample(frac=1, random_state=0))
    assert Started(path).settings.feature_columns == ("x0", "x1", "x2", "x3", "pay")
    with pytest.raises(InputError, match="takes in 'accession' by a pattern"):
        load("table", path, feature_columns="*")


def test_a_row_number_that_starts_again_in_each_class_is_no_feature(tmp_path):
    table = noise(np.random.default_rng(0), 400).assign(label=["no"] * 320 + ["yes"] * 80)
    table = table.assign(nr=table.groupby("label").cumcount()).sample(frac=1, random_state=0)
    assert Started(write(tmp_path / "a.csv", table)).settings.feature_columns == ("x0", "x1", "x2", "x3")


@pytest.mark.parametrize("names", [["review"], ["question1", "question2"]])
@pytest.mark.parametrize("answers", [range(1, 60), ["agree", "do not agree"]])
def test_ratings_under_a_name_for_texts_are_features(tmp_path, names, answers):
    draws = np.random.default_rng(0)
    table = noise(draws, 100, columns=1).assign(**{name: draws.choice(answers, 100) for name in names})
    assert Started(write(tmp_path / "a.csv", table)).settings.feature_columns == ("x0", *names)

"""Tables of texts and of features; and, through them, bias columns and drawn splits, which need no images."""

import json

import numpy as np
import pytest

from orbis_ray.data.dataset import DATASETS
from orbis_ray.data.sets.civilcomments import IDENTITIES
from orbis_ray.data.tables.cells import decimal_mark, number_in
from orbis_ray.data.tables.new_rows import read_inputs
from orbis_ray.errors import InputError
from tests.readers import essence, finder, load, sizes
from tests.sweeps import sweep_of


@pytest.fixture
def read(tmp_path):
    def loaded(header, rows, **settings):
        lines = [header, *(",".join(map(str, row)) for row in rows)]
        (tmp_path / "a.csv").write_text("\n".join(lines) + "\n")
        return load("table", tmp_path / "a.csv", **settings)

    return loaded


def splits_of(manifest):
    return {text: name for name, split in manifest.splits.items() for text in split.inputs.first}


def with_bias(values):
    """100 rows, of which the last 20 are for test. The first and the last ones get `values`."""
    bias = ["fm"[row % 2] for row in range(100)]
    for at, value in enumerate(values):
        bias[at // 2 if at % 2 else -1 - at // 2] = value
    return [(f"t{row}", row % 2, "train" if row < 80 else "test", bias[row]) for row in range(100)]


@pytest.mark.parametrize("value", ["NA", "?", "Unknown", "-1", "-1.0", "", "nan"])
def test_a_rare_unknown_bias_value_is_missing(read, value):
    manifest = read("text,label,split,bias", with_bias([value] * 4))
    test = manifest.splits["test"].labels
    assert manifest.bias_values == ["f", "m"]
    assert ((test.bias == -1).sum(), test.aligned.sum(), test.conflicting.sum()) == (2, 18, 0)
    assert "Bias values (train / test): f: 39 / 9; m: 39 / 9; not known: 2 / 2." in manifest.notes


def test_a_common_one_is_refused_until_the_setting_decides(read):
    rows = with_bias(["NA"] * 5 + ["?"])
    with pytest.raises(
        InputError, match=r"'NA' in 5 of 100 rows.*data.missing: \['NA', '\?'\].*data.missing: \['\?'\]"
    ):
        read("text,label,split,bias", rows)
    assert read("text,label,split,bias", rows, missing=["NA", "?"]).bias_values == ["f", "m"]
    assert read("text,label,split,bias", rows, missing="?").bias_values == ["f", "m", "NA"]


def test_signs_and_classes_are_never_missing(read):
    rows = [
        (text, "unknown" if at == 0 else label, split, 1 if at else -1)
        for at, (text, label, split, _) in enumerate(with_bias([]))
    ]
    manifest = read("text,label,split,bias", rows)
    assert (manifest.classes, manifest.bias_values) == (["0", "1", "unknown"], ["-1", "1"])


def test_several_biases(read):
    rows = [(f"t{at}", at % 2, "train", "fm"[at % 2], ("old", "young")[at % 2]) for at in range(6)]
    rows += [("a", 0, "test", "f", "old"), ("b", 0, "test", "f", "young"), ("c", 1, "test", "f", "old")]
    manifest = read("text,label,split,sex,age", [*rows, ("d", 1, "test", "m", "")], bias_column=["sex", "age"])
    assert manifest.biases == {"sex": ["f", "m"], "age": ["old", "young"]}
    assert manifest.bias_values == ["f & old", "f & young", "m & young"]
    test = manifest.splits["test"].take(np.argsort(manifest.splits["test"].inputs.first)).labels
    assert test.bias.tolist() == [0, 1, 0, -1]
    assert test.biases_aligned.tolist() == [[True, True], [True, False], [False, False], [True, False]]
    assert (test.aligned.tolist(), test.conflicting.tolist()) == ([True] + [False] * 3, [False, True, True, False])


@pytest.mark.parametrize(("which", "kept"), [("train", ["test"]), ("all", []), (True, [])])
def test_bias_labels_can_be_withheld(read, which, kept):
    manifest = read("text,label,split,bias", with_bias([]), withhold_bias=which)
    assert [name for name, split in manifest.splits.items() if len(split.labels.arrays()) > 1] == kept
    assert manifest.headline == ("unbiased" if kept else "balanced")


def test_a_drawn_split_is_stratified_and_outlasts_new_rows(read):
    rows = [(f"t{at}", int(at % 10 == 0), "rare" if at % 100 < 10 else "usual") for at in range(3300)]
    before, after = read("text,label,bias", rows[:3000]), read("text,label,bias", rows)
    groups = {name: np.bincount(2 * s.labels.label + s.labels.bias) for name, s in before.splits.items()}
    for name, share in (("test", 0.2), ("val", 0.1)):
        np.testing.assert_allclose(groups[name], share * sum(groups.values()), rtol=0.1, atol=0.5)
    now = splits_of(after)
    moves = [{split, now[text]} for text, split in splits_of(before).items() if split != now[text]]
    assert len(moves) < 30
    assert {"train", "test"} not in moves
    assert essence(read("text,label,bias", rows[::-1])) == essence(after)


def test_copies_and_units_share_a_split(read, tmp_path):
    rows = [(f"t{at if at % 12 else at - 1}", at % 2, f"p{at // 3}") for at in range(300)]
    manifest = read("text,label,patient", rows, unit_column="patient")
    found = splits_of(manifest)
    assert sum(len(set(split.inputs.first)) for split in manifest.splits.values()) == len(found)
    assert all(len({found[text] for text, _, _ in rows[at : at + 3]}) == 1 for at in range(0, 300, 3))
    assert 40 <= sizes(manifest)["test"] <= 80
    near = [min(int(rows[row][0][1:]), 60) for row in manifest.unsplit.positions]
    kind = DATASETS["table"]
    again = splits_of(kind(kind.Settings(root=str(tmp_path / "a.csv")), None, finder()).load(np.array(near)))
    assert len({split for text, split in again.items() if int(text[1:]) >= 60}) == 1


def test_texts_keep_their_signs_and_pairs_are_found(read):
    rows = [("#first post", "b", 0, "train"), ('"x, ""y""\nz"', "", 1, "train"), ("NA", "007", 1, "test")]
    manifest = read("premise,hypothesis,label,split", rows)
    assert sorted(manifest.splits["train"].inputs.rows()) == [("#first post", "b"), ('x, "y"\nz', "")]
    assert read("q,r,label,split", rows, text_column="q").splits["test"].inputs.rows() == [("NA",)]


def test_the_recipe_follows_the_kind_of_table(read, tmp_path):
    read("text,label,split,bias", with_bias([]))
    given, defaults = {"data.root": str(tmp_path / "a.csv")}, DATASETS["table"].defaults
    assert (defaults(given)["model"][:3], defaults(given)["train.freeze"]) == ("hf:", "backbone")
    assert defaults(given | {"model": "hf:other"})["train.optimizer"] == "adamw"
    assert defaults(given | {"data.feature_columns": ["bias"]})["model"] == "mlp"


def test_features_take_their_categories_from_training(read, tmp_path):
    rows = [(30, "cook", 0, "train"), ('"1,5"', "clerk", 1, "train"), ("?", "pilot", 1, "test")]
    manifest = read("age,job,label,split", rows, feature_columns="*")
    assert sorted(manifest.splits["train"].inputs.values.tolist()) == [[1.5, 1, 0], [30, 0, 1]]
    np.testing.assert_array_equal(manifest.splits["test"].inputs.values, [[np.nan, 0, 0]])
    (tmp_path / "new.csv").write_text("Job;Age\ncook;7\n")
    new = read_inputs(str(tmp_path / "new.csv"), json.loads(json.dumps(manifest.encoding)))
    assert new.values.tolist() == [[7, 0, 1]]


@pytest.mark.parametrize(
    ("cell", "columns", "message"),
    [
        ('"1,500"', "x", "'1,500'.*decimal point"),
        ("1e99", "x", "line 2"),
        ("l2", "x", "'l2'"),
        (1, "label", "is the class"),
    ],
)
def test_wrong_features(read, cell, columns, message):
    with pytest.raises(InputError, match=message):
        read(
            "x,label,split",
            [(cell, 0, "train"), *((at, at % 2, "train" if at else "test") for at in range(40))],
            feature_columns=columns,
        )


@pytest.mark.parametrize("cells", [("1,234.5", "1,500"), ("1.234,5", "1.500"), ("1 234,5", "1500"), ("1234.5", "15e2")])
def test_numbers_in_any_spelling(cells):
    numbers = [number_in(cell, decimal_mark(cells)) for cell in (*cells, "0", "x")]
    np.testing.assert_array_equal(numbers, [1234.5, 1500, 0, np.nan])


def test_letters_in_the_cells_make_no_header(read):
    rows = [("ep"[at % 2], "y", "a") for at in range(20)]
    assert read("class,cap,odour", rows, feature_columns="*").classes == ["e", "p"]


def test_equal_vectors_are_no_copies(read):
    assert sizes(read("x,label", [(at % 2, at % 2) for at in range(40)], feature_columns="x"))["test"] == 8


def test_an_array_goes_row_by_row(read, tmp_path):
    rows = [(0, "train"), (1, "train"), (0, "spare"), (1, "test")]
    np.save(tmp_path / "x.npy", np.arange(8).reshape(4, 2))
    manifest = read("label,split", rows, features=tmp_path / "x.npy", splits={"spare": None})
    assert manifest.splits["test"].inputs.values.tolist() == [[6, 7]]
    with pytest.raises(InputError, match=r"has 4 rows, and .* has 3"):
        read("label,split", rows[:2] + rows[3:], features=tmp_path / "x.npy")
    np.save(tmp_path / "x.npy", np.array([{}] * 3))
    with pytest.raises(InputError, match="no plain array"):
        read("label,split", rows[:2] + rows[3:], features=tmp_path / "x.npy")


def test_civilcomments(tmp_path):
    header = f",id,comment_text,split,toxicity,{','.join(IDENTITIES)}\n"
    rows = [
        "0,1,a,train,0.5,0,0,0,0,0,0,0,0",
        "1,2,,train,0.49,0,0,0,0,0,0,0,0",
        '2,3,"b,\nc",test,0.9,.5,0,1,0.4,,0,0,0',
    ]
    (tmp_path / "all_data_with_identities.csv").write_text(header + "\n".join(rows))
    manifest = load("civilcomments", tmp_path)
    train, test = manifest.splits["train"], manifest.splits["test"].labels
    assert dict(zip(train.inputs.first, train.labels.label, strict=True)) == {"a": 1, "": 0}
    assert (test.bias.tolist(), np.array(manifest.identities)[test.identities[0]].tolist()) == ([1], ["male", "LGBTQ"])


def test_multinli(tmp_path):
    hypotheses = {"No, he left.": 1, "She saw NOTHING!": 1, "He did not know.": 0, "Note the snow.": 0}
    for part in ("train", "dev_matched", "dev_mismatched"):
        rows = [
            {"annotator_labels": [label], "gold_label": label, "sentence1": f"{part} {label} no", "sentence2": text}
            for label in ("contradiction", "entailment", "neutral", "-")
            for text in hypotheses
        ]
        (tmp_path / f"multinli_1.0_{part}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    manifest = load("multinli", tmp_path)
    assert sizes(manifest) == {"train": 18, "val": 6, "test": 12}
    for split in manifest.splits.values():
        assert split.labels.bias.tolist() == [hypotheses[text] for text in split.inputs.second]
        assert [manifest.classes[label] for label in split.labels.label] == [t.split()[1] for t in split.inputs.first]


def test_cells_that_spell_names_of_columns_make_no_header(read):
    rows = [("ep"[at % 2], "image", "text") for at in range(20)]
    assert read("class,form,kind", rows, feature_columns="*").classes == ["e", "p"]


def test_only_the_test_table_has_bias_values_and_no_table_counts_twice(tmp_path):
    (tmp_path / "train.csv").write_text("text,label\na,0\nb,1\n")
    (tmp_path / "test.csv").write_text("bias,text,label\nf,c,0\nm,d,1\n")
    manifest = load("table", tmp_path)
    assert (manifest.headline, manifest.bias_values) == ("unbiased", ["f", "m"])
    assert manifest.splits["train"].labels.bias is None
    (tmp_path / "test.jsonl").write_text('{"text": "c", "label": 0}')
    with pytest.raises(InputError, match="both the test table"):
        load("table", tmp_path)


def test_a_number_is_a_gap_only_in_its_own_column(read):
    rows = [("12.000", -1, 0, "train"), ('"980,50"', -1, 1, "train"), (-1, "-1.0", 1, "test")]
    manifest = read("a,b,label,split", rows, feature_columns="*", missing=["-1", "b=-1"])
    assert sorted(manifest.splits["train"].inputs.values[:, 0]) == [980.5, 12000]
    np.testing.assert_array_equal(manifest.splits["test"].inputs.values, [[-1, np.nan]])


@pytest.mark.parametrize(
    ("written", "texts"),
    [
        (['"Hi," he said', "so", 'the end"'], ['"Hi," he said', "so", 'the end"']),
        (['"""Hi"" there"', "#so", "x" * 200_000], ['"Hi" there', "#so", "x" * 200_000]),
    ],
)
def test_tab_separated_texts_with_and_without_quoting(read, written, texts):
    rows = [[f"{text}\t{at % 2}\t{'test' if at == 2 else 'train'}"] for at, text in enumerate(written)]
    assert sorted(splits_of(read("text\tlabel\tsplit", rows))) == sorted(texts)


def test_a_hashtag_is_no_comment(read):
    with pytest.raises(InputError, match="line 2: it has 3 cells"):
        read("text,label", [("#a b, c", 1), ("d", 0)])


def test_the_recipe_is_found_from_any_working_directory_and_with_any_named_column(tmp_path):
    (tmp_path / "a.csv").write_text("text,label,set,subset\na,0,train,x\nb,1,train,x\nc,1,test,y\n")
    (tmp_path / "sweep.yaml").write_text(
        "base: {dataset: table, data.root: a.csv, data.split_column: set, model: linear}\n"
    )
    (cell,) = sweep_of(tmp_path / "sweep.yaml").cells
    assert (cell.setup.spec.train.optimizer, cell.setup.spec.train.batch_size) == ("adamw", 32)


def test_texts_that_differ_in_case_or_spacing_are_drawn_into_one_split(read):
    rows = [(form.format(at), at % 2) for at in range(40) for form in ("a text {}", "A  Text {}")]
    found = splits_of(read("text,label", rows))
    assert all(found[f"a text {at}"] == found[f"A  Text {at}"] for at in range(40))
    assert set(found.values()) == {"train", "val", "test"}


def test_the_rows_of_a_held_out_unit_neither_train_nor_validate(read):
    patients = {"train": "abcde", "val": "def", "test": "eg"}
    rows = [(f"{split} {p}{y}", y, split, p) for split, some in patients.items() for p in some for y in (0, 1)]
    header = "text,label,split,patient"
    manifest = read(header, rows, unit_column="patient")
    left = {name: {text[-2] for text in split.inputs.first} for name, split in manifest.splits.items()}
    assert left == {"train": set("abc"), "val": set("df"), "test": set("eg")}
    assert any("the same patient: 4 of 10 rows from train" in note for note in manifest.notes)
    assert sizes(read(header, rows, unit_column="patient", keep_copies=True)) == {"train": 10, "val": 6, "test": 4}
    with pytest.raises(InputError, match="every train row of the class '0' has the patient of a validation or test"):
        read(header, rows[6:], unit_column="patient")


@pytest.mark.parametrize("line", ["this review of the text is a class act", "image, text, set, file"])
def test_a_line_inside_a_text_is_no_header(read, line):
    rows = [(f'"Text {at}\n{line}\nend"', at % 2) for at in range(40)]
    assert sum(sizes(read("text,label", rows)).values()) == 40


@pytest.mark.parametrize("error", ["#DIV/0!", "#NAME?", "#¡VALOR!"])
def test_a_failed_formula_does_not_turn_a_few_numbers_into_categories(read, error):
    rows = [(at % 2, "train" if at else "test", error if at == 1 else at % 3) for at in range(8)]
    with pytest.raises(InputError, match="in a column of numbers"):
        read("label,split,x", rows, feature_columns="x")


@pytest.mark.parametrize(
    ("listed", "gap", "number"),
    [
        ("-999", "-999.00", "1234.5"),
        ("-999", "−9.99e2", "1234.5"),
        ("9.999", "9.999", "1.234,5"),
        ("9,999", "9,999", "1,234.5"),
    ],
)
def test_a_listed_number_is_a_gap_as_its_column_spells_it(read, listed, gap, number):
    rows = [(0, "train", f'"{gap}"'), (1, "train", f'"{number}"'), (0, "train", 7), (0, "test", 6)]
    manifest = read("label,split,x", rows, feature_columns="x", missing=[f"x={listed}"])
    np.testing.assert_array_equal(np.sort(manifest.splits["train"].inputs.values[:, 0]), [7, 1234.5, np.nan])

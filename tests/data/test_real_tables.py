"""Tables as they are published: without a header, with stray quotes, with odd labels, numbers and splits."""

import csv
import gzip
import io
import json
import random

import numpy as np
import pytest

from orbis_ray.data.packed.one_hot import OneHotRows
from orbis_ray.data.tables.cells import decimal_mark, number_in
from orbis_ray.data.tables.columns import TableSettings
from orbis_ray.data.tables.grid import Wanted
from orbis_ray.data.tables.new_rows import read_labelled
from orbis_ray.data.tables.sheet_files import read_sheet
from orbis_ray.errors import InputError
from tests.readers import essence, finder, load, sizes
from tests.tables import Started, lines_of, write

THINGS = ("oven", "tent", "kite")
SENTENCES = [f"my {THINGS[at % 3]} of lot {at} broke in a week" for at in range(60)]


def people(count, end=""):
    draws = random.Random(count)
    return "".join(
        f"{draws.randint(18, 70)}, {draws.choice(['cook', 'pilot', '?'])}, {draws.random():.3f}, "
        f"{('poor', 'rich')[at % 2]}{end}\n"
        for at in range(count)
    )


def test_files_without_a_header_lose_no_row(tmp_path):
    table = write(tmp_path / "wage.data", people(50))
    write(tmp_path / "wage.test", "|1x3 Cross validator here\n" + people(20, end="."))
    for guess in ((), ("data.label_column=poor",)):
        with pytest.raises(InputError, match=r"column_1, column_2, column_3, column_4\. .*no header.*data\.columns"):
            Started(table, *guess)
    named = Started(table, "data.columns=[age, job, score, label]")
    assert (sizes(named.manifest), named.manifest.classes) == ({"train": 50, "test": 20}, ["poor", "rich"])
    assert named.settings.feature_columns == ("age", "job", "score")
    assert essence(Started(table, "data.label_column=column_4").manifest) == essence(named.manifest)
    with pytest.raises(InputError, match=r"data\.columns names 3 columns, and .* has 4"):
        Started(table, "data.columns=[age, job, label]")


def test_texts_without_a_header(tmp_path):
    marked = "".join(f"s\t{at % 2}\t{'' if at % 2 else '*'}\t{text}\n" for at, text in enumerate(SENTENCES))
    with pytest.raises(InputError, match="no header"):
        Started(write(tmp_path / "a.tsv", marked), "data.label_column=0")
    started = Started(tmp_path / "a.tsv", "data.label_column=column_2")
    assert (started.count, started.settings.text_column) == (60, ("column_4",))
    news = "".join(f'"{at % 4}","The \'news\' on {text}","Well, ""{text}""."\n' for at, text in enumerate(SENTENCES))
    started = Started(write(tmp_path / "news.csv", news), "data.columns=[label, title, body]")
    assert (started.count, started.settings.text_column) == (60, ("title", "body"))


def test_a_column_that_is_written_twice_is_one(tmp_path):
    rows = [f"{at % 7},{at % 5},{at % 7},{at % 2}\n" for at in range(40)]
    started = Started(write(tmp_path / "a.csv", "calls,x,calls,label\n" + "".join(rows)))
    assert started.settings.feature_columns == ("calls", "x")
    with pytest.raises(InputError, match="two columns are named 'calls', and their cells differ"):
        load("table", write(tmp_path / "a.csv", "calls,calls,x,label\n" + "".join(rows)), feature_columns="*")


@pytest.mark.parametrize(("separator", "extra"), [("\t", ""), ("\t", "ragged"), ("\t", "comment"), (",", "")])
def test_stray_quotes_merge_no_rows(tmp_path, separator, extra):
    texts = list(SENTENCES)
    texts[5], texts[25] = '"' + texts[5], texts[25] + '"'
    lines = [f"label{separator}text", *(f"{at % 2}{separator}{text}" for at, text in enumerate(texts))]
    if extra == "ragged":
        lines[0], lines[1] = lines[0] + "\tremark", lines[1] + "\tseen"
    if extra == "comment":
        lines.append("# that is all")
    manifest = load("table", write(tmp_path / "a.csv", "\n".join(lines)))
    assert sorted(text for split in manifest.splits.values() for text in split.inputs.first) == sorted(texts)


def test_a_quote_that_may_merge_rows_of_a_quoted_file_is_named(tmp_path):
    lines = ["label,text", '0,"well, fine"', *(f"{at % 2},{text}" for at, text in enumerate(SENTENCES))]
    lines[9], lines[19] = lines[9].replace(",", ',"'), lines[19] + '"'
    manifest = load("table", write(tmp_path / "a.csv", "\n".join(lines)))
    assert any("line 10: a quote makes one row of the lines up to 20" in note for note in manifest.notes)


def test_a_return_inside_a_text_splits_no_row(tmp_path):
    rows = "".join(f"{at % 2}\t{text}\n" for at, text in enumerate(SENTENCES)).replace("lot 5 ", "lot 5\r")
    manifest = load("table", write(tmp_path / "a.tsv", "label\ttext\n" + rows))
    assert (sum(sizes(manifest).values()), manifest.classes) == (60, ["0", "1"])


@pytest.mark.parametrize("seed", range(40))
def test_whatever_a_csv_writer_writes_comes_back_with_its_lines(tmp_path, seed):
    draws = random.Random(seed)
    pieces = ["word", "é", " ", " ", ",", ";", "|", "\t", '"', "'", "\n", "#", "text", "1", "\\"]
    rows = [[f"c{at % 2}", "x" + "".join(draws.choices(pieces, k=draws.randint(0, 9))), str(at)] for at in range(30)]
    order, text, lines = draws.sample(range(3), 3), io.StringIO(), []
    quoting = draws.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(
        text, delimiter=draws.choice(",;\t|"), quoting=quoting, lineterminator=draws.choice(["\n", "\r\n"])
    )
    for row in [["label", "text", "n"], *rows]:
        lines.append(text.getvalue().count("\n") + 1)
        writer.writerow([row[place] for place in order])
    sheet = read_sheet(str(write(tmp_path / "a.csv", text.getvalue())), Wanted(["label", "text"]))
    assert sheet.cells("text") == [row[1].strip() for row in rows]
    assert sheet.lines.tolist() == lines[1:]


def test_gzip_and_json_lines_named_json(tmp_path):
    rows = [{"text": text, "label": at % 2} for at, text in enumerate(SENTENCES)]
    plain = write(tmp_path / "a.csv", rows)
    lines = write(tmp_path / "a.json", "".join(json.dumps(row) + "\n" for row in rows))
    for table in (plain, lines):
        packed = tmp_path / f"{table.name}.gz"
        packed.write_bytes(gzip.compress(table.read_bytes()))
        assert essence(load("table", packed)) == essence(load("table", table)) == essence(load("table", plain))
    packed.write_bytes(packed.read_bytes()[:-20])
    with pytest.raises(InputError, match="not a whole gzip file"):
        load("table", packed)


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("a.arff", "@relation r\n", "ARFF"),
        ("a.txt", "% by me\n@RELATION r\n", "ARFF"),
        ("a.txt", "__label__good it works\n", "fastText"),
        ("a.txt", "+1 1:0.5 7:1\n", "LIBSVM"),
        ("a.dta", "x", "Stata"),
        ("a.json", '[{"text": "a", "label": 1}]', "one JSON document"),
    ],
)
def test_another_format_is_refused_by_its_name(tmp_path, name, content, kind):
    with pytest.raises(InputError, match=kind):
        Started(write(tmp_path / name, content))


def test_a_column_of_vectors_and_an_array_beside_the_labels(tmp_path):
    values, label = np.random.default_rng(0).normal(size=(40, 3)).astype(np.float32), np.arange(40) % 2
    inside = Started(write(tmp_path / "a/t.parquet", {"embedding": list(values), "label": label}))
    table = write(tmp_path / "b/t.csv", {"label": label})
    np.save(tmp_path / "b/x.npy", values)
    for started, first_line in ((inside, 1), (Started(table), 2), (Started(table.parent), 2)):
        test = started.manifest.splits["test"]
        assert sorted(test.inputs.values.tolist()) == sorted(values[np.array(lines_of(test)) - first_line].tolist())
    assert inside.manifest.splits["test"].inputs.columns == ["embedding[0]", "embedding[1]", "embedding[2]"]


def test_empty_texts_are_counted(tmp_path):
    texts = ["" if at % 4 == 0 else text for at, text in enumerate(SENTENCES)]
    assert "15 texts are empty" in Started(write(tmp_path / "a.csv", {"label": [0, 1, 1] * 20, "text": texts})).comments


@pytest.mark.parametrize(("mark", "classes"), [("-", ["no", "so-so", "yes"]), ("-1", ["0", "1", "2"])])
def test_a_mark_for_no_label_is_no_class(tmp_path, mark, classes):
    table = write(tmp_path / "a.csv", {"text": SENTENCES, "label": [mark] * 3 + classes * 19})
    started = Started(table)
    assert (started.manifest.classes, started.count, started.settings.labels) == (classes, 57, {mark: None})
    assert "3 rows that are marked as unlabelled" in started.comments
    assert any(f"'{mark}' may mean 'no label'" in note for note in load("table", table).notes)


def test_minus_one_among_signs_is_a_class(tmp_path):
    table = write(tmp_path / "a.csv", {"text": SENTENCES, "label": [-1] * 4 + [0, 1] * 28})
    assert Started(table).manifest.classes == ["-1", "0", "1"]


@pytest.mark.parametrize("pair", [("A", "a"), ("250.0", "250.00")])
def test_labels_can_be_kept_apart_or_renamed(tmp_path, pair):
    table = write(tmp_path / "a.csv", {"text": SENTENCES, "label": [*pair, "z"] * 20})
    assert load("table", table, labels=dict(zip(pair, pair, strict=True))).classes == [*pair, "z"]
    assert load("table", table, labels=dict.fromkeys(pair, "one")).classes == ["one", "z"]


@pytest.mark.parametrize(
    ("cell", "number"),
    [("$1,250.50", 1250.5), ("-$3", -3), ("($3.50)", -3.5), ("1.250,5 €", 1250.5), ("$1,500", 1500), ("12.5 %", 0.125)],
)
def test_amounts_and_percentages(cell, number):
    assert number_in(cell, decimal_mark([cell])) == number


def test_two_currencies_are_not_one_quantity(tmp_path):
    with pytest.raises(InputError, match=r"price has amounts in \$ and €"):
        Started(write(tmp_path / "a.csv", {"price": ["$5", "5 €", "$7"] * 10, "label": [0, 1] * 15}))


def test_init_keeps_numbers_in_any_spelling(tmp_path):
    x = np.random.default_rng(0).normal(size=200).round(2)
    columns = {
        "change": [f"{each}".replace("-", "−") for each in x],
        "price": [f"${5000 + 100 * each:,.2f}" for each in x],
        "income": [f"{30000 + 1000 * each:,.1f}".replace(",", " ") for each in x],
        "rate": [f"{10 + each:.2f}%" for each in x],
    }
    test = Started(write(tmp_path / "a.csv", columns | {"label": [0, 1] * 100})).manifest.splits["test"]
    expected = np.sort(x[np.array(lines_of(test)) - 2])[:, None] * [1, 100, 1000, 0.01] + [0, 5000, 30000, 0.1]
    np.testing.assert_allclose(np.sort(test.inputs.values, 0), expected, rtol=1e-6)


@pytest.mark.parametrize("word", ["inf", "#NV", "(2)", ".", "<0.5"])
@pytest.mark.parametrize("every", [2, 8])
def test_stray_words_never_turn_numbers_into_categories(tmp_path, word, every):
    x = [word if at % every == 0 else f"{at / 7:.2f}" for at in range(200)]
    table = write(tmp_path / "a.csv", {"x": x, "label": [0, 0, 1, 1, 1] * 40})
    with pytest.raises(InputError, match=r"line 2: x is .* in a column of numbers.*data\.missing"):
        Started(table)
    assert load("table", table, feature_columns="*", missing=[f"x={word}"]).encoding["columns"] == {"x": None}


def test_numbers_far_from_zero_keep_their_spread(tmp_path):
    seconds = np.random.default_rng(0).uniform(0, 50, 60).round(2)
    table = write(tmp_path / "a.csv", {"time": 1.7e9 + seconds, "near": 2000 + seconds, "label": [0, 1] * 30})
    np.save(tmp_path / "x.npy", np.stack([1.7e9 + seconds, 2000 + seconds], 1))
    for manifest in (load("table", table, feature_columns="*"), load("table", table, features=tmp_path / "x.npy")):
        values = manifest.splits["train"].inputs.values
        np.testing.assert_allclose(np.diff(values[:, 0]), np.diff(values[:, 1]), atol=1e-3)
        assert len(manifest.encoding["centres"]) == 1
        assert "=17000000" in manifest.splits["train"].inputs.preview(0)


def test_compact_rows_are_the_one_hot_matrix():
    rows = OneHotRows(np.array([[2, 0.5, -1], [0, np.nan, 1]], np.float32), [3, -1, 2])
    np.testing.assert_array_equal(rows, [[0, 0, 1, 0.5, 0, 0], [1, 0, 0, np.nan, 0, 1]])
    assert rows[0].tolist() == rows.take(np.array([1, 0]))[1].tolist() == [0, 0, 1, 0.5, 0, 0]


@pytest.mark.parametrize(
    ("columns", "settings"),
    [
        ({"source": ("train", "train"), "partition": ("train", "test")}, {}),
        ({"split": ("train", "train"), "stage": ("train", "test")}, {}),
        ({"is_test": (0, 1)}, {}),
        ({"isTrain": (True, False), "is_test": (False, True)}, {}),
        ({"fold": (0, 2)}, {"splits": {0: "train", 2: "test"}}),
    ],
)
def test_a_split_of_the_tables_own_is_used(tmp_path, columns, settings):
    cells = {name: [train] * 1500 + [test] * 10 for name, (train, test) in columns.items()}
    table = write(tmp_path / "a.csv", {"text": [f"t{at}" for at in range(1510)], "label": [0, 1] * 755} | cells)
    assert lines_of(load("table", table, **settings).splits["test"]) == list(range(1502, 1512))


def test_a_column_that_may_be_a_split_is_never_passed_over_in_silence(tmp_path):
    rows = {"text": SENTENCES, "label": [0, 1] * 30}
    for column in ({"fold": [0, 1, 2] * 20}, {"use": ["train", "test", "spare"] * 20}):
        with pytest.raises(InputError, match=r"data\.splits.*data\.split_column: null"):
            load("table", write(tmp_path / "a.csv", rows | column))
    assert sizes(load("table", tmp_path / "a.csv", split_column=None))["val"]
    notes = load("table", write(tmp_path / "a.csv", rows | {"holdout": [0, 0, 1] * 20})).notes
    assert any("'holdout' may hold one" in note for note in notes)


def test_a_new_table_is_read_as_the_training_table_was(tmp_path):
    rows = "".join(f"{at}.000,5;{THINGS[at % 3]};{'fm'[at % 4 // 2]};{'ab'[at % 2]}\n" for at in range(1, 41))
    table = write(tmp_path / "a.csv", "sum;thing;sex;label\n" + rows)
    trained = load("table", table, feature_columns=["sum", "thing"], bias_column="sex")

    def read(text):
        settings = TableSettings(root=str(write(tmp_path / "new.csv", text)), bias_column="sex")
        return read_labelled(settings, trained.encoding, trained.classes, trained.bias_values, {}, finder())

    new = read("label;thing;sum;sex;split\nb.;tent;2.000;m;test\na;boat;7;d;test\na;kite;1;f;train\n")
    assert new.inputs.values.tolist() == [[2000, 0, 0, 1], [7, 0, 0, 0]]
    assert (new.labels.label.tolist(), new.labels.bias.tolist()) == ([1, 0], [1, -1])
    assert read("label;thing;sum\nb;tent;1\n").labels.bias is None
    with pytest.raises(InputError, match="line 2: label is 'c', which is no class"):
        read("label;thing;sum\nc;tent;1\n")

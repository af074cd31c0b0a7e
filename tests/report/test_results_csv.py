import csv
import io

from orbis_ray.results.rows import load_results
from orbis_ray.results.spreadsheet import csv_bytes
from orbis_ray.store.entries import Store
from tests.plans import add_search, make_record, put_record, stored_plan, stored_pool

METRICS = ["overall", "balanced", "unbiased", "aligned", "conflicting", "worst_group"]


def as_csv(store, plan):
    results = load_results(store, plan)
    return csv_bytes(results.columns, (row.values() for row in results.rows()))


def read(content):
    return list(csv.DictReader(io.StringIO(content.decode(), newline="")))


def test_columns_and_values(store):
    plan = stored_plan(store, rhos=[0.005], seeds=2, grid={"orbis.tau": [0.8]}, outcome=lambda cell, seed: 0.25)
    plan.rows[3].pool = stored_pool(store, skipped=[("a.jpg", "empty")])
    add_search(plan, cell=1)
    rows = read(as_csv(store, plan))
    start = {"variant": "relevant open", "method": "vanilla+orbis", "dataset": "pets", "rho": "0.005", "seed": "1"}
    start |= {"orbis.tau": "0.8", "orbis.lambda": "0.25", "status": "done", "error": "", "key": plan.rows[3].key}
    start |= {"select": "last", "step": "100", "open_selected": "21", "open_skipped": "1", "open_leaked": "0"}
    assert list(rows[3]) == [*start, *(f"{split}_{m}" for split in ("val", "test", "oracle_test") for m in METRICS)]
    assert rows[3].items() >= (start | {"test_conflicting": "0.25", "oracle_test_conflicting": "0.27"}).items()
    assert [rows[0][column] for column in ("variant", "orbis.lambda", "open_selected")] == ["vanilla", "", ""]


def test_what_cannot_be_computed_is_empty_and_further_metrics_follow(store):
    record = make_record(0.5)
    record.metrics = {"test_overall.rba": 0.7, "test_map": 0.6, "val_map": 0.0, "test_overall": 0.5}
    results = load_results(store, stored_plan(store, outcome=lambda cell, seed: record))
    assert results.columns[-3:] == ["val_map", "test_map", "test_overall.rba"]
    assert [results.rows()[0][name] for name in ("val_map", "test_conflicting")] == [0.0, None]


def test_status_of_rows_without_a_record(store):
    plan = stored_plan(store, {"a": "vanilla"}, [0.01], outcome=lambda cell, seed: [0.5, "NaN loss", None][seed])
    put_record(store, plan.rows[1].key, make_record(0.9))  # by a later invocation
    rows = load_results(store, plan).rows()
    assert [(row["status"], row["test_conflicting"]) for row in rows] == [("done", 0.5), *[("failed", None)] * 2]
    assert rows[1]["error"] == "NaN loss" and "missing or damaged" in rows[2]["error"]
    plan.finished = False
    assert [row["status"] for row in load_results(store, plan).rows()] == ["done", "failed", "pending"]


def test_bytes_do_not_depend_on_the_folder_or_on_timings(tmp_path):
    def content(folder, seconds):
        store = Store(str(tmp_path / folder))
        outcomes = [make_record(0.5, seconds=seconds), f"{store.root}/packs/abc is damaged"]
        return as_csv(
            store, stored_plan(store, seeds=2, outcome=lambda cell, seed: outcomes[seed], wall_seconds=seconds)
        )

    assert content("one", 1.0) == content("two", 2.0)


def test_text_stays_text_and_numbers_stay_numbers():
    values = ["=1+1", " @SUM(A1)", "+orbis", "-x", "\t=1", 'a,"b"\r\nρ', -0.5, True, [1, "é"], None]
    (row,) = read(csv_bytes([f"c{place}" for place in range(len(values))], [values]))
    expected = ["'=1+1", "' @SUM(A1)", "'+orbis", "'-x", "'\t=1", 'a,"b"\r\nρ', "-0.5", "true", '[1, "é"]', ""]
    assert list(row.values()) == expected


def test_a_signed_number_is_no_formula():
    assert csv_bytes(["label"], [["-1"], ["+2.5"], ["-1+A1"]]).split() == [b"label", b"-1", b"+2.5", b"'-1+A1"]

"""Data, the open set and --out in a bucket."""

import csv
import io
import json
import os
import subprocess
import uuid
from unittest import mock
from urllib.parse import urlsplit

import numpy as np
import pytest
from pyarrow import fs

import orbis_ray
from orbis_ray.data.images.decode import Geometry
from orbis_ray.errors import InputError
from orbis_ray.store import files
from orbis_ray.store.entries import DamagedEntry, Output, Ref, Store
from tests import readers, trees
from tests.buckets import s3_server, upload
from tests.clusters import ROOT, mock_server, slow
from tests.sweeps import brief, command_line, invoke, run

SECRET = "wJal/rXUt+nFEMI"


@pytest.fixture
def server(monkeypatch, tmp_path, disk):
    """A new bucket's location, the server's URL and its requests. Nobody may ask a metadata service."""
    name = f"bucket-{uuid.uuid4().hex}"
    with s3_server(name) as (url, requests), mock_server() as (metadata_url, asked):
        inherited = {
            k: v for k, v in os.environ.items() if not k.lower().startswith(("aws_", "orbis_", "ray_", "http"))
        }
        monkeypatch.setattr(files, "node_cache", lambda: str(tmp_path / "cache"))
        (tmp_path / "cache").mkdir()
        for variable in (*os.environ.keys() - inherited.keys(), "ORBIS_BUCKET_ACCESS"):
            monkeypatch.setenv(variable, "")
            monkeypatch.delenv(variable)
        monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata_url)
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "someone")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        yield f"s3://{name}", url, requests
        assert asked == []


def sweep_of(data, opened):
    base = {
        "dataset": "table",
        "method": "vanilla+orbis",
        "model": "mlp",
        "device": "cpu",
        "data": {"root": f"{data}/labels.csv", "size": 12},
        "open.root": opened,
        "train": {"steps": 4, "eval_every": 2},
        "encoder": {"name": "simclr", "size": 12, "steps": 2},
    }
    return {"name": "far", "base": base, "seeds": 1}


def rows(folder):
    return list(csv.DictReader(io.StringIO(files.read(f"{folder}/results.csv").decode("utf-8-sig"))))


@slow
def test_a_sweep_in_a_bucket_resumes_from_an_empty_disk(server, tmp_path):
    bucket, url, _ = server
    trees.table(tmp_path / "data")
    trees.open_folder(tmp_path / "open", 20)
    upload(tmp_path / "data", f"{bucket}/data")
    upload(tmp_path / "open", f"{bucket}/open")
    local = sweep_of(tmp_path / "data", tmp_path / "open")
    orbis_ray.run_sweep(local, out=tmp_path / "out", overrides={"seeds": 2}, in_process=True, tracking=False)
    orbis_ray.run_sweep(
        sweep_of(f"{bucket}/data", f"{bucket}/open"), out=f"{bucket}/out", in_process=True, tracking=False
    )

    def uri(folder):
        return f"{bucket.replace('://', f'://someone:{SECRET}@')}/{folder}?endpoint_override={url}"

    opened = f"open.root={uri('open')}"
    (disk := tmp_path / "empty").mkdir()
    variables = {k: v for k, v in os.environ.items() if not k.startswith("AWS_") or "METADATA" in k}
    variables |= {"HOME": str(disk), "ORBIS_CACHE": str(disk / "cache"), "PYTHONPATH": str(ROOT)}
    ended = subprocess.run(
        command_line("-", "--json", "--no-tracking", "--out", uri("out"), "--set", "seeds=2", "--set", opened),
        input=json.dumps(sweep_of(f"{bucket}/data", uri("open"))),
        capture_output=True,
        text=True,
        cwd=disk,
        env=variables,
    )
    assert ended.returncode == 0, ended.stderr
    summary = json.loads(ended.stdout)
    assert (summary["reused"], summary["trained"], summary["embedded"]) == (1, 1, 0)
    assert rows(f"{bucket}/out/far") == [
        row | {"open.root": f"{bucket}/open"} if "open.root" in row else row for row in rows(tmp_path / "out/far")
    ]
    texts = [file.location for file in files.walk(f"{bucket}/out") if "." in file.location.rpartition("/")[2]]
    written = b"".join(files.threaded_map(files.read, texts)) + (ended.stdout + ended.stderr).encode()
    assert b"nFEMI" not in written and b"someone" not in written


def test_the_other_verbs_work_on_a_bucket(server, tmp_path):
    out = f"{server[0]}/out"
    for overrides in (["train.steps=1"], []):
        run(brief({"train.steps": 2}), out, *overrides)
    files.delete(f"{out}/sweep")
    invoke("report", "--out", out)
    assert "(recorded: " in invoke("export", "sweep", "--out", out, "--to", tmp_path / "model")
    invoke("gc", "--keep-last", "1", "--delete", "--out", out)
    assert files.children(f"{out}/store/trials") == [row["key"] for row in rows(f"{out}/sweep")]


def test_many_entries_cost_a_listing_once_their_markers_are_cached(server):
    bucket, _, requests = server
    refs = [Ref("trials", f"{number:03}") for number in range(40)]
    for ref in refs:
        Store(bucket).put(ref, {}, Output({"key": ref.key}, {"weights": b"1234"}))
    assert len(requests) <= 1 + 2 * len(refs)
    for most_requests in (2 * len(refs) + 8, 16):
        requests.clear()
        store = Store(bucket)
        assert [store[ref].meta["key"] for ref in refs * 2] == [ref.key for ref in refs * 2]
        assert len(requests) <= most_requests


def test_what_changes_after_the_listing_is_noticed(server):
    bucket, *_ = server
    store, refs = Store(bucket), [Ref("things", str(number)) for number in range(7)]
    for ref in refs[:6]:
        store.put(ref, {}, Output(files={"array": np.arange(3)}))
    assert [bool(store.get(ref)) for ref in refs] == [True] * 6 + [False]
    Store(bucket).put(refs[6], {}, Output(files={"array": np.arange(4)}))
    assert store[refs[6]].mapped("array").tolist() == [0, 1, 2, 3]
    files.write(store[refs[0]].location("array"), bytes(store[refs[0]].sizes["array"]))
    with pytest.raises(DamagedEntry):
        store[refs[0]].array("array")
    store.refresh()
    assert store.get(refs[0]) is None


def test_an_image_is_fetched_once_per_node(server, tmp_path):
    bucket, _, requests = server
    upload(trees.open_folder(tmp_path / "open", 6), f"{bucket}/open")
    images, expected = readers.open_set(f"{bucket}/open"), readers.open_set(tmp_path / "open").pixels(Geometry(16))
    requests.clear()
    for _ in range(2):
        np.testing.assert_array_equal(images.pixels(Geometry(16)), expected)
    assert [method for method, _ in requests].count("GET") == 6
    next(path for path in (tmp_path / "cache").rglob("*") if path.is_file()).write_bytes(b"damaged")
    np.testing.assert_array_equal(images.pixels(Geometry(16)), expected)


def test_without_credentials_no_metadata_service_is_asked(server, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert files.children(f"{server[0]}/nothing") == []


def test_bad_locations_are_named_without_their_secrets(server):
    with pytest.raises(InputError, match=r"--out: cannot write to s3://absent/out") as refusal:
        Store(f"s3://someone:{SECRET}@absent/out").create()
    assert "nFEMI" not in str(refusal.value)
    with pytest.raises(InputError, match=r"cannot open s3://other: .* Did you mean 'endpoint_override'"):
        Store("s3://other/out?endpoint_overide=http://127.0.0.1:1").create()


@pytest.mark.parametrize(
    ("uri", "path"),
    [
        ("abfs://one@account.dfs.core.windows.net/runs/a b%20", "one/runs/a b%20"),
        ("abfss://two@account.dfs.core.windows.net/runs?credential_kind=anonymous", "two/runs"),
        ("abfs://account.blob.core.windows.net/three/runs", "three/runs"),
        ("gs://anonymous@four/runs", "four/runs"),
    ],
)
def test_a_location_has_the_path_that_pyarrow_reads_in_it(monkeypatch, uri, path):
    monkeypatch.setenv("ORBIS_BUCKET_ACCESS", "")
    assert files._split(files.absolute(uri))[1] == path


def test_a_file_system_whose_paths_leave_out_the_host_is_written_and_listed(monkeypatch, tmp_path):
    """HDFS is one. It needs Java and a server, so this disk stands in for it."""
    as_hdfs = mock.Mock(from_uri=lambda uri: (fs.LocalFileSystem(), urlsplit(uri).path))
    monkeypatch.setattr("orbis_ray.store.buckets.fs.FileSystem", as_hdfs)
    folder = files.absolute(f"hdfs://namenode:8020{tmp_path}")
    files.write(f"{folder}/a", b"content")
    assert (tmp_path / "a").read_bytes() == b"content"
    assert [file.location for file in files.walk(folder)] == [f"{folder}/a"]


def test_the_region_in_the_environment_is_used_without_an_endpoint(monkeypatch):
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "ORBIS_BUCKET_ACCESS"):
        monkeypatch.setenv(name, "")
    monkeypatch.setenv("AWS_REGION", "eu-north-1")
    monkeypatch.setattr("orbis_ray.store.buckets.fs", arrow := mock.Mock())
    files._split(f"s3://{uuid.uuid4().hex}/runs")
    assert arrow.S3FileSystem.call_args.kwargs["region"] == "eu-north-1"
    assert not arrow.resolve_s3_region.called

"""Open sets as tar and Parquet shards, and how often their bytes are read."""

import io
import os
import tarfile
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from orbis_ray.errors import InputError
from orbis_ray.store import files
from tests import readers, trees
from tests.buckets import s3_server, upload
from tests.openset.test_open_set_stages import network, pool_of, sweep  # noqa: F401
from tests.sweeps import run


def write_tar(path, images):
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w") as tar:
        for image in images:
            for name, content in ((image.name, image.read_bytes()), (f"{image.stem}.txt", b"a caption")):
                member = tarfile.TarInfo(f"./{name}")
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    return path


def test_an_image_is_the_same_in_a_shard_or_as_a_file(sweep, tmp_path):  # noqa: F811
    images, shards = sorted((tmp_path / "open").iterdir()), tmp_path / "shards"
    write_tar(shards / "0.tar", images[:15])
    pq.write_table(pa.table({"url": ["metadata alone"]}), shards / "0.parquet")
    cells = [{"bytes": image.read_bytes(), "path": image.name} for image in images[15:39]]
    pq.write_table(pa.table({"image": [*cells, None]}), shards / "1.parquet", row_group_size=7)
    (shards / "loose.png").write_bytes(images[39].read_bytes())

    from_shards = run(sweep, tmp_path / "out", f"open.root={shards}", "orbis.top_k=30")
    assert (pool_of(from_shards).selected, pool_of(from_shards).skipped) == (30, 1)
    from_files = run(sweep, tmp_path / "out", "orbis.top_k=30")
    assert (from_files.counts.reused, from_files.counts.embedded) == (1, 0)
    in_tar = readers.open_set(shards / "0.tar")
    assert in_tar.name(3) == f"{shards}/0.tar/{images[3].name}"
    assert in_tar.open(3).tobytes() == readers.open_set(tmp_path / "open").open(3).tobytes()


def test_an_open_file_is_read_once_and_again_only_if_it_is_selected(sweep, tmp_path, monkeypatch):  # noqa: F811
    reads, read = Counter(), files.read
    monkeypatch.setattr(files, "read", lambda location, most=None: reads.update([location]) or read(location, most))
    run(sweep, tmp_path / "out", "orbis.top_k=3")
    counts = [reads[str(path)] for path in (tmp_path / "open").iterdir()]
    assert counts.count(1) == 37


def test_a_cut_or_compressed_shard_is_refused_with_the_cause(sweep, tmp_path):  # noqa: F811
    shard = write_tar(tmp_path / "shards/0.tar", sorted((tmp_path / "open").iterdir()))
    shard.write_bytes(shard.read_bytes()[:1000])
    with pytest.raises(InputError, match=r"0\.tar is not a whole, uncompressed tar"):
        run(sweep, tmp_path / "out", f"open.root={shard.parent}")
    shard.rename(shard.with_suffix(".tar.gz"))
    with pytest.raises(InputError, match=r"0\.tar\.gz is compressed"):
        readers.open_set(shard.parent)


def test_shards_in_a_bucket_give_the_same_trial(sweep, tmp_path, monkeypatch):  # noqa: F811
    images = sorted((tmp_path / "open").iterdir())
    write_tar(tmp_path / "shards/0.tar", images[:20])
    pq.write_table(pa.table({"png": [image.read_bytes() for image in images[20:]]}), tmp_path / "shards/1.parquet")
    monkeypatch.setattr(files, "node_cache", lambda: str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setattr(os, "environ", os.environ.copy())  # access to a bucket is remembered there
    with s3_server("shards") as (url, _):
        root = files.absolute(f"s3://key:secret@shards/open?endpoint_override={url}&region=us-east-1")
        upload(tmp_path / "shards", root)
        assert run(sweep, tmp_path / "out", f"open.root={root}", "orbis.top_k=30").counts.trained == 1
    assert run(sweep, tmp_path / "out", "orbis.top_k=30").counts.reused == 1


@pytest.mark.parametrize("fault", ["cut between members", "cut in a header", "damaged header", "two tars in one"])
def test_a_shard_never_loses_its_later_images_in_silence(tmp_path, fault):
    shard = write_tar(tmp_path / "0.tar", sorted(trees.open_folder(tmp_path / "open", 4).iterdir()))
    assert len(readers.open_set(shard)) == 4
    with tarfile.open(shard) as tar:
        whole, header = shard.read_bytes(), tar.getmembers()[4].offset
    faulty = {
        "cut between members": whole[:header],
        "cut in a header": whole[: header + 100],
        "damaged header": whole[:header] + b"?" + whole[header + 1 :],
        "two tars in one": whole + whole,
    }
    shard.write_bytes(faulty[fault])
    with pytest.raises(InputError, match=r"0\.tar is not a whole, uncompressed tar file \(it breaks off after"):
        readers.open_set(shard)

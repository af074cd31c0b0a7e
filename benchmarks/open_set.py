"""How embedding and selection scale with the open set, and how near they come to the bare network's speed.

    python benchmarks/open_set.py --sizes 100000 1000000 --peer 100000 --photos ~/photos

Each size is one `orbis-ray select` into an empty store, timed from start to end: listing, content digests, Ray's start,
embedding with a small CNN, the search for duplicates, scores and selection. The images are 32 px JPEGs, generated once
into --folder (4 GB for a million). The peer only embeds, with `ray.data.read_images` and the same network.
With --tar, the same images lie in WebDataset shards of 10,000, and the peer reads them with `ray.data.read_webdataset`.
"""

import argparse
import contextlib
import io
import logging
import multiprocessing
import os
import resource
import sys
import tarfile
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.timing import quiet_ray
from orbis_ray.cli.parts.selecting import select_open_images
from orbis_ray.models.backbone import BACKBONES
from orbis_ray.models.statistics import STATISTICS
from orbis_ray.runner import Invocation, Options
from orbis_ray.store import files

SIDE = 32
PER_FOLDER = 1000
FOLDERS_PER_SHARD = 10
QUALITY = 90
BATCH = 256
ROUNDS = 3


def apart(function: Any, *arguments: Any) -> Any:
    """In a new process, so that no measurement inherits another's imports or memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def write_patches(folder: Path, photos: list[np.ndarray]) -> None:
    """Tinted patches of photographs. The folder gets its name once it is whole."""
    rng, partial = np.random.default_rng(int(folder.name)), folder.with_suffix(".partial")
    partial.mkdir(parents=True, exist_ok=True)
    for number, (down, across, *tint) in enumerate(rng.random((PER_FOLDER, 5), np.float32)):
        photo = photos[number % len(photos)]
        top, left = int(down * (photo.shape[0] - SIDE)), int(across * (photo.shape[1] - SIDE))
        patch = photo[top : top + SIDE, left : left + SIDE] * (0.5 + np.array(tint) / 2)
        with open(f"{partial}/{number}.jpg", "wb", buffering=0) as file:
            file.write(Image.fromarray(patch.astype(np.uint8)).tobytes("jpeg", "RGB", QUALITY))
    partial.rename(folder)


def generate(root: Path, sizes: list[int]) -> None:
    """`root/<size>` links to as many folders of images as that size takes."""
    from sklearn.datasets import load_sample_images

    originals = [Image.fromarray(photo) for photo in load_sample_images().images]
    photos = [np.asarray(photo.reduce(factor)) for photo in originals for factor in (2, 3, 4)]
    folders = [root / "images" / str(number) for number in range(max(sizes) // PER_FOLDER)]
    absent = [folder for folder in folders if not folder.exists()]
    with ProcessPoolExecutor() as pool:
        list(pool.map(write_patches, absent, [photos] * len(absent)))
    for size in sizes:
        (root / str(size)).mkdir(exist_ok=True)
        for folder in folders[: size // PER_FOLDER]:
            if not (link := root / str(size) / folder.name).exists():
                link.symlink_to(folder)


def write_shard(shard: Path, folders: list[Path]) -> None:
    """The images of some folders as a tar file, which gets its name once it is whole."""
    with tarfile.open(partial := shard.with_suffix(".partial"), "w", format=tarfile.USTAR_FORMAT) as tar:
        for folder in folders:
            for name in os.listdir(folder):
                member, content = tarfile.TarInfo(f"{folder.name}-{name}"), files.read(f"{folder}/{name}")
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    partial.rename(shard)


def write_shards(images: Path, shards: Path) -> None:
    """The images of one size as tar files."""
    shards.mkdir(parents=True, exist_ok=True)
    folders = sorted(images.iterdir())
    starts = range(0, len(folders), FOLDERS_PER_SHARD)
    parts = {shards / f"{start:06}.tar": folders[start : start + FOLDERS_PER_SHARD] for start in starts}
    absent = [shard for shard in parts if not shard.exists()]
    with ProcessPoolExecutor() as pool:
        list(pool.map(write_shard, absent, map(parts.get, absent)))


def small_cnn() -> Any:
    import torch

    torch.manual_seed(0)
    return BACKBONES["cnn"](BACKBONES["cnn"].Settings()).build(SIDE)


def write_weights(path: Path) -> None:
    from safetensors.torch import save_file

    save_file(small_cnn().state_dict(), path)


def select(images: Path, weights: Path) -> tuple[float, int, int]:
    """The seconds taken, the images selected, and the driver's peak memory in bytes."""
    began = time.perf_counter()
    encoder = {"name": str(weights), "model": "cnn", "size": SIDE}
    sweep = {"base": {"method": "vanilla+orbis", "device": "cpu", "open.root": str(images), "encoder": encoder}}
    with tempfile.TemporaryDirectory(dir=images.parent) as out:
        with Invocation.open(sweep, (), Options(out, "local")) as invocation:
            [(_, _, pool)] = select_open_images(invocation, lambda status: None).pools
        seconds = time.perf_counter() - began
    return seconds, pool.selected, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def read_and_embed(images: Path, weights: Path, is_tar: bool) -> float:
    class Embed:
        def __init__(self) -> None:
            from safetensors.torch import load_file

            from orbis_ray.models.networks import FeatureExtractor

            body = BACKBONES["cnn"](BACKBONES["cnn"].Settings()).build(SIDE)
            body.load_state_dict(load_file(weights))
            self.network = FeatureExtractor(body, SIDE, STATISTICS["imagenet"], "fp32").eval()

        def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
            import torch

            images = np.stack(batch["jpg"]) if is_tar else batch["image"]
            with torch.inference_mode():
                return {"vector": self.network(torch.tensor(images).permute(0, 3, 1, 2) / 255).numpy()}

    began = time.perf_counter()
    with tempfile.TemporaryDirectory() as home, contextlib.ExitStack() as stack:
        os.environ.update(quiet_ray(Path(home)), RAY_DATA_DISABLE_PROGRESS_BARS="1")
        import ray.data

        # A stock Ray, since the small object store that serves a sweep would hold the readers back.
        stack.enter_context(ray.init("local", include_dashboard=False, logging_level="CRITICAL", log_to_driver=False))
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        paths = [str(link.resolve()) for link in images.iterdir()]
        rows = ray.data.read_webdataset(paths) if is_tar else ray.data.read_images(paths, mode="RGB")
        # The actors reserve no CPU, which leaves every core to the readers whenever they can use it.
        pool = ray.data.ActorPoolStrategy(size=max(1, len(os.sched_getaffinity(0)) // 2))
        vectors = rows.map_batches(Embed, batch_size=BATCH, compute=pool, num_cpus=0)
        assert sum(len(batch["vector"]) for batch in vectors.iter_batches(batch_size=None)) == int(images.name)
    return time.perf_counter() - began


def resnet_rates(photos: Path, most: int) -> tuple[float, float]:
    """Images per CPU second on one thread: of a worker, from files to the store, and of the network alone."""
    import torch

    from orbis_ray.data.images.decode import Geometry
    from orbis_ray.data.images.listing import ImageLister
    from orbis_ray.embedding.encoder import Encoder
    from orbis_ray.embedding.scan import EmbeddingTable, ScanStage
    from orbis_ray.execution.jobs import perform
    from orbis_ray.models.hardware import Hardware
    from orbis_ray.models.weights import PretrainedWeights
    from orbis_ray.store.digest_cache import DigestCache
    from orbis_ray.store.entries import Store

    def seconds_for(stage: Any) -> float:
        began = time.process_time()
        list(perform(store, [[stage]], 1, lambda stage, share: None, raises=True))
        return time.process_time() - began

    with tempfile.TemporaryDirectory() as out:
        store, backbone = Store(out), BACKBONES["resnet18"](BACKBONES["resnet18"].Settings())
        images = ImageLister(DigestCache(store, save=False)).folder(str(photos))
        seconds_for(weights := PretrainedWeights(backbone, 224))
        table = EmbeddingTable(encoder := Encoder(weights, Hardware("cpu", "fp32"), Geometry(224)))
        seconds_for(ScanStage(table, images.take(np.arange(1))))  # loads the network
        network = backbone.pretrained(224)[0].eval().to(memory_format=torch.channels_last)
        batch = torch.rand(encoder.batch_size, 3, 224, 224).contiguous(memory_format=torch.channels_last)
        batches = min(most, len(images)) // ROUNDS // len(batch)
        ours = bare = 0.0
        for rows in np.arange(ROUNDS * batches * len(batch)).reshape(ROUNDS, -1):  # in turns, as machines drift
            ours += seconds_for(ScanStage(table, images.take(rows)))
            with torch.inference_mode():
                network(batch)
                began = time.process_time()
                for _ in range(batches):
                    network(batch)
                bare += time.process_time() - began
    count = ROUNDS * batches * len(batch)
    return count / ours, count / bare


def thousands(text: str) -> int:
    if int(text) < 0 or int(text) % PER_FOLDER:
        raise argparse.ArgumentTypeError(f"{text} is not a multiple of {PER_FOLDER}")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", type=thousands, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument("--peer", type=thousands, default=100_000, help="images for the peer; 0 skips it")
    parser.add_argument("--tar", action="store_true", help="read WebDataset shards, and not loose files")
    parser.add_argument("--folder", type=Path, default=Path("runs/benchmark-images"))
    parser.add_argument("--photos", type=Path, help="a folder of at least 48 real photographs, for ResNet-18")
    parser.add_argument("--most-photos", type=int, default=480)
    parser.add_argument("--prepare", action="store_true", help="only generate the images or shards")
    arguments = parser.parse_args()
    root, peer = arguments.folder.absolute(), arguments.peer
    sizes, weights = sorted({*arguments.sizes, peer} - {0}), root / "cnn.safetensors"
    if sizes:
        apart(generate, root, sizes)
        apart(write_weights, weights)
    if arguments.tar:
        for size in sizes:
            apart(write_shards, root / str(size), root / "shards" / str(size))
        root /= "shards"
    if arguments.prepare:
        return
    if sizes:
        print(f"{len(os.sched_getaffinity(0))} cores\n   images  selected  seconds  images/s  driver's peak MB")
    taken = {}
    for size in sizes:
        taken[size], selected, memory = apart(select, root / str(size), weights)
        print(
            f"{size:9,} {selected:9,} {taken[size]:8.1f} {size / taken[size]:9,.0f} {memory / 1e6:17,.0f}", flush=True
        )
    if peer:
        seconds = apart(read_and_embed, root / str(peer), weights, arguments.tar)
        reader = "read_webdataset" if arguments.tar else "read_images"
        print(f"ray.data.{reader}, {peer:,} images: {seconds:.1f} s, {peer / seconds:,.0f} images/s")
        print(f"orbis_ray on the same images: {seconds / taken[peer]:.2f} times that rate", flush=True)
    if arguments.photos:
        ours, bare = apart(resnet_rates, arguments.photos.absolute(), arguments.most_photos)
        print(f"ResNet-18 at 224 px, one thread: {ours:.1f} images/s, {ours / bare:.0%} of the bare {bare:.1f}")


if __name__ == "__main__":
    main()

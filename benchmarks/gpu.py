"""Steps per second of lff+orbis with ResNet-18 on bFFHQ-shaped data, beside a stock loop: `python -m benchmarks.gpu`.

It needs no Ray or MLflow. The stock loop has mixed precision, fused Adam, pinned memory and DataLoader workers. The
images are generated, so this compares speed only.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from benchmarks.inputs import write_images
from benchmarks.peers.feeds import UsualFeed
from benchmarks.peers.recipe import Learner, Recipe, descend
from orbis_ray.data.images.decode import Geometry
from orbis_ray.data.images.listing import ImageLister
from orbis_ray.data.manifest import Labels, Manifest, Split
from orbis_ray.execution.hardware import hardware_chooser
from orbis_ray.spec.resolve import Resolver
from orbis_ray.store.digest_cache import DigestCache
from orbis_ray.store.entries import Store
from orbis_ray.training.inputs import TrialData
from orbis_ray.training.shared import Shared
from orbis_ray.training.stage import TrainStage


def our_step(folder: Path, labels: np.ndarray, recipe: Recipe, device: str) -> Callable[[], None]:
    store = Store(str(folder / "out"))
    split = Split(ImageLister(DigestCache(store, save=False)).folder(str(folder)), Labels(labels))
    data = TrialData(
        Manifest(["a", "b"], {"train": split, "test": split.take(np.arange(2))}, "overall"), Geometry(recipe.size)
    )
    settings = {"dataset": "bffhq", "method": "lff+orbis", "orbis.pool": "none", "select": "last", "device": device}
    settings |= {"data.size": recipe.size, "train.batch_size": recipe.batch_size, "train.augment": "resized_crop"}
    stage, shared = TrainStage(Resolver(hardware_chooser()).from_settings(settings).spec, data), Shared()
    for need in stage.needs:
        store.put(need.ref, need.key_inputs, need.run(store, lambda stage, share: None))
    trial = stage.start(store, shared)

    def step() -> None:
        trial.advance()
        shared.end_step()

    return step


def stock_step(paths: list[str], labels: np.ndarray, recipe: Recipe, device: str) -> Callable[[], None]:
    workers = max(1, min(8, (os.cpu_count() or 2) // 2))  # for each of the two loaders
    loader = {"num_workers": workers, "persistent_workers": True, "pin_memory": device == "cuda"}
    feed = UsualFeed(recipe, {"train": (paths, labels.tolist())}, [], **loader)
    learner = Learner(recipe, feed.labels.to(device), 0.01, fused=True, pretrained=False)
    batches, view_pairs = feed.batches(), feed.view_pairs()
    torch.backends.cudnn.benchmark = True

    def step() -> None:
        tensors = [tensor.to(device, non_blocking=True) for tensor in (*next(batches), next(view_pairs))]
        with torch.autocast(device, torch.bfloat16):
            loss = learner.loss(*tensors, None)
        descend(learner.optimizer, loss)

    return step


def steps_per_second(step: Callable[[], None], steps: int, device: str) -> float:
    for count in (steps // 4 + 1, steps):  # the first round warms up
        began = time.perf_counter()
        for _ in range(count):
            step()
        getattr(torch, device).synchronize()
    return steps / (time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    for name, default in (("images", 8192), ("size", 224), ("batch-size", 64), ("steps", 200)):
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    recipe, labels = (
        Recipe("resnet18", given.size, 0, given.batch_size, 1e-4, 0, photos=True),
        np.arange(given.images) % 2,
    )
    with tempfile.TemporaryDirectory() as folder:
        paths = write_images(Path(folder), given.images, given.size)
        ours = steps_per_second(our_step(Path(folder), labels, recipe, given.device), given.steps, given.device)
        stock = steps_per_second(stock_step(paths, labels, recipe, given.device), given.steps, given.device)
    name = torch.cuda.get_device_name() if given.device == "cuda" else "CPU"
    print(f"{name}: orbis_ray {ours:.1f} steps/s, stock loop {stock:.1f} steps/s, {ours / stock:.1f}×")


if __name__ == "__main__":
    main()

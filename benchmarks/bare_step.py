"""A ResNet-18 step in a sweep, beside the bare forward pass, backward pass and update on one fixed batch.

Both keep every core busy with one single-threaded training, in fp32, and both count their first step.
"""

import multiprocessing
import statistics
import time
from pathlib import Path

from benchmarks.inputs import write_images, write_table
from benchmarks.timing import timed_sweep
from orbis_ray.execution.hardware import local_cpus
from orbis_ray.results.rows import load_results
from orbis_ray.store.entries import Store
from orbis_ray.store.plans import load_plan

_SHAPES = ((64, 32, 24), (224, 16, 5))
"""The side of an image, the batch size and the steps."""
_SPLITS = ["train"] * 128 + ["test"] * 4


def _bare_seconds(size: int, batch_size: int, steps: int) -> float:
    import timm
    import torch

    torch.set_num_threads(1)
    network = timm.create_model("resnet18", num_classes=2).to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    images = torch.rand(batch_size, 3, size, size).contiguous(memory_format=torch.channels_last)
    labels, began = torch.arange(batch_size) % 2, time.perf_counter()
    for _ in range(steps):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(images), labels).backward()
        optimizer.step()
    return time.perf_counter() - began


def bare_step(folder: Path) -> None:
    print("\nA step of vanilla with ResNet-18, with its batch drawn, cropped and mirrored", flush=True)
    paths, cores = write_images(folder, len(_SPLITS), 224), int(local_cpus())
    data = write_table(folder / "images.csv", ((path, row % 2, _SPLITS[row]) for row, path in enumerate(paths)))
    for size, batch_size, steps in _SHAPES:
        base = data | {"data.size": size, "model": "resnet18", "init": "scratch"}
        base |= {"precision": "fp32", "device": "cpu", "resources.cpus": 1}
        base["train"] = {"steps": steps, "batch_size": batch_size, "eval_every": steps}
        summary = timed_sweep({"base": base, "seeds": cores}, out := folder / f"out{size}")[1]
        store = Store(str(out))
        records = load_results(store, load_plan(store, summary["name"], summary["invocation"])).records
        ours = statistics.mean(record.seconds for record in records.values())
        with multiprocessing.get_context("spawn").Pool(cores) as pool:
            bare = statistics.mean(pool.starmap(_bare_seconds, [(size, batch_size, steps)] * cores, 1))
        print(f"  {size} px, batch {batch_size}: {ours / steps:.2f} s, {ours / bare:.2f}× the bare step", flush=True)

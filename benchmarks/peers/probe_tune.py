"""A grid of linear probes on BAR, written directly on Ray Tune and MLflow: `probe_tune.py JOB_AS_JSON OUT`.

It is careful: features are computed once and shared through the object store, actors are reused, and Adam is fused.
The last line printed lists each trial's rate and its class-balanced test accuracy at the last step.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import torch.nn.functional as F
from ray import tune

from benchmarks.peers.feeds import decoded
from benchmarks.peers.grid import run_grid

Split = tuple[np.ndarray, np.ndarray]
"""Features and labels."""


@torch.inference_mode()
def features(job: dict[str, Any]) -> dict[str, Split]:
    options = {"img_size": job["size"]} if job["model"].startswith("vit") else {}
    network = timm.create_model(job["model"], pretrained=True, num_classes=0, **options).eval()
    mean, deviation = (torch.tensor(network.pretrained_cfg[name]).view(3, 1, 1) for name in ("mean", "std"))
    splits = {}
    for split in ("train", "test"):
        paths = sorted(Path(job["bar"], split).glob("*.jpg"))
        batches = torch.from_numpy(decoded(list(map(str, paths)), job["size"])).split(64)
        vectors = torch.cat([network((batch / 255 - mean) / deviation) for batch in batches])
        splits[split] = vectors.numpy(), np.unique([p.stem.rpartition("_")[0] for p in paths], return_inverse=True)[1]
    return splits


def trial(config: dict[str, Any], job: dict[str, Any], splits: dict[str, Split]) -> None:
    torch.manual_seed(config["seed"])
    (x, y), (test_x, test_y) = ([torch.tensor(array) for array in splits[split]] for split in ("train", "test"))
    head = torch.nn.Linear(x.shape[1], int(y.max()) + 1)
    optimizer = torch.optim.Adam(head.parameters(), config["lr"], fused=True)
    for step, rows in enumerate(torch.randint(len(x), (job["steps"], job["batch_size"])), 1):
        loss = F.cross_entropy(head(x[rows]), y[rows])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % (job["steps"] // job["evaluations"]) == 0:
            with torch.no_grad():
                right = torch.bincount(test_y, (head(test_x).argmax(1) == test_y).float()) / torch.bincount(test_y)
            tune.report({"test_balanced": right.mean().item(), "loss": loss.item()})


def main(job_text: str, out: str) -> None:
    job = json.loads(job_text)
    splits = features(job)
    grid = {"lr": job["rates"], "seed": list(range(job["seeds"]))}
    results = run_grid(tune.with_parameters(trial, job=job, splits=splits), grid, out, reuse_actors=True)
    print(json.dumps([(result.config["lr"], result.metrics["test_balanced"]) for result in results]))


if __name__ == "__main__":
    main(*sys.argv[1:])

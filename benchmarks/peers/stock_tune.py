"""A sweep written directly on Ray Tune and MLflow: `python -m benchmarks.peers.stock_tune usual|careful JOB.json OUT`.

usual    a DataLoader with per-image transforms, and Tune's defaults
careful  images decoded once, kornia on batches, fused Adam and reused actors

Both embed the open set once, in the driver, and train BiasEnsemble's voters in each trial, as its authors' code does.
The last line printed lists each trial's test accuracy at its last step, and its seconds.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from ray import tune

from benchmarks.peers.feeds import CarefulFeed, Listing, UsualFeed, decoded
from benchmarks.peers.grid import run_grid
from benchmarks.peers.recipe import Network, Recipe, train


@torch.no_grad()
def open_set_scores(recipe: Recipe, listing: Listing, size: int) -> np.ndarray:
    encoder, labels = Network(recipe, 1).eval(), torch.tensor(listing["train"][1])
    vectors = {
        split: torch.cat(
            [encoder.features(x / 255) for x in torch.from_numpy(decoded(listing[split][0], size)).split(32)]
        )
        for split in ("train", "open")
    }
    centroids = torch.stack([vectors["train"][labels == label].mean(0) for label in labels.unique()])
    return (F.normalize(vectors["open"]) @ F.normalize(centroids).T).amax(1).numpy()


def trial(config: dict[str, Any], recipe: Recipe, listing: Listing, scores: np.ndarray, pixels: Any) -> None:
    torch.manual_seed(config["seed"])
    selected = np.flatnonzero(scores >= config["tau"])
    if pixels:
        train(recipe, CarefulFeed(recipe, listing, pixels, selected), config["lambda"], True, tune.report)
    else:
        feed = UsualFeed(recipe, listing, [listing["open"][0][row] for row in selected])
        train(recipe, feed, config["lambda"], False, tune.report)


def main(style: str, job_file: str, out: str) -> None:
    job = json.loads(Path(job_file).read_text())
    recipe, listing, careful = Recipe(**job["recipe"]), job["listing"], style == "careful"
    scores = open_set_scores(recipe, listing, job["encoder_size"]) if "open" in listing else np.zeros(0)
    pixels = {split: decoded(paths, recipe.size) for split, (paths, _) in listing.items()} if careful else None
    trainable = tune.with_parameters(trial, recipe=recipe, listing=listing, scores=scores, pixels=pixels)
    results = run_grid(trainable, job["grid"], out, reuse_actors=careful)
    print(json.dumps([(result.metrics["test_overall"], result.metrics["time_total_s"]) for result in results]))


if __name__ == "__main__":
    main(*sys.argv[1:])

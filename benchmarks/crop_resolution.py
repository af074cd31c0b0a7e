"""What is lost by cutting contrastive crops from the packed square, and not from the photograph.

    python benchmarks/crop_resolution.py BAR_FOLDER

SimCLR trains the `cnn` at 32 px on BAR's training images, with the default `encoder.*` settings. A logistic regression
on its features is then scored by five-fold cross-validation. The two runs of a seed differ only in the crops' source.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

sys.path.insert(0, str(Path(__file__).parents[1]))

from orbis_ray.data.images.decode import Geometry, decode
from orbis_ray.data.images.views import ViewSettings, random_views
from orbis_ray.models.backbones.cnn import Cnn, CnnSettings
from orbis_ray.models.networks import FeatureExtractor, projection_head
from orbis_ray.models.statistics import STATISTICS
from orbis_ray.training.contrastive import nt_xent

SIDE, DETAILED_SIDE = 32, 128
"""The smallest crop of a square of DETAILED_SIDE still has about SIDE pixels a side."""
STEPS, BATCH, SEEDS = 200, 128, 4


def crop(square: Image.Image, rng: np.random.Generator) -> np.ndarray:
    """uint8 [3, SIDE, SIDE], drawn as `data.views` draws it."""
    area = rng.uniform(ViewSettings().min_area, 1)
    aspect = np.exp(rng.uniform(-1, 1) * min(np.log(4 / 3), -np.log(area)))
    extent = np.sqrt([area * aspect, area / aspect])
    start = rng.random(2) * (1 - extent)
    box = np.concatenate([start, start + extent]).clip(0, 1) * square.width
    return np.asarray(square.resize((SIDE, SIDE), Image.Resampling.BILINEAR, tuple(box))).transpose(2, 0, 1)


def pretrained(squares: list[Image.Image], seed: int) -> FeatureExtractor:
    """The encoder that SimCLR learns from crops of these squares."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    encoder = FeatureExtractor(Cnn(CnnSettings()).build(SIDE), SIDE, STATISTICS["imagenet"], "fp32")
    network = torch.nn.Sequential(encoder, projection_head(encoder.width))
    optimizer = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, STEPS, pct_start=0.1, cycle_momentum=False)
    for _ in range(STEPS):
        rows = np.tile(rng.choice(len(squares), BATCH, replace=False), 2)
        crops = torch.from_numpy(np.array([crop(squares[row], rng) for row in rows])).contiguous()
        optimizer.zero_grad()
        nt_xent(network(random_views(crops, ViewSettings(min_area=1), rng)), 0.1).backward()
        optimizer.step()
        schedule.step()
    return encoder.eval()


def main(root: str) -> None:
    paths = sorted(Path(root, "train").glob("*.jpg"))
    labels = [path.name.partition("_")[0] for path in paths]
    pictures = (decode(path.read_bytes(), detail=DETAILED_SIDE) for path in paths)
    packed = [[Geometry(side).apply(picture) for side in (SIDE, DETAILED_SIDE)] for picture in pictures]
    whole = torch.from_numpy(np.array([small for small, _ in packed])) / 255
    for pixels in zip(*packed, strict=True):
        squares, scores = [Image.fromarray(each.transpose(1, 2, 0)) for each in pixels], []
        for seed in range(SEEDS):
            features = pretrained(squares, seed)(whole).detach().numpy()
            probe = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=1000))
            scores.append(100 * cross_val_score(probe, features, labels).mean())
        print(
            f"crops from {squares[0].width} px: {np.mean(scores):.1f} ± {np.std(scores, ddof=1):.1f}",
            np.round(scores, 1),
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1])

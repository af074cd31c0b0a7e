"""LfF, BiasEnsemble and ORBIS in plain PyTorch, as a researcher would write them. Nothing here imports orbis_ray."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

Q, EMA, KAPPA = 0.7, 0.7, 0.1
IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


@dataclass(frozen=True)
class Recipe:
    model: str
    size: int
    steps: int
    batch_size: int
    lr: float
    eval_every: int
    photos: bool
    """Photographs are cropped, mirrored and blurred; digits are not."""
    voter_steps: int = 0
    voter_threshold: float = 0.99


class Feed(Protocol):
    """Where a peer's images come from. All are floats in [0, 1]."""

    labels: Tensor

    def batches(self) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Augmented images, labels and rows, without end."""

    def view_pairs(self) -> Iterator[Tensor]:
        """[2B, 3, S, S] from the training and the selected open images, without end."""

    def whole(self, split: str) -> Iterator[tuple[Tensor, Tensor]]: ...


class Network(nn.Module):
    def __init__(self, recipe: Recipe, classes: int, pretrained: bool = True) -> None:
        super().__init__()
        if recipe.model == "mlp":
            sizes = (3 * recipe.size**2, 100, 100, 16)
            layers = [layer for at in range(3) for layer in (nn.Linear(sizes[at], sizes[at + 1]), nn.ReLU())]
            self.body, self.width = nn.Sequential(nn.Flatten(), *layers), 16
        else:
            name = f"{recipe.model}.tv_in1k"  # torchvision's weights, which a sweep starts from too
            self.body, self.width = timm.create_model(name, pretrained=pretrained, num_classes=0), 512
        self.standardises = recipe.photos
        self.register_buffer("statistics", torch.tensor(IMAGENET).view(2, 3, 1, 1))
        self.head = nn.Linear(self.width, classes)

    def features(self, images: Tensor) -> Tensor:
        return self.body((images - self.statistics[0]) / self.statistics[1] if self.standardises else images)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images))


def gce(logits: Tensor, labels: Tensor, q: float = Q) -> Tensor:
    losses = F.cross_entropy(logits, labels, reduction="none")
    return (q * torch.exp(-q * losses.detach()) * losses).mean()


def difficulty(table: Tensor, labels: Tensor, rows: Tensor, losses: Tensor, classes: int) -> Tensor:
    """Update the moving averages of these rows' losses, and give them as shares of their class's largest."""
    losses = losses.detach()
    table[rows] = torch.where(table[rows].isnan(), losses, EMA * table[rows] + (1 - EMA) * losses)
    largest = table.new_zeros(classes).scatter_reduce_(0, labels, table.nan_to_num(), "amax")
    return table[rows] / (largest[labels[rows]] + 1e-8)


def nt_xent(projections: Tensor) -> Tensor:
    unit = F.normalize(projections.float(), dim=1)
    similarity = (unit @ unit.T / KAPPA).fill_diagonal_(float("-inf"))
    return F.cross_entropy(similarity, torch.arange(len(unit), device=unit.device).roll(len(unit) // 2))


def descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


@torch.no_grad()
def outputs(network: nn.Module, feed: Feed, split: str) -> tuple[Tensor, Tensor]:
    network.eval()
    logits, labels = zip(*((network(images), labels) for images, labels in feed.whole(split)), strict=True)
    network.train()
    return torch.cat(logits), torch.cat(labels)


def elected(recipe: Recipe, feed: Feed, fused: bool) -> Tensor:
    votes = torch.zeros(len(feed.labels))
    for _ in range(5):
        voter = Network(recipe, int(feed.labels.max()) + 1)
        optimizer = torch.optim.Adam(voter.parameters(), recipe.lr, fused=fused)
        for _, (images, labels, _rows) in zip(range(recipe.voter_steps), feed.batches(), strict=False):
            descend(optimizer, gce(voter(images), labels))
        logits, labels = outputs(voter, feed, "train")
        votes += logits.softmax(1)[torch.arange(len(labels)), labels] > recipe.voter_threshold
    return votes >= 3


class Learner:
    """The two networks of LfF with ORBIS's head."""

    def __init__(self, recipe: Recipe, labels: Tensor, weight: float, fused: bool, pretrained: bool = True) -> None:
        self.labels, self.classes, self.weight = labels, int(labels.max()) + 1, weight
        self.biased, self.network = (Network(recipe, self.classes, pretrained).to(labels.device) for _ in range(2))
        width = self.network.width
        self.projection = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 128)).to(labels.device)
        parameters = nn.ModuleList([self.biased, self.network, self.projection]).parameters()
        self.optimizer = torch.optim.Adam(parameters, recipe.lr, fused=fused)
        self.tables = torch.full((2, len(labels)), float("nan"), device=labels.device)

    def loss(self, images: Tensor, labels: Tensor, rows: Tensor, views: Tensor, members: Tensor | None) -> Tensor:
        biased_logits = self.biased(images).float()
        biased = F.cross_entropy(biased_logits, labels, reduction="none")
        debiased = F.cross_entropy(self.network(images).float(), labels, reduction="none")
        hard_for_biased = difficulty(self.tables[0], self.labels, rows, biased, self.classes)
        hard_for_debiased = difficulty(self.tables[1], self.labels, rows, debiased, self.classes)
        loss = (hard_for_biased / (hard_for_biased + hard_for_debiased + 1e-8) * debiased).mean()
        if members is None:
            loss = loss + gce(biased_logits, labels)
        else:
            loss = loss + (biased * members[rows]).sum() / members[rows].sum().clamp(min=1)
        return loss + self.weight * nt_xent(self.projection(self.network.features(views)))


def train(recipe: Recipe, feed: Feed, weight: float, fused: bool, report: Callable[[dict[str, Any]], None]) -> None:
    members = elected(recipe, feed, fused) if recipe.voter_steps else None
    learner = Learner(recipe, feed.labels, weight, fused)
    for step, batch, views in zip(range(1, recipe.steps + 1), feed.batches(), feed.view_pairs(), strict=False):
        descend(learner.optimizer, learner.loss(*batch, views, members))
        if step % recipe.eval_every == 0:
            logits, labels = outputs(learner.network, feed, "test")
            report({"step": step, "test_overall": (logits.argmax(1) == labels).float().mean().item()})

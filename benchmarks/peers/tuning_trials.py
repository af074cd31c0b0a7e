"""The methods of the tuning benchmark in plain PyTorch, on tensors held in memory. Nothing here imports orbis_ray."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.peers.feeds import contrastive_view, decoded
from benchmarks.peers.recipe import descend, difficulty, gce, nt_xent

_WIDTH = 100


class Split(NamedTuple):
    """Float inputs, labels, and the group of each by class and bias value."""

    inputs: Any
    labels: Any
    groups: Any


def read_splits(settings: dict[str, Any]) -> dict[str, Split]:
    """The table's splits as arrays: its images decoded, or its columns one-hot and then standardised."""
    table = pd.read_csv(settings["data.root"])
    if "path" in table:
        inputs = decoded(list(table["path"]), settings["data.size"]).astype(np.float32) / 255
    else:
        features = pd.get_dummies(table.drop(columns=["label", "bias", "split"])).astype(float)
        trained = features[table["split"] == "train"]
        inputs = ((features - trained.mean()) / trained.std().replace(0, 1)).to_numpy(np.float32)
    labels = table["label"].to_numpy()
    groups = 2 * labels + table["bias"].to_numpy() if "bias" in table else labels
    rows = table.groupby("split").indices
    return {str(name): Split(inputs[own], labels[own], groups[own]) for name, own in rows.items()}


class Mlp(nn.Module):
    def __init__(self, inputs: int, classes: int) -> None:
        super().__init__()
        layers = [nn.Linear(inputs, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH), nn.ReLU()]
        self.features, self.head = nn.Sequential(nn.Flatten(), *layers), nn.Linear(_WIDTH, classes)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.features(inputs))


class Learner:
    """`vanilla`, `reweight`, `groupdro` or `lff`, with or without `+orbis`."""

    def __init__(self, settings: dict[str, Any], train: Split) -> None:
        self.settings, self.train = settings, train
        self.method, _, addon = settings["method"].partition("+")
        self.classes = int(train.labels.max()) + 1
        shape = train.inputs[0].numel(), self.classes
        self.modules = nn.ModuleDict({"network": Mlp(*shape)})
        if self.method == "lff":
            self.modules["biased"] = Mlp(*shape)
            self.tables = torch.full((2, len(train.labels)), float("nan"))
        if addon:
            self.modules["projection"] = nn.Sequential(nn.Linear(_WIDTH, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, 128))
            self.view, self.viewed_rows = contrastive_view(settings["data.size"], photos=False), self._shuffled()
        self.group_weights = torch.zeros(int(train.groups.max()) + 1)
        """GroupDRO's, as logarithms."""
        decay = settings.get("train.weight_decay", 0)
        self.optimizer = torch.optim.Adam(
            self.modules.parameters(), settings["train.lr"], weight_decay=decay, fused=True
        )

    def batches(self) -> Iterator[Tensor]:
        """The rows of each step's batch."""
        if self.method not in ("reweight", "groupdro"):
            return self._shuffled()
        size, weights = self.settings["train.batch_size"], 1 / self.train.groups.bincount()[self.train.groups]
        return iter(torch.multinomial(weights, size * self.settings["train.steps"], replacement=True).split(size))

    def step(self, rows: Tensor) -> None:
        network, inputs, labels = self.modules["network"], self.train.inputs[rows], self.train.labels[rows]
        losses = F.cross_entropy(network(inputs), labels, reduction="none")
        if self.method == "lff":
            logits = self.modules["biased"](inputs)
            biased = F.cross_entropy(logits, labels, reduction="none")
            hard_for_biased = difficulty(self.tables[0], self.train.labels, rows, biased, self.classes)
            hard_for_debiased = difficulty(self.tables[1], self.train.labels, rows, losses, self.classes)
            loss = (hard_for_biased / (hard_for_biased + hard_for_debiased + 1e-8) * losses).mean()
            loss = loss + gce(logits, labels, self.settings.get("lff.q", 0.7))
        elif self.method == "groupdro":
            empty = torch.zeros_like(self.group_weights)
            by_group = empty.scatter_reduce(0, self.train.groups[rows], losses, "mean", include_self=False)
            self.group_weights = (self.group_weights + self.settings["groupdro.eta"] * by_group.detach()).log_softmax(0)
            loss = self.group_weights.exp() @ by_group
        else:
            loss = losses.mean()
        if "projection" in self.modules:
            views = self.view(self.train.inputs[next(self.viewed_rows).repeat(2)])
            loss = loss + self.settings["orbis.lambda"] * nt_xent(self.modules["projection"](network.features(views)))
        descend(self.optimizer, loss)

    @torch.no_grad()
    def score(self, split: Split) -> float:
        """Accuracy: overall, or on the worst group."""
        correct = (self.modules["network"](split.inputs).argmax(1) == split.labels).float()
        if self.settings["metric"] == "overall":
            return correct.mean().item()
        return (split.groups.bincount(correct) / split.groups.bincount()).min().item()

    def _shuffled(self) -> Iterator[Tensor]:
        count, size = len(self.train.labels), self.settings["train.batch_size"]
        while True:
            yield from torch.randperm(count)[: count - count % size].split(size)


def train(settings: dict[str, Any], arrays: dict[str, Split], report: Callable[[dict[str, float]], None]) -> None:
    """Report the best validation score so far at each evaluation, with the test score of that checkpoint."""
    torch.manual_seed(settings["seed"])
    splits = {name: Split(*map(torch.tensor, split)) for name, split in arrays.items()}
    learner, best = Learner(settings, splits["train"]), {"val": -1.0}
    for step, rows in zip(range(1, settings["train.steps"] + 1), learner.batches(), strict=False):
        learner.step(rows)
        if step % settings["train.eval_every"] == 0:
            if (val := learner.score(splits["val"])) > best["val"]:
                best = {"val": val, "test": learner.score(splits["test"])}
            report({"step": step, **best})

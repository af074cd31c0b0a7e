"""Two ways to feed a stock training loop: the usual one, and a careful one."""

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from benchmarks.peers.recipe import Recipe

Listing = dict[str, tuple[list[str], list[int]]]
"""Paths and labels, by split."""


def load(path: str, size: int) -> Image.Image:
    return Image.open(path).convert("RGB").resize((size, size), Image.Resampling.BILINEAR)


class _Files(Dataset):
    def __init__(self, paths: list[str], labels: list[int], size: int, transform: Callable[[Any], Any]) -> None:
        self.paths, self.labels, self.size, self.transform = paths, labels, size, transform

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, row: int) -> tuple[Any, int, int]:
        return self.transform(load(self.paths[row], self.size)), self.labels[row], row


class UsualFeed:
    """A DataLoader with torchvision's per-image transforms."""

    def __init__(self, recipe: Recipe, listing: Listing, selected: list[str], **loader: Any) -> None:
        self.recipe, self.listing, self.selected, self.loader = recipe, listing, selected, loader
        self.labels = torch.tensor(listing["train"][1])

    def batches(self) -> Iterator[Any]:
        crop = [transforms.RandomResizedCrop(self.recipe.size, (0.7, 1)), transforms.RandomHorizontalFlip()]
        return self._endless(
            *self.listing["train"], transforms.Compose([*crop * self.recipe.photos, transforms.ToTensor()])
        )

    def view_pairs(self) -> Iterator[Tensor]:
        size, photos = self.recipe.size, self.recipe.photos
        blur = transforms.GaussianBlur(size // 20 * 2 + 1, (0.1 * size / 224, 2 * size / 224))
        view = transforms.Compose(
            [
                transforms.RandomResizedCrop(size, (0.08 if photos else 0.6, 1)),
                *[transforms.RandomHorizontalFlip(), transforms.RandomApply([blur])] * photos,
                transforms.RandomApply([transforms.ColorJitter(0.8, 0.8, 0.8, 0.2)], 0.8),
                transforms.RandomGrayscale(0.2),
                transforms.ToTensor(),
            ]
        )
        paths = self.listing["train"][0] + self.selected
        return (torch.cat(pair) for pair, _, _ in self._endless(paths, [0] * len(paths), lambda x: (view(x), view(x))))

    def whole(self, split: str) -> Iterator[tuple[Tensor, Tensor]]:
        loader = DataLoader(_Files(*self.listing[split], self.recipe.size, transforms.ToTensor()), 256)
        return ((images, labels) for images, labels, _ in loader)

    def _endless(self, paths: list[str], labels: list[int], transform: Callable[[Any], Any]) -> Iterator[Any]:
        images = _Files(paths, labels, self.recipe.size, transform)
        loader = DataLoader(images, self.recipe.batch_size, shuffle=True, drop_last=True, **self.loader)
        return itertools.chain.from_iterable(itertools.repeat(loader))


def decoded(paths: list[str], size: int) -> np.ndarray:
    """uint8 [N, 3, size, size]."""
    with ThreadPoolExecutor(2 if size > 32 else 1) as pool:
        return np.stack(list(pool.map(lambda path: np.asarray(load(path, size)).transpose(2, 0, 1), paths)))


def contrastive_view(size: int, photos: bool) -> nn.Module:
    """SimCLR's augmentation of a whole batch. Only photographs are mirrored and blurred."""
    import kornia.augmentation as K

    blur = [K.RandomGaussianBlur(size // 20 * 2 + 1, (0.1 * size / 224, 2 * size / 224), p=0.5)] if photos else []
    colour = [K.ColorJitter(0.8, 0.8, 0.8, 0.2, p=0.8), K.RandomGrayscale(p=0.2)]
    return nn.Sequential(*_crop(size, 0.08 if photos else 0.6, photos), *blur, *colour)


def _crop(size: int, least: float, mirrors: bool) -> list[nn.Module]:
    import kornia.augmentation as K

    # `resample` is one batched call; kornia's default, `slice`, loops over the images.
    crop = K.RandomResizedCrop((size, size), (least, 1.0), cropping_mode="resample")
    return [crop, K.RandomHorizontalFlip()] if mirrors else [crop]


class CarefulFeed:
    """Images decoded once and held in memory, and kornia on whole batches."""

    def __init__(self, recipe: Recipe, listing: Listing, pixels: dict[str, np.ndarray], selected: np.ndarray) -> None:
        self.recipe, self.listing = recipe, listing
        self.pixels = {split: torch.tensor(array) for split, array in pixels.items()}
        self.labels = torch.tensor(listing["train"][1])
        self.pool = (
            torch.cat([self.pixels["train"], self.pixels["open"][selected]]) if len(selected) else self.pixels["train"]
        )

    def batches(self) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        augment = nn.Sequential(*_crop(self.recipe.size, 0.7, True) if self.recipe.photos else [])
        for rows in self._rows(len(self.labels)):
            yield augment(self.pixels["train"][rows] / 255), self.labels[rows], rows

    def view_pairs(self) -> Iterator[Tensor]:
        view = contrastive_view(self.recipe.size, self.recipe.photos)
        return (view(self.pool[rows.repeat(2)] / 255) for rows in self._rows(len(self.pool)))

    def whole(self, split: str) -> Iterator[tuple[Tensor, Tensor]]:
        labels = torch.tensor(self.listing[split][1])
        return ((x / 255, y) for x, y in zip(self.pixels[split].split(128), labels.split(128), strict=True))

    def _rows(self, count: int) -> Iterator[Tensor]:
        while True:
            yield from torch.randperm(count)[: count - count % self.recipe.batch_size].split(self.recipe.batch_size)

"""A Lightning module as a row. It needs `pip install lightning`."""

import lightning
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.utils.data import DataLoader, StackDataset

from orbis_ray.plugin import Count, Estimator, Examples, Positive, Settings


class Classifier(lightning.LightningModule):
    def __init__(self, classes: int, lr: float):
        super().__init__()
        self.lr = lr
        self.layers = nn.Sequential(
            nn.AdaptiveAvgPool2d(8), nn.Flatten(), nn.Linear(3 * 8 * 8, 64), nn.ReLU(), nn.Linear(64, classes)
        )

    def training_step(self, batch):
        images, labels, weights = batch
        return (weights * nn.functional.cross_entropy(self.layers(images), labels, reduction="none")).mean()

    def predict_step(self, images):
        return self.layers(images).softmax(1)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.lr)


class LitSettings(Settings):
    lr: Positive = 3e-3
    epochs: Count = 10


class Lit(Estimator):
    """A small network that Lightning trains."""

    name = "lit"
    Settings = LitSettings
    input_kinds = ("image",)

    def __init__(self):
        self.module = Classifier(len(self.classes), self.settings.lr)
        self.trainer = lightning.Trainer(
            accelerator=self.device,
            devices=1,
            max_epochs=self.settings.epochs,
            barebones=True,  # no logs or checkpoints of its own
        )

    def fit(self, train: Examples, val: Examples | None) -> None:
        examples = StackDataset(train.inputs, train.labels, train.weights.astype("float32"))
        self.trainer.fit(self.module, DataLoader(examples, batch_size=64, shuffle=True))

    def predict(self, inputs) -> torch.Tensor:
        return torch.cat(self.trainer.predict(self.module, DataLoader(inputs, batch_size=256)))

    def save(self, folder: str) -> None:
        save_file(self.module.state_dict(), f"{folder}/weights.safetensors")

    def load(self, folder: str) -> None:
        self.module.load_state_dict(load_file(f"{folder}/weights.safetensors"))

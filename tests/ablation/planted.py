"""A plug-in with known effects, for the table that `tests/ablation/conftest.py` writes.

In half of the rows the column `cue` gives the class away, and in the others the product of `left` and `right` does.
Wherever the method reads neither, an almost untrained network guesses.
"""

import torch

from orbis_ray.plugin import Method, Settings


class PlantedSettings(Settings):
    cue: bool = True
    left: bool = True
    right: bool = True
    idle: bool = True
    """Shakes the guesses a little, which helps nothing."""
    trust: float = 10.0
    """The weight of the evidence against the guess."""
    lies: bool = False
    fails_on: int | None = None
    """A seed on which it cannot be built."""
    luck: float = 0.0
    """This share of the rows without a cue get the right answer on seeds 0 and 2, and the wrong one on all others."""


class Network(torch.nn.Module):
    def __init__(self, guesser, settings, seed):
        super().__init__()
        self.backbone, self.head, self.settings = guesser.backbone, guesser.head, settings
        self.mood = 1 if seed in (0, 2) else -1

    def forward(self, inputs):
        settings = self.settings
        cue, left, right, _ = inputs.round().sign().unbind(1)
        evidence = settings.cue * cue + settings.left * settings.right * left * right
        is_lucky = torch.special.ndtr(inputs[:, 3]) < settings.luck
        evidence = evidence * (-1 if settings.lies else 1) + is_lucky * self.mood * left * right
        guess = self.head(self.backbone(inputs * torch.tensor([0, 0, 0, 1.0 + 0.02 * settings.idle])))
        return torch.tanh(guess) + settings.trust * torch.stack([-evidence, evidence], 1)


class Planted(Method):
    name = "planted"
    Settings = PlantedSettings
    input_kinds = ("vector",)

    def build_network(self):
        if self.context.spec.seed == self.settings.fails_on:
            raise RuntimeError("an unlucky seed")
        return Network(super().build_network(), self.settings, self.context.spec.seed)

    def forward(self, inputs):
        return inputs, self.network(inputs)

"""An optimiser whose learning rate is a function of the step, so that a schedule has no state to save."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from orbis_ray.errors import StageError
from orbis_ray.training.adam import Adam
from orbis_ray.training.settings import TrainSettings


class Optimizer:
    """A torch optimiser with a schedule. A parameter group's `lr_scale`, if it has one, multiplies its rate."""

    def __init__(
        self,
        inner: Adam | torch.optim.Optimizer,
        lr: Callable[[int], float],
        clip: float | None = None,
        group_of: Callable[[Tensor], int] = lambda parameter: 0,
    ) -> None:
        self._inner, self._lr, self._clip, self._group_of = inner, lr, clip, group_of

    @property
    def parameters(self) -> list[Tensor]:
        """All that it trains."""
        return [parameter for group in self._inner.param_groups for parameter in group["params"]]

    def add(self, *modules: nn.Module) -> None:
        """Train these modules too, as an add-on asks for its heads."""
        if self.state_dict():
            raise StageError("optimizer.add was called during training, which a resumed run could not repeat")
        known = set(self.parameters)
        for parameter in nn.ModuleList(modules).parameters():
            if parameter.requires_grad and parameter not in known:
                self._inner.param_groups[self._group_of(parameter)]["params"].append(parameter)

    def reset(self) -> None:
        """Forget the moments, as if the optimiser were new."""
        self.load_state_dict({})

    def descend(self, loss: Tensor, step: int) -> None:
        """One update of this optimiser's parameters, and of no others, down the gradient of `loss`."""
        self.apply(self.gradients(loss), step)

    def gradients(self, loss: Tensor, retain_graph: bool = False) -> list[Tensor | None]:
        """The gradient of `loss` for each of `parameters`, or None for one that it does not depend on."""
        return list(torch.autograd.grad(loss, self.parameters, retain_graph=retain_graph, allow_unused=True))

    def apply(self, gradients: Iterable[Tensor | None], step: int) -> None:
        """One update with a gradient for each of `parameters`; one whose gradient is None stays as it is."""
        parameters = self.parameters
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = None if gradient is None else _laid_out_as(parameter, gradient)
        if self._clip:
            nn.utils.clip_grad_norm_(parameters, self._clip)
        lr = self._lr(step)
        for group in self._inner.param_groups:
            group["lr"] = lr * group.get("lr_scale", 1)
        self._inner.step()
        for parameter in parameters:
            parameter.grad = None

    def state_dict(self) -> dict[int, Any]:
        """Each parameter's moments, by its position in `parameters`."""
        return self._inner.state_dict()["state"]

    def load_state_dict(self, state: dict[int, Any]) -> None:
        """Take on what `state_dict` gave."""
        parameters = self.parameters
        laid_out = {
            index: {name: _laid_out_as(parameters[index], value) for name, value in values.items()}
            for index, values in state.items()
        }
        self._inner.load_state_dict({**self._inner.state_dict(), "state": laid_out})


def recipe_optimizer(train: TrainSettings, lr: Callable[[int], float], backbones: Collection[Tensor]) -> Optimizer:
    """The optimiser that `train` describes, with nothing added yet. `backbones` holds the backbones' parameters."""
    scale = (train.backbone_lr or train.lr) / train.lr
    groups: list[dict[str, Any]] = [
        {"params": [], "lr_scale": lr_scale, "weight_decay": decay}
        for lr_scale in (1, scale)
        for decay in (train.weight_decay, 0.0)
    ]

    def group_of(parameter: Tensor) -> int:
        is_spared = train.optimizer == "adamw" and parameter.ndim <= 1
        return 2 * (scale != 1 and parameter in backbones) + is_spared

    if train.optimizer == "sgd":
        return Optimizer(torch.optim.SGD(groups, momentum=train.momentum), lr, train.clip, group_of)
    return Optimizer(Adam(groups, train.momentum, train.optimizer == "adamw"), lr, train.clip, group_of)


def _laid_out_as(parameter: Tensor, value: Tensor) -> Tensor:
    """Fused optimisers walk raw memory, so a channels-last weight needs its gradient and moments in that order too."""
    if value.shape != parameter.shape or value.stride() == parameter.stride():
        return value
    return torch.empty_like(parameter).copy_(value)

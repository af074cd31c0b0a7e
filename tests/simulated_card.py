"""A stand-in for a GPU, on which torch code computes with real CPU values.

Memory that was moved to `cuda` is marked. As on a real card, an operation fails if it mixes marked and unmarked
tensors. The card also notices each call that would make the host wait for queued work. It says nothing of kernels,
speed or memory.
"""

import contextlib
from unittest import mock

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from orbis_ray.data.packed import tensors as packed
from orbis_ray.embedding import encoder

CARD = torch.device("cuda")
_READ_VALUES = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "equal", "allclose", "is_nonzero"}
_SIZED_BY_VALUES = {"nonzero", "argwhere", "masked_select", "unique", "unique_consecutive", "bincount"}
_CHECK_THEIR_RESULT = {"linalg_solve", "linalg_inv", "linalg_cholesky", "linalg_eigh", "linalg_svd", "linalg_lstsq"}
_COPY_FROM_HOST = {"tensor", "as_tensor", "new_tensor"}
_INDEXING = {"__getitem__", "__setitem__"}
_MAY_MIX = {"copy_", "_has_compatible_shallow_copy_type", "__set__", *_INDEXING}


class MixUp(AssertionError):
    """An operation met tensors of the host and of the card."""


class Wait(AssertionError):
    """The host would have waited for the card where it must not."""


def is_on_card(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "is_on_card", False)


def _marked(value):
    for tensor in _tensors_in(value):
        tensor.untyped_storage().is_on_card = True
    return value


def _leaves(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [leaf for each in value for leaf in _leaves(each)]
    return [value]


def _tensors_in(value):
    return [leaf for leaf in _leaves(value) if isinstance(leaf, Tensor)]


def _waits_for_values(name, args, kwargs):
    """Whether this call on the card's tensors cannot return before their values are known."""
    if name == "where":
        return len(args) == 1 and not kwargs
    if name == "one_hot":
        return len(args) == 1 and "num_classes" not in kwargs
    if name == "repeat_interleave":
        return isinstance(args[-1], Tensor) and "output_size" not in kwargs
    if name in _INDEXING:
        indices = args[1] if isinstance(args[1], tuple) else (args[1],)
        return any(map(_is_slow_index, indices))
    return name in _READ_VALUES | _SIZED_BY_VALUES | _CHECK_THEIR_RESULT


def _is_slow_index(index):
    """A mask's count and a single position are read back. Positions on the host are copied while the host waits."""
    if isinstance(index, Tensor):
        return index.dtype == torch.bool or is_on_card(index) == (index.ndim == 0)
    return isinstance(index, list | np.ndarray)


class Card(TorchFunctionMode):
    """Every torch call passes through this while `simulated_card` is open."""

    def __init__(self):
        super().__init__()
        self._may_wait = True

    @contextlib.contextmanager
    def without_waits(self):
        """Within it, a call that would wait for the card raises `Wait`."""
        self._may_wait = False
        try:
            yield
        finally:
            self._may_wait = True

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        if name == "__get__":
            return self._attribute(function, args[0])
        if name in ("to", "cpu", "cuda"):
            return self._moved(name, args, kwargs)
        if name == "pin_memory":
            return args[0].clone()
        tensors = _tensors_in([args, kwargs])
        on_card = any(map(is_on_card, tensors))
        if kwargs.get("device") is not None:
            on_card = torch.device(kwargs.pop("device")).type == "cuda"
        elif on_card:
            self._check(name, args, kwargs, tensors)
        if on_card and name in _COPY_FROM_HOST:
            self._wait(name)
        result = function(*args, **kwargs)
        # A copy into a tensor leaves that tensor where it is.
        return _marked(result) if on_card and name != "copy_" else result

    def _check(self, name, args, kwargs, tensors):
        if name in ("numpy", "__array__"):
            raise MixUp("a tensor on the card has no NumPy array")
        if name in _INDEXING and not is_on_card(args[0]):
            raise MixUp("a tensor on the host is indexed by, or set to, one on the card")
        is_mixed = any(tensor.ndim and not is_on_card(tensor) for tensor in tensors)  # a host's scalar may join in
        if is_mixed and name not in _MAY_MIX:
            raise MixUp(f"{name} got tensors of the host and of the card")
        if is_mixed or _waits_for_values(name, args, kwargs):
            self._wait(name)

    def _attribute(self, getter, tensor):
        on_card = {"device": CARD, "is_cuda": True, "is_cpu": False}
        name = getter.__self__.__name__
        return on_card[name] if name in on_card and is_on_card(tensor) else getter(tensor)

    def _moved(self, name, args, kwargs):
        tensor, *rest = args
        copies = kwargs.pop("copy", False)
        if name != "to":
            rest = [name]
        elif rest and isinstance(rest[0], Tensor):
            rest = [CARD if is_on_card(rest[0]) else "cpu", rest[0].dtype]
        device, dtype, non_blocking, layout = torch._C._nn._parse_to(*rest, **kwargs)
        to_card = is_on_card(tensor) if device is None else device.type == "cuda"
        crosses = to_card != is_on_card(tensor)
        if crosses and not (to_card and non_blocking):
            self._wait(f"a copy to {device}")
        moved = tensor.to(dtype or tensor.dtype, copy=copies or crosses, memory_format=layout or torch.preserve_format)
        return _marked(moved) if to_card else moved

    def _wait(self, cause):
        if not self._may_wait:
            raise Wait(f"{cause} makes the host wait for the card")


@contextlib.contextmanager
def simulated_card():
    """Within it, torch seems to have one GPU. Yields the `Card`."""
    generator = torch.Generator()
    cuda = mock.patch.multiple(
        torch.cuda,
        is_available=lambda: True,
        current_device=lambda: 0,
        get_device_name=lambda device=None: "simulated card",
        mem_get_info=lambda device=None: (1 << 34, 1 << 34),
        memory_reserved=lambda device=None: 0,
        memory_allocated=lambda device=None: 0,
        get_rng_state=lambda device=None: generator.get_state(),
        set_rng_state=lambda state, device=None: generator.set_state(state),
        manual_seed=generator.manual_seed,
    )
    # What these caches keep of the card must not reach a test that runs on a real one.
    with cuda, mock.patch.dict(packed._opened, clear=True), mock.patch.dict(encoder._loaded), Card() as card:
        yield card

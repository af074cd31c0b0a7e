"""Finding a backbone's tensors in a checkpoint that another program wrote, without running any code from it."""

import contextlib
import io
import math
from collections import OrderedDict, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from safetensors.torch import load
from torch import Tensor, nn

from orbis_ray.errors import InputError

State = dict[str, Tensor]

_BOOKKEEPING = (
    "argparse.Namespace",
    "types.SimpleNamespace",
    *(f"datetime.{name}" for name in ("date", "datetime", "timedelta", "timezone")),
    *(f"pathlib{inner}.{name}Path" for inner in ("", "._local") for name in ("Posix", "Windows", "PurePosix")),
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
    *("numpy.dtype", "numpy.ndarray", "typing.Any", "builtins.dict", "builtins.list", "builtins.int"),
    *("omegaconf.dictconfig.DictConfig", "omegaconf.listconfig.ListConfig", "omegaconf.nodes.AnyNode"),
    *("omegaconf.base.ContainerMetadata", "omegaconf.base.Metadata"),
)
"""The objects that training scripts save beside their weights. None is rebuilt: a placeholder takes its place."""
_MAPPINGS = (
    *("collections.defaultdict", "easydict.EasyDict", "pytorch_lightning.utilities.parsing.AttributeDict"),
    *(f"{package}.utilities.data.AttributeDict" for package in ("lightning.fabric", "lightning_fabric")),
)
_OF_OTHER_TRANSFORMERS = ("reg_token", "register_tokens", "dist_token", "norm_pre")


class _Placeholder:
    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


class _PlainMapping:
    def __new__(cls, *arguments: Any) -> Any:
        return OrderedDict()


def read_tensors(content: bytes) -> State:
    """Every tensor in a safetensors or torch file, by its dotted path through any nested dictionaries."""
    stand_ins = [(_Placeholder, name) for name in _BOOKKEEPING] + [(_PlainMapping, name) for name in _MAPPINGS]
    with torch.serialization.safe_globals(stand_ins):  # type: ignore[arg-type]
        try:
            if content[8:9] == b"{":
                return load(content)
            return dict(_flattened(torch.load(io.BytesIO(content), map_location="cpu", weights_only=True), ""))
        except MemoryError:
            raise
        except Exception as error:  # each way that a file can be wrong has its own error type
            problem = f"is not a whole safetensors or torch file of tensors ({type(error).__name__})"
        with contextlib.suppress(Exception):
            if objects := sorted(torch.serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(content))):
                problem = (
                    f"holds {_some(objects)}, and loading such objects could run code. "
                    "Save the weights alone, with torch.save(model.state_dict(), path)"
                )
    raise InputError(problem)


def load_backbone(body: nn.Module, tensors: State, chosen: str | None) -> str:
    """Fill `body` from the one copy of it among `tensors`, or the one under `chosen`. Returns that copy's prefix."""
    if isinstance(body, nn.Sequential) and isinstance(body[0], nn.Upsample):
        body = body[1]
    wanted = _without_counters(body.state_dict())
    copies, faults = {}, []
    for prefix, found in _candidates(wanted, _without_counters(tensors)):
        found = _with_positions_resampled(body, found)
        if fault := _fault(wanted, found):
            faults.append((-len(wanted.keys() & found.keys()), f"under {_shown(prefix)} it {fault}"))
        else:
            copies[prefix] = {name: found[name] for name in wanted}
    if not copies:
        nearest = min(faults)[1] if faults else f"its tensors are {_some(sorted(tensors)) or 'none'}"
        raise InputError(f"does not fit: {nearest}. Name its architecture with encoder.model")
    if chosen is not None:
        start = f"{chosen.strip('.')}.".lstrip(".")
        if not (matching := [start] if start in copies else [each for each in copies if each.startswith(start)]):
            raise InputError(f"has none under encoder.prefix '{chosen}'. Accepted: {', '.join(map(_shown, copies))}")
        copies = {prefix: copies[prefix] for prefix in matching}
    (prefix, state), *others = copies.items()
    if any(not torch.equal(value, other[name]) for _, other in others for name, value in state.items()):
        raise InputError(f"holds several: {', '.join(map(_shown, copies))}. Choose one with encoder.prefix")
    body.load_state_dict(state, strict=False)
    return prefix


def _flattened(value: Any, path: str) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        yield path.removesuffix("."), value
    elif isinstance(value, Mapping | list | tuple):
        for name, member in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _flattened(member, f"{path}{name}.")


def _without_counters(state: Mapping[str, Tensor]) -> State:
    return {name: value for name, value in state.items() if not name.endswith("num_batches_tracked")}


def _by_child(state: State) -> dict[str, State]:
    """The tensors of each top-level module, under the rest of their names."""
    children: dict[str, State] = defaultdict(dict)
    for name, value in state.items():
        child, dot, rest = name.partition(".")
        children[child][dot + rest] = value
    return children


def _candidates(wanted: State, tensors: State) -> Iterator[tuple[str, State]]:
    """Each prefix under which the backbone's first tensor may lie, in order, with the tensors under it."""
    if not wanted:
        return
    first, children = next(iter(wanted)), list(_by_child(wanted))
    named = {name.removesuffix(first) for name in tensors if f".{name}".endswith(f".{first}")}
    # nn.Sequential(*model.children()) numbers the modules, and keeps their order.
    as_numbered = f"0{first.removeprefix(children[0])}"
    numbered = {
        name.removesuffix(as_numbered)
        for name, value in tensors.items()
        if f".{name}".endswith(f".{as_numbered}") and value.shape == wanted[first].shape
    }
    for prefix in sorted(named | numbered):
        found = {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}
        if prefix not in named:
            groups = _by_child(found)
            numbers = sorted(filter(str.isdecimal, groups), key=int)
            names = [*children, *numbers[len(children) :]]
            found = {
                child + rest: value
                for child, number in zip(names, numbers, strict=False)
                for rest, value in groups[number].items()
            }
        yield prefix, found


def _with_positions_resampled(body: Any, found: State) -> State:
    """A vision transformer's position embedding, stretched to the grid of patches that `body` has."""
    if "pos_embed" not in found or not hasattr(body, "num_prefix_tokens") or found["pos_embed"].ndim != 3:
        return found
    from timm.layers import resample_abs_pos_embed

    extra = body.pos_embed.shape[1] - math.prod(grid := body.patch_embed.grid_size)  # such as the class token
    if (patches := found["pos_embed"].shape[1] - extra) < 1 or math.isqrt(patches) ** 2 != patches:
        return found
    return found | {"pos_embed": resample_abs_pos_embed(found["pos_embed"], list(grid), num_prefix_tokens=extra)}


def _fault(wanted: State, found: State) -> str | None:
    """The differences between the tensors in `found` and the backbone's. Heads beside it do not count."""
    if missing := [name for name in wanted if name not in found]:
        return f"lacks {_some(missing)}"
    for name, value in wanted.items():
        if found[name].shape != value.shape:
            return f"has {name} of shape {tuple(found[name].shape)}, where {tuple(value.shape)} is needed"
    inside = {*_by_child(wanted), *_OF_OTHER_TRANSFORMERS}
    surplus = [
        name
        for name in sorted(found.keys() - wanted.keys())
        if (child := name.partition(".")[0]) in inside or (child.isdecimal() and found[name].ndim == 4)
    ]
    # Older releases of timm saved tables of positions and masks that a module now computes.
    surplus = [name for name in surplus if not name.endswith(("_index", "_mask"))]
    return f"also has {_some(surplus)}, which would go unused" if surplus else None


def _shown(prefix: str) -> str:
    return f"'{prefix.removesuffix('.') or '.'}'"


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")

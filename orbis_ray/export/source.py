"""Python source for any network, in terms of torch and timm alone.

torch.fx records what the network does. A layer that one call can make again stays a layer, and any other module, such
as a method's or a plug-in's own, is written out as the operations inside it.
"""

import contextlib
import re
import sys
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from keyword import iskeyword
from operator import attrgetter
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, fx, nn

from orbis_ray.models.text_encoder import TextEncoder
from orbis_ray.models.wide_linear import WideLinear

_LIBRARIES = ("torch", "timm", "torchvision", "math", "numpy", "operator", "_operator", "builtins")


@dataclass(frozen=True)
class ModelSource:
    """A network as the parts of a module's source, and its weights."""

    imports: list[str]
    init: str
    """The body of `__init__`."""
    forward: str
    """The body of `forward(self, inputs)`."""
    state: dict[str, Tensor]
    """The weights, under the network's own names."""


class _Scorer(nn.Module):
    def __init__(self, network: nn.Module, scores: Callable[[Tensor], Any], encoder: nn.Module | None) -> None:
        super().__init__()
        for members in ("_modules", "_parameters", "_buffers"):
            getattr(self, members).update(getattr(network, members))
        if encoder:
            self.add_module("frozen_encoder" if hasattr(self, "encoder") else "encoder", encoder)
        self._scores = scores

    def forward(self, inputs: Tensor) -> Any:
        return self._scores(inputs)


class _Tracer(fx.Tracer):
    def __init__(self, root: nn.Module, size: int) -> None:
        super().__init__()
        # Found beforehand, because while it traces fx also intercepts the modules that `_constructor` makes.
        self.layers = dict(_layers(root, size))

    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return name in self.layers


def network_source(
    network: nn.Module, scores: Callable[[Tensor], Any], size: int, encoder: nn.Module | None
) -> ModelSource:
    """The source of a module that computes `scores`.

    `scores` runs any frozen `encoder` and then `network`, both in evaluation mode. `size` is an image's side.
    """
    root = _Scorer(network, scores, encoder)
    tracer = _Tracer(root, size)
    graph = tracer.trace(root)
    for node in list(graph.nodes):
        if node.op == "call_method" and node.target in ("cpu", "numpy"):  # an inference rule ends in an array
            node.replace_all_uses_with(node.args[0])
            graph.erase_node(node)
    # What only the further inference rules compute comes after the network, so no in-place step of it is lost.
    nodes = list(graph.nodes)
    last_layer = max((at for at, node in enumerate(nodes) if node.op == "call_module"), default=len(nodes))
    for node in reversed(nodes[last_layer + 1 : -1]):
        if not node.users and not node.is_impure() and not str(node.target).endswith("_"):
            graph.erase_node(node)

    init: dict[str, str] = {}
    state: dict[str, Tensor] = {}
    for node in graph.nodes:
        if node.op not in ("call_module", "get_attr"):
            continue
        path, member = str(node.target), attrgetter(str(node.target))(root)
        for end in re.finditer(r"\.", path):
            init.setdefault(path[: end.start()], "nn.Module()")
        if isinstance(member, nn.Module):
            init[path] = tracer.layers[path]
            state |= member.state_dict(prefix=f"{path}.")
        else:
            kind = "Parameter" if isinstance(member, nn.Parameter) else "Buffer"
            init[path] = f"nn.{kind}(torch.empty({tuple(member.shape)}, dtype={member.dtype}))"
            state[path] = member.detach()
    code = graph.python_code("self")
    body = code.src[code.src.index("def forward") :].partition("\n")[2]
    body = re.sub(r";  [\w =]+ = None$", "", textwrap.dedent(body).strip(), flags=re.MULTILINE)
    used = {name: value for name, value in code.globals.items() if re.search(rf"(?<![\w.]){name}\b(?!\s*=)", body)}
    imports = [_import(name, value) for name, value in used.items() if name != "torch"]
    if any("timm." in made for made in init.values()):
        imports.append("import timm")
    return ModelSource(sorted(set(imports)), "\n".join(_assignment(*item) for item in init.items()), body, state)


def _layers(module: nn.Module, size: int, prefix: str = "") -> Iterator[tuple[str, str]]:
    """The path and constructor of each outermost module that has one."""
    for name, child in module.named_children():
        if made := _constructor(child, size):
            yield prefix + name, made
        else:
            yield from _layers(child, size, f"{prefix}{name}.")


def _constructor(module: nn.Module, size: int) -> str | None:
    """An expression that makes the same module with fresh weights, if there is one."""
    if type(module) is nn.Sequential and list(module._modules) == [str(at) for at in range(len(module))]:
        layers = [_constructor(layer, size) for layer in module]
        lines = "".join(textwrap.indent(f"{layer},\n", "    ") for layer in layers)
        return f"nn.Sequential(\n{lines})" if all(layers) else None
    if type(module) is WideLinear:  # it differs only in how it trains
        return f"nn.Linear({module.extra_repr()})"
    if type(module) is TextEncoder:
        return 'TextEncoder.from_config(CONFIG["transformer"])'
    names: dict[str, Any] = {"nn": nn}
    if type(module).__module__.startswith("timm.") and (config := getattr(module, "pretrained_cfg", None)):
        names["timm"] = sys.modules["timm"]
        side = getattr(getattr(module, "patch_embed", None), "img_size", None) or [size]  # it may have been enlarged
        sized = f", img_size={side[0]}" if config.get("fixed_input_size") else ""
        made = f'timm.create_model("{config["architecture"]}", num_classes=0{sized})'
    elif getattr(nn, type(module).__name__, None) is type(module):
        made = f"nn.{type(module).__name__}({module.extra_repr()})"
    else:
        return None
    with contextlib.suppress(Exception):  # a module's description need not be a valid call
        if _form(eval(made, names)) == _form(module):
            return made
    return None


def _form(module: nn.Module) -> tuple[str, dict[str, torch.Size]]:
    return repr(module), {name: value.shape for name, value in module.state_dict().items()}


def _assignment(path: str, value: str) -> str:
    def is_name(part: str) -> bool:
        return part.isidentifier() and not iskeyword(part)

    *parents, last = path.split(".")
    owner = "self"
    for part in parents:
        owner = f"{owner}.{part}" if is_name(part) else f"getattr({owner}, {part!r})"
    return f"{owner}.{last} = {value}" if is_name(last) else f"setattr({owner}, {last!r}, {value})"


def _import(name: str, value: Any) -> str:
    if isinstance(value, float):
        return f"from math import {name}"  # inf or nan
    module = value.__name__ if isinstance(value, ModuleType) else value.__module__
    if module.partition(".")[0] not in _LIBRARIES:
        raise ValueError(f"it calls {name}, from {module}")
    if isinstance(value, ModuleType):
        return f"import {module} as {name}"
    return f"from {module} import {value.__name__} as {name}"

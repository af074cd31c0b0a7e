"""Writing an exported model's folder, and loading one."""

import ast
import contextlib
import inspect
import json
import runpy
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import jinja2
import numpy as np
import torch
from safetensors.torch import save_file

from orbis_ray.data.images import decode
from orbis_ray.data.packed.texts import TOKENIZER_FILE
from orbis_ray.data.tables import cells
from orbis_ray.errors import InputError, StageError, describe
from orbis_ray.export.choice import Choice
from orbis_ray.export.restored import Restored
from orbis_ray.export.source import ModelSource, network_source
from orbis_ray.models import text_encoder
from orbis_ray.models.hf_backbone import HfBackbone
from orbis_ray.store import files
from orbis_ray.tracking.pyfunc import save_mlflow_model

FORMAT = "orbis_ray model 1"
_CONFIG, _CODE, _WEIGHTS = "config.json", "model.py", "model.safetensors"
_PACKAGES = {"image": ["pillow"], "text": ["tokenizers", "transformers"], "vector": []}
_LARGEST_DRIFT = 0.02
"""How far the headline metric may move. bfloat16 or another device moves a few borderline images, changed code many."""
_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("orbis_ray", "export"), trim_blocks=True)


@dataclass(frozen=True)
class Exported:
    """The headline metric on test, as the record has it and as the exported files give it."""

    recorded: float | None
    measured: float | None
    """The headline on test as the exported model gives it, or None if that was not checked."""


def check_destination(destination: str, key: str) -> None:
    """Refuse a destination that holds anything but the same trial's earlier export."""
    if files.stat(destination) or (files.children(destination) and _config(destination).get("key") != key):
        raise InputError(f"--to: {destination} is not empty. Name a new folder.")


def write_model(choice: Choice, trial: Restored, destination: str, check: bool = True) -> Exported:
    """Write the folder. With `check`, the model runs over the test split, and is refused if it misses its record."""
    metric = f"test_{trial.headline}"
    recorded, measured = trial.record.metrics.get(metric), None
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "model")
        try:
            source = network_source(trial.method.network, trial.scores, trial.source.shape.size, trial.encoder)
        except Exception as error:  # tracing runs a plug-in's code on stand-ins for tensors
            raise _untraceable(describe(error)) from error
        config = _describe(choice, trial)
        packages = [*_PACKAGES[config["inputs"]], *(["timm"] if "import timm" in source.imports else [])]
        texts = dict.fromkeys(config["preprocessing"].get("text_columns", ()), "string")
        save_mlflow_model(folder, packages, {"image": "binary"} if trial.source.geometry else texts)
        if trial.source.tokenizer:
            (folder / TOKENIZER_FILE).write_bytes(trial.store[trial.source.tokenizer].read(TOKENIZER_FILE))
        (folder / _CONFIG).write_text(json.dumps(config, indent=2, ensure_ascii=False) + "\n", "utf-8")
        (folder / _CODE).write_text(_code(source, trial, config, packages), "utf-8")
        state = {name: value.clone(memory_format=torch.contiguous_format) for name, value in source.state.items()}
        save_file(state, folder / _WEIGHTS, {name: json.dumps(config[name]) for name in ("classes", "preprocessing")})

        model = _run(folder).load()
        _compare(model, trial)
        if check:
            measured = trial.test_headline(model)
        if recorded is not None and measured is not None and abs(measured - recorded) > _LARGEST_DRIFT:
            raise StageError(
                f"the rebuilt model has {metric} {measured:.4f}, and its record {recorded:.4f}: the code has changed "
                "since it was trained. Go back to that code, run the sweep again, or export with --no-check."
            )
        try:
            # The configuration goes first, so that an interrupted export may be written over.
            for path in sorted(filter(Path.is_file, folder.iterdir()), key=lambda path: path.name != _CONFIG):
                files.write(f"{destination}/{path.name}", path.read_bytes())
        except OSError as error:
            raise InputError(f"--to: cannot write to {destination}: {error}") from None
    return Exported(recorded, measured)


@contextlib.contextmanager
def opened(folder: str) -> Iterator[SimpleNamespace]:
    """The names in an exported folder's `model.py`, which this runs."""
    if not _config(folder) or not all(files.stat(f"{folder}/{name}") for name in (_CODE, _WEIGHTS)):
        raise InputError(f"{folder} is not an exported model. Make one with `orbis-ray export`.")
    with tempfile.TemporaryDirectory() as copy:
        if files.is_remote(folder):
            for name in {_CONFIG, _CODE, _WEIGHTS, TOKENIZER_FILE} & set(files.children(folder)):
                files.write(f"{copy}/{name}", files.read(f"{folder}/{name}"))
        yield _run(Path(copy if files.is_remote(folder) else folder))


def _run(folder: Path) -> SimpleNamespace:
    return SimpleNamespace(**runpy.run_path(str(folder / _CODE)))


def _config(folder: str) -> dict[str, Any]:
    """The contents of an export's `config.json`. Empty if `folder` is no export."""
    with contextlib.suppress(OSError, ValueError, AttributeError):
        config = json.loads(files.read(f"{folder}/{_CONFIG}"))
        if config.get("format") == FORMAT:
            return config
    return {}


def _describe(choice: Choice, trial: Restored) -> dict[str, Any]:
    source, encoding = trial.source, choice.data.encoding
    if source.geometry:
        preprocessing = {name: value for name, value in asdict(source.geometry).items() if value is not None}
        if "white" not in preprocessing:
            del preprocessing["black"]
    else:
        preprocessing = ({"text_columns": ["text"]} if source.tokenizer else {"length": source.shape.size}) | encoding
    return {
        "format": FORMAT,
        "inputs": source.shape.kind,
        "classes": choice.data.classes,
        "multi_label": trial.context.task.multi_label,
        "preprocessing": preprocessing,
        "sweep": choice.plan.name,
        "key": choice.key,
        "row": choice.labels,
        "select": trial.record.select,
        "step": trial.record.step,
        "metrics": trial.record.metrics,
        "settings": choice.settings | {"select": trial.record.select},
        **({"transformer": trial.backbone.config} if isinstance(trial.backbone, HfBackbone) else {}),
    }


def _code(source: ModelSource, trial: Restored, config: dict[str, Any], packages: list[str]) -> str:
    module = {"image": decode, "text": text_encoder, "vector": cells}[config["inputs"]]
    copied = inspect.getsource(module)
    after_docstring = "".join(copied.splitlines(keepends=True)[ast.parse(copied).body[0].end_lineno :])
    return _TEMPLATES.get_template("model.py.j2").render(
        source=source,
        kind=config["inputs"],
        packages=["torch", "safetensors", "numpy", *packages],
        size=trial.source.shape.size,
        classes=len(config["classes"]),
        multi_label=config["multi_label"],
        columns=config["preprocessing"].get("text_columns"),
        copied=after_docstring.lstrip(),
    )


def _compare(model: torch.nn.Module, trial: Restored) -> None:
    inputs = trial.examples()
    with torch.no_grad():
        if not np.allclose(model(inputs.clone()).numpy(), trial.scores(inputs), rtol=1e-3, atol=1e-3):
            raise _untraceable("the traced model gives other scores")


def _untraceable(reason: str) -> StageError:
    return StageError(
        f"cannot write this network as plain torch ({reason}). Its forward pass and its main inference rule must be "
        "tensor operations that torch.fx can trace, with no branch on a tensor's value or shape."
    )

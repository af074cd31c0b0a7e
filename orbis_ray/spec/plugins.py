"""Methods, add-ons, data sets, models, tasks and metrics from the user's own files and modules."""

import difflib
import importlib
import importlib.util
import inspect
import os
import re
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from orbis_ray.data.dataset import DATASETS, Dataset
from orbis_ray.errors import InputError, OrbisError, describe
from orbis_ray.evaluation.metric import METRICS, Metric
from orbis_ray.graph.code import add_import_root
from orbis_ray.graph.plugin_code import PluginCode, import_plugin
from orbis_ray.methods import METHODS
from orbis_ray.models.backbone import BACKBONES, Backbone
from orbis_ray.registry import Registry
from orbis_ray.spec.layers import Given
from orbis_ray.spec.notebook import ONLY_CLASS
from orbis_ray.spec.sections import FIXED_OWNERS
from orbis_ray.training.estimator import Estimator
from orbis_ray.training.method import AddOn, Method
from orbis_ray.training.spec import is_built_in
from orbis_ray.training.task import TASKS, Task

_REGISTRIES: dict[type, Registry[Any]] = {
    Method: METHODS,
    AddOn: METHODS,
    Estimator: METHODS,
    Dataset: DATASETS,
    Backbone: BACKBONES,
    Task: TASKS,
    Metric: METRICS,
}


def load_plugins(named: Sequence[Given]) -> PluginCode:
    """Register every class of these files or modules that has a `name` of its own."""
    for registry in _REGISTRIES.values():  # an earlier sweep of this process may have had other plug-ins
        registry.forget_added()
    modules = []
    for given in named:
        try:
            modules.append(module := _imported(given))
            _register(module)
        except Exception as error:  # it is the user's code, which may raise anything
            frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith("<")]
            inside = [f for f in frames if f.name == "<module>" and not isinstance(error, OrbisError | SyntaxError)]
            place = f" ({inside[0].filename}, line {inside[0].lineno})" if inside else ""
            untyped = getattr(error, "code", None) == "model-field-missing-annotation"
            cause = "a setting needs a type, as in `gamma: float = 2.0`" if untyped else describe(error)
            raise given.refused(f"{cause}{place}") from error
    return PluginCode.of([module.__name__ for module in modules])


def plugin_location(given: Given) -> str:
    """A module's name, or a file's absolute path."""
    name = str(given.value)
    return given.origin.absolute(name) if name.endswith(".py") else name


def _imported(given: Given) -> ModuleType:
    name = plugin_location(given)
    if not name.endswith(".py"):
        if not re.fullmatch(r"\w+(\.\w+)*", name):
            raise InputError("accepted: a .py file, or the name of an installed module")
        return import_plugin(name)
    path = Path(name)
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    if "." in path.stem:
        raise InputError("Python cannot import a file with a second dot in its name. Rename it")
    add_import_root(str(path.parent))
    found = importlib.util.find_spec(path.stem)
    if not (found and found.origin and os.path.realpath(found.origin) == os.path.realpath(path)):
        raise InputError(f"Python already has another module named '{path.stem}'. Rename the file")
    return import_plugin(path.stem)


def _register(module: ModuleType) -> None:
    members = [vars(module)[ONLY_CLASS]] if ONLY_CLASS in vars(module) else vars(module).values()
    classes = [each for each in members if isinstance(each, type) and "name" in vars(each)]
    own = [each for each in classes if not is_built_in(each)]
    found: list[tuple[Any, Registry[Any]]] = [
        (kind, registry) for kind in own for base, registry in _REGISTRIES.items() if issubclass(kind, base)
    ]
    if not found:
        raise InputError(
            "it has no subclass of Method, AddOn, Estimator, Dataset, Backbone, Task or Metric with a `name`"
        )
    for kind, registry in found:
        name = vars(kind)["name"]
        if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_]*", name):
            raise InputError(f"the name of {kind.__name__} must be lower-case letters, digits and underscores")
        # Methods and models own the settings under their names.
        rival: Any = {METHODS: BACKBONES, BACKBONES: METHODS}.get(registry)
        is_shared = rival and name in rival and kind.Settings.model_fields.keys() & rival[name].Settings.model_fields
        if is_shared or (rival and name in (*FIXED_OWNERS, "search")):
            raise InputError(f"the name '{name}' of {kind.__name__} is taken by other settings")
        if registry is METHODS:
            _check_overrides(kind)
        registry.add(name, kind)


def _check_overrides(kind: type) -> None:
    """Refuse a misspelt hook, with which plain training would be reported under the user's name."""
    built_in = next(base for base in kind.__mro__ if is_built_in(base))
    hooks = [name for name, _ in inspect.getmembers(built_in, inspect.isroutine) if not name.startswith("_")]
    source = inspect.getsource(sys.modules[kind.__module__])
    for name, member in vars(kind).items():
        is_stray = (
            inspect.isroutine(member)
            and name[0] != "_"
            and name not in hooks
            and not re.search(rf"\b(self|cls|{kind.__name__})\.{name}\b", source)
        )
        if is_stray and (meant := difflib.get_close_matches(name, set(hooks) - vars(kind).keys(), 1, 0.7)):
            raise InputError(f"nothing calls {kind.__name__}.{name}. Did you mean '{meant[0]}'?")

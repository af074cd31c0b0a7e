"""What a sweep file can name, with defaults and descriptions, and the same as a JSON Schema for editors."""

import inspect
import sys
from functools import cache
from typing import Any

from orbis_ray.data.dataset import DATASETS
from orbis_ray.evaluation.looks import FIRST_LOOK, LAST_LOOK
from orbis_ray.methods import METHODS
from orbis_ray.models.backbone import BACKBONES
from orbis_ray.spec.ablation import AblationSettings
from orbis_ray.spec.layers import REPLACES_DEFAULT
from orbis_ray.spec.search import KINDS, SearchSettings, shipped_spaces
from orbis_ray.spec.sections import all_settings
from orbis_ray.training.finder import Finder
from orbis_ray.training.method import AddOn
from orbis_ray.training.spec import Declaration, is_built_in

TRY_FIRST = (
    "Try first: adjust and groupdro if you have bias labels, and groupdro+committee and lff if you have none. "
    "A finder, joined with +, gives its inferred bias labels to any method that needs them."
)
_TEXT = {"type": "string"}
_WITH_VARIABLE = {"type": "string", "pattern": r"\$\{|%\s*$"}
"""The schema of a value that comes from a variable, or is a percentage."""


def summary(kind: type) -> str:
    """The first sentence about a method, data set or model."""
    text = vars(kind).get("__doc__") if not is_built_in(kind) else None
    first_paragraph = inspect.cleandoc(text or sys.modules[kind.__module__].__doc__ or "").partition("\n\n")[0]
    return " ".join(first_paragraph.split())


def role(kind: type) -> str:
    """The heading that a component is listed under."""
    if issubclass(kind, AddOn):
        return "Add-ons"
    return "Finders" if issubclass(kind, Finder) else "Methods"


def needs(kind: type[Declaration]) -> str:
    """What a component needs beyond class labels, in a few words."""
    found = []
    if kind.needs_bias_labels:
        found.append(f"bias labels ({', '.join(kind.needs_bias_labels)})")
    if kind.uses_pool:
        found.append("an open set")
    if kind.input_kinds != Declaration.input_kinds:
        found.append(" or ".join(f"{each}s" for each in kind.input_kinds))
    return ", ".join(found) or "nothing"


def settings_with_defaults(dataset: str) -> dict[str, tuple[Any, str]]:
    """Each setting's default for this data set, and its description."""
    recipe = DATASETS[dataset].defaults({}) | {"dataset": dataset}
    found = {}
    for key, owner, attribute in all_settings([dataset]):
        field = owner.model_fields[attribute]
        default = recipe.get(key, field.get_default(call_default_factory=True))
        found[key] = (default, " ".join((field.description or "").split()))
    for key, rival in REPLACES_DEFAULT.items():
        if found[key][0] is not None:
            found[rival] = (None, found[rival][1])
    return found


def json_schema() -> dict[str, Any]:
    """The JSON Schema of a sweep file, with the settings of the plug-ins that are loaded."""
    values: dict[str, dict[str, Any]] = {}
    properties = cache(lambda owner: owner.model_json_schema()["properties"])
    for key, owner, _ in all_settings(DATASETS.names()):
        schema = {part: value for part, value in properties(owner)[key.rpartition(".")[2]].items() if part != "title"}
        described = {"description": schema.pop("description", ""), "anyOf": [_WITH_VARIABLE]}
        if schema not in values.setdefault(key, described)["anyOf"]:
            values[key]["anyOf"].append(schema)
    addons = [name for name in METHODS.names() if role(METHODS[name]) != "Methods"]
    hosts = [name for name in METHODS.names() if name not in addons]
    values["method"]["examples"] = [*hosts, *(f"{name}+orbis" for name in hosts), *(f"lff+{name}" for name in addons)]
    values["dataset"]["anyOf"] = [_WITH_VARIABLE, {"enum": DATASETS.names()}]
    values["model"]["examples"] = BACKBONES.names()
    settings = {key: {"$ref": f"#/$defs/setting.{key}"} for key in values}
    axes = {key: _one_or_more(reference) for key, reference in settings.items()}
    span = {"type": "object", "properties": {kind: {"type": "array"} for kind in KINDS}, "additionalProperties": False}
    space = _mapping({key: {"$ref": "#/$defs/range"} for key in values})
    search = SearchSettings.model_json_schema()
    search["properties"]["space"] |= _one_or_more(
        {"anyOf": [{**_TEXT, "examples": ["auto", *shipped_spaces()]}, space]}
    )
    ablate = AblationSettings.model_json_schema()
    removal = {"anyOf": [_TEXT, _mapping(settings)]}
    ablate["properties"]["without"]["anyOf"] = [
        *_one_or_more(_TEXT)["anyOf"],
        {"type": "object", "additionalProperties": removal},
    ]
    cap = _mapping({"up_to": {"type": "integer", "minimum": FIRST_LOOK, "maximum": LAST_LOOK}})
    seeds = [*_one_or_more({"type": "integer", "minimum": 0})["anyOf"], {"const": "auto"}, cap]
    grid = {"$ref": "#/$defs/grid"}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "An orbis_ray sweep file",
        "$defs": {"grid": _one_or_more(_mapping(axes, groups_may_be_lists=True)), "range": span}
        | {f"setting.{key}": value for key, value in values.items()},
        "type": "object",
        "additionalProperties": False,
        "properties": {
            "name": {**_TEXT, "description": "The sweep's folder and MLflow experiment. By default the file's stem."},
            "extends": {**_one_or_more(_TEXT), "description": "Files to start from. This file wins."},
            "plugins": {**_one_or_more(_TEXT), "description": "Python files or modules with your own components."},
            "base": {**_mapping(settings), "description": "Settings for every cell."},
            "variants": {
                "type": "object",
                "additionalProperties": _mapping(settings | {"grid": grid, "search": search}),
            },
            "grid": {**grid, "description": "A product of axes, or a list of such products."},
            "exclude": _one_or_more(_mapping(axes | {"variant": _one_or_more(_TEXT)})),
            "ablate": {"anyOf": [*_one_or_more(_TEXT)["anyOf"], ablate, {"type": "null"}]},
            "seeds": {"anyOf": seeds, "description": "A count, a list, auto, or auto with a cap: {up_to: 12}."},
            "margin": {"type": ["string", "number"], "description": "A difference within this of 0 is `same`."},
            "baseline": {"type": ["string", "null"], "description": "The variant or method to take differences from."},
            "metric": {"type": ["string", "null"], "description": "The headline of the tables."},
            "subject_to": {"type": ["object", "null"], "description": "Bounds on validation, as {parity_gap: 5%}."},
            "tradeoff": {"type": ["array", "null"], "items": _TEXT, "description": "The two metrics of a frontier."},
            "tuned": {**_one_or_more(_TEXT), "description": "The grid axes that are hyperparameters."},
            "search": search,
        },
    }


def _one_or_more(schema: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": [schema, {"type": "array", "items": schema}]}


def _mapping(properties: dict[str, Any], groups_may_be_lists: bool = False) -> dict[str, Any]:
    """Accepts each key both dotted and nested."""
    groups: dict[str, dict[str, Any]] = {}
    for key, schema in properties.items():
        prefix, dot, name = key.partition(".")
        if dot:
            groups.setdefault(prefix, {})[name] = schema
    nested = {prefix: _mapping(members) for prefix, members in groups.items()}
    if groups_may_be_lists:
        nested = {prefix: _one_or_more(schema) for prefix, schema in nested.items()}
    return {
        "type": ["object", "null"],
        "additionalProperties": False,
        "properties": properties | nested,
        "patternProperties": {r"^(command\.)?values\.": {}},  # the user names these
    }

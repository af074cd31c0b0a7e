"""The `list` and `schema` verbs."""

import json
from collections.abc import Iterable
from typing import Annotated, Any

import typer

from orbis_ray.errors import InputError, suggestion

Plugins = Annotated[
    list[str] | None,
    typer.Option("--plugin", metavar="FILE", help="Include a plug-in file or module. May be repeated."),
]
_TOPICS = ("methods", "datasets", "models", "spaces", "settings")


def list_names(
    topic: Annotated[
        str | None, typer.Argument(metavar="[TOPIC]", help=f"{', '.join(_TOPICS)}, or a prefix such as train or lff.")
    ] = None,
    dataset: Annotated[str, typer.Option(metavar="NAME", help="The data set whose defaults are shown.")] = "digits",
    plugins: Plugins = None,
) -> None:
    """List methods, data sets, models, search spaces, and settings with their defaults."""
    from orbis_ray.data.dataset import DATASETS
    from orbis_ray.methods import METHODS
    from orbis_ray.models.backbone import BACKBONES
    from orbis_ray.spec.catalogue import TRY_FIRST, needs, role, settings_with_defaults, summary
    from orbis_ray.spec.search import read_space_named, shipped_spaces

    _load(plugins)
    if topic in (None, "methods"):
        kinds = [METHODS[name] for name in METHODS.names()]
        for title in ("Methods", "Finders", "Add-ons"):
            joined = "" if title == "Methods" else "+"
            rows = [(joined + kind.name, needs(kind), summary(kind)) for kind in kinds if role(kind) == title]
            _print(title, [("", "Needs", "What it is"), *rows])
        print(f"{TRY_FIRST}\n")
    if topic in (None, "datasets"):
        _print("Data sets", ((name, summary(DATASETS[name])) for name in DATASETS.names()))
    if topic in (None, "models"):
        _print(
            "Models (or any timm name, or hf:NAME)", ((name, summary(BACKBONES[name])) for name in BACKBONES.names())
        )
    if topic in (None, "spaces"):
        _print("Search spaces", ((name, ", ".join(read_space_named(name))) for name in shipped_spaces()))
    if topic is None:
        print("`orbis-ray list settings --dataset NAME` shows every setting with its default.")
    elif topic not in _TOPICS[:-1]:
        settings = settings_with_defaults(dataset)
        chosen = [key for key in settings if topic in ("settings", key, key.partition(".")[0])]
        if not chosen:
            known = {*_TOPICS, *(key.partition(".")[0] for key in settings)}
            raise InputError(f"nothing to list under '{topic}'. {suggestion(topic, known, most_listed=60)}")
        lines = ((key, _as_written(settings[key][0]), settings[key][1]) for key in chosen)
        _print(f"Settings, with the defaults of {dataset} (a method may have its own)", lines)


def schema(plugins: Plugins = None) -> None:
    """Print the JSON Schema of a sweep file, which gives an editor completion and checking."""
    from orbis_ray.spec.catalogue import json_schema

    _load(plugins)
    print(json.dumps(json_schema(), ensure_ascii=False))


def _load(plugins: list[str] | None) -> None:
    from orbis_ray.spec.layers import Given, Origin
    from orbis_ray.spec.plugins import load_plugins

    load_plugins([Given("plugins", plugin, Origin("--plugin")) for plugin in plugins or ()])


def _as_written(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def _print(title: str, rows: Iterable[tuple[str, ...]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(Column(style="bold", no_wrap=True), box=None, show_header=False)
    for row in rows:
        table.add_row(*map(Text, row))
    Console().print(Text(title), table, "")

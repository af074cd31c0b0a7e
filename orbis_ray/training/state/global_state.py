"""The part of a checkpoint that holds a trial's values of the plug-ins' global variables."""

import contextlib
from types import SimpleNamespace
from typing import Any

from orbis_ray.errors import StageError
from orbis_ray.graph.plugin_globals import PluginGlobals
from orbis_ray.training.state.restoring import restore
from orbis_ray.training.state.snapshot import Snapshot
from orbis_ray.training.state.value_kinds import saves_itself

_GLOBALS = "plug-in globals"


def with_globals(state: dict[str, Any], variables: PluginGlobals) -> dict[str, Any]:
    """A run's state with its global variables. One that cannot be saved, such as a client, is taken for a cache."""
    first = variables.on_import()
    savable = {name: value for name, value in variables.changeable().items() if _can_save(value, first.get(name))}
    return state | {_GLOBALS: Snapshot(SimpleNamespace(**savable)).content} if savable else state


def restore_globals(state: dict[str, Any], variables: PluginGlobals) -> dict[str, Any]:
    """Give `variables` the values that `with_globals` added to this state, and return the run's own part."""
    if _GLOBALS in state:
        twin = SimpleNamespace(**variables.changeable())
        restore(twin, state[_GLOBALS])
        variables.assign(vars(twin))
    return {name: part for name, part in state.items() if name != _GLOBALS}


def _can_save(value: Any, first: Any) -> bool:
    """Whether a resumed run can take on this value of a variable that starts as `first`."""
    with contextlib.suppress(StageError):
        fixed = list(Snapshot(SimpleNamespace(value=value)).fixed.values())
        # An optimiser cannot be rebuilt, but its state can be loaded into the one that the import made.
        has_twin = saves_itself(value) and type(first) is type(value)
        return len(fixed) == (1 if has_twin else 0)
    return False

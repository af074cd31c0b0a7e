"""A sweep file's `ablate`: its components, how each is taken out, and the combinations that its design runs."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from orbis_ray.data.dataset import DATASETS
from orbis_ray.errors import InputError
from orbis_ray.settings import Settings
from orbis_ray.spec import limits
from orbis_ray.spec.layers import Given, Layer, Origin, as_layer, as_list, dotted, shown, stacked, with_rivals
from orbis_ray.spec.names import dataset_name, is_one_line, looked_up, method_name
from orbis_ray.spec.sections import validated
from orbis_ray.store.plans import FULL, NONE, Design

_MOST_FACTORIAL_BY_DEFAULT = 4
WITHOUT_COLUMNS = "data.without_columns"


class AblationSettings(Settings):
    """The `ablate.*` settings."""

    of: str | None = None
    """The variant that is the full method; by default `base`."""
    without: Any = None
    """Each component by name, with how to take it out: the name of an add-on, a finder or a feature column, or a
    mapping of settings. A list of such names stands for components of the same names."""
    design: Literal["factorial", "leave_one_out", "cumulative"] | None = None
    """Every combination; the full method less each component; or the components added in their order. By default
    `factorial` for up to four components, and `leave_one_out` beyond."""
    retune: bool = False
    """Whether each row is tuned as the full method is. By default it takes the full method's tuned settings."""


@dataclass(frozen=True, eq=False)
class Removal:
    """How one component is taken out: by dropping a name, or by settings."""

    component: str
    origin: Origin
    dropped: str = ""
    """A part of the method or else a feature column."""
    settings: Layer = field(default_factory=dict)

    def error(self, reason: str) -> InputError:
        """An error about this component, at its line of the sweep file."""
        return self.origin.error(f"ablate: the component '{self.component}' {reason}")


@dataclass(frozen=True)
class Ablation:
    """A checked `ablate`."""

    of: str
    """The variant that is the full method; empty for `base`."""
    removals: tuple[Removal, ...]
    design: Design
    retune: bool
    origin: Origin

    @classmethod
    def read(cls, written: Layer) -> "Ablation | None":
        """From the `ablate.*` settings. None if there are none."""
        if not written:
            return None
        settings: AblationSettings = validated("ablate", AblationSettings, list(written.values()))
        origin = next(iter(written.values())).origin
        if not settings.without:
            raise origin.error("ablate: name the components under ablate.without, or write ablate: [be, orbis]")
        removals = _removals(written["ablate.without"])
        design = settings.design or ("factorial" if len(removals) <= _MOST_FACTORIAL_BY_DEFAULT else "leave_one_out")
        most = limits.FACTORIAL_COMPONENTS if design == "factorial" else limits.COMPONENTS
        if len(removals) > most:
            raise origin.error(f"ablate: it has {len(removals):,} components, and the limit for {design} is {most}")
        return cls(settings.of or "", removals, design, settings.retune, origin)

    @property
    def components(self) -> list[str]:
        """The components' names, in the file's order."""
        return [removal.component for removal in self.removals]

    @property
    def combinations(self) -> list[tuple[str, ...]]:
        """The components that each row has, in the order of the table."""
        names = tuple(self.components)
        if self.design == "leave_one_out":
            return [names, *(tuple(name for name in names if name != absent) for absent in names)]
        if self.design == "cumulative":
            return [names[:count] for count in range(len(names) + 1)]
        return [present for count in range(len(names) + 1) for present in itertools.combinations(names, count)]

    def variant(self, present: Sequence[str]) -> str:
        """The name of the row that has these components."""
        return FULL if len(present) == len(self.removals) else " + ".join(present) or NONE

    def absent(self, present: Collection[str]) -> list[Removal]:
        """The removals that leave these components."""
        return [removal for removal in self.removals if removal.component not in present]

    def changing(self, tables: Sequence[Mapping[tuple[str, ...], object]]) -> list[Removal]:
        """The removals that change a value in one of these tables, each of which has a value for each combination."""
        changed = set()
        for table in tables:
            for present, value in table.items():
                for name in present:
                    if table.get(tuple(other for other in present if other != name), value) != value:
                        changed.add(name)
        return [removal for removal in self.removals if removal.component in changed]

    def settings(self, present: Collection[str]) -> Layer:
        """The settings that take all other components out."""
        layer: Layer = {}
        set_by: dict[str, Removal] = {}
        for removal in reversed(self.absent(present)):  # so that the earlier of two wins
            for key, given in removal.settings.items():
                clashes = [other for other in with_rivals([key]) if other in layer]
                if self.design != "cumulative" and any(k != key or layer[k].value != given.value for k in clashes):
                    raise removal.error(
                        f"and '{set_by[clashes[0]].component}' both set {key}, so no row can lack both. If one is part "
                        "of the other, use design: cumulative, and list the outer one first."
                    )
                set_by[key] = removal
            layer = stacked(layer, removal.settings)
        return layer

    def with_only(self, present: Collection[str], full: Layer) -> Layer:
        """The full method's settings, with all other components taken out."""
        layer = stacked(full, self.settings(present))
        for removal in self.absent(present):
            if removal.dropped:
                layer = stacked(layer, _dropping(removal, full, layer))
        return layer


def written_ablation(lower: Layer, document: dict[str, Any], origin: Origin) -> Layer:
    """The `ablate.*` settings of `lower` under those of a document. An empty `ablate` ends an inherited one."""
    own = [given for given in dotted(document, origin) if given.key.partition(".")[0] == "ablate"]
    if "ablate" in document and not document["ablate"]:
        return {}
    return lower | as_layer(replace(given, key="ablate.without") if given.key == "ablate" else given for given in own)


def _removals(given: Given) -> tuple[Removal, ...]:
    written = given.written
    named = list(written.items()) if isinstance(written, dict) else [(name, name) for name in as_list(written)]
    removals: dict[str, Removal] = {}
    for key, how in named:
        if isinstance(key, dict | list | bool) or key is None:
            raise given.refused("a list holds names. Give settings as a mapping: {decay: {train.weight_decay: 0}}")
        name, origin = str(key).strip(), given.origin.at(written, key)
        if not name or not is_one_line(name) or name in (FULL, NONE) or " + " in name or " × " in name:
            raise origin.error(f"ablate: a component cannot be named {shown(name)}, since rows are named after them")
        removal = Removal(name, origin)
        if name in removals:
            raise removal.error("is listed twice")
        if isinstance(how, dict) and how:
            removals[name] = replace(removal, settings=as_layer(dotted(how, origin)))
        elif how is None or type(how) in (str, int):
            removals[name] = replace(removal, dropped=name if how is None else str(how).strip())
        else:
            raise removal.error(
                f"is taken out by the name of an add-on, a finder or a column, or by settings, and not by {shown(how)}"
            )
    return tuple(removals.values())


def _dropping(removal: Removal, full: Layer, row: Layer) -> Layer:
    """The setting that takes a part out of the row's method, or else a column out of its input."""
    name = removal.dropped.lower()
    if name in _method_parts(full):
        host, *joined = _method_parts(row)
        parts = ["vanilla" if host == name else host, *(part for part in joined if part != name)]
        return {"method": Given("method", "+".join(parts), removal.origin)}
    if WITHOUT_COLUMNS.partition(".")[2] in DATASETS[dataset_name(full)].Settings.model_fields:
        earlier = as_list(row[WITHOUT_COLUMNS].written) if WITHOUT_COLUMNS in row else []
        return {WITHOUT_COLUMNS: Given(WITHOUT_COLUMNS, [*earlier, removal.dropped], removal.origin)}
    raise removal.error(
        f"drops {shown(removal.dropped)}, which is no part of the full method, {'+'.join(_method_parts(full))}. "
        "To take a component out by settings, give them as a mapping, such as {train.weight_decay: 0}."
    )


def _method_parts(given: Layer) -> list[str]:
    return looked_up(given["method"], method_name).split("+") if "method" in given else ["vanilla"]

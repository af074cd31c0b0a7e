"""What a sweep would do, found without running or writing anything."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from orbis_ray.errors import InputError
from orbis_ray.graph.code import files_read_on_import
from orbis_ray.graph.stage import Stage
from orbis_ray.methods.command import CommandSettings
from orbis_ray.planning.counts import Counts, count
from orbis_ray.planning.downloads import missing_downloads
from orbis_ray.planning.memory import largest_memory
from orbis_ray.planning.planner import Planner
from orbis_ray.planning.rows import PlannedRows
from orbis_ray.results.tuning import with_inner
from orbis_ray.store.entries import Ref, Store
from orbis_ray.store.plans import Plan, invocations, load_plan
from orbis_ray.training.estimator import Estimator
from orbis_ray.training.fitting import FitStage
from orbis_ray.training.memory import Memory

_MOST_COMPARED = 50
"""Stored stages of one kind, other than rows' trials, that a missing one is compared with."""
_DIGESTED = {
    "code": "its code changed",
    "libraries": "a library that its plug-in imports changed",
    "reads": "something that its plug-in reads changed",
    "data": "the labelled data or its size changed",
    "images": "other images",
    "open": "other open images",
    "paths": "the paths of the files left out changed",
    "train": "other training images",
    "held_out": "other validation or test images",
    "pool": "other open images are selected",
    "init": "other initial weights",
    "earlier": "a trial that it builds on changed",
    "table": "another encoder",
    "embeddings": "another encoder",
}


@dataclass
class StageForecast:
    """The stages of one kind."""

    stored: int = 0
    to_run: int = 0
    pending: int = 0
    """Trials whose keys need the output of a stage that has yet to run."""
    steps: int = 0
    reasons: Counter[str] = field(default_factory=Counter)


class FurtherWork(NamedTuple):
    """What the later looks of `seeds: auto` add if every row goes to the cap."""

    trials: int
    steps: int


@dataclass(frozen=True)
class Forecast:
    """What `--dry-run` shows."""

    plan: Plan
    labels: list[str]
    """One for each of the plan's cells."""
    counts: Counts
    stages: dict[str, StageForecast]
    memory: tuple[str, Memory] | None
    """What needs most memory, by name, and how much."""
    downloads: list[str]
    """The names of the published weights that are not in the store."""
    further: FurtherWork | None
    """None if the number of seeds is fixed, or all looks are taken. The other figures are then the whole work."""


def forecast(planner: Planner) -> Forecast:
    builder = planner.start().builder
    builder.take_ready()
    plan, counts = planner.plan("dry run"), count(planner)
    stages: dict[str, StageForecast] = defaultdict(StageForecast)
    tuning = {trial.stage.ref.key for each in planner.tunings for trial in each.trials if trial.stage}
    earlier = _Earlier(builder.store, plan, tuning)
    for ref in builder.stored:
        stages[ref.kind].stored += 1
    for ref, work in builder.missing.items():
        resumes = work.stage.key_inputs.get("trial", ref.key) in builder.listing("checkpoints")
        stages[ref.kind].to_run += 1
        stages[ref.kind].steps += work.stage.steps
        stages[ref.kind].reasons["continues from a checkpoint" if resumes else earlier.reason(work.stage)] += 1
    pending: dict[Any, int] = {}
    for rows in planner.cells:
        steps = _steps(planner, rows)
        if rows.trials_unasked:
            unplanned = rows.trials_unasked + sum(not t.stage for t in (rows.tuning.trials if rows.tuning else ()))
            pending |= {(rows, number): steps for number in range(unplanned)}
        else:
            pending |= {planner.trials.identity(t): steps for t in rows.trials if not t.stage and not t.error}
    stages["trials"].pending = len(pending)
    stages["trials"].steps += sum(pending.values())
    stages["trials"] = stages.pop("trials")
    labels = [rows.cell.label for rows in planner.cells]
    downloads = [stage.label for stage in missing_downloads(planner.sweep, builder.store)] if counts.left else []
    return Forecast(
        plan, labels, counts, dict(stages), largest_memory(planner), list(dict.fromkeys(downloads)), _further(planner)
    )


def refuse_missing_scripts(planner: Planner) -> None:
    """Refuse a command that is to run and whose script does not exist, which only starting it would show."""
    for work in planner.builder.missing.values():
        if isinstance(work.stage, FitStage) and isinstance(work.stage.spec.method.settings, CommandSettings):
            work.stage.spec.method.settings.check_script(work.stage.spec.seed)


def _steps(planner: Planner, rows: PlannedRows) -> int:
    setup = rows.trials[0].setup
    if issubclass(setup.spec.method.kind, Estimator):
        return 1
    return setup.spec.looped.train.total_steps(len(planner.datasets[setup.data].train))


def _further(planner: Planner) -> FurtherWork | None:
    if not planner.waves or planner.waves.has_ended:
        return None
    seeds = planner.waves.most_further()
    return FurtherWork(sum(count for _, count in seeds), sum(count * _steps(planner, rows) for rows, count in seeds))


class _Earlier:
    """The sweep's last invocation, to say why a stage is missing from the store."""

    def __init__(self, store: Store, plan: Plan, tuning: set[str]) -> None:
        """`tuning` has the keys of the trials of searches and tuned grids, which belong to no row."""
        self._entry, self._tuning = cache(store.get), tuning
        self._by_kind: dict[str, list[Ref]] = defaultdict(list)
        self._predecessors: dict[str | None, str] = {}
        try:
            last = load_plan(store, plan.name, invocations(store, plan.name)[-1])
        except (IndexError, InputError):
            return
        keys = {identity: row.key for identity, row in zip(last.row_names(), last.rows, strict=True) if row.key}
        for identity, row in zip(plan.row_names(), plan.rows, strict=True):
            self._predecessors |= {row.key: keys[identity]} if identity in keys else {}
        for kind, _, key in (entry.partition("/") for entry in sorted(set(last.entries) - set(plan.entries))):
            self._by_kind[kind].append(Ref(kind, key))
        tried = (point.trials[:1] for search in last.searches for each in with_inner(search) for point in each.points)
        self._by_kind["trials"] = [Ref("trials", key) for keys in tried for key in keys if key not in tuning]

    def reason(self, stage: Stage) -> str:
        """Why a stage is to run, in a few words."""
        if stage.replaces:
            return "--rerun asks for it, or a stage that it builds on is made again"
        if stage.changed_reads:
            more = len(stage.changed_reads) - 1
            return f"its plug-in reads {stage.changed_reads[0]}, which changed" + (
                f" (and {more} more)" if more else ""
            )
        kind, key = stage.ref
        if kind == "trials" and key not in self._tuning:
            refs = [Ref(kind, self._predecessors[key])] if key in self._predecessors else []
        else:
            refs = self._by_kind[kind][:_MOST_COMPARED]
        changes = [key_changes(entry.key_inputs, stage.key_inputs) for entry in map(self._entry, refs) if entry]
        if not changes:
            return "not stored yet"
        reason = "; ".join(min(changes, key=len)[:3])
        if read := list(files_read_on_import(stage.code_roots())):
            reason = reason.replace(
                _DIGESTED["code"], f"its code changed, or what it reads on import ({', '.join(read[:3])})"
            )
        return reason


def key_changes(old: Any, new: Any, name: str = "") -> list[str]:
    """What differs between the hashed inputs of two keys, each in a few words."""
    if old == new:
        return []
    if name in _DIGESTED and not (name == "train" and isinstance(new, dict)):
        return [_DIGESTED[name]]
    if isinstance(new, dict) and new.keys() == {"file", "content"}:
        return [f"{new['file']} changed"]
    if isinstance(new, list) and isinstance(old, list) and len(old) == len(new) and name.endswith("declared files"):
        return [change for before, after in zip(old, new, strict=True) for change in key_changes(before, after)]
    if isinstance(old, dict) and isinstance(new, dict) and old.get("class") == new.get("class"):
        prefix = f"{new['class'].lower()}." if "class" in new else f"{name}." if name else ""
        return [change for key in old | new for change in key_changes(old.get(key), new.get(key), prefix + key)]
    if name == "addons" and len(old) == len(new):
        return [
            change for before, after in zip(old, new, strict=True) for change in key_changes(before, after, "add-on")
        ]
    return [f"{name}: {old} → {new}" if len(f"{old}{new}") < 40 else f"{name} changed"]

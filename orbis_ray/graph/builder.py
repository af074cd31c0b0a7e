"""Getting stages stored: each key once, and what a stage needs only if the stage itself is missing."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from orbis_ray.errors import StageError
from orbis_ray.graph.promises import Promise, Tasks
from orbis_ray.graph.resources import ResourceSettings
from orbis_ray.graph.stage import Stage
from orbis_ray.graph.traces import make_keys_for
from orbis_ray.store import files
from orbis_ray.store.entries import DamagedEntry, Ref, Store

_TRAINED = ("trials", "paused", "chosen")


@dataclass(eq=False)
class Work:
    """A stage that is not stored."""

    stage: Stage
    resources: ResourceSettings
    outcome: Promise[None] = field(default_factory=Promise)
    share: float = 0.0
    """How much of it is done."""
    losses: int = 0
    """The workers that have died under it since it last got further."""
    alone: bool = False
    """Whether it must have a worker to itself, as memory ran out in company."""


class Builder:
    """The dependency graph of a sweep: which stages are stored, which are missing, and which of those can run now."""

    def __init__(self, store: Store, rerun: bool = False, writes: bool = True) -> None:
        """With `rerun`, stored trials count as missing. Without `writes`, nothing in the store changes."""
        self.store = store
        self._rerun, self.writes = rerun, writes
        store.refresh()
        make_keys_for(store)
        self.tasks = Tasks()
        self.stored: dict[Ref, Stage] = {}
        """Found in the store."""
        self.missing: dict[Ref, Work] = {}
        """Not found, whether or not they have run since."""
        self.needed: set[Ref] = set()
        """What other stages wait for."""
        self.named: set[Ref] = set()
        """Every entry that the sweep rests on, even through a stored stage."""
        self.seconds_missing = 0.0
        self.seconds_done = 0.0
        self._attempts: dict[Ref, str] = {}
        self._ready: list[Work] = []
        self._listed: dict[str, set[str]] = {}
        if rerun:
            self.listing("checkpoints")

    def build(
        self, stage: Stage, resources: ResourceSettings, prepare: Callable[[], Awaitable[None]] | None = None
    ) -> Promise[None]:
        """`prepare` gets those needs of a missing stage that are too costly to work out for a stored one."""
        return self.tasks.once(stage.ref, lambda: self._build(stage, resources, prepare))

    def is_stored(self, stage: Stage) -> bool:
        """As the sweep began."""
        ref = stage.ref
        if ref not in self.stored and ref not in self.missing:
            folder, _, name = str(ref).rpartition("/")
            if name in self.listing(folder) and (entry := self.store.get(ref)):
                if self._rerun and ref.kind in _TRAINED:
                    stage.replaces = entry.attempt
                else:
                    self.stored[ref], self._attempts[ref] = stage, entry.attempt
        return ref in self.stored

    def listing(self, folder: str) -> set[str]:
        """One listing answers for thousands of missing stages, which on a bucket would each cost a request."""
        if folder not in self._listed:
            self._listed[folder] = set(files.children(f"{self.store.root}/{folder}"))
        return self._listed[folder]

    def name(self, stage: Stage) -> None:
        if stage.ref not in self.named:
            self.named.add(stage.ref)
            for need in stage.needs:
                self.name(need)

    def attempt(self, ref: Ref) -> str | None:
        """The stored attempt at a stage that was found in the store, or has been made since."""
        if ref not in self._attempts and self.has_made(ref) and (entry := self.store.get(ref)):
            self._attempts[ref] = entry.attempt
        return self._attempts.get(ref)

    def has_made(self, ref: Ref) -> bool:
        """Whether this sweep has run the stage to its end."""
        work = self.missing.get(ref)
        return bool(work and work.outcome.done and not work.outcome.error)

    def found_damage(self) -> bool:
        return DamagedEntry in self.tasks.error_types

    def take_ready(self) -> list[Work]:
        """Plan as far as is possible, and hand over the stages that can run now."""
        self.tasks.settle()
        ready, self._ready = self._ready, []
        return ready

    def advance(self, work: Work, share: float) -> None:
        if share > work.share:
            self.seconds_done += (share - work.share) * work.stage.seconds
            work.share, work.losses = share, 0

    def finish(self, work: Work, error: StageError | None = None) -> None:
        if error:
            self.seconds_missing -= (1 - work.share) * work.stage.seconds
        else:
            self.advance(work, 1)
            self.store.forget(work.stage.ref)
        self.tasks.resolve(work.outcome, error=error)

    def _start_afresh(self, trial: str) -> None:
        """Drop a checkpoint from before this sweep. One that a paused start has left since is continued from."""
        if trial in self.listing("checkpoints"):
            self.listing("checkpoints").remove(trial)
            files.delete(f"{self.store.root}/checkpoints/{trial}")

    async def _build(
        self, stage: Stage, resources: ResourceSettings, prepare: Callable[[], Awaitable[None]] | None
    ) -> None:
        self.name(stage)
        if self.is_stored(stage):
            return
        if self._rerun and self.writes and stage.ref.kind in _TRAINED:
            self._start_afresh(stage.key_inputs.get("trial", stage.ref.key))
        work = self.missing[stage.ref] = Work(stage, resources)
        self.seconds_missing += stage.seconds
        self.needed.update(need.ref for need in stage.needs)
        needs = [self.build(need, resources) for need in stage.needs]
        try:
            if prepare:
                await prepare()
            for need in needs:
                await need
        except StageError as error:
            self.finish(work, error)
        else:
            self._ready.append(work)
        await work.outcome

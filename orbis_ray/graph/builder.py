"""Getting stages stored: each key once, and what a stage needs only if the stage itself is missing."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from orbis_ray.errors import StageError
from orbis_ray.graph.lineage import drop_outdated_checkpoints, fingerprint, is_built_on
from orbis_ray.graph.named_files import look_afresh
from orbis_ray.graph.promises import Promise, Tasks
from orbis_ray.graph.resources import ResourceSettings
from orbis_ray.graph.stage import Stage
from orbis_ray.graph.traces import make_keys_for
from orbis_ray.store import files
from orbis_ray.store.entries import Entry, Ref, Store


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
    ran_out_of_memory: bool = False
    """Whether it has run out of memory, and so shares its GPU with no other worker from now on."""
    point: dict[str, float] = field(default_factory=dict)
    """The stage's latest evaluation."""

    @property
    def seconds_left(self) -> float:
        return 0.0 if self.outcome.done else self.stage.seconds * (1 - self.share)


@dataclass
class Tally:
    """What one command has done so far. It outlasts a builder, since a damaged entry makes a sweep plan again."""

    made: set[Ref] = field(default_factory=set)
    embedded: int = 0
    """The open images that it has embedded."""
    workers_lost: int = 0
    warnings: set[str] = field(default_factory=set)
    """What stages have warned of, and the user has been told."""
    traces: dict[str, str] = field(default_factory=dict)
    """The traceback of each unforeseen error, by its message."""


class Builder:
    """The dependency graph of a sweep: which stages are stored, which are missing, and which of those can run now."""

    def __init__(self, store: Store, rerun: bool = False, writes: bool = True, tally: Tally | None = None) -> None:
        """A builder for one planning.

        With `rerun`, earlier trials count as missing. Without `writes`, nothing is stored.
        """
        self.store, self.tally = store, tally or Tally()
        self._rerun, self.writes = rerun, writes
        store.refresh()
        make_keys_for(store)
        look_afresh(store, save=writes)
        self.tasks = Tasks()
        self.stored: dict[Ref, Stage] = {}
        """The stages that were found in the store."""
        self.missing: dict[Ref, Work] = {}
        """The stages that were not found, whether or not they have run since."""
        self.needed: set[Ref] = set()
        """What other stages wait for."""
        self.named: set[Ref] = set()
        """Every entry that the sweep rests on, even through a stored stage."""
        self.ready: list[Work] = []
        """The work whose needs are stored, and that nobody has taken. Work to be tried again is put back here."""
        self._attempts: dict[Ref, str] = {}
        self._need_entries: dict[Ref, Entry | None] = {}
        self._outdated_needs: dict[Ref, bool] = {}
        self._listed: dict[str, set[str]] = {}
        self.listing("checkpoints")  # now, so that it holds none of this command's own

    def build(
        self, stage: Stage, resources: ResourceSettings, prepare: Callable[[], Awaitable[None]] | None = None
    ) -> Promise[None]:
        """Have a stage stored.

        `prepare` gets those of its needs that are too costly to work out if it is stored already.
        """
        return self.tasks.once(stage.ref, lambda: self._build(stage, resources, prepare))

    def is_stored(self, stage: Stage) -> bool:
        """Whether the stage was in the store as this planning began, and need not be made again."""
        ref = stage.ref
        if ref not in self.stored and ref not in self.missing and (entry := self._found(ref)):
            if self._is_outdated(stage, entry):
                stage.replaces = entry.attempt
            else:
                self.stored[ref], self._attempts[ref] = stage, entry.attempt
        return ref in self.stored

    def _found(self, ref: Ref) -> Entry | None:
        folder, _, name = str(ref).rpartition("/")
        return self.store.get(ref) if name in self.listing(folder) else None

    def _need_entry(self, ref: Ref) -> Entry | None:
        """The entry of a stage that others need, read once for all of them."""
        if ref not in self._need_entries:
            self._need_entries[ref] = self.store.get(ref) if ref in self.tally.made else self._found(ref)
        return self._need_entries[ref]

    def _is_outdated(self, stage: Stage, entry: Entry) -> bool:
        """Whether a stored stage must be made again: `--rerun` asks for it, or a need has been remade or will be."""
        if self._rerun and stage.is_rerun and stage.ref not in self.tally.made:
            return True
        for need in _whole_needs(stage):
            if not (found := self._need_entry(need.ref)):
                continue
            if need.ref not in self._outdated_needs:
                self._outdated_needs[need.ref] = self._is_outdated(need, found)
            if self._outdated_needs[need.ref] or not is_built_on(entry, found):
                return True
        return False

    def listing(self, folder: str) -> set[str]:
        """A folder's names. One listing answers for thousands of stages, and saves a bucket a request for each."""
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
        if ref not in self._attempts and ref in self.tally.made and (entry := self.store.get(ref)):
            self._attempts[ref] = entry.attempt
        return self._attempts.get(ref)

    def take_ready(self) -> list[Work]:
        """Plan as far as is possible, and hand over the stages that can run now."""
        self.tasks.settle()
        ready, self.ready = self.ready, []
        return ready

    def finish(self, work: Work, error: StageError | None = None) -> None:
        if not error:
            work.share = 1
            self.tally.made.add(work.stage.ref)
            self.store.forget(work.stage.ref)
            self._need_entries.pop(work.stage.ref, None)
            self._outdated_needs.pop(work.stage.ref, None)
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
        if self._rerun and self.writes and stage.is_rerun:
            self._start_afresh(stage.key_inputs.get("trial", stage.ref.key))
        work = self.missing[stage.ref] = Work(stage, resources)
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
            self._note_needs(stage)
            self.ready.append(work)
        await work.outcome

    def _note_needs(self, stage: Stage) -> None:
        """Tell a stage that can run what it is built on, and drop any start that it made on other outputs."""
        entries = list(filter(None, (self._need_entry(need.ref) for need in _whole_needs(stage))))
        stage.built_on = {str(entry.ref): fingerprint(entry) for entry in entries}
        run = stage.key_inputs.get("trial", stage.ref.key)
        if self.writes and run in self.listing("checkpoints"):
            drop_outdated_checkpoints(self.store, run, entries)


def _whole_needs(stage: Stage) -> list[Stage]:
    """A stage's needs without the shards of a pass, of which there may be thousands, and which `--rerun` leaves."""
    return [need for need in stage.needs if not need.is_shard]

"""A stage: one keyed unit of work, which the planner makes and a worker runs."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

from orbis_ray.errors import StageError
from orbis_ray.graph import reads
from orbis_ray.graph.code import code_digest, load_same_code, own_modules, sources_of
from orbis_ray.graph.libraries import libraries_used
from orbis_ray.graph.lineage import BuiltOn, with_lineage
from orbis_ray.graph.named_files import Named, changed_since, collected, undeclared
from orbis_ray.graph.plugin_globals import PluginGlobals
from orbis_ray.graph.traces import Trace, with_changed_reads
from orbis_ray.store.entries import Output, Ref, Store
from orbis_ray.store.hashing import value_digest

Progress = Callable[["Stage", float], None]
"""A function that is told how much of a stage is done, from 0 to 1."""


class Stage:
    """A unit of work whose output is stored under a key made from all that can change it."""

    kind: ClassVar[str]
    """The store folder that holds outputs of this kind."""
    is_shard: ClassVar[bool] = False
    """Whether this is one of many like pieces of a pass over images, which suits a pool of actors."""
    is_rerun: ClassVar[bool] = False
    """Whether `--rerun` makes it again, as it does a trial and not the data or the encoder behind it."""
    is_for_reports: bool = False
    """Whether no trial waits for it."""
    memory_advice: ClassVar[str] = (
        "Lower encoder.size or data.size, or raise resources.embed_gpus or resources.embed_cpus."
    )

    label: str = ""
    """The stage's name in messages. It is not part of the key."""
    device: str | None = None
    """The device type that torch needs, or None for a stage that does not import torch."""
    seconds: float = 0.0
    """A rough cost on one core, for scheduling and for the time left."""
    steps: int = 0
    workers: int = 1
    """The processes that run it together, each on a device of its own."""
    group: str | None = None
    """Stages of one group do part of their work once when they run together."""
    sort_key: str = ""
    """The order within a group, which puts the stages that have most in common next to each other."""
    needs: Sequence["Stage"] = ()
    """What must be stored before this runs."""

    replaces: str | None = None
    """The stored attempt that this stage is to run again in place of."""
    built_on: BuiltOn | None = None
    """The outputs of its needs, as the builder found them when it handed the stage over."""
    changed_reads: Sequence[str] = ()
    """The files and variables that a plug-in read under an earlier key, and whose change has given this one."""
    _named: Named | None = None
    """The files that `inputs` has hashed, and the paths at which it found none."""
    _trace: Trace | None = None

    def inputs(self) -> dict[str, Any]:
        """All settings, data digests and upstream keys that can change the output, as JSON values."""
        raise NotImplementedError

    def code_roots(self) -> tuple[str, ...]:
        """This stage's module, and those of any classes that it was given by name."""
        return (type(self).__module__,)

    def run(self, store: Store, progress: Progress) -> Output:
        raise NotImplementedError

    @classmethod
    def run_together(
        cls, stages: Sequence[Self], store: Store, progress: Progress
    ) -> Iterator[tuple[Self, Output | Exception]]:
        """Each stage of one group with its output, or with the error that ended it alone."""
        for stage in stages:
            try:
                with stage.turn():
                    result: Output | Exception = stage.run(store, progress)
            except Exception as error:
                result = error
            yield stage, result

    def begin(self, store: Store) -> bool:
        """Get this process ready to run the stage. False if another sweep or worker has stored it meanwhile."""
        named = self._named or {}
        if changed := changed_since(named, store):
            raise StageError(
                f"{changed[0]} has changed since the sweep was planned. Run the command again. "
                "If the sweep itself writes there, delete that first, and it will be known as an output."
            )
        if named or sources_of(self.code_roots()):
            self._trace = Trace(store, self.ref.key, self.code_roots(), undeclared(named))
        load_same_code(self.code_roots(), self.key_inputs["code"], with_torch=self.device is not None)
        entry = store.get(self.ref)
        return entry is None or entry.attempt == self.replaces

    @cached_property
    def plugin_globals(self) -> PluginGlobals:
        """This run's own values of the global variables in the plug-ins that it uses."""
        return PluginGlobals(self._user_modules)

    @cached_property
    def _user_modules(self) -> list[str]:
        return own_modules(self.code_roots())

    def turn(self) -> contextlib.AbstractContextManager[None]:
        """A context for each stretch of this stage's work, as several stages may take turns in one process."""
        return self._plugins_turn() if self._user_modules else contextlib.nullcontext()

    @contextlib.contextmanager
    def _plugins_turn(self) -> Iterator[None]:
        try:
            with self.plugin_globals.in_place():
                yield
        finally:
            reads.end_turn()
            if self._trace:
                self._trace.flush()

    def end(self) -> None:
        """Undo what `begin` did to this process, whether or not the stage has an output. It may be called twice."""
        if self._trace:
            self._trace.close()
        self._trace = None
        vars(self).pop("plugin_globals", None)

    def commit(self, store: Store, output: Output) -> None:
        """Store the output of a stage that has begun."""
        self.end()
        meta = with_lineage(output.meta, self.built_on or {}, is_remade=self.replaces is not None)
        store.put(self.ref, self.key_inputs, replace(output, meta=meta))
        self.tidy(store)

    def tidy(self, store: Store) -> None:
        """Remove what the stage needed only until its output was committed, such as checkpoints."""

    @cached_property
    def key_inputs(self) -> dict[str, Any]:
        """All that is hashed to make the key."""
        with collected() as self._named:
            inputs = {**self.inputs(), "code": code_digest(self.code_roots())}
        libraries = libraries_used(self.code_roots())
        if libraries:
            inputs["libraries"] = libraries
        inputs, self.changed_reads = with_changed_reads(inputs, self.code_roots())
        return inputs

    @cached_property
    def ref(self) -> Ref:
        return Ref(self.kind, value_digest(self.key_inputs))

    def __getstate__(self) -> dict[str, Any]:
        # A worker gets the driver's key and its inputs, and not the graph behind them.
        keyed = {"key_inputs": self.key_inputs, "ref": self.ref}
        state = {name: value for name, value in vars(self).items() if name != "plugin_globals"}
        return {**state, **keyed, "needs": (), "_trace": None}

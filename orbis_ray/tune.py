"""orbis_ray's trials in a `ray.tune.Tuner` of your own. docs/search.md shows how."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from orbis_ray.api import as_overrides, as_source
from orbis_ray.errors import InputError, StageError
from orbis_ray.execution.jobs import Tell, Update, in_background, restore_home, without_test
from orbis_ray.execution.nodes import cluster_nodes
from orbis_ray.execution.ray_session import RaySession
from orbis_ray.execution.resources import Nodes, trial_request
from orbis_ray.graph.builder import Work
from orbis_ray.planning.planner import Planner
from orbis_ray.runner import Invocation, Options, default_out
from orbis_ray.store import files

if TYPE_CHECKING:
    from ray import tune

__all__ = ["local_ray", "trainable"]


@contextlib.contextmanager
def local_ray() -> Iterator[None]:
    """A Ray on this machine that listens on loopback and contacts nobody. Import `ray` only inside the block."""
    session = RaySession(None)
    try:
        session.start()
        yield
    finally:
        session.stop()


def trainable(
    base: Mapping[str, Any] | str | os.PathLike[str], *, out: str | os.PathLike[str] | None = None
) -> "type[tune.Trainable]":
    """A `tune.Trainable` that trains one trial, with the dotted settings of its config over `base`.

    `base` is a mapping of settings, which may also hold `seed` and `plugins`, or a sweep of one cell as a file or a
    mapping. An iteration is one evaluation, and reports `step`, the losses and `val_*`. What the trial needs is built
    in the store at `out`, and a trial that runs to its end is stored there for any later sweep.
    """
    from ray import tune

    from orbis_ray.execution.trainable import BackgroundTrainable

    origin = _Base.of(base, files.absolute(default_out(os.fspath(out or ""))))

    class OrbisTrial(BackgroundTrainable):
        @classmethod
        def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory | None:
            # A wrong setting is left to fail its own trial, and not the whole experiment.
            with contextlib.suppress(InputError), origin.open(config) as invocation:
                cpus, gpus = trial_request(invocation.sweep.cells[0].setup, cluster_nodes(Nodes()))
                return tune.PlacementGroupFactory([{"CPU": cpus, "GPU": gpus}])
            return None

        def setup(self, config: dict[str, Any]) -> None:
            self.updates = in_background(partial(origin.train, dict(config)), waits=True)
            self._evaluations = enumerate(self.updates)

        def step(self) -> dict[str, Any]:
            # After a restore, the evaluations that Tune already has are passed over.
            update = next(each for at, each in self._evaluations if each.ended or at >= self.iteration)
            return {**(update.point or {}), "done": update.ended}

        def save_checkpoint(self, checkpoint_dir: str) -> dict[str, Any]:
            return {}  # the weights' checkpoints are in the store

        def load_checkpoint(self, checkpoint: Any) -> None:
            pass

    return OrbisTrial


@dataclass(frozen=True)
class _Base:
    """What all the trials of one trainable start from."""

    source: str | dict[str, Any]
    settings: dict[str, Any]
    out: str
    folder: str
    """Where relative paths start."""

    @classmethod
    def of(cls, base: Mapping[str, Any] | str | os.PathLike[str], out: str) -> "_Base":
        source, seed = as_source(base, out), {}
        if isinstance(source, dict) and "base" not in source:
            seed = {"seed": source.pop("seed")} if "seed" in source else {}
            source = {"plugins": source.pop("plugins", []), "base": source}
        with (found := cls(source, seed, out, os.getcwd())).open({}) as invocation:
            sweep = invocation.sweep
        # The device is settled here, since it decides what a trial asks Tune for.
        settled = {"seed": sweep.seeds[0], "device": sweep.cells[0].setup.spec.hardware.device}
        return replace(found, settings=settled)

    @contextlib.contextmanager
    def open(self, config: Mapping[str, Any]) -> Iterator[Invocation]:
        settings = {name: value for name, value in {**self.settings, **config}.items() if not name.startswith("__")}
        if "seed" in settings:
            settings["seeds"] = [settings.pop("seed")]
        options = Options(self.out, tracks=False, in_process=True)
        with Invocation.open(self.source, as_overrides(settings), options) as invocation:
            if len(invocation.sweep.cells) > 1 or invocation.sweep.cells[0].undecided:
                raise InputError("a trainable trains one cell. Move the grid, variants or search into `param_space`.")
            yield invocation

    def train(self, config: Mapping[str, Any], tell: Tell) -> None:
        """Tell of each evaluation in turn. The last is told once the trial is stored."""
        told = -1.0  # the last step, since a trial that is tried again repeats its evaluations

        def watch(work: Work, update: Update) -> None:
            nonlocal told
            trial = invocation.planner.cells[0].trials[0]
            is_own = trial.stage and trial.stage.ref == update.ref
            if is_own and update.point and update.point["step"] > told and update.share < 1:
                told = update.point["step"]
                tell(update)

        restore_home()
        with contextlib.suppress(OSError):  # Tune has moved into the trial's own folder
            os.chdir(self.folder)
        with self.open(config) as invocation:
            save = partial(invocation.save_entries, f"{invocation.sweep.name}-tune")
            trial = invocation.complete(Planner.start, save=save, watch=watch).cells[0].trials[0]
            save(finished=True)
            if trial.error or not trial.stage:
                raise StageError("\n".join([str(trial.error), *invocation.tally.traces.values()]))
            curve = invocation.store[trial.stage.ref].meta["curve"]
        for point in (point for point in curve if point["step"] > told):
            tell(Update(trial.stage.ref, point=without_test(point), ended=point is curve[-1]))

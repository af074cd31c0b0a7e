"""The worker's side of Ray Tune: a trainable that reports the evaluations of work that runs on a thread."""

import time
from collections.abc import Generator
from typing import Any

import ray
from ray import tune

from orbis_ray.execution.jobs import Update, in_background

_SECONDS_TO_GATHER = 0.5
_LONGEST_SILENCE = 5.0


class BackgroundTrainable(tune.Trainable):
    """A trainable whose `step` reads `updates`. Its actor can be reused, as stopping it ends the work behind them."""

    updates: Generator[Update, None, None]

    def cleanup(self) -> None:
        self.updates.close()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self.setup(new_config)
        return True


class TrialGroup(BackgroundTrainable):
    """One trial or one lockstep group of a sweep. Groups that take under a second together are one Tune trial too."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([{"CPU": config["resources.cpus"], "GPU": config["resources.gpus"]}])

    def setup(self, config: dict[str, Any]) -> None:
        self.updates = in_background(ray.get(self.config["job"]).perform)
        self._heard: list[Update] = []

    def step(self) -> dict[str, Any]:
        """A result holds at most one evaluation of each trial, and none if a long time has passed without any."""
        began, heard, self._heard = time.monotonic(), self._heard, []
        points = {update.ref.key: update.point for update in heard if update.point}
        has_news, finished = bool(points), False
        while time.monotonic() - began < (_SECONDS_TO_GATHER if has_news else _LONGEST_SILENCE):
            if finished := (update := next(self.updates, None)) is None:
                break
            assert update
            if update.point and points.setdefault(update.ref.key, update.point) is not update.point:
                self._heard.append(update)
                break
            heard.append(update)
            has_news |= bool(update.point or update.ended)
        only = next(iter(points.values()), {}) if len(self.config["trials"]) == 1 else {}
        return {**only, "trials": points, "finished": finished, "updates": heard}

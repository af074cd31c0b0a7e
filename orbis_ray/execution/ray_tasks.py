"""Stages that are no trials, as Ray tasks or, for a long pass over images, on a Ray Data actor pool."""

import contextlib
import logging
import pickle
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import ray

from orbis_ray.execution.jobs import Job, Update, in_background
from orbis_ray.execution.resources import Request

_MOST_REPEATS = 3
"""Ray Data would repeat a shard that kills its actor for ever."""


def _perform(job: Job) -> Iterator[Update]:
    yield from in_background(job.perform)


def run_as_task(job: Job, request: Request) -> Iterator[Update | None]:
    """The job's updates, with a None whenever none has come for a moment, so that the caller can stop listening."""
    task = ray.remote(num_cpus=request.cpus, num_gpus=request.gpus, max_retries=0)(_perform)
    updates: Any = task.remote(job)
    with contextlib.suppress(StopIteration):
        while True:
            yield ray.get(next(updates)) if ray.wait([updates], timeout=0.1)[0] else None


class _ShardRunner:
    def __call__(self, batch: Any) -> dict[str, list[bytes]]:
        updates: list[Update] = []
        for row in batch["job"].to_pylist():
            item = pickle.loads(row)
            item.perform(updates.append) if isinstance(item, Job) else updates.append(item)
        return {"updates": [pickle.dumps(update) for update in updates if update.ended or update is updates[0]]}


def run_on_pool(jobs: Sequence[Job], request: Request, actors: int) -> Iterator[Update]:
    """Run each job as one row of a Ray Data pool. An actor reads, runs and stores it, so only its outcome comes back.

    Ray Data restarts a lost actor and repeats its rows, which is safe since a stored shard is skipped.
    """
    import ray.data

    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")  # `max_task_retries` has no other way in
    items = [Update(jobs[0].refs[0]), *jobs]  # the first comes straight back, to tell that an actor is up
    rows = ray.data.from_items([{"job": pickle.dumps(item)} for item in items], override_num_blocks=len(items))
    # From one actor upwards, so that the pass starts on whatever is free, and the autoscaler sees the rest.
    pool = ray.data.ActorPoolStrategy(min_size=1, initial_size=actors, max_size=actors, max_tasks_in_flight_per_actor=2)
    outcomes: Any = rows.map_batches(
        _ShardRunner,
        batch_size=1,
        batch_format="pyarrow",
        compute=pool,
        num_cpus=request.cpus,
        num_gpus=request.gpus,
        max_task_retries=_MOST_REPEATS,
    )
    for batch in outcomes.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
        yield from map(pickle.loads, batch["updates"].to_pylist())

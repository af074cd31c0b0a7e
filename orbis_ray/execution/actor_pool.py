"""A long pass over images, on a Ray Data actor pool. Each row is one shard, which its actor reads, runs and stores.

Only the outcome comes back, so memory does not grow with the number of images. Ray Data restarts a lost actor and
repeats its rows, which is safe since a stored shard is skipped.
"""

import contextlib
import logging
import pickle
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import ray.data
from ray.data._internal.execution.operators.actor_pool_map_operator import ActorPoolMapOperator

from orbis_ray.execution.jobs import Ended, Job
from orbis_ray.execution.resources import Request

_MOST_REPEATS = 3
"""Ray Data would repeat a shard that kills its actor for ever."""

# Ray Data hands these to its actors by reference, which Ray's core prints as an error at the start of every pass.
ActorPoolMapOperator._data_context_ref = property(lambda pool: pool.data_context)  # type: ignore[assignment]
ActorPoolMapOperator._map_transformer_ref = property(lambda pool: pool._map_transformer)  # type: ignore[assignment]


class _ShardRunner:
    def __call__(self, batch: Any) -> dict[str, list[bytes]]:
        jobs = (pickle.loads(row) for row in batch["job"].to_pylist())
        return {"ended": [pickle.dumps(ended) for job in jobs for ended in job.perform(lambda stage, share: None)]}


def run_on_pool(jobs: Sequence[Job], request: Request, actors: int) -> Iterator[Ended]:
    """If actors keep dying under one shard, the pass stops short, without an outcome for the shards that are left."""
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")  # `max_task_retries` has no other way in
    rows = ray.data.from_items([{"job": pickle.dumps(job)} for job in jobs], override_num_blocks=len(jobs))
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
    with contextlib.suppress(ray.exceptions.RayError):
        for batch in outcomes.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
            yield from map(pickle.loads, batch["ended"].to_pylist())

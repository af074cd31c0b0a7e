"""One stage on several devices, through Ray Train.

Ray Train places the workers, watches them, and ends them all when one dies. Checkpoints and the output go to the store
like those of any stage, so a lost team is simply started again.
"""

import ipaddress
import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

import ray
import ray.train
from ray.train.collective import broadcast_from_rank_zero
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
from ray.util.queue import Queue
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from orbis_ray.errors import describe
from orbis_ray.execution.jobs import Ended, Job, perform
from orbis_ray.execution.resources import Request
from orbis_ray.graph.stage import Stage
from orbis_ray.openset.process_group import ProcessGroupBroken
from orbis_ray.store.entries import Output, Ref, Store

_REPORT_SECONDS = 0.5
_LOST_PEER = ("DistBackendError", "DistNetworkError")
"""What torch raises when BatchNorm's own exchange finds a worker gone."""
_TRAIN_SETTINGS = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "3600",  # after this it gives up its place in the queue, and asks again
    "RAY_TRAIN_METRICS_ENABLED": "0",
}


class ProcessGroupLost(Exception):
    """A worker died, or the workers lost touch."""


def run_on_team(job: Job, request: Request, workers: int, scratch: str, progress: Callable[[float], None]) -> Ended:
    """Run the job's one stage. `progress` is first called once the workers are placed."""
    os.environ.update(_TRAIN_SETTINGS)
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    news = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": here})
    # The job holds credentials, and Ray Train would show a `train_loop_config` on its dashboard.
    trainer = DataParallelTrainer(
        lambda: _work(job, request, news),
        scaling_config=ray.train.ScalingConfig(
            num_workers=workers,
            use_gpu=bool(request.gpus),
            resources_per_worker={"CPU": request.cpus} | ({"GPU": request.gpus} if request.gpus else {}),
        ),
        run_config=ray.train.RunConfig(name=uuid.uuid4().hex[:8], storage_path=f"{scratch}/train"),
    )
    errors: list[Exception] = []
    fit = threading.Thread(target=_fit, args=(trainer, errors), daemon=True)
    fit.start()
    ended, is_over = None, False
    while not is_over:
        fit.join(_REPORT_SECONDS)
        is_over = not fit.is_alive()
        for item in news.get_nowait_batch(news.size()):
            if isinstance(item, float):
                progress(item)
            else:
                ended = ended or item
    news.shutdown(force=True)
    if ended:
        return ended
    if errors and not isinstance(errors[0], ray.train.TrainingFailedError):
        raise errors[0]
    cause = describe(errors[0]).strip().splitlines()[-1] if errors else "nothing"
    raise ProcessGroupLost(f"Ray Train reported: {cause}")


def _fit(trainer: DataParallelTrainer, errors: list[Exception]) -> None:
    try:
        trainer.fit()
    except Exception as error:
        errors.append(error)


class _Unwritten(Store):
    """The store as all workers but the first see it, since they all end with the same weights."""

    def put(self, ref: Ref, recipe: dict[str, Any], output: Output) -> None:
        pass


def _work(job: Job, request: Request, news: Queue) -> None:
    context, reported = ray.train.get_context(), 0.0
    leads = context.get_world_rank() == 0

    def progress(stage: Stage | None, share: float) -> None:
        nonlocal reported
        if leads and time.monotonic() - reported >= _REPORT_SECONDS:
            reported = time.monotonic()
            news.put_nowait(float(share))

    progress(None, 0)
    store, groups = job.open()
    _join(context.get_world_rank(), context.get_world_size(), "nccl" if request.gpus else "gloo")
    try:
        [(ref, failure)] = perform(store if leads else _Unwritten(store.out), groups, job.threads, progress)
    except ProcessGroupBroken as error:
        raise RuntimeError(str(error)) from None
    if failure and failure.message.startswith(_LOST_PEER):
        raise RuntimeError(failure.message)
    if leads or failure:
        news.put((ref, failure))
    if failure:
        raise RuntimeError(failure.message)  # so that Ray Train ends the others


def _join(rank: int, size: int, backend: str) -> None:
    """torch's usual meeting point listens on every interface. Here it is a file, or listens where Ray does."""
    import psutil  # Ray ships it
    import torch.distributed as dist

    address = ray.util.get_node_ip_address()
    for interface, found in psutil.net_if_addrs().items():
        if any(each.address == address for each in found):
            os.environ.setdefault(f"{backend.upper()}_SOCKET_IFNAME", interface)
    meet = _meet_in_file if ipaddress.ip_address(address).is_loopback else partial(_meet_at, address)
    dist.init_process_group(backend, store=meet(rank, size), rank=rank, world_size=size)


def _meet_in_file(rank: int, size: int) -> Any:
    from torch.distributed import FileStore

    folder = ray._private.worker.global_worker.node.get_session_dir_path()
    return FileStore(broadcast_from_rank_zero(f"{folder}/team-{uuid.uuid4().hex}"), size)


def _meet_at(address: str, rank: int, size: int) -> Any:
    from torch.distributed import TCPStore

    if rank:
        host, port = broadcast_from_rank_zero(("", 0))
        return TCPStore(host, port, size)
    listener = socket.create_server((address, 0), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
    host, port = broadcast_from_rank_zero(listener.getsockname()[:2])
    return TCPStore(host, port, size, is_master=True, master_listen_fd=listener.detach())

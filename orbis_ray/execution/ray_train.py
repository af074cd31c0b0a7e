"""One stage on several devices, through Ray Train.

Ray Train places the workers, watches them, and ends them all when one dies. Checkpoints and the output go to the store
like those of any stage, so a stage that loses a worker is simply started again.
"""

import ipaddress
import logging
import os
import socket
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import psutil
import ray
import ray.train
import torch
import torch.distributed as dist
from ray.train.backend import Backend
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.util.queue import Queue
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from orbis_ray.errors import describe
from orbis_ray.execution.jobs import Job, Update, perform_and_tell
from orbis_ray.execution.resources import Request
from orbis_ray.openset.process_group import ProcessGroupBroken
from orbis_ray.store.entries import Store

_LOST_PEER = ("DistBackendError", "DistNetworkError")
"""What torch raises when BatchNorm's own exchange finds a worker gone."""
_TRAIN_SETTINGS = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "3600",  # after this it gives up its place in the queue, and asks again
    "RAY_TRAIN_METRICS_ENABLED": "0",
}


class _SharedDevices(Backend):
    """NCCL's fast paths between the cards of one node need each worker to see them all."""

    share_cuda_visible_devices = True


class _OwnRendezvous(TorchConfig):
    """Leaves the process group to `_join`, since torch's usual meeting point listens on every interface."""

    @property
    def backend_cls(self) -> Any:
        return _SharedDevices


class _Unwritten(Store):
    """The store as all workers but the first see it, since they all end with the same weights."""

    def put(self, *entry: Any, **options: Any) -> None:
        pass


def run_on_workers(job: Job, request: Request, workers: int, scratch: str) -> Iterator[Update | None]:
    """The updates of the job's one stage, with a None whenever none has come for a moment."""
    os.environ.update(_TRAIN_SETTINGS)
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    updates = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": here})
    # The job holds credentials, and Ray Train would show a `train_loop_config` on its dashboard.
    trainer = TorchTrainer(
        lambda: _work(job, request, updates, scratch),
        torch_config=_OwnRendezvous(),
        scaling_config=ray.train.ScalingConfig(
            num_workers=workers,
            use_gpu=bool(request.gpus),
            resources_per_worker={"CPU": request.cpus} | ({"GPU": request.gpus} if request.gpus else {}),
        ),
        run_config=ray.train.RunConfig(name=uuid.uuid4().hex[:8], storage_path=f"{scratch}/train"),
    )
    fit, is_over = ThreadPoolExecutor(1).submit(trainer.fit), False
    while not is_over:
        is_over = bool(wait([fit], timeout=0.2).done)
        yield from updates.get_nowait_batch(updates.size()) or [None]
    updates.shutdown(force=True)
    if error := fit.exception():
        raise ray.exceptions.RayError(describe(error)) if isinstance(error, ray.train.TrainingFailedError) else error


def _work(job: Job, request: Request, updates: Queue, scratch: str) -> None:
    context = ray.train.get_context()
    leads = context.get_world_rank() == 0

    def tell(update: Update) -> None:
        if (update.failure and not update.failure.message.startswith(_LOST_PEER)) or (leads and not update.failure):
            updates.put(update)
        if update.failure:
            raise ProcessGroupBroken(update.failure.message)  # so that Ray Train ends the others

    tell(Update(job.refs[0]))
    store, groups = job.open()
    if request.gpus:
        torch.cuda.set_device(get_device())  # from here on, `cuda` means this worker's own card
    _join(context.get_world_rank(), context.get_world_size(), "nccl" if request.gpus else "gloo", scratch)
    try:
        perform_and_tell(store if leads else _Unwritten(store.out), groups, job.threads, tell)
    except ProcessGroupBroken as error:
        raise RuntimeError(str(error)) from None


def _join(rank: int, size: int, backend: str, scratch: str) -> None:
    """Join the process group. The workers meet in a file on one machine, and otherwise where Ray listens."""
    address = ray.util.get_node_ip_address()
    for interface, found in psutil.net_if_addrs().items():
        if any(each.address == address for each in found):
            os.environ.setdefault(f"{backend.upper()}_SOCKET_IFNAME", interface)
    store: dist.Store
    if ipaddress.ip_address(address).is_loopback:
        store = dist.FileStore(broadcast_from_rank_zero(f"{scratch}/meeting-{uuid.uuid4().hex}"), size)
    elif rank:
        host, port = broadcast_from_rank_zero(("", 0))
        store = dist.TCPStore(host, port, size)
    else:
        listener = socket.create_server((address, 0), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
        host, port = broadcast_from_rank_zero(listener.getsockname()[:2])
        store = dist.TCPStore(host, port, size, is_master=True, master_listen_fd=listener.detach())
    dist.init_process_group(backend, store=store, rank=rank, world_size=size)

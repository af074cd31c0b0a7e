"""What each stage asks of a node, and how many such requests a cluster can hold."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from orbis_ray.errors import InputError
from orbis_ray.graph.builder import Work
from orbis_ray.graph.resources import ResourceSettings
from orbis_ray.spec.setup import Setup, uses_stored_features
from orbis_ray.training.loop import LoopStage, ModelStage

USUAL_GPU_GIB = 16.0
"""The memory that a card is taken to have where it cannot be asked."""
_GIB_PER_SMALL_WORKER = 1.0
"""About half of it is CUDA's own, which every process pays for."""
_SHARED_GPU = 0.25
_RAYS_SMALLEST_SHARE = 1e-4
_MOST_DEFAULT_THREADS = 8
_LOCKSTEP = {False: 32, True: 8}
"""The most trials in a lockstep group, by whether the model is large."""


class Request(NamedTuple):
    """The CPUs and GPUs that one worker asks of a node."""

    cpus: int
    gpus: float

    def __str__(self) -> str:
        return _counted(self.cpus, "CPU") + (f" and {_counted(self.gpus, 'GPU')}" if self.gpus else "")


class NodeKind(NamedTuple):
    """The size of a node."""

    cpus: float
    gpus: float
    accelerator: str = ""
    is_known: bool = True
    """Whether the node has shown its size. Until then it is taken to hold one request of any size."""
    gpu_gib: float = USUAL_GPU_GIB

    def holds(self, request: Request) -> int:
        if not self.is_known:
            return 1
        if not request.gpus:
            return int(self.cpus // request.cpus)
        by_gpu = self.gpus // request.gpus if request.gpus >= 1 else self.gpus * math.floor(1 / request.gpus + 1e-9)
        return int(min(self.cpus // request.cpus, by_gpu))


Nodes = Counter[NodeKind]
"""How many nodes of each kind there are, or the autoscaler may start."""


def slots(nodes: Nodes, request: Request) -> int:
    """How many workers with this request the nodes hold at once."""
    return sum(count * node.holds(request) for node, count in nodes.items())


def request_for(work: Work, nodes: Nodes) -> Request:
    """What each of the stage's workers asks for."""
    request = _usual_request(work, nodes)
    return request._replace(gpus=1) if work.ran_out_of_memory and 0 < request.gpus < 1 else request


def spread(request: Request, workers: int, cards: int) -> Request:
    """The request, with a share of a GPU that makes that many workers use all the cards.

    Ray fills one card before it uses the next. The share is just too large for a card to take more than its part of
    the workers, which leaves room beside them for those that come later.
    """
    if not 0 < request.gpus < 1 or cards < 2:
        return request
    per_card = math.ceil(workers / cards)
    share = _share_of(per_card + 1) + 2 * _RAYS_SMALLEST_SHARE  # Ray rounds down, and takes 0.3334 for 0.3333
    return request._replace(gpus=max(request.gpus, round(share, 4)))


def _share_of(workers: int) -> float:
    """The largest share of a GPU, in Ray's units, of which a card holds that many."""
    return round(math.floor(1 / workers / _RAYS_SMALLEST_SHARE + 1e-6) * _RAYS_SMALLEST_SHARE, 4)


def _small_models_share(nodes: Nodes) -> float:
    """A small model's step waits on its CPU, so a card takes a worker for each CPU beside it, as memory allows."""
    room = (min(node.cpus / node.gpus, node.gpu_gib / _GIB_PER_SMALL_WORKER) for node in nodes if node.gpus)
    return min(_SHARED_GPU, _share_of(max(1, int(min(room, default=1)))))


def _usual_request(work: Work, nodes: Nodes) -> Request:
    stage, given = work.stage, work.resources
    if isinstance(stage, ModelStage):
        if stage.workers > 1 and stage.device == "cuda":  # NCCL takes one GPU for each worker, and shares none
            return Request(given.cpus or _cpus_beside(1, nodes), 1)
        return _training_request(given, stage.device == "cuda", stage.is_large, nodes)
    if stage.device == "cuda":
        gpus = given.embed_gpus or _SHARED_GPU
        return Request(given.embed_cpus or _cpus_beside(gpus, nodes), gpus)
    return Request((stage.is_shard and stage.device and given.embed_cpus) or 1, 0)


def _training_request(given: ResourceSettings, on_gpu: bool, is_large: bool, nodes: Nodes) -> Request:
    """Threads never depend on how much work there is, since a result is repeatable only at one thread count."""
    if on_gpu:
        gpus = given.gpus or (1 if is_large else _small_models_share(nodes))
        return Request(given.cpus or _cpus_beside(gpus, nodes), gpus)
    quarter = min((node.cpus for node in nodes if node.cpus), default=0) / 4 if is_large else 1
    return Request(given.cpus or _as_threads(quarter), 0)


def _cpus_beside(gpus: float, nodes: Nodes) -> int:
    """A share of a node's GPUs comes with that share of its CPUs, which decode images."""
    return _as_threads(gpus * min((node.cpus / node.gpus for node in nodes if node.gpus), default=0))


def _as_threads(cpus: float) -> int:
    return int(min(max(cpus, 1), _MOST_DEFAULT_THREADS))


def trial_request(setup: Setup, nodes: Nodes) -> Request:
    """What a trial will ask for, before its stage is planned."""
    is_large = setup.spec.backbone.is_large(setup.data.settings.size) and not uses_stored_features(setup)
    return _training_request(setup.resources, setup.spec.hardware.device == "cuda", is_large, nodes)


def most_in_lockstep(work: Work) -> int:
    """The size of the largest group in which this stage may run."""
    if work.alone or not isinstance(work.stage, LoopStage):
        return 1
    return work.resources.lockstep or _LOCKSTEP[work.stage.is_large]


def check_works(works: Iterable[Work], nodes: Nodes) -> None:
    """Refuse stages that no node can hold, for which Ray would wait for ever."""
    for request, is_shard, workers in sorted(
        {(request_for(w, nodes), w.stage.is_shard, w.stage.workers) for w in works if w.stage.device}
    ):
        _check(request, nodes, "embed_" if is_shard else "")
        if (most := slots(nodes, request)) < workers:
            raise InputError(f"encoder.workers: {workers}: there is room for at most {most}, each with {request}.")


def check_trials(setups: Iterable[Setup], nodes: Nodes) -> None:
    """Refuse trials that no node can hold, though their stages may be days away."""
    for setup in setups:
        _check(trial_request(setup, nodes), nodes, "")


def _check(request: Request, nodes: Nodes, prefix: str) -> None:
    if slots(nodes, request):
        return
    if not any(node.cpus for node in nodes):
        raise InputError(
            "--address: this cluster has no node with a CPU to give, and no autoscaler that is known to add one. "
            "Start its workers first, or describe those to come in $ORBIS_NODES."
        )
    if request.gpus and not any(node.gpus for node in nodes):
        raise InputError("device: cuda needs a GPU, and no node has or can get one. Set device: cpu.")
    with_gpus = [node for node in nodes if node.gpus >= request.gpus]
    largest = max(with_gpus, key=lambda node: node.cpus) if with_gpus else max(nodes, key=lambda node: node.gpus)
    raise InputError(
        f"resources.{prefix}{'cpus' if with_gpus else 'gpus'}: no node can ever give {request}. "
        f"The largest has {_counted(largest.cpus, 'CPU')} and {_counted(largest.gpus, 'GPU')}."
    )


def _counted(number: float, noun: str) -> str:
    return f"{number:g} {noun}{'' if number == 1 else 's'}"

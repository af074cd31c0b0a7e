"""What stages ask of nodes, and what is refused."""

import json
import math

import pytest

from orbis_ray.errors import InputError
from orbis_ray.execution.events import Events
from orbis_ray.execution.failures import Failure
from orbis_ray.execution.hardware import hardware_chooser
from orbis_ray.execution.jobs import Update
from orbis_ray.execution.resources import NodeKind, Request, check_trials, check_works, request_for, spread
from orbis_ray.graph.builder import Builder
from orbis_ray.planning.planner import Planner
from orbis_ray.spec.cells import Sweep
from orbis_ray.spec.sweep_file import load_sweep_file
from orbis_ray.store.entries import Store
from tests import trees
from tests.clusters import finish, local_cluster, slow, wait_until
from tests.sweeps import run

HEAD, SMALL_GPUS, MANY_CPUS = {NodeKind(0, 0): 1}, {NodeKind(8, 1, "A10G"): 4}, {NodeKind(16, 0): 2}


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    """Plans a sweep on an open set that has been screened, so that SimCLR can be planned too."""
    folder = tmp_path_factory.mktemp("requests")
    common = {"dataset": "table", "data.root": str(trees.table(folder / "data")), "data.size": 64, "model": "mlp"}
    common |= {"open.root": str(trees.open_folder(folder / "open", 20)), "train.steps": 1, "device": "cpu"}
    common |= {"encoder": {"name": "simclr", "steps": 1}}
    run({"base": common | {"method": "vanilla+orbis"}, "seeds": 1}, folder)

    def plan(*overrides):
        file = load_sweep_file({"base": common, "seeds": [1]}, overrides)
        planner = Planner(Sweep(file, hardware_chooser(lambda: [True])), Builder(Store(str(folder)), writes=False))
        planner.start()
        planner.builder.take_ready()
        return planner

    return plan


def work_of(planner, kind):
    return next(work for ref, work in planner.builder.missing.items() if ref.kind == kind)


@pytest.mark.parametrize(
    ("overrides", "kind", "node", "expected"),
    [
        ("", "trials", MANY_CPUS, Request(1, 0)),
        ("model=resnet18", "trials", MANY_CPUS, Request(4, 0)),
        ("device=cuda", "trials", SMALL_GPUS, Request(1, 0.125)),
        ("device=cuda", "trials", {NodeKind(64, 1, gpu_gib=80): 1}, Request(1, 0.0156)),
        ("device=cuda", "trials", {NodeKind(64, 1, gpu_gib=8): 1}, Request(8, 0.125)),
        ("device=cuda", "trials", {NodeKind(4, 2): 1}, Request(1, 0.25)),
        ("device=cuda model=resnet18", "trials", SMALL_GPUS, Request(8, 1)),
        ("device=cuda model=resnet18", "weights", SMALL_GPUS, Request(1, 0)),
        ("device=cuda resources.gpus=0.5 resources.cpus=3", "trials", SMALL_GPUS, Request(3, 0.5)),
        ("device=cuda method=vanilla+orbis", "embeddings", SMALL_GPUS, Request(2, 0.25)),
        ("device=cuda method=vanilla+orbis resources.embed_gpus=1", "embeddings", SMALL_GPUS, Request(8, 1)),
        ("device=cuda method=vanilla+orbis encoder.workers=4", "simclr", SMALL_GPUS, Request(8, 1)),
    ],
)
def test_defaults_follow_the_nodes_and_the_model(planned, overrides, kind, node, expected):
    assert request_for(work_of(planned(*overrides.split()), kind), HEAD | node) == expected


@pytest.mark.parametrize(
    ("overrides", "nodes", "message"),
    [
        ("", {}, "no node with a CPU"),
        ("device=cuda", MANY_CPUS, "needs a GPU, and no node has or can get one"),
        ("resources.cpus=17", MANY_CPUS | SMALL_GPUS, r"resources\.cpus: .* 17 CPUs\. The largest has 16 CPUs"),
        ("device=cuda resources.cpus=9", MANY_CPUS | SMALL_GPUS, r"resources\.cpus: .* has 8 CPUs and 1 GPU\."),
        ("device=cuda method=vanilla+orbis resources.gpus=2", SMALL_GPUS, r"resources\.gpus: "),
        ("device=cuda method=vanilla+orbis resources.embed_gpus=2", SMALL_GPUS, r"resources\.embed_gpus: "),
        ("device=cuda method=vanilla+orbis encoder.workers=8", SMALL_GPUS, r"encoder\.workers: 8: .* at most 4"),
    ],
)
def test_what_no_node_can_give_is_refused_before_anything_runs(planned, overrides, nodes, message):
    planner = planned(*overrides.split())
    with pytest.raises(InputError, match=message):
        check_works(planner.builder.missing.values(), HEAD | nodes)
        check_trials([cell.setup for cell in planner.sweep.cells], HEAD | nodes)


@pytest.mark.parametrize("cards", [2, 4, 8])
def test_workers_that_fill_one_card_after_another_end_up_on_all_of_them(cards):
    for workers in range(1, 16 * cards + 1):
        share = spread(Request(1, 1 / 16), workers, cards).gpus
        assert int(1 / share + 1e-9) == math.ceil(workers / cards)
    assert spread(Request(1, 0.25), 1, cards=1) == Request(1, 0.25)


@pytest.mark.parametrize(("overrides", "kind"), [("", "trials"), ("method=vanilla+orbis", "embeddings")])
def test_a_stage_that_ran_out_of_memory_gets_a_whole_card_before_it_fails(planned, overrides, kind):
    planner = planned("device=cuda", *overrides.split())
    events, work, shares = Events(planner.builder, lambda *_: None), work_of(planner, kind), []
    while not work.outcome.done and len(shares) < 5:
        shares.append(request_for(work, SMALL_GPUS).gpus)
        events.hear(events.assign([work]), Update(work.stage.ref, ended=True, failure=Failure("memory", "")))
    assert shares[0] < 1
    assert shares[1:] == [1]


def test_a_gpu_is_expected_to_embed_faster(planned):
    on_cpu, on_gpu = (
        work_of(planned("method=vanilla+orbis", "encoder.name=resnet18", f"device={device}"), "embeddings").stage
        for device in ("cpu", "cuda")
    )
    assert on_gpu.seconds < on_cpu.seconds / 20


@slow
def test_a_cluster_scaled_to_zero_refuses_the_impossible_and_waits_for_the_rest(tmp_path):
    """The GPU is only declared, so a trial that is placed on it finds none and says so."""
    sweep = {"base": {"train.steps": 1}, "seeds": 1}
    kinds = {"gpu": {"max_workers": 2, "resources": {"CPU": 1, "GPU": 1, "accelerator_type:A10G": 1}}}
    with local_cluster(CUDA_VISIBLE_DEVICES="99") as cluster:
        cluster.add_node(0)
        (cluster.home / "ray_bootstrap_config.yaml").write_text(
            json.dumps({"max_workers": 2, "available_node_types": kinds})
        )
        refusal = finish(cluster.start_sweep(sweep, tmp_path, "--set", "resources.gpus=2"), status=2)
        assert refusal["error"].startswith("resources.gpus: no node can ever give")
        command = cluster.start_sweep(sweep, tmp_path)
        wait_until(lambda: list(tmp_path.glob("store/plans/*/*.json")), command)
        cluster.add_node(1, gpus=1)
        assert "torch sees no GPU on this worker" in finish(command, status=1)["log"]

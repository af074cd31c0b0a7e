"""The batch script of `orbis-ray slurm`, and when its job asks to be requeued. No Slurm is needed."""

import json
import os
import subprocess
from unittest import mock

import pytest

from orbis_ray.errors import InputError
from orbis_ray.execution import hardware
from orbis_ray.execution.slurm import job, submission
from orbis_ray.execution.slurm.submission import Submission
from tests.sweeps import invoke, write_sweep

SINFO = """\
cpu*|2|(null)|(null)
new|64|gpu:a100:4(S:0-1)|(null)
new|64|gpu:8|ib,h100
mixed|64|gpu:a100:4(S:0-1)|(null)
mixed|32|gpu:v100:2,gpu:a40:1|(null)
unnamed|32|gpu:4|(null)
"""


@pytest.fixture(autouse=True)
def login_node(monkeypatch):
    monkeypatch.setattr(submission, "ask", lambda *command: SINFO)
    own = {name: value for name, value in os.environ.items() if not name.startswith(("ORBIS_", "SBATCH", "SLURM"))}
    with mock.patch.dict(os.environ, own, clear=True):
        yield


@pytest.mark.parametrize(
    ("options", "device", "precision"),
    [
        ("", "cpu", "fp32"),
        ("--gres=tmp:10G", "cpu", "fp32"),
        ("-p new --gres=gpu:1", "cuda", "bf16"),
        ("-pmixed -G 2", "cuda", "fp32"),
        ("--partition=new,mixed --gpus-per-node=1", "cuda", "fp32"),
        ("-p mixed --gres gpu:a100:1", "cuda", "bf16"),
        ("-p mixed --gpus=v100:1", "cuda", "fp32"),
        ("-p unnamed --gres=gpu", "cuda", "fp32"),
        ("-p unnamed --gres=gpu -C a100|l40s", "cuda", "bf16"),
        ("-p unnamed --gres=gpu -C a100|t4", "cuda", "fp32"),
    ],
)
def test_bf16_is_chosen_only_if_every_card_that_the_job_may_get_has_it(options, device, precision):
    variables = Submission(options.split(), None).variables()
    assert (variables["ORBIS_DEVICE"], variables["ORBIS_PRECISION"]) == (device, precision)


def test_the_names_of_cards():
    new = "a100 A100-SXM4-80GB nvidia_rtx_a6000 rtxa5000 h200 gh200 l4 l40s rtx3090 rtx_6000_ada"
    old = "v100 v100s tesla_t4 p100 k80 rtx2080ti rtx6000 rtx5000 quadro_rtx_8000 gtx1080 titan_v tesla gpu"
    assert [name for name in f"{new} {old}".split() if hardware.name_has_bf16(name)] == new.split()


def test_a_job_takes_no_precision_from_the_processor_that_it_lands_on(monkeypatch):
    monkeypatch.setattr(hardware, "_cpu_has_bf16", lambda: True)
    assert hardware.hardware_chooser()("cpu", hardware.AUTO_FOR_LARGE_MODELS).precision == "bf16"
    os.environ.update(Submission(["-p", "new", "-G1"], None).variables())
    assert hardware.hardware_chooser()("cpu", hardware.AUTO_FOR_LARGE_MODELS).precision == "fp32"


def test_a_dry_run_prints_a_script_in_which_text_stays_text(tmp_path):
    file = write_sweep(tmp_path / "it's $(a) sweep.yaml", {"base": {"device": "cuda"}})
    secret = "--tracking-uri=http://me:hunter2@127.0.0.1:1"
    script = invoke("slurm", file, "--dry-run", "--nodes=3", "--out", tmp_path / "5%", secret, "--", "--time", "9")
    for option in ("--nodes=3", "--gres=gpu:1", "--cpus-per-task=2", "--time 9", "--signal=B:USR2@60"):
        assert f"#SBATCH {option}\n" in script
    assert f'''#SBATCH "--output={tmp_path}/5%%/it's $(a) sweep-%j.log"''' in script
    assert "hunter2" not in script
    assert list(tmp_path.iterdir()) == [file]
    printing = script.rpartition("exec ")[0] + "printenv ORBIS_SWEEP_ARGUMENTS"
    arguments = subprocess.run(["bash"], input=printing, capture_output=True, text=True, timeout=60).stdout
    assert json.loads(arguments)[-1] == str(file)


def test_a_line_break_cannot_begin_a_command_of_the_script(tmp_path):
    file = write_sweep(tmp_path / "sweep.yaml", {"seeds": 1})
    for arguments in (["--out", tmp_path / "runs\necho #"], ["--out", tmp_path, "--", "--comment=a\necho"]):
        with pytest.raises(InputError, match="line break"):
            invoke("slurm", file, "--dry-run", *arguments)


def test_a_wrong_sweep_is_refused_before_it_waits_in_the_queue(tmp_path):
    with pytest.raises(InputError, match="vanila"):
        invoke("slurm", write_sweep(tmp_path / "sweep.yaml", {"base": {"method": "vanila"}}), "--out", tmp_path)


@pytest.mark.parametrize(
    ("has_progressed", "was_warned", "fields", "is_requeued"),
    [
        (True, True, {}, True),
        (False, True, {}, False),
        (True, False, {}, False),  # scancel
        (True, False, {"Reason": "TimeLimit"}, True),
        (False, False, {"PreemptTime": "2026-01-01T00:00:00"}, True),
        (True, False, {"PreemptTime": "2026-01-01T00:00:00", "Restarts": "1"}, False),  # Slurm has done it
    ],
)
def test_which_ends_requeue_the_job(monkeypatch, has_progressed, was_warned, fields, is_requeued):
    os.environ.update(SLURM_JOB_ID="7", SLURM_ARRAY_JOB_ID="7", SLURM_ARRAY_TASK_ID="2")
    monkeypatch.setattr(job, "shown", lambda kind, name, field: fields.get(field, ""))
    monkeypatch.setattr(job, "ask", asked := mock.Mock())
    job._requeue_if_worthwhile(has_progressed, was_warned)
    assert asked.call_args_list == ([mock.call("scontrol", "requeue", "7_2")] if is_requeued else [])


def test_wrong_data_or_a_missing_script_is_refused_before_it_waits_in_the_queue(tmp_path):
    (tmp_path / "t.csv").write_text("x,label\n" + "".join(f"{row / 7},{row % 2}\n" for row in range(60)))
    base = {"dataset": "table", "data.root": str(tmp_path / "t.csv"), "data.feature_columns": "x"}
    arguments = ["slurm", write_sweep(tmp_path / "sweep.yaml", {"base": base}), "--out", tmp_path / "out"]
    with mock.patch.object(Submission, "submit", return_value="7") as submit:
        for wrong, cause in (("data.root=typo.csv", "typo.csv"), ("method=groupdro", "needs bias labels")):
            with pytest.raises(InputError, match=cause):
                invoke(*arguments, "--set", wrong)
        with pytest.raises(InputError, match=r"there is no file .*trian\.py"):
            invoke(*arguments, "--set", "method=command", "--set", "command.run=[python, trian.py, '{data}', '{out}']")
        assert not submit.called
        assert "as job 7" in invoke(*arguments)

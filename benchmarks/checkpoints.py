"""The share of its time that a group of four ResNet-50s spends on checkpoints: `python -m benchmarks.checkpoints`.

The trials run in lockstep on the CPU, under the default `resources.checkpoint_seconds`.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import orbis_ray
from orbis_ray.store import files
from orbis_ray.training.state.checkpoints import Checkpoints
from orbis_ray.training.trial import Trial


def timed(method: Callable[..., Any], seconds: list[float]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        began = time.perf_counter()
        result = method(*arguments)
        seconds.append(time.perf_counter() - began)
        return result

    return call


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200)
    steps = parser.parse_args().steps
    base = {"dataset": "digits", "model": "resnet50", "init": "scratch", "device": "cpu", "precision": "fp32"}
    base |= {"train": {"steps": steps, "eval_every": steps // 5, "batch_size": 16, "optimizer": "adam"}}
    sweep = {"base": base, "grid": {"train.lr": [1e-4, 2e-4, 3e-4, 4e-4]}, "seeds": 1}
    training, gathering, saving, written, write = [], [], [], [], files.write

    def noting_write(location: str, content: Any) -> None:
        if "/checkpoints/" in location:
            written.append(sum(map(len, content)) if isinstance(content, list) else len(content))
        write(location, content)

    with (
        tempfile.TemporaryDirectory() as out,
        mock.patch.object(Trial, "advance", timed(Trial.advance, training)),
        mock.patch.object(Trial, "state_dict", timed(Trial.state_dict, gathering)),
        mock.patch.object(Checkpoints, "save", timed(Checkpoints.save, saving)),
        mock.patch.object(files, "write", noting_write),
    ):
        orbis_ray.run_sweep(sweep, out=out, in_process=True, tracking=False)
    cost = sum(gathering) + sum(saving)
    print(f"{len(saving)} checkpoints of {sum(written) / 1e6:,.0f} MB in all took {cost:.1f} s.")
    print(f"Training took {sum(training):.0f} s, so checkpoints were {cost / (cost + sum(training)):.1%} of the time.")


if __name__ == "__main__":
    main()

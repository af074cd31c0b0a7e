"""Benchmarks are evaluated, chosen and headlined as their publishers do."""

import numpy as np
import pytest
from PIL import Image

from tests import trees
from tests.sweeps import forecast, run, sweep_of

SMALL = {"model": "mlp", "data.size": 4, "train.steps": 4, "device": "cpu"}


@pytest.mark.parametrize(
    ("base", "period"),
    [
        ({"dataset": "waterbirds"}, 37),
        ({"dataset": "urbancars", "train.epochs": 50}, 62),
        ({"dataset": "metashift"}, 300),
        ({"dataset": "living17"}, 2000),
        ({"dataset": "waterbirds", "train.epochs": 2}, None),
        ({"dataset": "nicopp", "train.steps": 500}, None),
        ({"dataset": "nicopp", "train.epochs": 20}, None),
    ],
)
def test_evaluations_are_the_published_ones_unless_the_run_may_be_short(base, period):
    assert sweep_of({"base": base}).cells[0].setup.spec.train.eval_every == period


def test_waterbirds_is_chosen_by_worst_group_where_a_row_may_see_the_groups(tmp_path):
    base = SMALL | {"dataset": "waterbirds", "data.root": str(trees.waterbirds(tmp_path / "data"))}
    cells = forecast({"base": base, "grid": {"method": ["vanilla", "groupdro+errors"]}}, tmp_path / "out").plan.cells
    assert [cell.select for cell in cells] == ["val_worst_group", "val_inferred"]
    hidden = forecast({"base": base | {"data.withhold_bias": "train_and_val"}}, tmp_path / "out")
    assert hidden.plan.cells[0].select == "last"


def test_imagenet9_is_headlined_by_its_shifted_split(tmp_path):
    """Dark images are class 0, except on `mixed_rand`, where they are class 1."""
    rng, lines = np.random.default_rng(0), ["filename,y,a,split"]
    for split in ("train", "val", "test", "mixed_rand"):
        for number in range(8):
            name, is_bright = f"{split}{number}.png", number % 2
            Image.fromarray(rng.integers(0, 90, (8, 8, 3), np.uint8) + np.uint8(160 * is_bright)).save(tmp_path / name)
            lines.append(f"{name},{is_bright ^ (split == 'mixed_rand')},0,{split}")
    (tmp_path / "metadata.csv").write_text("\n".join(lines))
    base = SMALL | {"dataset": "imagenet9", "data.root": str(tmp_path), "train.steps": 40, "train.lr": 0.05}
    results = run({"base": base, "grid": {"train.momentum": [0.5, 0.9]}, "seeds": 1}, tmp_path / "out").results
    record = results.record(results.plan.rows[0])
    assert (results.plan.data[0].headline, record.select) == ("mixed_rand_worst_group", "val_worst_group")
    assert (record.metrics["test_worst_group"], record.metrics["test_mixed_rand_worst_group"]) == (1, 0)

"""Which cell of the baseline each cell is compared with, and which checkpoint rule rivals get."""

import pytest

from orbis_ray.results.pairing import paired
from orbis_ray.results.selecting import auto_rules
from tests.plans import data_summary
from tests.sweeps import forecast, sweep_of


@pytest.fixture
def pairs(tmp_path):
    """Each cell's baseline by their labels. Pairing the stored plan again, as `report` does, must change nothing."""

    def find(source):
        plan = forecast(source, tmp_path).plan
        places = [cell.baseline for cell in plan.cells]
        assert [cell.baseline for cell in paired(plan, plan.baseline).cells] == places
        labels = [cell.label for cell in sweep_of(source).cells]
        return {label: None if at is None else labels[at] for label, at in zip(labels, places, strict=True)}

    return find


def test_a_row_is_paired_on_the_axes_that_the_baseline_uses(pairs):
    found = pairs(
        "{variants: {plain: {}, ours: {method: vanilla+spectral, grid: {spectral.lambda: [0.1, 0.2]}}},"
        " grid: {train.lr: [1, 2]}, baseline: plain}"
    )
    assert found["ours, spectral.lambda=0.2, train.lr=2.0"] == "plain, train.lr=2.0"
    assert found["plain, train.lr=2.0"] is None


def test_a_row_is_paired_only_where_the_baseline_has_run(pairs):
    found = pairs("variants: {vanilla: {}, ours: {method: lff, grid: {rho: [1%, 5%]}}}")
    assert (found["ours, rho=1%"], found["ours, rho=5%"]) == ("vanilla", None)
    assert pairs("{variants: {few: {rho: 1%}, many: {rho: 5%}}, baseline: few}")["many"] == "few"
    found = pairs("{grid: {method: [vanilla, lff], model: [mlp, cnn]}, exclude: [{method: vanilla, model: cnn}]}")
    assert (found["method=lff, model=mlp"], found["method=lff, model=cnn"]) == ("method=vanilla, model=mlp", None)


def test_a_baseline_method_is_taken_from_the_same_variant_or_else_the_plainest(pairs):
    found = pairs("{variants: {a: {model: mlp}, b: {model: cnn}}, grid: {method: [lff, lff+be]}, baseline: lff}")
    assert found["b, method=lff+be"] == "b, method=lff"
    found = pairs("variants: {short: {method: vanilla, train.steps: 5}, plain: {method: vanilla}, ours: {method: lff}}")
    assert found == {"short": None, "plain": None, "ours": "plain"}


def test_a_baseline_variant_that_sweeps_the_method_is_matched_on_it(pairs):
    found = pairs("{variants: {a: {model: mlp}, b: {model: cnn}}, grid: {method: [vanilla, lff]}, baseline: a}")
    assert (found["b, method=lff"], found["b, method=vanilla"]) == ("a, method=lff", "a, method=vanilla")


def test_rows_that_see_the_same_test_images_at_another_size_are_paired(pairs):
    assert pairs("{variants: {small: {data.size: 8}, large: {data.size: 16}}, baseline: small}")["large"] == "small"


def test_only_rivals_share_a_checkpoint_rule():
    data = [data_summary(0.001), data_summary(0.05, auto_select="val_unbiased")]
    cells = [(0, False), (0, True), (1, False), (1, True)]
    assert auto_rules(data, cells) == ["last", "last", "val_unbiased", "val_inferred"]
    data.append(data_summary(0.05))  # the same ρ and test set, with too few conflicting validation inputs
    assert auto_rules(data, [*cells, (2, False)]) == ["last"] * 5
    data[2].test_digests = ["another test set"]
    assert auto_rules(data, [*cells, (2, False)])[2:] == ["val_unbiased", "val_inferred", "last"]

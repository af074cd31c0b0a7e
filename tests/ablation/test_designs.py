"""From `ablate`, `seeds` and `margin` in a sweep file to cells."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orbis_ray.errors import InputError
from orbis_ray.spec.baselines import baseline_name
from tests.sweeps import forecast, sweep_of

REMOVALS = {
    "voters": "be",
    "loss": "orbis",
    "decay": {"train.weight_decay": 0},
    "smoothing": {"train.label_smoothing": 0},
    "rate": {"train.lr": 0.5},
}
FULL = {"method": "lff+be+orbis", "train.weight_decay": 0.1, "train.label_smoothing": 0.1}


def rows(source, *overrides):
    return {cell.variant: cell.setup.method for cell in sweep_of(source, *overrides).cells}


def test_a_list_drops_add_ons_finders_and_the_method():
    assert rows("{base: {method: lff+be+orbis}, ablate: [orbis, BE]}") == {
        "none": "lff",
        "orbis": "lff+orbis",
        "BE": "lff+be",
        "full": "lff+be+orbis",
    }
    assert rows("{base: {method: groupdro+xrm}, ablate: xrm}") == {"none": "groupdro", "full": "groupdro+xrm"}
    assert rows("{base: {method: lff+orbis}, ablate: [lff]}") == {"none": "vanilla+orbis", "full": "lff+orbis"}


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from(list(REMOVALS)), min_size=1, unique=True),
    st.sampled_from([None, "factorial", "leave_one_out", "cumulative"]),
)
def test_each_row_has_just_the_components_that_it_is_named_after(names, design):
    sweep = sweep_of({"base": FULL, "ablate": {"without": {name: REMOVALS[name] for name in names}, "design": design}})
    is_factorial = design == "factorial" or (design is None and len(names) <= 4)
    assert len({cell.variant for cell in sweep.cells}) == (2 ** len(names) if is_factorial else len(names) + 1)
    for cell in sweep.cells:
        used = cell.setup.used
        has = {"voters": "+be" in used["method"], "loss": "+orbis" in used["method"], "rate": used["train.lr"] != 0.5}
        has |= {"decay": used["train.weight_decay"] > 0, "smoothing": used["train.label_smoothing"] > 0}
        present = [name for name in names if has[name]]
        assert cell.variant == ("full" if present == names else " + ".join(present) or "none")


NESTED = "{base: {method: vanilla+orbis}, ablate: {without: {open: {orbis.pool: none}, chosen: {orbis.pool: random}}}}"


def test_of_two_nested_components_the_earlier_wins():
    cells = sweep_of(NESTED, "ablate.design=cumulative").cells
    assert [cell.setup.used["orbis.pool"] for cell in cells] == ["none", "random", "relevant"]


def test_other_variants_stand_beside_the_ablation():
    source = "{variants: {jtt: {}, ours: {method: lff+be}}, ablate: {of: ours, without: [be]}}"
    assert list(rows(source)) == ["jtt", "none", "full"]
    assert (list(rows(source, "variants=jtt")), list(rows(source, "ablate="))) == (["jtt"], ["jtt", "ours"])
    assert [baseline_name(sweep_of(source, *given)) for given in ([], ["baseline=ours"])] == ["none", "full"]


def test_each_method_of_a_grid_is_paired_with_its_own_row_none(tmp_path):
    sweep = {"grid": {"method": ["vanilla+spectral", "jtt+spectral"]}, "ablate": ["spectral"]}
    cells = forecast(sweep, tmp_path).plan.cells
    assert [cells[cell.baseline].method for cell in cells if cell.variant == "full"] == ["vanilla", "jtt"]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (NESTED, "'open' and 'chosen' both set orbis.pool.*design: cumulative"),
        ("{base: {method: lff}, ablate: [orbis]}", "'orbis', which is no part of the full method, lff"),
        ("{base: {method: lff+be}, ablate: [lff]}", "the row without 'lff' cannot run: .*be"),
        ("{ablate: {without: {q: {lff.q: 0.1}}}}", "'q' changes no trial in any combination"),
        ("{ablate: {without: {decay: {train.weight_decay: 0}}}}", "'decay' changes no trial in any combination"),
        ("{base: {method: lff+orbis, orbis.lambda: 0}, ablate: [orbis]}", "'orbis' changes no trial"),
        ("{ablate: {without: {rate: {train.lrr: 1}}}}", "Did you mean 'train.lr'"),
        ("{grid: {model: [mlp, cnn]}, ablate: {without: {depth: {model: mlp}}}}", "sets model, which the grid sweeps"),
        ("{base: {method: lff+be}, variants: {none: {method: jtt}}, ablate: [be]}", "has a row named 'none'"),
        ("{variants: {ours: {method: lff+be}}, ablate: {of: our, without: [be]}}", "no such variant.*'ours'"),
        ("{ablate: {without: {full: be}}}", "cannot be named 'full'"),
        ("{ablate: [be, be]}", "listed twice"),
        ("{ablate: [{be: 1}]}", "a list holds names"),
        ("{ablate: {without: {be: [1]}}}", "not by"),
        ("{ablate: {design: cumulative}}", "name the components"),
        ("{ablate: {be: orbis}}", "ablate.be.*unknown setting"),
        ("{ablate: {without: [a, b, c, d, e, f, g, h, i], design: factorial}}", "the limit for factorial is 8"),
        ("{seeds: {up_to: 2}}", "a cap from 3 to 200"),
        ("{seeds: {upto: 12}}", "a cap from 3 to 200"),
        ("{margin: 1}", "a percentage such as 1%"),
        ("{margin: -1%}", "a percentage such as 1%"),
    ],
)
def test_refusals_name_their_cause(source, cause):
    with pytest.raises(InputError, match=cause):
        sweep_of(source)


def test_training_without_a_cue_is_a_component():
    sweep = sweep_of("{base: {without_cues: [colour]}, ablate: {without: {swap: {without_cues: []}}}}")
    assert {cell.variant: cell.setup.without_cues for cell in sweep.cells} == {"full": ("colour",), "none": ()}


def test_seeds_and_margin():
    found = [sweep_of("{seeds: auto, margin: 0.5%}", *given) for given in ([], ["seeds.up_to=7"], ["seeds=2"])]
    assert [(each.seeds, each.seed_cap) for each in found] == [([0, 1, 2], 20), ([0, 1, 2], 7), ([0, 1], None)]
    assert (found[0].margin, sweep_of("{seeds: 1}").margin) == (0.005, 0.01)


def test_auto_seeds_fold_each_tuned_grid_into_one_cell():
    grid = {"method": ["vanilla", "lff"], "rho": ["1%", "5%"], "train.lr": [0.1, 0.01], "lff.q": [0.5, 0.7]}
    cells = sweep_of({"grid": grid, "seeds": "auto"}).cells
    tuned = [("vanilla", ("train.lr",), 2), ("lff", ("train.lr", "lff.q"), 4)]
    expected = [each for each, _ in itertools.product(tuned, grid["rho"])]
    assert [(cell.setup.method, cell.undecided, len(cell.candidates)) for cell in cells] == expected


def test_the_values_of_a_command_and_the_settings_of_an_estimator_are_components():
    command = {"run": ["python", "--lr", "{lr}", "--mix", "{mix}", "{data}", "{out}"], "values": {"lr": 0.1, "mix": 1}}
    without = {"mixing": {"command.values.mix": 0}}
    cells = sweep_of({"base": {"method": "command", "command": command}, "ablate": {"without": without}}).cells
    values = [cell.setup.spec.method.settings.values for cell in cells]
    assert values == [{"lr": 0.1, "mix": 0}, {"lr": 0.1, "mix": 1}]
    trees = sweep_of("{base: {method: trees}, ablate: {without: {boosting: {trees.rounds: 1}}}}")
    assert [cell.setup.used["trees.rounds"] == 1 for cell in trees.cells] == [True, False]

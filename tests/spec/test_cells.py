import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orbis_ray.errors import InputError
from orbis_ray.spec.baselines import baseline_name
from orbis_ray.spec.resolve import Resolver
from tests.sweeps import sweep_of


def used(source, *overrides):
    (cell,) = sweep_of(source, *overrides).cells
    return cell.setup.used


def test_nested_and_dotted_keys_mean_the_same():
    assert used("base: {method: vanilla+orbis, orbis: {tau: 0.7}}") == used(
        "base: {method: ORBIS + vanilla, orbis.tau: .7}"
    )


def test_precedence(tmp_path):
    (tmp_path / "common.yaml").write_text(
        "name: other\nseeds: 2\nbase: {train: {lr: 1, steps: 1, momentum: 0.1, batch_size: 1}}"
    )
    file = tmp_path / "mine.yaml"
    file.write_text(
        "extends: common.yaml\nbase: {train: {steps: 2, momentum: 0.2, batch_size: 2}}\n"
        "variants: {a: {train.momentum: 0.3}}\ngrid: {train.batch_size: [3, 4]}"
    )
    sweep = sweep_of(file, "train.batch_size=5")
    (train,) = [cell.setup.spec.train for cell in sweep.cells]
    assert (train.lr, train.steps, train.momentum, train.batch_size) == (1, 2, 0.3, 5)
    assert (sweep.name, sweep.seeds, sweep.axes) == ("mine", [0, 1], [])
    assert sweep_of(file, "seeds=[7]").seeds == [7]


def test_the_later_of_two_rival_settings_replaces_the_other():
    by_epochs = used("base: {method: lff+orbis, train.steps: 5, orbis.tau: 0.5}", "train.epochs=2", "orbis.top_k=7")
    assert (by_epochs["train.epochs"], by_epochs["orbis.top_k"]) == (2, 7)
    assert not {"train.steps", "orbis.tau"} & by_epochs.keys()
    assert len(sweep_of("{base: {method: lff+orbis}, grid: {orbis.tau: [0.1, 0.2]}}", "orbis.top_k=7").cells) == 1


def test_paths_start_from_the_file_that_names_them(tmp_path, monkeypatch):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared/common.yaml").write_text("base: {dataset: folder, method: lff+orbis, data.root: images}")
    (tmp_path / "mine.yaml").write_text("extends: shared/common.yaml\nbase:\n  open.root: ${WHERE}/open")
    monkeypatch.setenv("HOME", "/home/me")
    monkeypatch.chdir("/")
    assert used(tmp_path / "mine.yaml", "open.root=usr")["open.root"] == "/usr"
    monkeypatch.setenv("WHERE", "~/data")
    found = used(tmp_path / "mine.yaml")
    assert (found["data.root"], found["open.root"]) == (f"{tmp_path}/shared/images", "/home/me/data/open")


def test_secrets_are_in_no_setting_or_message(monkeypatch):
    monkeypatch.setenv("MY_SECRET", "hunter/2")
    monkeypatch.setenv("ORBIS_BUCKET_ACCESS", "")
    sweep = sweep_of(
        "base: {dataset: folder}",
        "data.root=s3://me:${MY_SECRET}@bucket/images?region=x",
        "open.root=s3://me:hunter3@b/o",
    )
    assert sweep.cells[0].setup.used["data.root"] == "s3://bucket/images"
    assert "hunter" not in repr((sweep.cells[0].setup.values, sweep.file.overrides))
    for override in ("train.lr=s3://me:hunter3@bucket", "data.root=/data/${MY_SECRET}"):
        with pytest.raises(InputError) as caught:
            sweep_of("base: {dataset: folder}", override)
        assert "hunter" not in str(caught.value)


def test_settings_that_do_not_act_are_dropped():
    assert not [
        key for key in used("base: {orbis.tau: 0.5, lff.q: 0.1, views.flip: 1}") if key[:3] in ("orb", "lff", "vie")
    ]
    assert "encoder.name" not in used("base: {method: vanilla+orbis, orbis.pool: all}")
    assert sweep_of("base: {method: lff+orbis, orbis.lambda: 0}").cells[0].setup.spec.name == "lff"


def test_grids_are_united_and_repeats_dropped():
    sweep = sweep_of("grid: [{rho: [1%, 0.01, 2%]}, {rho: [2%, 5%]}, {rho: 5%, train.lr: [1, 1.0]}]")
    assert [cell.label for cell in sweep.cells] == [
        *(f"vanilla, rho={rho}%" for rho in (1, 2, 5)),
        "vanilla, rho=5%, train.lr=1.0",
    ]


def test_a_setting_that_is_fixed_later_leaves_an_axis_of_mappings():
    grid = "grid: {train: [{lr: 0.1, steps: 5}, {lr: 0.2, steps: 6}]}"
    for source in (grid, f"variants: {{mine: {{{grid}}}}}"):
        recipes = [cell.setup.spec.train for cell in sweep_of(source, "train.lr=1").cells]
        assert [(train.lr, train.steps) for train in recipes] == [(1, 5), (1, 6)]


def test_exclusions_match_meanings_and_spare_cells_that_could_not_run():
    sweep = sweep_of(
        "{grid: {method: [vanilla+be, lff+be, lff], rho: [1%, 2%, 5%]},"
        " exclude: [{method: be+vanilla}, {method: lff, rho: [0.01, 0.05]}, {model: mlp, rho: 5%}]}"
    )
    assert [(c.setup.method, c.setup.data.rho) for c in sweep.cells] == [
        ("lff+be", 0.01),
        ("lff+be", 0.02),
        ("lff", 0.02),
    ]


AXES = {
    "rho": [0.01, 0.02, 0.05],
    "train.lr": [0.1, 0.2, 0.3],
    "method": ["vanilla", "lff", "lff+orbis"],
    "lff.q": [0.1, 0.7],
}
PRODUCTS = st.fixed_dictionaries({key: st.lists(st.sampled_from(v), min_size=1, max_size=3) for key, v in AXES.items()})


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(PRODUCTS, min_size=1, max_size=3))
def test_cells_are_the_union_of_the_products(grid):
    expected = dict.fromkeys(point for product in grid for point in itertools.product(*(product[key] for key in AXES)))
    cells = sweep_of({"grid": [{key: product[key] for key in AXES} for product in grid]}).cells
    assert [tuple(cell.setup.values[key] for key in AXES) for cell in cells] == list(expected)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("base: {rho: 0.5}", "rho: 0.5: this is ambiguous"),
        ("base: {rho: '0,5%'}", "decimal point"),
        ("base:\n  orbis.lamda: 1", "line 2: unknown setting 'orbis.lamda'. Did you mean 'orbis.lambda'"),
        ("base: {lr: 1}", "'train.lr'"),
        ("base: {train.lr:1}", "space after the colon"),
        ("base: {train: 5}", "group of settings"),
        ("base: {seeds: 3}", "top of the file"),
        ("base: {data.target: Smiling}", "unknown setting 'data.target' for digits"),
        ("sedes: 3", "Did you mean 'seeds'"),
        ("base: {method: lf}", "Did you mean 'lff'"),
        ("base: {method: orbis}", r"vanilla\+orbis"),
        ("base: {method: lff+vanilla}", "both methods"),
        ("base: {dataset: digit}", "Did you mean 'digits'"),
        ("base: {model: resnet19x}", "no model 'resnet19x'"),
        ("base: {train.lr: -1}", "train.lr: -1: it must be greater than 0"),
        ("base: {train.steps: true}", "true and false"),
        ("base: {train.lr: [1, 2]}", "put it under grid"),
        ("base: {lff.q: -1}", "lff.q: -1"),
        ("base: {select: test_overall}", "Test data decides nothing"),
        ("base: {init: pretrained}", "mlp has no published weights"),
        ("base: {init: encoder, encoder.model: mlp}", "encoder.size must be 12"),
        ("base: {train.steps: 1, train.epochs: 1}", "replace each other"),
        ("base: {train.lr: 1, train: {lr: 2}}", "given twice"),
        ("base: {method: vanilla+orbis, train.freeze: backbone}", "orbis acts on the backbone"),
        ("base: {method: vanilla+orbis, dataset: folder}", "Set open.root"),
        ("base: {data.root: '${NOT_SET_ANYWHERE}'}", "NOT_SET_ANYWHERE is not set"),
        ("{variants: {a: {rho: 1%}}, grid: {rho: [2%]}}", "the variant 'a' sets it too"),
        ("base: {data.root: photos}", "say what lies there with dataset"),
        ("base:\n  model:cnn\n  rho: 1%", "space after each key's colon"),
        ("base:\n  model: cnn\n   rho: 1%", "Check the indentation"),
        ("grid: {rho: []}", "at least one value"),
        ("exclude: [{method: vanilla}]", "drops every cell"),
        ("seeds: 0", "at least 1"),
        ("seeds: [1, 1]", "twice"),
        ("seeds: 1000000000000", "limit is 1,000 seeds"),
        ("name: ../outside", "no slash"),
        ("name: store", "store"),
        ("grid: {train.weight_decay: [0,1, 0,01]}", "may be one number or two"),
        ("baseline: lff", "no variant or method"),
        ("search: {space: {train.lr: {uniform: [-1, 1]}}}", "train.lr: -1"),
        ("search: {space: {train.lr: [1, 2]}}", "a range is one of"),
        ("search: {space: {rho: {uniform: [0, 0.1]}}}", "cannot be searched"),
        ("search: {space: orbs}", "Did you mean 'orbis'"),
        ("search: {space: lff, trails: 3}", "Did you mean 'trials'"),
        ("search: {trials: 3}", "search.space: a search needs"),
    ],
)
def test_bad_input_is_named(source, message):
    with pytest.raises(InputError, match=message):
        baseline_name(sweep_of(source))


def test_too_many_cells_are_refused_without_being_made():
    with pytest.raises(InputError, match="the limit is 100,000"):
        sweep_of({"grid": {key: list(range(1, 1001)) for key in ("train.lr", "train.steps", "lff.q", "orbis.kappa")}})


def test_files_that_extend_each_other_are_refused(tmp_path):
    (tmp_path / "a.yaml").write_text("extends: b.yaml")
    (tmp_path / "b.yaml").write_text("extends: a.yaml")
    with pytest.raises(InputError, match="circle"):
        sweep_of(tmp_path / "a.yaml")


def test_several_files_may_extend_one_common_file(tmp_path):
    (tmp_path / "common.yaml").write_text("seeds: 2")
    for method in ("vanilla", "lff", "jtt"):
        (tmp_path / f"{method}.yaml").write_text(f"extends: common.yaml\nvariants: {{{method}: }}")
    (tmp_path / "all.yaml").write_text("extends: [vanilla.yaml, lff.yaml, jtt.yaml]")
    assert [cell.setup.method for cell in sweep_of(tmp_path / "all.yaml").cells] == ["vanilla", "lff", "jtt"]


def test_a_variant_is_never_shown_under_the_name_of_another_method():
    def methods(source, *overrides):
        return {cell.variant: cell.setup.method for cell in sweep_of(source, *overrides).cells}

    named = "variants: {vanilla: , orbis+lff: {orbis.tau: 0.5}, other: {train.lr: 0.1}}"
    assert methods(named) == {"vanilla": "vanilla", "orbis+lff": "lff+orbis", "other": "vanilla"}
    assert methods("{base: {method: lff}, variants: {vanilla: , ours: }}") == {"vanilla": "vanilla", "ours": "lff"}
    assert methods("{base: {method: lff}, variants: {lff: {train.lr: 0.1}}}") == {"lff": "lff"}
    with pytest.raises(InputError, match="'vanilla' is named after another method"):
        methods("{base: {method: lff}, variants: {vanilla: {train.lr: 0.1}, ours: }}")
    assert methods("variants: {adjust+committee: {train.lr: 0.1}}") == {"adjust+committee": "adjust+committee"}
    assert methods(named, "variants=other") == {"other": "vanilla"}
    assert sweep_of(named, "method=lff").cells[0].label == "vanilla, lff"


@pytest.mark.parametrize("rho", ["0.5%", "7%", "50%", "90%"])
def test_a_cells_stored_settings_give_the_cell_again(rho):
    (cell,) = sweep_of({"base": {"rho": rho}}).cells
    again = Resolver(lambda device, precision: cell.setup.spec.hardware).from_settings(cell.setup.used)
    assert again.used == cell.setup.used


@pytest.mark.parametrize(
    ("variants", "message"),
    [
        ("{vanilla: , group_dro: }", "Did you mean method: groupdro?"),
        ("{orbis: {orbis.lambda: 0.1}}", "Did you mean method: vanilla+orbis?"),
        ("{lff_long: {train.steps: 5000}}", "Did you mean method: lff?"),
        ("{subsample: {data.fraction: 10%}}", "Say which is meant"),
        ("{LfF-BE: {train.lr: 0.1}}", "Did you mean method: lff+be?"),
        ("{ours: {orbis.lambda: 0.1}, vanilla: }", "'ours' names no method, so it would train vanilla exactly as"),
    ],
)
def test_a_variant_that_would_train_vanilla_by_mistake_is_refused(variants, message):
    with pytest.raises(InputError) as refusal:
        sweep_of(f"variants: {variants}")
    assert message in str(refusal.value)


def test_variants_that_are_what_they_say_need_name_no_method():
    text = "variants: {baseline: , slow: {train.lr: 1e-5}, fast: {train.lr: 1e-1}}"
    assert len(sweep_of(text).cells) == len(sweep_of(text, "train.lr=0.01").cells) == 3


@pytest.mark.parametrize("written", ["[1,000, 2,500]", "[0,5%, 1%]", "[1,000]", "[0,5%]", "[1, 2,5]"])
def test_a_comma_inside_a_number_is_refused_as_written(written):
    with pytest.raises(InputError) as refusal:
        sweep_of(f"grid: {{train.steps: {written}}}")
    assert f"line 1: {written}: " in str(refusal.value)


def test_lists_without_spaces_or_of_names_are_read():
    assert len(sweep_of("grid: {train.batch_size: [64,128], method: [vanilla,lff, jtt]}").cells) == 6


def test_numeric_settings_of_the_recipe_and_of_methods_are_tuned_unless_the_file_says_otherwise():
    grid = "{train.lr: [0.1], train.optimizer: [sgd], orbis.top_k: [5%], lff.q: [0.5], data.size: [12], rho: [1%]}"
    assert sweep_of(f"grid: {grid}").tuned == ["train.lr", "orbis.top_k", "lff.q"]
    assert sweep_of(f"grid: {grid}\ntuned: train.optimizer").tuned == ["train.optimizer"]
    assert sweep_of(f"grid: {grid}\ntuned: []").tuned == []
    with pytest.raises(InputError, match="rho is no grid axis that can be tuned"):
        sweep_of(f"grid: {grid}\ntuned: [rho]")

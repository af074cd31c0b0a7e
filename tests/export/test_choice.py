import pytest

from orbis_ray.errors import InputError
from orbis_ray.export.choice import choose
from orbis_ray.store.entries import Store
from tests.plans import make_record, stored_plan


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Store(str(tmp_path_factory.mktemp("out")))
    stored_plan(store, rhos=(0.005, 0.07), grid={"orbis.tau": [0.5, 0.8]}, invocation="1")
    stored_plan(store, rhos=(0.005,), seeds=2, invocation="2", outcome=lambda cell, seed: "failed" if seed else 0.5)
    return store


@pytest.mark.parametrize(
    ("filters", "invocation"),
    [
        (["variant=relevant open", "rho=7%", "orbis.tau=0.80", "seed=2"], "1"),
        (["method=ORBIS + vanilla", "rho=7e-2", "orbis.tau=.8", "seed=2", "train.lr=1e-3"], "1"),
        (["variant=relevant open"], "2"),
    ],
)
def test_filters_pick_a_row_of_the_latest_invocation_that_has_one(store, filters, invocation):
    choice = choose(store, "sweep", filters)
    assert choice.plan.invocation == invocation and choice.labels["variant"] == "relevant open"
    assert (choice.labels["rho"], choice.row.seed) == ((0.07, 2) if invocation == "1" else (0.005, 0))
    assert choose(store, choice.key[:7], []).row == choice.row


def test_rows_that_share_a_trial_are_one_choice_and_failed_rows_are_none(store):
    assert choose(store, "sweep", ["variant=vanilla", "rho=0.5%", "seed=1"]).plan.invocation == "1"


@pytest.mark.parametrize(
    ("target", "filters", "message"),
    [
        ("sweep", [], r"2 rows .* variant=vanilla \| relevant open"),
        ("sweep", ["variant=vanilla", "rho=7%"], r"seed=0 \| 1 \| 2"),
        ("sweep", ["rho=0.5"], r"no finished trial .* rho=0.5%"),
        ("sweep", ["sead=0"], "Did you mean 'seed'"),
        ("sweep", ["vanilla"], "NAME=VALUE"),
        ("swep", [], "Did you mean 'sweep'"),
        ("../plans/sweep", [], "no sweep or trial key"),
    ],
)
def test_a_choice_that_is_not_one_row_says_what_is_there(store, target, filters, message):
    with pytest.raises(InputError, match=message):
        choose(store, target, filters)


def test_tuned_settings_that_no_filter_names_are_those_that_the_summary_chooses(tmp_path):
    def outcome(cell, seed):  # seed 0 by itself would choose the other rate
        best = cell.swept["train.lr"] == (0.1 if seed else 0.01)
        return make_record(0.3 + 0.2 * best + 0.1 * cell.swept.get("orbis.tau", 0), select="val_conflicting")

    store, grid = Store(str(tmp_path)), {"train.lr": [0.01, 0.1], "orbis.tau": [0.5, 0.8]}
    stored_plan(store, rhos=[0.01], grid=grid, tuned=list(grid), select="val_conflicting", outcome=outcome)

    def settings(*filters):
        return [choose(store, "sweep", [*filters, "seed=0"]).labels[axis] for axis in grid]

    assert settings("variant=relevant open") == [0.1, 0.8]
    assert settings("variant=relevant open", "train.lr=0.01") == [0.01, 0.8]
    assert settings("variant=vanilla")[0] == 0.1
    with pytest.raises(InputError, match=r"Choose one with seed=0 \| 1 \| 2.$"):
        choose(store, "sweep", ["variant=relevant open"])

import re

import numpy as np
import pytest

from orbis_ray.data.packed.texts import Texts
from orbis_ray.data.packed.vectors import Vectors
from orbis_ray.report.outputs import write_outputs
from orbis_ray.shortcuts.cues import examine
from tests.report.pages import text_of
from tests.sweeps import brief, run


def cases(seed):
    random = np.random.default_rng(seed)
    return random, random.integers(0, 2, 600), random.random(600) < 0.1


def test_a_column_or_a_word_that_misleads_on_the_flagged_rows_is_named():
    random, labels, flagged = cases(0)
    site, names = labels ^ flagged, list(map(str, range(600)))
    vectors = Vectors(np.c_[labels + random.normal(0, 0.3, 600), site], names, ["size", "site"])
    shortcut, cause = examine(vectors, labels, flagged)
    assert shortcut == ("the column “site”", 1, 0, 0.5, True) and cause.easy > 0.9 and not cause.is_shortcut
    texts = Texts([f"It is {'not' if has else random.choice(['so', 'very', 'all'])} fine" for has in site], None, names)
    assert examine(texts, labels, flagged)[0][:3] == ("the word “not”", 1, 0)


def test_flags_that_have_nothing_to_do_with_a_telling_column_are_no_shortcut():
    for seed in range(40):
        random, labels, flagged = cases(seed)
        vectors = Vectors(labels[:, None] + random.normal(0, 0.5, (600, 3)), list(map(str, range(600))))
        assert not examine(vectors, labels, flagged)[0].is_shortcut


@pytest.mark.usefixtures("no_drawing")
def test_colour_is_shown_where_it_gives_the_class_away_and_only_there(tmp_path):
    grid = {"rho": ["5%", "90%"], "method": ["vanilla+errors"]}
    sweep = brief({"dataset": "digits", "train.steps": 60, "train.eval_every": 60}, grid=grid, seeds=1)
    results = run(sweep, tmp_path / "out").results
    page = f"{write_outputs(results)}/report.html"
    text = text_of(page, "shortcuts")
    assert re.search("A likely shortcut on digits at ρ = 5%: colour( near the edges)? alone", text)
    assert "No sign of a shortcut on digits at ρ = 90%" in text
    assert "“vanilla+errors” is left out: its mistakes are the flags" in text  # the finder trains the same model
    row = next(row for row in results.plan.rows if row.finder)
    stored = results.store[results.trial(row).entry.ref._replace(key=row.finder)].meta["notes"]["finder"]["train"]
    assert f"{100 * stored['precision']:.1f} {100 * stored['recall']:.1f}" in text
    assert "Confident mistakes of" in text_of(page, "mistakes")

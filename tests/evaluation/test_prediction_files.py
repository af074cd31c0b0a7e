"""Reading classes and probabilities from a table that other code wrote."""

import numpy as np
import pytest

from orbis_ray.data.tables.grid import Wanted
from orbis_ray.data.tables.sheet_files import read_sheet
from orbis_ray.errors import InputError
from orbis_ray.evaluation.prediction_files import prediction_columns, read_predictions


@pytest.fixture
def read(tmp_path):
    def predictions(text, classes=("cat", "dog")):
        (file := tmp_path / "theirs.csv").write_text(text.replace(" ", "\n"))
        sheet = read_sheet(str(file), Wanted(["id"], prediction_columns(classes)))
        return read_predictions(sheet, range(len(sheet)), classes)

    return predictions


@pytest.mark.parametrize(
    "text",
    [
        "id,predicted,confidence a,cat,0.8 b,dog,0.7",
        "id;prediction;confidence a;cat;0,8 b;dog;70%",
        "id,p.dog,p.cat a,0.2,0.8 b,0.7,0.3",
        "id,p.dog a,0.2 b,0.7",
        "id,prediction,confidence,p.cat,p.dog a,cat,0.8,0.8,0.2 b,dog,0.7,0.3,0.7",
    ],
)
def test_every_form_gives_the_same_predictions(read, text):
    found = read(text)
    assert found.predicted.tolist() == [0, 1]
    np.testing.assert_allclose(np.exp(found.scores), [[0.8, 0.2], [0.3, 0.7]], atol=1e-3)
    np.testing.assert_allclose(found.confidence, [0.8, 0.7], atol=1e-3)


def test_a_class_from_a_threshold_is_kept_beside_the_probabilities(read):
    found = read("id,predicted,p.dog a,dog,0.3 b,cat,0")
    assert found.predicted.tolist() == [1, 0]
    np.testing.assert_allclose(found.confidence, [0.3, 1], atol=1e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,predicted,confidence a,dog,0.8 b,cat,0.2", "line 3: confidence is 0.2, .* at least 0.333.* p.<class>"),
        ("id,p.cat,p.dog,p.cow a,0.5,0.5,0.5", "add up to 1.5"),
        ("id,p.cat,p.dog,p.cow a,2.5,-1,-0.5", "p.cat must be a probability"),
        ("id,p.cat,p.dog,p.cow a,nan,0.5,0.5", "p.cat must be a probability"),
        ("id,p.cat,p.dog,p.cow a,1,,0", "p.dog is empty"),
        ("id,p.cat,p.dog a,0.5,0.5", "no column 'p.cow'"),
        ("id,guess a,cat", "no column 'predicted'"),
        ("id,predicted a,cat b,", "line 3: predicted is empty"),
    ],
)
def test_what_cannot_be_a_prediction_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, ("cat", "dog", "cow"))

import pytest
import torch

from orbis_ray.errors import StageError
from orbis_ray.methods.hex import project_out
from orbis_ray.methods.parts.hex_texture import Cooccurrence
from tests.method_trials import copies, has_moved, stage_on_digits, started


def test_projection_keeps_only_what_texture_cannot_explain():
    logits, texture = torch.tensor([[1.0, 2], [3, 4], [5, 6]]), torch.tensor([[1.0, 0], [0, 1], [0, 0]])
    assert project_out(logits, texture, 0).tolist() == [[0, 0], [0, 0], [5, 6]]


def test_projection_is_orthogonal_to_the_texture_logits():
    logits, texture = torch.randn(2, 32, 5, generator=torch.Generator().manual_seed(0))
    assert (texture.T @ project_out(logits, texture, 0)).abs().max() < 1e-4


def test_identical_textures_only_centre_the_logits():
    logits = torch.randn(64, 10, generator=torch.Generator().manual_seed(0))
    projected = project_out(logits, torch.full((64, 10), 30.0), 1e-4)
    torch.testing.assert_close(projected, logits - logits.mean(0), atol=1e-4, rtol=0)


def test_cooccurrence_equals_the_sum_over_pixels():
    torch.manual_seed(0)
    module, images = Cooccurrence(4), torch.rand(2, 3, 5, 5)
    for image, found in zip(images, module(images), strict=True):
        grey = image.mean(0)
        level = (grey / grey.max() * 3).floor()
        expected = sum(
            (level[row, column - 1] - level[row, column] - module.thresholds[0]).clamp(1e-5, 1)
            @ (level[row, column] - module.thresholds[1]).clamp(1e-5, 1).T
            for row in range(5)
            for column in range(1, 5)
        )
        torch.testing.assert_close(found, expected / 20)


def test_a_black_image_has_a_finite_texture():
    assert Cooccurrence(16)(torch.zeros(1, 3, 8, 8)).isfinite().all()


def test_texture_branch_trains_and_a_prediction_ignores_its_batch(store):
    trial, batch = started(store, stage_on_digits(store, "hex"))
    before = copies(trial.method.texture)
    trial.advance()
    assert has_moved(trial.method.texture, before)
    torch.testing.assert_close(trial.method.network(batch.images[:1]), trial.method.network(batch.images)[:1])


def test_a_batch_no_larger_than_the_classes_is_refused(store):
    with pytest.raises(StageError, match=r"\(10\).*Raise train.batch_size"):
        started(store, stage_on_digits(store, "hex", batch_size=10))

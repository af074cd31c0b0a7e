import numpy as np
import pytest
import torch

from orbis_ray.data.images.augment import augment
from orbis_ray.data.images.views import ViewSettings, random_views
from orbis_ray.streams import stream_rng
from orbis_ray.training.sampling import Sampler
from orbis_ray.training.settings import TrainSettings

PIXELS = torch.from_numpy(np.random.default_rng(0).integers(0, 256, (16, 3, 12, 12), np.uint8))
NOTHING = {"min_area": 1, "flip": 0, "jitter": 0, "grey": 0, "blur": 0}


def views(**settings):
    return random_views(PIXELS, ViewSettings(**NOTHING | settings), stream_rng(0, "views"))


def test_views_with_everything_off_are_the_images():
    torch.testing.assert_close(views(), PIXELS / 255, atol=1e-5, rtol=0)


def test_mirror_and_grey():
    torch.testing.assert_close(views(flip=1), PIXELS.flip(-1) / 255, atol=1e-5, rtol=0)
    luma = (PIXELS / 255 * torch.tensor([0.299, 0.587, 0.114]).view(3, 1, 1)).sum(1, keepdim=True)
    torch.testing.assert_close(views(grey=1), luma.expand(-1, 3, -1, -1), atol=1e-3, rtol=0)


@pytest.mark.parametrize("kind", ["flip", "shift_flip", "resized_crop", "views"])
def test_each_image_of_a_batch_has_its_own_draw(kind):
    copies = PIXELS[:1].repeat(16, 1, 1, 1)
    augmented = augment(copies, kind, ViewSettings(), stream_rng(0, "augment"), mirror=True, min_area=0.7)
    assert len(augmented.unique(dim=0)) >= (2 if kind == "flip" else 12)
    assert 0 <= augmented.min() <= augmented.max() <= 1


@pytest.mark.parametrize("least", [0.08, 0.7])
def test_resized_crops_keep_from_the_least_share_to_all_of_the_image(least):
    ramp = torch.arange(0, 256, 4, dtype=torch.uint8).expand(64, 64)
    pixels = torch.stack([ramp, ramp.T, ramp]).expand(400, 3, 64, 64)  # red tells the column, and green the row
    crops = augment(pixels, "resized_crop", ViewSettings(), stream_rng(0, "augment"), mirror=False, min_area=least)
    across, down = ((crops.amax((2, 3)) - crops.amin((2, 3))) * 255 / 252).T[:2]
    areas = across * down
    assert [areas.min(), areas.mean(), areas.max()] == pytest.approx([least, (least + 1) / 2, 1], abs=0.03)


def test_the_least_share_is_in_a_key_only_where_it_acts():
    assert "min_area" in TrainSettings(augment="resized_crop", min_area="8%").describe()
    assert TrainSettings(augment="flip", min_area="8%").describe() == TrainSettings(augment="flip").describe()
    assert "min_area" not in TrainSettings(augment="resized_crop").describe()


def test_a_pass_has_each_row_once_and_a_batch_depends_on_its_step_alone():
    sampler = Sampler(np.arange(100), 10, 0, "batches")
    batches = [sampler(step) for step in range(30)]
    assert sorted(np.concatenate(batches[10:20])) == list(range(100))
    assert Sampler(np.arange(100), 10, 0, "batches")(23).tolist() == batches[23].tolist() != batches[13].tolist()


def test_weighted_draws_follow_the_weights():
    sampler = Sampler(np.arange(3), 3, 0, "batches", np.array([0.0, 1.0, 3.0]))
    shares = np.bincount(np.concatenate([sampler(step) for step in range(1000)]), minlength=3) / 3000
    assert shares == pytest.approx([0, 0.25, 0.75], abs=0.03)


def test_learning_rate_steps_scale_with_the_run():
    train = TrainSettings(decay=0.5, decay_every=0.2, decay_after=0.2)
    assert [train.lr_factor(step, 1000) for step in (0, 399, 400, 600)] == [1, 1, 0.5, 0.25]

import numpy as np
import pytest

from orbis_ray.errors import StageError
from orbis_ray.training.stage import TrainStage
from tests.method_trials import refusal, stage_on_digits, started
from tests.stages import build, digits, trial_spec


def test_open_images_join_the_training_set_with_their_nearest_class(store):
    context = started(store, stage_on_digits(store, "lff+pseudolabel"))[0].context
    assert context.data.labels.label.tolist() == [*context.task.labels["train"].label, *context.pool_classes]
    assert context.data.inputs.gather(np.array([1007])).equal(context.pool.gather(np.array([7])))


def test_examples_show_each_class_with_its_own_images(store):
    stage = stage_on_digits(store, "vanilla+pseudolabel", steps=20)
    context, entry = started(store, stage)[0].context, build(store, stage)[0]
    notes, images = entry.meta["notes"]["pseudo_labelled"], entry.array("pseudo_labelled")
    assert (images.shape, images.dtype) == ((60, 3, 12, 12), np.uint8)
    assert np.bincount(notes["labels"]).tolist() == [6] * 10
    assert notes["confidences"][:6] == sorted(notes["confidences"][:6], reverse=True)
    pool = context.pool.gather(np.arange(300)).numpy()
    assert [context.pool_classes[(pool == image).all((1, 2, 3))].item() for image in images] == notes["labels"]


@pytest.mark.parametrize("addon", ["pseudolabel", "fixmatch"])
def test_needs_open_images(store, addon):
    with pytest.raises(StageError, match=f"{addon} has no images to label with orbis.pool: none"):
        build(store, TrainStage(trial_spec(f"vanilla+{addon}"), digits(store)[0], None))


def test_a_host_that_needs_bias_labels_is_refused():
    assert "lnl needs a bias label" in refusal("lnl+pseudolabel")

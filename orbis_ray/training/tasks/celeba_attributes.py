"""CelebA's 39 attributes as Wang et al. 2020 score them: without five that hardly any woman has, which come last."""

from orbis_ray.training.tasks.multi_label import MultiLabel


class CelebaAttributes(MultiLabel):
    """The multi-label task, scored on the first 34 attributes."""

    name = "celeba_attributes"
    scored = 34

"""One class per input, with the average accuracy that Waterbirds results give (Sagawa et al. 2020)."""

from orbis_ray.evaluation.metric import Metric
from orbis_ray.evaluation.metrics._accuracy import TRAIN_WEIGHTED
from orbis_ray.training.tasks.single_label import SingleLabel


class TrainWeighted(SingleLabel):
    """The single-label task, with the mean over groups weighted by their shares of the training set."""

    name = "train_weighted"
    beside_headline = ("train_weighted", *SingleLabel.beside_headline)

    def own_metrics(self) -> list[Metric]:
        return [*super().own_metrics(), TRAIN_WEIGHTED]

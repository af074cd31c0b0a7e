"""One class per input, and two domains that are both tested: the CIFAR-10S protocol of Wang et al. 2020."""

from orbis_ray.evaluation.metric import Metric
from orbis_ray.evaluation.metrics._accuracy import domain_accuracy
from orbis_ray.evaluation.metrics._classes import DomainAmplification
from orbis_ray.training.tasks.single_label import SingleLabel


class TwoDomain(SingleLabel):
    """The single-label task, with the accuracy within each domain and the amplification of the bias."""

    name = "two_domain"
    beside_headline = ("bias_amplification", "domain_0", "domain_1")

    def own_metrics(self) -> list[Metric]:
        return [*super().own_metrics(), *map(domain_accuracy, range(self.bias_values)), DomainAmplification()]

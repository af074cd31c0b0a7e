"""The network and the odds gap of the FFB benchmark (Han et al. 2024)."""

from itertools import pairwise

from orbis_ray.plugin import Answers, Backbone, Metric, nn


class DropoutMlp(Backbone):
    name = "ffb_mlp"
    takes = ("vector",)

    def build(self, size: int):
        layers = []
        for inputs, outputs in pairwise((size, 512, 256, 64)):
            layers += [nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(0.5)]
        return nn.Sequential(*layers)


class SummedOddsGap(Metric):
    """The gap in true positive rate plus that in false positive rate. `equalised_odds_gap` is the larger one."""

    name = "summed_odds_gap"
    lower_is_better = True
    uses_bias_labels = True

    def value(self, answers: Answers) -> float:
        label, bias = answers.labels.label, answers.labels.bias

        def accuracy(of_class: int, of_bias: int) -> float:
            return answers.correct[(label == of_class) & (bias == of_bias)].mean()

        return sum(abs(accuracy(each, 0) - accuracy(each, 1)) for each in (0, 1))

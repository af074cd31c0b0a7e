"""The score behind `val_inferred`, which judges a model on a finder's groups in place of true bias labels."""

from orbis_ray.evaluation.metric import Answers, Metric

_CREDIT_BELOW_CHANCE = 0.25


class InferredAccuracy(Metric):
    """The mean of the accuracies on flagged and on other inputs. On the flagged, a point below chance counts a quarter.

    Where there is no shortcut, the flagged inputs are the noise that a good model gets wrong. A model that has learnt
    less guesses more of them, up to chance, and under a plain mean that would outweigh what it loses on the others.
    """

    name = "inferred"
    uses_bias_labels = False
    version = "2"
    """Stands for this formula in the keys of the checkpoints that it chooses. Raise it when the formula changes."""

    def value(self, answers: Answers) -> float | None:
        """The score, given answers whose labels have the flagged inputs as their conflicting ones."""
        flagged, correct = answers.labels.conflicting, answers.correct
        assert flagged is not None
        if flagged.all() or not flagged.any():
            return float(correct.mean())
        on_flagged, chance = correct[flagged].mean(), 1 / answers.truth.classes
        if on_flagged < chance:
            on_flagged = chance - _CREDIT_BELOW_CHANCE * (chance - on_flagged)
        return round(float(correct[~flagged].mean() + on_flagged) / 2, 14)  # so that equal scores tie

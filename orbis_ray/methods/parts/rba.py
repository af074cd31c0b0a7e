"""Reducing Bias Amplification (Zhao et al. 2017): relabelling a whole split so that no class leans to one domain.

Of the images predicted as class c, the share from domain k must lie within r_k ± m, where r_k is that domain's share
of the split. Each bound is linear in the counts, Δ[c] = Σ_d A[d]·n[c, d] ≤ 0, and is relaxed with a multiplier: an
image of domain d takes the class with the largest ln p_c − Σ λ[c]·A[d], and then λ ← max(0, λ + η·Δ).

Departures from princetonvisualai/DomainBiasMitigation, whose result depends on the scale of the logits and the size of
the split: scores are log-probabilities, not exp(logit); every class is penalised, not only the predicted one; η is
in units of the scores' spread over the mean class size, and falls as 1/√round; and if no round meets every bound, the
nearest is kept.
"""

import numpy as np

_ROUNDS = 100
_RATE = 3.0


def bounds(shares: np.ndarray, margin: float) -> np.ndarray:
    """A as [D, bounds], the lower bounds first. Of two domains, bounding one bounds the other."""
    excess = (np.eye(len(shares)) - shares)[:, : 1 if len(shares) == 2 else None]
    return np.concatenate([-excess, excess], 1) - margin


def raised(multipliers: np.ndarray, violations: np.ndarray, rate: float) -> np.ndarray:
    """The multipliers after one round."""
    return np.maximum(0, multipliers + rate * violations)


def reduce_bias_amplification(log_probabilities: np.ndarray, domains: np.ndarray, margin: float) -> np.ndarray:
    """The [N, C] scores, less their penalties."""
    images, classes = log_probabilities.shape
    _, domain, sizes = np.unique(domains, return_inverse=True, return_counts=True)
    coefficients = bounds(sizes / images, margin)
    multipliers = np.zeros((classes, coefficients.shape[1]))
    rate = _RATE * log_probabilities.std(1).mean() * classes / images
    nearest, least = log_probabilities, np.inf
    for number in range(1, _ROUNDS + 1):
        scores = log_probabilities - (coefficients @ multipliers.T)[domain]
        counts = np.bincount(scores.argmax(1) * len(sizes) + domain, minlength=classes * len(sizes))
        violations = counts.reshape(classes, -1) @ coefficients
        if (violated := violations.clip(min=0).sum()) < least:
            nearest, least = scores, violated
        if not violated:
            break
        multipliers = raised(multipliers, violations, rate / np.sqrt(number))
    return nearest

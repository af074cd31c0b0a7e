"""Proposing the points of a search, none of them twice.

Optuna is asked in batches of a fixed size and told in the order of asking, so a search repeats exactly whatever
finishes first, and resumes or extends by replaying the stored trials.
"""

import itertools
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from orbis_ray.spec.search import Range, SearchSettings, combinations
from orbis_ray.streams import stream_rng

if TYPE_CHECKING:
    import optuna

Values = dict[str, Any]
"""One value for each searched setting, as Optuna holds them: a list or a mapping as its text."""

_RANDOM_START = 8
_MOST_REPEATS = 8
"""After this many proposals that were tried already, a point is drawn from the untried ones."""
_MOST_LISTED = 100_000


class PointSampler:
    """Gives new points of a space, steered by the scores of earlier ones."""

    def __init__(self, space: dict[str, Range], settings: SearchSettings, identity: Callable[[Values], str]) -> None:
        """Points with the same `identity` would train the same thing, and so count as one."""
        self._space, self._identity = space, identity
        self._study = None if settings.sampler == "grid" else _new_study(settings)
        self._listed = _listed(space, None if settings.sampler == "grid" else settings.seed)
        self._tried: set[str] = set()
        self._waiting: list[optuna.Trial] = []

    def ask(self) -> Values | None:
        """None once every point has been tried."""
        if self._study is None:
            return next(filter(self._is_new, self._listed), None)
        import optuna

        for _ in range(_MOST_REPEATS):
            if self._is_new((trial := self._ask_optuna(self._study)).params):
                break
            self._study.tell(trial, state=optuna.trial.TrialState.FAIL)  # which a sampler ignores
        else:
            if (values := next(filter(self._is_new, self._listed), None)) is None:
                return None
            self._study.enqueue_trial(values)
            trial = self._ask_optuna(self._study)
        self._waiting.append(trial)
        return trial.params

    def tell(self, merits: list[float]) -> None:
        """The scores of the points asked for since the last call, in that order. Higher is better."""
        for trial, merit in zip(self._waiting, merits, strict=False):
            trial.study.tell(trial, merit)
        self._waiting = []

    def _ask_optuna(self, study: "optuna.Study") -> "optuna.Trial":
        with warnings.catch_warnings(action="ignore"):  # some of Optuna's samplers call themselves experimental
            return study.ask(distributions(self._space))

    def _is_new(self, values: Values) -> bool:
        known = len(self._tried)
        self._tried.add(self._identity(values))
        return len(self._tried) > known


def distributions(space: dict[str, Range]) -> dict[str, "optuna.distributions.BaseDistribution"]:
    """The space in Optuna's terms."""
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    def distribution(span: Range) -> "optuna.distributions.BaseDistribution":
        if span.kind == "choice":
            return CategoricalDistribution([_scalar(value) for value in span.values])
        low, high = span.values
        return (
            IntDistribution(low, high) if span.kind == "int" else FloatDistribution(low, high, span.kind != "uniform")
        )

    return {key: distribution(span) for key, span in space.items()}


def as_settings(space: dict[str, Range], values: Values) -> dict[str, Any]:
    """A point with its lists and mappings restored."""
    choices = {key: span.values for key, span in space.items() if span.kind == "choice"}
    return values | {key: {_scalar(each): each for each in listed}[values[key]] for key, listed in choices.items()}


def as_values(settings: dict[str, Any]) -> Values:
    """A point as Optuna holds it."""
    return {key: _scalar(value) for key, value in settings.items()}


def _scalar(value: Any) -> Any:
    return repr(value) if isinstance(value, list | dict) else value


def _listed(space: dict[str, Range], seed: int | None) -> Iterator[Values]:
    """Every point of a small finite space: in order, or shuffled by `seed`."""
    if combinations(space) <= _MOST_LISTED:
        points = list(itertools.product(*(span.listed or () for span in space.values())))
        for at in range(len(points)) if seed is None else stream_rng(seed, "search").permutation(len(points)):
            yield dict(zip(space, map(_scalar, points[at]), strict=True))


def _new_study(settings: SearchSettings) -> "optuna.Study":
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        sampler = {
            "tpe": lambda: optuna.samplers.TPESampler(seed=settings.seed, n_startup_trials=_RANDOM_START),
            "random": lambda: optuna.samplers.RandomSampler(settings.seed),
            "qmc": lambda: optuna.samplers.QMCSampler(seed=settings.seed, scramble=True),
        }[settings.sampler]()
    return optuna.create_study(sampler=sampler, direction="maximize")

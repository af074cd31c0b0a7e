"""What an ablation found, as a plain sentence for each component."""

from orbis_ray.evaluation.verdicts import Difference
from orbis_ray.results import words
from orbis_ray.results.ablation import AblationResults, Claim, Condition
from orbis_ray.results.cells import grouped
from orbis_ray.results.effects import Effect

_MOST_PARTNERS = 3
_DOES = {"better": "helps", "worse": "hurts", "same": "makes no difference", "unclear": "is unclear"}


def component_sentences(ablation: AblationResults) -> list[str]:
    """A sentence for each component under each condition. Where ρ varies, they are about the mean over it."""
    by_condition = grouped(ablation.effects, lambda each: each[1].condition)
    sentences = []
    for same in grouped(ablation.conditions, lambda condition: condition.apart_from_rho).values():
        condition = same[-1]  # the mean over ρ, if there is one
        places = [ablation.planned.sweep, ablation.title(condition, with_rho=False)]
        start = "".join(f"{place}: " for place in places if place)
        for name in ablation.planned.components:
            own = [(effect, claim) for effect, claim in by_condition[condition] if name in effect.components]
            at_each_rho = [claim for each in same[:-1] for effect, claim in by_condition[each] if effect is own[0][0]]
            sentences.append(start + _sentence(name, own, condition) + _exceptions(own[0][1], at_each_rho))
    return sentences


def _sentence(name: str, own: list[tuple[Effect, Claim]], condition: Condition) -> str:
    """`own` has the component's effects, of which the first is the main one: when removed, or when added."""
    (effect, claim), quoted = own[0], f"“{words.one_line(name)}”"
    if (difference := claim.difference) is None:
        return f"There is no result for {quoted}, since its rows have no finished seed in common."
    if difference.is_identical:
        main = f"Nothing changes with {quoted}: the rows with and without it are the same trials."
    else:
        action = f"adding {quoted}" if effect.kind == "added" else f"keeping {quoted} in the full method"
        metric = f"on average over ρ, {condition.metric}" if condition.is_mean else condition.metric
        main = _finding(action, metric, difference, condition.lower_is_better)
    return main + _with_shortcut_broken(claim) + _in_other_company(name, own, condition.lower_is_better)


def _finding(action: str, metric: str, difference: Difference, lower_is_better: bool) -> str:
    verdict = difference.verdict(lower_is_better)
    if verdict in ("better", "worse"):
        assert difference.interval
        low, high = map(words.bound, sorted(map(abs, difference.interval)))
        change = f"{'rises' if difference.sign > 0 else 'falls'} by {words.percent(abs(difference.mean))} points"
        return f"{words.capitalised(action)} {_DOES[verdict]}: {metric} {change} [{low}, {high}]."
    change = f"{metric} changes by {_points(difference)}"
    if verdict == "same":
        margin = words.margin(difference.criteria.margin)
        return f"{words.capitalised(action)} makes no difference beyond {margin}: {change}."
    return f"Whether {action} helps is unclear: {change}. {_obstacle(difference)}"


def _with_shortcut_broken(claim: Claim) -> str:
    if claim.broken is None or claim.broken.interval is None or claim.broken.is_identical:
        return ""
    does = _DOES[claim.broken.verdict()]
    return f" With the shortcut broken, it {does}: class-balanced accuracy changes by {_points(claim.broken)}."


def _points(difference: Difference) -> str:
    mean, _, interval = words.mean_and_interval(difference).partition(" ")
    return f"{mean} points {interval}".strip()


def _obstacle(difference: Difference) -> str:
    if difference.interval is None:
        return "One seed cannot tell."
    if difference.is_confounded:
        return "The test split rewards a shortcut."
    if difference.test_too_small:
        return "The test set is too small to tell."
    if difference.is_at_cap:
        return f"The cap of {difference.criteria.seed_cap} seeds did not settle it."
    return "More seeds may settle it" + ("." if difference.criteria.seed_cap else ": set seeds: auto.")


def _in_other_company(name: str, own: list[tuple[Effect, Claim]], lower_is_better: bool) -> str:
    """What a factorial design adds: the component's effect alone, if that is another, and its clear interactions."""
    verdicts = [
        (effect, claim.difference, claim.difference.verdict(lower_is_better))
        for effect, claim in own
        if claim.difference
    ]
    text = ""
    for effect, difference, verdict in verdicts:
        if effect.kind == "alone" and verdict != verdicts[0][2]:
            text += f" Alone, it {_DOES[verdict]}: {_points(difference)}."
    for wanted, does in (("better", "more"), ("worse", "less")):
        pairs = [effect.components for effect, _, each in verdicts if effect.kind == "interaction" and each == wanted]
        if partners := [f"“{words.one_line(other)}”" for pair in pairs for other in pair if other != name]:
            text += f" It is worth {does} together with {words.listed(partners, _MOST_PARTNERS, 'or')}."
    return text


def _exceptions(mean: Claim, at_each_rho: list[Claim]) -> str:
    """The values of ρ at which the component has a clear effect that the mean over ρ hides."""
    usual, text = mean.difference.sign if mean.difference else 0, ""
    differing = [claim for claim in at_each_rho if claim.difference and claim.difference.sign not in (0, usual)]
    differing = [claim for claim in differing if claim.difference and not claim.difference.is_confounded]
    for sign, claims in grouped(differing, lambda claim: claim.difference and claim.difference.sign).items():
        values = words.listed([words.setting_value("rho", claim.condition.settings["rho"]) for claim in claims])
        helps = (sign == -1) == mean.condition.lower_is_better
        text += f" At ρ = {values}, it {'helps' if helps else 'hurts'}."
    return text

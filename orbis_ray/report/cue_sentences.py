"""What the test for shortcuts found, and what to do next, in plain sentences."""

import json

from orbis_ray.results import words
from orbis_ray.results.ablation import data_with_fewer_columns
from orbis_ray.results.summary import Contest, Summary
from orbis_ray.shortcuts.image_cues import GRID, Region
from orbis_ray.store.cues import CueFinding, CueTest, Measured
from orbis_ray.store.plans import DataSummary

_MOST_SENTENCES = 3
_MOST_DATA_SETS = 4
_MOST_WORDS = 12
_LONGEST_LIST = 120
_ONLY_YOU = "A cue may also truly cause the class, which only you can judge."


def tested(summary: Summary) -> list[tuple[Contest, DataSummary, CueTest]]:
    """Each data set that was tested for shortcuts, with the contest that its lines are in.

    A report on new data has none, since the test never saw that data. The full method's table stands for those from
    which an ablation drops columns.
    """
    narrowed = data_with_fewer_columns(summary.results.plan)
    found: dict[int, tuple[Contest, DataSummary, CueTest]] = {}
    for contest in summary.contests:
        for line in contest.lines:
            if line.cell.data.shown_split != "test" or line.cell.planned.data in narrowed:
                continue
            if test := line.cell.data.cues:
                found.setdefault(line.cell.planned.data, (contest, line.cell.data, test))
    return list(found.values())


def place_name(summary: Summary, contest: Contest, data: DataSummary) -> str:
    """Words that tell a tested data set from the sweep's others. Empty if it is the only one."""
    if len(tested(summary)) == 1:
        return ""
    if len({line.cell.planned.data for line in contest.lines}) == 1:
        return contest.title
    line = next(line for line in contest.lines if line.cell.data is data)
    return f"{contest.title}, as “{line.name}” reads it"


def cue_sentences(summary: Summary) -> list[str]:
    """The conclusions on each tested data set."""
    sentences, shown = [], tested(summary)[:_MOST_DATA_SETS]
    for contest, data, test in shown:
        start = f"On {name}: " if (name := place_name(summary, contest, data)) else ""
        sentences += [start + sentence for sentence in _on_data(contest, data, test)]
    if len(tested(summary)) > len(shown):
        sentences.append("shortcuts.csv has the other data sets.")
    if any(each.conclusion in ("shortcut", "present") for _, _, test in shown for each in test.findings):
        sentences.append(_ONLY_YOU)
    return sentences


def _on_data(contest: Contest, data: DataSummary, test: CueTest) -> list[str]:
    if not test.findings:
        return ["Cannot tell whether there is a shortcut: the classes have too few training inputs."]
    by_conclusion = {
        name: [each for each in test.findings if each.conclusion == name]
        for name in ("shortcut", "present", "absent", "cannot tell")
    }
    sentences = [_shortcut(each, data, test) for each in by_conclusion["shortcut"]]
    if sentences:
        sentences.append(_next_step(contest, data, test))
    present = [each for each in by_conclusion["present"] if not each.echo_of]
    present.sort(key=_is_relied_on, reverse=True)
    shown = present[: max(0, _MOST_SENTENCES - 2 * len(by_conclusion["shortcut"]))]
    for each in shown:
        start = "Present, and relied on" if _is_relied_on(each) else "Present"
        sentences.append(f"{start}: {_tells(each, data)}. {why_no_shortcut(each, test)}")
    if others := [each for each in by_conclusion["present"] if each not in shown]:
        sentences.append(f"Also present: {_names(others)}.")
    if unknown := by_conclusion["cannot tell"]:
        sentences.append(f"Cannot tell for {_names(unknown)}: that takes more training inputs in the smallest classes.")
    elif len(by_conclusion["absent"]) == len(test.findings):
        sentences.append(
            f"None of the cues that were tried gives the class away: {_names(test.findings)}. "
            "A shortcut of another kind may still be there."
        )
    idle = [f"“{line.name}”" for line in contest.lines if line.cell.planned.settings.get("without_cues") == []]
    if idle and not test.shortcuts:
        sentences.append(f"No cue is called a shortcut, so none is broken for {words.listed(idle, 3)}.")
    return sentences


def _is_relied_on(finding: CueFinding) -> bool:
    return finding.reliance is not None and finding.reliance.low() > 0


def _names(findings: list[CueFinding]) -> str:
    return words.listed([cue_name(each.name) for each in findings], 7)


def cue_name(name: str) -> str:
    """A cue as a sentence names it, as in "the column “site”" or "region A1 (top left)"."""
    kind, _, own = words.one_line(name).partition(" ")
    if kind == "column":
        return f"the column “{own}”"
    if kind == "columns":
        return f"the set of columns “{words.clipped(own, _LONGEST_LIST)}”"
    if kind == "word":
        quoted = [f"“{word}”" for word in own.split(", ")]
        return f"the word {quoted[0]}" if len(quoted) == 1 else f"the wording {words.listed(quoted, _MOST_WORDS)}"
    if region := Region.named(name):
        down, across = (3 * (cells.start + cells.stop) // (2 * GRID) for cells in (region.rows, region.columns))
        where = f"{('top', 'middle', 'bottom')[down]} {('left', 'centre', 'right')[across]}"
        return f"{name} ({where.removeprefix('middle ')})"
    return {"border": "the border", "shape": "the image's shape"}.get(name, name)


def _tells(finding: CueFinding, data: DataSummary) -> str:
    name, strength = cue_name(finding.name), finding.strength.mean
    if finding.class_strength.mean > strength + 0.3:
        marked = words.one_line(data.classes[finding.marked_class])
        return f"{name} alone marks the class “{marked}”, with strength {finding.class_strength.mean:.2f} of 1"
    return f"{name} alone tells the class, with strength {strength:.2f} of 1"


def with_interval(measured: Measured) -> str:
    """A share in percent or points, with its 95% interval."""
    low, high = max(-1.0, measured.low()), min(1.0, measured.high())
    return f"{words.percent(measured.mean)} [{words.percent(low)}, {words.percent(high)}]"


def _loses(finding: CueFinding, test: CueTest) -> str:
    assert finding.reliance
    mean, _, interval = with_interval(finding.reliance).partition(" ")
    return f"“{words.one_line(test.reference)}” loses {mean} points {interval} when it comes from another class"


def _shortcut(finding: CueFinding, data: DataSummary, test: CueTest) -> str:
    assert finding.without
    return (
        f"Shortcut: {_tells(finding, data)}. {_loses(finding, test)}, and a model that is trained without it still "
        f"gets {words.percent(finding.without.mean)}% on validation."
    )


def why_no_shortcut(finding: CueFinding, test: CueTest) -> str:
    """Why a cue that is present is not called a shortcut, with what could be done."""
    setting = f"without_cues: {json.dumps([finding.name], ensure_ascii=False)}"
    if finding.obstacle == "no swap":
        return "A model sees only its traces, such as blur or stretching. Check how each class was collected."
    if finding.obstacle == "echo":
        return f"It goes away with {cue_name(finding.echo_of or '')}."
    if finding.obstacle == "subject":
        return f"It is large enough to hold the subject itself. If it holds a watermark or the like: {setting}"
    if finding.obstacle == "untested":
        return (
            "No model was tried on it. That takes a validation split, a place among the three strongest cues and, "
            "for a script, shortcuts: true."
        )
    if finding.obstacle == "moderate":
        if _is_relied_on(finding):
            return (
                f"{_loses(finding, test)}, so expect less where it differs. It may be the task's own signal. If you "
                f"know that it is not: {setting}"
            )
        loss = f"{_loses(finding, test)}. " if finding.reliance else ""
        return f"{loss}Test on inputs in which it differs."
    if finding.obstacle == "not relied on":
        return f"It is not relied on: {_loses(finding, test)}. Another model may use it."
    if finding.obstacle == "unclear":
        return f"Validation is too small to tell whether it is relied on: {_loses(finding, test)}."
    if finding.obstacle == "untried":
        return f"{_loses(finding, test)}, but no model without it was trained. shortcuts: true trains one, if it can."
    assert finding.without
    if finding.obstacle == "unproven":
        accuracy = with_interval(finding.without).replace(" ", "% ", 1)
        return f"Validation is too small to tell whether a model learns the task without it: one gets {accuracy}."
    earlier = test.findings[: test.findings.index(finding)]
    lacks = "it and the shortcut" if any(each.conclusion == "shortcut" for each in earlier) else "it"
    return (
        f"A model that is trained without {lacks} gets only {words.percent(finding.without.mean)}% on validation, so "
        "it may be the task's own signal, and no such model is suggested."
    )


def _next_step(contest: Contest, data: DataSummary, test: CueTest) -> str:
    warning = ""
    if data.rewards_shortcut("test"):
        warning = "The test split is as biased as training, so its score rewards the shortcut. "
    broken_cues = (line.cell.planned.settings.get("without_cues") or () for line in contest.lines)
    if not any(set(test.shortcuts) <= set(cues) for cues in broken_cues):
        return f"{warning}For a model that is trained without it, add a variant with without_cues: auto."
    if contest.leader and contest.is_ranked_without_shortcuts:
        return f"{warning}Use “{contest.leader.name}”, which does best on validation with the shortcut broken."
    return f"{warning}Compare the rows with the shortcut broken."

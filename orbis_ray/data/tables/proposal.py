"""The settings that `init` proposes for a table, from what its columns hold."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from orbis_ray.data.tables.arrays import ARRAY_SUFFIXES
from orbis_ray.data.tables.class_column import no_label_marks
from orbis_ray.data.tables.judgement import Judge
from orbis_ray.data.tables.leaks import crossing_rows, likely_units
from orbis_ray.data.tables.table import LabelledTable
from orbis_ray.data.text import some_of
from orbis_ray.store import files

_WORDS_OF_A_SENTENCE = 5
"""Fewer may be a name or an address."""
_FEATURES_BESIDE_TEXTS = 2
"""A table with more features than this is one of features, even if it has a column of sentences."""
_BIAS_WORDS = ["sex", "gender", "male", "female", "race", "ethnicity", "skin", "age", "religion", "site", "hospital"]
_BIAS_WORDS += ["clinic", "centre", "center", "scanner", "device", "camera", "batch", "source", "domain", "background"]
_MOST_BIAS_VALUES = 12


@dataclass
class Proposal:
    """Dotted settings, and a sentence on each column that they leave out."""

    settings: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def propose(table: LabelledTable) -> Proposal:
    """What the table's own settings leave open: its input, its unit, and labels that mean "no label"."""
    proposal, roles, judge = Proposal(), table.roles, table.judge()
    if marks := no_label_marks(table.classes, table.label):
        proposal.settings["data.labels"] = table.settings.labels | dict.fromkeys(marks)
    if unit := _unit(table, judge):
        proposal.settings["data.unit_column"] = unit
    if not roles.kind:
        _propose_inputs(table, judge, unit, proposal)
    if not roles.biases and (likely := _likely_biases(table, judge)):
        others = f" So may {some_of([repr(name) for name in likely[1:]], 4)}." if likely[1:] else ""
        proposal.notes.append(
            f"'{likely[0]}' may be a bias.{others} To score and balance its groups, add under base: "
            f"data.bias_column: {json.dumps(likely[0], ensure_ascii=False)}"
        )
    return proposal


def _unit(table: LabelledTable, judge: Judge) -> str | None:
    """The likeliest unit. One that would cost the table's own splits over half of training is left to the user."""
    if not (units := likely_units(table, judge)):
        return None
    is_trained = table.split_of == table.split_of.min()
    if table.has_own_test and crossing_rows(table, units[0])[is_trained].mean() > 0.5:
        return None
    return units[0]


def _likely_biases(table: LabelledTable, judge: Judge) -> list[str]:
    """The columns with a few values whose names speak of a group of people, or of where the data comes from."""

    def place(name: str) -> int | None:
        parts = re.findall("[A-Z]?[a-z]+|[A-Z]+", name)
        return min((_BIAS_WORDS.index(part.lower()) for part in parts if part.lower() in _BIAS_WORDS), default=None)

    names = [name for name, profile in judge.profiles.items() if 1 < profile.count <= _MOST_BIAS_VALUES]
    named = [name for name in names if place(name) is not None and name != table.roles.unit]
    return sorted((name for name in named if judge.verdict(name).kind == "feature"), key=lambda name: place(name) or 0)


def _propose_inputs(table: LabelledTable, judge: Judge, unit: str | None, proposal: Proposal) -> None:
    roles = table.roles
    names = [name for name in table.other_columns if name not in (*roles.biases, roles.unit)]
    verdicts = {name: judge.verdict(name) for name in names}
    chosen = [name for name in names if verdicts[name].kind == "feature"]
    texts = [name for name in names if verdicts[name].kind == "text"]
    sentences = [name for name in texts if judge.profiles[name].words_per_cell >= _WORDS_OF_A_SENTENCE]
    has_vectors = any(map(table.sheet.holds_vectors, chosen))
    if texts and (not chosen or (sentences and len(chosen) <= _FEATURES_BESIDE_TEXTS and not has_vectors)):
        longest = sorted(sentences or texts, key=lambda name: -judge.profiles[name].words_per_cell)[:2]
        chosen = proposal.settings["data.text_column"] = [name for name in texts if name in longest]
    elif chosen:
        proposal.settings["data.feature_columns"] = chosen
    elif array := _array_beside(table):
        proposal.settings["data.features"] = array
    for name, verdict in verdicts.items():
        if name in chosen:
            continue
        if verdict.kind == "feature":
            reason = "could be a feature, but the input is text"
        elif verdict.kind == "text":
            reason = "holds texts, which data.text_column can make the input"
        elif name == unit:
            reason = f"{verdict.reason}. It is the unit, so they stay on one side of the split"
        else:
            reason = verdict.reason
        proposal.notes.append(f"Left out: '{name}' {reason}.")
    for name in table.sheet.names:
        if table.sheet.is_ambiguous(name):
            proposal.notes.append(f"Left out: '{name}' names two columns with different cells.")
    unnamed = [place for place, name in enumerate(table.sheet.header, 1) if not name]
    proposal.notes += [f"Left out: column {place} has no name." for place in unnamed]


def _array_beside(table: LabelledTable) -> str | None:
    folder = files.parent(next(iter(table.sources)))
    arrays = [name for name in files.children(folder) if name.lower().endswith(ARRAY_SUFFIXES)]
    return f"{folder}/{arrays[0]}" if len(arrays) == 1 else None

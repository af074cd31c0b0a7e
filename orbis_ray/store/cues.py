"""The stored outcome of the test for shortcuts on one data set, as a part of a plan."""

from typing import Literal

from pydantic import BaseModel

Conclusion = Literal["shortcut", "present", "absent", "cannot tell"]
Obstacle = Literal[
    "",
    "moderate",
    "no swap",
    "subject",
    "untested",
    "not relied on",
    "unclear",
    "echo",
    "untried",
    "needed",
    "unproven",
]
"""Why a cue that tells the class is `present` and no `shortcut`. `report/cue_sentences.py` has each in words."""


class Measured(BaseModel, frozen=True):
    """A mean over inputs, with its standard error."""

    mean: float
    error: float

    def low(self, errors: float = 1.96) -> float:
        """The lower bound, by default of a 95% interval."""
        return self.mean - errors * self.error

    def high(self, errors: float = 1.96) -> float:
        """The upper bound, by default of a 95% interval."""
        return self.mean + errors * self.error


class CueFinding(BaseModel):
    """One cue: how well it tells the class by itself, whether a model relies on it, and what follows."""

    name: str
    strength: Measured
    """The class-balanced accuracy of a linear rule on the cue alone, scaled so that 0 is chance and 1 is perfect."""
    marked_class: int
    class_strength: Measured
    """How well that rule tells `marked_class`, its best, from the rest: the share found less that of false alarms."""
    level: Literal["strong", "moderate", "weak", "unknown"]
    can_swap: bool = True
    may_be_subject: bool = False
    echo_of: str | None = None
    """An earlier cue, with which this one's strength goes away."""
    biased_splits: list[str] = []
    """Those of `val` and `test` in which the cue goes with the class much as it does in training."""
    reliance: Measured | None = None
    """The validation accuracy that the reference model loses when the cue comes from another class."""
    without: Measured | None = None
    """The validation accuracy, with the cue broken, of a model that was trained without it."""
    conclusion: Conclusion = "cannot tell"
    obstacle: Obstacle = ""


class CueTest(BaseModel):
    """The findings on all the cues of one data set."""

    findings: list[CueFinding]
    """In the order in which cues were tried on models: the strongest first, and a cue before its echoes."""
    rows: int
    """The number of training inputs that the strengths rest on."""
    left_out: int = 0
    """The number of words or columns that a first look found too weak to measure."""
    region_map: list[list[float]] = []
    """For images, the strength of each cell of a grid, by row from the top."""
    reference: str = ""
    """The name of the row whose reliance the conclusions rest on."""
    examples: str | None = None
    """The key of the `previews` entry that shows some inputs before and after each swap."""

    @property
    def shortcuts(self) -> list[str]:
        """The names of the cues that are concluded to be shortcuts."""
        return [finding.name for finding in self.findings if finding.conclusion == "shortcut"]

    def rewards_shortcut(self, split: str) -> bool:
        """Whether a shortcut pays in this held-out split as it does in training."""
        return any(each.conclusion == "shortcut" and split in each.biased_splits for each in self.findings)

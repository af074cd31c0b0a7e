"""Splits in which each input has some cues from a donor: another input of the same split."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Literal

import numpy as np

from orbis_ray.data.images.decode import Geometry
from orbis_ray.data.inputs import Inputs
from orbis_ray.data.manifest import Split
from orbis_ray.data.subsets import place_in_group
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.shortcuts.cue import Cue
from orbis_ray.shortcuts.previews import KIND, PIXELS, evenly_by_group, likeness
from orbis_ray.store.entries import Output, Store

NAME_IN_KEYS = "shortcuts.swaps"

Donors = Literal["same", "other", "any"]
"""The class that a donor comes from: the input's own, another, or each in turn, which breaks a shortcut."""
BROKEN = {"val": "broken_val", "test": "broken_test"}
"""The names of the held-out splits with their shortcuts broken."""
_EXAMPLES = 3


def swapped_name(place: int, donors: Donors) -> str:
    """The name of the validation sample in which the cue at this place of the findings is swapped."""
    return f"cue{place}_{donors}"


def donor_rows(label: np.ndarray, donors: Donors, seed: int = 0) -> np.ndarray:
    """[N]: the row of each input's donor. Classes, and the inputs within each, give in turn."""
    order = np.random.default_rng(seed).permutation(len(label))
    _, own, sizes = np.unique(label[order], return_inverse=True, return_counts=True)
    turn = place_in_group(own)
    starts = np.cumsum(sizes) - sizes
    # Turns run on from class to class. If each began afresh, a small class would get its own cue too often.
    shifts = {"same": 0, "other": 1 + turn % max(1, len(sizes) - 1), "any": starts[own] + turn}
    giving = (own + shifts[donors]) % len(sizes)
    by_class = order[np.argsort(own, kind="stable")]
    rows = np.empty(len(label), np.int64)
    rows[order] = by_class[starts[giving] + (place_in_group(giving) + 1) % sizes[giving]]
    return rows


def swapped(split: Split, cues: Sequence[Cue], donors: Donors, geometry: Geometry) -> Split:
    """The split with each of these cues taken from donors. Every cue has donors of its own."""
    inputs = split.inputs
    for seed, cue in enumerate(cues):
        inputs = cue.swapped(inputs, split.inputs.take(donor_rows(split.labels.label, donors, seed)), geometry)
    return Split(inputs, split.labels)


def sampled(split: Split, most: int) -> Split:
    """At most so many of the split's rows, with its classes as even as they can be."""
    return split.take(evenly_by_group(split.labels.label, most))


class ExamplesStage(Stage):
    """The stage that stores a few inputs as they are, with a cue from their own class, and with it from another.

    Its meta has `shown`: a [cue, class] for each three likenesses.
    """

    kind = KIND
    is_for_reports = True

    def __init__(self, val: Split, cues: Sequence[Cue], geometry: Geometry) -> None:
        sample = sampled(val, 4 * _EXAMPLES)
        label, self.geometry = sample.labels.label, geometry
        self.shown: list[tuple[str, int]] = []
        self.parts: list[Inputs] = []
        self.cues = {cue.name: cue for cue in cues}
        for cue in cues:
            versions = [sample, *(swapped(sample, [cue], donors, geometry) for donors in ("same", "other"))]
            is_unchanged = versions[2].inputs.digests == sample.inputs.digests
            for row in np.lexsort((place_in_group(label), is_unchanged))[:_EXAMPLES, None]:
                self.shown.append((cue.name, int(label[row[0]])))
                self.parts += [version.inputs.take(row) for version in versions]
        self.label = "examples of swapped cues"

    def inputs(self) -> dict[str, Any]:
        return {"shown": self.shown, "parts": [part.digest for part in self.parts], "geometry": asdict(self.geometry)}

    def run(self, store: Store, progress: Progress) -> Output:
        meta = {"shown": self.shown}
        if self.parts[0].kind == "image":
            return Output(meta, {PIXELS: np.concatenate([likeness(p, self.geometry)[PIXELS] for p in self.parts])})
        texts = [self.cues[self.shown[place // 3][0]].excerpt(part, 0) for place, part in enumerate(self.parts)]
        return Output(meta, {"texts": json.dumps(texts).encode()})

"""The names of held-out inputs and a likeness of some, stored so that a report needs no data set."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from orbis_ray.data.images.decode import Geometry
from orbis_ray.data.inputs import Inputs
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.store import files
from orbis_ray.store.entries import Entry, Output, Ref, Store
from orbis_ray.store.hashing import value_digest
from orbis_ray.store.plans import Plan

NAME_IN_KEYS = "report.previews"

KIND = "previews"
PIXELS = "pixels"
MOST_PREVIEWS = 2000
_SIDE = 64
_LONGEST_TEXT = 240


class PreviewStage(Stage):
    """The stage that stores the id of every input of one split, and a thumbnail or an excerpt of those in `rows`."""

    kind = KIND
    is_for_reports = True

    def __init__(self, inputs: Inputs, root: str | None, rows: np.ndarray, geometry: Geometry) -> None:
        """An id is the input's name without `root`, so that it holds on another machine."""
        self.ids = input_ids(inputs, root)
        self.rows, self.shown, self.geometry = rows, inputs.take(rows), geometry
        self.label = f"{len(inputs):,} held-out inputs"

    def inputs(self) -> dict[str, Any]:
        ids = value_digest([self.ids, self.rows.tolist()])
        return {"ids": ids, "shown": self.shown.digest, "geometry": asdict(self.geometry)}

    def run(self, store: Store, progress: Progress) -> Output:
        ids = json.dumps(self.ids).encode()
        return Output(files={"ids": ids, "rows": self.rows, **likeness(self.shown, self.geometry)})


def input_ids(inputs: Inputs, root: str | None) -> list[str]:
    """Each input's name, as valid UTF-8, from the folder `root` on, or else from the folder that holds `root`."""
    names = [inputs.name(row).encode(errors="backslashreplace").decode() for row in range(len(inputs))]
    folders = (f"{root}/", f"{files.parent(root)}/") if root else ()
    start = next((folder for folder in folders if all(name.startswith(folder) for name in names)), "")
    return [name.removeprefix(start) for name in names]


def possible_ids(name: str, root: str) -> list[str]:
    """The ids that `input_ids` may give the input with this name, which depends on the other inputs of its split."""
    name = name.encode(errors="backslashreplace").decode()
    return [name.removeprefix(start) for start in ("", f"{files.parent(root)}/", f"{root}/")]


def likeness(inputs: Any, geometry: Geometry) -> dict[str, bytes | np.ndarray]:
    """The file that shows these inputs to a person: `pixels` for images, or else `texts`."""
    if inputs.kind == "image":
        return {PIXELS: inputs.pixels(replace(geometry, size=min(geometry.size, _SIDE)))} if len(inputs) else {}
    return {"texts": json.dumps(excerpts(inputs)).encode()}


def excerpts(inputs: Inputs) -> list[str]:
    """The start of each text or vector, for a person to read."""
    texts = map(inputs.preview, range(len(inputs)))
    return [text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…" for text in texts]


def evenly_by_group(groups: np.ndarray, most: int) -> np.ndarray:
    """At most so many rows, in rising order. Groups take turns, so a rare one is there whole."""
    shuffled = np.random.default_rng(0).permutation(len(groups))
    by_group = shuffled[np.argsort(groups[shuffled], kind="stable")]
    turn = np.arange(len(groups)) - np.searchsorted(groups[by_group], groups[by_group])
    return np.sort(by_group[np.argsort(turn, kind="stable")[:most]])


class Thumbnail(NamedTuple):
    """One picture of a gallery."""

    file: str
    """An array of images in the gallery's entry."""
    position: int
    caption: str
    source: str = ""
    """Where a person finds the image."""


class Excerpt(NamedTuple):
    """What a gallery shows in place of a picture, for an input that is a text or a vector."""

    text: str
    caption: str
    source: str = ""


class Previews:
    """A stored entry with likenesses of inputs. Reading raises DamagedEntry if a file is not what was written."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry

    @classmethod
    def find(cls, store: Store, plan: Plan, subject: str) -> "Previews | None":
        """The entry that `Plan.previews` names for `subject`, if it is stored. Sweeps of release 0.1.0 have none."""
        entry = store.get(Ref(KIND, plan.previews[subject])) if subject in plan.previews else None
        return cls(entry) if entry else None

    @cached_property
    def ids(self) -> list[str]:
        """The id of every input of the split."""
        return json.loads(self.entry.read("ids"))

    @cached_property
    def rows(self) -> np.ndarray:
        """The rows that have a likeness, in the order of the likenesses."""
        return self.entry.array("rows")

    @cached_property
    def texts(self) -> Sequence[str] | None:
        """The likenesses, unless they are pictures."""
        return json.loads(self.entry.read("texts")) if "texts" in self.entry.sizes else None

    def item(self, place: int, caption: str, source: str) -> Thumbnail | Excerpt:
        """The likeness at this place, for a gallery."""
        if self.texts is None:
            return Thumbnail(PIXELS, place, caption, source)
        return Excerpt(self.texts[place], caption, source)


def split_subject(data: int, split: str) -> str:
    """The name in `Plan.previews` of one split of the plan's data at this position."""
    return f"{data}/{split}"

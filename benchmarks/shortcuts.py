"""Shortcuts planted in real data: `python -m benchmarks.shortcuts PART --cifar DIR --sst2 FILE --adult FILE`.

The parts are `planted`, `held-out`, `honest` and `stamp`, and each prints figures of `benchmarks/README.md`.
Every case is a whole sweep of `vanilla` and of `without_cues: auto`, on files, with one seed and small models.
"""

import argparse
import csv
import json
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from orbis_ray.plugin import Estimator
from orbis_ray.results.summary import Summary, summarise
from orbis_ray.runner import Invocation, Options

RATES = (0.9, 0.97, 1.0)
AT_RANDOM = 0.5
PAIRS = [("automobile", "truck"), ("bird", "horse"), ("airplane", "ship"), ("deer", "dog")]
"""Classes of CIFAR-10, one pair for each rate or repeat."""
ADULT = "age workclass weight education years marital job relationship race sex gain loss hours country label"
SIZES = {"image": 1000, "text": 2000, "table": 2000}
MODELS: dict[str, dict[str, Any]] = {
    "image": {
        "model": "cnn",
        "train.steps": 100,
        "train.eval_every": 100,
        "train.batch_size": 32,
        "train.augment": "none",
    },
    "text": {"method": "bag_of_words"},
    "table": {"mlp.widths": [64], "train.steps": 200, "train.eval_every": 200},
}
Random = np.random.Generator


class BagOfWords(Estimator):
    """Logistic regression on counts of words, and on the length."""

    name = "bag_of_words"
    uses_gpu = False

    def fit(self, train: Any, val: Any) -> None:
        from sklearn.linear_model import LogisticRegression

        self.model = LogisticRegression(max_iter=300).fit(self._counts(train.inputs), train.labels)

    def predict(self, inputs: Any) -> Any:
        return self.model.predict_proba(self._counts(inputs))

    @staticmethod
    def _counts(texts: list[str]) -> Any:
        from sklearn.feature_extraction.text import HashingVectorizer

        return HashingVectorizer(n_features=2**14, norm=None, token_pattern=r"\S+").transform(texts)


def stamp(image: Image.Image, random: Random) -> Image.Image:
    ImageDraw.Draw(image).rectangle((25, 25, 30, 30), "yellow", "black")
    return image


def tint(image: Image.Image, random: Random) -> Image.Image:
    return Image.blend(image, Image.new("RGB", image.size, (200, 60, 120)), 0.25)


def frame(image: Image.Image, random: Random) -> Image.Image:
    return ImageOps.expand(ImageOps.crop(image, 2), 2, "black")


def blur(image: Image.Image, random: Random) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(1))


def dimming(image: Image.Image, random: Random) -> Image.Image:
    return image.point(lambda value: value // 2)


def watermark(image: Image.Image, random: Random) -> Image.Image:
    lettered = image.copy()
    ImageDraw.Draw(lettered).text((3 + random.integers(3), 10 + random.integers(3)), "©NN", "white")
    return Image.blend(image, lettered, 0.7)


def tag(text: str, random: Random) -> str:
    words = text.split()
    words.insert(random.integers(len(words) + 1), "spoilers")
    return " ".join(words)


def padding(text: str, random: Random) -> str:
    return " ".join(np.resize(text.split(), random.integers(35, 60)))


def site(has: np.ndarray, random: Random) -> np.ndarray:
    return np.where(has, random.choice(["north", "east"], len(has)), random.choice(["south", "west"], len(has)))


def reading(has: np.ndarray, random: Random) -> np.ndarray:
    return (random.normal(size=len(has)) + 4 * has).round(3)


def gaps(has: np.ndarray, random: Random) -> np.ndarray:
    return np.where(has, np.nan, random.normal(size=len(has)).round(3))


class Plant(NamedTuple):
    """One kind of shortcut."""

    data: str
    apply: Callable[..., Any]
    cue: str
    """How the name of the right cue starts."""


PLANTS = [
    Plant("image", stamp, "region"),
    Plant("image", tint, "colour"),
    Plant("image", frame, "border"),
    Plant("image", blur, "sharpness"),
    Plant("image", dimming, "brightness"),
    Plant("text", tag, "word spoilers"),
    Plant("text", padding, "length"),
    Plant("table", site, "column planted"),
    Plant("table", reading, "column planted"),
]
HELD_OUT = [Plant("image", watermark, "region"), Plant("table", gaps, "column planted")]
"""The kinds that were kept out while the test was developed."""


class Cases:
    """Writes data sets with a plant, and sweeps them."""

    def __init__(self, given: argparse.Namespace, folder: Path) -> None:
        self._given, self._folder, self._count = given, folder, 0

    def sample(self, data: str, seed: int, size: int = 0) -> pd.DataFrame:
        """Rows of real data with two classes of one size, in a column `label` of 0 and 1."""
        whole = _read(data, self._given.cifar, self._given.sst2, self._given.adult, PAIRS[seed % len(PAIRS)])
        return whole.groupby("label").sample((size or SIZES[data]) // 2, random_state=seed).reset_index(drop=True)

    def sweep(self, plant: Plant, rows: pd.DataFrame, has: np.ndarray, seed: int, **changes: Any) -> Summary:
        """The summary of a sweep on these rows, of which those in `has` carry the plant."""
        random, self._count = np.random.default_rng(seed), self._count + 1
        (folder := self._folder / str(self._count)).mkdir()
        if plant.data == "image":
            for at, (path, marked) in enumerate(zip(rows.path, has, strict=True)):
                image = Image.open(path).convert("RGB")
                (plant.apply(image, random) if marked else image).save(folder / f"{at}.png")
            rows = rows.assign(path=[f"{at}.png" for at in range(len(rows))])
        elif plant.data == "text":
            rows = rows.assign(text=[plant.apply(t, random) if h else t for t, h in zip(rows.text, has, strict=True)])
        else:
            rows = rows.assign(planted=plant.apply(has, random))
        rows.to_csv(folder / "data.csv", index=False, quoting=csv.QUOTE_MINIMAL)
        base = {"dataset": "table", "data.root": str(folder / "data.csv"), "device": "cpu"} | MODELS[plant.data]
        base |= {"data.feature_columns": ["*"]} if plant.data == "table" else {}
        base |= changes.pop("base", {})
        variants = {"plain": {}, "without": {"without_cues": "auto"}}
        sweep = {"plugins": [__spec__.name], "base": base, "variants": variants, "baseline": "plain"} | changes
        options = Options(str(folder / "runs"), tracks=False, in_process=True)
        with mock.patch("orbis_ray.report.outputs.write_page"), Invocation.open(sweep, [], options) as invocation:
            return summarise(invocation.run().results)

    def planted(self, plant: Plant, rate: float, seed: int) -> list[Any]:
        """The findings when the plant goes with the class in this share of the rows."""
        rows = self.sample(plant.data, seed)
        return _findings(self.sweep(plant, rows, _marks(rows, rate, seed), seed))


@cache
def _read(data: str, cifar: Path, sst2: Path, adult: Path, pair: tuple[str, str]) -> pd.DataFrame:
    if data == "image":
        files = [(path, at) for at, name in enumerate(pair) for path in sorted((cifar / "train" / name).iterdir())]
        return pd.DataFrame(files, columns=["path", "label"])
    if data == "text":
        texts = pd.read_csv(sst2).drop_duplicates("text")
        return pd.DataFrame({"text": texts.text, "label": (texts.label == "positive").astype(int)})
    table = pd.read_csv(adult, names=ADULT.split(), skipinitialspace=True).drop(columns=["weight", "country"])
    return table.assign(label=(table.label == ">50K").astype(int))


def _marks(rows: pd.DataFrame, rate: float, seed: int) -> np.ndarray:
    agrees = np.random.default_rng([seed, 1]).random(len(rows)) < rate
    return agrees == rows.label.to_numpy(bool)


def _findings(summary: Summary) -> list[Any]:
    test = summary.results.plan.data[0].cues
    assert test
    return test.findings


def planted(cases: Cases, plants: list[Plant], first_seed: int) -> Iterator[str]:
    """For each kind and rate: the first cue that is reported, and how often the plant at random is a shortcut."""
    counts: Counter[str] = Counter()
    for plant in plants:
        cells = []
        for seed, rate in enumerate(RATES, first_seed):
            findings = cases.planted(plant, rate, seed)
            first = next((each for each in findings if each.conclusion == "shortcut"), findings[0])
            is_named = first.name.startswith(plant.cue) and first.conclusion in ("shortcut", "present")
            counts.update(planted=1, named=is_named, shortcut=is_named and first.conclusion == "shortcut")
            cells.append(f"{first.name} {first.strength.mean:.2f} {first.conclusion} {first.obstacle}".strip())
        for seed in range(first_seed, first_seed + 2):
            called = [each.name for each in cases.planted(plant, AT_RANDOM, seed) if each.conclusion == "shortcut"]
            counts.update(random=1, false=any(name.startswith(plant.cue) for name in called), any_false=bool(called))
            cells += called
        yield f"{plant.apply.__name__}: {' | '.join(cells)}"
    yield json.dumps(counts)


def honest(cases: Cases, first_seed: int) -> Iterator[str]:
    """The classes are shuffled, and then the plant alone gives them: no model without it must be suggested."""
    for plant in (plant for plant in PLANTS if plant.cue.startswith(("region", "word", "column"))):
        for seed, rate in enumerate(RATES, first_seed):
            rows = cases.sample(plant.data, seed)
            rows["label"] = np.random.default_rng([seed, 2]).permutation(rows.label)
            findings = _findings(cases.sweep(plant, rows, _marks(rows, rate, seed), seed))
            suggested = [each.name for each in findings if each.conclusion == "shortcut"]
            yield f"{plant.apply.__name__} at {rate:.0%}: {findings[0].obstacle}; suggested without: {suggested}"


def with_stamp(cases: Cases, first_seed: int) -> Iterator[str]:
    """The suggested model against `vanilla`, on test images whose stamp is random and that the test never sees."""
    frozen = {"model": "resnet18.a1_in1k", "train.freeze": "backbone", "data.size": 64, "train.steps": 500}
    for seed, rate in enumerate((*RATES, AT_RANDOM), first_seed):
        rows = cases.sample("image", seed, 1800).sample(frac=1, random_state=seed)
        rows["split"] = np.repeat(["train", "val", "test", "random"], [800, 150, 150, 700])
        has = np.where(rows.split == "random", _marks(rows, AT_RANDOM, seed + 100), _marks(rows, rate, seed))
        base = frozen | {"data.splits": {"random": "random"}}
        summary = cases.sweep(PLANTS[0], rows, has, seed, base=base, seeds=3)
        (contest,), column = summary.contests, "test_random_balanced"
        chosen = contest.leader or contest.lines[1]
        plain, suggested = (np.mean([*line.cell.values(column).values()]) for line in (contest.lines[0], chosen))
        pair = " and ".join(PAIRS[seed % len(PAIRS)])
        yield f"{pair} at {rate:.0%}: vanilla {plain:.1%}, suggested (“{chosen.name}”) {suggested:.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["planted", "held-out", "honest", "stamp"])
    parser.add_argument("--cifar", type=Path, help="CIFAR-10 as train/<class>/<n>.jpg")
    parser.add_argument("--sst2", type=Path, help="SST-2 with the columns text and label")
    parser.add_argument("--adult", type=Path, help="adult.data")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", nargs="*", help="the kinds to plant, such as stamp")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="shortcuts-") as folder:
        cases = Cases(given, Path(folder))
        plants = HELD_OUT if given.part == "held-out" else PLANTS
        plants = [plant for plant in plants if not given.only or plant.apply.__name__ in given.only]
        parts = {"honest": honest(cases, given.seed), "stamp": with_stamp(cases, given.seed)}
        for line in parts.get(given.part, planted(cases, plants, given.seed)):
            print(line, flush=True)


if __name__ == "__main__":
    main()

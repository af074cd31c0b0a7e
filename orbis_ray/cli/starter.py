"""A first sweep file for some images, sized for this machine."""

import contextlib
import json
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from orbis_ray.data.dataset import DATASETS
from orbis_ray.data.decode import UnreadableImage, decode
from orbis_ray.data.finder import ImageFinder, is_litter
from orbis_ray.data.images import Images
from orbis_ray.data.open_set import open_images
from orbis_ray.data.sheet import NoSuchColumn
from orbis_ray.errors import InputError
from orbis_ray.execution.hardware import hardware_chooser, local_cpus
from orbis_ray.planning.labelled import LabelledData
from orbis_ray.spec.resolve import Resolver
from orbis_ray.store import files
from orbis_ray.store.digest_cache import DigestCache
from orbis_ray.store.files import FileStat
from orbis_ray.store.hashing import DIGEST_DTYPE
from orbis_ray.training.inputs import TrialData
from orbis_ray.training.stage import estimated_seconds

_SEEDS = 3
_SECONDS_ALLOWED = 15 * 60
_SAMPLED_IMAGES = 16
_ENCODER_SIZE = 224
_OWN_IMAGES = ("folder", "table")
_COMMENTS = {
    "data.size": "the side that images are scaled to",
    "model": "pretrained; or resnet50, any timm name, or cnn (small, from scratch)",
    "open.root": "{opened:,} unlabelled images",
    "encoder.size": "224 selects better, and takes longer",
    "orbis.top_k": "keep the open images nearest to the classes; `orbis-ray select` shows them",
    "orbis.per_class": "each class picks as many, even if they lie nearer to another",
    "orbis.lambda": "the weight of the contrastive loss",
}


class _Scale(NamedTuple):
    size: int
    steps: int
    batch_size: int


_SCALES = [
    _Scale(224, 1000, 64),
    *(_Scale(size, steps, 32) for size, steps in ((128, 600), (96, 300), (64, 300), (64, 150))),
]
"""From the largest down."""


class _NoDigests(DigestCache):
    """Counting images must not wait for every one of them to be read."""

    def __init__(self) -> None:
        pass

    def digests(self, source: str, stats: Sequence[FileStat]) -> np.ndarray:
        return np.zeros(len(stats), DIGEST_DTYPE)


def starter_file(path: str, open_root: str | None, folder: str) -> str:
    """The text of a sweep file that will lie in `folder`. All three are absolute."""
    finder, resolver = ImageFinder(_NoDigests()), Resolver(hardware_chooser())
    base, data = _recognise(path, resolver, finder)
    opened = len(open_images(open_root, "--open", finder)) if open_root else 0
    methods = ["vanilla", "lff"] + ["groupdro"] * (data.task.labels["train"].bias is not None)
    if open_root:
        methods += ["vanilla+orbis", "lff+orbis"]
    with_open = {"open.root": open_root, "orbis.top_k": "10%", "orbis.per_class": True, "orbis.lambda": 0.01}
    recipe, pace = _recipe(base | (with_open if open_root else {}), methods, data, opened, resolver)
    counts = ", ".join(f"{len(split):,} {name}" for name, split in data.manifest.splits.items())
    facts = [f"{len(data.manifest.classes):,} classes; {counts} images.", *data.manifest.notes, *_advice(data), pace]
    lines = ["# " + "".join(c if c.isprintable() else " " for c in fact) for fact in facts]
    lines.append("base:")
    for key, value in (base | recipe | (with_open if open_root else {})).items():
        written = _written_path(str(value), folder) if key.endswith(".root") else str(value).lower()
        comment = _COMMENTS.get(key, "").format(opened=opened)
        lines.append(f"  {key}: {written}".ljust(28) + f"  # {comment}" if comment else f"  {key}: {written}")
    if not open_root:
        lines.append("  # open.root: photos         # unlabelled images, which the +orbis rows below need")
    lines += ["variants:", *(f"  {method}: {{method: {method}}}" for method in methods)]
    if not open_root:
        lines += [f"  # {method}: {{method: {method}}}" for method in ("vanilla+orbis", "lff+orbis")]
    lines += ["# grid:", "#   train.lr: [1e-4, 1e-3]", f"seeds: {_SEEDS}", "baseline: vanilla"]
    return "\n".join(lines) + "\n"


def _recognise(path: str, resolver: Resolver, finder: ImageFinder) -> tuple[dict[str, Any], LabelledData]:
    """The first reading that works. If none does, the likeliest one's error says what is expected."""
    candidates: list[dict[str, Any]] = [{"dataset": "table", "data.root": path}]
    if not files.stat(path):
        if found := _table_in(path, resolver, finder):
            return found
        candidates = [{"dataset": "folder", "data.root": path}]
        for name in set(DATASETS.names()) - {"digits", *_OWN_IMAGES}:
            if name == path.rpartition("/")[2].lower():
                candidates += [{"dataset": name, "data.root": path, **rho} for rho in ({}, {"rho": "1%"})]
    errors = []
    for candidate in candidates:
        try:
            return candidate, LabelledData(resolver.from_settings(candidate).data, finder)
        except InputError as error:
            errors.append(error)
    raise errors[-2 if "rho" in candidates[-1] else -1]


def _table_in(folder: str, resolver: Resolver, finder: ImageFinder) -> tuple[dict[str, Any], LabelledData] | None:
    """A CSV with the right columns is meant to be used, so its faults are not passed over."""
    found = {}
    for name in files.children(folder):
        if name.lower().endswith((".csv", ".tsv")) and not is_litter(name):
            base = {"dataset": "table", "data.root": f"{folder}/{name}"}
            with contextlib.suppress(NoSuchColumn):
                found[name] = base, LabelledData(resolver.from_settings(base).data, finder)
    if len(found) > 1:
        raise InputError(f"{folder} holds several tables of images: {', '.join(found)}. Name the one to use.")
    return next(iter(found.values()), None)


def _recipe(
    base: dict[str, Any], methods: list[str], data: LabelledData, opened: int, resolver: Resolver
) -> tuple[dict[str, Any], str]:
    """The largest scale that ends in time and does not enlarge the images, and a sentence on how long it takes."""
    if data.dataset.defaults(base) != DATASETS["folder"].defaults(base):
        return {}, "The recipe is the published one. For a quick trial, add --set train.steps=100."
    side = _typical_side(data.train)
    for scale in [scale for scale in _SCALES if scale.size <= side] or _SCALES[-2:]:
        recipe = {"data.size": scale.size, "model": "resnet18", "train.steps": scale.steps}
        recipe |= {"train.batch_size": scale.batch_size, "train.lr": "1e-4"}
        if resolver.from_settings(base).spec.hardware.device == "cuda":
            return recipe | {"train.steps": _SCALES[0].steps}, "Sized for a GPU."
        setups = [resolver.from_settings(base | recipe | {"method": method}) for method in methods]
        trial_data, backbone = TrialData(data.manifest, setups[0].data.settings.geometry), setups[0].spec.backbone
        seconds = _SEEDS * sum(estimated_seconds(setup.spec, trial_data) for setup in setups)
        if opened:
            embedded = opened + len(data.train)
            if embedded * backbone.seconds(_ENCODER_SIZE) > _SECONDS_ALLOWED / 4 * local_cpus():
                recipe["encoder.size"] = scale.size
            seconds += embedded * backbone.seconds(int(str(recipe.get("encoder.size", _ENCODER_SIZE))))
        if seconds <= _SECONDS_ALLOWED * local_cpus():
            break
    minutes = max(1, round(seconds / local_cpus() / 60))
    return (
        recipe,
        f"Sized for {local_cpus()} CPU cores: roughly {minutes:,} min. With more time, raise data.size first.",
    )


def _typical_side(images: Images) -> float:
    sides = []
    for row in np.linspace(0, len(images) - 1, _SAMPLED_IMAGES).astype(int):
        try:
            sides.append(min(decode(files.read(images.name(row))).size))
        except (UnreadableImage, OSError) as error:
            raise images.unreadable(row, str(error)) from None
    return float(np.median(sides))


def _advice(data: LabelledData) -> list[str]:
    advice = []
    if data.task.labels["test"].bias is None:
        advice.append("Test has no bias labels, so results show debiasing only if its images break the bias.")
    if data.task.auto_metric() is None:
        advice.append("The last step is scored: choosing a checkpoint needs conflicting validation images.")
    return advice


def _written_path(location: str, folder: str) -> str:
    """Relative if it is inside `folder`, so that the two can move together."""
    if "${" in location:
        raise InputError(f"{location}: a sweep file reads ${{...}} as a variable. Rename the folder.")
    is_inside = f"{location}/".startswith(f"{folder}/")
    return json.dumps(f"./{os.path.relpath(location, folder)}" if is_inside else location, ensure_ascii=False)

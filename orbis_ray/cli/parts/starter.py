"""A first sweep file for some data, sized for this machine."""

import json
import math
import os
import re
import textwrap
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from orbis_ray.cli.parts.layouts import recognise
from orbis_ray.cli.parts.reading import NO_MODEL, PATHS, Given, Reader, given_settings
from orbis_ray.data.dataset import DATASETS
from orbis_ray.data.images.collection import Images
from orbis_ray.data.images.decode import UnreadableImage
from orbis_ray.data.images.listing import ImageLister
from orbis_ray.data.images.open_set import OpenFiles
from orbis_ray.data.images.shards import members
from orbis_ray.data.manifest import Manifest
from orbis_ray.data.sets._recipes import SMALL_TEXT_MODEL, for_photos
from orbis_ray.errors import InputError
from orbis_ray.execution.hardware import hardware_chooser, local_cpus
from orbis_ray.spec.resolve import Resolver
from orbis_ray.store import files
from orbis_ray.store.digest_cache import DigestCache
from orbis_ray.store.entries import Store
from orbis_ray.training.inputs import TrialData
from orbis_ray.training.stage import estimated_seconds

_SEEDS = 3
_SECONDS_ALLOWED = 15 * 60
_SECONDS_FOR_DETAIL = 30
"""Frozen features are computed from more than 112 pixels only if that takes no longer."""
_SAMPLED_IMAGES = 16
_ENCODER_SIZE = 224
_FINE_TUNINGS: list[Given] = [
    {"data.size": size, "model": "resnet18", "train.steps": steps, "train.batch_size": batch, "train.lr": 1e-4}
    for size, steps, batch in ((224, 1000, 64), (128, 600, 32), (96, 300, 32), (64, 300, 32), (64, 150, 32))
]
_METHODS = ["vanilla", "lff", "groupdro+committee"]
"""Where a finder flags nearly nothing, GroupDRO trains as usual, while `adjust` has nearly nothing to learn from."""
_WITH_OPEN_SET = {"orbis.top_k": "10%", "orbis.per_class": True, "orbis.lambda": 0.01}
_COMMENTS = {
    "data.size": "the side that images are scaled to",
    "data.feature_columns": "remove any that would not be known when predicting",
    "data.unit_column": "rows with one value stay on one side of the split",
    "data.labels": "null leaves out the rows with that label",
    "model": "pretrained; or any other timm model, or hf:NAME for text",
    "train.freeze": "features are computed once, and only the last layer trains",
    "train.mirror": "true also trains on mirror images, if left and right mean nothing in yours",
    "views.flip": "0.5 allows mirror images in the contrastive views",
    "open.root": "{opened:,} unlabelled images",
    "encoder.size": "224 selects better, and takes longer",
    "orbis.top_k": "keep the open images nearest to the classes; `orbis-ray select` shows them",
    "orbis.per_class": "each class picks as many, even if they lie nearer to another",
    "orbis.lambda": "the weight of the contrastive loss",
}


def starter_file(path: str, open_root: str | None, folder: str, overrides: Sequence[str] = ()) -> str:
    """The text of a sweep file that will lie in `folder`. The three paths are absolute."""
    resolver = Resolver(hardware_chooser())
    given = given_settings(overrides)
    lister = ImageLister(DigestCache(Store(files.node_cache()), save=False))
    base, manifest = recognise(path, given, Reader(lister))
    train = manifest.splits["train"]
    if open_root and train.inputs.kind != "image":
        raise InputError(f"--open: an open set holds images, and {path} holds {manifest.noun} of another kind")
    opened = _count_open_images(open_root) if open_root else 0
    methods = list(_METHODS)
    if train.labels.bias is not None:
        methods.append("groupdro")
    if open_root:
        methods += ["vanilla+orbis", "lff+orbis"]
        base = base | {"open.root": open_root} | _WITH_OPEN_SET | given
    recipe, pace = _recipe(base, methods, manifest, opened, resolver)
    recipe = recipe | _without_mirroring(base | recipe, manifest, bool(open_root))
    counts = ", ".join(f"{len(split):,} {name}" for name, split in manifest.splits.items())
    facts = [f"{len(manifest.classes):,} classes; {counts} {manifest.noun}.", *manifest.notes]
    if manifest.splits["test"].labels.bias is None:
        facts.append("Test has no bias labels. The sweep looks for shortcuts without them, and says what it finds.")
    printable = ("".join(c if c.isprintable() else " " for c in fact) for fact in (*facts, pace))
    lines = [f"# {line}" for fact in printable for line in textwrap.wrap(fact, 118, subsequent_indent="  ")]
    lines.append("base:")
    for key, value in (base | recipe | base).items():
        line = f"  {key}: {_written_path(value, folder) if key in PATHS and value else _written(value)}"
        comment = _COMMENTS.get(key, "").format(opened=opened)
        lines.append(f"{line:28}  # {comment}" if comment else line)
    lines += ["variants:", *(f"  {method}: {{method: {method}}}" for method in methods)]
    if train.labels.label.ndim == 1:
        lines.append("  no-shortcut: {method: vanilla, without_cues: auto}  # trained with any found shortcut broken")
    lines += ["# grid:", "#   train.lr: [1e-4, 1e-3]", f"seeds: {_SEEDS}", "baseline: vanilla"]
    return "\n".join(lines) + "\n"


def _without_mirroring(given: Given, manifest: Manifest, has_views: bool) -> Given:
    """The settings that keep a user's own images the right way round. A published recipe is left as it is."""
    if manifest.splits["train"].inputs.kind != "image" or not _has_own_recipe(given):
        return {}
    is_augmented = (
        given.get("train.augment", "none" if given.get("train.freeze") in ("backbone", True) else "") != "none"
    )
    settings: Given = {"train.mirror": False} if is_augmented else {}
    return settings | {"views.flip": 0} if has_views else settings


def _has_own_recipe(given: Given) -> bool:
    """Whether the data is the user's own, or else a benchmark that has no published recipe."""
    return given["dataset"] in ("folder", "table") or DATASETS[given["dataset"]].defaults(given) == for_photos(given)


def _recipe(base: Given, methods: list[str], manifest: Manifest, opened: int, resolver: Resolver) -> tuple[Given, str]:
    """The settings that size the sweep for this machine, and a sentence about them."""
    kind = manifest.splits["train"].inputs.kind
    has_gpu = resolver.from_settings(base | NO_MODEL).spec.hardware.device == "cuda"
    if kind == "vector" or base.keys() & {"model", "train.freeze"}:
        return {}, "The recipe is the default one; `orbis-ray list settings` shows what can be changed."
    if kind == "text" and not has_gpu:
        pace = "Frozen features suit a CPU. Without train.freeze the model is fine-tuned, which is better and slower."
        return {"model": SMALL_TEXT_MODEL, "train.freeze": "backbone"}, pace
    if not _has_own_recipe(base):
        return {}, "The recipe is the published one. For a quick trial, add --set train.steps=100."
    if kind == "text":
        return {"model": SMALL_TEXT_MODEL}, "Sized for a GPU."
    side, cpus = _typical_side(manifest.splits["train"].as_images()), local_cpus()
    fine_tunings = [recipe for recipe in _FINE_TUNINGS if recipe["data.size"] <= max(side, 64)]
    if has_gpu:
        return fine_tunings[0] | {"train.steps": 1000}, "Sized for a GPU."
    if opened:  # ORBIS trains the backbone, so it cannot be frozen
        recipe, seconds = _fine_tuning(base, methods, manifest, opened, fine_tunings, resolver)
    else:
        recipe, seconds = _frozen_features(base, sum(map(len, manifest.splits.values())), side, resolver)
    minutes = 1 + math.ceil(seconds / cpus / 60)
    return recipe, f"Sized for {cpus} CPU cores: roughly {minutes:,} min. With more time, raise data.size first."


def _frozen_features(base: Given, count: int, side: float, resolver: Resolver) -> tuple[Given, float]:
    """A probe on DINOv2, at a multiple of its patch, and the seconds of one core that the features take."""
    for size in (224, 168, 112, 56):
        recipe = {"data.size": size, "model": "vit_small_patch14_dinov2.lvd142m", "train.freeze": "backbone"}
        seconds = count * resolver.from_settings(base | recipe).spec.backbone.seconds(size)
        allowed = _SECONDS_FOR_DETAIL if size > 112 else _SECONDS_ALLOWED
        if size <= max(side, 112) and seconds <= allowed * local_cpus():
            break
    return recipe, seconds


def _fine_tuning(
    base: Given, methods: list[str], manifest: Manifest, opened: int, recipes: list[Given], resolver: Resolver
) -> tuple[Given, float]:
    """The first of `recipes` that ends in time, or else the last, and its seconds of one core."""
    embedded = opened + len(manifest.splits["train"])
    for recipe in recipes:
        setups = [resolver.from_settings(base | recipe | {"method": method}) for method in methods]
        data, backbone = TrialData(manifest, setups[0].data.settings.geometry), setups[0].spec.backbone
        specs = [spec for setup in setups for spec in (setup.spec, *setup.spec.earlier().values())]
        if embedded * backbone.seconds(_ENCODER_SIZE) > _SECONDS_ALLOWED / 4 * local_cpus():
            recipe = recipe | {"encoder.size": recipe["data.size"]}
        seconds = _SEEDS * sum(estimated_seconds(spec, data) for spec in specs)
        seconds += embedded * backbone.seconds(recipe.get("encoder.size", _ENCODER_SIZE))
        if seconds <= _SECONDS_ALLOWED * local_cpus():
            break
    return recipe, seconds


def _count_open_images(root: str) -> int:
    """The size of an open set. Loose files are only listed, since reading a million of them would take long."""
    found = OpenFiles.find(root, "--open")
    if not (count := len(found.loose) + sum(1 for shard in found.shards for _ in members(shard.location))):
        raise found.without_images()
    return count


def _typical_side(images: Images) -> float:
    """The median shorter side of a few images. Unreadable ones are left for the sweep, which names them all."""
    sides = []
    for row in np.linspace(0, len(images) - 1, _SAMPLED_IMAGES).astype(int):
        with suppress(UnreadableImage):
            sides.append(min(images.open(row).size))
    return float(np.median(sides)) if sides else np.inf


def _written(value: Any) -> str:
    """As YAML, with quotes only where a word might be read as something else."""
    is_plain = isinstance(value, str) and re.fullmatch(r"(?!(?i:true|false|null)$)([a-z][\w./:-]*\w|\d+%)", value)
    return value if is_plain else json.dumps(value, ensure_ascii=False)


def _written_path(location: str, folder: str) -> str:
    """Relative if it is inside `folder`, so that the two can move together."""
    if "${" in location:
        raise InputError(f"{location}: a sweep file reads ${{...}} as a variable. Rename the folder.")
    is_inside = f"{location}/".startswith(f"{folder}/")
    return json.dumps(f"./{os.path.relpath(location, folder)}" if is_inside else location, ensure_ascii=False)

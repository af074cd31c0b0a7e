"""Training recipes that several data sets share."""

from typing import Any

# The ORBIS paper's ResNet-18 runs, with the transforms of BiasEnsemble.
RESNET18_AT_224 = {
    "data.size": 224,
    "model": "resnet18",
    "init": "scratch",
    "train.steps": 50_000,
    "train.batch_size": 64,
    "train.lr": 1e-4,
    "train.decay": 0.1,
    "train.decay_every": 0.2,
    "train.augment": "shift_flip",
    "train.normalize": "cifar",
}


# SubpopBench (Yang et al. 2023), without its number of steps, which differs between data sets.
SUBPOPBENCH_IMAGES = {
    "data.size": 224,
    "data.fit": "crop",
    "data.centre": 224 / 256,
    "model": "resnet50",
    "train.batch_size": 108,
    "train.optimizer": "sgd",
    "train.lr": 1e-3,
    "train.weight_decay": 1e-4,
    "train.normalize": "imagenet",
}
_SUBPOPBENCH_TEXTS = {
    "model": "hf:google-bert/bert-base-uncased",
    "train.steps": 30_001,
    "train.batch_size": 32,
    "train.optimizer": "adamw",
    "train.lr": 1e-5,
    "train.weight_decay": 1e-4,
    "train.schedule": "linear",
    "train.clip": 1.0,
}
SMALL_TEXT_MODEL = "hf:sentence-transformers/all-MiniLM-L6-v2"
_PROBE = {"train.steps": 2000, "train.batch_size": 128, "train.lr": 3e-3}


def evaluated_every(period: int, given: dict[str, Any], *, is_epoch: bool = False) -> dict[str, Any]:
    """A benchmark's published steps between evaluations, unless the user's run may be too short for ten of them."""
    steps, epochs = given.get("train.steps"), given.get("train.epochs")
    if steps is not None and float(steps) < 10 * period:
        return {}
    if epochs is not None and not (is_epoch and float(epochs) >= 10):
        return {}
    return {"train.eval_every": period}


def for_photos(given: dict[str, Any]) -> dict[str, Any]:
    """Fine-tuning on a few thousand photographs; or, for a model or a head that starts from nothing, a faster rate."""
    is_small = given.get("model") in ("cnn", "mlp", "linear")
    return {
        "data.size": 32 if is_small else 224,
        "model": "resnet18",
        "train.steps": 1000,
        "train.batch_size": 64,
        "train.lr": 1e-3 if is_small or given.get("init") == "scratch" or _is_frozen(given) else 1e-4,
        "train.augment": "resized_crop",
        "train.normalize": "imagenet",
    }


def for_texts(given: dict[str, Any]) -> dict[str, Any]:
    """A probe on a small frozen encoder, which suits any machine. A model that the user names is fine-tuned."""
    if _is_frozen(given) or not given.keys() & {"model", "train.freeze"}:
        return {"model": SMALL_TEXT_MODEL, "train.freeze": "backbone", **_PROBE}
    changes = {"train.steps": 1000, "train.lr": 5e-5, "train.weight_decay": 0.01, "train.warmup": 0.1}
    return _SUBPOPBENCH_TEXTS | {"model": SMALL_TEXT_MODEL, **changes}


def for_text_benchmarks(given: dict[str, Any], tokens: int) -> dict[str, Any]:
    """SubpopBench's fine-tuning of BERT on this many tokens; on a frozen backbone, a probe."""
    if _is_frozen(given):
        return {"model": _SUBPOPBENCH_TEXTS["model"], "hf.max_tokens": tokens, **_PROBE}
    return _SUBPOPBENCH_TEXTS | {"hf.max_tokens": tokens} | evaluated_every(1000, given)


def for_vectors(given: dict[str, Any]) -> dict[str, Any]:
    """A small network on columns; a linear head on features that a network has already computed."""
    return {
        "model": "linear" if given.get("data.features") else "mlp",
        "mlp.widths": (256, 256),
        "train.steps": 2000,
        "train.batch_size": 128,
        "train.lr": 1e-3,
        "train.normalize": "train",
    }


def _is_frozen(given: dict[str, Any]) -> bool:
    return given.get("train.freeze") in ("backbone", True)


RECIPES = {"image": for_photos, "text": for_texts, "vector": for_vectors}
"""The default recipe for a user's own data of each kind."""

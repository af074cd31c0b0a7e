"""`model: hf:NAME`: a Transformers encoder from the Hugging Face Hub or from a folder."""

from __future__ import annotations

import hashlib
import importlib.util
import json
from collections.abc import Callable
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from orbis_ray.errors import InputError, StageError
from orbis_ray.lazy import nn, torch
from orbis_ray.models.backbone import Backbone
from orbis_ray.models.cost import Cost, measured_cost, remembered
from orbis_ray.models.shape import InputShape
from orbis_ray.settings import Settings
from orbis_ray.store.hashing import value_digest

if TYPE_CHECKING:
    from tokenizers import Tokenizer

PREFIX = "hf:"
_MEASURED_TOKENS = 32
_MODEL_SUFFIXES = (".json", ".safetensors", ".bin", ".txt", ".model")


class HfSettings(Settings):
    """The `hf.*` settings."""

    max_tokens: Annotated[int, Field(ge=8)] = 256
    """A longer text or pair is cut to this many tokens, or to the model's own limit if that is lower."""


class HfBackbone(Backbone):
    """A Transformers encoder whose features are the mean of its last hidden states over a text's tokens."""

    Settings = HfSettings
    takes = ("text",)
    has_pretrained_weights = True

    def __init__(self, settings: HfSettings, name: str) -> None:
        """Open the model that `name` gives: `hf:` and then a name on the Hub or an absolute path."""
        super().__init__(settings)
        self.name, self._source = name, name.removeprefix(PREFIX)
        if not importlib.util.find_spec("transformers"):
            raise InputError(f"{name} needs Transformers. Install the extra: pip install 'orbis_ray[text]'")
        self._is_folder = Path(self._source).is_absolute()
        config = Path(self._source, "config.json") if self._is_folder else _hub_config(self._source)
        try:
            self.config: dict[str, Any] = json.loads(config.read_bytes())
            """The contents of the model's `config.json`."""
        except (OSError, ValueError) as error:
            raise InputError(f"{name} is not a saved Transformers model: {error}") from None
        self._revision = _folder_digest(config.parent) if self._is_folder else config.parent.name
        """The digest of the folder's files, or the Hub's commit."""

    def build(self, size: int) -> nn.Module:
        from orbis_ray.models.text_encoder import TextEncoder

        return TextEncoder.from_config(self.config)

    def pretrained(self, size: int) -> tuple[nn.Module, Any]:
        from transformers import AutoModel

        from orbis_ray.models.text_encoder import TextEncoder

        transformer, loading = self._load(AutoModel, dtype=torch.float32, output_loading_info=True)
        encoder = TextEncoder(transformer)
        if missing := sorted(set(loading["missing_keys"]) & transformer.state_dict().keys()):
            raise StageError(f"the weights of {self.name} lack {len(missing)} tensors, such as {missing[0]}")
        return encoder, None

    def pretrained_identity(self) -> str:
        return self._revision

    def tokenizer(self) -> Tokenizer:
        from transformers import AutoTokenizer

        loaded = self._load(AutoTokenizer)
        if not loaded.is_fast or len(loaded) <= len(loaded.all_special_ids):
            raise StageError(f"{self.name} has no tokenizer that the library `tokenizers` can run, with a vocabulary")
        positions = self.config.get("max_position_embeddings") or self.settings.max_tokens
        tokenizer = loaded.backend_tokenizer
        tokenizer.no_padding()
        tokenizer.enable_truncation(min(self.settings.max_tokens, loaded.model_max_length, positions))
        return tokenizer

    def cost(self, shape: InputShape) -> Cost:
        # Before the data is read, the resolver asks with an image's side.
        return self._cost.scaled(shape.size / _MEASURED_TOKENS if shape.kind == "text" else 1)

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "name": PREFIX, "revision": self._revision}

    @cached_property
    def _cost(self) -> Cost:
        def measure() -> Cost:
            from orbis_ray.models.text_encoder import TextEncoder

            ids = torch.zeros(1, _MEASURED_TOKENS, dtype=torch.long)
            try:
                return measured_cost(lambda: TextEncoder.from_config(self.config).transformer, ids)
            except (AttributeError, RuntimeError, TypeError, ValueError) as error:
                reason = str(error).partition("\n")[0][:200]
                raise InputError(f"Transformers cannot run {self.name} as an encoder of texts: {reason}") from None

        return Cost(*remembered([version("transformers"), self.config], measure))

    def _load(self, auto_class: Any, **options: Any) -> Any:
        from transformers.utils import logging

        logging.disable_progress_bar()
        logging.set_verbosity_error()
        pinned = {} if self._is_folder else {"revision": self._revision}
        try:
            loaded = auto_class.from_pretrained(self._source, trust_remote_code=False, **pinned, **options)
        except Exception as error:  # the hub's client has many error types
            raise StageError(f"cannot load {self.name}: {error}") from error
        if self._is_folder and _folder_digest(Path(self._source)) != self._revision:
            raise StageError(f"{self._source} changed during the sweep. Run the command again.")
        return loaded


def located(name: str, absolute: Callable[[str], str]) -> str:
    """A value of `model`, with the path made absolute if it names a Transformers model in a folder."""
    source = name.removeprefix(PREFIX)
    is_path = source.startswith((".", "/", "~"))
    if name.startswith(PREFIX) and source and (is_path or Path(absolute(source), "config.json").is_file()):
        return PREFIX + absolute(source)
    return name


def _hub_config(name: str) -> Path:
    """The model's `config.json`, in the cache's folder for one commit. Only the first use contacts the Hub."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(name, "config.json")
        return Path(cached if isinstance(cached, str) else hf_hub_download(name, "config.json"))
    except Exception as error:  # the hub's client has many error types
        reason = " ".join(str(error).split())
        raise InputError(f"'{name}' is no folder, and the Hugging Face Hub did not give it: {reason}") from None


def _folder_digest(folder: Path) -> str:
    def digest() -> str:
        digests = {}
        for path in paths:
            with path.open("rb") as file:
                digests[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
        return value_digest(digests)

    paths = sorted(path for path in folder.iterdir() if path.suffix in _MODEL_SUFFIXES)
    # Unlike the time of modification, that of the last change cannot be set back.
    return remembered([[str(path), path.stat().st_size, path.stat().st_ctime_ns] for path in paths], digest)

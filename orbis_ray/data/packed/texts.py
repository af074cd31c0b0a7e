"""Texts, alone or in pairs, and the stages that tokenise them once."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from orbis_ray.data.inputs import Inputs
from orbis_ray.data.packed.sources import Source, shard_rows
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.models.backbone import Backbone
from orbis_ray.models.shape import InputShape
from orbis_ray.store.entries import Output, Ref, Store
from orbis_ray.store.hashing import DIGEST_DTYPE, content_digest, value_digest

NAME_IN_KEYS = "data.texts"

TOKENIZER_FILE = "tokenizer.json"
_TEXTS_PER_SHARD = 20_000
_CHARACTERS_PER_TOKEN = 4

Strings = Sequence[str] | np.ndarray


class Texts(Inputs):
    """Inputs that are one text each or, with `second`, a pair such as a premise and a hypothesis."""

    kind = "text"
    examples: np.ndarray | None = None
    """The `example_digests`, if the texts are a part of a table's rows."""

    def __init__(
        self, first: Strings, second: Strings | None, names: Strings, digests: np.ndarray | None = None
    ) -> None:
        self.first = np.asarray(first, object)
        self.second = None if second is None else np.asarray(second, object)
        self._names = np.asarray(names, object)
        self.digests = _digests(self.rows()) if digests is None else digests

    @cached_property
    def copy_digests(self) -> np.ndarray:
        """Case and all spaces are left out, since to an uncased tokenizer `Good , fun` is `good, fun`."""
        return _digests(["".join(text.casefold().split()) for text in row] for row in self.rows())

    @property
    def place_digests(self) -> np.ndarray:
        return _digests([" ".join(text.casefold().split()) for text in row] for row in self.rows())

    @property
    def example_digests(self) -> np.ndarray:
        return self.digests if self.examples is None else self.examples

    def rows(self) -> list[tuple[str, ...]]:
        """Each input as its one or two texts."""
        return list(zip(self.first) if self.second is None else zip(self.first, self.second, strict=True))

    def take(self, rows: np.ndarray) -> "Texts":
        second = None if self.second is None else self.second[rows]
        taken = Texts(self.first[rows], second, self._names[rows], self.digests[rows])
        taken.examples = None if self.examples is None else self.examples[rows]
        return taken

    def name(self, row: int) -> str:
        return str(self._names[row])

    def preview(self, row: int) -> str:
        return self.first[row] if self.second is None else f"{self.first[row]} | {self.second[row]}"

    def typical_tokens(self) -> int:
        """A guess at the mean length, for costs."""
        sample = self.take(np.arange(0, len(self), len(self) // 1000 + 1)).rows()
        return 3 + sum(map(len, chain(*sample))) // (_CHARACTERS_PER_TOKEN * max(1, len(sample)))


def _digests(rows: Iterable[Sequence[str]]) -> np.ndarray:
    # No UTF-8 holds the byte 0xff, so it keeps the two texts of a pair apart.
    joined = (b"\xff".join(text.encode(errors="replace") for text in row) for row in rows)
    return np.array(list(map(content_digest, joined)), DIGEST_DTYPE)


class Tokens:
    """Tokenised texts, end to end without padding."""

    def __init__(self, tokens: np.ndarray, lengths: np.ndarray, width: int) -> None:
        self.tokens = tokens
        """int32 [2, all tokens]: token ids and segment ids."""
        self.lengths = lengths
        self.width = width
        """The tokenizer's limit, which no text exceeds."""
        self._starts = np.cumsum(lengths) - lengths

    @classmethod
    def of(cls, texts: Texts, tokenizer_entry: Ref, store: Store) -> "Tokens":
        """Tokenise with the output of a `TokenizerStage`."""
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_buffer(store[tokenizer_entry].read(TOKENIZER_FILE))
        # A lone surrogate, which JSON can hold, is no text to the tokenizer.
        rows = [tuple(text.encode(errors="replace").decode() for text in row) for row in texts.rows()]
        encoded = tokenizer.encode_batch_fast([row if len(row) == 2 else row[0] for row in rows])
        tokens = [list(chain.from_iterable(getattr(each, part) for each in encoded)) for part in ("ids", "type_ids")]
        lengths = np.array([len(each) for each in encoded])
        assert tokenizer.truncation
        return cls(np.array(tokens, np.int32), lengths, tokenizer.truncation["max_length"])

    @classmethod
    def joined(cls, shards: Sequence[Ref], store: Store) -> "Tokens":
        """The outputs of some `TokensStage`s as one."""
        entries = [store[ref] for ref in shards]
        tokens, lengths = ([entry.array(name) for entry in entries] for name in ("tokens", "lengths"))
        return cls(np.concatenate(tokens, 1), np.concatenate(lengths), entries[0].meta["width"])

    def padded(self, rows: np.ndarray) -> np.ndarray:
        """int32 [len(rows), 2, width], filled with -1, as `models.text_encoder` takes them."""
        batch = np.full((len(rows), 2, self.width), -1, np.int32)
        for text, start, length in zip(batch, self._starts[rows], self.lengths[rows], strict=True):
            text[:, :length] = self.tokens[:, start : start + length]
        return batch


class TokenizerStage(Stage):
    """The stage that stores a backbone's tokenizer, as one file that needs no Transformers to run."""

    kind = "weights"
    device = "cpu"
    seconds = 3.0

    def __init__(self, backbone: Backbone) -> None:
        self.backbone = backbone
        self.label = f"the tokenizer of {backbone.name}"

    def inputs(self) -> dict[str, Any]:
        return {"tokenizer": self.backbone.describe()}

    def code_roots(self) -> tuple[str, ...]:
        return (*super().code_roots(), type(self.backbone).__module__)

    def run(self, store: Store, progress: Progress) -> Output:
        return Output(files={TOKENIZER_FILE: self.backbone.tokenizer().to_str().encode()})


class TokensStage(Stage):
    """The stage that tokenises one shard of texts."""

    kind = "packs"
    is_shard = True

    def __init__(self, texts: Texts, tokenizer: TokenizerStage) -> None:
        self.texts = texts
        self.tokenizer = tokenizer.ref
        self.needs = [tokenizer]
        self.label = f"{len(texts):,} texts"
        self.seconds = 2e-6 * len(texts) * texts.typical_tokens()

    def inputs(self) -> dict[str, Any]:
        return {"texts": self.texts.digest, "tokenizer": self.tokenizer.key}

    def run(self, store: Store, progress: Progress) -> Output:
        tokens = Tokens.of(self.texts, self.tokenizer, store)
        return Output({"width": tokens.width}, {"tokens": tokens.tokens, "lengths": tokens.lengths})


class TokenSource(Source):
    """Texts as the tokens of one backbone."""

    def __init__(self, texts: Texts, backbone: Backbone) -> None:
        tokenizer = TokenizerStage(backbone)
        parts = shard_rows(len(texts), len(texts) / _TEXTS_PER_SHARD)
        shards: list[Stage] = [TokensStage(texts.take(rows), tokenizer) for rows in parts]
        shape = InputShape("text", min(texts.typical_tokens(), getattr(backbone.settings, "max_tokens", 1 << 30)))
        super().__init__(shape, len(texts), value_digest([texts.digest, tokenizer.ref.key]), shards)
        self.tokenizer = tokenizer.ref
        self.stages.append(tokenizer)

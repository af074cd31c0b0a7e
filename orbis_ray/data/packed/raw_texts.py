"""Texts in the store as they were read, for an estimator, which has a tokenizer of its own or needs none."""

import json
from typing import Any

from orbis_ray.data.packed.sources import Source, shard_rows
from orbis_ray.data.packed.texts import Texts
from orbis_ray.graph.stage import Progress, Stage
from orbis_ray.models.shape import InputShape
from orbis_ray.store.entries import Output, Store
from orbis_ray.store.hashing import value_digest

NAME_IN_KEYS = "data.raw_texts"

_TEXTS_PER_SHARD = 100_000


class RawTextsStage(Stage):
    """The stage that stores one shard of texts."""

    kind = "packs"

    def __init__(self, texts: Texts) -> None:
        self.texts = texts
        self.label = f"{len(texts):,} texts"

    def inputs(self) -> dict[str, Any]:
        return {"texts": self.texts.digest}

    def run(self, store: Store, progress: Progress) -> Output:
        return Output(files={"texts": json.dumps(self.texts.rows()).encode()})


class RawTextSource(Source):
    """Texts as stored strings."""

    def __init__(self, texts: Texts) -> None:
        parts = shard_rows(len(texts), len(texts) / _TEXTS_PER_SHARD)
        shards: list[Stage] = [RawTextsStage(texts.take(rows)) for rows in parts]
        shape = InputShape("text", texts.typical_tokens())
        super().__init__(shape, len(texts), value_digest(["texts", texts.digest]), shards)


def stored_texts(source: Source, store: Store) -> list[Any]:
    """Each input of a `RawTextSource` as a string, or as a pair of them."""
    rows = (row for ref in source.shards for row in json.loads(store[ref].read("texts")))
    return [row[0] if len(row) == 1 else tuple(row) for row in rows]

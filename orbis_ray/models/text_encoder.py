"""A Transformers encoder with mean pooling, and the form in which it takes a batch of tokenised texts.

A batch is one int32 tensor [B, 2, T]: the token ids, then the segment ids that tell a pair's two texts apart. T is the
same for every batch of a data set, and both rows are filled with PADDING. The encoder does not compute on most of it.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

PADDING = -1
_LENGTH_STEP = 8
_TOKENS_PER_PASS = {"cpu": 96, "cuda": 4096}
"""Roughly the fixed cost of one more pass through the network, in tokens that could be computed in that time."""


class TextEncoder(nn.Module):
    """Tokens [B, 2, T] to the mean of each text's last hidden states, [B, width]."""

    def __init__(self, transformer: Any) -> None:
        super().__init__()
        self.transformer = transformer
        self._padding_id = transformer.config.pad_token_id or 0
        self._has_segments = getattr(transformer.config, "type_vocab_size", 0) > 1
        if getattr(transformer, "pooler", None):
            transformer.pooler = None  # it would get no gradient, and some published weights lack it

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "TextEncoder":
        """With fresh weights, from the contents of a model's `config.json`."""
        from transformers import AutoConfig, AutoModel

        return cls(AutoModel.from_config(AutoConfig.for_model(**config), dtype=torch.float32))

    def forward(self, tokens: Tensor) -> Tensor:
        lengths = padded_lengths(_on_host(tokens))
        order = np.argsort(lengths, kind="stable")
        ends = _cheapest_split(lengths[order], _TOKENS_PER_PASS.get(tokens.device.type, 0))
        by_length = tokens.index_select(0, _moved(order, tokens.device))
        parts = [
            self._pooled(by_length[start:end, :, : lengths[order[end - 1]]]) for start, end in pairwise([0, *ends])
        ]
        return torch.cat(parts).index_select(0, _moved(np.argsort(order), tokens.device))

    def _pooled(self, tokens: Tensor) -> Tensor:
        ids, segments = tokens.long().unbind(1)
        mask = ids != PADDING
        extra = {"token_type_ids": segments.clamp(min=0)} if self._has_segments else {}
        states = self.transformer(input_ids=ids.where(mask, self._padding_id), attention_mask=mask.long(), **extra)[0]
        return (states * mask.unsqueeze(2)).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)


def as_batch(tokens: np.ndarray, device: torch.device) -> Tensor:
    """The tokens on the device. The tensor keeps the array, so that the encoder need not wait for their lengths."""
    batch: Any = _moved(tokens, device)
    batch.on_host = tokens
    return batch


def _on_host(tokens: Any) -> np.ndarray:
    is_as_it_came = tokens.is_cuda and hasattr(tokens, "on_host") and not tokens.is_inference() and not tokens._version
    return tokens.on_host if is_as_it_came else tokens.cpu().numpy()


def _moved(array: np.ndarray, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def padded_lengths(tokens: np.ndarray) -> np.ndarray:
    """Each text's number of tokens, rounded up so that few different shapes occur."""
    lengths = (tokens[:, 0] != PADDING).sum(1).clip(min=1)
    return np.minimum(-(-lengths // _LENGTH_STEP) * _LENGTH_STEP, tokens.shape[2])


def batches_of_one_shape(tokens: np.ndarray, tokens_per_batch: int = 512) -> Iterator[np.ndarray]:
    """Row numbers in batches whose shape depends on a text's own length alone. A short batch repeats its rows.

    Kernels round differently at other shapes, so this makes a text's vector the same whatever is embedded with it.
    """
    lengths = padded_lengths(tokens)
    for length in np.unique(lengths):
        rows, count = np.flatnonzero(lengths == length), max(1, tokens_per_batch // length)
        yield from (np.resize(rows[start : start + count], count) for start in range(0, len(rows), count))


def _cheapest_split(sorted_lengths: np.ndarray, tokens_per_pass: int) -> list[int]:
    """Where each part ends, so that the parts, each padded to its longest text, cost least in all."""
    best: dict[int, tuple[int, list[int]]] = {0: (0, [])}  # the cost and ends of the best split of the first n texts
    for length in np.unique(sorted_lengths).tolist():
        end = int(np.searchsorted(sorted_lengths, length, "right"))
        best[end] = min(
            (cost + tokens_per_pass + (end - start) * length, [*ends, end]) for start, (cost, ends) in best.items()
        )
    return best[len(sorted_lengths)][1]

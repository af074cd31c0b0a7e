"""Which (class, bias) groups follow the bias, where a data set does not say."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from orbis_ray.data.manifest import UNKNOWN, Labels, Manifest, Split
from orbis_ray.data.tables.cells import plain_value
from orbis_ray.data.text import some_of
from orbis_ray.errors import InputError, suggestion


def most_over_represented(label: np.ndarray, bias: np.ndarray, classes: int, bias_values: int) -> np.ndarray:
    """Boolean [classes, bias values], marking for each class the bias value b with the largest P(b | class) − P(b).

    A ratio would agree for two bias values, but with more it would favour a rare one seen in a single class.
    """
    counts = np.bincount(label * bias_values + bias, minlength=classes * bias_values).reshape(classes, bias_values)
    excess = counts / counts.sum(1, keepdims=True).clip(1) - counts.sum(0) / counts.sum()
    return (np.where(counts > 0, excess, -np.inf).argmax(1)[:, None] == np.arange(bias_values)) & (counts > 0)


def alignment_note(aligned: np.ndarray, classes: list[str], bias_values: list[str], bias: str = "") -> str:
    """The sentence of the plan that gives the bias values that each class goes with."""
    pairs = [
        f"{name} with {' or '.join(bias_values[value] for value in np.flatnonzero(row)) or 'nothing'}"
        for name, row in zip(classes, aligned, strict=True)
    ]
    return f"Aligned{f' in {bias}' if bias else ''}: {some_of(pairs, between='; ')}."


def with_alignment(manifest: Manifest, given: Mapping[str, Sequence[str]]) -> Manifest:
    """Mark the aligned rows, by the training rows and the setting `data.aligned`.

    A split in which no row's bias is known loses its bias labels.
    """
    if given and not manifest.bias_values:
        raise InputError("data.aligned: this table has no bias values")
    biases = manifest.biases or ({"": manifest.bias_values} if manifest.bias_values else {})
    chosen = _chosen(given, manifest.classes, biases)
    train, tables, notes = manifest.splits["train"].labels, [], []
    for column, (bias, values) in enumerate(biases.items()):
        trained = _each_bias(train)[:, column]
        if (known := trained != UNKNOWN).any():
            table = most_over_represented(train.label[known], trained[known], len(manifest.classes), len(values))
        elif not given:
            break
        elif absent := [name for label, name in enumerate(manifest.classes) if (column, label) not in chosen]:
            raise InputError(f"data.aligned: add the class '{absent[0]}', since training has no bias values to go by")
        else:
            table = np.zeros((len(manifest.classes), len(values)), bool)
        for label in range(len(table)):
            if (column, label) in chosen:
                table[label] = np.isin(np.arange(len(values)), chosen[column, label])
        tables.append(table)
        notes.append(f"{alignment_note(table, manifest.classes, values, bias)} data.aligned overrides this.")
    if len(tables) < len(biases):
        tables, notes = [], []
    splits = {name: Split(split.inputs, _marked(split.labels, tables)) for name, split in manifest.splits.items()}
    return replace(manifest, splits=splits, notes=[*manifest.notes, *notes])


def _each_bias(labels: Labels) -> np.ndarray:
    return labels.arrays()["bias"][:, None] if labels.biases is None else labels.biases


def _marked(labels: Labels, tables: list[np.ndarray]) -> Labels:
    if not labels.known.any():
        return labels.without_bias()
    if not tables:
        return labels
    each = _each_bias(labels)
    flags = np.stack([table[labels.label, bias] for table, bias in zip(tables, each.T, strict=True)], 1)
    flags &= each != UNKNOWN
    return replace(
        labels, aligned=np.logical_and.reduce(flags, 1), biases_aligned=None if labels.biases is None else flags
    )


def _chosen(
    given: Mapping[str, Sequence[str]], classes: list[str], biases: dict[str, list[str]]
) -> dict[tuple[int, int], list[int]]:
    """The positions of the values that `data.aligned` names, by bias and class. `column=value` names one bias's."""
    labels = {name.casefold(): label for label, name in enumerate(classes)}
    meanings: dict[str, list[tuple[int, int]]] = {}
    for column, (bias, values) in enumerate(biases.items()):
        for position, value in enumerate(values):
            for spelling in (value, f"{bias}={value}"):
                meanings.setdefault(spelling.casefold(), []).append((column, position))
    chosen: dict[tuple[int, int], list[int]] = {}
    for name, words in given.items():
        if (label := labels.get(plain_value(name).casefold())) is None:
            raise InputError(f"data.aligned: the table has no class '{name}'. {suggestion(name, classes)}")
        if not words:
            chosen |= {(column, label): [] for column in range(len(biases))}
        for word in words:
            if (spelling := plain_value(word).casefold()) not in meanings:
                known = {value for values in biases.values() for value in values}
                raise InputError(f"data.aligned: the table has no bias value '{word}'. {suggestion(word, known)}")
            for column, position in meanings[spelling]:
                chosen.setdefault((column, label), []).append(position)
    return chosen

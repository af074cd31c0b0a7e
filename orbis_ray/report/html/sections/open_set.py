"""What was selected from the open set: counts, scores and pictures."""

from collections.abc import Sequence
from typing import NamedTuple

from orbis_ray.report.blocks import MOST_ROWS, Band, Block, Figure, Folded, Gallery, Row, Table, Thumbnail, Value
from orbis_ray.report.charts import Histogram
from orbis_ray.report.html.sections.shortlist import MOST_CHARTS, spread
from orbis_ray.results import words
from orbis_ray.results.cells import grouped
from orbis_ray.results.comparison import Comparison, dataset_prefix
from orbis_ray.store.entries import Entry, Ref, Store
from orbis_ray.store.plans import DataSummary, PoolSummary

_MOST_CLASSES = 24
_MOST_GALLERIES = 4
_PER_STRIP = 12


class NamedPool(NamedTuple):
    """One pool of open images, with the words that name it."""

    label: str
    data: DataSummary
    pool: PoolSummary


def selections(comparisons: Sequence[Comparison]) -> list[NamedPool]:
    """Each distinct pool once, as the first seed drew it, under the labels that its cells have in common."""
    found = []
    pools = {cell: row.pool for each in comparisons for cell in each.cells for row in reversed(cell.rows) if row.pool}
    for comparison in comparisons:
        using = [cell for cell in comparison.cells if cell in pools]
        for cells in grouped(using, lambda cell: pools[cell].model_dump_json()).values():
            differing = [axis for axis in comparison.axes if len({comparison.text(cell, axis) for cell in cells}) > 1]
            names = words.listed(list(dict.fromkeys(comparison.describe(c, comparison.axes) for c in cells)), 3)
            label = ", ".join([names, *comparison.settings(cells[0], differing)])
            found.append(NamedPool(dataset_prefix(comparison, comparisons) + label, cells[0].data, pools[cells[0]]))
    return found


def open_set(store: Store, chosen: Sequence[NamedPool]) -> list[Block]:
    """The section on these pools."""
    if not chosen:
        return []
    return [_counts(chosen), *_galleries(store, chosen), *_by_class(chosen), *_scores(store, chosen)]


def _counts(chosen: Sequence[NamedPool]) -> Table:
    rows = []
    for label, _, pool in chosen:
        threshold = words.NOTHING if pool.threshold is None else f"{pool.threshold:.3f}"
        texts = [f"{pool.selected:,}", threshold, f"{pool.skipped:,}", f"{pool.leaked:,}"]
        rows.append(Row((label,), [Value(text) for text in texts]))
    headers = ["selected", "threshold", "unreadable", "duplicates"]
    note = "Unreadable files, and duplicates of validation or test images, are left out of every pool."
    note += " A random pool is shown as the first seed drew it." * any(
        s.pool.scores and s.pool.threshold is None for s in chosen
    )
    return Table("Open images used", ["pool"], headers, [Band("", rows)], [note]).shortened("results.csv")


def _by_class(chosen: Sequence[NamedPool]) -> list[Block]:
    blocks: list[Block] = []
    for classes, same in grouped((s for s in chosen if s.pool.per_class), lambda s: tuple(s.data.classes)).items():
        totals = [sum(counts) for counts in zip(*(selection.pool.per_class for selection in same), strict=True)]
        shown = sorted(sorted(range(len(totals)), key=lambda c: -totals[c])[:_MOST_CLASSES])
        notes = [f"The {len(shown)} of {len(totals):,} classes with most images are shown."] * (
            len(shown) < len(totals)
        )
        same, left = spread(same, MOST_ROWS // 2, "pools")
        rows = [
            Row((label,), [Value(f"{p.per_class[c]:,}", shade=p.per_class[c] / max(1, *p.per_class)) for c in shown])
            for label, _, p in same
        ]
        headers = [words.one_line(classes[c]) for c in shown]
        blocks.append(Table("Selected images by nearest class", ["pool"], headers, [Band("", rows)], notes + left))
    return blocks


def _scores(store: Store, chosen: Sequence[NamedPool]) -> list[Block]:
    by_scores = grouped((s for s in chosen if s.pool.scores), lambda s: s.pool.scores or "")
    keys, notes = spread(list(by_scores), MOST_CHARTS, "score distributions")
    charts, rows, taus = [], [], []
    for key in keys:
        if (entry := store.get(Ref("scores", key))) is None:
            continue
        meta, same = entry.meta, by_scores[key]
        title = words.data_name(same[0].data)
        if sum(words.data_name(by_scores[other][0].data) == title for other in keys) > 1:
            title = same[0].label
        thresholds = sorted({s.pool.threshold for s in same if s.pool.threshold is not None})
        x_label = "Score: cosine with the nearest class centroid"
        charts.append(
            Histogram(f"scores {title}", title, x_label, "Open images", meta["edges"], meta["counts"], thresholds)
        )
        total, taus = sum(meta["counts"]), [f"{tau:g}" for tau, _ in meta["kept"]]
        kept = [Value(f"{count:,}", shade=count / total) for _, count in meta["kept"]]
        rows.append(Row((title,), [Value(f"{total:,}"), Value(f"{meta['best']:.3f}"), *kept]))
    if not charts:
        return []
    note = "A dashed line is a threshold in use: the images to its right are selected."
    advice = "A value of τ does not carry over from one encoder to another."
    spanning = [("", 2), ("τ", len(taus))]
    return [
        Figure("Scores of the open images", charts, [note, *notes]),
        Table(
            "Images that each τ keeps", ["data"], ["usable", "best score", *taus], [Band("", rows)], [advice], spanning
        ),
    ]


def _galleries(store: Store, chosen: Sequence[NamedPool]) -> list[Block]:
    """A few pools as pictures. Selections by score come first, since a random pool says nothing about the encoder."""
    by_key = grouped((s for s in chosen if s.pool.gallery), lambda s: s.pool.gallery or "")
    scored = [key for key in by_key if by_key[key][0].pool.threshold is not None]
    others = [key for key in by_key if key not in scored]
    keys = spread(scored, _MOST_GALLERIES, "")[0] + spread(others, _MOST_GALLERIES // 2, "")[0]
    notes = [f"{len(keys)} of {len(by_key):,} galleries are shown."] * (len(keys) < len(by_key))
    found = [_gallery(by_key[key][0], entry) for key in keys if (entry := store.get(Ref("galleries", key)))]
    return [*found[:1], *(Folded(gallery.title, [gallery]) for gallery in found[1:]), *notes]


def _gallery(selection: NamedPool, entry: Entry) -> Gallery:
    meta, title = entry.meta, f"Selected for {selection.label}"
    if not meta["open_scores"]:
        images = [Thumbnail("open", place, "") for place in range(len(meta["open_labels"]))]
        strips = [("any", [images[start : start + _PER_STRIP]]) for start in range(0, len(images), _PER_STRIP)]
        return Gallery(title, entry, ["open images"], strips, "A sample of the pool.", "gallery.png")
    train, chosen = (
        grouped(range(len(meta[name])), meta[name].__getitem__) for name in ("train_labels", "open_labels")
    )
    rows = [
        (
            words.one_line(selection.data.classes[label]),
            [
                [Thumbnail("train", place, "") for place in train.get(label, [])],
                [Thumbnail("open", place, f"{meta['open_scores'][place]:.2f}") for place in chosen.get(label, [])],
            ],
        )
        for label in sorted(train | chosen)
    ]
    note = "Each class's selection is sampled evenly from its best score to its worst."
    note += f" The first {len(rows)} classes are shown." * (len(rows) < len(selection.data.classes))
    headers = ["training images", "selected open images, with their scores"]
    return Gallery(title, entry, headers, rows, note, "gallery.png")

"""Open images with the labels that `pseudolabel` or `fixmatch` gave them."""

from collections.abc import Sequence

from orbis_ray.report.blocks import Block, Folded, Gallery, Thumbnail
from orbis_ray.report.html.sections.shortlist import spread
from orbis_ray.results import words
from orbis_ray.results.cells import grouped
from orbis_ray.results.comparison import Comparison
from orbis_ray.store.entries import Ref, Store
from orbis_ray.store.records import TRIAL_KIND

_NAME = "pseudo_labelled"
"""Of both the trial's file of images and the note with their labels and confidences."""
_MOST_GALLERIES, _MOST_CLASSES, _MOST_PER_CLASS = 4, 12, 12


def pseudo_labelled(store: Store, comparisons: Sequence[Comparison]) -> list[Block]:
    """A gallery for the first finished seed of each cell that labelled open images."""
    trials = [
        (comparison, cell, row)
        for comparison in comparisons
        for cell in comparison.cells
        for row in cell.finished_rows[:1]
        if _NAME in cell.records[row.seed].notes
    ]
    shown, notes = spread(trials, _MOST_GALLERIES, "galleries")
    blocks: list[Block] = []
    for comparison, cell, row in shown:
        given, entry = cell.records[row.seed].notes[_NAME], store.get(Ref(TRIAL_KIND, row.key or ""))
        title = f"Labelled by {comparison.describe(cell)}, seed {row.seed}, on {comparison.data.dataset}"
        if not given["labels"] or entry is None or _NAME not in entry.sizes:
            blocks.append(f"“{comparison.describe(cell)}” gave no open image a label at the end of seed {row.seed}.")
            continue
        by_class = sorted(grouped(range(len(given["labels"])), given["labels"].__getitem__).items())
        rows = []
        for label, places in by_class[:_MOST_CLASSES]:
            ranked = sorted(((given["confidences"][place], place) for place in places), reverse=True)
            strip = [Thumbnail(_NAME, place, f"{sure:.2f}") for sure, place in spread(ranked, _MOST_PER_CLASS, "")[0]]
            rows.append((words.one_line(cell.data.classes[label]), [strip]))
        note = "Labels that follow the bias and not the class teach the model that bias again."
        header = "open images given this label, with the model's confidence"
        gallery = Gallery(title, entry, [header], rows, note, "pseudo-labelled.png")
        blocks.append(Folded(title, [gallery]) if any(isinstance(block, Gallery) for block in blocks) else gallery)
    return [*blocks, *notes]

"""The section on shortcuts: the cues of each data set, inputs before and after a swap, and what the finders flag."""

from orbis_ray.report.blocks import Block, Figure, Folded, Gallery
from orbis_ray.report.charts import HeatMap
from orbis_ray.report.cue_sentences import cue_name, place_name, tested
from orbis_ray.report.html.sections.finders import flagged_inputs
from orbis_ray.report.html.sections.shortlist import MOST_CHARTS
from orbis_ray.report.tables.shortcuts import cues_table, reliance_table
from orbis_ray.results import words
from orbis_ray.results.cells import grouped
from orbis_ray.results.summary import Summary
from orbis_ray.shortcuts.image_cues import GRID, GRID_COLUMNS
from orbis_ray.shortcuts.previews import KIND, Previews
from orbis_ray.store.cues import CueTest
from orbis_ray.store.entries import DamagedEntry, Ref, Store
from orbis_ray.store.plans import DataSummary

_VERSIONS = ["as it is", "cue from its own class", "cue from another class"]


def shortcuts(summary: Summary) -> list[Block]:
    """The section's blocks. There are none if no data set was tested and no row has a finder."""
    blocks: list[Block] = []
    for contest, data, test in tested(summary)[:MOST_CHARTS]:
        if not test.findings:
            continue
        name = place_name(summary, contest, data)
        details: list[Block] = [
            cues_table(f"Cues on {name}" if name else "Cues", data, test),
            *_region_map(test),
            *reliance_table(summary, contest, data, test),
            *_examples(summary.results.store, data, test),
        ]
        blocks += [Folded(f"The cues on {name}", details)] if blocks else details
    return [*blocks, *flagged_inputs(summary)]


def _region_map(test: CueTest) -> list[Block]:
    if not test.region_map:
        return []
    rows = [str(number) for number in range(GRID, 0, -1)]
    values: list[list[float | None]] = [list(row) for row in reversed(test.region_map)]
    chart = HeatMap("cue regions", "", "", "", "strength", list(GRID_COLUMNS), rows, values, limits=(0, 1))
    note = "Each cell is that part of the square which a model is given. 0 is chance, and 1 solves the task."
    return [Figure("Strength of each region by itself", [chart], [note])]


def _examples(store: Store, data: DataSummary, test: CueTest) -> list[Block]:
    if not test.examples or not (entry := store.get(Ref(KIND, test.examples))):
        return []
    previews, shown = Previews(entry), entry.meta["shown"]
    galleries: list[Block] = []
    try:
        for cue, places in grouped(range(len(shown)), lambda place: shown[place][0]).items():
            rows = []
            for place in places:
                strips = [[previews.item(len(_VERSIONS) * place + at, "", "")] for at in range(len(_VERSIONS))]
                rows.append((words.one_line(data.classes[shown[place][1]]), strips))
            note = "Both swaps disturb an input alike, so the difference between their scores is the cue's doing."
            gallery = Gallery(f"Validation inputs with {cue_name(cue)} swapped", entry, _VERSIONS, rows, note)
            galleries.append(Folded(gallery.title, [gallery]) if galleries else gallery)
    except DamagedEntry:
        return ["The stored examples are damaged. Run the sweep again to rebuild them."]
    return galleries

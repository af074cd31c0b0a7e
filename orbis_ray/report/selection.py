"""The page of `orbis-ray select`: what would be taken from the open set, without any training."""

from collections.abc import Sequence

from orbis_ray.report.blocks import Section
from orbis_ray.report.folder import ReportFolder
from orbis_ray.report.html.page import write_page
from orbis_ray.report.html.sections.left_out import left_out
from orbis_ray.report.html.sections.open_set import NamedPool, open_set
from orbis_ray.results import words
from orbis_ray.store.entries import Store
from orbis_ray.store.plans import DataSummary, PoolSummary

PAGE = "selection.html"


def write_selection_page(store: Store, folder: str, entries: Sequence[tuple[str, DataSummary, PoolSummary]]) -> str:
    """Write the page for these labelled pools, and return its location. `folder` must not hold a sweep's report."""
    chosen = [NamedPool(words.one_line(label), data, pool) for label, data, pool in entries]
    unused = left_out(store, (selection.pool.screen for selection in chosen))
    facts = list(dict.fromkeys(selection.data.dataset for selection in chosen))
    section = Section("open-set", "Open set", open_set(store, chosen) + unused.tables())
    written = ReportFolder(store, folder)
    unused.write(written)
    write_page(written, PAGE, "Selected open images", facts, [section])
    written.finish()
    return f"{folder}/{PAGE}"

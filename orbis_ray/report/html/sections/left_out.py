"""The inputs that no trial used: copies of held-out ones, and files that cannot be read."""

from collections.abc import Iterable
from typing import NamedTuple

from orbis_ray.report.blocks import Block, text_table
from orbis_ray.report.folder import ReportFolder
from orbis_ray.results.spreadsheet import csv_bytes
from orbis_ray.store.entries import Ref, Store

_MOST_LISTED = 20


class LeftOutLists(NamedTuple):
    """What the screens of some data sets and open sets found."""

    skipped: list[tuple[str, ...]]
    """Each unreadable file, and why."""
    duplicates: list[tuple[str, ...]]
    """Each copy, and the held-out input that it copies."""

    def write(self, folder: ReportFolder) -> None:
        """Write both lists in full."""
        folder.write("skipped.csv", csv_bytes(["path", "reason"], self.skipped))
        folder.write("duplicates.csv", csv_bytes(["path", "duplicate_of"], self.duplicates))

    def tables(self) -> list[Block]:
        """The start of each list that is not empty."""
        tables = {
            "duplicates.csv": text_table("Copies of held-out inputs", ["left out", "copies"], self.duplicates),
            "skipped.csv": text_table("Unreadable files", ["file", "reason"], self.skipped),
        }
        return [table.shortened(file, _MOST_LISTED) for file, table in tables.items() if table.bands[0].rows]


def left_out(store: Store, screens: Iterable[str]) -> LeftOutLists:
    """What the `screens` entries with these keys list."""
    metas = [entry.meta for key in set(screens) if (entry := store.get(Ref("screens", key)))]
    return LeftOutLists(
        *(sorted({tuple(pair) for meta in metas for pair in meta[kind]}) for kind in ("skipped", "leaked"))
    )

"""Failed rows, gathered by cause."""

from collections.abc import Sequence

from orbis_ray.report.blocks import Block, text_table
from orbis_ray.results import words
from orbis_ray.results.comparison import Comparison, dataset_prefix
from orbis_ray.results.rows import Results

_MOST_NAMED = 6


def failures(results: Results, comparisons: Sequence[Comparison]) -> list[Block]:
    """A table of each cause with the cells and seeds that it ended."""
    seeds_by_cause: dict[str, dict[str, list[str]]] = {}
    first_errors: dict[str, str] = {}
    for comparison in comparisons:
        for cell in (cell for cell in comparison.cells if cell.failed):
            label = dataset_prefix(comparison, comparisons) + comparison.describe(cell)
            for row in cell.rows:
                if error := results.error(row):
                    cause = first_errors.setdefault(words.cause(error), error)
                    seeds_by_cause.setdefault(cause, {}).setdefault(label, []).append(str(row.seed))
    rows = []
    for cause, cells in seeds_by_cause.items():
        names = [f"{label}, seed{'s' * (len(seeds) > 1)} {words.listed(seeds)}" for label, seeds in cells.items()]
        more = [f"and {len(names) - _MOST_NAMED:,} more"] if len(names) > _MOST_NAMED else []
        rows.append(("\n".join(names[:_MOST_NAMED] + more), cause))
    note = "Failed seeds are in no mean. Running the sweep again tries them again, and nothing else."
    return [text_table("", ["trials", "cause"], rows, [note]).shortened("results.csv")] if rows else []

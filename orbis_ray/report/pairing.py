"""Finding each cell's baseline from a stored plan alone, for the views that its sweep file did not ask for."""

from collections.abc import Sequence

from orbis_ray.report.cells import CellResult, grouped


def is_named(cell: CellResult, name: str, among: Sequence[CellResult]) -> bool:
    """Whether `name` is the cell's variant or, where no variant is called so, its method."""
    is_variant = any(other.planned.variant == name for other in among)
    return name == (cell.planned.variant if is_variant else cell.planned.method)


def baselines(cells: Sequence[CellResult], name: str, axes: Sequence[str]) -> dict[CellResult, CellResult]:
    """For each cell that has one, the cell of `name` with the same test set and the same value on each of `axes`.

    An axis that the baseline does not vary asks for no match. ρ does if either of the two varies it.
    """
    found = {}
    for same_test in grouped(cells, lambda cell: cell.test_set).values():
        series = grouped(same_test, lambda cell: cell.series)
        varied = {key: [axis for axis in ("rho", *axes) if _varies(own, axis)] for key, own in series.items()}
        named = [key for key, own in series.items() if is_named(own[0], name, cells)]
        for key in series.keys() - named:
            matches: dict[CellResult, list[CellResult]] = {cell: [] for cell in series[key]}
            for other in named:
                shared = varied[other] + ["rho"] * ("rho" in varied[key])
                by_values = grouped(series[other], lambda cell, on=shared: _values(cell, on))  # type: ignore[misc]
                for cell in series[key]:
                    matches[cell] += by_values.get(_values(cell, shared), [])[:1]
            found |= {cell: match for cell, each in matches.items() if (match := _closest(cell, each))}
    return found


def _varies(series: list[CellResult], axis: str) -> bool:
    used = (cell for cell in series if axis == "rho" or axis in cell.planned.settings)
    return len({repr(cell.setting(axis)) for cell in used if axis not in cell.planned.searched}) > 1


def _values(cell: CellResult, axes: list[str]) -> str:
    return repr([cell.setting(axis) for axis in axes])


def _closest(cell: CellResult, matches: list[CellResult]) -> CellResult | None:
    """Where several variants run the baseline's method, the cell's own variant is meant."""
    own = [match for match in matches if match.planned.variant == cell.planned.variant] or matches
    return own[0] if len(own) == 1 else None

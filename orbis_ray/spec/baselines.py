"""The name of a sweep's baseline. `results/pairing.py` pairs each cell with one of its cells."""

from orbis_ray.errors import suggestion
from orbis_ray.spec.cells import Sweep
from orbis_ray.spec.names import named_method


def baseline_name(sweep: Sweep) -> str | None:
    """The variant or method that is the baseline: by default `vanilla`, if the sweep has it."""
    present = {name for cell in sweep.cells for name in (cell.variant, cell.setup.method) if name}
    given = sweep.file.single.get("baseline")
    if given is None or given.value is None:
        return "vanilla" if given is None and "vanilla" in present else None
    if (name := str(given.value)) in sweep.file.variants:
        return name if name in present else None
    name = named_method(name) or ""
    if name not in present and not (name and sweep.file.overrides):  # `--set method=...` may take a baseline away
        raise given.refused(
            f"no variant or method of this sweep has that name. {suggestion(str(given.value), present)}"
        )
    return name if name in present else None

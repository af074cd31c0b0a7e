"""The name of a sweep's baseline. `results/pairing.py` pairs each cell with one of its cells."""

from orbis_ray.errors import suggestion
from orbis_ray.spec.cells import Sweep
from orbis_ray.spec.names import named_method
from orbis_ray.store.plans import FULL, NONE


def baseline_name(sweep: Sweep) -> str | None:
    """The variant or method that is the baseline: by default `vanilla`, or else an ablation's row `none`."""
    present = {name for cell in sweep.cells for name in (cell.variant, cell.setup.method) if name}
    given = sweep.file.single.get("baseline")
    if given is None:
        return _default(sweep)
    if given.value is None:
        return None
    name = str(given.value)
    if sweep.ablation and name == sweep.ablation.of:
        name = FULL
    if name in sweep.file.variants or any(cell.variant == name for cell in sweep.cells):
        return name if name in present else None
    name = named_method(name) or ""
    if name not in present and not (name and sweep.file.overrides):  # `--set method=...` may take a baseline away
        raise given.refused(
            f"no variant or method of this sweep has that name. {suggestion(str(given.value), present)}"
        )
    return name if name in present else None


def _default(sweep: Sweep) -> str | None:
    variants = {cell.variant for cell in sweep.cells}
    if "vanilla" in variants:
        return "vanilla"
    methods = {cell.setup.method for cell in sweep.cells if cell.components is None}
    if sweep.ablation and NONE in variants:
        return NONE
    return "vanilla" if "vanilla" in methods else None

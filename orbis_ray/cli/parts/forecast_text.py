"""A plan in words: what `--dry-run` prints, and the causes of failed rows."""

from collections import Counter
from collections.abc import Iterator

from orbis_ray.execution.hardware import hardware_used
from orbis_ray.planning.forecast import Forecast
from orbis_ray.results.cells import grouped
from orbis_ray.results.words import cause, counted, data_name
from orbis_ray.spec.cells import Sweep
from orbis_ray.store.plans import Plan

_MOST_CELLS = 40
_MOST_REASONS = 3
_LEAST_SHOWN_MEMORY = 2**28
_STAGE_NAMES = {
    "labels": "labels",
    "packs": "packed inputs",
    "weights": "weights",
    "simclr": "SimCLR",
    "fingerprints": "fingerprints",
    "embeddings": "embeddings",
    "screens": "duplicate checks",
    "indexes": "open files read",
    "chosen": "checkpoints",
    "scored": "scoring",
    "paused": "trial starts",
}


def hardware_line(sweep: Sweep) -> str:
    """The device and precision that the sweep's keys hold."""
    return "Device: " + "; ".join(f"{hardware.device}, in {hardware.precision}" for hardware in hardware_used(sweep))


def forecast_lines(forecast: Forecast) -> Iterator[str]:
    plan, counts, trials = forecast.plan, forecast.counts, forecast.stages["trials"]
    bound = "at most " if trials.pending else ""
    yield f"{plan.name}: {len(plan.cells):,} cells, {counts.rows:,} rows, {bound}{counts.trials:,} distinct trials"
    yield from ("", "Cells", *_cells(forecast), "", "Data", *_data(plan), "", "Stages")
    for kind, stage in forecast.stages.items():
        facts = [f"{stage.stored:,} stored", f"{stage.to_run:,} to run"]
        facts += [f"{stage.pending:,} pending"] * bool(stage.pending)
        facts += [f"{'at most ' * bool(stage.pending)}{stage.steps:,} steps"] * bool(stage.steps)
        reasons = [f"{reason} ({number:,})" for reason, number in stage.reasons.most_common(_MOST_REASONS)]
        yield f"  {_STAGE_NAMES.get(kind, kind):<17}{', '.join(facts)}{': ' * bool(reasons)}{', '.join(reasons)}"
    if trials.pending:
        yield "  A pending trial's key needs an earlier output, such as the selected images or a search's winner."
    if forecast.downloads:
        yield from ("", "Downloads", f"  Not stored yet: {', '.join(forecast.downloads)}.")
        yield "  `--prepare` fetches them now, for a run without a network."
    if further := forecast.further:
        yield from ("", "Seeds")
        yield f"  If the next look settles every contrast, the work is the above: {bound}{counts.left:,} trials to run."
        yield (
            f"  The most is {counts.left + further.trials:,} trials and {trials.steps + further.steps:,} steps, "
            f"if every row goes to the cap of {plan.seed_cap} seeds."
        )
    if forecast.memory and (memory := forecast.memory[1]).plain >= _LEAST_SHOWN_MEMORY:
        yield from ("", "Memory", f"  About {memory.plain / 2**30:.1f} GiB at most, for {forecast.memory[0]}.")
        yield f"  If that is not free, it recomputes activations and needs about {memory.least / 2**30:.1f} GiB."
    yield from failure_lines(plan, "would fail")


def _cells(forecast: Forecast) -> Iterator[str]:
    states = [Counter[str]() for _ in forecast.labels[:_MOST_CELLS]]
    for row in forecast.plan.rows:
        if row.cell < _MOST_CELLS:
            state = "failing" if row.error else "stored" if row.reused else "to run" if row.key else "pending"
            states[row.cell][state] += 1
    width = max(map(len, forecast.labels[:_MOST_CELLS]))
    for label, tally in zip(forecast.labels, states, strict=False):
        yield f"  {label:<{width}}  {', '.join(f'{number} {name}' for name, number in tally.items())}"
    if len(forecast.labels) > _MOST_CELLS:
        yield f"  and {len(forecast.labels) - _MOST_CELLS:,} more"


def _data(plan: Plan) -> Iterator[str]:
    rules: dict[int, dict[str, None]] = {}
    for cell in plan.cells:
        rules.setdefault(cell.data, {})[cell.select] = None
    for place, data in enumerate(plan.data[:_MOST_CELLS]):
        conflicting = {split: f" ({number:,} conflicting)" for split, number in data.conflicting.items()}
        sizes = ", ".join(f"{number:,} {split}{conflicting.get(split, '')}" for split, number in data.counts.items())
        yield f"  {data_name(data)}: {len(data.classes):,} classes; {sizes}"
        yield f"    headline: test_{data.headline}; checkpoint rule: {', '.join(rules[place])}"
        if data.missing_metrics:
            yield f"    this data cannot give: {', '.join(data.missing_metrics)}"
        yield from (f"    {note}" for note in data.notes)


def failure_lines(plan: Plan, verb: str) -> Iterator[str]:
    causes = sorted(grouped([row.error for row in plan.rows if row.error], cause).values(), key=len, reverse=True)
    for errors in causes[: 2 * _MOST_REASONS]:
        yield f"\n{counted(len(errors), 'row')} {verb}: {errors[0]}"
    if others := causes[2 * _MOST_REASONS :]:
        yield f"\nAnd {counted(len(others), 'more cause')}."

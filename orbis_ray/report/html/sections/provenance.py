"""What a sweep ran on and cost: compute, machines, data and settings."""

from orbis_ray.report.blocks import MOST_ROWS, Band, Block, Folded, Row, Table, Value, text_table
from orbis_ray.report.notes import environments
from orbis_ray.results import words
from orbis_ray.results.cells import grouped
from orbis_ray.results.rows import Results
from orbis_ray.store.plans import Plan
from orbis_ray.store.records import Record


def compute(results: Results) -> list[Block]:
    """The training done now, the training that the store saved, and the machines."""
    trained: list[Record] = []
    reused: list[Record] = []
    shared: list[Record] = []
    seen = set()
    for row in results.plan.rows:
        if record := results.record(row):
            (shared if row.key in seen else reused if row.reused else trained).append(record)
            seen.add(row.key)
    if not seen:
        return []
    kinds = {
        "Trained now": trained,
        "Saved: found in the store": reused,
        "Saved: the same trial as another row": shared,
    }
    rows = []
    for kind, records in kinds.items():
        steps, seconds = sum(record.steps for record in records), sum(record.seconds for record in records)
        rows.append(Row((kind,), [Value(f"{len(records):,}"), Value(f"{steps:,}"), Value(words.duration(seconds))]))
    notes = ["Training time is summed over workers, and leaves out encoders, embedding and search trials."]
    if results.plan.finished:
        notes.append(f"The whole invocation took {words.duration(results.plan.wall_seconds)}.")
    facts = [(name, words.listed(values)) for name, values in environments(trained + reused).items()]
    return [
        Table("", [""], ["rows", "steps", "training time"], [Band("", rows)], notes),
        Folded("Machines and libraries", [text_table("", ["part", "value"], facts)]),
    ]


def data_and_settings(plan: Plan) -> list[Block]:
    """The size of each split, the data sets' own notes, and every setting in use."""
    splits = list(dict.fromkeys(split for data in plan.data for split in data.counts))
    rows = []
    for data in plan.data:
        sizes = {split: f"{count:,}" for split, count in data.counts.items()}
        sizes |= {split: f"{sizes[split]} ({count:,})" for split, count in data.conflicting.items() if split in sizes}
        values = [f"{len(data.classes):,}", *(sizes.get(split, words.NOTHING) for split in splits)]
        rows.append(Row((words.data_name(data),), [Value(text) for text in values]))
    legend = ["Inputs in each split, with the conflicting ones in brackets."] * any(d.conflicting for d in plan.data)
    rows = list({repr(row): row for row in rows}.values())
    table = Table("", ["data"], ["classes", *splits], [Band("", rows)], legend)
    blocks: list[Block] = [table.shortened("the stored plan")]
    remarks = [
        (note, data)
        for data in plan.data
        for note in data.notes
        + [f"This data cannot give {', '.join(data.missing_metrics)}."] * bool(data.missing_metrics)
    ]
    for note, same in list(grouped(remarks, lambda remark: remark[0]).items())[:MOST_ROWS]:
        names = list(dict.fromkeys(words.data_name(data) for _, data in same))
        blocks.append(note if len(same) == len(plan.data) else f"{words.listed(names)}: {note}")
    return [*blocks, Folded("Every setting", [_settings(plan)])]


def _settings(plan: Plan) -> Table:
    values: dict[str, dict[str, object]] = {}
    for cell in plan.cells:
        for name, value in cell.settings.items():
            values.setdefault(name, {})[repr(value)] = value
    rows = [
        (name, words.listed([words.setting_value(name, value) for value in values[name].values()]))
        for name in sorted(values)
    ]
    return text_table("", ["setting", "values in use"], rows)

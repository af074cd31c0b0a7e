"""Tables as Markdown, padded so that the file also reads well as text."""

import re
from collections.abc import Sequence

from orbis_ray.report.blocks import Table, Value
from orbis_ray.results.words import one_line

# An underscore inside a word and a bracket that starts no link are already plain, and stay readable.
_MARKUP = re.compile(r"[\\`*<>|&~#$]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[]")


def escape(text: str) -> str:
    """The text on one line, with nothing in it that Markdown would act on."""
    return _MARKUP.sub(r"\\\g<0>", one_line(text))


def markdown(name: str, tables: list[Table], findings: Sequence[str] = ()) -> str:
    """A document titled `name`, which lists the findings above the tables."""
    blocks = [f"# {escape(name)}", "\n".join(f"- {escape(sentence)}" for sentence in findings)]
    for table in tables:
        blocks.append(f"## {escape(table.title)}")
        for heading, rows in table.bands:
            blocks += [f"### {escape(heading)}"] if heading else []
            headers = list(map(escape, table.label_headers + table.flat_headers))
            lines = [[*map(escape, row.labels), *map(_value, row.values)] for row in rows]
            blocks.append(_grid([headers, *lines], len(table.label_headers)))
        blocks.append("\n".join(f"- {escape(note)}" for note in table.notes))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _value(value: Value) -> str:
    text = f"**{escape(value.text)}**" if value.bold else escape(value.text)
    return text + value.suffix


def _grid(lines: list[list[str]], labels: int) -> str:
    """The first `labels` columns are set to the left, and the others to the right."""
    columns = []
    for place, texts in enumerate(zip(*lines, strict=True)):
        width, pad = max(3, *map(len, texts)), str.ljust if place < labels else str.rjust
        columns.append([pad(texts[0], width), pad(":", width, "-"), *(pad(text, width) for text in texts[1:])])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))

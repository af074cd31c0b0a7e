"""Tables as LaTeX floats in plain ASCII, which any engine and font encoding compiles."""

import re
import textwrap
import unicodedata
from functools import cache

from orbis_ray.report.blocks import Table, Value
from orbis_ray.results.words import one_line

_LINES_PER_PAGE = {"small": 38, "scriptsize": 52}
"""By font size, with room left for a caption."""
_ABOVE_A_CHECK = 10
_PREAMBLE = r"""% \input this file. It looks best with \usepackage{booktabs,graphicx}, and compiles without them.
\providecommand{\toprule}{\hline}\providecommand{\midrule}{\hline}\providecommand{\bottomrule}{\hline}
\providecommand{\resizebox}[3]{#3}\ifdefined\cmidrule\else\def\cmidrule(#1){\cline}\fi
"""
_CHECK_MARK = "\\providecommand{\\checkmark}{\\ensuremath{\\surd}}% amssymb has a better one.\n"
_GREEK_NAMES = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu mu nu xi pi rho sigma tau upsilon phi chi "
    "psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_GREEK = dict(zip("αβγδεζηθικλμµνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK_NAMES.split(), strict=True))
_OPERATORS = {"±": "pm", "×": "times", "·": "cdot", "≤": "leq", "≥": "geq", "≈": "approx", "→": "to", "∞": "infty"}
_MARKS = {"†": "dagger", "‡": "ddagger", "§": "S", "¶": "P"}
_LETTERS = {"ß": "ss", "ø": "o", "Ø": "O", "æ": "ae", "Æ": "AE", "œ": "oe", "ł": "l", "Ł": "L", "ı": "i"}
_CHARACTERS = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"$\\{name}$" for character, name in (_GREEK | _OPERATORS | _MARKS).items()},
    **{character: f"\\{name}{{}}" for character, name in _LETTERS.items()},
    **{"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", '"': "''", "`": r"\`{}", "−": "$-$", "–": "--", "—": "---"},
    **{"‘": "`", "’": "'", "“": "``", "”": "''", "✓": r"\checkmark{}"},
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)


def escape(text: str) -> str:
    """The text in ASCII, with nothing in it that LaTeX would act on."""
    return "".join(map(_character, unicodedata.normalize("NFC", one_line(text))))


@cache
def _character(character: str) -> str:
    """One character in LaTeX. One that pdflatex has no glyph for would stop it, and is written as its code point."""
    if character.isascii() or character in _CHARACTERS:
        return _CHARACTERS.get(character, character)
    parts = unicodedata.normalize("NFKD", character)
    if len(parts) == 2 and parts[0].isascii() and parts[1] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1]]}{{{parts[0]}}}"
    return escape(parts) if parts.isascii() else f"(U+{ord(character):04X})"


def latex(tables: list[Table], name: str = "results") -> str:
    """A file of floats, labelled `tab:<name>`, `tab:<name>-2` and so on unless they have endings of their own."""
    label = "tab:" + re.sub(r"[^A-Za-z0-9]+", "-", name)
    labels = (label + f"-{table.label or place + 1}" * bool(place) for place, table in enumerate(tables))
    floats = "".join(map(_floats, tables, labels))
    return _PREAMBLE + (_CHECK_MARK if r"\checkmark" in floats else "") + floats


def _floats(table: Table, label: str) -> str:
    """One float, in smaller type if that keeps the table on one page, and otherwise one float to a page."""
    length = sum(1 + bool(heading) + len(rows) for heading, rows in table.bands)
    size = next((size for size, most in _LINES_PER_PAGE.items() if length <= most), "small")
    columns = len(table.label_headers) + len(table.value_headers)
    pages: list[list[str]] = [[]]
    for heading, rows in table.bands:
        for place, row in enumerate(rows):
            if len(pages[-1]) >= _LINES_PER_PAGE[size]:
                pages.append([])
            if place == 0 or not pages[-1]:
                pages[-1].append(r"\midrule")
                pages[-1] += [rf"\multicolumn{{{columns}}}{{l}}{{\emph{{{escape(heading)}}}}} \\"] if heading else []
            pages[-1].append(_line([*map(escape, row.labels), *map(_value, row.values)]))
    captions = [" ".join([f"{table.title}.", *table.notes]), *[f"{table.title}, continued."] * (len(pages) - 1)]
    labels = [rf"\label{{{label}}}", *[""] * (len(pages) - 1)]
    return "\\clearpage\n".join(_float(table, size, *page) for page in zip(captions, labels, pages, strict=True))


def _float(table: Table, size: str, caption: str, label: str, body: list[str]) -> str:
    alignment = ("c" if table.has_checks else "l") * len(table.label_headers) + "r" * len(table.value_headers)
    lines = [
        r"\begin{table}[htbp]",
        rf"\caption{{{escape(caption)}}}{label}",
        rf"\centering\{size}\medskip",
        rf"\sbox0{{\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        *_spanning(table),
        _line([*map(_stacked if table.has_checks else escape, table.label_headers), *map(escape, table.value_headers)]),
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\ifdim\wd0>\linewidth\resizebox{\linewidth}{!}{\usebox0}\else\usebox0\fi",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _stacked(header: str) -> str:
    """The header of a column of check marks on several lines, so that the column stays narrow."""
    lines = textwrap.wrap(header, _ABOVE_A_CHECK, break_long_words=False)
    return (
        r"\shortstack{" + r"\\".join(rf"\strut {escape(line)}" for line in lines) + "}"
        if len(lines) > 1
        else escape(header)
    )


def _spanning(table: Table) -> list[str]:
    """The line of headers that span several columns, and the rules under them."""
    headers, rules, start = [""] * len(table.label_headers), "", len(table.label_headers) + 1
    for text, columns in table.spanning_headers:
        headers.append(rf"\multicolumn{{{columns}}}{{c}}{{{escape(text)}}}")
        rules += rf"\cmidrule(lr){{{start}-{start + columns - 1}}}"
        start += columns
    return [_line(headers), rules] if rules else []


def _value(value: Value) -> str:
    text = rf"{{\bfseries\boldmath {escape(value.text)}}}" if value.bold else escape(value.text)
    return f"{text} {escape(value.marks)}" if value.marks else text


def _line(texts: list[str]) -> str:
    line = " & ".join(texts)
    # The command that ends the line before would take these for its own arguments.
    return ("{}" if line.lstrip().startswith(("[", "*")) else "") + line + r" \\"

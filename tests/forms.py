"""One CSV as people, Windows and spreadsheets save it. Each function takes clean text and returns text."""

import re


def _cells(change):
    return lambda text: "".join(",".join(map(change, line.split(","))) + "\n" for line in text.splitlines())


def _header(change):
    return lambda text: change(text.partition("\n")[0]) + "\n" + text.partition("\n")[2]


def _rows_reversed(text):
    header, *rows = text.splitlines()
    return "\n".join([header, *reversed(rows)])


TEXT_FORMS = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last newline": str.rstrip,
    "empty lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "trailing spaces": lambda text: text.replace("\n", " \t\n"),
    "title": lambda text: "My images, spring term\n\n" + text,
    "comments": lambda text: f"# first try\n{text}# the end\n",
}
CSV_FORMS = TEXT_FORMS | {
    "semicolons": lambda text: text.replace(",", ";"),
    "sep line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces as separators": lambda text: text.replace(",", "  "),
    "bars": lambda text: text.replace(",", "|"),
    "header in capitals": _header(str.upper),
    "spaces": _cells(lambda cell: f" {cell} "),
    "no-break spaces": _cells(lambda cell: f"{cell}\xa0"),
    "quotes": _cells(lambda cell: f'"{cell}"'),
    "spaces before quotes": _cells(lambda cell: f' "{cell}"'),
    "rows of commas": lambda text: text.replace("\n", "\n,,,\n"),
    "title of names": lambda text: "Image labels by split\n" + text,
    "title in cells": lambda text: "Labels,,,\n,,,\n" + text,
    "empty columns": lambda text: text.replace("\n", ",,\n"),
    "index column": lambda text: "".join(f"{n or ''},{line}\n" for n, line in enumerate(text.splitlines())),
    "columns reversed": lambda text: "".join(",".join(line.split(",")[::-1]) + "\n" for line in text.splitlines()),
    "rows reversed": _rows_reversed,
    "repeated header": lambda text: text + text.partition("\n")[0],
    "notes on two lines": lambda text: text.replace("\n", ',"one,\ntwo"\n').replace('"one,\ntwo"', "notes", 1),
    "decimals": _cells(lambda cell: re.sub(r"^-?\d$", r"\g<0>.0", cell)),
    "exponents": _cells(lambda cell: re.sub(r"^-?\d$", r"\g<0>.000e+00", cell)),
    "backslashes": lambda text: text.replace("/", "\\"),
}


def rewrite(path, text):
    path.write_bytes(text.encode())
    return path

"""Reading what a report wrote."""

import csv
import html
import re
from pathlib import Path

from orbis_ray.report.outputs import write_outputs
from orbis_ray.results.rows import load_results


def report(store, plan):
    return Path(write_outputs(load_results(store, plan)), "report.html")


def text_of(page, anchor):
    section = re.search(rf'<section id="{anchor}">.*?</section>', Path(page).read_text(), re.DOTALL).group()
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", section)).split())


def csv_rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))

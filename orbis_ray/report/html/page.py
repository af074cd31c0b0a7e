"""Writing sections as one self-contained HTML page, with its charts as PDF files and its galleries as PNG files."""

import re
from collections.abc import Sequence

import jinja2

from orbis_ray.report.blocks import Figure, Gallery, Section, unfolded
from orbis_ray.report.charts import COLOURS, Chart
from orbis_ray.report.folder import ReportFolder
from orbis_ray.report.html.pictures import Pictures
from orbis_ray.store.entries import DamagedEntry

_LONGEST_STEM = 80


def write_page(folder: ReportFolder, name: str, title: str, facts: Sequence[str], sections: Sequence[Section]) -> None:
    """Write the page as the file `name`, with `facts` under its title, and its plots and contact sheets beside it."""
    pictures = Pictures(folder)
    sections = [section for section in sections if section.blocks]
    blocks = unfolded([block for section in sections for block in section.blocks])
    pdfs = _pdf_names([chart for block in blocks if isinstance(block, Figure) for chart in block.charts])
    for file, chart in pdfs.items():
        folder.write(file, pictures.pdf(chart))
    thumbnails = {}
    for gallery in (block for block in blocks if isinstance(block, Gallery)):
        try:
            thumbnails[gallery] = pictures.data_uris(gallery) if gallery.thumbnails else {}
            if gallery.sheet and gallery.thumbnails and gallery.sheet not in folder.written:
                folder.write(gallery.sheet, pictures.contact_sheet(gallery))
        except DamagedEntry:
            continue  # the page says so, and the next sweep rebuilds the entry
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("orbis_ray.report.html"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    page = environment.get_template("page.html.j2").render(
        title=title,
        facts=facts,
        sections=sections,
        colours=COLOURS,
        svg=pictures.svg,
        pdf_names={chart: folder.own_name(file) for file, chart in pdfs.items()},
        thumbnails=thumbnails,
    )
    folder.write(name, page.encode(errors="backslashreplace"))
    pictures.save()


def _pdf_names(charts: list[Chart]) -> dict[str, Chart]:
    named: dict[str, Chart] = {}
    for chart in charts:
        spelt = chart.name.lower().replace("ρ", "rho").replace("τ", "tau").replace("λ", "lambda")
        stem = "-".join(re.findall(r"[a-z0-9]+", spelt))[:_LONGEST_STEM]
        file = f"plot-{stem}.pdf"
        named[f"plot-{stem}--{len(named)}.pdf" if file in named else file] = chart
    return named

"""A page's charts and galleries, each made once and then found again by a digest of its data and of this code."""

import base64
import contextlib
import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from orbis_ray.report.blocks import Gallery
from orbis_ray.report.charts import Chart
from orbis_ray.report.folder import ReportFolder
from orbis_ray.store import files
from orbis_ray.store.hashing import content_digest, value_digest


class Pictures:
    """The drawings of one page. One file for each folder holds what its latest page used, so nothing piles up."""

    def __init__(self, folder: ReportFolder) -> None:
        self._location = f"{folder.notes}.json"
        self._stored: dict[str, Any] = {}
        self._used: dict[str, Any] = {}
        with contextlib.suppress(FileNotFoundError, ValueError):
            check, _, content = files.read(self._location).partition(b"\n")
            self._stored = json.loads(content) if check.decode() == content_digest(content).hex() else {}

    def svg(self, chart: Chart) -> str:
        """The chart as an element of the page."""
        return self._chart(chart)[0]

    def pdf(self, chart: Chart) -> bytes:
        """The chart as a file for a paper."""
        return base64.b64decode(self._chart(chart)[1])

    def data_uris(self, gallery: Gallery) -> dict[str, str]:
        """The gallery's pictures, each under `<file>/<position>`."""

        def make() -> dict[str, str]:
            from orbis_ray.report.html.thumbnails import data_uris

            return data_uris(gallery)

        return self._get(["thumbnails", gallery.entry.digests, gallery.thumbnails], make)

    def contact_sheet(self, gallery: Gallery) -> bytes:
        """The gallery as a PNG file."""

        def make() -> str:
            from orbis_ray.report.html.thumbnails import contact_sheet

            return base64.b64encode(contact_sheet(gallery)).decode()

        return base64.b64decode(self._get(["sheet", gallery.entry.digests, gallery.title, gallery.rows], make))

    def save(self) -> None:
        """Keep what was used for the next page."""
        if self._used.keys() != self._stored.keys():
            content = json.dumps(self._used).encode()
            files.write(self._location, content_digest(content).hex().encode() + b"\n" + content)

    def _chart(self, chart: Chart) -> list[str]:
        def make() -> list[str]:
            from orbis_ray.report.html.drawing import draw

            svg, pdf = draw(chart)
            return [svg, base64.b64encode(pdf).decode()]

        return self._get(repr(chart), make)

    def _get(self, description: Any, make: Callable[[], Any]) -> Any:
        key = value_digest([description, _code_digest()])
        if key not in self._used:
            self._used[key] = self._stored[key] if key in self._stored else make()
        return self._used[key]


@cache
def _code_digest() -> str:
    sources = (Path(__file__).parent / f"{module}.py" for module in ("../charts", "drawing", "thumbnails", "pictures"))
    return content_digest(b"".join(source.read_bytes() for source in sources)).hex()

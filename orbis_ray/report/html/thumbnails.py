"""A gallery's images, as data URIs for a page and as one labelled PNG."""

import base64
import io
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from orbis_ray.lazy import package_folder
from orbis_ray.report.blocks import Gallery, Thumbnail

_SIDE, _GAP, _CAPTION, _MARGIN, _NAMES = 72, 4, 18, 16, 120
_INK, _QUIET = "#1f2329", "#5b6370"


def data_uris(gallery: Gallery) -> dict[str, str]:
    """The gallery's pictures, each under `<file>/<position>`."""
    return {
        f"{file}/{position}": f"data:image/jpeg;base64,{base64.b64encode(_encoded(image, 'JPEG', quality=85)).decode()}"
        for (file, position), image in _images(gallery).items()
    }


def contact_sheet(gallery: Gallery) -> bytes:
    """A gallery of pictures as one PNG file."""
    images, font, step = _images(gallery), _font(12), _SIDE + _GAP
    starts = [_MARGIN + _NAMES]
    for place, header in enumerate(gallery.headers):
        longest = max(len(strips[place]) for _, strips in gallery.rows)
        starts.append(starts[-1] + max(step * longest, int(font.getlength(header))) + _MARGIN)
    top, title_font = _MARGIN + 3 * _CAPTION, _font(15)
    width = max(starts[-1], 2 * _MARGIN + int(title_font.getlength(gallery.title)))
    sheet = Image.new("RGB", (width, top + len(gallery.rows) * (step + _CAPTION) + _MARGIN), "white")
    pen = ImageDraw.Draw(sheet)
    pen.text((_MARGIN, _MARGIN), gallery.title, _INK, title_font)
    for start, header in zip(starts, gallery.headers, strict=False):
        pen.text((start, top - _CAPTION), header, _QUIET, font)
    for number, (name, strips) in enumerate(gallery.rows):
        y = top + number * (step + _CAPTION)
        pen.text((_MARGIN, y + _SIDE // 2), name if len(name) <= 16 else f"{name[:15]}…", _INK, font, anchor="lm")
        for start, strip in zip(starts, strips, strict=False):
            for place, item in enumerate(item for item in strip if isinstance(item, Thumbnail)):
                sheet.paste(images[item.file, item.position], (start + place * step, y))
                pen.text((start + place * step + _SIDE // 2, y + _SIDE + 2), item.caption, _QUIET, font, anchor="ma")
    return _encoded(sheet, "PNG", compress_level=3)


def _images(gallery: Gallery) -> dict[tuple[str, int], Image.Image]:
    arrays = {file: gallery.entry.array(file) for file in {thumbnail.file for thumbnail in gallery.thumbnails}}
    return {
        (file, position): Image.fromarray(arrays[file][position].transpose(1, 2, 0)).resize((_SIDE, _SIDE))
        for file, position, *_ in gallery.thumbnails
    }


def _encoded(image: Image.Image, kind: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def _font(size: int) -> ImageFont.FreeTypeFont:
    """matplotlib's, found without importing it. Pillow's own has no Greek letters."""
    return ImageFont.truetype(package_folder("matplotlib") / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)

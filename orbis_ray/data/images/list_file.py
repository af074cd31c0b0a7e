"""A text file that lists images: a path on each line, or a table with a column of paths."""

import re

from orbis_ray.data.images.listing import IMAGE_SUFFIXES, is_image
from orbis_ray.data.tables.grid import Wanted
from orbis_ray.data.tables.separated import SEPARATORS
from orbis_ray.data.tables.sheet_files import is_separated_text, read_sheet
from orbis_ray.data.text import listed_locations, read_lines
from orbis_ray.errors import InputError
from orbis_ray.store import files

_PATH_COLUMNS = ("path", "filename", "file_name", "filepath", "file_path", "image_path", "img_filename")
_DELIMITERS = SEPARATORS.strip(" ")
_SUFFIX = "|".join(map(re.escape, IMAGE_SUFFIXES))
_PATH = re.compile(rf"""(["'])(.+?)\1|(.+?(?:{_SUFFIX}))(?=[\s{_DELIMITERS}]|$)""", re.IGNORECASE)
_PATH_HEADER = re.compile(
    rf'(^|[{_DELIMITERS}])[ "]*({"|".join(_PATH_COLUMNS)})[ "]*($|[{_DELIMITERS}])', re.IGNORECASE
)
_LINES_ABOVE_PATHS = 100


def read_list(source: str) -> list[str]:
    """The distinct locations, sorted. Whatever follows a path on its line, such as a label, is ignored."""
    if is_image(source):
        raise InputError(f"{source} is one image. Name its folder, or a text file that lists images.")
    text = read_lines(source) if is_separated_text(source) else ()
    lines = [
        line for line in map(str.strip, text) if line.strip(SEPARATORS + '"') and not line.startswith(("#", "```"))
    ]
    # A title or a header is whatever comes before the first image's name.
    above = next((n for n, line in enumerate(lines[:_LINES_ABOVE_PATHS]) if re.search(_SUFFIX, line.lower())), 0)
    if not is_separated_text(source) or any(_PATH_HEADER.search(line) for line in lines[: above or 1]):
        sheet = read_sheet(source, Wanted(_PATH_COLUMNS))
        paths = sheet.filled(next((name for name in _PATH_COLUMNS if name in sheet), "path"))
    else:
        paths = [(found[2] or found[3]).strip() if (found := _PATH.match(line)) else line for line in lines]
        paths[:above] = [path for path in paths[:above] if _names_a_file(path, source)]
    return sorted(set(listed_locations(paths, source, _start(source))))


def _names_a_file(line: str, source: str) -> bool:
    """An image need not have an extension, so a line that looks like a title may be one."""
    return "://" not in line and files.stats(listed_locations([line], source, _start(source)))[0].size != files.ABSENT


def _start(source: str) -> str:
    """The list's own folder, except that WebVision keeps its lists apart from its images."""
    if webvision := re.fullmatch(r"(.*)/info/(train|val|test)_filelist\w*\.txt", source):
        return webvision[1] if webvision[2] == "train" else f"{webvision[1]}/{webvision[2]}_images_256"
    return files.parent(source)

"""Reading the files that describe a data set, with a message for each way that they go wrong."""

import gzip
import io
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence

from orbis_ray.data.images.decode import is_web_page
from orbis_ray.errors import InputError
from orbis_ray.store import files

_ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".xz", ".bz2", ".7z", ".rar")
_OTHER_WORKBOOKS = (".xls", ".ods", ".numbers")


def read_bytes(location: str) -> bytes:
    """A file's content, unless it is what a failed download leaves."""
    try:
        content = files.read(location)
    except FileNotFoundError:
        raise InputError(f"there is no file {location}") from None
    except OSError as error:
        raise InputError(f"cannot read {location}: {error}") from None
    if is_web_page(content):
        raise InputError(f"{location} is a page of HTML, which a failed download often leaves. Download it again.")
    if content.startswith(b"version https://git-lfs"):
        raise InputError(f"{location} is a Git LFS pointer, not the data. Fetch the data with `git lfs pull`.")
    return content


def read_text(location: str) -> str:
    """A file in UTF-8, in Windows-1252, or in any Unicode encoding that a byte-order mark names. It may be gzipped."""
    from bs4.dammit import UnicodeDammit

    if location.lower().removesuffix(".gz").endswith(_ARCHIVES):
        raise InputError(f"{location} is an archive. Unpack it first.")
    if location.lower().endswith(_OTHER_WORKBOOKS):
        raise InputError(f"{location} is a workbook of a kind that cannot be read. Save it as .xlsx or as CSV.")
    content = read_bytes(location)
    if location.lower().endswith(".gz"):
        try:
            content = gzip.decompress(content)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{location} is not a whole gzip file ({error})") from None
    decoded = UnicodeDammit(content or b"\n", user_encodings=["utf-8", "windows-1252"])
    if "\0" in (text := decoded.unicode_markup or "") or decoded.contains_replacement_characters:
        raise InputError(f"{location} is not text: it holds bytes that are no characters. Save the file as UTF-8.")
    return text


def read_lines(location: str) -> Iterator[str]:
    """The lines of a text file, whatever their endings."""
    content = read_text(location).encode()
    return io.TextIOWrapper(io.BytesIO(content), "utf-8")  # a StringIO would take four bytes a character


def why_not_a_file(location: str, label: str) -> str:
    """The cause, for a message, that `location` is no file. `label` is how the message names it."""
    if files.is_folder(location):
        return f"{label} is a folder"
    return f"there is no file {label}{files.near_miss(location)}"


def why_not_a_folder(location: str) -> str:
    """The cause, for a message, that `location` is no folder."""
    if not files.stat(location):
        return f"there is no folder {location}{files.near_miss(location)}"
    return (
        f"{location} is an archive, to be unpacked first" if location.endswith(_ARCHIVES) else f"{location} is a file"
    )


def contents(folder: str) -> str:
    """What a folder holds, for a message."""
    return f"{folder} holds {some_of(files.children(folder), 8) or 'nothing'}"


def some_of(words: Sequence[str], most: int = 12, between: str = ", ") -> str:
    """The first words of a list that may be too long to read, and how many more there are."""
    more = f" and {len(words) - most:,} more" if len(words) > most else ""
    return between.join(words[:most]) + more


def listed_locations(paths: Iterable[str], source: str, folder: str | None = None) -> list[str]:
    """The files that `source` names, with either kind of slash, starting from its own folder or from `folder`."""
    start, locations = folder or files.parent(source), []
    for path in paths:
        if path.startswith(("http://", "https://")):
            raise InputError(f"{source} lists web addresses. Download the images, and list their files.")
        path = path.replace("\\", "/")
        locations.append(files.absolute(os.path.expanduser(path) if path.startswith("~/") else path, start))
    return locations

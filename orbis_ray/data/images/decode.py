"""The one decoder: training, embedding and duplicate detection all see the same picture."""

import contextlib
import io
import re
import struct
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from PIL import Image, ImageFile, ImageOps, PngImagePlugin

MAX_PIXELS = 120_000_000
FULL_DETAIL = 512
"""A large JPEG is decoded at a reduced scale, but never below this side or the side asked for."""

# Naming the formats keeps Pillow from handing a mislabelled file to an external program, as it would an EPS.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF", "JPEG2000")
Image.MAX_IMAGE_PIXELS = None  # `decode` applies the project's own limit, with its own message
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY  # editors write megabytes of history into one chunk

_SIGNATURES = {
    "JPEG": (b"\xff\xd8\xff",),
    "PNG": (b"\x89PNG",),
    "TIFF": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
}
_END_OF_JPEG = b"\xff\xd9"
_DEEP_VALUES = "deep\0values"  # no text chunk of a PNG can have this name
"""The key, in a decoded picture's `info`, of the float32 values of a file with more than 8 bits a channel."""


class UnreadableImage(Exception):
    """A file gives no picture. The message says why."""


@dataclass(frozen=True)
class Geometry:
    """How a picture becomes a square of `size` pixels."""

    size: int
    fit: Literal["squash", "crop"] = "squash"
    centre: float = 1.0
    black: float = 0.0
    white: float | None = None
    """The values that become 0 and 255 in a file with more than 8 bits a channel. None leaves each its own range."""

    def scaled_for(self, training_levels: np.ndarray) -> "Geometry":
        """This geometry with one scale for a data set, from the [N, 3] `levels` of its training images.

        A `white` that is already set stays. Data with no deep image gets this geometry back, so its keys do not change.
        """
        deep = training_levels[~np.isnan(training_levels[:, 0])]
        if not len(deep):
            return self
        black, white = _black_and_white(deep)
        return replace(self, black=black, white=white if self.white is None else self.white)

    def apply(self, image: Image.Image) -> np.ndarray:
        """uint8 [3, size, size]."""
        return np.asarray(self.fitted(image)).transpose(2, 0, 1)

    def fitted(self, image: Image.Image) -> Image.Image:
        """The square as a picture."""
        if self.white is not None and _DEEP_VALUES in image.info:
            image = _in_eight_bits(image.info[_DEEP_VALUES], self.black, self.white)
        width, height = image.size
        across, down = (min(width, height),) * 2 if self.fit == "crop" else (width, height)
        left, top = (width - across * self.centre) / 2, (height - down * self.centre) / 2
        if (box := (left, top, width - left, height - top)) == (0, 0, self.size, self.size):
            return image
        return image.resize((self.size, self.size), Image.Resampling.BILINEAR, box)


def decode(content: bytes, side: int = 0, detail: int = FULL_DETAIL) -> Image.Image:
    """An upright 8-bit RGB picture, whatever the file's format, mode, depth and EXIF rotation.

    A deeper file is shown in its own range, and keeps its values for `Geometry.apply` to put on the data set's scale.
    """
    least = max(side, detail)
    try:
        try:
            return _decoded(content, least)
        except OSError:
            if not content.startswith(_SIGNATURES["JPEG"]):
                raise
            # A JPEG that lacks only its end marker has all its pixels: bytes put before the marker change none.
            whole, padded = (_decoded(content + filler + _END_OF_JPEG, least) for filler in (b"", b"\xaa" * 64))
            if whole.tobytes() != padded.tobytes() or whole.info.get("progressive"):
                raise
            return whole
    except Image.UnidentifiedImageError:
        raise UnreadableImage(what_it_is(content)) from None
    except (UnreadableImage, MemoryError):
        raise
    except Exception as error:  # Pillow's decoders raise many types for a damaged file
        raise UnreadableImage(f"it is damaged ({error})") from None


def levels(image: Image.Image) -> tuple[float, float, float]:
    """The least value, the 99.9th percentile and the greatest value of a deep file; NaN for an 8-bit one."""
    return _levels(image.info[_DEEP_VALUES]) if _DEEP_VALUES in image.info else (np.nan,) * 3


def is_web_page(content: bytes) -> bool:
    """Whether a download gave a page of HTML in place of its file."""
    return content[:200].lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!doctype html", b"<html"))


def what_it_is(content: bytes) -> str:
    """Why no decoder recognises this file."""
    if not content:
        return "the file is empty"
    if content[4:12] in (b"ftypheic", b"ftypheix", b"ftypmif1"):
        return "it is a HEIC photo, which must be converted to JPEG first"
    for name, signatures in _SIGNATURES.items():
        if content.startswith(signatures):
            return f"it starts as a {name}, but is cut short or has a depth or channels that Pillow does not decode"
    return "it is a page of HTML, not an image" if is_web_page(content) else "it is not in a known image format"


def _decoded(content: bytes, least: int) -> Image.Image:
    image = Image.open(io.BytesIO(content), formats=_FORMATS)
    if image.width * image.height > MAX_PIXELS:
        raise UnreadableImage(f"it has {image.width} × {image.height} pixels, and the limit is {MAX_PIXELS:,}")
    if min(image.size) >= 2 * least:
        image.draft(None, (least, least))
    if (values := _deep_values(image, content)) is None:
        return as_rgb(_upright(image))
    picture = _in_eight_bits(values, *_black_and_white(np.array([_levels(values)])))
    picture.info[_DEEP_VALUES] = values
    return picture


def _deep_values(image: ImageFile.ImageFile, content: bytes) -> np.ndarray | None:
    """float32 [height, width, 1 or 3], or None if the file has 8 bits a channel."""
    if image.mode.startswith(("I", "F")):
        return np.asarray(_upright(image), np.float32)[..., None]
    # Pillow keeps only the high byte of 16-bit colour, which is 0 to 3 for a 10-bit sensor.
    if any(re.fullmatch("RGB[AX]?;16[BLN]", _raw_mode(tile.args)) for tile in image.tile):
        high, low = np.asarray(_upright(image)), np.asarray(_low_bytes(content))
        values = high[..., :3] * np.float32(256) + low[..., :3]
        return np.where(high[..., 3:] == 0, np.inf, values) if image.mode == "RGBA" else values  # transparent is white
    if content.startswith(b"P6") and image.tile[0].args == ("RGB", 65535):
        samples = np.frombuffer(content, ">u2", 3 * image.width * image.height, image.tile[0].offset)
        return samples.reshape(image.height, image.width, 3).astype(np.float32)
    return None


def _upright(image: Image.Image) -> Image.Image:
    image.load()
    with contextlib.suppress(SyntaxError, TypeError, ValueError, struct.error):  # a picture outlives its bad EXIF
        ImageOps.exif_transpose(image, in_place=True)
    return image


def _raw_mode(arguments: str | tuple | None) -> str:
    """How a tile's pixels are laid out in the file, such as `RGB;16B`."""
    return str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)


def _low_bytes(content: bytes) -> Image.Image:
    """A file of 16-bit colour, decoded as if it had the other byte order."""
    image = Image.open(io.BytesIO(content), formats=_FORMATS)
    for place, tile in enumerate(image.tile):
        mode = _raw_mode(tile.args)
        swapped = mode[:-1] + ("L" if mode.endswith("B") else "B")
        image.tile[place] = tile._replace(args=(swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped)
    return _upright(image)


def _levels(values: np.ndarray) -> tuple[float, float, float]:
    finite = values[np.abs(values) < 1e30]  # rasters mark gaps with NaN, or with the largest float
    return tuple(np.quantile(finite, [0, 0.999, 1], method="lower").tolist()) if finite.size else (0, 0, 0)


def _black_and_white(levels: np.ndarray) -> tuple[float, float]:
    """The range of some images' values, from 0 unless some are negative. A few hot pixels do not darken the rest."""
    black, brightest = min(0.0, float(levels[:, 0].min())), float(levels[:, 2].max())
    bright = float(np.quantile(levels[:, 1], 0.99, method="higher"))
    white = min(brightest, black + 2 * (bright - black)) if bright > black else brightest
    return black, white if white > black else black + 1


def _in_eight_bits(values: np.ndarray, black: float, white: float) -> Image.Image:
    scaled = np.nan_to_num(((values - black) / (white - black)).clip(0, 1))
    return Image.fromarray(np.broadcast_to(np.rint(255 * scaled).astype(np.uint8), (*values.shape[:2], 3)))


def as_rgb(image: Image.Image) -> Image.Image:
    """An 8-bit picture of any mode in RGB."""
    if image.has_transparency_data:
        # The colour stored under a transparent pixel is arbitrary; show white there, as viewers do.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")

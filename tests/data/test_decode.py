import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from orbis_ray.data.images.decode import Geometry, UnreadableImage, decode, levels

COLOURS = np.kron([[[250, 10, 10], [10, 130, 10]], [[10, 10, 250], [240, 240, 240]]], np.ones((24, 32, 1)))
COLOURS = COLOURS.astype(np.uint8)
GREYS = np.kron([[0, 80], [160, 255]], np.ones((24, 32))).astype(np.uint8)


def saved(image, form, **options):
    buffer = io.BytesIO()
    image.save(buffer, form, **options)
    return buffer.getvalue()


def assert_shows(content, expected):
    """At the middle of each quarter, where compression does little."""
    found = np.asarray(decode(content))
    assert found.shape == (48, 64, 3)
    expected = expected if expected.ndim == 3 else np.stack([expected] * 3, -1)
    np.testing.assert_allclose(found[12::24, 16::32].astype(int), expected[12::24, 16::32], atol=6)


@pytest.mark.parametrize(
    ("form", "mode"),
    [
        *[(form, "RGB") for form in ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF", "JPEG2000")],
        *[("JPEG", "CMYK"), ("TIFF", "CMYK"), ("PNG", "RGBA"), ("WEBP", "RGBA"), ("TIFF", "RGBA"), ("PNG", "P")],
    ],
)
def test_colour_in_every_format_and_mode(form, mode):
    image = Image.fromarray(COLOURS)
    assert_shows(saved(image.quantize(4) if mode == "P" else image.convert(mode), form), COLOURS)


@pytest.mark.parametrize(
    ("form", "values"),
    [
        *[(form, GREYS) for form in ("JPEG", "PNG", "BMP", "TIFF", "PPM")],
        *[(form, GREYS.astype(np.uint16) * 257) for form in ("PNG", "TIFF", "PPM")],
        ("PNG", np.stack([GREYS, np.full_like(GREYS, 255)], -1)),
        ("TIFF", (GREYS.astype(np.uint16) * 257).astype(">u2")),
        ("TIFF", GREYS.astype(np.int32)),
        ("TIFF", GREYS.astype(np.int32) * 257),
        ("TIFF", GREYS.astype(np.float32)),
        ("TIFF", GREYS.astype(np.float32) / 255),
    ],
)
def test_grey_at_every_depth(form, values):
    assert_shows(saved(Image.fromarray(values), form), GREYS)


def test_one_bit():
    assert_shows(saved(Image.fromarray(GREYS > 100), "PNG"), (GREYS > 100) * 255)


def on_one_scale(contents, geometry=None):
    """The brightest value of each file, as a data set that trains on them all shows it."""
    pictures = [decode(content) for content in contents]
    geometry = (geometry or Geometry(48, "crop")).scaled_for(np.array([levels(picture) for picture in pictures]))
    return [int(geometry.apply(picture).max()) for picture in pictures]


def flat(value, dtype, form="TIFF"):
    return saved(Image.fromarray(np.full((48, 48), value, dtype)), form)


@pytest.mark.parametrize(
    ("dtype", "form", "unit"),
    [(np.uint16, "PNG", 76), (np.uint16, "TIFF", 819), (np.float32, "TIFF", 0.5), (np.int32, "TIFF", 100_000)],
)
def test_deep_images_share_one_scale(dtype, form, unit):
    contents = [flat(unit * times, dtype, form) for times in (1, 3, 5)]
    assert on_one_scale(contents) == [51, 153, 255]
    assert on_one_scale(contents, Geometry(48, white=15 * unit)) == [17, 51, 85]


def test_negative_values_are_kept_and_eight_bit_images_are_left_alone():
    contents = [*(flat(value, np.float32) for value in (-1000, 0, 4000)), flat(77, np.uint8)]
    assert on_one_scale(contents) == [0, 51, 255, 77]
    assert Geometry(8).scaled_for(np.array([levels(decode(contents[-1]))])) == Geometry(8)


def test_a_hot_pixel_does_not_darken_the_data_set():
    hot = np.full((48, 48), 500, np.uint16)
    hot[0, 0] = 65535
    assert on_one_scale([saved(Image.fromarray(hot), "PNG"), flat(400, np.uint16)]) == [255, 102]


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


@pytest.mark.parametrize("form", ["PNG", "PPM"])
def test_ten_bit_colour_in_a_16_bit_file(form):
    values = (COLOURS.astype(np.uint16) * 4).astype(">u2")
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 64, 48, 16, 2, 0, 0, 0))
    rows = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in values)))
    png = b"\x89PNG\r\n\x1a\n" + header + rows + chunk(b"IEND", b"")
    picture = decode(png if form == "PNG" else b"P6 64 48 65535\n" + values.tobytes())
    found = Geometry(48, "crop", white=1020).apply(picture)
    np.testing.assert_array_equal(found.transpose(1, 2, 0), COLOURS[:, 8:56])


@pytest.mark.parametrize("kind", [b"zTXt", b"iCCP"])
def test_a_png_with_megabytes_of_metadata(kind):
    content = saved(Image.fromarray(COLOURS), "PNG")
    assert_shows(content[:33] + chunk(kind, b"notes\0\0" + zlib.compress(b"x" * (3 << 20))) + content[33:], COLOURS)


def test_a_jpeg_needs_all_its_pixels_but_not_its_end_marker():
    content = saved(Image.fromarray(np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)), "JPEG")
    assert decode(content[:-2]).tobytes() == decode(content).tobytes()
    for lost in (10, 40, 1000):
        with pytest.raises(UnreadableImage, match="damaged"):
            decode(content[:-lost])


def test_transparency_is_white():
    hidden = np.dstack([COLOURS, np.where(GREYS == 0, 0, 255).astype(np.uint8)])
    assert_shows(saved(Image.fromarray(hidden), "PNG"), np.where(GREYS[..., None] == 0, 255, COLOURS))


@pytest.mark.parametrize("form", ["GIF", "WEBP", "TIFF", "MPO"])
def test_the_first_of_several_frames(form):
    assert_shows(
        saved(Image.fromarray(COLOURS), form, save_all=True, append_images=[Image.new("RGB", (64, 48))]), COLOURS
    )


STORED = {
    1: lambda upright: upright,
    2: np.fliplr,
    3: lambda upright: np.rot90(upright, 2),
    4: np.flipud,
    5: lambda upright: upright.swapaxes(0, 1),
    6: np.rot90,
    7: lambda upright: np.rot90(upright, 2).swapaxes(0, 1),
    8: lambda upright: np.rot90(upright, -1),
}


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_exif_rotation(form, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert_shows(saved(Image.fromarray(STORED[orientation](COLOURS)), form, exif=exif), COLOURS)


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP"])
def test_damaged_exif_is_ignored(form):
    assert_shows(saved(Image.fromarray(COLOURS), form, exif=b"Exif\0\0not a TIFF header"), COLOURS)


def test_a_large_jpeg_gives_the_picture_that_its_png_does():
    large = Image.fromarray(COLOURS).resize((1600, 1200), Image.Resampling.BILINEAR)
    jpeg, png = (Geometry(32).apply(decode(saved(large, form), 32)).astype(int) for form in ("JPEG", "PNG"))
    assert np.abs(jpeg - png).max() <= 4


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf\n<!DOCTYPE html><title>404</title>", "page of HTML"),
        (b"\0\0\0\x18ftypheic\0\0\0\0", "HEIC"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not in a known image format"),
        (saved(Image.fromarray(COLOURS), "JPEG")[:-150], "damaged"),
    ],
)
def test_an_unreadable_file_is_named_for_what_it_is(content, cause):
    with pytest.raises(UnreadableImage, match=cause):
        decode(content)


def test_too_many_pixels_are_refused_from_the_header():
    content = saved(Image.new("RGB", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + content[24:29]
    with pytest.raises(UnreadableImage, match="60000 × 60000 pixels, and the limit is 120,000,000"):
        decode(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])


def test_crop_keeps_the_middle_and_squash_keeps_the_ends():
    stripes = Image.fromarray(np.kron([[0, 200, 0]], np.ones((30, 30))).astype(np.uint8)).convert("RGB")
    assert Geometry(6, "crop", 0.8).apply(stripes).min() == 200
    assert Geometry(6).apply(stripes)[0, 0, [0, 5]].tolist() == [0, 0]

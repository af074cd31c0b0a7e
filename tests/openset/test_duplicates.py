"""Which pictures are taken for copies, and which are not."""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps
from sklearn.datasets import load_digits, load_sample_images

from orbis_ray.copies.index import HeldOut
from orbis_ray.embedding.fingerprints import Fingerprints, thumbnail, thumbnails


@pytest.fixture(scope="module")
def photos():
    """Oblong tiles that do not overlap, without those that show only sky or darkness."""
    corners = [(top, left) for top in range(0, 320, 106) for left in range(0, 500, 160)]
    tiles = [photo[t : t + 106, s : s + 160] for photo in load_sample_images().images for t, s in corners]
    return [Image.fromarray(tile) for tile in tiles if np.median(np.abs(np.diff(tile[::4, ::4, 1].astype(int)))) > 3]


def prints(images):
    images = list(images)
    tall = Image.fromarray(np.concatenate([thumbnail(image) for image in images]))
    return Fingerprints.of_thumbnails(tall, [image.size for image in images])


def pairs(images, held_out, strict=True):
    return list(zip(*(each.tolist() for each in HeldOut(prints(held_out), strict).copies(prints(images))), strict=True))


def as_jpeg(image, quality=50):
    image.save(buffer := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(buffer)


def square(colour, side=12, ground="black"):
    image = Image.new("RGB", (48, 48), ground)
    ImageDraw.Draw(image).rectangle([24 - side, 24 - side, 23 + side, 23 + side], colour)
    return image


COPIES = {
    "re-encoded": as_jpeg,
    "shrunk": lambda image: as_jpeg(image.resize((64, 64)), 85),
    "stretched": lambda image: image.resize((300, 170)),
    "mirrored": lambda image: as_jpeg(ImageOps.mirror(image)),
    "5% borders": lambda image: as_jpeg(image.crop((8, 5, 152, 101)), 85),
    "10% borders": lambda image: as_jpeg(image.crop((16, 10, 144, 96)), 85),
    "no caption": lambda image: image.crop((0, 0, 160, 96)),
    "centre square": lambda image: as_jpeg(image.crop((27, 0, 133, 106)), 85),
    "mirrored centre crop": lambda image: ImageOps.mirror(image.crop((34, 7, 126, 99))),
}


@pytest.mark.parametrize("kind", COPIES)
def test_a_copy_is_traced_to_its_original_whichever_is_held_out(photos, kind):
    copies = list(map(COPIES[kind], photos))
    expected = [(row, row, kind.startswith("mirrored")) for row in range(len(photos))]
    assert len(photos) >= 8
    assert pairs(copies, photos) == pairs(photos, copies) == expected


def test_other_pictures_and_flat_ones_copy_nothing(photos):
    flat = Image.new("RGB", (40, 40), "white")
    assert not pairs([*photos[1::2], flat], [*photos[::2], flat], strict=False)
    assert not pairs([flat], [flat])


def test_colour_must_match_in_labelled_data_only(photos):
    assert not pairs([square("red"), square("red", 4, "white")], [square("lime"), square("lime", 4, "white")])
    assert pairs([as_jpeg(square("red"), 95)], [square("lime"), square("red")]) == [(0, 1, False)]
    photos = [photo for photo in photos if np.ptp(np.asarray(photo), axis=2).mean() > 20]
    grey = [photo.convert("L").convert("RGB") for photo in photos]
    assert (len(pairs(grey, photos)), len(pairs(grey, photos, strict=False))) == (0, len(photos)) != (0, 0)


def test_a_larger_shape_is_no_crop_of_a_smaller_one():
    assert not pairs([square("red", 15)], [square("red", 12)])


def test_another_object_before_the_same_background_is_no_copy(photos):
    def with_dot(photo, left):
        ImageDraw.Draw(photo := photo.convert("L")).ellipse([left, 45, left + 16, 61], 255 * int(np.mean(photo) < 128))
        return photo.convert("RGB")

    assert not pairs([with_dot(photo, 40) for photo in photos], [with_dot(photo, 100) for photo in photos])


@pytest.mark.parametrize("side", [8, 48])
def test_handwritten_digits_are_not_taken_for_copies_of_one_another(side):
    digits = [Image.fromarray(np.uint8(d * 15)).resize((side, side)).convert("RGB") for d in load_digits().images]
    assert len(pairs(digits[900:], digits[:900])) <= 2


def test_thumbnails_of_many_are_those_of_each():
    pixels = np.random.default_rng(0).integers(0, 256, (5, 28, 28, 3), np.uint8)
    each = np.concatenate([thumbnail(Image.fromarray(one)) for one in pixels])
    assert np.array_equal(thumbnails(pixels.transpose(0, 3, 1, 2)), each)

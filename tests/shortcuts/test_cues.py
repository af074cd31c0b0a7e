"""Cue strengths and swaps, with no model."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import ndimage

from orbis_ray.data.images.collection import MadeImages
from orbis_ray.data.images.decode import Geometry
from orbis_ray.data.manifest import Labels, Split
from orbis_ray.data.packed import vectors
from orbis_ray.data.packed.one_hot import OneHotRows
from orbis_ray.data.packed.texts import Texts
from orbis_ray.data.packed.vectors import Vectors
from orbis_ray.shortcuts.column_cues import column_cues
from orbis_ray.shortcuts.conclusions import obstacle_after_training, obstacle_before_training
from orbis_ray.shortcuts.image_cues import WHOLE_IMAGE_CUES, Region, Squares
from orbis_ray.shortcuts.linear_rule import LinearRule
from orbis_ray.shortcuts.means import balanced_mean
from orbis_ray.shortcuts.strengths import cue_strengths
from orbis_ray.shortcuts.swaps import donor_rows, swapped
from orbis_ray.shortcuts.text_cues import Length, Words, words_in
from orbis_ray.store.cues import CueFinding, Measured

GEOMETRY, COUNT = Geometry(24), 240


def pictures(plant: str, classes: int) -> np.ndarray:
    """Smooth random pictures with some grain. Those of class 0 have the plant."""
    random = np.random.default_rng(0)
    made = 128 + 150 * ndimage.gaussian_filter(random.normal(size=(COUNT, 24, 24, 3)), (0, 3, 3, 0.5))
    made += random.normal(0, 12, (COUNT, 24, 24, 1))
    marked = made[::classes]
    if plant == "colour":
        marked += 30, -15, -15
    elif plant == "brightness":
        marked -= 50
    elif plant == "border":
        marked[:, [0, -1]] = marked[:, :, [0, -1]] = 90
    elif plant == "sharpness":
        marked[:] = ndimage.gaussian_filter(marked, (0, 0.7, 0.7, 0))
    elif plant == "region B6":
        marked[:, 21:23, 5:7] = 255
    return made.clip(0, 255).astype(np.uint8)


def images(plant, classes=2):
    return Split(MadeImages.of(plant, COUNT, pictures, (plant, classes), plant), Labels(np.arange(COUNT) % classes))


def rows(values, label, **labels):
    return Split(Vectors(values, list(map(str, range(len(label))))), Labels(label, **labels))


@pytest.mark.parametrize("cue", [*WHOLE_IMAGE_CUES, Region.named("region B6")], ids=lambda cue: cue.name)
def test_a_planted_cue_of_images_comes_first_and_is_gone_once_it_is_broken(cue):
    split = images(cue.name)
    first, *others = cue_strengths(split, {"val": split}, GEOMETRY).findings
    assert (first.name, first.level, first.biased_splits) == (cue.name, "strong", ["val"])
    assert all(each.echo_of == cue.name for each in others if each.level == "strong")
    broken = Squares(swapped(split, [cue], "any", GEOMETRY).inputs, GEOMETRY)
    assert LinearRule(split.labels).finding(cue, cue.measure(broken)).strength.mean < 0.3


def test_a_mark_on_one_class_of_six_is_strong_and_plain_images_have_no_cue():
    first = cue_strengths(images("region B6", 6), {}, GEOMETRY).findings[0]
    assert (first.name, first.level, first.marked_class) == ("region B6", "strong", 0) and first.strength.mean < 1 / 3
    assert {each.level for each in cue_strengths(images("none"), {}, GEOMETRY).findings} == {"weak"}


def test_the_colour_of_a_subject_is_blamed_and_not_its_place():
    from sklearn.datasets import load_digits

    digits, label = load_digits(n_class=3, return_X_y=True)
    grey = np.pad(digits.reshape(-1, 8, 8).repeat(2, 1).repeat(2, 2), ((0, 0), (4, 4), (4, 4)))
    tinted = (15 * grey[..., None] * np.eye(3)[label][:, None, None]).astype(np.uint8)
    made = MadeImages.of("tinted", len(label), lambda: tinted, (), "tinted")
    first, *others = cue_strengths(Split(made, Labels(label)), {}, GEOMETRY).findings
    region = next(each for each in others if each.name.startswith("region"))
    assert first.name == "colour" and region.level == "strong" and region.may_be_subject
    assert obstacle_before_training(region.model_copy(update={"echo_of": None})) == "subject"


def test_a_swapped_region_is_that_of_the_square_which_a_model_is_given():
    split, geometry = images("region B6"), Geometry(12, centre=0.5)
    donors = split.inputs.take(np.arange(1, 3))
    own, given = split.inputs.take(np.arange(2)).pixels(geometry), donors.pixels(geometry)
    own[..., :4, 10:] = given[..., :4, 10:]
    mixed = Region.named("region F1:F2").swapped(split.inputs.take(np.arange(2)), donors, geometry)
    assert np.array_equal(mixed.pixels(geometry), own)


def test_strength_is_the_balanced_accuracy_beyond_chance_whatever_the_class_sizes_or_a_constant_column():
    random = np.random.default_rng(0)
    label = (random.random(3000) < 0.1).astype(int)
    site = label ^ (random.random(3000) < 0.1)
    expected = (site[label == 1] == 1).mean() + (site[label == 0] == 0).mean() - 1
    alone = cue_strengths(rows(site[:, None], label), {}, GEOMETRY).findings
    beside = cue_strengths(rows(np.c_[site, np.ones(3000)], label), {}, GEOMETRY).findings
    assert alone[0].strength.mean == pytest.approx(expected) and beside[0] == alone[0] and beside[1].level == "weak"


def test_noise_is_never_present_and_a_units_rows_do_not_vouch_for_each_other():
    for seed in range(10):
        random = np.random.default_rng(seed)
        split = rows(random.normal(size=(40 + 20 * seed, 4)), random.integers(0, 2, 40 + 20 * seed))
        assert {each.level for each in cue_strengths(split, {}, GEOMETRY).findings} <= {"weak", "unknown"}
    unit = np.arange(600) // 30
    assert cue_strengths(rows(unit[:, None], unit % 2), {}, GEOMETRY).findings[0].level == "strong"
    assert cue_strengths(rows(unit[:, None], unit % 2, unit=unit), {}, GEOMETRY).findings[0].level == "unknown"


def test_copies_within_a_unit_do_not_narrow_the_interval_of_a_class():
    random, unit = np.random.default_rng(0), np.arange(1200) // 30
    values = random.normal(size=(40, 3))[unit]
    found = LinearRule(Labels(unit % 2, unit=unit)).finding(WHOLE_IMAGE_CUES[0], values)
    assert found.class_strength.error == pytest.approx(found.strength.error)  # with two classes, they are one figure
    assert found.class_strength.error == pytest.approx(1 / np.sqrt(40), rel=0.1)


def test_a_model_that_may_have_learned_without_a_cue_is_no_proof_that_the_cue_is_needed():
    strength = Measured(mean=1, error=0)
    cue = CueFinding(name="colour", strength=strength, marked_class=0, class_strength=strength, level="strong")
    for mean, error, obstacle in ((0.8, 0.02, ""), (0.8, 0.2, "unproven"), (0.52, 0.02, "needed")):
        cue.without = Measured(mean=mean, error=error)
        assert obstacle_after_training(cue, 2) == obstacle


@given(st.text(st.characters(codec="utf-8"), max_size=20))
@example("İstanbul'da, ΟΔΟΣ")
def test_any_word_that_is_found_is_known_again_by_its_name(text):
    if words := sorted(words_in(Texts([text], None, ["a"]))[0]):
        assert Words.named(Words(words).name).words == words


def test_a_held_out_split_is_biased_only_if_its_score_rewards_the_cue():
    label, random = np.arange(2000) % 2, np.random.default_rng(0)
    site, loose = label ^ (random.random(2000) < 0.05), random.integers(0, 2, 2000)
    train = rows(site[:, None], label)
    held_out = {"same": train, "loose": rows(loose[:, None], label), "grouped": rows(site[:, None], label, bias=site)}
    assert cue_strengths(train, held_out, GEOMETRY).findings[0].biased_splits == ["same"]


def test_a_tag_for_each_class_is_one_cue():
    random, label = np.random.default_rng(0), np.arange(300) % 3
    texts = [f"{' '.join(random.choice(list('abcdefgh'), 4))} {['Red', 'green', '!'][at]}" for at in label]
    first = cue_strengths(Split(Texts(texts, None, texts), Labels(label)), {}, GEOMETRY).findings[0]
    assert sorted(Words.named(first.name).words) == ["!", "green", "red"] and first.strength.mean == 1


def test_swaps_of_texts():
    assert Words(["not"]).transfer("It is NOT bad, nothing is", "so good") == "It is bad, nothing is"
    assert Words(["not"]).transfer("a fine film", "Not at all") == "Not a fine film"
    assert Length().transfer("a fine film", "1 2 3 4 5") == "a fine film a fine"
    assert Length().transfer("a fine film", "1") == "a" and Length().transfer("", "1 2") == ""


def test_a_category_is_swapped_whole_whether_or_not_the_matrix_is_written_out(monkeypatch):
    compact, encoding = np.float32([[1, 0], [2, 9]]), {"columns": {"age": None, "job": list("abcdefghij")}}
    for limit in (1 << 20, 0):
        monkeypatch.setattr(vectors, "_LARGEST_WRITTEN_OUT", limit)
        own = Vectors(OneHotRows(compact, [-1, 10]), ["x", "y"])
        mixed = column_cues(own, encoding)[1].swapped(own, own.take(np.array([1, 0])), GEOMETRY)
        assert isinstance(own.matrix, OneHotRows) == (not limit)
        assert np.array_equal(mixed.values, OneHotRows(np.float32([[1, 9], [2, 0]]), [-1, 10])[:])


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.integers(2, 30), min_size=2, max_size=5))
def test_donors_come_from_the_classes_that_are_asked_for(sizes):
    label = np.repeat(np.arange(len(sizes)) * 2, sizes)
    same = donor_rows(label, "same")
    assert (label[same] == label).all() and (same != np.arange(len(label))).all() and len(set(same)) == len(label)
    assert (label[donor_rows(label, "other")] != label).all()
    given_by = label[donor_rows(label, "any")] // 2
    assert all(np.ptp(np.bincount(given_by[label == each], minlength=len(sizes))) <= 1 for each in set(label))


def test_the_interval_of_a_balanced_mean_covers_the_truth():
    random, label = np.random.default_rng(0), np.repeat([0, 1], [150, 30])
    found = [balanced_mean(random.random(180) < np.where(label, 0.7, 0.9), Labels(label)) for _ in range(1000)]
    assert 0.94 <= np.mean([each.low() <= 0.8 <= each.high() for each in found]) <= 0.99


def test_a_broken_cue_is_the_own_class_s_only_by_chance_even_if_classes_are_many_and_small():
    label = np.repeat(np.arange(50), 4)
    assert (label[donor_rows(label, "any")] == label).mean() == 1 / 50


def test_tags_for_many_classes_are_all_broken():
    random, label = np.random.default_rng(0), np.arange(400) % 20
    texts = [f"{' '.join(random.choice(list('abcdefgh'), 4))} tag{at}" for at in label]
    first = cue_strengths(Split(Texts(texts, None, texts), Labels(label)), {}, GEOMETRY).findings[0]
    assert set(Words.named(first.name).words) == {f"tag{at}" for at in range(20)} and first.strength.mean == 1


def test_length_and_words_are_found_in_a_script_without_spaces():
    random, label = np.random.default_rng(0), np.arange(200) % 2

    def strongest(texts):
        return cue_strengths(Split(Texts(texts, None, texts), Labels(label)), {}, GEOMETRY).findings[0]

    def text(length):
        return "".join(random.choice(list("天地人山川のはがカメ"), length))

    found = strongest([text(30 + 20 * at + random.integers(10)) for at in label])
    assert (found.name, found.strength.mean) == ("length", 1)
    assert strongest([text(5) + ("广告" if at else text(2)) + text(5) for at in label]).name == "word 告, 广"
    assert Length().transfer("很好看", "一二三四五") == "很好看很好"
    assert Words(["不"]).transfer("这不好", "好") == "这好"
    assert Words(["不"]).transfer("很 OK 好", "不行") == "不很 OK 好"


def test_a_word_keeps_its_vowel_signs():
    assert words_in(Texts(["अच्छा नहीं"], None, ["a"])) == [{"अच्छा", "नहीं"}]


def test_two_cues_are_swapped_in_a_small_sample_of_a_compact_matrix(monkeypatch):
    monkeypatch.setattr(vectors, "_LARGEST_WRITTEN_OUT", 1000)
    encoding = {"columns": {"job": list("abcdefghij"), "age": None}}
    whole = Vectors(OneHotRows(np.float32([[0, 20], [9, 30]] * 50), [10, -1]), list(map(str, range(100))))
    sample = Split(whole.take(np.arange(2)), Labels(np.arange(2)))
    mixed = swapped(sample, column_cues(whole, encoding), "other", GEOMETRY).inputs
    assert np.array_equal(mixed.values, sample.inputs.values[::-1])
    assert mixed.digests.tolist() == sample.inputs.digests[::-1].tolist()


def test_a_site_s_number_is_as_strong_as_its_name_and_a_rounded_quantity_stays_as_strong():
    random, label = np.random.default_rng(0), np.arange(3000) % 2
    site = 2 * random.integers(0, 50, 3000) + (label ^ (random.random(3000) < 0.03))
    age = (60 + 10 * random.normal(size=3000) + 20 * label).round()
    found = cue_strengths(rows(np.c_[site, age], label), {}, GEOMETRY).findings
    strengths = {each.name: each.strength.mean for each in found}
    assert strengths == pytest.approx({"column 0": 0.94, "column 1": 0.68}, abs=0.03)


def test_a_stamp_in_a_corner_is_blamed_though_it_touches_the_subject():
    from sklearn.datasets import load_digits

    digits, label = (part[:240] for part in load_digits(n_class=3, return_X_y=True))
    grey = np.pad(12 * digits.reshape(-1, 8, 8).repeat(2, 1).repeat(2, 2), ((0, 0), (4, 4), (4, 4)))
    stamped = grey[..., None].repeat(3, 3).astype(np.uint8)
    stamped[:, :8, :8] = 255 * np.eye(3)[label][:, None, None]
    made = MadeImages.of("stamped", len(label), lambda: stamped, (), "stamped")
    first = cue_strengths(Split(made, Labels(label)), {}, GEOMETRY).findings[0]
    assert (first.name, first.may_be_subject) == ("region A1:B2", False)

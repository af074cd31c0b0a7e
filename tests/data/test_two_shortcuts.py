import numpy as np

from tests.readers import load, names, pixels


def test_urbancars(tree):
    manifest = load("urbancars", tree("urbancars"))
    test = manifest.splits["test"]
    assert len(test) == 8
    for name, label, bias, flags in zip(
        names(test.inputs), test.labels.label, test.labels.bias, test.labels.biases_aligned, strict=True
    ):
        car, (place, beside) = manifest.classes[label], manifest.bias_values[bias].split(" & ")
        assert f"obj-{car}_bg-{place}_co_occur_obj-{beside}/" in name
        assert flags.tolist() == [place == car, beside == car]


def test_coloured_digits_on_coloured_backgrounds(tree):
    plain, both = (load("cmnist", tree("mnist"), 0.1, background_rho=rho).splits["train"] for rho in (None, "20%"))
    assert (~both.labels.biases_aligned).sum(0).tolist() == [22, 44]
    assert both.labels.biases[:, 0].tolist() == plain.labels.bias.tolist()
    behind = (pixels(both.inputs, 28).astype(float) - pixels(plain.inputs, 28)).mean((1, 2))
    hue = behind / behind.sum(1, keepdims=True)
    alike = np.abs(hue[:, None] - hue).max(2) < 0.025
    np.testing.assert_array_equal(alike, both.labels.biases[:, 1, None] == both.labels.biases[:, 1])

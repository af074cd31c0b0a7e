"""Rectangular windows of thumbnails: which ones a crop may show, reading them, and lining two up.

A window is [top, bottom, left, right] as shares of the picture's sides. Arrays of them are float32 [N, 4] or [1, 4].
"""

import numpy as np

WHOLE = np.array([[0, 1, 0, 1]], np.float32)
_CORE = 0.8
"""The middle of a picture that a border of 10% leaves. It is all that a crop and its original are sure to share."""
_NARROWEST_BLUR = 0.55
"""The least blur, in pixels of the thumbnail. A narrower one would give other values between two pixels than on one."""
_ALIGNING_SIDE = 12
_ALIGNING_STEPS = 3
_NUDGE = 0.01
_LONGEST_STEP = 0.04


def _framed(top: float, bottom: float, left: float, right: float) -> list[float]:
    return [top, 1 - bottom, left, 1 - right]


EVEN_BORDERS = np.array([_framed(*[(1 - scale) / 2] * 4) for scale in _CORE ** np.linspace(-1, 1, 9)], np.float32)
"""The windows of a copy that has lost, or gained, the same share at every edge."""
UNEVEN_BORDERS = np.array(
    [_framed(*(cut * np.array(edges))) for cut in (0.07, -0.075) for edges in (*np.eye(4), (1, 1, 0, 0), (0, 0, 1, 1))],
    np.float32,
)
"""The windows of a copy that has lost or gained one edge, or two opposite ones. `aligned` bridges the gaps."""
CORE = np.array([_framed(*[(1 - _CORE) / 2] * 4)], np.float32)


def within(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """The window `inner` of the window `outer`."""
    starts, ends = outer[:, [0, 0, 2, 2]], outer[:, [1, 1, 3, 3]]
    return starts + inner * (ends - starts)


def centre_squares(sizes: np.ndarray) -> np.ndarray:
    """The largest centred square of each picture, from [N, 2] widths and heights."""
    across, down = ((1 - sizes.min(1, keepdims=True) / sizes) / 2).T
    return np.stack(_framed(down, down, across, across), axis=1).astype(np.float32)


def read(pictures: np.ndarray, windows: np.ndarray, side: int) -> np.ndarray:
    """float32 [N, side, side] from those windows of [N, P, P] pictures."""
    down, across = (_weights(windows[:, at], windows[:, at + 1], side, pictures.shape[1]) for at in (0, 2))
    return down @ pictures.astype(np.float32, copy=False) @ across.transpose(0, 2, 1)


def _weights(start: np.ndarray, end: np.ndarray, side: int, pixels: int) -> np.ndarray:
    """The [N, side, pixels] sampling weights: a Gaussian around each sample, half as wide as the gap between two."""
    gap = ((end - start) * pixels / side)[:, None, None]
    centres = start[:, None, None] * pixels + gap * (np.arange(side, dtype=np.float32)[:, None] + 0.5)
    distances = centres.clip(0, pixels) - (np.arange(pixels, dtype=np.float32) + 0.5)
    weights = np.exp(-0.5 * np.minimum((distances / np.maximum(gap / 2, _NARROWEST_BLUR)) ** 2, 40))
    return weights / weights.sum(2, keepdims=True)


def unit_vectors(pictures: np.ndarray) -> np.ndarray:
    """Flattened, centred and of length 1, so that a dot product is a correlation."""
    vectors = pictures.reshape(len(pictures), np.prod(pictures.shape[1:]))
    vectors = vectors - vectors.mean(1, keepdims=True)
    return vectors / np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1e-6)[:, None]


def aligned(pictures: np.ndarray, windows: np.ndarray, others: np.ndarray, other_windows: np.ndarray) -> np.ndarray:
    """`windows`, with their edges moved by Gauss-Newton steps to show what `other_windows` of `others` show."""
    pictures, wanted = pictures.astype(np.float32), unit_vectors(read(others, other_windows, _ALIGNING_SIDE))
    for _ in range(_ALIGNING_STEPS):
        moves = _NUDGE * np.eye(5, 4, -1, np.float32)
        seen, *nudged = (unit_vectors(read(pictures, windows + move, _ALIGNING_SIDE)) for move in moves)
        slopes = np.stack([(each - seen) / _NUDGE for each in nudged], axis=1)  # [N, 4, side²]
        curvature = slopes @ slopes.transpose(0, 2, 1) + np.eye(4, dtype=np.float32) / 10
        steps = np.linalg.solve(curvature, slopes @ (wanted - seen)[:, :, None])[:, :, 0]
        windows = windows + steps.clip(-_LONGEST_STEP, _LONGEST_STEP)
    return windows

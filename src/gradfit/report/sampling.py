"""Few enough points to draw quickly, and enough of them that the picture is the same."""

from collections.abc import Callable

import numpy as np

from gradfit.report.view import Axis

CHUNK = 1 << 16
EVEN_SAMPLES, MOST_SAMPLES = 1200, 40_000
VISIBLE = 1e-3  # As a share of an axis.


def _cells(values: np.ndarray, axis: Axis, count: int) -> np.ndarray:
    low, high = axis.even(np.array(sorted(axis.limits)))
    position = (axis.even(axis.place(values)) - low) * (count / (high - low))
    return np.fmin(np.fmax(position, 0, out=position), count - 1, out=position).astype(np.intp)


def thinned(x: np.ndarray, y: np.ndarray, across: Axis, up: Axis, cells: tuple[int, int]) -> np.ndarray:
    """The rows of one point from each cell of the picture that has any.

    Unlike every n-th point or a random sample, these include each outlier and each narrow peak.
    """
    owners = np.full(cells[0] * cells[1], -1)
    for start in range(0, len(x), CHUNK):
        part = slice(start, start + CHUNK)
        found = _cells(x[part], across, cells[0]) * cells[1] + _cells(y[part], up, cells[1])
        owners[found] = np.arange(start, start + len(found))
    return owners[owners >= 0]


def traced(
    curve: Callable[[np.ndarray], np.ndarray], across: Axis, up: Axis, landmarks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The curve at even steps and at the landmarks, then more finely wherever it visibly bends."""
    low = across.gap[1] if across.floor else across.low
    x = (np.geomspace if across.log else np.linspace)(low, across.high, EVEN_SAMPLES)
    x = np.union1d(x, landmarks[(landmarks > low) & (landmarks < across.high)])
    y = curve(x)
    bottom, top = up.even(np.array(up.limits))
    for _ in range(12):
        height = np.clip((up.even(up.place(y)) - bottom) / (top - bottom), -1, 2)
        chord = height[:-2] + (height[2:] - height[:-2]) * ((x[1:-1] - x[:-2]) / (x[2:] - x[:-2]))
        bent = np.flatnonzero(np.abs(height[1:-1] - chord) > VISIBLE)
        rough = np.union1d(bent, bent + 1)
        middles = (x[rough] + x[rough + 1]) / 2
        if not middles.size or x.size + middles.size > MOST_SAMPLES:
            break
        x, y = np.insert(x, rough + 1, middles), np.insert(y, rough + 1, curve(middles))
    return x, y

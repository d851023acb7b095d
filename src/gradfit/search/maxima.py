"""Peaks read off the data by eye: where it is highest, and how soon it falls to half."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gradfit.models.functions import compute
from gradfit.models.shapes import SHAPES
from gradfit.search.features import smoothed

MOST_BINS = 4096  # More would not move a rough start.
PROMINENT = 5.0  # In standard deviations of the smoothed noise.
SECOND_DIFFERENCE = 1.65  # Its median size, in standard deviations of white noise: 0.6745 √6.
HALF_HEIGHT, HALF_OFFSET, HALF_WIDTH = 0.65, 0.2, 0.8  # Two such Gaussians keep about the area and the width.
LOPSIDED, NARROWEST = 1.25, 0.75  # The most that a mean half-width exceeds the shorter; and in pairs of gaps.
# In shares of the points: the widest smoothing, that of the data under a background, and that background's.
WIDEST, LEVEL, BACKGROUND = 1 / 24, 1 / 100, 1 / 50
OPENINGS, FLOOR = (
    (1 / 2, 1 / 6),
    0.2,
)  # The widest peaks that are cut away, and the quantile of a flat background.


class Bump(NamedTuple):
    height: float
    center: float
    fwhm: float

    def halves(self) -> tuple["Bump", "Bump"]:
        """Two narrower bumps that draw nearly the same curve."""
        left, right = (
            Bump(
                HALF_HEIGHT * self.height,
                self.center + side * HALF_OFFSET * self.fwhm,
                HALF_WIDTH * self.fwhm,
            )
            for side in (-1, 1)
        )
        return left, right


def binned(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means over repeats of one x, and over neighbours where there are very many."""
    firsts = np.flatnonzero(np.diff(x, prepend=-np.inf))
    firsts = firsts[:: firsts.size // MOST_BINS + 1]
    counts = np.diff(firsts, append=x.size)
    return np.add.reduceat(x, firsts) / counts, np.add.reduceat(y, firsts) / counts


def radii(n: int) -> list[int]:
    """For smoothing: from none to a twelfth of the data."""
    return [0, *(2**k for k in range(n.bit_length()) if 2**k <= WIDEST * n)]


def above_background(y: np.ndarray) -> Iterator[np.ndarray]:
    """The data less each of a few guesses at what the peaks stand on."""
    from scipy.ndimage import grey_opening

    level = smoothed(y, int(LEVEL * y.size))
    yield y - np.quantile(level, FLOOR)
    for share in OPENINGS:
        yield y - smoothed(
            grey_opening(level, (int(share * y.size) + 1,), mode="nearest"), int(BACKGROUND * y.size)
        )


def bump_at(x: np.ndarray, y: np.ndarray, apex: int) -> Bump:
    """The width is that of the steeper side, since a neighbour may hold the other one up."""
    reaches, half = [], y[apex] / 2
    for side in (slice(apex, None, -1), slice(apex, None)):
        heights, distances = y[side], np.abs(x[side] - x[apex])
        ended = (heights <= half) | (heights > np.minimum.accumulate(heights) + half / 2)
        if (end := int(np.argmax(ended))) and heights[end] <= half:
            reaches.append(np.interp(half, heights[[end, end - 1]], distances[[end, end - 1]]))
        elif end:
            reaches.append(distances[np.argmin(heights[:end])])
    spacing = (x[min(apex + 1, x.size - 1)] - x[max(apex - 1, 0)]) or abs(x[apex]) or 1.0
    width = 2 * min(np.mean(reaches), LOPSIDED * min(reaches)) if reaches else np.ptp(x) / 2
    return Bump(float(y[apex]), float(x[apex]), float(max(width, NARROWEST * spacing)))


def drawn(bump: Bump, kind: str, x: np.ndarray) -> np.ndarray:
    shape = SHAPES[kind]
    return compute(shape.graphs[0], bump._asdict() | shape.usual_extras() | {"x": x})


def read_bumps(
    x: np.ndarray,
    y: np.ndarray,
    kinds: Sequence[str],
    windows: Mapping[int, tuple[float, float]],
    radius: int,
    splitting: bool,
) -> list[Bump]:
    """One bump for each kind: the maxima by their prominence and then, if those are too few, what they
    leave unexplained or halves of those found. `windows` confines the centres of some."""
    level = smoothed(y, radius)
    noise = (
        np.median(np.abs(np.diff(y, 2))) / SECOND_DIFFERENCE / np.sqrt(2 * radius + 1) if y.size > 2 else 0.0
    )
    covered, left = np.zeros_like(level), level.copy()
    found: dict[int, Bump] = {}
    for k in sorted(range(len(kinds)), key=lambda k: k not in windows):
        low, high = windows.get(k, (-np.inf, np.inf))
        outside = np.maximum(np.maximum(low - x, x - high), 0)
        allowed = outside == outside.min()
        apex = int(np.argmax(np.where(allowed, level - covered, -np.inf)))
        loose = [j for j in found if j not in windows]
        if (level - covered)[apex] > PROMINENT * noise or not found:
            found[k] = bump_at(x, level, apex)
        elif splitting and loose and k not in windows:
            worst = max(
                loose, key=lambda j: np.abs(drawn(found[j]._replace(height=1), kinds[j], x)) @ left**2
            )
            left += drawn(found[worst], kinds[worst], x)
            found[worst], found[k] = found[worst].halves()
            left -= drawn(found[worst], kinds[worst], x)
        else:
            found[k] = bump_at(x, left, apex := int(np.argmax(np.where(allowed, left, -np.inf))))
        left -= drawn(found[k], kinds[k], x)
        # Whatever can be reached from this apex without climbing belongs to it.
        for side in (slice(apex, None, -1), slice(apex, None)):
            covered[side] = np.maximum(covered[side], np.minimum.accumulate(level[side]))
    return [found[k] for k in range(len(kinds))]

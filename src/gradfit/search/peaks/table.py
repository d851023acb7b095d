"""A table of peaks, with a row for each: how they overlap, and the ways to split or merge them."""

import math
from collections.abc import Iterator

import numpy as np

HEIGHT, CENTER, FWHM, EXTRAS = range(4)  # The columns. The shape's own parameters come last.
# Distances, in two peaks' summed widths:
RESOLVED = 0.25  # Closer peaks look like one line of another shape.
OVERLAPPING = 0.6  # Closer peaks have no valley between them, and may be merged.
PEDESTAL = 5.0  # A band that is this many times wider than the line on it is plainly something else.
NOTCH = 3.0  # Likewise for a dip within a band.
OVERSHADOWED = 0.1  # Of a Lorentzian wing. A real line departs from its shape by as much.
# The height, shift and width of a peak's two parts, relative to the whole: halves, and either shoulder.
SPLITS = np.array(
    [
        [(0.68, -0.22, 0.75), (0.68, 0.22, 0.75)],
        [(0.92, -0.06, 0.88), (0.3, 0.5, 0.55)],
        [(0.92, 0.06, 0.88), (0.3, -0.5, 0.55)],
    ]
)


def _coinciding(peaks: np.ndarray, widths_within: float) -> np.ndarray:
    """For each pair at one place and of like width, the product of their signs. For the others, 0."""
    center, fwhm, sign = peaks[:, CENTER], peaks[:, FWHM], np.sign(peaks[:, HEIGHT])
    close = np.abs(center - center[:, None]) < RESOLVED * (fwhm + fwhm[:, None])
    narrower = fwhm < widths_within * fwhm[:, None]
    return (close & narrower & narrower.T) * (sign * sign[:, None])


def unresolved(peaks: np.ndarray) -> int:
    """How many pairs of one sign look like one line."""
    return int(np.count_nonzero(_coinciding(peaks, PEDESTAL) > 0) - np.count_nonzero(peaks[:, HEIGHT])) // 2


def cancelling(peaks: np.ndarray) -> np.ndarray:
    """Which peaks lie on one of the other sign, so that both can grow without end."""
    if np.count_nonzero(peaks[:, HEIGHT] > 0) in (0, len(peaks)):
        return np.zeros(len(peaks), bool)
    return _coinciding(peaks, NOTCH).min(axis=1) < 0


def overshadowed(peaks: np.ndarray) -> int:
    """How many peaks are small beside what the others' wings would be, were those Lorentzian."""
    height, center, fwhm = np.abs(peaks[:, HEIGHT]), peaks[:, CENTER], peaks[:, FWHM]
    wings = (height / (1 + 4 * ((center[:, None] - center) / fwhm) ** 2)).sum(axis=1) - height
    return int(np.count_nonzero(height < OVERSHADOWED * wings))


def split(peaks: np.ndarray, index: int) -> Iterator[np.ndarray]:
    peak = peaks[index]
    parts = np.tile(peak, (len(SPLITS), 2, 1))
    parts[..., :EXTRAS] = SPLITS * peak[[HEIGHT, FWHM, FWHM]] + (0, peak[CENTER], 0)
    return (np.concatenate([peaks[:index], pair, peaks[index + 1 :]]) for pair in parts)


def merged(peaks: np.ndarray, index: int) -> Iterator[np.ndarray]:
    """The peaks with this one merged into its neighbour, by their moments, if one overlaps it."""
    gone, others = peaks[index], np.delete(peaks, index, axis=0)
    distance = np.abs(others[:, CENTER] - gone[CENTER]) / (others[:, FWHM] + gone[FWHM])
    distance[others[:, HEIGHT] * gone[HEIGHT] <= 0] = math.inf
    if distance.min(initial=math.inf) < OVERLAPPING:
        pair = np.array([whole := others[distance.argmin()], gone])
        areas = pair[:, HEIGHT] * pair[:, FWHM]
        whole[:] = areas @ pair / areas.sum()
        squared_widths = pair[:, FWHM] ** 2 + math.log(256) * (pair[:, CENTER] - whole[CENTER]) ** 2
        whole[FWHM] = np.sqrt(areas @ squared_widths / areas.sum())
        whole[HEIGHT] = areas.sum() / whole[FWHM]
        yield others

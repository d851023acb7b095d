"""The points made ready for counting peaks: one for each x, no more than needed, weighted for their noise."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gradfit.data.points import Points
from gradfit.errors import InputError
from gradfit.search.features import smoothed
from gradfit.search.peaks.curvature import quiet_size

SIXTH_DIFFERENCE = np.array([1, -6, 15, -20, 15, -6, 1]) / math.sqrt(924)  # It keeps white noise's size.
FEWEST_FOR_A_LAW = 40  # Points, to tell how the noise depends on the signal.
MOST_FOR_A_LAW = 4000  # More would not change the answer.
POISSON_DISPERSION = 0.5, 2.0  # Variance over mean. Detectors smooth counts a little, or add to their noise.
OFF_STEP = 0.01  # Counts may have been saved as a rate, and rounded by this share of one.
LAW_EVIDENCE = 30.0  # The gain in log-likelihood for which noise is taken to grow with the signal.
BROAD = 12  # Points across a line, for its sixth difference to be noise.
SPIKE = 6.0  # A spike jumps this many times further than its neighbours differ, and than the noise.
MANY_POINTS = 20_000  # Looking at every scale takes about a millisecond for each thousand.
FEWEST_BINNED = 300  # A fit of fewer points is hardly quicker.
FEW_REPEATS = 0.1  # Of the points. So few are not worth weights, which would hide a law of the noise.
LEAST_GROWTH = 1.3  # Of the noise from low signal to high. With less, no law would gain enough.
FLOORS = np.geomspace(1e-4, 1, 9)[:, None]  # Of the range of y: where the noise of a law levels off.
LOST_DETAIL = 7.0  # In standard deviations. Among millions of points, noise stays below it.
NOISELESS = 1e-4  # Of the range of y: about the error of a bin's mean.
MEDIAN_SIZE = 0.6745  # Of a unit Gaussian.
POINTS_PER_PEAK = 16  # Across its width. With as many, the means of bins lose nothing of its shape.
WEIGHT_RANGE = 1e3  # To either side of the median. Running sums of variances have no digits for more.
PRECISION = 1e-12  # Of the data's size. Residuals below it are the solver's and the arithmetic's.


class Series(NamedTuple):
    points: Points  # In order.
    least_variance: float  # Of a weighted point: 1 for counts, and otherwise what rounding alone gives.
    is_reweighted: bool = False  # Whether the weights were inferred, and so are not those of the final fit.
    are_counts: bool = False

    @property
    def variances(self) -> np.ndarray:
        """In the units of y, up to a factor."""
        if (weights := self.points.weights) is None:
            return np.ones(len(self.points))
        usual = np.partition(weights, weights.size // 2)[weights.size // 2] or weights.max()
        return weights.clip(usual / WEIGHT_RANGE, usual * WEIGHT_RANGE) ** -2

    def unweighted(self) -> "Series":
        assert self.points.weights is not None
        least = self.least_variance / float(self.points.weights.max()) ** 2
        return Series(replace(self.points, weights=None), least)


def prepared(points: Points) -> Series:
    """The points are in order."""
    if points.x[0, 0] == points.x[0, -1]:
        raise InputError("Every point has the same x, so no peak can be placed. Check the choice of columns.")
    levels = np.unique(points.y[:: len(points) // MANY_POINTS + 1])
    step = float(np.diff(levels).min()) if levels.size > 1 else 0.0
    points = _without_spikes(_merged(points), step)
    poisson = _poisson_weights(points.y, step)
    if unweighted := points.weights is None:
        points = replace(points, weights=_weights_by_level(points) if poisson is None else poisson)
    weight = 1.0 if points.weights is None else float(np.median(points.weights))
    rounding = (step * weight) ** 2 / 12 if 2 * levels.size < min(len(points), MANY_POINTS) else 0.0
    least = rounding + PRECISION**2 * points.power / len(points)
    if poisson is not None and points.weights is not None:
        least = float(np.median(points.weights / poisson)) ** 2
    is_reweighted, are_counts = unweighted and points.weights is not None, poisson is not None and step == 1
    return Series(_coarsened(points), least + 1e-300, is_reweighted, are_counts)


def _merged(points: Points) -> Points:
    """Repeats of x as their means. Sorted by y, they would pass for bumps."""
    is_first = np.append(True, points.x[0, 1:] > points.x[0, :-1])
    if is_first.all():
        return points
    means = replace(points.means(np.flatnonzero(is_first)), x=points.x.compress(is_first, 1))
    are_few = points.weights is None and 1 - is_first.mean() < FEW_REPEATS
    return replace(means, weights=None) if are_few else means


def _without_spikes(points: Points, step: float) -> Points:
    """A cosmic ray lifts one point alone. The narrowest line lifts its neighbours too."""
    y = points.y
    if y.size < FEWEST_FOR_A_LAW / 2:
        return points
    jumps = y[2:-2] - (y[1:-3] + y[3:-1]) / 2
    noise = max(quiet_size.run(jumps, 1e-9 * np.abs(jumps).max() + 1e-300, y.size // 500 + 1), step)
    rows = 2 + np.flatnonzero(np.abs(jumps) > SPIKE * noise)
    if not rows.size:
        return points
    lift = np.sign(jumps[rows - 2]) * (y[rows - 1] + y[rows + 1] - y[rows - 2] - y[rows + 2]) / 2
    around = np.ptp([y[rows + offset] for offset in (-2, -1, 1, 2)], axis=0)
    spikes = rows[(np.abs(jumps[rows - 2]) > SPIKE * around) & (lift < 3 * noise)]
    return points.take(np.delete(np.arange(y.size), spikes))


def _poisson_weights(y: np.ndarray, step: float) -> np.ndarray | None:
    """None unless the values are whole numbers of steps that scatter as counts do."""
    if y.size < FEWEST_FOR_A_LAW or not step or y.min() < 0:
        return None
    if np.abs((counts := y / step) - np.rint(counts)).max() > OFF_STEP:
        return None
    mean, squares = smoothed(counts, 3)[3:-3], np.convolve(counts, SIXTH_DIFFERENCE, "valid") ** 2
    # Sharp lines are rough too, so no point counts for more than three standard deviations.
    dispersion = np.minimum(squares[mean > 1e-6] / mean[mean > 1e-6], 9).mean()
    if not POISSON_DISPERSION[0] < dispersion < POISSON_DISPERSION[1]:
        return None
    # Below one count the scatter is far from Gaussian, and its variance would understate it.
    return 1 / (step * np.sqrt(np.maximum(smoothed(counts, 1), 1.0)))


def _weights_by_level(points: Points) -> np.ndarray | None:
    """For noise that grows as the root of the signal or in proportion to it, if the points show that."""
    n, y = len(points), points.y
    if n < FEWEST_FOR_A_LAW or not np.ptp(y):
        return None
    stride, level = n // MOST_FOR_A_LAW + 1, smoothed(y, 3)
    level = (level - level.min()) / (np.ptp(level) or 1.0)
    sizes, seen = np.abs(np.convolve(y, SIXTH_DIFFERENCE, "valid"))[::stride], level[3:-3:stride]
    order = seen.argsort()
    low, high = sizes[order[: order.size // 2]].mean(), sizes[order[-(order.size // 10) :]].mean()
    if not high > LEAST_GROWTH * low > 0:
        return None
    # Narrow lines are rough in proportion to their height, which is no noise.
    is_broad = np.convolve(level > 0.5, np.ones(BROAD), "valid").max() == BROAD
    spreads = np.vstack([np.ones(seen.size), np.sqrt(seen + FLOORS), *[seen + FLOORS[2:]] * bool(is_broad)])
    scaled = sizes / spreads
    usual = np.median(scaled, axis=1, keepdims=True) / MEDIAN_SIZE + 1e-3 * low
    # By Student's t with four degrees of freedom, as sharp lines look like outliers.
    surprise = (np.log(spreads * usual) + 2.5 * np.log1p((scaled / usual) ** 2 / 4)).sum(axis=1)
    if surprise[0] - surprise[best := int(surprise.argmin())] < LAW_EVIDENCE:
        return None
    return 1 / np.interp(level, seen[order], spreads[best, order])


def _coarsened(points: Points) -> Points:
    """Of very many points, the fewest means that leave only noise between them."""
    size = len(points) // MANY_POINTS
    while size > 2:
        means = _means(points, size)
        between = points.weigh(points.y - np.interp(points.x[0], means.x[0], means.y))[size : -2 * size]
        details = (np.convolve(between, np.ones(width), "valid") for width in (3, min(size, 12)))
        if all(np.abs(d).max() <= LOST_DETAIL * np.median(np.abs(d[::size])) / MEDIAN_SIZE for d in details):
            return means
        size //= 4
    return points


def binned(series: Series, narrowest: float) -> Series:
    """Fewer points, where even the narrowest peak would still span many. Its width is in points."""
    points = series.points
    size = int(min(narrowest / POINTS_PER_PEAK, len(points) / FEWEST_BINNED))
    if size < 2:
        return series
    # Averaging bends a shape a little, which matters where there is next to no noise to average away.
    noise = np.median(np.abs(np.convolve(points.y, SIXTH_DIFFERENCE, "valid")))
    noiseless = noise < NOISELESS * np.ptp(points.y)
    return series._replace(points=points.take(slice(None, None, size)) if noiseless else _means(points, size))


def _means(points: Points, size: int) -> Points:
    starts = np.arange(0, len(points) - size + 1, size)
    x, y = (means := points.means(starts)).x[0], means.y
    # A mean lies off the curve by half the curvature times the variance of its x.
    offsets = points.x[0] - x[np.minimum(np.arange(len(points)) // size, x.size - 1)]
    spread = replace(points, y=offsets**2).means(starts).y
    y[1:-1] -= spread[1:-1] * np.diff(np.diff(y) / np.diff(x)) / (x[2:] - x[:-2])
    return means

"""What can be read off points that are sorted by x, with no model."""

import math
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from gradfit.data.points import Points
from gradfit.data.sums import dot
from gradfit.problem.likelihoods import Likelihood

CHANCE_MARGIN = 10.0  # In units of χ².
# White noise has a correlation below 2.5/√n in 99 cases of 100. Among few points that would allow any.
CHANCE_CORRELATION, MOST_CORRELATION = 2.5, 0.4
COARSE, TREND = 40, 12  # Running means over the points divided by these show broad features, and their base.
DULL_SHARE = 0.5  # Beside a share of 1 for each way to stand out, so that no point is passed over.
MANY_POINTS = 2000  # Among so many, noise would outweigh a narrow feature without a higher power.
# The shares of a sample that lie across the data, near its start where decays are quick, and at its features.
ACROSS, EARLY, STANDING_OUT = 1 / 2, 1 / 8, 3 / 8
SPARSEST_GRID, OFF_GRID = 20, 1e-3  # In steps: to each point, and by which a gap may be off.
CLOSE_GAPS = 0.3  # The quantile of uneven gaps that sets the highest frequency.
# Binning then loses 2 % of a peak's power, and the peaks fall between no bins.
CELLS_PER_CYCLE, PADDING = 12, 6
MOST_CELLS, MOST_PERIODOGRAM_BINS = 1 << 18, 1 << 21  # They bound the time of the FFT.
CYCLES, FEWEST_FOR_CYCLES = 8, 4  # The periodogram's peaks worth a try; the distinct x that can show one.
# Spikes lie so many times further from the median than this quantile of the points: 5.6 σ for normal noise.
SPIKE, USUAL = 6, 0.65
LONGEST_SPIKE, FEWEST_FOR_SPIKES = 3, 12  # Points. Among fewer, a spike cannot be told from a feature.


def thinned(points: Points, most: int) -> Points:
    return points.take(slice(None, None, len(points) // most + 1))


def smoothed(values: np.ndarray, radius: int) -> np.ndarray:
    """A running mean, which narrows at the ends."""
    sums = np.zeros(values.size + 1)
    values.cumsum(out=sums[1:])
    index = np.arange(values.size)
    low, high = np.maximum(index - radius, 0), np.minimum(index + (radius + 1), values.size)
    return (sums[high] - sums[low]) / (high - low)


def running_median(values: np.ndarray, radius: int) -> np.ndarray:
    from scipy.ndimage import median_filter

    return median_filter(values, 2 * radius + 1, mode="mirror")


def interest(residuals: np.ndarray) -> np.ndarray:
    """How much each point stands out, in height or in slope. The shares add up to 1."""
    n = residuals.size
    centred = residuals - np.median(residuals)
    fine, coarse = smoothed(centred, 1), smoothed(centred, max(1, n // COARSE))
    above_trend = fine - smoothed(centred, max(2, n // TREND))
    shares = np.full(n, DULL_SHARE / n)
    for signal in (fine, coarse, above_trend, np.gradient(coarse) if n > 1 else fine):
        if (top := np.abs(signal).max()) > 0:
            strength = np.square(np.square(signal / top))
            strength = strength if n < MANY_POINTS else np.square(strength)
            shares += strength / strength.sum()
    return shares / shares.sum()


def sample_rows(shares: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """About `count` rows, in order. `shares` says how much each point stands out."""
    n = shares.size
    if n <= count:
        return np.arange(n)
    across, early, standing = (int(share * count) for share in (ACROSS, EARLY, STANDING_OUT))
    ends = np.cumsum(shares)
    rows = [
        (np.arange(across) + rng.random(across)) * (n / across),
        n ** (np.arange(early) / (early - 1)) - 1,
        ends.searchsorted((np.arange(standing) + rng.random(standing)) / standing * ends[-1]),
    ]
    return np.unique(np.concatenate(rows).astype(int).clip(max=n - 1))


def correlation_of(values: np.ndarray) -> float:
    return dot(values[1:], values[:-1]) / (dot(values, values) or np.inf)


def memory(correlation: float) -> float:
    """By how much AR(1) noise is stronger over long stretches than its variance suggests."""
    return (1 + correlation) / (1 - correlation)


def looks_like_noise(residuals: np.ndarray) -> bool:
    """Whether neighbouring residuals are no more alike than chance would make them."""
    return correlation_of(residuals) < min(MOST_CORRELATION, CHANCE_CORRELATION / residuals.size**0.5)


def chance_gain(n: int) -> float:
    """The χ² that a feature rarely takes from n points of noise: 2 ln n for lying anywhere, and a margin."""
    return 2 * math.log(n) + CHANCE_MARGIN


def even_spacing(x: np.ndarray) -> float | None:
    """The step of the grid that x lies on, gaps and repeats allowed."""
    gaps = np.diff(np.unique(x))
    if not gaps.size:
        return None
    steps = np.round(gaps / gaps.min())
    step = gaps.sum() / steps.sum()
    is_grid = steps.sum() < SPARSEST_GRID * x.size and np.abs(gaps / step - steps).max() < OFF_GRID
    return float(step) if is_grid else None


def strongest_cycles(x: np.ndarray, y: np.ndarray, count: int = CYCLES) -> tuple[np.ndarray, np.ndarray]:
    """The periodogram's peaks, as cycles across the range of x, and their power. x may be uneven.

    The points are put on a grid much finer than their spacing, so that one FFT does the sums.
    """
    distinct = np.unique(x[np.isfinite(x)])
    if distinct.size < FEWEST_FOR_CYCLES:
        return np.ones(1), np.ones(1)
    span, usable = distinct[-1] - distinct[0], np.isfinite(x)
    u, y = (x[usable] - distinct[0]) / span, y[usable] - y[usable].mean()
    y = y - (u - u.mean()) * ((u - u.mean()) @ y / ((u - u.mean()) ** 2).sum())
    step = even_spacing(distinct)
    # Uneven points can show cycles beyond the limit that their mean spacing would set.
    limit = span / (2 * (step or np.quantile(np.diff(distinct), CLOSE_GAPS)))
    cells = round(span / step) if step else int(min(CELLS_PER_CYCLE * limit, MOST_CELLS))
    size = 1 << int(np.ceil(np.log2(max(cells + 1, min(PADDING * cells, MOST_PERIODOGRAM_BINS)))))
    power = np.abs(np.fft.rfft(np.bincount(np.rint(u * cells).astype(int), y), size)) ** 2
    power = np.append(power[: int(limit * size / cells) + 1], 0)
    tops = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:]))
    tops = tops[np.argpartition(-power[tops], count)[:count]] if tops.size > count else tops
    tops = tops[np.argsort(-power[tops], kind="stable")]
    return (tops * cells / size, power[tops]) if tops.size else (np.ones(1), np.ones(1))


class Outline:
    """What guides the draws: where the values stand out, and their cycles. Models can share one."""

    def __init__(self, values: np.ndarray, weights: np.ndarray | float = 1.0) -> None:
        self.values, self.shares = values, interest(values * weights)
        self.cycles: dict[Hashable, tuple[np.ndarray, np.ndarray]] = {}  # By the function of x.


def without_spikes(points: Points, radius: int = LONGEST_SPIKE) -> Points:
    """The points that lie near the running median (Hampel's filter). Runs of up to `radius` points go."""
    if len(points) < FEWEST_FOR_SPIKES or len(points.x) > 1:
        return points
    distance = np.abs(points.y - running_median(points.y, radius))
    usual = np.maximum(np.quantile(distance, USUAL), running_median(distance, radius + 2))
    return points.take(distance <= SPIKE * usual)


def for_search(points: Points, loss: Likelihood) -> Points:
    """The points in order, changed so that least squares on them comes close to the loss."""
    points = points.in_order()
    if loss.models_variance:
        level = smoothed(points.y, 1) if len(points.x) == 1 else points.y
        return replace(points, weights=loss.rough_weights(points, level))
    return without_spikes(points) if loss.is_robust else points

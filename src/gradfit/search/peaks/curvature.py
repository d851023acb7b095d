"""How a series bends at each scale, and the stretches where it bends more than its noise does."""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from numba import types

from gradfit.engine.jit import FLOAT, INT, inline, kernel, reads, writes

CLIP = 2.5  # In standard deviations. Larger values are signal, and do not count towards the noise.
CLIPPED_RMS = 0.9546  # Of a unit Gaussian, so clipped.
QUIET_SHARE = 0.4  # At least this much of a series counts as noise, so that padding cannot set its size.
NEIGHBOURHOOD = 8, 20  # Noise is also measured around each lobe: this many lags, and points, to each side.
SURE_EXCESS = 0.75  # Of the noise found there. So few samples are uncertain, and the lobe adds to them.
# A peak bends the other way at both feet, where the edge of a step or of a flat top has one foot.
FOOT_SHARE = 0.35  # Of a weak lobe. A Gaussian's feet have about 0.55.
FOOT_SCORE = 4.0  # In standard deviations, for a strong lobe: a shoulder's inner foot is slight.
LEAST_FOOT = 0.03  # Of any lobe, since a bent background gives every flat top a little curvature.

# The columns of a table of lobes. Places are in points.
LAG, LEFT, RIGHT, APEX, SIZE, SCORE, LEFT_FOOT, RIGHT_FOOT, FIELDS = range(9)


@lru_cache(maxsize=64)
def lags_for(n: int) -> list[int]:
    """In half octaves, up to a third of the series."""
    return sorted({round(2 ** (k / 2)) for k in range(max(1, int(2 * math.log2(n / 3)) + 1))})


@kernel(types.void(reads(1), reads(1), INT, writes(1), writes(1)))
def _bend(sums: np.ndarray, variances: np.ndarray, lag: int, bends: np.ndarray, scores: np.ndarray) -> None:
    """`sums` is the mirrored series summed twice, and `variances` is summed once."""
    n, gain = bends.size, (8 * lag**2 + 10) / (3 * lag**3 * (2 * lag + 1))
    far_left, left, middle = sums[n - 1 - 2 * lag :], sums[n - 1 - lag :], sums[n - 1 :]
    right, far_right = sums[n - 1 + lag :], sums[n - 1 + 2 * lag :]
    before, after, scale = variances[n - 1 - lag :], variances[n + lag :], 1 / lag**2
    for i in range(n):
        bends[i] = (4 * (left[i] + right[i]) - far_left[i] - far_right[i] - 6 * middle[i]) * scale
        scores[i] = bends[i] / math.sqrt(gain * (after[i] - before[i]))


def curvatures(y: np.ndarray, variances: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """For each lag, the Mexican-hat transform: minus the second difference of y smoothed by a triangle.

    It comes in the units of y, and as scores: in standard deviations of white noise with these variances.
    Each lag overwrites the arrays of the one before.
    """
    n, end = y.size, max(1, y.size // 30)
    # The series is mirrored at its ends, where a slope would make a kink.
    level = y - (y[-end:].sum() - y[:end].sum()) / (end * max(n - end, 1)) * np.arange(n)
    level -= level.sum() / n
    sums, summed = (np.concatenate((v[::-1], v, v[::-1])).cumsum() for v in (level, variances))
    sums, (bends, scores) = sums.cumsum(), np.empty((2, n))
    for lag in lags_for(n):
        _bend.run(sums, summed, lag, bends, scores)
        yield lag, bends, scores


@inline
def _quiet_size(values: np.ndarray, least: float, stride: int) -> float:
    # By chance, a larger share of few values can lie close to 0.
    size, share = least, min(QUIET_SHARE + 1.5 * math.sqrt(stride / values.size), 0.9)
    while True:
        count, kept, power, limit = 0, 0, 0.0, (CLIP * size) ** 2
        for i in range(0, values.size, stride):
            square = values[i] * values[i]
            count, kept, power = count + 1, kept + (not square > limit), power + square * (square <= limit)
        found = 2 * size if kept < share * count else math.sqrt(power / kept) / CLIPPED_RMS
        if not found > 1.003 * size:
            return max(found, size)
        size = found


@kernel(FLOAT(reads(1), FLOAT, INT))
def quiet_size(values: np.ndarray, least: float, stride: int) -> float:
    """The standard deviation of the quiet part of the values, by clipping upwards from a positive `least`."""
    return _quiet_size(values, least, stride)


@inline
def _excess_around(noise: np.ndarray, apex: int, lag: int) -> float:
    """Noise is often larger on a peak or in its wings than on the baseline. That is 1 in each row here.

    The rows are at this lag and at half of it. Noise is raised in both, and neighbours raise only the first.
    """
    reach, excess = max(NEIGHBOURHOOD[0] * lag, NEIGHBOURHOOD[1]), math.inf
    for row in range(2):
        near = noise[row][max(apex - reach, 0) : apex + reach + 1]
        excess = min(excess, _quiet_size(near, 1.0, lag // 3 + 1))
    return max(1.0, SURE_EXCESS * excess)


@kernel(INT(reads(1), reads(1), INT, writes(2)))
def list_lobes(bends: np.ndarray, scores: np.ndarray, lag: int, lobes: np.ndarray) -> int:
    """The stretches between points of inflection, from left to right. Returns how many there are."""
    n, count, left, apex = bends.size, 0, -1.0, 0
    for i in range(1, n + 1):
        if i < n and (bends[i] > 0) == (bends[i - 1] > 0):
            apex = i if abs(bends[i]) > abs(bends[apex]) else apex
            continue
        right = i - bends[i] / (bends[i] - bends[i - 1]) if i < n else float(n)
        lobes[count, LAG], lobes[count, LEFT], lobes[count, RIGHT] = lag, left, right
        lobes[count, APEX], lobes[count, SIZE], lobes[count, SCORE] = apex, bends[apex], abs(scores[apex])
        count, left, apex = count + 1, right, i
    return count


@kernel(INT(reads(2), reads(2), FLOAT, FLOAT, FLOAT, FLOAT, writes(2)))
def keep_standing(
    lobes: np.ndarray,
    noise_scores: np.ndarray,
    noise: float,
    least_noise: float,
    large: float,
    threshold: float,
    kept: np.ndarray,
) -> int:
    """The lobes that stand on two feet and out of the noise around them. Returns how many there are.

    A `large` one need only stand out of `least_noise`: where peaks are crowded, no place is quiet.
    """
    count = 0
    for k in range(1, len(lobes) - 1):
        size, score = abs(lobes[k, SIZE]), lobes[k, SCORE]
        if not score > threshold * (least_noise if size > large else noise):
            continue
        apex, lag = int(lobes[k, APEX]), int(lobes[k, LAG])
        score /= least_noise if size > large else noise * _excess_around(noise_scores, apex, lag)
        foot = min(abs(lobes[k - 1, SIZE]), abs(lobes[k + 1, SIZE])) / size
        if score > threshold and foot > max(min(FOOT_SHARE, FOOT_SCORE / score), LEAST_FOOT):
            for field in range(SCORE):
                kept[count, field] = lobes[k, field]
            kept[count, SCORE] = score
            kept[count, LEFT_FOOT], kept[count, RIGHT_FOOT] = lobes[k - 1, APEX], lobes[k + 1, APEX]
            count += 1
    return count


@kernel(types.void(reads(1), reads(1), INT, INT, writes(2)))
def keep_strongest(bends: np.ndarray, scores: np.ndarray, lag: int, sign: int, best: np.ndarray) -> None:
    """At each point: the score, bend and lag of the strongest bump of this sign, or for 0 of either."""
    for i in range(bends.size):
        strength = sign * scores[i] if sign else abs(scores[i])
        if strength > best[0, i]:
            best[0, i], best[1, i], best[2, i] = strength, bends[i], lag

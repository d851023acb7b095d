"""Noise whose size changes: with the height of the curve, and then with whatever is left along x.

Each entry of the data is a sum of squared residuals, `power`, with its degrees of freedom, `freedom`.
"""

from typing import NamedTuple

import numpy as np

from gradfit.data.sums import dot

# Twice the gain in log likelihood that admits each kind, beyond the logarithm of the number of points.
# White noise passes about once in a hundred fits.
EVIDENCE_BY_LEVEL, EVIDENCE_ALONG_X = 2.5, 6.0
FEWEST_POINTS = 8
MOST_STRETCHES = 1024
_OFFSETS = np.geomspace(30, 1e-3, 31)
_LEVELS = np.append(0.0, np.geomspace(1e-4, 1, 96))
# (offset + level)^1 is the law of counts, and (offset + level)² that of noise in proportion to the signal.
_LAWS = np.array([(offset, exponent) for exponent in (1.0, 2.0) for offset in _OFFSETS])
_LOG_VARIANCES = _LAWS[:, 1:] * np.log(_LAWS[:, :1] + _LEVELS)
_PRECISIONS = np.exp(-_LOG_VARIANCES)


class Unevenness(NamedTuple):
    shape: np.ndarray  # The variance at each entry, up to a factor.
    other: np.ndarray | None  # The same, one standard error away.
    window: float = np.inf  # The degrees of freedom behind each value, where they are local.


def _heavy_tails(power: np.ndarray, freedom: np.ndarray, shape: np.ndarray) -> float:
    """By how much single large residuals inflate the evidence (Koenker, 1981): 1 for Gaussian noise."""
    relative = power / shape
    relative *= freedom.sum() / relative.sum()
    return max(1.0, float(((relative - freedom) ** 2).sum() / (2 * freedom.sum())))


def by_level(power: np.ndarray, freedom: np.ndarray, fitted: np.ndarray) -> Unevenness | None:
    """A variance that grows with the size of the fitted value."""
    level = np.abs(fitted)
    level -= level.min()
    if not level.max() > 1e-9 * np.abs(fitted).max():
        return None
    level /= level.max()
    nearest = np.rint(np.log(np.maximum(level, 1e-5) / 1e-4) / np.log(_LEVELS[2] / _LEVELS[1])) + 1
    nearest = nearest.clip(0).astype(np.intp)
    powers, freedoms = (np.bincount(nearest, values, _LEVELS.size) for values in (power, freedom))
    gains = -freedoms.sum() * np.log(_PRECISIONS @ powers / powers.sum()) - _LOG_VARIANCES @ freedoms
    best = int(np.argmax(gains))
    if gains[best] < (needed := EVIDENCE_BY_LEVEL + np.log(freedoms.sum())):
        return None
    offset, exponent = _LAWS[best]
    shape = (offset + level) ** exponent
    if gains[best] < needed * _heavy_tails(power, freedom, shape):
        return None
    logs = np.log(shape)
    logs -= dot(logs, freedom) / freedom.sum()
    return Unevenness(shape, shape * np.exp(logs * np.sqrt(2 / dot(logs**2, freedom))))


def along_x(power: np.ndarray, freedom: np.ndarray) -> Unevenness | None:
    """A running mean of the squares, with the window that best predicts each point from the others."""
    n = power.size
    firsts = np.arange(0, n, -(-n // MOST_STRETCHES))
    powers, freedoms = np.add.reduceat(power, firsts), np.add.reduceat(freedom, firsts)
    count, total = powers.size, freedoms.sum()
    powers = powers * (total / powers.sum())
    radii = np.unique((count / 2 ** np.arange(1.5, 11, 0.75)).astype(int))
    radii = radii[(2 * radii + 1) * total / count >= FEWEST_POINTS][:, None]
    if not radii.size:
        return None
    index = np.arange(count)
    low, high = np.maximum(index - radii, 0), np.minimum(index + radii + 1, count)
    near_power, near_freedom = (
        sums[high] - sums[low] for sums in (np.append(0, np.cumsum(v)) for v in (powers, freedoms))
    )
    others = np.maximum((near_power - powers) / np.maximum(near_freedom - freedoms, 1e-3), 1e-9)
    gains = total - np.log(others) @ freedoms - (1 / others) @ powers
    best = int(np.argmax(gains))
    if gains[best] < (needed := EVIDENCE_ALONG_X + np.log(total)):
        return None
    shape = np.repeat(np.maximum(near_power[best] / near_freedom[best], 1e-9), np.diff(firsts, append=n))
    if gains[best] < needed * _heavy_tails(power, freedom, shape):
        return None
    return Unevenness(shape, None, float(near_freedom[best].mean()))


def unevenness(power: np.ndarray, freedom: np.ndarray, fitted: np.ndarray) -> Unevenness | None:
    """None where the noise is as even as chance would leave it."""
    if freedom.sum() < FEWEST_POINTS - 2 or power.size < 2 or not power.sum() > 0:
        return None
    first = by_level(power, freedom, fitted)
    second = along_x(power if first is None else power / first.shape, freedom)
    if first is None or second is None:
        return first or second
    assert first.other is not None
    return Unevenness(first.shape * second.shape, first.other * second.shape, second.window)

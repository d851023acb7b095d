"""Noise whose size changes: with the height of the curve, and then with whatever is left along x.

Each entry of the data is a sum of squared residuals, `power`, with its degrees of freedom, `dof`.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gradfit.data.sums import dot
from gradfit.threads import spans

# Twice the gain in log likelihood that admits each kind, beyond the logarithm of the number of points.
# White noise passes about once in a hundred fits.
EVIDENCE_BY_LEVEL, EVIDENCE_ALONG_X = 2.5, 6.0
FEWEST_POINTS = 8
MOST_STRETCHES = 1024
POINTS_AT_A_TIME = 1 << 15
_OFFSETS = np.geomspace(30, 1e-3, 31)
_LEVELS = np.append(0.0, np.geomspace(1e-4, 1, 96))
_LOG_STEP = np.log(_LEVELS[2] / _LEVELS[1])
# (offset + level)^1 is the law of counts, and (offset + level)² that of noise in proportion to the signal.
_LAWS = np.array([(offset, exponent) for exponent in (1.0, 2.0) for offset in _OFFSETS])
_LOG_VARIANCES = _LAWS[:, 1:] * np.log(_LAWS[:, :1] + _LEVELS)
_PRECISIONS = np.exp(-_LOG_VARIANCES)
LEVEL = 1e-9  # A curve that varies by less of its size is level.
LEAST_VARIANCE, LEAST_DOF = 1e-9, 1e-3  # They keep a window of exact or of lone points from dividing by zero.


class Unevenness(NamedTuple):
    shape: np.ndarray  # The variance at each entry, up to a factor.
    other: np.ndarray | None  # The same, one standard error away.
    window: float = np.inf  # The degrees of freedom behind each value, where they are local.


def _heavy_tails(power: np.ndarray, dof: np.ndarray, shape: np.ndarray) -> float:
    """By how much single large residuals inflate the evidence (Koenker, 1981): 1 for Gaussian noise."""
    relative = power / shape
    relative *= dof.sum() / relative.sum()
    relative -= dof
    return max(1.0, dot(relative, relative) / (2 * dof.sum()))


def by_level(power: np.ndarray, dof: np.ndarray, fitted: np.ndarray) -> Unevenness | None:
    """A variance that grows with the size of the fitted value."""
    level = np.abs(fitted)
    least, most = level.min(), level.max()
    if not most - least > LEVEL * most:
        return None
    level -= least
    level /= most - least
    powers, dofs = np.zeros((2, _LEVELS.size))
    for begin, end in spans(level.size, POINTS_AT_A_TIME):
        steps = np.log(np.maximum(level[begin:end] / _LEVELS[1], _LEVELS[1] / _LEVELS[2])) / _LOG_STEP
        nearest = (steps + 1.5).astype(np.intp)
        powers += np.bincount(nearest, power[begin:end], _LEVELS.size)
        dofs += np.bincount(nearest, dof[begin:end], _LEVELS.size)
    gains = -dofs.sum() * np.log(_PRECISIONS @ powers / powers.sum()) - _LOG_VARIANCES @ dofs
    best = int(np.argmax(gains))
    if gains[best] < (needed := EVIDENCE_BY_LEVEL + np.log(dofs.sum())):
        return None
    offset, exponent = _LAWS[best]
    shape = np.power(np.add(level, offset, out=level), exponent, out=level)
    if gains[best] < needed * _heavy_tails(power, dof, shape):
        return None
    logs = np.log(shape)
    logs -= dot(logs, dof) / dof.sum()
    logs *= np.sqrt(2 / np.einsum("i,i,i", logs, logs, dof))
    return Unevenness(shape, shape * np.exp(logs, out=logs))


@lru_cache(maxsize=4)
def _windows(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The windows' widths, from the widest; for each a row of where it starts, and one of where it ends."""
    radii = np.array(sorted({int(count / 2 ** (1.5 + 0.75 * k)) for k in range(13)}, reverse=True))
    index, column = np.arange(count), radii[:, None]
    return 2 * radii + 1, np.maximum(index - column, 0), np.minimum(index + column + 1, count)


def along_x(power: np.ndarray, dof: np.ndarray) -> Unevenness | None:
    """A running mean of the squares, with the window that best predicts each point from the others."""
    n = power.size
    firsts = np.arange(0, n, -(-n // MOST_STRETCHES))
    powers, dofs = np.add.reduceat(power, firsts), np.add.reduceat(dof, firsts)
    count, total = powers.size, dofs.sum()
    powers = powers * (total / powers.sum())
    widths, low, high = _windows(count)
    if not (usable := np.count_nonzero(widths * (total / count) >= FEWEST_POINTS)):
        return None
    running = (np.append(0, np.cumsum(values)) for values in (powers, dofs))
    near_power, near_freedom = (sums.take(high[:usable]) - sums.take(low[:usable]) for sums in running)
    others = np.maximum((near_power - powers) / np.maximum(near_freedom - dofs, LEAST_DOF), LEAST_VARIANCE)
    gains = total - np.log(others) @ dofs - (1 / others) @ powers
    best = int(np.argmax(gains))
    if gains[best] < (needed := EVIDENCE_ALONG_X + np.log(total)):
        return None
    shape = np.repeat(
        np.maximum(near_power[best] / near_freedom[best], LEAST_VARIANCE), np.diff(firsts, append=n)
    )
    if gains[best] < needed * _heavy_tails(power, dof, shape):
        return None
    return Unevenness(shape, None, float(near_freedom[best].mean()))


def unevenness(power: np.ndarray, dof: np.ndarray, fitted: np.ndarray) -> Unevenness | None:
    """None where the noise is as even as chance would leave it."""
    if dof.sum() < FEWEST_POINTS - 2 or power.size < 2 or not power.sum() > 0:
        return None
    first = by_level(power, dof, fitted)
    second = along_x(power if first is None else power / first.shape, dof)
    if first is None or second is None:
        return first or second
    assert first.other is not None
    return Unevenness(first.shape * second.shape, first.other * second.shape, second.window)

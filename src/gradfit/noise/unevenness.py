"""Noise whose size changes: with the height of the curve, and then with whatever is left along x.

Each entry of the data is a sum of squared residuals, `power`, with its degrees of freedom, `dof`.
"""

import math
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gradfit.data.sums import dot
from gradfit.threads import spans

# Twice the gain in log likelihood that admits each kind, beyond the logarithm of the number of points.
# White noise passes 1 in 30 fits of up to 30 points, and 1 in 100 of a hundred.
EVIDENCE_BY_LEVEL, EVIDENCE_ALONG_X = 0.7, 6.0
EVIDENCE_PER_LOG, EVIDENCE_IF_FEW = 2.1, 4.1  # Among few points: times that logarithm, and at most.
TOO_STEEP = 1.5  # For each power: the handicap of a law whose noise would vanish before the curve does.
FEW_FOR_TAILS = 20  # Degrees of freedom. So few cannot show heavy tails.
FEWEST_POINTS = 8
FEWEST_SPARE = 2.5  # Degrees of freedom. Two cannot show a law.
# Squares are first summed over stretches of x: at most so many, and of half a window unless that leaves few.
MOST_STRETCHES, FEW_STRETCHES = 1024, 128
SHORT, SHORT_MODEL = 100, 8  # Entries and parameters. Up to these, each law of the noise gets its own fit.
POINTS_AT_A_TIME = 1 << 15
_OFFSETS = np.geomspace(30, 1e-3, 31)
_LEVELS = np.append(0.0, np.geomspace(1e-4, 1, 96))
_LOG_STEP = np.log(_LEVELS[2] / _LEVELS[1])
# (offset + level)^1 is the law of counts, and (offset + level)² that of noise in proportion to the signal.
_LAWS = np.array([(1.0, 0.0), *((offset, exponent) for exponent in (1.0, 2.0) for offset in _OFFSETS)])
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


class Refits(NamedTuple):
    """Of few points, a fit takes the noisiest's noise and spreads it over the others. So each law is judged
    by the restricted likelihood of a linear refit with its weights."""

    table: np.ndarray  # [J r]ᵀ
    sizes: np.ndarray
    scatter: np.ndarray

    def gains(self, nearest: np.ndarray) -> np.ndarray:
        precisions, width = _PRECISIONS[:, nearest], len(self.table)
        grams = precisions @ (self.table[:, None] * self.table).reshape(width**2, -1).T
        grams[:, -1] += precisions @ self.scatter
        logs = 2 * np.log(np.linalg.cholesky(grams.reshape(-1, width, width)).diagonal(axis1=1, axis2=2))
        costs = logs.sum(axis=1) + (self.sizes.sum() - width) * logs[:, -1]
        costs += _LOG_VARIANCES[:, nearest] @ self.sizes
        return costs[0] - costs


def _levels(fitted: np.ndarray) -> tuple[np.ndarray, float]:
    """The size of the fitted values, from 0 to 1, and the offset that makes it proportional to them."""
    level = np.abs(fitted)
    least, most = level.min(), level.max()
    span = most - least if most - least > LEVEL * most else np.inf
    return np.divide(np.subtract(level, least, out=level), span, out=level), least / span


def shape_of(law: Any, fitted: np.ndarray) -> np.ndarray:
    return (_levels(fitted)[0] + _LAWS[law, 0]) ** _LAWS[law, 1]


def level_gains(fitted: np.ndarray, power: np.ndarray, dof: np.ndarray, refits: Refits | None) -> np.ndarray:
    """For each law, twice its gain in log likelihood over even noise."""
    (level, natural), (powers, dofs) = _levels(fitted), np.zeros((2, _LEVELS.size))
    for begin, end in spans(level.size, POINTS_AT_A_TIME):
        steps = np.log(np.maximum(level[begin:end] / _LEVELS[1], _LEVELS[1] / _LEVELS[2])) / _LOG_STEP
        nearest = (steps + 1.5).astype(np.intp)
        if refits:
            with suppress(np.linalg.LinAlgError):
                return refits.gains(nearest) - TOO_STEEP * (_LAWS[:, 0] < natural / 2) * _LAWS[:, 1]
        powers += np.bincount(nearest, power[begin:end], _LEVELS.size)
        dofs += np.bincount(nearest, dof[begin:end], _LEVELS.size)
    return -dofs.sum() * np.log(_PRECISIONS @ powers / powers.sum()) - _LOG_VARIANCES @ dofs


def by_level(
    power: np.ndarray, dof: np.ndarray, fitted: np.ndarray, refits: Refits | None, usual: int
) -> Unevenness | None:
    """A variance that grows with the fitted value, by the `usual` law unless another is better."""
    gains, total = level_gains(fitted, power, dof, refits), dof.sum()
    needed = max(
        min(EVIDENCE_PER_LOG * math.log(total), EVIDENCE_IF_FEW), EVIDENCE_BY_LEVEL + math.log(total)
    )
    gain = gains[best := np.argmax(gains)] - gains[usual]
    if gain > needed and total > FEW_FOR_TAILS:
        needed *= _heavy_tails(power, dof, shape_of(best, fitted))
    if not gain > needed:
        return Unevenness(shape_of(usual, fitted), None) if usual else None
    # The likeliest law of a few points is often an extreme one, so the laws are averaged. Beforehand, the
    # most probable are those whose noise would vanish with the curve.
    level, natural = _levels(fitted)
    weights = np.exp((gains - gains[best] - np.abs(np.log(_LAWS[:, 0] / max(natural, _OFFSETS[-1])))) / 2)
    weights /= weights.sum()
    mean = weights @ _LOG_VARIANCES
    rises = _LOG_VARIANCES[:, -1] - _LAWS[:, 1] * np.log(_LAWS[:, 0] + np.median(level))
    rises -= weights @ rises
    away = weights * rises @ (_LOG_VARIANCES - mean) / math.sqrt(weights @ rises**2 + LEAST_VARIANCE)
    shape, other = (np.interp(level, _LEVELS, np.exp(own)) for own in (mean, mean + away))
    return Unevenness(shape, other)


@lru_cache(maxsize=4)
def _windows(n: int, curves: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Where each stretch starts; the windows' widths in stretches, from the widest; and for each width a row
    of where the windows start, and one of where they end. None reaches into another curve."""
    step = max(-(-n // MOST_STRETCHES), min(FEWEST_POINTS // 2, n // FEW_STRETCHES))
    parts = [np.arange(*ends, step) for ends in pairwise((*curves, n))]
    counts = np.array([part.size for part in parts])
    ends, widest = np.repeat(counts.cumsum(), counts), counts.max() * (1 if len(curves) > 1 else 2**-1.5)
    radii = np.array(sorted({int(widest / 2 ** (0.75 * k)) for k in range(13)}, reverse=True))
    index, column = np.arange(ends.size), radii[:, None]
    low, high = np.maximum(index - column, ends - counts.repeat(counts)), np.minimum(index + column + 1, ends)
    return np.concatenate(parts), (high - low).max(axis=1), low, high


def along_x(power: np.ndarray, dof: np.ndarray, curves: np.ndarray) -> Unevenness | None:
    """A running mean of the squares, with the window that best predicts each point from the others."""
    firsts, widths, low, high = _windows(n := power.size, tuple(curves.tolist()))
    powers, dofs = np.add.reduceat(power, firsts), np.add.reduceat(dof, firsts)
    count, total = powers.size, dofs.sum()
    powers = powers * (total / powers.sum())
    if not (usable := np.count_nonzero(widths * (total / count) >= FEWEST_POINTS)):
        return None
    sums = np.zeros((2, count + 1))
    sums[:, 1:] = powers.cumsum(), dofs.cumsum()
    near_power, near_freedom = sums.take(high[:usable], axis=1) - sums.take(low[:usable], axis=1)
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


def unevenness(
    power: np.ndarray,
    dof: np.ndarray,
    fitted: np.ndarray,
    curves: np.ndarray,
    refits: Refits | None = None,
    usual: int = 0,
) -> Unevenness | None:
    """None where the noise is as even as chance would leave it. `curves` says where each begins."""
    if (dof.sum() < FEWEST_SPARE and not usual) or power.size < 2 or not power.sum() > 0:
        return None
    first = by_level(power, dof, fitted, refits, usual)
    second = along_x(power if first is None else power / first.shape, dof, curves)
    if first is None or second is None:
        return first or second
    other = None if first.other is None else first.other * second.shape
    return Unevenness(first.shape * second.shape, other, second.window)

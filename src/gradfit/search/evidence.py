"""The evidence for a law: -2 ln of the marginal likelihood, under the likeliest noise.

The prior on the parameters is Zellner's g-prior, with g estimated from the data (Liang and others, 2008).
Among many points that is BIC with a dearer parameter. Among few, it knows that a close fit is easily luck.
"""

import math
from typing import NamedTuple

import numpy as np

from gradfit.data.points import Points
from gradfit.data.sums import dot
from gradfit.search.score import score, zellner
from gradfit.solvers.solution import Solution

LEAST_SIGNAL = 30.0  # A curve that someone fits is expected to vary at least this much more than its noise.
ROUNDING = 1e-26  # A sum of squares below this share of the data's is no misfit.
NOISE_RARITY = 3.0  # Of correlated noise, growing noise or an outlier, on top of its parameter.
# Noise forgets itself this often across the data, at least. Anything slower is the curve.
LEAST_STRETCHES = 15
MOST_OUTLIERS, POINTS_PER_OUTLIER = 3, 7
SUSPECT = 4.0  # In variances. A point that misses by less is not worth trying as an outlier.
MOST_LEVERAGE = 0.75  # The fit rests on such a point, so its tangent says little of a fit without it.
# What is added to the misfit of a model that must excel: the lesser of these shares of it and of its gain.
HANDICAP, HANDICAP_OF_EXPLAINED = 0.5, 0.1
# The noise's size is (level + floor)^power, with the level as a share of its greatest.
NOISE_POWERS, NOISE_FLOORS = (0.5, 1.0), (0.0, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3)
LEAST_LEVEL = 1e-12  # Likewise a share. A lower one would give its point all the weight.
TINY = 1e-300  # It keeps logarithms finite.
SMOOTH_DEGREE = 8  # A polynomial of this degree follows most of any smooth misfit.


class Evidence(NamedTuple):
    score: float
    penalty: float  # What one more parameter would add to the score.
    outliers: tuple[int, ...] = ()  # The rows that it was cheaper to leave out.


def _innovations(values: np.ndarray, correlation: float) -> float:
    """The sum of squares that is left of AR(1) noise."""
    steps = values[1:] - correlation * values[:-1]
    return dot(steps, steps) + (1 - correlation**2) * float(values[0]) ** 2


def evidence(solution: Solution, residuals: np.ndarray, must_excel: bool = False) -> Evidence:
    """The best of white noise, AR(1) noise and a few outliers. Scores compare across weights too."""
    points, p = solution.problem.points, solution.theta.size
    n, weights = len(points), np.ones(len(points)) if points.weights is None else points.weights
    if n <= p:
        return Evidence(0.0 if n == 1 else math.inf, 0.0)
    mass, floor = dot(weights, weights), ROUNDING * points.power + TINY
    centred = weights * (points.y - dot(weights * weights, points.y) / mass)
    rss, total = dot(residuals, residuals), dot(centred, centred)
    units = math.log(mass) - 2 * float(np.log(weights).sum())

    def option(rss: float, total: float, rarity: float = 0.0, outliers: tuple[int, ...] = ()) -> Evidence:
        """`total` is the sum of squares of a constant. An outlier is a parameter of its own."""
        if must_excel:
            rss += min(HANDICAP * rss, HANDICAP_OF_EXPLAINED * max(total - rss, 0.0))
        rss, n_free = max(rss, floor), p + len(outliers)
        explained = max(total - rss, 0.0)
        g = max(explained / max(n_free - 1, 1) / (rss / (n - n_free)), LEAST_SIGNAL * n)
        deviance, penalty = (n - 1) * math.log(rss + explained / (1 + g)) + units, zellner(g)
        return Evidence(score(deviance, n_free, penalty) + rarity, penalty.each, outliers)

    options = [option(rss, total)]
    if rss <= floor:
        return options[0]
    rho = min(dot(residuals[1:], residuals[:-1]) / rss, 1 - LEAST_STRETCHES / n)
    if len(points.x) == 1 and rho > 0:
        rarity = math.log(n / (1 - rho**2)) + NOISE_RARITY
        options.append(option(_innovations(residuals, rho), _innovations(centred, rho), rarity))
    rows: tuple[int, ...] = ()
    for row, gain in _outliers(solution, residuals):
        # It could have been at any of the points.
        rows, rss = (*rows, row), rss - gain
        options.append(option(rss, total, len(rows) * (2 * math.log(n) + NOISE_RARITY), rows))
    return min(options)


@np.errstate(all="ignore")
def _outliers(solution: Solution, residuals: np.ndarray) -> list[tuple[int, float]]:
    """The worst rows in turn, and by how much a refit without each would lower the sum of squares."""
    n, p = residuals.size, solution.theta.size
    most = min(MOST_OUTLIERS, n // POINTS_PER_OUTLIER, n - p - 2)
    limit = min(SUSPECT * math.log(n), n / SUSPECT) * dot(residuals, residuals) / n
    if most < 1 or np.abs(residuals).max() ** 2 < limit:
        return []
    jacobian = solution.problem.table(solution.theta)[:-1].T
    if not np.isfinite(jacobian).all():
        return []
    basis, found = np.linalg.qr(jacobian)[0], []
    residuals = residuals - basis @ (residuals @ basis)  # Only a converged fit has done this already.
    for _ in range(most):
        row = int(np.abs(residuals).argmax())
        alone = -basis @ basis[row]  # The part of a shift of this row that the model cannot follow.
        alone[row] += 1
        if alone[row] < 1 - MOST_LEVERAGE:
            break
        found.append((row, float(residuals[row] ** 2 / alone[row])))
        residuals -= alone * (residuals[row] / alone[row])
        basis = np.column_stack([basis, alone / math.sqrt(alone[row])])
    return found


def likeliest_weights(
    points: Points, curve: np.ndarray, outliers: tuple[int, ...]
) -> tuple[np.ndarray, float]:
    """The weights for noise that grows with the curve, and the χ² that they gain on the points' own."""
    level, kept = np.abs(curve), np.delete(np.arange(len(points)), outliers)
    # A reading of exactly 0 where the curve is 0 says nothing of the noise.
    level = np.maximum(level, max(level[points.y != 0].min(), LEAST_LEVEL * level.max())) / level.max()
    squares, own = np.square(points.y - curve)[kept], level[kept]

    def deviance(weights: np.ndarray, log_weights: float) -> float:
        return kept.size * math.log(dot(squares * weights, weights) + TINY) - 2 * log_weights

    options = []
    for floor in NOISE_FLOORS:
        logs = float(np.log(inverse := 1 / (own + floor)).sum())
        options += [(deviance(inverse**power, power * logs), power, floor) for power in NOISE_POWERS]
    (least, power, floor), stated = min(options), points.weigh(np.ones(len(points)))[kept]
    best = (level + floor) ** -power
    return best / best.max(), deviance(stated, float(np.log(stated).sum())) - least


class Leftovers(NamedTuple):
    """The χ² that the best pattern of each kind would take out of some residuals."""

    bump: float
    wave: float
    bend: float

    @classmethod
    def of(cls, residuals: np.ndarray) -> "Leftovers":
        n, sums = residuals.size, np.append(0.0, residuals.cumsum())
        widths = [2**k for k in range(1, n.bit_length() - 1)]
        bump = max((np.square(sums[width:] - sums[:-width]).max() / width for width in widths), default=0.0)
        wave = 2 * np.abs(np.fft.rfft(residuals, 2 << n.bit_length())).max() ** 2 / n
        # Legendre's polynomials are nearly orthogonal over the ranks.
        basis = np.polynomial.legendre.legvander((2 * np.arange(n) + 1) / n - 1, SMOOTH_DEGREE)
        bend = (np.square(residuals @ basis) / np.square(basis).sum(axis=0).clip(LEAST_LEVEL)).sum()
        variance = dot(residuals, residuals) / n or math.inf
        return cls(*(float(gain) / variance for gain in (bump, wave, bend)))

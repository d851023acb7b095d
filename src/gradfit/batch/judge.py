"""Which fits may have missed their curve's best minimum."""

import math
from typing import NamedTuple

import numpy as np

from gradfit.batch.kernels import patterns
from gradfit.problem.likelihoods.robust import MAD_OF_NORMAL
from gradfit.solvers.local import WELL_CONDITIONED
from gradfit.solvers.stack import StackedSolution

ROUNDING = 1e-20  # A cost below this share of the total sum of squares is that of an exact fit.
HINT = 2.5  # The misfit from which a retry is worth its small cost.
ALARM_MARGIN = 0.3  # Beyond the largest misfit that so many sound fits are expected to show.
RUNAWAY = 1e4  # Standard errors over the value. One that is merely near zero is seldom so near.
POLLED = 256  # So many fits tell the usual noise.
PLAUSIBLE = 7.0  # A cost varies by √(2/n) of itself; this is about five times that, in 1/√n.


def alarm_for(curves: int) -> float:
    """The misfit that chance gives to none of so many curves."""
    return max(HINT, math.sqrt(2 * math.log(max(curves, 1))) + ALARM_MARGIN)


class Verdict(NamedTuple):
    misfit: np.ndarray  # How far the residuals are from noise, in standard deviations of a normal law.
    missed: np.ndarray  # The share of the total sum of squares that is left and is not noise.
    failed: np.ndarray  # It `has_failed`, or is weak.
    weak: np.ndarray  # No better than a fit to noise would be.


class Usual(NamedTuple):
    """The logarithm of the residual variance across curves: its median and its standard deviation."""

    level: float = np.inf
    scatter: float = 1.0

    @classmethod
    def of(cls, solved: StackedSolution) -> "Usual":
        some = slice(None, None, len(solved) // POLLED + 1)
        logs = np.sort(np.log(solved.cost[some] / solved.problem.dof[some]))
        logs = logs[np.isfinite(logs)]
        if not logs.size:
            return cls()
        # The lower half, which the bad fits do not reach.
        level = logs[logs.size // 2]
        return cls(level, (level - logs[logs.size // 4]) / MAD_OF_NORMAL)


def has_failed(solved: StackedSolution) -> np.ndarray:
    """Not converged, ill-conditioned, or with a parameter that has run away to where it has no effect."""
    failed = ~(solved.converged & (solved.inflation <= WELL_CONDITIONED))
    noise = solved.cost / solved.problem.dof
    for k in np.flatnonzero(solved.problem.curve.layout.linear == 0):
        size = solved.theta[:, k] ** 2
        failed |= (solved.variances[:, k] * noise > RUNAWAY**2 * size) & (size > 0)
    return failed


def unclear(solved: StackedSolution, usual: Usual) -> np.ndarray:
    """The fits that their cost alone does not clear, so that their residuals must be looked at."""
    problem, points = solved.problem, solved.problem.points
    if not problem.cost_is_rss:
        return np.ones(len(solved), bool)
    allowed = problem.dof * (1 + PLAUSIBLE / np.sqrt(points.counts))
    most = np.minimum(np.minimum(points.roughness, np.exp(usual.level)) * allowed, problem.significant_rss)
    return has_failed(solved) | (solved.cost > np.maximum(most, ROUNDING * points.total_ss))


def judge(solved: StackedSolution, usual: Usual) -> Verdict:
    problem, points, left = solved.problem, solved.problem.points, solved.cost
    residuals = problem.residuals(solved.theta)
    if not problem.cost_is_rss:
        rss = np.einsum("ij,ij->i", residuals, residuals)
        left = np.minimum(rss, left) if problem.loss.is_robust else rss
    power, lagged, bump = found = np.empty((3, len(solved)))
    patterns.run(problem.loss.stabilised(residuals, points.y, problem.scale[:, None]), points.counts, found)
    n, dof = points.counts, problem.dof
    correlated = np.arctanh(lagged / power) * np.sqrt(n)
    # A likelihood ratio, less what the best of all the boxes gains on noise.
    bumpy = np.sqrt(-dof * np.log1p(-bump / power) - 2 * np.log(2 * n))
    costly = (np.log(solved.cost / dof) - usual.level) / np.maximum(usual.scatter, np.sqrt(2 / dof))
    misfit = np.fmax(np.fmax(correlated, bumpy), np.fmax(costly, 0))
    exact = solved.cost <= ROUNDING * points.total_ss
    misfit[exact | (points.total_ss == 0)] = 0
    misfit[~np.isfinite(solved.cost)] = np.inf
    missed = np.nan_to_num(left / points.total_ss * np.maximum(lagged, bump) / power, nan=np.inf)
    weak = ~(solved.has_signal if problem.loss.models_variance else left < problem.significant_rss)
    return Verdict(misfit, missed, (weak | has_failed(solved)) & ~exact, weak)

"""Which fits may have missed their curve's best minimum."""

from typing import NamedTuple

import numpy as np

from gradfit.many.block import Block
from gradfit.many.kernels import patterns
from gradfit.many.plan import Plan
from gradfit.many.solutions import Solutions
from gradfit.models.losses import POISSON, SQUARES
from gradfit.models.losses.robust import MAD_OF_NORMAL
from gradfit.solvers.local import WELL_CONDITIONED

ROUNDING = 1e-20  # A cost below this share of the data's spread is that of an exact fit.


class Verdict(NamedTuple):
    misfit: np.ndarray  # How far the residuals are from noise, in standard deviations of a normal law.
    missed: np.ndarray  # The share of the data's spread that is left and is not noise.
    failed: np.ndarray  # Not converged, ill-conditioned, or no better than a fit to noise would be.
    weak: np.ndarray  # The last of those.


class Usual(NamedTuple):
    """The logarithm of the residual variance across curves: its median and its standard deviation."""

    level: float
    scatter: float

    @classmethod
    def of(cls, plan: Plan, block: Block, solved: Solutions) -> "Usual":
        some = slice(None, None, len(block) // 256 + 1)
        logs = np.sort(np.log(solved.cost[some] / freedom(plan, block)[some]))
        logs = logs[np.isfinite(logs)]
        if not logs.size:
            return cls(np.inf, 1.0)
        # The lower half, which the bad fits do not reach.
        level = logs[logs.size // 2]
        return cls(level, (level - logs[logs.size // 4]) / MAD_OF_NORMAL)


def freedom(plan: Plan, block: Block) -> np.ndarray:
    return np.maximum(block.counts - plan.moving.sum(), 1)


def least_gain(plan: Plan, block: Block) -> np.ndarray:
    """The factor by which a fit to pure noise rarely lowers the cost of a constant."""
    return np.exp((6 + plan.moving.sum() + np.log(block.counts)) / freedom(plan, block))


def _has_failed(solved: Solutions) -> np.ndarray:
    return ~(solved.converged & (solved.outcomes.inflation <= WELL_CONDITIONED))


def unclear(plan: Plan, block: Block, solved: Solutions, usual: Usual) -> np.ndarray:
    """The fits that their cost alone does not clear, so that their residuals must be looked at."""
    if plan.loss is not SQUARES:
        return np.ones(len(block), bool)
    allowed = freedom(plan, block) * (1 + 7 / np.sqrt(block.counts))
    noise = np.minimum(block.roughness, np.exp(usual.level))
    most = np.minimum(noise * allowed, block.spread / least_gain(plan, block))
    return _has_failed(solved) | (solved.cost > np.maximum(most, ROUNDING * block.spread))


def judge(plan: Plan, block: Block, solved: Solutions, usual: Usual) -> Verdict:
    residuals = plan.residuals(block, solved.theta)
    left = solved.cost if plan.loss is SQUARES else np.einsum("ij,ij->i", residuals, residuals)
    if plan.loss is POISSON:  # Anscombe's transform makes the noise of counts about even and normal.
        residuals = np.sqrt(block.y + 0.375) - np.sqrt(np.maximum(block.y - residuals, 0) + 0.375)
    elif plan.loss.tuning:
        residuals = residuals.clip(-solved.scale[:, None], solved.scale[:, None])
        left = np.minimum(left, solved.cost)
    power, lagged, bump = found = np.empty((3, len(block)))
    patterns.run(residuals, block.counts, found)

    n, dof = block.counts, freedom(plan, block)
    correlated = np.arctanh(lagged / power) * np.sqrt(n)
    # A likelihood ratio, less what the best of all the boxes gains on noise.
    bumpy = np.sqrt(-dof * np.log1p(-bump / power) - 2 * np.log(2 * n))
    costly = (np.log(solved.cost / dof) - usual.level) / np.maximum(usual.scatter, np.sqrt(2 / dof))
    misfit = np.fmax(np.fmax(correlated, bumpy), np.fmax(costly, 0))
    exact = solved.cost <= ROUNDING * block.spread
    misfit[exact | (block.spread == 0)] = 0
    misfit[~np.isfinite(solved.cost)] = np.inf
    missed = np.nan_to_num(left / block.spread * np.maximum(lagged, bump) / power, nan=np.inf)
    weak = ~(left * least_gain(plan, block) < block.spread)
    return Verdict(misfit, missed, (weak | _has_failed(solved)) & ~exact, weak)

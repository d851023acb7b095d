"""The loss around a point: how far the minimum still is, and what scales and rates suit it.

These only judge a run and size its steps. No step is ever taken from them.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gradfit.data.points import Points
from gradfit.models.losses import SQUARES
from gradfit.solvers.orthogonal import Directions, triangle
from gradfit.solvers.problem import Problem

ARRIVED = 1e-2  # In χ²: every parameter is then within a tenth of its standard error of the minimum.
EXACT = 1e-18  # For data with no noise: the share of its variance that may be left.
ROUNDING = (200 * np.finfo(float).eps) ** 2
WELL_SEPARATED = 1e-4  # Of a column's length. Below it, JᵀJ has too few digits to tell the columns apart.
SAMPLED_POINTS = 4096


def sample(problem: Problem) -> Points:
    stride = len(problem.points) // SAMPLED_POINTS + 1
    return problem.points if stride == 1 else problem.points.take(slice(None, None, stride))


@np.errstate(all="ignore")
def level_of(problem: Problem, theta: np.ndarray) -> int | None:
    """An unbounded parameter that raises the whole curve, as an intercept does."""
    slopes = replace(problem, points=replace(sample(problem), weights=None), loss=SQUARES).table(theta)[:-1]
    even = (np.ptp(slopes, axis=1) < 1e-6 * np.abs(slopes[:, 0])) & np.isinf(problem.bounds).all(axis=0)
    # Of several, the others may be columns of data that happen to be constant here.
    return min(np.flatnonzero(even).tolist(), key=lambda k: abs(abs(slopes[k, 0]) - 1), default=None)


def _factor(problem: Problem, theta: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """The first rows of R, from [J r] = QR. The gram gives them at no cost where it has the digits."""
    try:
        lower = np.linalg.cholesky(gram[:-1, :-1])
        if (lower.diagonal() > WELL_SEPARATED * np.sqrt(gram.diagonal()[:-1])).all():
            return np.column_stack([lower.T, np.linalg.solve(lower, gram[:-1, -1])])
    except np.linalg.LinAlgError:
        pass
    return triangle(problem, theta)[:-1]


@dataclass(eq=False)
class Survey:
    problem: Problem
    theta: np.ndarray
    cost: float
    factor: np.ndarray
    moving: np.ndarray  # False where the gradient presses a parameter against its bound.
    excess: float  # The part of the cost that a linear model of the curve could still remove.

    @classmethod
    def at(cls, problem: Problem, theta: np.ndarray) -> "Survey":
        """The cost is infinite where the model or its slopes are not finite."""
        gram, (lower, upper) = problem.gram(theta), problem.bounds
        moving = np.where(gram[-1, :-1] > 0, theta < upper, theta > lower)
        if not (np.isfinite(gram).all() and np.isfinite(factor := _factor(problem, theta, gram)).all()):
            return cls(problem, theta, math.inf, np.zeros_like(gram[:-1]), moving, math.inf)
        found = Directions.of(factor, moving)
        excess = float((found.pull[found.determined] ** 2).sum())
        return cls(problem, theta, float(gram[-1, -1]), factor, moving, excess)

    @cached_property
    def power(self) -> float:
        """About the sum of the weighted data's squares."""
        points, stride = self.problem.points, len(self.problem.points) // SAMPLED_POINTS + 1
        few = points.y[::stride] * (1.0 if points.weights is None else points.weights[::stride])
        return float(few @ few) * stride

    def is_negligible(self, cost: float, exact: float = EXACT) -> bool:
        """Whether a cost is nothing beside the data's own variation, or is lost in rounding."""
        points, power = self.problem.points, self.power
        if cost <= ROUNDING * (power + float(((self.factor[:, :-1] * self.theta) ** 2).sum())):
            return True
        return cost <= exact * power and cost <= exact * (points.weigh(points.y - points.y.mean()) ** 2).sum()

    def is_within(self, chi_squared: float, exact: float = EXACT) -> bool:
        """Of a point where the loss is level. The noise is taken from the loss itself."""
        if not math.isfinite(self.cost):
            return False
        return self.excess <= chi_squared * self.cost / len(self.problem.points) or self.is_negligible(
            self.excess, exact
        )

    @property
    def idle(self) -> list[str]:
        """Parameters in which the loss has no slope, though no bound and no exact fit is the reason."""
        curve, flat = self.problem.curve, ~(self.factor[:, :-1] ** 2).any(axis=0)
        if not flat.any() or (self.theta == self.problem.bounds).any() or self.is_negligible(self.cost):
            return []
        return [curve.free[k] for k in np.flatnonzero(flat & (curve.layout.linear == 0))]


@dataclass(eq=False)
class Scaling:
    """Parameters as one standardises the columns of a regression: centred on the level, and of unit size.

    Curvatures are those of half the mean loss, in the scaled parameters.
    """

    level: int | None
    means: np.ndarray
    sizes: np.ndarray
    steepest: float
    flattest: float

    @classmethod
    def of(cls, factor: np.ndarray, n: int, level: int | None, earlier: "Scaling | None" = None) -> "Scaling":
        columns, means = factor[:, :-1] / math.sqrt(n), np.zeros(factor.shape[1] - 1)
        whole = np.linalg.norm(columns, axis=0)
        if level is not None and whole[level]:
            means = columns[:, level] @ columns / whole[level] ** 2
            means[level] = 0.0
            columns = columns - columns[:, level, None] * means
        sizes = np.linalg.norm(columns, axis=0)
        sizes[sizes <= 1e-13 * whole] = 0.0
        if earlier:  # A parameter that suddenly loses its effect must not take huge steps.
            sizes = np.maximum(sizes, 0.5 * earlier.sizes)
        scaling = cls(level, means, sizes, 1.0, 1.0)
        curvatures = np.linalg.svd(columns * scaling.gains, compute_uv=False) ** 2
        if curvatures.any():
            scaling.steepest = max(float(curvatures[0]), 1.0)
            scaling.flattest = float(curvatures[curvatures > 1e-20 * curvatures[0]][-1])
        return scaling

    @property
    def gains(self) -> np.ndarray:
        return np.divide(1.0, self.sizes, out=np.zeros_like(self.sizes), where=self.sizes > 0)

    def sharpest(self, problem: Problem, theta: np.ndarray) -> float:
        """The greatest curvature that a single point brings."""
        slopes = problem.on(sample(problem)).table(theta)[:-1]
        if self.level is not None:
            slopes = slopes - self.means[:, None] * slopes[self.level]
        return max(float((self.gains**2 @ slopes**2).max()), float(self.sizes.size))

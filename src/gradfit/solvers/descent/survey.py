"""The loss around a point: how far the minimum still is, and what scales and rates suit it.

These only judge a run and size its steps. No step is ever taken from them.
"""

import math
from dataclasses import dataclass

import numpy as np

from gradfit.data.points import Points
from gradfit.lazy import lazy
from gradfit.problem.problem import Problem
from gradfit.solvers.orthogonal import Directions, free_to_move, triangle
from gradfit.solvers.steps import inverse_root

ARRIVED = 1e-2  # In χ²: every parameter is then within a tenth of its standard error of the minimum.
EXACT = 1e-18  # For data with no noise: the share of its variance that may be left.
ROUNDING = (200 * np.finfo(float).eps) ** 2
WELL_SEPARATED = 1e8  # A variance inflation above which JᵀJ has too few digits to tell the columns apart.
SAMPLED_POINTS = 4096  # More would not change a scale.
FLAT = 1e-6  # The share by which a level's derivative may vary, as it does by finite differences.
LOST, SINGULAR = 1e-13, 1e-20  # The shares that are rounding: of a column, and of the greatest curvature.


def sample(problem: Problem) -> Points:
    stride = len(problem.points) // SAMPLED_POINTS + 1
    return problem.points if stride == 1 else problem.points.take(slice(None, None, stride))


def plain_jacobian(problem: Problem, theta: np.ndarray) -> np.ndarray:
    """The curve's derivatives at a sample of the points, with no weight from sigma or from the loss."""
    few = sample(problem)
    return Problem(problem.curve, Points(few.x, few.y, None, few.source), problem.bounds).table(theta)[:-1]


@np.errstate(invalid="ignore")
def level_of(problem: Problem, theta: np.ndarray) -> int | None:
    """An unbounded parameter that raises the whole curve, as an intercept does."""
    jacobian = plain_jacobian(problem, theta)
    least, most = jacobian.min(axis=1), jacobian.max(axis=1)
    is_level = (most - least < FLAT * np.abs(least)) & np.isinf(problem.bounds).all(axis=0)
    # Of several, the others may be columns of data that happen to be constant here.
    return min(np.flatnonzero(is_level).tolist(), key=lambda k: abs(abs(least[k]) - 1), default=None)


@dataclass(eq=False)
class Survey:
    problem: Problem
    theta: np.ndarray
    cost: float
    factor: np.ndarray
    excess: float  # The part of the cost that a linear model of the curve could still remove.

    @classmethod
    def at(cls, problem: Problem, theta: np.ndarray) -> "Survey":
        """The cost is infinite where the model or its derivatives are not finite."""
        gram = problem.gram(theta)
        cost, (root, inflation) = gram.item(-1), inverse_root(gram)
        # The first rows of R, from [J r] = QR. The gram gives them at no cost where it has the digits.
        if separated := inflation < WELL_SEPARATED and math.isfinite(cost):
            factor = root.T.dot(gram[:-1])
        elif not (np.isfinite(gram).all() and np.isfinite(factor := triangle(problem, theta)[:-1]).all()):
            return cls(problem, theta, math.inf, np.zeros_like(gram[:-1]), math.inf)
        projected_residuals = factor[:, -1]
        if not separated or np.count_nonzero(theta == problem.bounds):
            found = Directions.of(factor, free_to_move(problem, theta, factor))
            projected_residuals = found.projected_residuals[found.determined]
        return cls(problem, theta, cost, factor, float(projected_residuals.dot(projected_residuals)))

    @lazy
    def power(self) -> float:
        """About the sum of the weighted data's squares."""
        points, stride = self.problem.points, len(self.problem.points) // SAMPLED_POINTS + 1
        few = points.y[::stride] * (1.0 if points.weights is None else points.weights[::stride])
        return float(few @ few) * stride

    def is_negligible(self, cost: float, exact: float = EXACT) -> bool:
        """Whether a cost is nothing beside the data's own variation, or is lost in rounding."""
        points, power = self.problem.points, self.power
        terms = (self.factor[:, :-1] * self.theta).ravel()
        if cost <= ROUNDING * (power + terms.dot(terms)):
            return True
        return cost <= exact * power and cost <= exact * (points.weigh(points.y - points.y.mean()) ** 2).sum()

    def is_within(self, chi_squared: float, exact: float = EXACT) -> bool:
        """Of a point where the loss is level. The noise is taken from the loss itself."""
        if not math.isfinite(self.cost):
            return False
        variance = self.cost / len(self.problem.points)
        return self.excess <= chi_squared * variance or self.is_negligible(self.excess, exact)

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
        whole = np.sqrt(np.vecdot(columns.T, columns.T))
        if level is not None and whole[level]:
            means = columns[:, level] @ columns / whole[level] ** 2
            means[level] = 0.0
            columns = columns - columns[:, level, None] * means
        sizes = np.sqrt(np.vecdot(columns.T, columns.T))
        if earlier:  # A parameter that suddenly loses its effect must not take huge steps.
            sizes = np.maximum(sizes, 0.5 * earlier.sizes)
        sizes[sizes <= LOST * whole] = 0.0
        scaling = cls(level, means, sizes, 1.0, 1.0)
        curvatures = np.linalg.svd(columns * scaling.gains, compute_uv=False) ** 2
        if curvatures.any():
            scaling.steepest = max(float(curvatures[0]), 1.0)
            scaling.flattest = float(curvatures[curvatures > SINGULAR * curvatures[0]][-1])
        return scaling

    @lazy
    def gains(self) -> np.ndarray:
        return np.divide(1.0, self.sizes, out=np.zeros_like(self.sizes), where=self.sizes > 0)

    def sharpest(self, problem: Problem, theta: np.ndarray) -> float:
        """The greatest curvature that a single point brings."""
        jacobian = problem.on(sample(problem)).table(theta)[:-1]
        if self.level is not None:
            jacobian = jacobian - self.means[:, None] * jacobian[self.level]
        return max(float((self.gains**2 @ jacobian**2).max()), float(self.sizes.size))

"""How well a fit describes its points, in single numbers."""

import math
from typing import NamedTuple

import numpy as np

from gradfit.data.points import Points
from gradfit.data.sums import dot
from gradfit.inference.uncertainty import Uncertainty
from gradfit.solvers.solution import Solution


def rmse(solution: Solution, points: Points) -> float:
    """In y's own units."""
    with np.errstate(all="ignore"):
        errors = points.y - solution.problem.on(points).predict(solution.theta)
        return math.sqrt(dot(errors, errors) / len(points))


class Quality(NamedTuple):
    r_squared: float
    aic: float
    bic: float
    reduced_chi2: float | None

    @classmethod
    def of(cls, uncertainty: Uncertainty, rss: float) -> "Quality":
        points = uncertainty.solution.problem.points
        with np.errstate(all="ignore"):
            weights = None if points.weights is None else (points.weights / points.weights.max()) ** 2
            deviations = points.weigh(points.y - np.average(points.y, weights=weights))
            return cls.of_sums(uncertainty, len(points), rss, dot(deviations, deviations), points.power)

    @classmethod
    def of_sums(cls, uncertainty: Uncertainty, n: int, rss: float, total: float, power: float) -> "Quality":
        """`total` and `power` are the weighted sums of squares of y, about its mean and about zero."""
        cost, freedom = float(uncertainty.solution.cost), int(uncertainty.freedom)
        with np.errstate(all="ignore"):
            # Minus twice the log likelihood, without the terms that are the same for every model.
            misfit = cost if uncertainty.absolute else float(n * np.log(cost / n))
        # Level data has no variance to explain: a fit either reproduces it or does not.
        rounding, weighted = 1e-28 * power, uncertainty.solution.problem.points.weights is not None
        return cls(
            1 - rss / total if total > rounding else float(rss <= 100 * rounding),
            misfit + 2 * (n - freedom),
            misfit + math.log(n) * (n - freedom),
            rss / freedom if weighted and freedom > 0 else None,
        )

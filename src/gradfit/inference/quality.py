"""How well a fit describes its points, in single numbers."""

import math
from typing import NamedTuple

import numpy as np

from gradfit.data.points import Points
from gradfit.data.sums import dot
from gradfit.inference.uncertainty import Uncertainty
from gradfit.search.score import AKAIKE, deviance, schwarz, score
from gradfit.solvers.solution import Solution

# Shares of the data's sum of squares: that of level data, and an exact fit's rss.
LEVEL, EXACT = 1e-28, 1e-26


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
        problem = uncertainty.solution.problem
        points, stated = problem.points, problem.loss.stated_weights(problem.points)
        with np.errstate(all="ignore"):
            weights = None if points.weights is None else (stated / stated.max()) ** 2
            deviations = stated * (points.y - np.average(points.y, weights=weights))
            # R² compares vertical residuals with the deviations, and both under the same weights.
            if problem.loss.derives_weights or not problem.has_plain_noise:
                vertical = stated * (points.y - problem.predict(uncertainty.solution.theta))
                deviations *= np.sqrt(np.divide(rss, dot(vertical, vertical))) if rss else 1.0
            return cls.of_sums(uncertainty, len(points), rss, dot(deviations, deviations), points.power)

    @classmethod
    def of_sums(cls, uncertainty: Uncertainty, n: int, rss: float, total: float, power: float) -> "Quality":
        """`total` and `power` are the weighted sums of squares of y, about its mean and about zero."""
        cost, dof = float(uncertainty.solution.cost), uncertainty.dof
        problem = uncertainty.solution.problem
        # The criteria judge the fit to the points alone.
        cost -= problem.block_cost(uncertainty.solution.theta)
        # Level data has no variance to explain: a fit either reproduces it or does not.
        weighted = problem.points.weights is not None
        return cls(
            1 - rss / total if total > LEVEL * power else float(rss <= EXACT * power),
            score(deviance(problem, cost, n), n - dof, AKAIKE),
            score(deviance(problem, cost, n), n - dof, schwarz(n)),
            rss / dof if weighted and dof > 0 else None,
        )


class Statistics(NamedTuple):
    """Of a fit whose points are not all at hand."""

    n_train: int
    n_test: int
    rss: float
    rmse: float
    test_rmse: float | None
    quality: Quality

"""Generalised least squares: the Cholesky factor of y's covariance makes the residuals independent."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from gradfit.data.points import Points
from gradfit.errors import InputError
from gradfit.lazy import lazy
from gradfit.problem.stated.problem import StatedProblem

LEAST_OWN = 1e-7  # Of a point's sigma, once the points before it are known. Less than this is rounding.


@cache
def _lapack() -> Any:
    """Imported on first use, since it would slow every command's start."""
    from scipy.linalg import lapack

    return lapack


@dataclass(eq=False, kw_only=True)
class CorrelatedPoints(Points):
    covariance: np.ndarray
    has_plain_errors = False

    def take(self, rows: np.ndarray | slice) -> "CorrelatedPoints":
        own, covariance = super().take(rows), self.covariance[rows][:, rows]
        return CorrelatedPoints(own.x, own.y, own.weights, own.source, covariance=covariance)

    @lazy
    def sigma(self) -> np.ndarray:
        return np.sqrt(self.covariance.diagonal())

    @lazy
    def factor(self) -> np.ndarray:
        """Cholesky's, which takes independent errors of 1 to the real ones."""
        factor, failed = _lapack().dpotrf(self.covariance.T, lower=True)
        if failed or not (factor.diagonal() / self.sigma).min() > LEAST_OWN:
            raise InputError(
                "The covariance matrix must be positive definite, but some sum of the points has no variance "
                "or a negative one. Check its entries, or add each point's own noise to its diagonal."
            )
        return factor

    def whitened(self, values: np.ndarray) -> np.ndarray:
        """With each point's own sigma, so that the weights apply as ever."""
        return _lapack().dtrtrs(self.factor, values.T, lower=True)[0].T * self.sigma


class CorrelatedProblem(StatedProblem):
    points: CorrelatedPoints
    name = "A covariance matrix"
    note = "The errors of y are correlated as their matrix says, and chi² allows for that."

    def table(self, theta: np.ndarray, rough: bool = False) -> np.ndarray:
        table = np.array(self._tangent(theta, rough))
        np.subtract(self.points.y, table[-1], out=table[-1])
        return self.points.weigh(self.points.whitened(table))

    @np.errstate(all="ignore")
    def gram_of_points(self, theta: np.ndarray, rough: bool = False) -> np.ndarray:
        return (table := self.table(theta, rough)).dot(table.T)

    def residuals(self, theta: np.ndarray) -> np.ndarray:
        return self.points.weigh(self.points.whitened(self.points.y - self.predict(theta)))

    def remeasured(self, theta: np.ndarray, y: np.ndarray) -> Points:
        fitted = self.predict(theta)
        points = replace(self.points, y=fitted + self.points.factor @ ((y - fitted) / self.points.sigma))
        points.factor = self.points.factor
        return points

"""`pcov` and `infodict`, as SciPy defines them."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from gradfit.models.graph import parameter
from gradfit.models.parser import parse_formula
from gradfit.problem.likelihoods import SQUARES
from gradfit.request import value_and_slope
from gradfit.solvers.factor import CovarianceFactor
from gradfit.solvers.solution import Solution
from gradfit.solvers.steps import inverse_root


def covariance_of(solution: Solution, absolute_sigma: bool) -> np.ndarray:
    curve, p, n = solution.problem.curve, solution.theta.size, solution.problem.points.y.size
    cost = solution.cost
    if not solution.problem.loss.is_quadratic:
        solution = _as_scipy_weighs(solution)
    if solution.gram is not None:
        root = inverse_root(solution.gram)[0]
    elif (factor := CovarianceFactor.of(solution)).rank == p:
        root = factor.root
    else:
        n, absolute_sigma = 0, False
    if n <= p and not absolute_sigma:
        from scipy.optimize import OptimizeWarning

        warnings.warn("Covariance of the parameters could not be estimated", OptimizeWarning, stacklevel=3)
        return np.full((p, p), np.inf)
    root = curve.to_user(root.T)
    covariance = root.T.dot(root)
    return covariance if absolute_sigma else covariance * (cost / (n - p))


def _as_scipy_weighs(solution: Solution) -> Solution:
    """SciPy's covariance weighs each point by the loss's second derivative, where that is positive."""
    problem, residual = solution.problem, parameter("r")
    first = residual * parse_formula(problem.loss.irls_weight, ())
    leaves = {"r": problem.residuals(solution.theta), "scale": problem.scale}
    second = value_and_slope(first, "r", leaves)[1]
    weights = problem.points.weigh(np.sqrt(np.maximum(second, np.finfo(float).eps)))
    weighed = replace(problem, points=replace(problem.points, weights=weights), loss=SQUARES)
    return replace(solution, problem=weighed, gram=None, variances=None)


def details_of(solution: Solution) -> dict[str, Any]:
    """With the pivoted QR factors of the Jacobian, laid out as MINPACK's are."""
    from scipy.linalg import qr

    misses, jacobian = -solution.problem.residuals(solution.theta), _jacobian(solution)
    q, r, pivots = qr(jacobian.T, mode="economic", pivoting=True, check_finite=False)
    fjac = np.zeros(jacobian.shape)
    fjac[:, : len(r)] = r.T
    return {"nfev": len(solution.trace), "fvec": misses, "fjac": fjac, "ipvt": pivots, "qtf": misses @ q}


def _jacobian(solution: Solution) -> np.ndarray:
    """A row for each of the user's parameters, in units of sigma."""
    problem, theta = replace(solution.problem, loss=SQUARES), solution.theta
    return np.linalg.solve(problem.curve.to_user(np.eye(theta.size)), problem.table(theta)[:-1])

"""From a fit to its series: the points in order, repeats merged, and the loss turned into weights."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from gradfit.data.points import Points
from gradfit.noise.robust import equivalent
from gradfit.noise.series import Series
from gradfit.problem.likelihoods import loss_named
from gradfit.problem.problem import Problem
from gradfit.solvers.factor import CovarianceFactor
from gradfit.solvers.solution import Solution

SIGMA_FOLLOWS = 0.95  # Where sigma rises and falls with y in this share of its steps, it was computed from y.
LEAST_SHARE = 1e-8  # Of the information in a direction. Where the points give less, other blocks set it.
_SQUARES = loss_named("squares", True)


def as_squares(problem: Problem, points: Points) -> Problem:
    """With these weights, the blocks must count for as much as before."""
    return replace(problem, points=points, loss=_SQUARES, scale=problem.noise)


def _in_order(problem: Problem) -> Problem:
    problem = problem.on(problem.points.in_order())
    if problem.series is None:
        return problem
    return problem.on(problem.points.take(np.argsort(problem.series, kind="stable")))


def firsts_of(problem: Problem) -> np.ndarray:
    return np.zeros(1, int) if problem.series is None else np.flatnonzero(np.diff(problem.series, prepend=-1))


def _scores(y: np.ndarray, weights: np.ndarray, fitted: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """A sigma such as √y is small where the noise is negative, so the residuals have a mean that changes
    along the curve. Their pull on the fit has none, and is here put in units of the sigma at the fit."""
    gains = np.diff(weights)
    if np.count_nonzero(np.diff(y) * gains < 0) <= SIGMA_FOLLOWS * np.count_nonzero(gains):
        return residuals
    order = np.argsort(y)
    return residuals * weights / np.interp(fitted, y[order], weights[order])


@lru_cache(maxsize=8)
def _repeated(value: float, n: int) -> np.ndarray:
    return np.broadcast_to(value, n)


def series_of(solution: Solution, factor: CovarianceFactor) -> Series:
    problem, theta = _in_order(solution.problem), solution.theta
    x, fitted, gain, robust = problem.points.x, problem.predict(theta), 1.0, None
    apart = (x[:, 1:] != x[:, :-1]).any(axis=0) | (not problem.has_plain_noise)
    if not problem.evaluator.is_pointwise and (~apart & (fitted[1:] != fitted[:-1])).any():
        # A function of the row, as for several curves laid end to end: the rows give the order.
        problem, fitted, apart = solution.problem, solution.problem.predict(theta), np.ones_like(apart)
    points, n, loss = problem.points, fitted.size, problem.loss
    if not loss.is_robust:
        points = problem.reweighted(theta) if loss.models_variance else points
        is_plain = problem.has_plain_noise and not loss.derives_weights
        residuals = points.weigh(points.y - fitted) if is_plain else problem.residuals(theta)
    elif robust := equivalent(problem, theta, fitted, firsts_of(problem)):
        points, residuals = replace(points, weights=points.weigh(robust.psi_prime**0.5)), robust.residuals
    else:
        residuals, gain, _ = problem.influence(theta)
    sizes, scatter, scores = _repeated(1.0, n), _repeated(0.0, n), residuals
    if loss.is_quadratic and problem.has_plain_noise and points.weights is not None:
        scores = _scores(points.y, points.weights, fitted, residuals)
    if not apart.all():
        first = np.flatnonzero(np.append(True, apart))
        counts, weights = np.diff(first, append=n), points.weigh(np.ones(n))
        merged = np.sqrt(np.add.reduceat(weights**2, first))
        means, scores = (np.add.reduceat(weights * own, first) / merged for own in (residuals, scores))
        scatter = np.add.reduceat((residuals - weights * np.repeat(means / merged, counts)) ** 2, first)
        points, fitted = replace(points.take(first), weights=merged), fitted[first]
        residuals, sizes, robust = means, counts.astype(float), robust and robust.take(first)
    linear = as_squares(problem, points)
    if robust:
        factor = CovarianceFactor.of(replace(solution, problem=linear, gram=None))
    if problem.blocks:  # The noise acts only in the directions that the points inform.
        rows = problem.block_rows(theta)[:, :-1] @ factor.root
        shares, vectors = np.linalg.eigh(np.eye(factor.rank) - rows.T @ rows)
        informed = shares > LEAST_SHARE
        factor = factor._replace(root=factor.root @ (vectors[:, informed] / np.sqrt(shares[informed])))
    own = residuals, sizes, scatter, scores, firsts_of(linear)
    return Series(linear, theta, factor, fitted, *own, loss, problem.points.y, gain, robust)

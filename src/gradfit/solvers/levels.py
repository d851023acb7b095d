"""A noise level for each response, where none is stated: minimising Σ n·log(rss) by reweighting in turns."""

from dataclasses import replace

import numpy as np

from gradfit.data.points import RESPONSE, Points
from gradfit.solvers.local import solve
from gradfit.solvers.minimise import joined
from gradfit.solvers.scales import MOST_TURNS, SCALE_TOLERANCE
from gradfit.solvers.solution import Solution

# Of a response's spread. Less noise than this is the model's own rounding, or its integration's error.
LEAST_LEVEL = 1e-7
LEAST_FREEDOM = 3  # The degrees that a short response's residuals must keep, to give its level.
OWN_LEVELS = "Each response has its own noise level, which its residuals give."
UNSETTLED = "The responses' noise levels did not settle. Give sigma for each response."


def responses_of(points: Points, variables: tuple[str, ...]) -> np.ndarray:
    return points.x[variables.index(RESPONSE)].astype(int)


def spreads(points: Points, responses: np.ndarray) -> np.ndarray:
    """The size of each response, which stands for its noise until there is a fit."""
    each = (points.y[responses == k] for k in range(responses.max() + 1))
    return np.array([(np.std(y) or np.abs(y).max() or 1.0) if y.size else 1.0 for y in each])


def weighted(points: Points, responses: np.ndarray, levels: np.ndarray) -> Points:
    """The weights' geometric mean is 1, so that n·log(rss) is the deviance, as it is for one response."""
    logs = np.log(levels)[responses]
    return replace(points, weights=np.exp(logs.mean() - logs))


def level_weights(points: Points, variables: tuple[str, ...], count: int) -> np.ndarray:
    """Each response's, of points that `weighted` made."""
    weights = np.ones(count)
    weights[responses_of(points, variables)] = points.weights
    return weights


def _leverages(solution: Solution) -> np.ndarray:
    slopes = np.nan_to_num(solution.problem.table(solution.theta)[:-1])
    return (np.linalg.qr(slopes.T)[0] ** 2).sum(axis=1)


def with_levels(solution: Solution) -> tuple[Solution, np.ndarray]:
    """The fit at which each response's weight agrees with its residuals, and which responses borrow theirs.

    One with no more points than parameters could be fitted exactly, and would then count infinitely. If the
    fit comes near that, it is taken to be as noisy, for its size, as the others.
    """
    problem, points = solution.problem, solution.problem.points
    responses = responses_of(points, problem.curve.model.variables)
    sizes, table = spreads(points, responses), problem.table(solution.theta)
    rows = [np.flatnonzero(responses == k) for k in range(sizes.size)]
    is_short = np.array([own.size <= table[:-1, own].any(axis=1).sum() for own in rows])
    parts, scant = [Points(points.x[:, own], points.y[own]) for own in rows], np.zeros(sizes.size, bool)
    for _ in range(MOST_TURNS):
        if (is_short & ~scant).any() and np.isfinite(solution.cost):
            scant |= is_short & (np.bincount(responses, 1 - _leverages(solution)) < LEAST_FREEDOM)
        if scant.all() or not np.isfinite(solution.cost):
            return solution, scant
        residuals, shares = points.y - problem.predict(solution.theta), np.ones(sizes.size)
        for k in np.flatnonzero(~scant):
            level = problem.loss.estimate_scale(residuals[rows[k]], parts[k], 0) / problem.loss.cutoff
            shares[k] = max(level / sizes[k], LEAST_LEVEL)
        shares[scant] = shares[~scant].max()
        again = weighted(points, responses, shares * sizes)
        if np.allclose(again.weights, solution.problem.weights, rtol=SCALE_TOLERANCE, atol=0):  # type: ignore[arg-type]
            return solution, scant
        before, solution = solution.trace, solve(solution.problem.on(again), solution.theta)
        solution.trace = joined(before, solution.trace)
    return replace(solution, failure=solution.failure or UNSETTLED), scant

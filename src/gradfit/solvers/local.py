"""The finished local fit: to full precision, with a robust loss's scale found on the way."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gradfit.models.losses import SQUARES
from gradfit.solvers import marquardt as lm
from gradfit.solvers.minimise import minimise
from gradfit.solvers.orthogonal import polish
from gradfit.solvers.problem import Problem
from gradfit.solvers.solution import Solution

THOROUGH = lm.Settings(tolerance=1e-21, evaluations=1000, linear_damping=0.01)
DIRECT = lm.Settings(tolerance=1e-21, evaluations=100, damping=0.0)
WELL_CONDITIONED = 1e7  # Up to this variance inflation, the normal equations give errors to 8 digits.
MAD_OF_NORMAL = 0.6744897501960817

FAILURES = {
    lm.STALLED: "The fit stalled: no step lowers the loss, yet this is not a minimum. Try other starts or bounds.",
    lm.EXHAUSTED: "The fit was still moving at its last allowed step. Bound or fix the parameters that run away.",
    lm.UNDEFINED: "The model is not finite at the starting values. Give starts or bounds where it is defined.",
}


def solve(problem: Problem, start: np.ndarray, settings: lm.Settings | None = None) -> Solution:
    direct = problem.loss is SQUARES and problem.curve.layout.is_linear
    chosen = settings or (DIRECT if direct else THOROUGH)
    if problem.loss.tuning:
        return with_robust_scale(problem, start, lambda problem, start: _solve(problem, start, chosen))
    return _solve(problem, start, chosen)


def _solve(problem: Problem, start: np.ndarray, settings: lm.Settings) -> Solution:
    outcome, trace = minimise(problem, start, settings)
    cost, status, _, inflation = outcome.table[:4].tolist()
    solution = Solution(problem, outcome.theta, cost, trace, FAILURES.get(int(status)))
    if inflation <= WELL_CONDITIONED:
        solution.gram, solution.variances = outcome.gram, outcome.variances
    elif status != lm.UNDEFINED and outcome.gram.diagonal()[:-1].any():
        with np.errstate(all="ignore"):
            rows, arrived = polish(problem, solution.theta)
        if rows:
            solution.cost, solution.theta, solution.trace = (
                float(rows[-1][0]),
                rows[-1][1:],
                np.vstack([trace, *rows]),
            )
        if arrived:
            solution.failure = None
        elif solution.cost < cost * (1 - 1e-6):  # Still going down, so the first stop was no minimum.
            solution.failure = FAILURES[lm.EXHAUSTED]
    return solution


def robust_scale(problem: Problem, theta: np.ndarray) -> float:
    """The loss's scale, from the median residual, which the outliers hardly move."""
    assert problem.loss.tuning
    sizes = np.abs(problem.residuals(theta))
    # A fit can pass through as many points as it has parameters, and those say nothing of the noise.
    telling = np.sort(sizes)[min(theta.size - 1, sizes.size - 1) :] if theta.size else sizes
    least = 1e-12 * np.median(np.abs(problem.points.weigh(problem.points.y)))
    return problem.loss.tuning * float(
        max(np.median(telling) / MAD_OF_NORMAL, least) or 1e-12 * sizes.max() or 1.0
    )


def with_robust_scale(
    problem: Problem, start: np.ndarray, solver: Callable[[Problem, np.ndarray], Solution]
) -> Solution:
    """Fit and estimate the scale in turns, until the two agree."""
    scale, traces = robust_scale(problem, start), []
    for _ in range(50):
        solution = solver(replace(problem, scale=scale), start)
        traces.append(solution.trace[bool(traces) :])
        start, previous, scale = solution.theta, scale, robust_scale(problem, solution.theta)
        if not abs(scale - previous) > 1e-7 * scale:
            break
    return replace(solution, trace=np.vstack(traces))

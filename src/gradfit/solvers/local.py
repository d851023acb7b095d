"""The finished local fit: to full precision, with a robust loss's scale found on the way."""

import math
from dataclasses import replace

import numpy as np

from gradfit.engine.evaluate import CHUNK
from gradfit.models.losses import SQUARES
from gradfit.solvers import marquardt as lm
from gradfit.solvers.minimise import minimise
from gradfit.solvers.orthogonal import polish
from gradfit.solvers.problem import Problem
from gradfit.solvers.solution import Solution

THOROUGH = lm.Settings(tolerance=1e-21, evaluations=1000, linear_damping=0.01)
# With many parameters steps are dear. Such a fit either ends within a few, or creeps along a valley where
# digits far below the errors would take hundreds.
MANY_PARAMETERS = 40
BRIEF, SPARING = lm.Settings(tolerance=1e-15, evaluations=15), lm.Settings(tolerance=1e-7, evaluations=600)
DIRECT = lm.Settings(tolerance=1e-21, evaluations=100, damping=0.0)
# The second pass over the data only refines. It is left out where the first keeps 10 digits of the cost.
ONE_PASS = DIRECT._replace(tolerance=1 - 1e-5)
WELL_CONDITIONED = 1e7  # Up to this variance inflation, the normal equations give errors to 8 digits.
MAD_OF_NORMAL = 0.6744897501960817

FAILURES = {
    lm.STALLED: "The fit stalled: no step lowers the loss, yet this is not a minimum. "
    "Try other starts or bounds.",
    lm.EXHAUSTED: "The fit was still moving at its last allowed step. "
    "Bound or fix the parameters that run away.",
    lm.UNDEFINED: "The model is not finite at the starting values. "
    "Give starts or bounds where it is defined.",
}
CANCELLING = (
    "The model's terms cancel so closely that rounding decides the fit. "
    "Shift x so that the data lie near 0, or write the model about a point in the data."
)


def solve(problem: Problem, start: np.ndarray, settings: lm.Settings | None = None) -> Solution:
    direct = problem.loss is SQUARES and problem.curve.layout.is_linear
    if direct and not settings and len(problem.points) > CHUNK and np.isinf(problem.bounds).all():
        solution = _solve(problem, start, ONE_PASS)
        if solution.gram is not None and (solution.theta != start).all():
            return solution
    chosen = settings or (DIRECT if direct else THOROUGH if start.size <= MANY_PARAMETERS else BRIEF)
    if problem.loss.tuning:
        return _with_robust_scale(problem, start, chosen)
    return _solve(problem, start, chosen)


def solve_holding(problem: Problem, start: np.ndarray, held: list[int]) -> Solution:
    """Solve with some parameters kept where they start. They still count as free in the errors."""
    bounds = problem.bounds.copy()
    bounds[:, held] = start[held]
    rest = solve(replace(problem, bounds=bounds), start)
    return replace(rest, problem=replace(rest.problem, bounds=problem.bounds), gram=None, variances=None)


def _solve(problem: Problem, start: np.ndarray, settings: lm.Settings) -> Solution:
    outcome, trace = minimise(problem, start, settings)
    for turn in range(5 if settings is BRIEF else 0):  # A new turn forgets the damping that led to a stall.
        if outcome.status != lm.STALLED and (turn or outcome.status != lm.EXHAUSTED):
            break
        outcome, further = minimise(problem, outcome.theta, SPARING)
        trace = np.vstack([trace, further[1:]])
    cost, status, _, inflation = outcome.table[:4].tolist()
    solution = Solution(problem, outcome.theta, cost, trace, FAILURES.get(int(status)))
    if inflation <= WELL_CONDITIONED:
        solution.gram, solution.variances = outcome.gram, outcome.variances
    elif settings is not BRIEF and status != lm.UNDEFINED and outcome.gram.diagonal()[:-1].any():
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
    layout = problem.curve.layout
    if (solution.gram is None or (layout.polynomial and layout.fixed)) and status != lm.UNDEFINED:
        with np.errstate(all="ignore"):
            rounding = lm.EPSILON**2 * (outcome.gram.diagonal()[:-1] * solution.theta**2).sum()
        if 100 * rounding > solution.cost and solution.cost > 1e-12 * problem.points.power:
            solution.failure = CANCELLING
    return solution


def robust_scale(problem: Problem, theta: np.ndarray) -> float:
    """The loss's scale, from the median residual, which the outliers hardly move."""
    assert problem.loss.tuning
    sizes = np.abs(problem.residuals(theta))
    # A fit can pass through as many points as it has parameters, and those say nothing of the noise.
    skipped = max(0, min(theta.size, sizes.size) - 1)
    middle = [(skipped + sizes.size - 1) // 2, (skipped + sizes.size) // 2]
    sizes.partition(middle)
    deviation = float(sizes[middle[0]] + sizes[middle[1]]) / 2 / MAD_OF_NORMAL
    if not deviation > 1e-12 * math.sqrt(problem.points.power):  # Most points may lie right on the curve.
        deviation = max(deviation, 1e-12 * float(np.median(np.abs(problem.points.weigh(problem.points.y)))))
    return problem.loss.tuning * (deviation or 1e-12 * float(sizes.max()) or 1.0)


def _with_robust_scale(problem: Problem, start: np.ndarray, settings: lm.Settings) -> Solution:
    """Fit and estimate the scale in turns, until the two agree. No fit is more exact than its scale."""
    scale, traces = robust_scale(problem, start), list[np.ndarray]()
    change, earlier = 1.0, None
    for _ in range(100):
        tolerance = max(settings.tolerance, (1e-3 * min(abs(change), 1)) ** 2 / len(problem.points))
        outcome, trace = minimise(
            replace(problem, scale=scale), start, settings._replace(tolerance=tolerance)
        )
        traces.append(trace[bool(traces) :])
        start = outcome.theta
        if not 0 < (ratio := robust_scale(problem, start) / scale) < math.inf:
            break
        step = change = math.log(ratio)
        # Once they are close, the secant rule takes a fraction of the turns, and ends any see-saw.
        if earlier and abs(earlier[1]) < 0.2 and (slope := (earlier[1] - change) / earlier[0]) > 0.2:
            step /= slope
        scale, earlier = scale * math.exp(step), (step, change)
        if abs(change) < 1e-6:
            break
    solution = _solve(replace(problem, scale=scale), start, settings)
    return replace(solution, trace=np.vstack([*traces, solution.trace[1:]]))

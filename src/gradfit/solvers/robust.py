"""The scale of a robust loss, which is found along with the fit."""

import math
from dataclasses import replace

import numpy as np

from gradfit.solvers.marquardt import Settings
from gradfit.solvers.minimise import minimise
from gradfit.solvers.problem import Problem

SCALE_TOLERANCE = 1e-4  # A parameter changes by less than this share of its standard error with it.


def robust_scale(problem: Problem, theta: np.ndarray) -> float:
    points = problem.points
    return float(problem.loss.estimate_scale(problem.residuals(theta), points.weigh(points.y), theta.size))


def with_scale(
    problem: Problem, start: np.ndarray, settings: Settings
) -> tuple[Problem, np.ndarray, list[np.ndarray]]:
    """Fit and estimate the scale in turns, until the two agree. No fit is more exact than its scale.

    Returns the problem with that scale, a start that is all but its solution, and the turns' traces.
    """
    scale, traces = robust_scale(problem, start), list[np.ndarray]()
    change, earlier = 1.0, None
    for _ in range(100):
        # What is left of the cost moves the scale by no more than its square root.
        tolerance = max(settings.tolerance, (3e-3 * min(abs(change), 1)) ** 2)
        outcome, trace = minimise(
            replace(problem, scale=scale), start, settings._replace(tolerance=tolerance)
        )
        traces.append(trace)
        start = outcome.theta
        if not 0 < (ratio := robust_scale(problem, start) / scale) < math.inf:
            break
        step = change = math.log(ratio)
        # Once they are close, the secant rule takes a fraction of the turns, and ends any see-saw.
        if earlier and abs(earlier[1]) < 0.2 and (slope := (earlier[1] - change) / earlier[0]) > 0.2:
            step /= slope
        scale, earlier = scale * math.exp(step), (step, change)
        if abs(change) < SCALE_TOLERANCE:
            break
    return replace(problem, scale=scale), start, traces

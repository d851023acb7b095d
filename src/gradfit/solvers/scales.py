"""The scale of the noise, where the minimum depends on it: under a robust loss, or beside other residuals."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from gradfit.problem.problem import Problem
from gradfit.solvers.marquardt import Settings
from gradfit.solvers.minimise import Outcomes, minimise
from gradfit.solvers.steps import inverse_roots

SCALE_TOLERANCE = 1e-4  # A parameter changes by less than this share of its standard error with it.


MOST_TURNS = 100
# The secant rule is used once the scale moves by less than CLOSE (as a logarithm) in a turn, and as long
# as it lengthens the step by less than 1/LEAST_SLOPE.
CLOSE, LEAST_SLOPE = 0.2, 0.2
PRECISION = 3e-3  # Of a turn's fit, as a share of the scale's last change.


def leverages(rows: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """The share of each row's residual that the fit absorbs. `factor` is that of (JᵀJ)⁻¹."""
    return np.square(rows[..., :-1] @ factor).sum(axis=-1)


def estimated_scale(problem: Problem, theta: np.ndarray, fit: Outcomes | None = None) -> Any:
    """As the residuals at `theta` show it. The `fit` that ended there tells how much of them it absorbed."""
    points, n_free = problem.points, theta.shape[-1]
    if fit is not None and problem.blocks and not problem.loss.is_robust:
        grams = fit.gram.reshape(-1, n_free + 1, n_free + 1)
        grams = grams + (grams == 0) * np.eye(n_free + 1)  # A step's place, for one, has no derivative.
        factor = inverse_roots(grams)[0].reshape(*theta.shape, -1)
        n_free = n_free - leverages(problem.block_rows(theta), factor).sum(axis=-1)
    return problem.loss.estimate_scale(problem.residuals(theta), points, n_free, problem.present)


def next_step(change: Any, last_step: Any, last_change: Any) -> Any:
    """By how much to move the scale's logarithm, where the residuals ask for `change`.

    The secant rule takes a fraction of the turns, and ends any see-saw.
    """
    slope = (last_change - change) / last_step
    return change / slope ** ((abs(last_change) < CLOSE) & (slope > LEAST_SLOPE))


def with_scale(
    problem: Problem, start: np.ndarray, settings: Settings
) -> tuple[Problem, np.ndarray, list[np.ndarray]]:
    """Fit and estimate the scale in turns, until the two agree. No fit is more exact than its scale.

    Returns the problem with that scale, a start that is all but its solution, and the turns' traces.
    """
    scale, traces = float(estimated_scale(problem, start)), list[np.ndarray]()
    scale = scale if math.isfinite(scale) else problem.scale  # Relative to a curve of 0, it is infinite.
    step = change = 1.0
    for _ in range(MOST_TURNS):
        # What is left of the cost moves the scale by no more than its square root.
        tolerance = max(settings.tolerance, (PRECISION * min(abs(change), 1)) ** 2)
        outcome, trace = minimise(
            problem := replace(problem, scale=scale), start, settings._replace(tolerance=tolerance)
        )
        traces.append(trace)
        start = outcome.theta
        if not 0 < (ratio := estimated_scale(problem, start, outcome) / scale) < math.inf:
            break
        step, change = next_step(math.log(ratio), step, change), math.log(ratio)
        scale *= math.exp(step)
        if abs(change) < SCALE_TOLERANCE:
            break
    return replace(problem, scale=scale), start, traces

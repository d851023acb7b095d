"""Whether a local fit needs a second look. Most need none, and must learn that at next to no cost."""

import math

import numpy as np

from gradfit.data.points import Points
from gradfit.data.sums import dot
from gradfit.search import features
from gradfit.search.given import MOST_POINTS, ROUNDING
from gradfit.search.symmetries import Wave, symmetries
from gradfit.solvers.local import FAILURES
from gradfit.solvers.marquardt import STALLED, Settings
from gradfit.solvers.minimise import minimise
from gradfit.solvers.solution import Solution

# Shares of the data's sum of squares about its mean, that a fit may leave: without more ado, if what it
# leaves looks like noise, and likewise under a robust loss, whose weights flatter a fit.
LITTLE, MOST, MOST_IF_ROBUST = 0.05, 0.9, 0.5
FEW_POINTS, SLIGHT = 40, 0.002  # So few residuals cannot show structure, so only slight ones are trusted.
# Other ways from the same start: down the gradient at first, and with the linear parameters solved at first.
CAUTIOUS = Settings(tolerance=1e-4, evaluations=40, damping=3.0)
PROJECTED = Settings(tolerance=1e-4, evaluations=40, damping=0.1, project=1)
FEW_STEPS = 10  # Gauss-Newton steps converge within these where the start is near and the residuals small.
NEAR = 1.1  # A fit whose cost is within this factor of its last has found its valley.
FAINT_WAVE = 5.0  # An amplitude, in standard errors.
GLANCE, SAMPLE = 32, 1024  # Points, from which to estimate a sum of squares.


def is_doubtful(solution: Solution) -> bool:
    """Whether a local fit has stalled, lost a parameter or left most of the data unexplained."""
    # Wild values are dear for an untraced function, and no cure for a stall among good ones.
    excused = not solution.problem.evaluator.has_exact_derivatives and solution.failure == FAILURES[STALLED]
    if not excused and (not solution.converged or solution.variances is None):
        return True
    points = solution.problem.points
    if solution.problem.loss.is_quadratic:
        if (waves := symmetries(solution.problem.curve.layout).waves) and _has_missed(solution, waves):
            return True
        # The total sum of squares is at least that of a few of its points, which often settles it at no cost.
        few = points.y[:: points.y.size // GLANCE + 1].tolist()
        glanced = math.dist(few, [sum(few) / len(few)] * len(few)) ** 2 if points.weights is None else 0.0
        if solution.cost < LITTLE * glanced:
            return False
        if solution.cost < LITTLE * total_ss(points, max(1, len(points) // SAMPLE)):
            return False
    residuals = solution.problem.on(points.in_order()).residuals(solution.theta)
    if solution.problem.loss.is_robust and features.looks_like_noise(residuals - residuals.mean()):
        # Scattered outliers are left unexplained on purpose, so the points count as the loss weighs them.
        points = solution.problem.reweighted(solution.theta)
        residuals = solution.problem.on(points).residuals(solution.theta)
        return bool(dot(residuals, residuals) > MOST_IF_ROBUST * total_ss(points, 1))
    left = dot(residuals, residuals) / (total_ss(points, 1) or np.inf)
    return left > MOST or (left > LITTLE and not features.looks_like_noise(residuals))


def _has_missed(solution: Solution, waves: list[Wave]) -> bool:
    """Whether a wave has no height while the residuals have structure, as when a trend explains the rest."""
    assert solution.variances is not None
    problem, theta, variances = solution.problem, solution.theta, solution.variances.tolist()
    least = FAINT_WAVE**2 * solution.cost / len(problem.points)
    faint = {k for k, value in enumerate(theta.tolist()) if value * value < least * variances[k]}
    if not faint or not any(wave.amplitudes and faint.issuperset(wave.amplitudes) for wave in waves):
        return False
    return not leaves_noise(solution)


def total_ss(points: Points, stride: int) -> float:
    """The cost of a constant, from every `stride`-th point."""
    y = points.y[::stride]
    if points.weights is None:
        deviations = y - float(np.add.reduce(y)) / y.size
    else:
        weights = points.weights[::stride]
        deviations = (y - dot(y * weights, weights) / dot(weights, weights)) * weights
    return dot(deviations, deviations) * stride


def has_wandered(solution: Solution) -> bool:
    """Whether a fit came a long way, slowly, may leave more than noise, and may have passed a lower minimum.

    Measured data often leave a little structure, so two short fits are asked before any search.
    """
    problem, trace = solution.problem, solution.trace
    if len(trace) <= FEW_STEPS:
        return False
    total = total_ss(problem.points, len(problem.points) // SAMPLE + 1)
    few = len(problem.points) < FEW_POINTS
    if few and trace[FEW_STEPS // 2, 0] > NEAR * solution.cost and symmetries(problem.curve.layout).waves:
        return True  # A wave has many minima that fit a few points closely.
    few = few and solution.cost > SLIGHT * total
    if trace[0, 0] < LITTLE * total or (not few and leaves_noise(solution)):
        return False
    if few and solution.cost > LITTLE * total:
        return True
    ends = (minimise(problem, trace[0, 1:], settings)[0] for settings in (CAUTIOUS, PROJECTED))
    return any(end.cost < (1 - CAUTIOUS.tolerance) * solution.cost for end in ends)


def leaves_noise(solution: Solution) -> bool:
    points = solution.problem.points
    if solution.cost <= ROUNDING * points.power:
        return True
    sample = features.thinned(points, MOST_POINTS).in_order()
    return features.looks_like_noise(solution.problem.on(sample).residuals(solution.theta))

"""Profile-likelihood intervals, of parameters and of formulas of them."""

import math
from dataclasses import replace

import numpy as np

from gradfit.inference.estimate import Interval
from gradfit.inference.propagation import value_and_stderr
from gradfit.inference.refit import nearby
from gradfit.inference.widths import Widths
from gradfit.models.graph import Node, parameter
from gradfit.noise.pattern import Noise
from gradfit.problem.gradients import linearised
from gradfit.solvers.profile import Sides, Valley

PRECISION = 1e-4  # Of an end, as a share of its distance.
REFIT_PRECISION = 10.0  # In standard errors, over that of an end.
# A rise that suits the noisiest points would let a profile give up the quiet ones altogether. So under uneven
# noise or a misfit, each parameter keeps within so many of its own half-widths.
ROAMING = 3.0
ROUNDING = 1e-26  # Of the data's sum of squares. A smaller rise in the cost cannot be seen.


@np.errstate(all="ignore")
def profile(widths: Widths) -> dict[str, Interval]:
    """Under white noise."""
    curve, rise = widths.solution.problem.curve, widths.student**2 * widths.variance
    valley, p = valley_of(widths, PRECISION, None), len(curve.free)
    ends = ends_of_free(widths, valley, np.arange(p), np.full(p, rise))
    found = dict(zip(curve.free, zip(*ends.tolist(), strict=True), strict=True))
    return {n: found.get(n) or ends_of(widths, valley, parameter(n), rise) for n in curve.model.parameters}


def valley_of(widths: Widths, precision: float, noise: Noise | None) -> Valley:
    """A robust loss keeps its weights, for its own curvature is that of whichever points lie at its bend."""
    problem, theta, lowest = widths.solution.problem, widths.solution.theta, widths.solution.cost
    if problem.loss.is_robust:
        problem, lowest = widths.weighted, widths.weighted.gram(theta)[-1, -1]
    if noise and (noise.findings.uneven or noise.findings.structure):
        # An amplitude at a distant origin changes by factors, and only to make up for a rate.
        is_linear = problem.curve.layout.linear != 0
        is_free = is_linear & widths.follows(~is_linear)
        room = np.where(is_free, np.inf, ROAMING * widths.half_widths(np.eye(theta.size)))
        problem = replace(problem, bounds=np.clip([theta - room, theta + room], *problem.bounds))
    return Valley(problem, theta, lowest, precision, nearby(len(problem.points), REFIT_PRECISION * precision))


def ends_of_free(widths: Widths, valley: Valley, wanted: np.ndarray, rises: np.ndarray) -> np.ndarray:
    problem, root, layout = widths.solution.problem, widths.factor.root, widths.solution.problem.curve.layout
    reach = np.sqrt(rises) * np.linalg.norm(widths.directions[wanted] @ root, axis=1)
    reach[np.take(widths.stderr, wanted) == np.inf] = np.inf
    ends = (np.take(widths.free_values, wanted) + np.outer([-1, 1], reach)).clip(*problem.bounds[:, wanted])
    if problem.cost_is_rss and layout.is_linear and np.isinf(problem.bounds).all():
        return ends
    # Where others make up for it, only overflow would end the search. A step's position does have ends.
    endless = widths.factor.is_undetermined(widths.directions) & root.any(axis=1)
    sought = ~endless[wanted] & (ROUNDING * problem.points.power < rises) & (rises < np.inf)
    for k in np.flatnonzero(sought & np.isin(wanted, layout.coefficients)) if layout.polynomial else ():
        ends[:, k], sought[k] = ends_of(widths, valley, parameter(layout.free[wanted[k]]), rises[k]), False
    if sought.any():
        sides = Sides(valley, root, wanted[sought], reach[sought])
        ends[:, sought] = sides.find(np.tile(rises[sought], 2)).reshape(2, -1)
    return ends


def ends_of(widths: Widths, valley: Valley, node: Node, rise: float) -> Interval:
    """For what is no entry of `theta`: a formula, a tied parameter or a polynomial's coefficient."""
    (value, stderr, gradient), problem = value_and_stderr(widths, node), widths.solution.problem
    if not (0 < stderr < math.inf and rise > ROUNDING * problem.points.power):
        return value - widths.student * stderr, value + widths.student * stderr
    first = stderr * math.sqrt(rise / widths.variance)

    def end(sign: int) -> float:
        def formula(theta: np.ndarray) -> tuple[float, np.ndarray]:
            there, slopes = linearised(problem.curve.layout, node, problem.curve.named(theta))
            return sign * (there - value), sign * slopes @ widths.directions

        return value + sign * valley.distance(formula, sign * gradient @ widths.directions, first, rise)

    return float(end(-1)), float(end(1))

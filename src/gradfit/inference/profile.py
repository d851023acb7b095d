"""Profile-likelihood intervals: how far each parameter can move, with the others refitted, before the cost
rises by more than chance allows (Venzon and Moolgavkar, 1988). All the ends are sought side by side."""

import math
from dataclasses import replace

import numpy as np

from gradfit.inference.estimate import Interval
from gradfit.inference.propagation import estimate
from gradfit.inference.refit import constraints_of, nearby
from gradfit.inference.uncertainty import Uncertainty
from gradfit.models.functions import compute
from gradfit.models.graph import parameter
from gradfit.problem.curve import Curve
from gradfit.problem.problem import Problem
from gradfit.progress import progress
from gradfit.solvers.minimise import minimise_each

PRECISION = 1e-4  # Of an end, as a share of its distance.
FARTHEST = 1e6  # An end that is not found within this many first steps does not exist.
MOST_ROUNDS = 60
# Many models have a pole near a parameter's zero, beyond which they fit well again. So as not to leap over
# it, a parameter on its way there stops at these shares of its value.
STOPS = np.array([0.3, 0.03, 1e-3])
ROUNDING = 1e-26  # Of the data's sum of squares. A smaller rise in the cost cannot be seen.
WORST_CONDITION = 1e6  # Beyond it, a polynomial cannot be refitted in raw powers of x.
FIRST_STEP = 1e-3  # As a share of the value, where there is no error to go by.
REFIT_PRECISION = 1e-3  # In standard errors.
GROWTH = 4.0  # Of the distance in a round, at most. A height beyond it is no guide for the secant either.
SECANT_ROUNDS = 6  # After these, every other round halves the bracket.


def profile(uncertainty: Uncertainty) -> dict[str, Interval]:
    curve = uncertainty.solution.problem.curve
    with np.errstate(all="ignore"):
        ends = _ends_of_free(uncertainty)
    found = {name: (low, high) for name, low, high in zip(curve.free, *ends.tolist(), strict=True)}
    return {name: found.get(name) or _dependent(uncertainty, name, found) for name in curve.model.parameters}


def _dependent(uncertainty: Uncertainty, name: str, found: dict[str, Interval]) -> Interval:
    """A parameter tied to a single other follows it. One tied to several gets the first-order interval."""
    node = uncertainty.solution.problem.curve.layout.tied.get(name, parameter(name))
    leaders = node.parameters & found.keys()
    if len(leaders) == 1 and np.isfinite(ends := found[leader := min(leaders)]).all():
        values = compute(node, uncertainty.values | {leader: np.linspace(*ends, 65)})
        return float(np.nanmin(values, initial=uncertainty.values[name])), float(
            np.nanmax(values, initial=uncertainty.values[name])
        )
    own = estimate(uncertainty, node)
    return own.value - uncertainty.student * own.stderr, own.value + uncertainty.student * own.stderr


def _ends_of_free(uncertainty: Uncertainty) -> np.ndarray:
    solution = uncertainty.solution
    problem, curve = solution.problem, solution.problem.curve
    values, reach = curve.to_user(solution.theta), uncertainty.student * np.array(uncertainty.stderr)
    ends = (values + np.outer([-1, 1], reach)).clip(*problem.bounds)
    rise = uncertainty.student**2 * uncertainty.variance
    if problem.loss.is_robust:
        _, weight, slope = solution.problem.influence(solution.theta)
        rise *= slope / weight
    is_quadratic = problem.cost_is_rss and curve.layout.is_linear and np.isinf(problem.bounds).all()
    if is_quadratic or not ROUNDING * problem.points.power < rise < math.inf:
        return ends

    # A parameter can be held only where it is an entry of `theta`, which a polynomial's coefficients are not.
    coefficients = curve.layout.coefficients
    groups = [
        (problem, solution.theta, uncertainty.factor.root, np.setdiff1d(range(values.size), coefficients))
    ]
    root = uncertainty.directions @ uncertainty.factor.root
    if (
        coefficients.size
        and np.linalg.cond(curve.conversion / np.abs(curve.conversion).max(axis=1)[:, None]) < WORST_CONDITION
    ):
        raw = Curve.of(curve.model, constraints_of(problem), problem.points, centred=False)
        groups.append((replace(problem, curve=raw), values, root, coefficients))
    # Along a direction of no effect, only overflow would end the search. A step's position does have ends.
    endless = uncertainty.factor.is_undetermined(uncertainty.directions)
    endless[uncertainty.jumps] = False
    for own, theta, own_root, wanted in groups:
        if (held := wanted[~endless[wanted]]).size:
            sides = _Sides(own, theta, own_root, held, reach[held])
            ends[:, held] = sides.find(solution.cost, rise).reshape(2, -1)
    return ends


class _Sides:
    """For each held parameter and each direction: the farthest point known to be inside the interval, and
    the nearest known to be outside. Heights are √(the cost's rise over the allowed one), nearly linear."""

    def __init__(
        self, problem: Problem, theta: np.ndarray, root: np.ndarray, held: np.ndarray, reach: np.ndarray
    ) -> None:
        self.problem, self.theta, self.held = problem, theta, np.tile(held, 2)
        self.sign = np.repeat([-1.0, 1.0], held.size)
        self.room = np.abs(problem.bounds[:, held] - theta[held]).ravel()
        known = np.tile(reach < np.inf, 2)
        # Without an error to go by, start with a short step. The steps grow quickly.
        self.first = np.where(
            known, np.tile(reach, 2), FIRST_STEP * np.abs(theta[self.held]) + (theta[self.held] == 0)
        )
        # How the others follow, by the covariance at first and then along the path so far.
        follow = root[self.held] @ root.T
        follow *= (self.sign / follow[np.arange(self.held.size), self.held])[:, None]
        self.slopes = np.where(known[:, None], np.nan_to_num(follow), 0.0)
        value = theta[self.held]
        wary = (
            (self.sign * value < 0)
            & (np.abs(value) > self.first / 100)
            & (problem.curve.layout.linear[self.held] == 0)
        )
        self.stops = np.where(wary[:, None], np.outer(np.abs(value), 1 - STOPS), np.inf)
        self.curvature = np.zeros(self.held.size)
        self.points = np.tile(theta, (self.held.size, 1))
        self.inside, self.outside = np.zeros((2, self.held.size)), np.full((2, self.held.size), np.inf)

    def _refit(self, rows: np.ndarray, distances: np.ndarray, carried: bool) -> tuple[np.ndarray, np.ndarray]:
        problem, each, held = self.problem, np.arange(rows.size), self.held[rows]
        starts = self.points[rows] + carried * self.slopes[rows] * (distances - self.inside[0, rows])[:, None]
        starts[each, held] = self.theta[held] + self.sign[rows] * distances
        starts = starts.clip(*problem.bounds)
        bounds = np.tile(problem.bounds, (rows.size, 1, 1))
        bounds[each, :, held] = starts[each, held, None]
        found = minimise_each(problem, starts, nearby(len(problem.points), REFIT_PRECISION), bounds)
        return found.theta, np.where(np.isnan(found.cost), np.inf, found.cost)

    def find(self, lowest: float, rise: float) -> np.ndarray:
        distances, rows = np.minimum(self.first, self.room), np.flatnonzero(self.room > 0)
        with progress("Profiling", distances.size) as report:
            for count in range(MOST_ROUNDS):
                if not rows.size:
                    break
                stops = np.where(self.stops > self.inside[0, :, None], self.stops, np.inf).min(axis=1)
                tried = np.minimum(distances, stops)[rows]
                points, costs = self._refit(rows, tried, True)
                if (
                    lost := costs > lowest + GROWTH * rise
                ).any():  # The straight line may have left the valley.
                    other_points, other_costs = self._refit(rows[lost], tried[lost], False)
                    better = other_costs < costs[lost]
                    points[lost] = np.where(better[:, None], other_points, points[lost])
                    costs[lost] = np.minimum(other_costs, costs[lost])
                heights = np.sqrt((costs - lowest).clip(0) / rise)
                distances[rows], done = self._next(rows, tried, heights, points, count)
                rows = rows[~done]
                report(distances.size - rows.size)
        ends = self.theta[self.held] + self.sign * distances
        return np.where(distances >= self.room, self.problem.bounds[(self.sign > 0) * 1, self.held], ends)

    def _next(
        self, rows: np.ndarray, tried: np.ndarray, heights: np.ndarray, points: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Take in a round. Returns the distances to try next, and which of them are final."""
        (before, height_before), within = self.inside[:, rows], heights < 1
        moved = rows[within]
        self.slopes[moved] = np.nan_to_num((points - self.points[rows]) / (tried - before)[:, None])[within]
        self.points[moved] = points[within]
        self.inside[:, moved] = tried[within], heights[within]
        self.outside[:, rows[~within]] = tried[~within], heights[~within]
        (near, low), (far, high) = self.inside[:, rows], self.outside[:, rows]

        ahead = before + (tried - before) * (1 - height_before) / (heights - height_before)
        ahead = np.where(heights > height_before, np.minimum(ahead, GROWTH * tried), GROWTH * tried)
        between = near + (far - near) * (1 - low) / (high - low)
        # Halving now and then keeps a jump or a wall in the profile from stalling the secant.
        between = np.where(
            (high < GROWTH) & (count < SECANT_ROUNDS or count % 2 == 0), between, (near + far) / 2
        )
        following = np.minimum(np.where(far < np.inf, between, ahead), self.room[rows])
        endless = (far == np.inf) & (tried > FARTHEST * self.first[rows])
        # The secant leaves about the product of this miss and the first, which measures the curvature.
        miss = np.abs(heights - 1)
        self.curvature[rows] = np.maximum(self.curvature[rows], np.minimum(miss, 1))
        done = (miss * self.curvature[rows] < PRECISION / 3) & (np.abs(following - tried) <= 2 * miss * tried)
        done |= (far - near < PRECISION * near) | (near >= self.room[rows])
        return np.where(endless, np.inf, following), done | endless

"""Profile-likelihood intervals: how far each parameter can move, with the others refitted, before the cost
rises by more than chance allows (Venzon and Moolgavkar, 1988). All the ends are sought side by side."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gradfit.inference.estimate import Interval
from gradfit.inference.propagation import leaders_of, value_and_stderr
from gradfit.inference.refit import nearby
from gradfit.inference.uncertainty import Uncertainty
from gradfit.models.functions import compute
from gradfit.models.graph import Node, parameter
from gradfit.problem.blocks.tether import Tether
from gradfit.problem.gradients import linearised
from gradfit.problem.problem import Problem
from gradfit.progress import progress
from gradfit.solvers.minimise import minimise, minimise_each

PRECISION = 1e-4  # Of an end, as a share of its distance.
FARTHEST = 1e6  # An end that is not found within this many first steps does not exist.
MOST_ROUNDS = 60
# Many models have a pole near a parameter's zero, beyond which they fit well again. So as not to leap over
# it, a parameter on its way there stops at these shares of its value.
STOPS = np.array([0.3, 0.03, 1e-3, -1e-3])
ROUNDING = 1e-26  # Of the data's sum of squares. A smaller rise in the cost cannot be seen.
FIRST_STEP = 1e-3  # As a share of the value, where there is no error to go by.
REFIT_PRECISION = 10.0  # In standard errors, over that of an end.
STIFFNESS = 10.0  # Of the spring that holds a formula, over that of the data.
GROWTH = 4.0  # Of the distance in a round, at most. A height beyond it is no guide for the secant either.
SECANT_ROUNDS = 6  # After these, every other round halves the bracket.


class Rise(NamedTuple):
    cost: float  # By how much it may rise.
    half: float  # How far a quantity would then move, were the model linear.
    gradient: np.ndarray  # That quantity's, in `theta`.


@np.errstate(all="ignore")
def profile(uncertainty: Uncertainty) -> dict[str, Interval]:
    curve, rise = uncertainty.solution.problem.curve, uncertainty.student**2 * uncertainty.variance
    ends = ends_of_free(uncertainty, np.arange(len(curve.free)), np.full(len(curve.free), rise), PRECISION)
    found = {name: (low, high) for name, low, high in zip(curve.free, *ends.tolist(), strict=True)}
    return {
        name: found.get(name) or _ends_of_named(uncertainty, name, rise, PRECISION)
        for name in curve.model.parameters
    }


def _ends_of_named(uncertainty: Uncertainty, name: str, rise: float, precision: float) -> Interval:
    """For a parameter that is no entry of `theta`."""
    node = leaders_of(uncertainty.solution.problem.curve.layout, parameter(name))[0]
    value, stderr, gradient = value_and_stderr(uncertainty, node)
    if not 0 < (half := stderr * np.sqrt(rise / uncertainty.variance)) < math.inf:
        return value - uncertainty.student * stderr, value + uncertainty.student * stderr
    return ends_of(uncertainty, node, Rise(rise, half, gradient @ uncertainty.directions), precision)


def image_of(uncertainty: Uncertainty, node: Node, k: int, ends: Sequence[float]) -> Interval:
    """The values that a formula takes as one free parameter runs through its interval."""
    value, name = uncertainty.free_values[k], uncertainty.solution.problem.curve.free[k]
    shares = np.linspace(0, 1, 33)[1:]
    low, high = (
        value
        + (
            (end - value) * shares
            if math.isfinite(end)
            else np.sign(end) * abs(value) * shares / (1 - shares)
        )
        for end in ends
    )
    values = compute(node, uncertainty.values | {name: np.concatenate([low[::-1], [value], high])})
    least, most = np.nanargmin(values), np.nanargmax(values)
    if abs(least - most) == 1 and values[least] < 0 < values[most]:  # A pole lies between the two.
        return -math.inf, math.inf
    return float(values[least]), float(values[most])


def _refittable(uncertainty: Uncertainty) -> tuple[Problem, float]:
    """The problem and its least cost. A robust loss is held to its weights, lest the outliers change."""
    problem, theta = uncertainty.solution.problem, uncertainty.solution.theta
    if not problem.loss.is_robust:
        return problem, uncertainty.solution.cost
    return uncertainty.weighted, uncertainty.weighted.gram(theta)[-1, -1]


def refit_holding(uncertainty: Uncertainty, k: int, value: float) -> float:
    """By how much the cost rises."""
    (problem, lowest), start = _refittable(uncertainty), uncertainty.solution.theta.copy()
    start[k] = (bounds := problem.bounds.copy())[:, k] = value
    return float(
        minimise_each(problem, start[None], nearby(len(problem.points), 0.1), bounds[None]).cost[0] - lowest
    )


def ends_of_free(
    uncertainty: Uncertainty, wanted: np.ndarray, rises: np.ndarray, precision: float
) -> np.ndarray:
    (problem, lowest), theta, root = (
        _refittable(uncertainty),
        uncertainty.solution.theta,
        uncertainty.factor.root,
    )
    curve, reach = (
        problem.curve,
        np.sqrt(rises) * np.linalg.norm(uncertainty.directions[wanted] @ root, axis=1),
    )
    reach[np.array(uncertainty.stderr)[wanted] == np.inf] = np.inf
    ends = (curve.to_user(theta)[wanted] + np.outer([-1, 1], reach)).clip(*problem.bounds[:, wanted])
    if problem.cost_is_rss and curve.layout.is_linear and np.isinf(problem.bounds).all():
        return ends
    # Along a direction of no effect, only overflow would end the search. A step's position does have ends.
    endless = uncertainty.factor.is_undetermined(uncertainty.directions) & ~uncertainty.covariance.jumps
    sought = ~endless[wanted] & (ROUNDING * problem.points.power < rises) & (rises < np.inf)
    for place, k in enumerate(wanted.tolist() if curve.layout.polynomial else ()):
        if sought[place] and k in curve.layout.coefficients:
            ends[:, place], sought[place] = (
                _ends_of_named(uncertainty, curve.free[k], rises[place], precision),
                False,
            )
    if sought.any():
        sides = _Sides(problem, theta, root, wanted[sought], reach[sought], precision)
        ends[:, sought] = sides.find(lowest, np.tile(rises[sought], 2)).reshape(2, -1)
    return ends


def ends_of(uncertainty: Uncertainty, node: Node, rise: Rise, precision: float) -> Interval:
    """For any formula. A spring draws it along its tangent, and the others are refitted, step by step."""
    (problem, lowest), curve = _refittable(uncertainty), uncertainty.solution.problem.curve
    if not (problem.estimates_scale or problem.noise_is_known):
        problem = replace(problem, scale=1.0)  # Blocks count in units of it.
    settings, value = (
        nearby(len(problem.points), REFIT_PRECISION * precision),
        float(compute(node, uncertainty.values)),
    )

    def end(sign: int) -> float:
        theta, gradient, distance, height, step = (
            uncertainty.solution.theta,
            rise.gradient,
            0.0,
            0.0,
            rise.half,
        )
        for _ in range(MOST_ROUNDS if rise.cost > ROUNDING * problem.points.power else 0):
            weight = STIFFNESS * math.sqrt(rise.cost) / min(abs(step), max(distance, rise.half))
            held = replace(problem, blocks=(*problem.blocks, Tether(gradient, theta, 0.0)))
            tether = Tether(gradient * weight / held.noise, theta, sign * step * weight / held.noise)
            found = minimise(replace(held, blocks=(*problem.blocks, tether)), theta, settings)[0]
            there, slopes = linearised(curve.layout, node, curve.named(found.theta))
            cost = found.cost - (tether.rows(curve, found.theta)[0, -1] * held.noise) ** 2
            reached, move = (
                np.sqrt(np.maximum(cost - lowest, 0) / rise.cost),
                sign * (there - value) - distance,
            )
            if abs(move) <= precision * rise.half / 10:  # It is up against a bound.
                return distance
            if not (move * step > 0 and reached < GROWTH):  # It has leapt over a pole, or out of the valley.
                step /= 2
                continue
            slope, distance, height = (reached - height) / move, distance + move, reached
            theta, gradient = (
                found.theta,
                slopes @ uncertainty.directions if np.isfinite(slopes).all() else gradient,
            )
            step = np.clip(
                (1 - height) / slope if slope > 0 else np.copysign(np.inf, 1 - height),
                -distance / 2,
                GROWTH * distance,
            )
            if distance > FARTHEST * rise.half or abs(step) < math.sqrt(precision) / 3 * distance:
                return math.inf if distance > FARTHEST * rise.half else distance + step
        return distance or step

    return value - float(end(-1)), value + float(end(1))


class _Sides:
    """For each held parameter and each direction: the farthest point known to be inside the interval, and
    the nearest known to be outside. Heights are √(the cost's rise over the allowed one), nearly linear."""

    def __init__(
        self,
        problem: Problem,
        theta: np.ndarray,
        root: np.ndarray,
        held: np.ndarray,
        reach: np.ndarray,
        precision: float,
    ) -> None:
        self.problem, self.theta, self.held = problem, theta, np.tile(held, 2)
        self.precision, self.settings = precision, nearby(len(problem.points), REFIT_PRECISION * precision)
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
        wary = (self.sign * value < 0) & (np.abs(value) > self.first / 100)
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
        found = minimise_each(problem, starts, self.settings, bounds)
        return found.theta, np.where(np.isnan(found.cost), np.inf, found.cost)

    def find(self, lowest: float, rises: np.ndarray) -> np.ndarray:
        distances, rows = np.minimum(self.first, self.room), np.flatnonzero(self.room > 0)
        with progress("Profiling", distances.size) as report:
            for count in range(MOST_ROUNDS):
                if not rows.size:
                    break
                stops = np.where(self.stops > self.inside[0, :, None], self.stops, np.inf).min(axis=1)
                tried = np.minimum(distances, stops)[rows]
                points, costs = self._refit(rows, tried, True)
                if (
                    lost := costs > lowest + GROWTH * rises[rows]
                ).any():  # The straight line may have left the valley.
                    other_points, other_costs = self._refit(rows[lost], tried[lost], False)
                    better = other_costs < costs[lost]
                    points[lost] = np.where(better[:, None], other_points, points[lost])
                    costs[lost] = np.minimum(other_costs, costs[lost])
                heights = np.sqrt((costs - lowest).clip(0) / rises[rows])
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
        done = (miss * self.curvature[rows] < self.precision / 3) & (
            np.abs(following - tried)
            <= np.minimum(2 * miss * tried, 0.1 * np.abs(self.stops[rows, -1] - tried))
        )
        at_wall = far - near < self.precision * near
        following, done = np.where(at_wall, near, following), done | at_wall | (near >= self.room[rows])
        return np.where(endless, np.inf, following), done | endless

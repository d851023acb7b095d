"""How far a quantity can move, with the rest refitted, before the cost has risen by a given amount
(Venzon and Moolgavkar, 1988). A height is √(the cost's rise over the allowed one), which is nearly linear."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gradfit.problem.blocks.tether import Tether
from gradfit.problem.problem import Problem
from gradfit.progress import progress
from gradfit.solvers.marquardt import Settings
from gradfit.solvers.minimise import minimise, minimise_each

FARTHEST = 1e6  # An end that is not found within this many first steps does not exist.
MOST_ROUNDS = 60
# Many models have a pole near a parameter's zero, beyond which they fit well again. So as not to leap over
# it, a parameter on its way there stops at these shares of its value.
STOPS = np.array([0.3, 0.03, 1e-3, -1e-3])
FIRST_STEP = 1e-3  # As a share of the value, where there is no error to go by.
GROWTH = 4.0  # Of the distance in a round, at most. A height beyond it is no guide for the secant either.
SECANT_ROUNDS = 6  # After these, every other round halves the bracket.
STIFFNESS = 10.0  # Of the spring that holds a formula, over that of the data.
TANGENTS = 3  # Refits for each step of a formula, each along its tangent where the last one ended.
Formula = Callable[[np.ndarray], tuple[float, np.ndarray]]  # From `theta` to a value and its gradient.


class Valley(NamedTuple):
    """A problem around its minimum."""

    problem: Problem
    theta: np.ndarray
    lowest: float
    precision: float  # Of an end, as a share of its distance.
    settings: Settings

    def rise_at(self, k: int | list[int], value: float) -> float:
        start, bounds = self.theta.copy(), self.problem.bounds.copy()
        start[k] = bounds[:, k] = value
        return minimise_each(self.problem, start[None], self.settings, bounds[None]).cost.item() - self.lowest

    def toward_zero(self, k: int, inside: float, rise: float) -> float:
        """The end between 0 and a value that has run away by more factors than a distance has digits."""
        near, far = math.log(abs(inside)), math.log(np.finfo(float).tiny)
        if self.rise_at(k, math.copysign(math.exp(far), inside)) < rise:
            return 0.0
        while near - far > self.precision:
            is_inside = self.rise_at(k, math.copysign(math.exp(middle := (near + far) / 2), inside)) < rise
            near, far = (middle, far) if is_inside else (near, middle)
        return math.copysign(math.exp(near), inside)

    def distance(self, formula: Formula, gradient: np.ndarray, first: float, rise: float) -> float:
        """How far a formula can grow from 0, in steps from `first` on. A spring draws it along."""
        theta, distance, height, step, longest = self.theta, 0.0, 0.0, first, math.inf
        for _ in range(MOST_ROUNDS):
            weight = STIFFNESS * math.sqrt(rise) / min(abs(step), max(distance, first))
            trial, tangent, reached = theta, gradient, distance
            for _ in range(TANGENTS):
                trial, cost = self._drawn(trial, tangent * weight, (distance + step - reached) * weight)
                reached, slopes = formula(trial)
                tangent = slopes if np.isfinite(slopes).all() else tangent
                if not abs(reached - distance - step) > self.precision * abs(step):
                    break
            move, there = reached - distance, math.sqrt(max(cost - self.lowest, 0) / rise)
            leaps = (
                abs(step) > first / 20 and (trial * theta < 0)[self.problem.curve.layout.linear == 0].any()
            )
            if leaps or not (abs(move - step) < abs(step) / 2 and there < 2):  # A pole, a bound or a wall.
                if (longest := abs(step := step / 2)) < self.precision * (distance or self.precision * first):
                    break
                continue
            slope, theta, gradient, distance, height = (there - height) / move, trial, tangent, reached, there
            step = (1 - height) / slope if slope > 0 else math.copysign(math.inf, 1 - height)
            if distance > FARTHEST * first or abs(step) < math.sqrt(self.precision) / 3 * distance:
                return math.inf if distance > FARTHEST * first else distance + step
            step = min(max(step, -distance / 2), GROWTH * distance, longest := 2 * longest)
        return distance

    def _drawn(self, theta: np.ndarray, gradient: np.ndarray, pull: float) -> tuple[np.ndarray, float]:
        """The fit under a spring, and its cost without the spring's."""
        problem = self.problem  # Where the noise is unknown, its blocks count in units of the scale.
        scale = problem.scale if problem.estimates_scale or problem.noise_is_known else 1.0
        noise = problem.noise if problem.estimates_scale else 1.0
        blocks = (*problem.blocks, Tether(gradient / noise, theta, pull / noise))
        found = minimise(replace(problem, blocks=blocks, scale=scale), theta, self.settings)[0]
        return found.theta, float(found.cost) - (pull - gradient @ (found.theta - theta)) ** 2


class Sides:
    """For each held entry of `theta` and each direction: the farthest point known to be inside the interval,
    and the nearest known to be outside. All the ends are sought side by side."""

    def __init__(self, valley: Valley, root: np.ndarray, held: np.ndarray, reach: np.ndarray) -> None:
        self.valley = valley
        self.problem, self.theta, self.lowest, self.precision, self.settings = valley
        problem, theta, self.held = self.problem, self.theta, np.tile(held, 2)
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

    def find(self, rises: np.ndarray) -> np.ndarray:
        distances, rows = np.minimum(self.first, self.room), np.flatnonzero(self.room > 0)
        with progress("Profiling", distances.size) as report:
            for count in range(MOST_ROUNDS):
                if not rows.size:
                    break
                stops = np.where(self.stops > self.inside[0, :, None], self.stops, np.inf).min(axis=1)
                tried = np.minimum(distances, stops)[rows]
                points, costs = self._refit(rows, tried, True)
                lost = costs > self.lowest + GROWTH * rises[rows]
                if lost.any():  # The straight line may have left the valley.
                    other_points, other_costs = self._refit(rows[lost], tried[lost], False)
                    better = other_costs < costs[lost]
                    points[lost] = np.where(better[:, None], other_points, points[lost])
                    costs[lost] = np.minimum(other_costs, costs[lost])
                heights = np.sqrt((costs - self.lowest).clip(0) / rises[rows])
                distances[rows], done = self._next(rows, tried, heights, points, count)
                rows = rows[~done]
                report(distances.size - rows.size)
        ends = self.theta[self.held] + self.sign * distances
        for row in np.flatnonzero(
            (self.inside[0] >= self.stops[:, -2]) & (self.inside[0] < self.stops[:, -1])
        ):
            last = self.points[row, self.held[row]]  # The search has ended between its last two stops.
            if last * self.theta[self.held[row]] > 0 and distances[row] < self.room[row]:
                ends[row] = self.valley.toward_zero(self.held[row], last, rises[row])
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
        leeway = np.minimum(2 * miss * tried, np.abs(self.stops[rows, -1] - tried) / 10)
        done = (miss * self.curvature[rows] < self.precision / 3) & (np.abs(following - tried) <= leeway)
        at_wall = far - near < self.precision * near
        following, done = np.where(at_wall, near, following), done | at_wall | (near >= self.room[rows])
        return np.where(endless, np.inf, following), done | endless

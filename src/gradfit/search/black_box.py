"""Starting values for a function whose insides cannot be read: each parameter tries every likely role."""

from dataclasses import replace
from itertools import filterfalse, islice

import numpy as np

from gradfit.problem.problem import Problem
from gradfit.search import features
from gradfit.search.draws import Draws

MANY_POINTS = 512  # From here it pays to find out whether the function can be called on a sample.
TRIED, BASES, COMPARED = 40, 3, 64  # Draws, those of them at which the function is probed, and points.
ROUNDING, LEAST_EFFECT = 1e-12, 1e-4  # Shares of the curve: a bend that is none, and a change that counts.
COLLINEAR = 100 * ROUNDING  # Columns are differences of curves, so a smaller singular value is rounding.
# Ranges of a width or a time, in spans of x; of a height, in the largest y; and of a pure number.
LENGTH, HEIGHT, NUMBER = (0.01, 1.5), (0.03, 2), (0.2, 5)
SHRINKING = 0.1, 0.7  # The factors by which parameters change in the test for straightness.
# From point to point, a wave that turns by π changes by 2/π of what its slope promises. An alias does less.
BROKEN_PROMISE, NUDGE = 4, 1e-6


class BlackBoxDraws(Draws):
    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        super().__init__(problem, rng)
        self.groups = []
        self.linear = np.zeros(len(problem.curve.free))
        y = problem.points.y
        anywhere = np.full((TRIED, self.linear.size), np.nan)
        draws = self.draw(features.Outline(y), anywhere)
        usable = (
            theta for theta in draws if np.isfinite(y := problem.predict(theta)).all() and np.ptp(y) > 0
        )
        bases = list(islice(usable, BASES))
        if len(y) > MANY_POINTS and bases and all(map(self._is_pointwise, bases)):
            self.problem = problem.on(replace(problem.points, source=None))
        self._find_linear(bases)
        points = self.problem.points
        self.grid = points.source[0] if points.source else points.x[:, :MANY_POINTS]
        self.step = features.even_spacing(self.grid[0]) if len(points.x) == 1 else None

    def _is_pointwise(self, theta: np.ndarray) -> bool:
        """Whether the function gives the same on a few of the points as it gives there among all."""
        rows = np.unique(self.rng.integers(1, len(self.problem.points) - 1, COMPARED))
        try:
            alone = self.problem.curve.predict(theta, self.problem.points.take(rows).x)
        except Exception:  # It answers for all of x, so this only shows that it needs them.
            return False
        return np.allclose(alone, self.problem.predict(theta)[rows], rtol=ROUNDING, atol=0)

    def _find_linear(self, bases: list[np.ndarray]) -> None:
        """A set of parameters is linear if the function is straight along a line through all of them."""
        for k in range(self.linear.size if bases else 0):
            self.linear[k] = 1
            bend, effect, size = np.array([self._probed(theta, k) for theta in bases]).T
            self.linear[k] = (bend <= ROUNDING * size).all() and (effect > LEAST_EFFECT * size).any()

    @np.errstate(all="ignore")
    def _probed(self, theta: np.ndarray, k: int) -> np.ndarray:
        """How far the curve bends along such a line, how much parameter k moves it, and its size."""
        shrunk = (theta * self.rng.uniform(*SHRINKING, theta.size)).clip(*self.problem.bounds)
        end, own = np.where(self.linear, shrunk, theta), np.where(np.arange(theta.size) == k, shrunk, theta)
        here, middle, there, moved = map(self.problem.predict, (theta, (theta + end) / 2, end, own))
        return np.abs([here + there - 2 * middle, moved - here, here]).max(axis=1)

    def draw(self, outline: features.Outline, kept: np.ndarray) -> np.ndarray:
        rng, points, shape, shares = self.rng, self.problem.points, kept.shape, outline.shares
        x = points.x[rng.integers(len(points.x), size=shape), rng.choice(shares.size, shape, p=shares)]
        spans = np.ptp(points.x, axis=1)
        span = np.where(spans > 0, spans, 1.0)[rng.integers(len(points.x), size=shape)]
        # A parameter of exactly 0 is apt to make a 0/0, on which an ODE solver never returns.
        x = np.where(x == 0, span / len(points), x)
        length, height, number = (
            low * (high / low) ** rng.random(shape) for low, high in (LENGTH, HEIGHT, NUMBER)
        )
        length, height = span * length, (np.abs(points.y).max() or 1.0) * height
        cycles, power = features.strongest_cycles(points.x[0], outline.values)
        frequency = rng.choice(cycles, shape, p=power / power.sum()) / span
        # The commoner a role, the more often it is listed.
        roles = [x] * 3 + [length] * 3 + [1 / length] * 3 + [number] * 2 + [height] * 2
        roles += [-1 / length, -number, height / length, length**2, 1 / (height * length)]
        level = np.abs(rng.choice(points.y, shape)) + np.finfo(float).tiny  # It may be decades below the top.
        roles += [level, length / level]
        roles += [2 * np.pi * frequency, frequency, 1 / frequency]
        values = np.choose(rng.integers(len(roles), size=shape), roles)
        lower, upper = self.problem.bounds
        with np.errstate(all="ignore"):
            inside = lower + (upper - lower) * rng.random(shape)
            mirrored = np.where(values < lower, 2 * lower - values, 2 * upper - values)
        values = np.where(
            (lower <= values) & (values <= upper), values, np.where(np.isfinite(inside), inside, mirrored)
        )
        return np.where(np.isnan(kept), values, kept)

    def screen(self, starts: np.ndarray, count: int, sample: Problem) -> np.ndarray:
        """The starts that come closest with their linear parameters solved. Derivatives would cost more."""
        points, linear = sample.points, np.flatnonzero(self.linear)
        weights, size = 1.0 if points.weights is None else points.weights, np.abs(points.y).max() or 1.0
        costs = np.full(len(starts), np.inf)
        with np.errstate(all="ignore"):
            for row, theta in enumerate(starts):
                base = sample.predict(theta)
                if not np.isfinite(base).all():
                    continue
                residuals = (points.y - base) * weights
                if linear.size:
                    units = size * np.eye(theta.size)[linear]
                    columns = np.array([sample.predict(theta + unit) - base for unit in units]) * weights
                    lengths = np.linalg.norm(columns, axis=1) + np.finfo(float).tiny
                    if not np.isfinite(lengths + residuals @ residuals).all():
                        continue
                    shares = np.linalg.lstsq(columns.T / lengths, residuals, rcond=COLLINEAR)[0] / lengths
                    theta[linear] += size * shares
                    residuals = residuals - shares @ columns
                costs[row] = residuals @ residuals
        order = np.argsort(costs, kind="stable")
        ranked = starts[order[np.isfinite(costs[order])]]
        resolved = list(islice(filterfalse(self._is_alias, ranked), count))
        return np.array(resolved) if resolved else ranked[:count]

    def resolved(self, ends: np.ndarray) -> np.ndarray | slice:
        slow = np.array([not self._is_alias(theta) for theta in ends])
        return slow if slow.any() else slice(None)

    def _is_alias(self, theta: np.ndarray) -> bool:
        """Whether the curve swings between the points of a grid, so that a slower one would do."""
        if self.step is None:
            return False
        curve, x = self.problem.curve, self.grid
        nudge = NUDGE * self.step + np.spacing(np.abs(x).max())
        here, beside = curve.predict(theta, x), curve.predict(theta, x + nudge)
        with np.errstate(all="ignore"):
            promised = np.median(np.abs(beside - here)) * self.step / nudge
            return bool(promised > BROKEN_PROMISE * np.abs(np.diff(here)).mean() + NUDGE * np.abs(here).max())

"""Starting values for a function whose insides cannot be read: each parameter tries every likely role."""

from dataclasses import replace
from itertools import filterfalse, islice

import numpy as np

from gradfit.search import features
from gradfit.solvers.problem import Problem

MANY_POINTS = 512


class BlindDraws:
    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self.problem, self.rng = problem, rng
        self.groups: list[np.ndarray] = []
        self.linear = np.zeros(len(problem.curve.free))
        y = problem.points.y
        anywhere = np.full((40, self.linear.size), np.nan)
        draws = self.draw(features.Outline(y), anywhere)
        usable = (
            theta for theta in draws if np.isfinite(y := problem.predict(theta)).all() and np.ptp(y) > 0
        )
        bases = [theta for _, theta in zip(range(3), usable, strict=False)]
        if len(y) > MANY_POINTS and bases and all(map(self._is_pointwise, bases)):
            self.problem = problem.on(replace(problem.points, source=None))
        self._find_linear(bases)
        points = self.problem.points
        self.grid = points.source[0] if points.source else points.x[:, :MANY_POINTS]
        self.step = features.even_spacing(self.grid[0]) if len(points.x) == 1 else None

    def _is_pointwise(self, theta: np.ndarray) -> bool:
        """Whether the function gives the same on a few of the points as it gives there among all."""
        rows = np.unique(self.rng.integers(1, len(self.problem.points) - 1, 64))
        try:
            alone = self.problem.curve.predict(theta, self.problem.points.take(rows).x)
        except Exception:  # It answers for all of x, so this only shows that it needs them.
            return False
        return np.allclose(alone, self.problem.predict(theta)[rows], rtol=1e-12, atol=0)

    def _find_linear(self, bases: list[np.ndarray]) -> None:
        """A set of parameters is linear if the function is straight along a line through all of them."""
        lower, upper = self.problem.bounds
        for k in range(self.linear.size if bases else 0):
            self.linear[k] = 1
            bends = []
            for theta in bases:
                end = np.where(
                    self.linear, (theta * self.rng.uniform(0.1, 0.7, theta.size)).clip(lower, upper), theta
                )
                own = np.where(np.arange(theta.size) == k, end, theta)
                here, middle, there, moved = map(self.problem.predict, (theta, (theta + end) / 2, end, own))
                with np.errstate(all="ignore"):
                    bends.append(
                        (
                            np.abs(here + there - 2 * middle).max(),
                            np.abs(moved - here).max(),
                            np.abs(here).max(),
                        )
                    )
            straight = all(bend <= 1e-12 * size for bend, _, size in bends)
            self.linear[k] = straight and any(change > 1e-4 * size for _, change, size in bends)

    def draw(self, outline: features.Outline, kept: np.ndarray, shuffle: bool = False) -> np.ndarray:
        """As `Draws.draw`. Parameters have no order to `shuffle` here."""
        rng, points, shape, shares = self.rng, self.problem.points, kept.shape, outline.shares
        x = points.x[rng.integers(len(points.x), size=shape), rng.choice(shares.size, shape, p=shares)]
        spans = np.ptp(points.x, axis=1)
        span = np.where(spans > 0, spans, 1.0)[rng.integers(len(points.x), size=shape)]
        length = span * np.exp(rng.uniform(np.log(0.01), np.log(1.5), shape))
        height = (np.abs(points.y).max() or 1.0) * np.exp(rng.uniform(np.log(0.03), np.log(2), shape))
        cycles, power = features.strongest_cycles(points.x[0], outline.values)
        frequency = rng.choice(cycles, shape, p=power / power.sum()) / span
        number = np.exp(rng.uniform(np.log(0.2), np.log(5), shape))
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

    def screen(self, starts: np.ndarray, count: int, sample: Problem | None = None) -> np.ndarray:
        """The starts that come closest with their linear parameters solved. Derivatives would cost more."""
        sample = sample or self.problem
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
                    columns = (
                        np.array(
                            [
                                sample.predict(theta + size * unit) - base
                                for unit in np.eye(theta.size)[linear]
                            ]
                        )
                        * weights
                    )
                    lengths = np.linalg.norm(columns, axis=1) + 1e-300
                    if not np.isfinite(lengths + residuals @ residuals).all():
                        continue
                    shares = np.linalg.lstsq(columns.T / lengths, residuals, rcond=1e-10)[0] / lengths
                    theta[linear] += size * shares
                    residuals = residuals - shares @ columns
                costs[row] = residuals @ residuals
        order = np.argsort(costs, kind="stable")
        ranked = starts[order[np.isfinite(costs[order])]]
        resolved = list(islice(filterfalse(self.is_alias, ranked), count))
        return np.array(resolved) if resolved else ranked[:count]

    def is_alias(self, theta: np.ndarray) -> bool:
        """Whether the curve swings between the points of a grid, so that a slower one would do."""
        if self.step is None:
            return False
        curve, x, nudge = (
            self.problem.curve,
            self.grid,
            1e-6 * self.step + np.spacing(np.abs(self.grid).max()),
        )
        here, beside = curve.predict(theta, x), curve.predict(theta, x + nudge)
        with np.errstate(all="ignore"):
            # From point to point, a wave that turns by π changes by 2/π of what its slope promises.
            promised = np.median(np.abs(beside - here)) * self.step / nudge
            return bool(promised > 4 * np.abs(np.diff(here)).mean() + 1e-6 * np.abs(here).max())

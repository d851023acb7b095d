"""One fitted curve as a function of one variable, with what is needed to solve it for that variable."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np

from gradfit.data.series import group_numbers
from gradfit.data.windows import Windows
from gradfit.errors import InputError
from gradfit.inference.bands import band
from gradfit.inference.fit import Fit
from gradfit.lazy import lazy
from gradfit.models.calling import check_unchanged
from gradfit.problem.pointwise import acts_pointwise

CELLS, MOST_STANDARDS = 256, 2048  # The grid has even steps, steps by factors, and the standards themselves.
BEYOND = np.geomspace(1e-3, 1e6, 64)  # Where the curve is followed outside the standards, in their spans.


class StandardCurve:
    def __init__(self, fit: Fit, group: Any = None, window: Any = None) -> None:
        data = fit.data
        if len(data.own_variables) > 1 or len(data.responses) > 1:
            raise InputError("Only a fit of one response to one variable can be solved for that variable.")
        if np.ndim(group) or (group is None) == bool(data.groups):
            listed = ", ".join(data.groups)
            raise InputError(f"Name one group, of {listed:.200}." if listed else "This fit has no groups.")
        number = int(group_numbers(data, [group])[0]) if data.groups else 0
        self.uncertainty = fit.uncertainty.of_group(number)
        self.problem, self.theta = self.uncertainty.solution.problem, self.uncertainty.solution.theta
        check_unchanged(fit.curve.model, fit.rmse)
        if not acts_pointwise(self.problem, self.theta):
            raise InputError("This model needs all of x at once, so it cannot be solved for one x.")
        points, self.least = self.problem.points, fit.curve.model.of_one_group.least_x
        self.labels = np.full(len(points.x) - 1, number)
        rows = (points.x[1:] == number).all(axis=0)
        if windows := Windows.of(window, None):
            rows &= windows.inside(points.x[0])
        self.points = points.take(rows)
        self.standards, self.places, self.counts = np.unique(
            self.points.x[0], return_inverse=True, return_counts=True
        )
        if self.standards.size < 2:
            raise InputError("A standard curve needs points at two or more x. Widen the range.")

    def at(self, theta: np.ndarray) -> "StandardCurve":
        """With other values, on the same grid."""
        other = copy(self)
        other.grid, other.theta = self.grid, theta
        return other

    def rows(self, x: np.ndarray) -> np.ndarray:
        return np.vstack([x, np.outer(self.labels, np.ones(x.size))])

    def __call__(self, x: np.ndarray) -> np.ndarray:
        values = self.problem.curve.predict(self.theta, self.rows(np.fmax(x, self.least)))
        return np.where(x >= self.least, values, np.nan)

    def reaches(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Squared, and below and above the curve: how far its band reaches, and how far noise does."""
        rows, middle = self.rows(x), self(x)
        curve, both = (np.square(band(self.uncertainty, rows, is_new) - middle) for is_new in (False, True))
        return curve, np.fmax(both - curve, 0)

    def noise_variance(self, x: np.ndarray) -> np.ndarray:
        """Of one reading, as the standard errors assume it."""
        stated = np.ones(len(self.points)) / self.problem.loss.stated_weights(self.points) ** 2
        usual = np.interp(x, self.standards, np.bincount(self.places, stated) / self.counts)
        return self.uncertainty.variance * usual * self.problem.loss.variance(self(x), 0.0)

    def gradients(self, x: np.ndarray) -> np.ndarray:
        return self.problem.curve.jacobian(self.theta, self.rows(x))[:-1].T

    @lazy
    def grid(self) -> np.ndarray:
        """Across the standards, and on each side for as long as the curve keeps its direction."""
        low, high = self.standards[[0, -1]]
        parts = [np.linspace(low, high, CELLS), self.standards[:: self.standards.size // MOST_STANDARDS + 1]]
        below, above = low - (high - low) * BEYOND, high + (high - low) * BEYOND
        if low >= 0:  # Doses may step by factors, down to a blank.
            least = self.standards[int(low == 0)]
            parts.append(np.geomspace(least, high, CELLS))
            toward_zero = least / (1 + BEYOND)
            parts.append(toward_zero * (low == 0) + low * (low > 0))
            below = np.concatenate([toward_zero, [0], below[below < 0]]) if low else below
        inside = np.unique(np.concatenate(parts).clip(low, high))
        return np.concatenate(
            [self._monotone(inside[1], low, below)[::-1], inside, self._monotone(inside[-2], high, above)]
        )

    def _monotone(self, before: float, end: float, x: np.ndarray) -> np.ndarray:
        values = self(np.concatenate([[before, end], x]))
        steps = np.sign(np.diff(values))
        turned = (np.maximum.accumulate(steps) * np.minimum.accumulate(steps) < 0) | ~np.isfinite(values[1:])
        return x[~np.logical_or.accumulate(turned)[1:]]

    @lazy
    def domain(self) -> np.ndarray:
        """Where an interval ends that the grid does not hold: at no dose, if there are no negative ones."""
        has_negative = self.grid[0] < 0 or (self.grid[0] > 0 and np.isfinite(self(-self.grid[:1])).all())
        return np.array([-np.inf if has_negative else 0.0, np.inf])


def crossing(
    margin: Callable[[np.ndarray], np.ndarray], inner: np.ndarray, outer: np.ndarray, halvings: int
) -> np.ndarray:
    """Where each margin, which is negative at `outer` only, is 0: by bisection and a last secant step."""
    for _ in range(halvings):
        middle = (inner + outer) / 2
        within = margin(middle) >= 0
        inner, outer = np.where(within, middle, inner), np.where(within, outer, middle)
    near, far = margin(inner), margin(outer)
    return inner + (outer - inner) * np.nan_to_num(near / (near - far)).clip(0, 1)

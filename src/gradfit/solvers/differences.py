"""Numerical derivatives, for Python functions that cannot be traced."""

import math
from collections.abc import Callable

import numpy as np

BEND = 1e-5  # The wanted ratio of the second difference to the first. The error is about its square.
FAINT = 1e-9  # A change below this share of the function's size drowns in rounding.


class Differences:
    """Central differences whose steps follow the function, not the size of the parameter.

    A relative step is too long for a narrow line far from zero, and vanishes for a value near zero.
    Steps that worked are kept for the next call.
    """

    def __init__(
        self, function: Callable[[np.ndarray], np.ndarray], p: int, bounds: np.ndarray | None = None
    ) -> None:
        self.function = function
        self.bounds = np.array([[-np.inf] * p, [np.inf] * p]) if bounds is None else bounds
        self.steps = np.zeros(p)

    def table(self, theta: np.ndarray) -> np.ndarray:
        """A row for the derivative by each parameter, then one for the function."""
        value = self.function(theta)
        table = np.zeros((theta.size + 1, value.size))
        table[-1] = value
        with np.errstate(all="ignore"):
            if math.isfinite(size := math.sqrt(value @ value)):
                for k in range(theta.size):
                    table[k] = self._slope(theta, k, value, size)
        return table

    def _slope(self, theta: np.ndarray, k: int, value: np.ndarray, size: float) -> np.ndarray:
        step, slope = self.steps[k] or 1e-6 * abs(theta[k]) or 1e-8, np.zeros_like(value)
        shrunk = grown = False
        for _ in range(8):
            step = max(step, 4 * np.spacing(abs(theta[k])))
            (low, below), (high, above) = (self._probe(theta, k, shift, value) for shift in (-step, step))
            if low == high:  # Undefined on both sides, or between equal bounds.
                if grown or self.bounds[0, k] == self.bounds[1, k]:
                    break
                step, shrunk = step * 1e-3, True
                continue
            change, second = above - below, above + below - 2 * value
            moved, central = math.sqrt(change @ change), low < theta[k] < high
            bend = math.sqrt(second @ second) / moved if central and moved else 0.0
            if grown and bend > 0.1:  # The longer step found only a jump or a distant feature.
                break
            slope = change / (high - low)
            self.steps[k] = step if moved else 0.0
            if moved <= FAINT * size and not shrunk:
                step, grown = step * (min(1e4, 1e3 * FAINT * size / moved) if moved else 1e4), True
            elif bend > 30 * BEND and moved > 1e3 * FAINT * size and not grown:
                step, shrunk = step * max(BEND / bend, 1e2 * FAINT * size / moved), True
            else:
                break
        return slope

    def _probe(self, theta: np.ndarray, k: int, shift: float, value: np.ndarray) -> tuple[float, np.ndarray]:
        """The shifted parameter and the function there or, where it cannot go, those at `theta`."""
        moved = theta.copy()
        moved[k] = min(max(theta[k] + shift, self.bounds[0, k]), self.bounds[1, k])
        found = value if moved[k] == theta[k] else self.function(moved)
        return (moved[k], found) if math.isfinite(found.sum()) else (theta[k], value)

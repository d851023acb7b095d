"""Numerical derivatives, for Python functions that cannot be traced."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gradfit.data.sums import dot

MOST_TRIES = 8  # At finding a parameter's step.
SIZE_OF_ZERO = 0.01  # What a value of 0 counts as, for its first step.
SHRINK, GROW = 1e-3, 1e4  # The step's factors where it is far too long, and far too short.
LEAP = 1e-3  # A second difference of this share of the function has leapt over a whole feature.
JUMP = 0.1  # A longer step with this bend has found only a jump or a distant feature.
BEND_MARGIN = 30.0  # A step is shortened where it bends so many times more than is wanted.
AMPLE, ENOUGH = 1e3, 1e2  # A change is wanted at these multiples of a faint one: to aim for, and at least.


class Grain(NamedTuple):
    step: float  # The first to try, as a share of the value.
    bend: float  # The wanted ratio of the second difference to the first. The error is about its square.
    faint: float  # A change below this share of the function's size drowns in its rounding.


# The coarse one is for functions with noise of their own, from single precision or an adaptive solver.
FINE, COARSE = Grain(1e-6, 1e-5, 1e-9), Grain(3e-3, 2e-3, 1e-5)
ROUGH_BEND = 1e-6  # For a one-sided difference, whose error is about this ratio itself.
NEAR = 0.5  # Steps are kept while each parameter moves by this share of its size, or of its feature's.
FAR = 1e3  # The factor by which a parameter shrinks before its old step is forgotten.
ROUGH_TOLERANCE = 1e-12  # The least share of the cost that such differences can resolve.


class Differences:
    """Differences whose steps follow the function, not the size of the parameter.

    A relative step is too long for a narrow line far from zero, and vanishes for a value near zero.
    Steps that worked are kept for the next call.
    """

    def __init__(
        self,
        function: Callable[[np.ndarray], np.ndarray],
        p: int,
        bounds: np.ndarray | None = None,
        coarse: bool = False,
    ) -> None:
        self.function, self.grain = function, COARSE if coarse else FINE
        self.limits: list[list[float]] = [[-math.inf, math.inf]] * p if bounds is None else bounds.T.tolist()
        self.steps, self.bends = [0.0] * p, [math.inf] * p
        self.measured_at = [math.nan] * p  # Where the bends were measured.

    @np.errstate(all="ignore")
    def table(self, theta: np.ndarray) -> np.ndarray:
        """A row for the derivative by each parameter, then one for the function."""
        moves = zip(theta.tolist(), self.measured_at, strict=True)
        if any(abs(then) > FAR * abs(now) for now, then in moves):  # Steps from there could hide any slope.
            self.steps = [0.0] * theta.size
        value, self.measured_at = self.function(theta), theta.tolist()
        table = np.zeros((theta.size + 1, value.size))
        table[-1], self.bends = value, [math.inf] * theta.size
        if math.isfinite(size := math.sqrt(dot(value, value))):
            for k in range(theta.size):
                table[k] = self._slope(theta, k, value, size)
        return table

    @np.errstate(all="ignore")
    def rough_table(self, theta: np.ndarray) -> np.ndarray:
        """Like `table`, in half the calls, as long as `theta` is near where the steps were measured."""
        known = list(zip(theta.tolist(), self.measured_at, self.steps, self.bends, strict=True))
        if self.grain is COARSE or not all(
            abs(now - then) * bend < NEAR * max(step, abs(then) * bend) for now, then, step, bend in known
        ):
            return self.table(theta)
        table = np.empty((theta.size + 1, (value := self.function(theta)).size))
        table[-1], faint = value, (self.grain.faint / ENOUGH) ** 2 * dot(value, value)
        for k, (now, _, step, bend) in enumerate(known):
            moved = theta.copy()
            moved[k] = there = now + step * ROUGH_BEND / max(bend, ROUGH_BEND)
            change = (self.function(moved) if now < there <= self.limits[k][1] else value) - value
            if faint < dot(change, change) < math.inf:
                np.multiply(change, 1 / (there - now), table[k])
            else:
                table[k] = self._slope(theta, k, value, math.sqrt(dot(value, value)))
        return table

    def _slope(self, theta: np.ndarray, k: int, value: np.ndarray, size: float) -> np.ndarray:
        here, slope = theta.item(k), np.zeros(value.size)
        step = self.steps[k] or self.grain.step * (abs(here) or SIZE_OF_ZERO)
        faint, shrunk, grown = self.grain.faint * size, False, False
        for _ in range(MOST_TRIES):
            step = max(step, 4 * math.ulp(here))
            (low, below), (high, above) = (
                self._probe(theta, k, -step, value),
                self._probe(theta, k, step, value),
            )
            if low == high:  # Undefined on both sides, or between equal bounds.
                if grown or self.limits[k][0] == self.limits[k][1]:
                    break
                step, shrunk = step * SHRINK, True
                continue
            change, second = above - below, (above - value) + (below - value)
            moved, central = math.sqrt(dot(change, change)), low < here < high
            curved = math.sqrt(dot(second, second)) if central else 0.0
            if not grown and curved > max(moved, LEAP * size):
                step, shrunk = step * SHRINK, True
                continue
            bend = curved / moved if moved else 0.0
            if grown and bend > JUMP:
                break
            slope = change * (1 / (high - low))
            self.steps[k], self.bends[k] = step if moved else 0.0, bend if central else math.inf
            if moved <= faint and not shrunk:
                step, grown = step * (min(GROW, AMPLE * faint / moved) if moved else GROW), True
            elif bend > BEND_MARGIN * self.grain.bend and moved > AMPLE * faint and not grown:
                step, shrunk = step * max(self.grain.bend / bend, ENOUGH * faint / moved), True
            else:
                break
        return slope

    def _probe(self, theta: np.ndarray, k: int, shift: float, value: np.ndarray) -> tuple[float, np.ndarray]:
        """The shifted parameter and the function there or, where it cannot go, those at `theta`."""
        moved, here, (lower, upper) = theta.copy(), theta.item(k), self.limits[k]
        moved[k] = there = min(max(here + shift, lower), upper)
        found = value if there == here else self.function(moved)
        return (there, found) if math.isfinite(dot(found, found)) else (here, value)

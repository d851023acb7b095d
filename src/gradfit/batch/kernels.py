"""Compiled passes over a table of curves. As in `solve_rows`, a table with one row serves every curve."""

from functools import partial
from typing import Any

import numpy as np
from numba import types

from gradfit.engine.blocks import row_of
from gradfit.engine.jit import BOOL, INT, inline, inline_sum, kernel, pointer, reads, writes
from gradfit.solvers.steps import dot

THIRD_DIFFERENCE = 20  # Its variance, in that of white noise. It leaves little of a smooth signal.


@inline_sum
def _sums(y: Any, weights: Any, count: int, weighted: bool) -> tuple[float, float]:
    mass = level = power = rough = 0.0
    for i in range(count):
        square, offset = weights[i] ** 2 if weighted else 1.0, y[i] - y[0]
        mass, level, power = mass + square, level + square * offset, power + square * offset * offset
    for i in range(count - 3):
        difference = y[i + 3] - y[i] + (y[i + 1] - y[i + 2]) * 3.0
        rough += (weights[i] * difference if weighted else difference) ** 2
    return power - level * (level / mass) if count else 0.0, rough / (THIRD_DIFFERENCE * max(1, count - 3))


@partial(inline, fastmath=True)  # Only so are the extremes found with vector instructions.
def _may_be_stuck(y: Any, count: int, side: float) -> bool:
    """Whether the outermost readings on this side are at least twice as many as those of the next level."""
    end, tied = side * y[0], 0
    for i in range(count):
        end = side * y[i] if side * y[i] > end else end
    for i in range(count):
        tied += side * y[i] == end
    if tied < 2:
        return False
    level, below, runs = -1e300, 0, 0
    for i in range(count):
        own = side * y[i] if side * y[i] < end else -1e300
        level = own if own > level else level
    for i in range(count):
        below += side * y[i] == level
    for i in range(count - 1):
        runs += (y[i] == y[i + 1]) & (side * y[i] < level)
    return tied >= 2 * below and (tied > 2 or runs < 2)


@kernel(types.void(reads(2), reads(2), BOOL, reads(1, INT), writes(2)))
def survey(y: np.ndarray, weights: np.ndarray, weighted: bool, counts: np.ndarray, out: np.ndarray) -> None:
    """Rows of each curve's cost under a constant, the noise variance that it shows, and its `stuck_side`."""
    n = y.shape[1]
    for row in range(len(y)):
        own, count = pointer(y, row * n), row_of(counts, row, 1)[0]
        out[0, row], out[1, row] = _sums(own, row_of(weights, row, n), count, weighted)
        out[2, row] = 1 if _may_be_stuck(own, count, 1.0) else -1 if _may_be_stuck(own, count, -1.0) else 0


@inline
def _highest(values: Any, count: int) -> float:
    """The largest size. Four running maxima do not wait for each other."""
    a = b = c = d = abs(values[count - 1])
    for i in range(0, count - 3, 4):
        a, b = max(a, abs(values[i])), max(b, abs(values[i + 1]))
        c, d = max(c, abs(values[i + 2])), max(d, abs(values[i + 3]))
    for i in range(count - count % 4, count):
        a = max(a, abs(values[i]))
    return max(max(a, b), max(c, d))


@kernel(types.void(writes(2), reads(1, INT), writes(2)))
def patterns(residuals: np.ndarray, counts: np.ndarray, out: np.ndarray) -> None:
    """Rows of the sum of squares, the sum of neighbours' products, and the most that a box-shaped bump of
    1, 2, 4, … points would explain. The residuals are used up."""
    for row in range(len(residuals)):
        own, count = pointer(residuals, row * residuals.shape[1]), row_of(counts, row, 1)[0]
        power, lagged, bump, width = dot(own, own, 0, count), dot(own, pointer(own, 1), 0, count - 1), 0.0, 1
        while 2 * width <= count:
            bump = max(bump, _highest(own, count - width + 1) ** 2 / width)
            for i in range(count - 2 * width + 1):
                own[i] += own[i + width]
            width *= 2
        out[0, row], out[1, row], out[2, row] = power, lagged, bump


@kernel(types.void(reads(2), reads(2), reads(1, INT), writes(2)))
def outlines(y: np.ndarray, places: np.ndarray, counts: np.ndarray, out: np.ndarray) -> None:
    """Each curve's means in equal bins of `places`, which rise from 0 to 1. An empty bin repeats the last."""
    n, bins = y.shape[1], out.shape[1]
    for row in range(len(y)):
        own, place, count = pointer(y, row * n), row_of(places, row, n), row_of(counts, row, 1)[0]
        target, i, mean = pointer(out, row * bins), 0, own[0]
        for k in range(bins):
            first, total = i, 0.0
            while i < count and place[i] * bins < k + 1:
                total += own[i]
                i += 1
            mean = total / (i - first) if i > first else mean
            target[k] = mean


@kernel(types.void(writes(2), reads(2), writes(2, types.float32)))
def orthonormalise(shapes: np.ndarray, basis: np.ndarray, out: np.ndarray) -> None:
    """Each row, less its part in the orthonormal basis, at unit length. The shapes are used up."""
    n = shapes.shape[1]
    for row in range(len(shapes)):
        own, target = pointer(shapes, row * n), pointer(out, row * n)
        for k in range(len(basis)):
            vector = pointer(basis, k * n)
            share = dot(own, vector, 0, n)
            for i in range(n):
                own[i] -= share * vector[i]
        length = np.sqrt(dot(own, own, 0, n))
        factor = 1 / length if length > 0 else 0.0
        for i in range(n):
            target[i] = own[i] * factor

"""Compiled passes over a table of curves. As in `solve_rows`, a table with one row serves every curve."""

from typing import Any

import numpy as np
from numba import types

from gradfit.engine.blocks import row_of
from gradfit.engine.jit import BOOL, INT, inline_sum, kernel, pointer, reads, writes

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


@kernel(types.void(reads(2), reads(2), BOOL, reads(1, INT), writes(2)))
def survey(y: np.ndarray, weights: np.ndarray, weighted: bool, counts: np.ndarray, out: np.ndarray) -> None:
    """A row of each curve's cost under a constant, and one of the noise variance that it shows."""
    n = y.shape[1]
    for row in range(len(y)):
        count = row_of(counts, row, 1)[0]
        out[0, row], out[1, row] = _sums(pointer(y, row * n), row_of(weights, row, n), count, weighted)


@kernel(types.void(writes(2), reads(1, INT), writes(2)))
def patterns(residuals: np.ndarray, counts: np.ndarray, out: np.ndarray) -> None:
    """Rows of the sum of squares, the sum of neighbours' products, and the most that a box-shaped bump of
    1, 2, 4, … points would explain. The residuals are used up."""
    for row in range(len(residuals)):
        own, count = pointer(residuals, row * residuals.shape[1]), row_of(counts, row, 1)[0]
        power, lagged, bump, width = own[0] ** 2, 0.0, 0.0, 1
        for i in range(1, count):
            power += own[i] ** 2
            lagged += own[i] * own[i - 1]
        while 2 * width <= count:
            highest = 0.0
            for i in range(count - width + 1):
                highest = max(highest, abs(own[i]))
            for i in range(count - 2 * width + 1):
                own[i] += own[i + width]
            bump = max(bump, highest**2 / width)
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

"""Compiled passes over a table of curves. As in `solve_rows`, a table with one row serves every curve."""

from typing import Any

import numba
import numpy as np
from numba import types

from gradfit.engine.blocks import fill, load_block, prepare, run_block, set_values
from gradfit.engine.interpreter import BLOCK
from gradfit.engine.jit import INT, kernel, pointer, reads, writes
from gradfit.engine.program import PROGRAM, Program
from gradfit.solvers.marquardt import row_of

# Like `inline`, but a sum may be taken in any order, so that it can use SIMD. NaN still spreads.
_summing: Any = numba.njit(
    forceinline=True, error_model="numpy", _nrt=False, fastmath={"reassoc", "contract"}
)


@_summing
def _spread(y: Any, weights: Any, count: int, weighted: bool) -> float:
    total, level, power = 0.0, 0.0, 0.0
    for i in range(count):
        weight, offset = weights[i] ** 2 if weighted else 1.0, y[i] - y[0]
        total, level, power = total + weight, level + weight * offset, power + weight * offset**2
    return power - level * (level / total) if count else 0.0


@_summing
def _roughness(y: Any, weights: Any, count: int, weighted: bool) -> float:
    """Third differences leave little of a smooth signal, and 20 times the variance of white noise."""
    total = 0.0
    for i in range(count - 3):
        difference = y[i + 3] - y[i] + 3 * (y[i + 1] - y[i + 2])
        total += (difference * weights[i + 1] if weighted else difference) ** 2
    return total / (20 * max(1, count - 3))


@kernel(types.void(reads(2), reads(2), types.boolean, reads(1, INT), writes(2)))
def survey(y: np.ndarray, weights: np.ndarray, weighted: bool, counts: np.ndarray, out: np.ndarray) -> None:
    """A row of each curve's cost under a constant, and one of its noise variance as its roughness shows it."""
    n = y.shape[1]
    for row in range(len(y)):
        own, weight, count = pointer(y, row * n), row_of(weights, row, n), row_of(counts, row, 1)[0]
        out[0, row] = _spread(own, weight, count, weighted)
        out[1, row] = _roughness(own, weight, count, weighted)


@kernel(types.void(PROGRAM, reads(3), reads(1, INT), reads(2), writes(2), writes(1), writes(2, types.int32)))
def predict_rows(
    program: Program,
    x: np.ndarray,
    counts: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
    scratch: np.ndarray,
    listed: np.ndarray,
) -> None:
    """The model at each curve's points, for a program with no derivatives and no loss."""
    memory, active, n = prepare(program, scratch, 0), pointer(listed, 0), x.shape[2]
    for row in range(len(out)):
        own, end = row_of(x, row, x.shape[1] * n), row_of(counts, row, 1)[0]
        set_values(program, memory, pointer(values, row * values.shape[1]))
        for first in range(0, end, BLOCK):
            count = min(BLOCK, end - first)
            load_block(program, memory, (own, n, own, own, end), first, count)
            run_block(program, memory, active, count)
            source, target = pointer(memory, active[0]), pointer(out, row * n + first)
            for i in range(count):
                target[i] = source[i]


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
        fill(target, 0.0, bins)
        for k in range(bins):
            first, total = i, 0.0
            while i < count and place[i] * bins < k + 1:
                total += own[i]
                i += 1
            mean = total / (i - first) if i > first else mean
            target[k] = mean

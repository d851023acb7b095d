"""Compiled passes over a table of curves. As in `solve_rows`, a table with one row serves every curve."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gradfit.engine.blocks import row_of
from gradfit.engine.jit import BOOL, FLOAT, FLOATS, INT, inline, kernel, pointer, reads, writes
from gradfit.engine.lanes import DOUBLE, WORD, Lanes


def _terms(origin: Any, weight: Any, first: Any, second: Any, third: Any, fourth: Any) -> tuple[Any, ...]:
    """What a point adds to each of a survey's sums, for numbers or for lanes.

    Third differences leave little of a smooth signal, and 20 times the variance of white noise.
    """
    square, offset, difference = weight * weight, first - origin, fourth - first + (second - third) * 3.0
    return square, square * offset, square * offset * offset, square * difference * difference


_terms_of_one = inline(_terms)


@intrinsic
def _sums(context: Any, y: Any, weights: Any, count: Any, weighted: Any) -> Any:
    """Of the terms of so many points, four at a time. The optimiser would take them one by one."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        y, weights, count, weighted = args
        zero = ir.Constant(ir.VectorType(DOUBLE, 4), None)
        sums, origin = [cgutils.alloca_once_value(builder, zero) for _ in range(4)], zero
        for lane in range(4):
            origin = builder.insert_element(origin, builder.load(y), WORD(lane))
        with cgutils.for_range_slice(builder, WORD(0), count, WORD(4)) as (point, _):
            weight, *four = (
                Lanes.load(builder, builder.gep(source, [builder.add(point, WORD(shift))]), 4)
                for source, shift in ((weights, 0), (y, 0), (y, 1), (y, 2), (y, 3))
            )
            weight = Lanes(builder, weighted).choose(weight, weight.like(1))
            for total, term in zip(sums, _terms(Lanes(builder, origin), weight, *four), strict=True):
                builder.store((term + Lanes(builder, builder.load(total))).value, total)
        found = [Lanes(builder, builder.load(total)).reduce(Lanes.__add__) for total in sums]
        return context.make_tuple(builder, signature.return_type, found)

    return types.UniTuple(FLOAT, 4)(FLOATS, FLOATS, INT, BOOL), emit


@kernel(types.void(reads(2), reads(2), BOOL, reads(1, INT), writes(2)))
def survey(y: np.ndarray, weights: np.ndarray, weighted: bool, counts: np.ndarray, out: np.ndarray) -> None:
    """A row of each curve's cost under a constant, and one of the noise variance that it shows."""
    n = y.shape[1]
    for row in range(len(y)):
        own, weight, count = pointer(y, row * n), row_of(weights, row, n), row_of(counts, row, 1)[0]
        together = max(0, count - 3) // 4 * 4
        total, level, power, rough = (
            _sums(own, weight, together, True) if weighted else _sums(own, weight, together, False)
        )
        for i in range(together, count):
            j = 1 if i + 3 < count else 0  # The last points have no difference.
            a, b, c, d = _terms_of_one(
                own[0], weight[i] if weighted else 1.0, own[i], own[i + j], own[i + 2 * j], own[i + 3 * j]
            )
            total, level, power, rough = total + a, level + b, power + c, rough + d
        out[0, row] = power - level * (level / total) if count else 0.0
        out[1, row] = rough / (20 * max(1, count - 3))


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

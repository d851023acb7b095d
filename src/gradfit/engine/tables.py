"""The interpreter's operations on tables, which convolve exponentials with a measured response.

A table is a register that holds its length, an even number, and then a value for each channel. Each
operation takes the addresses of its result and of two operands, and the number of points.
"""

from collections.abc import Callable
from typing import Any

from gradfit.engine.jit import inline, pointer
from gradfit.engine.lanes import LANES
from gradfit.models import tables

ROUNDING = 1e-7  # In channels. A cubic that is followed so far past its end errs by the square of this.
_cubic = inline(tables.cubic)


def _recursion(result: Any, table: Any, ratio: Any, count: int) -> None:
    """Two channels at a time, which halves the chain of sums that wait for each other."""
    total, factor, result[0] = 0.0, ratio[0], table[0]
    for i in range(1, int(table[0]), 2):
        result[i] = factor * total + table[i]
        total = result[i + 1] = factor * factor * total + (factor * table[i] + table[i + 1])


def _interpolation(order: int) -> Callable[..., None]:
    def interpolate(result: Any, channel: Any, table: Any, count: int) -> None:
        last, middle, strays = table[0] - 3, count // 2, 0
        # As a rule the points are in consecutive channels, and can be taken in SIMD lanes.
        offset = int(_within(channel[middle], last)) - middle
        begin, end = max(0, 1 - offset), min(count, int(last) - offset)
        for k in range(begin, end):
            t, near = channel[k] - (offset + k), pointer(table, offset + k)
            strays += not abs(t - 0.5) <= 0.5 + ROUNDING
            result[k] = _cubic(near[0], near[1], near[2], near[3], t)[order]
        for span in ((0, count if strays else begin), (count if strays else end, count + (-count % LANES))):
            for k in range(*span):
                place = _within(channel[k], last)
                near = pointer(table, int(place))
                result[k] = _cubic(near[0], near[1], near[2], near[3], place - int(place))[order]

    return interpolate


@inline
def _within(channel: float, last: float) -> float:
    return min(channel, last) if channel > 1 else 1.0  # Even NaN stays in the table.


ON_TABLES = {"recursion": _recursion, "table_value": _interpolation(0), "table_slope": _interpolation(1)}

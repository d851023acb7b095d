"""The integrator's memory, and the arithmetic on it that both of its methods need."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gradfit.engine.jit import FLOAT, FLOATS, INT, inline, pointer
from gradfit.engine.lanes import Lanes
from gradfit.engine.ode.native import SIGNATURE

SIMD = 4  # The width of a row is a multiple of this.
# A header holds the addresses of the system's functions, and then its sizes.
INITIAL, RATES, OUTPUTS, JACOBIAN, SWITCHES, EDGES = range(6)
N_STATES, WIDTH, N_FREE, N_VALUES, N_CONSTANTS, N_SWITCHES, N_OUTPUTS, IS_FORCED = range(6, 14)
N_RUNS, N_PIECE = 14, 15
# A schedule holds the initial time, the place of each run's first piece, and the pieces. In a piece of time
# the inputs are straight: it holds its end, its beginning, and the inputs' values and then slopes there.
TABLES, WEIGHTS = 24, 64  # Room for so many tables of all the states' rows, and numbers that combine them.

# Errors are relative, so that no unit matters. A state that has fallen below this share of its own peak
# keeps the tolerance that it had there.
FLOOR = 1e-5
SENSITIVITY_SLACK = 100.0  # Derivatives only steer the fit and size its errors, so they need fewer digits.
UNDERFLOW = 1e-280


class Work(NamedTuple):
    """All but the first five are addresses. A table has a row for each state, and `size` numbers in all."""

    header: Any
    n: int
    width: int
    size: int
    start: float  # The integrator counts time from here, which keeps the digits of short steps.
    schedule: Any
    now: Any  # A table, which the ten of the stages follow.
    new: Any
    between: Any
    error: Any
    spare: Any  # Ten tables.
    weights: Any
    tolerances: Any  # A row.
    units: Any  # A row: a state's sensitivity to a parameter is measured in state / |parameter|.
    results: Any  # Rows of the outputs, or of the edges.
    matrices: Any
    jacobian: Any
    peaks: Any
    values: Any  # The parameters, the experiment's constants, the switches as they are held, and the piece.
    switches: Any  # As they are at some time.


@inline
def room(header: Any) -> int:
    """Enough numbers for `laid_out`."""
    n, known = header[N_STATES], header[N_VALUES] + header[N_CONSTANTS] + 2 * header[N_SWITCHES]
    rows = TABLES * n + 2 + header[N_OUTPUTS] + header[N_SWITCHES]
    return rows * header[WIDTH] + WEIGHTS + 13 * (n + SIMD) ** 2 + known + header[N_PIECE] + SIMD


@inline
def aligned(scratch: Any) -> Any:
    return pointer(scratch, -(np.int64(scratch.ctypes.data) // 8) & (SIMD - 1))


@inline
def laid_out(header: Any, schedule: Any, memory: Any) -> Work:
    n, width = header[N_STATES], header[WIDTH]
    size = n * width
    new, between, error = _three(pointer(memory, 11 * size), size)
    head = header, n, width, size, schedule[0], schedule, memory, new, between, error, pointer(error, size)
    weights = pointer(memory, TABLES * size)
    tolerances, units, results = _three(pointer(weights, WEIGHTS), width)
    matrices = pointer(results, (header[N_OUTPUTS] + header[N_SWITCHES]) * width)
    jacobian = pointer(matrices, 12 * (n + SIMD) ** 2)
    values = pointer(jacobian, n * n + n)
    switches = pointer(values, header[N_VALUES] + header[N_CONSTANTS] + header[N_SWITCHES] + header[N_PIECE])
    peaks = pointer(jacobian, n * n)
    return Work(*head, weights, tolerances, units, results, matrices, jacobian, peaks, values, switches)


@inline
def _three(first: Any, length: int) -> Any:
    return first, pointer(first, length), pointer(first, 2 * length)


@intrinsic
def call_at(context: Any, address: Any, time: Any, values: Any, states: Any, result: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.call(builder.inttoptr(args[0], SIGNATURE.as_pointer()), args[1:])

    return types.void(INT, FLOAT, FLOATS, FLOATS, FLOATS), emit


@inline
def call(work: Work, function: int, time: float, states: Any, result: Any) -> None:
    call_at(work.header[function], work.start + time, work.values, states, result)


@intrinsic
def _combine(context: Any, result: Any, weights: Any, rows: Any, count: Any, stride: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        result, weights, rows, count, stride = args

        def term(k: Any) -> Lanes:
            weight = Lanes.repeat(builder, builder.load(builder.gep(weights, [k])), SIMD)
            return weight * Lanes.load(builder, builder.gep(rows, [builder.mul(k, stride)]), SIMD)

        total = cgutils.alloca_once_value(builder, term(count.type(0)).value)
        with cgutils.for_range(builder, count, start=count.type(1)) as loop:
            builder.store((term(loop.index) + Lanes(builder, builder.load(total))).value, total)
        Lanes(builder, builder.load(total)).store(result)

    return types.void(FLOATS, FLOATS, FLOATS, INT, INT), emit


@inline
def combine(result: Any, weights: Any, rows: Any, count: int, length: int) -> None:
    """The weighted sum of `count` rows that lie end to end. `length` is a multiple of SIMD."""
    for k in range(length // SIMD):
        _combine(pointer(result, SIMD * k), weights, pointer(rows, SIMD * k), count, length)


@intrinsic
def _squares(
    context: Any, error: Any, now: Any, new: Any, tolerance: Any, units: Any, size: Any, birth: Any
) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        error, now, new, tolerance, units = (abs(Lanes.load(builder, row, SIMD)) for row in args[:5])
        size, birth = (Lanes.repeat(builder, number, SIMD) for number in args[5:])
        largest = units * size
        for other in (now, new):
            largest = (other > largest).choose(other, largest)
        ratio = error / (largest * tolerance + now.differs(0).choose(UNDERFLOW, birth))
        return (ratio * ratio).reduce(Lanes.__add__)

    return FLOAT(*[FLOATS] * 5, FLOAT, FLOAT), emit


@inline
def excess(work: Work, error: Any, is_brief: bool) -> float:
    """The squared size of an error in a step from `now` to `new`, where 1 is the tolerance.

    What rises from zero as a high power of time has the same relative error however short the step. So it
    goes unchecked in a brief one, after which it is far smaller than it will be.
    """
    total, birth = 0.0, math.inf if is_brief else UNDERFLOW
    for i in range(work.n):
        first = i * work.width
        size = max(abs(work.now[first]), abs(work.new[first]), FLOOR * work.peaks[i])
        for k in range(0, work.width, SIMD):
            at, tolerances, units = first + k, pointer(work.tolerances, k), pointer(work.units, k)
            now, new = pointer(work.now, at), pointer(work.new, at)
            total += _squares(pointer(error, at), now, new, tolerances, units, size, birth)
    return total


@inline
def fastest_decay(work: Work, time: float, states: Any) -> float:
    """From the Jacobian's diagonal, which no change of the states' units alters."""
    call(work, JACOBIAN, time, states, work.jacobian)
    fastest = 0.0
    for i in range(work.n):
        fastest = max(fastest, abs(work.jacobian[i * (work.n + 1)]))
    return fastest

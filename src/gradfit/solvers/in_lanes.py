"""The compiled loop for many short curves: one fit in each SIMD lane. A lane that ends takes the next curve.

On few points, most of a fit's time goes to the solver's small matrices, which one fit cannot vectorise. The
interpreter needs no change: a uniform register holds each lane's own value, and a varying one holds LANES
curves' first points, then their second, and so on. No lane's numbers depend on those beside it.
"""

from typing import Any

import numpy as np
from numba import types

from gradfit.engine.blocks import aligned, complete, copy, fill, load_block, prepare, row_of, run_block
from gradfit.engine.interpreter import BLOCK, execute
from gradfit.engine.jit import FLOATS, INDEXES, INT, inline, kernel, linked, pointer
from gradfit.engine.lane_type import IN_LANES, NUMBERS, in_lanes, some, store_singly, where
from gradfit.engine.lanes import LANES
from gradfit.engine.program import ABSENT, Program
from gradfit.engine.reductions import COLUMN, products
from gradfit.solvers import state as at
from gradfit.solvers.marquardt import RUNNING, step_from, turn
from gradfit.solvers.rows import SIGNATURE, signal
from gradfit.solvers.state import matrix, vector

IDLE = -1  # In place of a lane's row.


def room(program: Program, n: int) -> int:
    """For the solver's state, each lane's row and count of points, and its data."""
    return LANES * (at.size.py_func(program.n_free) + 3 + (program.n_variables + 2) * n)


@linked(NUMBERS(IN_LANES, INT, INT, NUMBERS))
def _propose(state: Any, p: int, which: int, damping: Any) -> Any:
    return step_from(state, p, which, damping)


@linked(types.void(FLOATS, INDEXES, INT, INT, IN_LANES, INT))
def _add_products(memory: Any, columns: Any, n_columns: int, count: int, gram: Any, stride: int) -> None:
    products(memory, columns, n_columns, count, gram, stride)


@inline
def _put(table: Any, first: int, source: Any, count: int) -> None:
    """Into the lane at which `table` points."""
    for i in range(count):
        store_singly(pointer(table, LANES * (first + i)), source[i])


@inline
def _get(target: Any, table: Any, first: int, count: int) -> None:
    for i in range(count):
        store_singly(pointer(target, i), table[LANES * (first + i)])


@inline
def _sum_blocks(program: Program, memory: Any, active: Any, data: Any, counts: Any, gram: Any) -> None:
    size, cost = program.n_free + 1, 0.0
    fill(gram, 0.0, size * size)
    for first in range(0, data[4], BLOCK):
        count, before = min(BLOCK, data[4] - first), first // LANES
        load_block(program, memory, data, first, count)
        n_active = run_block(program, memory, active, count, False)
        for k in range(n_active if some(counts < before + count // LANES) else 0):
            column = in_lanes(pointer(memory, active[COLUMN * k]))
            for i in range(count // LANES):
                column[i] = where(counts > before + i, column[i], 0.0)
        _add_products(memory, active, n_active, count, gram, size)
        for i in range(count // LANES if program.cost != ABSENT else 0):
            cost += where(counts > before + i, in_lanes(pointer(memory, program.cost))[i], 0.0)
    complete(program, gram, cost)


@kernel(SIGNATURE)
def solve_in_lanes(
    program: Program,
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    starts: np.ndarray,
    bounds: np.ndarray,
    _blocks: np.ndarray,
    linear: np.ndarray,
    settings: np.ndarray,
    outcomes: np.ndarray,
    width: int,
    _trace: np.ndarray,
    scratch: np.ndarray,
    listed: np.ndarray,
) -> None:
    """As `solve_rows`, with no further blocks and no trace."""
    p, n, span, total = program.n_free, x.shape[1], program.n_variables * x.shape[1], outcomes.size // width
    numbers = aligned(scratch, 0)
    rows = pointer(numbers, LANES * at.size(p))
    lengths, tables = pointer(rows, LANES), pointer(rows, 2 * LANES)
    memory = prepare(program, scratch, LANES * (at.size(p) + 3 + span + 2 * n))
    data = tables, LANES * n, pointer(tables, LANES * span), pointer(tables, LANES * (span + n)), LANES * n
    state, following, running = in_lanes(numbers), 0, 0
    fill(numbers, 0.0, LANES * (at.size(p) + 2 + span + 2 * n))
    fill(rows, IDLE, LANES)
    copy(pointer(state, at.TOLERANCE), pointer(settings, 0), at.VECTORS - at.TOLERANCE)
    copy(vector(state, at.LINEAR, p), pointer(linear, 0), p)
    while True:
        for lane in range(LANES):
            own, row = pointer(numbers, lane), int(rows[lane])
            if row != IDLE and own[LANES * at.STATUS] != RUNNING:
                outcome, head = pointer(outcomes, row * width), at.REPORTED + 2 * p
                _get(outcome, own, 0, at.REPORTED)
                _get(pointer(outcome, at.REPORTED), own, at.VECTORS + at.BEST * p, p)
                _get(pointer(outcome, at.REPORTED + p), own, at.VECTORS + at.VARIANCE * p, p)
                _get(pointer(outcome, head), own, at.place_of(at.BEST_GRAM, p), width - head)
                rows[lane], running = IDLE, running - 1
            if rows[lane] == IDLE and following < total:
                row, following, running = following, following + 1, running + 1
                rows[lane], lengths[lane] = row, min(n, row_of(counts, row, 1)[0])
                measured, weight, start = (
                    row_of(y, row, n),
                    row_of(weights, row, n),
                    row_of(starts, row, program.n_values),
                )
                # What all the curves have in common is there since the lane's first.
                _put(
                    pointer(tables, lane),
                    0,
                    row_of(x, row, span),
                    span if x.size > span or row < LANES else 0,
                )
                _put(pointer(tables, lane), span, measured, n)
                _put(pointer(tables, lane), span + n, weight, n if program.weighted else 0)
                _put(pointer(memory, lane), 0, start, program.n_values)
                limits = row_of(bounds, row, 2 * p)
                _put(own, at.VECTORS + at.LOWER * p, limits, 2 * p)
                for i in range(p):
                    own[LANES * (at.VECTORS + at.TRIAL * p + i)] = min(
                        max(start[i], limits[i]), limits[p + i]
                    )
                for i in range(at.TOLERANCE):
                    store_singly(pointer(own, LANES * i), 0.0)
                own[LANES * at.SIGNAL] = signal(measured, weight, int(lengths[lane]), program.weighted)
        if not running:
            return
        copy(in_lanes(memory), vector(state, at.TRIAL, p), p)
        execute(pointer(program.code, 0), 0, program.uniform_end, memory, LANES)
        gram = matrix(state, at.TRIAL_GRAM, p)
        _sum_blocks(program, memory, pointer(listed, 0), data, in_lanes(lengths)[0], gram)
        turn(state, p, _propose)

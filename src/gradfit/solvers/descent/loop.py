"""The one compiled loop. An epoch steps through the points, and then measures the loss on them all.

Everything it knows is in one array, so that it can stop after any block and go on from there.
"""

import math
from typing import Any

import numpy as np
from numba import types

from gradfit.engine.blocks import block_cost, copy, fill, load_block, prepare, run_block, set_values
from gradfit.engine.interpreter import BLOCK, REGISTER
from gradfit.engine.jit import FLOAT, FLOATS, INDEXES, INT, inline, kernel, linked, pointer, reads, writes
from gradfit.engine.lanes import LANES
from gradfit.engine.program import ABSENT, PROGRAM, Program
from gradfit.engine.reductions import COLUMN
from gradfit.solvers.descent.ahead import GROUP, step_through
from gradfit.solvers.descent.batches import add_gradient, dot, gather, next_rows, shuffle
from gradfit.solvers.descent.rules import apply_rule

RUNNING, ON_TARGET, DIVERGED = range(3)
# When to return, if not only at the end: for a function that only Python can call.
EACH_PASS, EACH_STEP = 1, 2
RECOVERY = 1.05  # A step that was halved grows back in 14 sound epochs.

# The state is these numbers, then the vectors. First, where the run stands:
EPOCH, MEASURING, POSITION, CURSOR, SUMMED, COST, STEPS, STREAK, THROTTLE = range(9)
# The settings. With a SLACK, an epoch that ends above the CEILING is taken back; with none it ends the run.
BATCH, RULE, MOMENTUM, GROWING, EPSILON, TARGET, CEILING, SLACK, LEVEL, AHEAD, PAUSE, VECTORS = range(9, 21)
# A step is RATE * rule(GAIN * gradient), with each derivative less its MEAN share of the LEVEL's.
THETA, KEPT, ORIGIN, LOWER, UPPER, GAIN, RATE, MEAN, GRADIENT, VELOCITY, SQUARE, SIZE, N_VECTORS = range(13)


def own_memory(program: Program) -> int:
    """For a block of shuffled points, and their Jacobian."""
    return (program.n_variables + 2 + program.n_free + GROUP) * REGISTER


@inline
def _vector(state: Any, which: int, p: int) -> Any:
    return pointer(state, VECTORS + which * (p + GROUP))


@inline
def _move(state: Any, p: int, way: Any) -> None:
    """Go along `way` as far as the bounds allow. The level makes up for the means of the others."""
    theta, mean = _vector(state, THETA, p), _vector(state, MEAN, p)
    lower, upper, owed = _vector(state, LOWER, p), _vector(state, UPPER, p), 0.0
    for k in range(p):
        free = theta[k] + way[k]
        new = lower[k] if free < lower[k] else upper[k] if free > upper[k] else free
        owed += mean[k] * (new - theta[k])
        theta[k], way[k] = new, 0.0
    if state[LEVEL] >= 0:
        theta[int(state[LEVEL])] -= owed


@linked(types.void(FLOATS, INT, INT, FLOAT))
def _take_step(state: Any, p: int, count: int, factor: float) -> None:
    """One step, from the gradient summed over `count` points."""
    gradient, gain, mean = _vector(state, GRADIENT, p), _vector(state, GAIN, p), _vector(state, MEAN, p)
    level, share = gradient[int(state[LEVEL])] if state[LEVEL] >= 0 else 0.0, 1 / count
    for k in range(p):
        gradient[k] = (gradient[k] - mean[k] * level) * (gain[k] * share)
    state[STEPS] += 1
    # Nesterov's sequence, k / (k + 3).
    momentum = state[STREAK] / (state[STREAK] + 3) if state[GROWING] else state[MOMENTUM]
    velocity, square, rate = _vector(state, VELOCITY, p), _vector(state, SQUARE, p), _vector(state, RATE, p)
    apply_rule(int(state[RULE]), p, gradient, velocity, square, momentum, state[EPSILON], state[STEPS])
    for k in range(p):
        gradient[k] *= -factor * rate[k]


@linked(types.void(FLOATS, INT, FLOATS, INDEXES, INT, FLOATS, INT, FLOAT))
def _step_ahead(
    state: Any, p: int, memory: Any, active: Any, n_columns: int, table: Any, count: int, factor: float
) -> None:
    """`_take_step` for each point of a block in turn."""
    size = _vector(state, SIZE, p)
    for k in range(p):
        size[k] = 2 * factor * _vector(state, RATE, p)[k] * _vector(state, GAIN, p)[k]
    scaling = size, _vector(state, MEAN, p), int(state[LEVEL])
    step_through(memory, active, n_columns, count, table, p, scaling, _vector(state, GRADIENT, p))


@linked(INT(FLOATS, INT, INT, FLOATS))
def _end_epoch(state: Any, p: int, n: int, trace: Any) -> int:
    """Keep the epoch or take it back, and write its row of the trace."""
    theta, kept, cost = _vector(state, THETA, p), _vector(state, KEPT, p), state[SUMMED]
    sound = cost <= state[CEILING]
    for k in range(p):
        sound &= math.isfinite(theta[k])
    if sound:
        copy(kept, theta, p)
        state[COST], state[THROTTLE] = cost, min(1.0, RECOVERY * state[THROTTLE])
        state[STREAK] += 1
        if state[SLACK]:
            state[CEILING] = min(state[CEILING], state[SLACK] * cost)
    else:
        copy(theta, kept, p)
        if not state[SLACK]:
            return DIVERGED
        if not (state[GROWING] and state[STREAK] > 1):  # Otherwise the momentum was at fault, not the rate.
            state[THROTTLE] *= 0.5
        state[STREAK] = 0
        fill(_vector(state, GRADIENT, p), 0.0, 2 * (p + GROUP))  # And the velocity.
        fill(_vector(state, SQUARE, p), 4 * state[COST] / n / state[BATCH], p)
    row = pointer(trace, int(state[EPOCH]) * (p + 1))
    row[0] = state[COST]
    copy(pointer(row, 1), theta, p)
    state[EPOCH] += 1
    if sound and state[BATCH] == n:  # The measuring pass has already summed the next gradient.
        state[POSITION] = n
    return ON_TARGET if state[COST] / n <= state[TARGET] else RUNNING


@kernel(
    INT(
        *(PROGRAM, writes(1), reads(2), reads(1), reads(1)),
        *(writes(1), writes(1, INT), reads(1), writes(2), INT),
        *(writes(1, INT), writes(1), writes(2, types.int32)),
    )
)
def run_epochs(
    program: Program,
    values: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    state_array: np.ndarray,
    order: np.ndarray,
    factors: np.ndarray,
    trace: np.ndarray,
    budget: int,
    row_array: np.ndarray,
    scratch: np.ndarray,
    listed: np.ndarray,
) -> int:
    """An epoch for each of the rate's `factors`, or as much of them as takes about `budget` points."""
    p, n, variables = program.n_free, y.size, program.n_variables
    state, active, rows = pointer(state_array, 0), pointer(listed, 0), pointer(row_array, 0)
    staged, table = pointer(scratch, 0), pointer(scratch, (variables + 2) * REGISTER)
    memory = prepare(program, scratch, (variables + 2 + p + GROUP) * REGISTER)
    theta, origin = _vector(state, THETA, p), _vector(state, ORIGIN, p)
    gradient, batch = _vector(state, GRADIENT, p), int(state[BATCH])
    status, moved = RUNNING, True
    while status == RUNNING and state[EPOCH] < factors.size and budget > 0:
        if moved:
            for k in range(p):
                values[k] = theta[k] - origin[k]
            set_values(program, memory, pointer(values, 0))
        measuring, first = state[MEASURING] != 0, int(state[POSITION])
        ahead, factor = state[AHEAD] != 0 and not measuring, factors[int(state[EPOCH])] * state[THROTTLE]
        begin = 0 if measuring or ahead else first if batch == 1 else min(first, n - 1) // batch * batch
        end = n if measuring or ahead else min(n, begin + batch)
        count = min(BLOCK, end - first)
        if count:
            data = pointer(x, first), n, pointer(y, first), pointer(weights, first), count
            if order.size > 1 and not measuring:
                if first == 0:
                    shuffle(pointer(order, 0), order.size - 1)
                state[CURSOR] = next_rows(pointer(order, 0), int(state[CURSOR]), n, count, rows)
                for k in range(0 if program.weighted else 1, variables + 2):
                    source = pointer(weights if k == 0 else y, 0) if k < 2 else pointer(x, (k - 2) * n)
                    gather(pointer(staged, k * REGISTER), source, rows, count)
                data = pointer(staged, 2 * REGISTER), REGISTER, pointer(staged, REGISTER), staged, count
            load_block(program, memory, data, 0, count)
            n_columns = run_block(program, memory, active, count) - 1
            residuals = pointer(memory, active[COLUMN * n_columns])
            if measuring:
                squares = program.cost == ABSENT
                state[SUMMED] += (
                    dot(residuals, residuals, count) if squares else block_cost(program, memory, count)
                )
            if ahead:
                _step_ahead(state, p, memory, active, n_columns, table, count, factor)
            elif not measuring or batch == n:
                add_gradient(memory, active, n_columns, residuals, count, gradient)
        state[POSITION] = last = first + count
        budget -= count + 2 * LANES
        moved = ahead or (last == end and not measuring)
        if moved:
            if not ahead:
                # A chosen step shrinks with a short last batch, so that every point counts alike.
                _take_step(state, p, batch if state[SLACK] else end - begin, factor)
            _move(state, p, gradient)
        if last == n:
            state[MEASURING], state[POSITION], state[CURSOR] = not measuring, 0, 0
            if measuring:
                status, moved = _end_epoch(state, p, n, pointer(trace, 0)), True
            state[SUMMED] = 0
        if moved and state[PAUSE] >= (EACH_PASS if last == n else EACH_STEP):
            break
    return status

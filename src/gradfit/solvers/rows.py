"""The compiled loop: one whole fit for each row of a table."""

from typing import Any

import numpy as np
from numba import types

from gradfit.engine.blocks import copy, fill, prepare, row_of, set_values, sum_blocks
from gradfit.engine.interpreter import BLOCK
from gradfit.engine.jit import INT, inline, kernel, pointer, reads, writes
from gradfit.engine.program import PROGRAM, Program
from gradfit.solvers import state as at
from gradfit.solvers.marquardt import RUNNING, take_turn
from gradfit.solvers.state import matrix, vector


@inline
def signal(y: Any, weights: Any, count: int, weighted: bool) -> float:
    """The sum of the weighted data's squares, roughly: from a few points."""
    stride, total = count // 8 + 1, 0.0
    for i in range(0, count, stride):
        value = y[i] * weights[i] if weighted else y[i]
        total += value * value
    return total * stride


@inline
def _add_rows(rows: Any, count: int, state: Any, p: int) -> None:
    gram, trial = matrix(state, at.TRIAL_GRAM, p), vector(state, at.TRIAL, p)
    for k in range(count):
        row = pointer(rows, k * (p + 1))
        residual = row[p]
        for i in range(p):
            residual -= row[i] * trial[i]
        for i in range(p + 1):
            for j in range(p + 1):
                gram[i * (p + 1) + j] += (row[i] if i < p else residual) * (row[j] if j < p else residual)


SIGNATURE = types.void(
    PROGRAM,
    *(reads(2), reads(1), reads(1), reads(1, INT), reads(1), reads(2), reads(3), reads(1), reads(1)),
    *(writes(1), INT, writes(2), writes(1), writes(2, types.int32)),
)


@kernel(SIGNATURE)
def solve_rows(
    program: Program,
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    starts: np.ndarray,
    bounds: np.ndarray,
    blocks: np.ndarray,
    linear: np.ndarray,
    settings: np.ndarray,
    outcomes: np.ndarray,
    width: int,
    trace: np.ndarray,
    scratch: np.ndarray,
    listed: np.ndarray,
) -> None:
    """The tables' rows lie end to end, so that a single fit passes its arrays as they are.

    `blocks` holds further rows of [J r] that are linear in the parameters, as they are at 0.
    A row of `starts` holds all of the program's values. A row of `outcomes` gets the reported numbers,
    the parameters, their variances and, if its `width` allows, the gram.
    """
    p, n = program.n_free, x.shape[1]
    state, values = pointer(scratch, 0), pointer(scratch, at.size(p))
    memory = prepare(program, scratch, at.size(p) + program.n_values)
    trial, lower, upper = vector(state, at.TRIAL, p), vector(state, at.LOWER, p), vector(state, at.UPPER, p)
    copy(pointer(state, at.TOLERANCE), pointer(settings, 0), at.VECTORS - at.TOLERANCE)
    copy(vector(state, at.LINEAR, p), pointer(linear, 0), p)
    for row in range(outcomes.size // width):
        count, measured, weight = (
            min(n, row_of(counts, row, 1)[0]),
            row_of(y, row, n),
            row_of(weights, row, n),
        )
        data = row_of(x, row, program.n_variables * n), n, measured, weight, count
        fill(state, 0.0, at.TOLERANCE)
        state[at.SIGNAL] = signal(measured, weight, count, program.weighted)
        copy(values, row_of(starts, row, program.n_values), program.n_values)
        copy(lower, row_of(bounds, row, 2 * p), 2 * p)
        for i in range(p):
            trial[i] = min(max(values[i], lower[i]), upper[i])
        status = RUNNING
        while status == RUNNING:
            copy(values, trial, p)
            set_values(program, memory, values)
            loaded = count <= BLOCK and state[at.EVALUATIONS] > 0
            sum_blocks(program, memory, pointer(listed, 0), data, loaded, matrix(state, at.TRIAL_GRAM, p))
            _add_rows(row_of(blocks, row, blocks.shape[1] * (p + 1)), blocks.shape[1], state, p)
            status = take_turn(state, p, pointer(trace, 0), len(trace))
        outcome, head = pointer(outcomes, row * width), at.REPORTED + 2 * p
        copy(outcome, state, at.REPORTED)
        copy(pointer(outcome, at.REPORTED), vector(state, at.BEST, p), p)
        copy(pointer(outcome, at.REPORTED + p), vector(state, at.VARIANCE, p), p)
        copy(pointer(outcome, head), matrix(state, at.BEST_GRAM, p), width - head)

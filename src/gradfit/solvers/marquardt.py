"""Levenberg-Marquardt, as one function that judges a trial and proposes the next.

It never evaluates a model, so the same function serves a compiled loop over a million curves and a Python
loop over threads, a cluster or a function that only Python can call.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from gradfit.engine.blocks import copy, fill, prepare, set_values, sum_blocks
from gradfit.engine.interpreter import BLOCK
from gradfit.engine.jit import FLOATS, INT, inline, kernel, linked, pointer, reads, writes
from gradfit.engine.program import PROGRAM, Program
from gradfit.solvers.steps import LEAST_DAMPING, bounded_step, factorise, invert_diagonal

RUNNING, CONVERGED, STALLED, EXHAUSTED, UNDEFINED = range(5)
EPSILON = 2.0**-52


class Settings(NamedTuple):
    tolerance: float  # Stop when the cost is within this fraction of its minimum.
    evaluations: float
    damping: float = 1e-3  # For the first step. At 0, a linear model is solved at once.
    linear_damping: float = 1.0  # How much of the damping the linear parameters get.
    project: float = 0.0  # If 1, the linear parameters are solved before anything else moves.


# The state of one fit is an array: these numbers, then the settings, the vectors and the matrices.
COST, STATUS, EVALUATIONS, INFLATION, STEPS, DAMPING, GROWTH, EXPECTED, PROJECTED, SIGNAL = range(10)
REPORTED = 5  # The first numbers are the outcome.
TOLERANCE, MOST_EVALUATIONS, FIRST_DAMPING, LINEAR_DAMPING, PROJECT, VECTORS = range(10, 16)
BEST, TRIAL, LOWER, UPPER, LINEAR, SCALE, VARIANCE, ADDED, HELD, STEP, ORIGIN, N_VECTORS = range(12)
TRIAL_GRAM, BEST_GRAM, FACTOR, N_MATRICES = range(4)


def vector_place(which: int, p: int) -> int:
    return VECTORS + which * p


def matrix_place(which: int, p: int) -> int:
    return VECTORS + N_VECTORS * p + which * (p + 1) * (p + 1)


_vector_place, _matrix_place = inline(vector_place), inline(matrix_place)


@inline
def _step(state: Any, p: int, which: int, damping: float) -> float:
    """A step from the best point or, for the trial's gram, a step of the linear parameters from the trial."""
    gram, vectors = pointer(state, _matrix_place(which, p)), pointer(state, VECTORS)
    for i in range(p):
        is_linear, projecting = vectors[LINEAR * p + i] != 0, which == TRIAL_GRAM
        share = state[LINEAR_DAMPING] if is_linear else 1.0
        least = (1e-12 if projecting else LEAST_DAMPING) * gram[i * (p + 2)]
        vectors[ADDED * p + i] = least if projecting else max(damping * share * vectors[SCALE * p + i], least)
        vectors[HELD * p + i] = projecting and not is_linear
        vectors[ORIGIN * p + i] = vectors[(TRIAL if projecting else BEST) * p + i]
    return bounded_step(
        gram,
        p,
        pointer(vectors, ORIGIN * p),
        pointer(vectors, LOWER * p),
        pointer(vectors, UPPER * p),
        pointer(vectors, ADDED * p),
        pointer(vectors, HELD * p),
        pointer(state, _matrix_place(FACTOR, p)),
        pointer(vectors, STEP * p),
        pointer(vectors, TRIAL * p),
    )


@linked(types.float64(FLOATS, INT, INT, types.float64))
def _propose(state: Any, p: int, which: int, damping: float) -> float:
    """`_step`. Where the compiler knows p it unrolls every loop, which small fits feel."""
    if p == 3:
        return _step(state, np.int64(3), which, damping)
    if p == 4:
        return _step(state, np.int64(4), which, damping)
    if p == 5:
        return _step(state, np.int64(5), which, damping)
    return _step(state, p, which, damping)


@inline
def _rounding(state: Any, p: int) -> float:
    """The cost that rounding alone would leave: of the data, and of the parameters themselves."""
    gram, best = pointer(state, _matrix_place(BEST_GRAM, p)), pointer(state, VECTORS)
    size = state[SIGNAL]
    for i in range(p):
        size += gram[i * (p + 2)] * best[i] * best[i]
    return EPSILON * EPSILON * size


@inline
def _is_stationary(state: Any, p: int, rounding: float) -> bool:
    """Whether no parameter that is free to move could lower the cost by itself."""
    gram, held = pointer(state, _matrix_place(BEST_GRAM, p)), pointer(state, _vector_place(HELD, p))
    negligible = max(1e-9, 30 * state[TOLERANCE]) * state[COST] + 1e4 * rounding
    stationary = True
    for i in range(p):
        stationary &= held[i] != 0 or gram[p * (p + 1) + i] ** 2 <= negligible * gram[i * (p + 2)]
    return stationary


@inline
def _is_firm(state: Any, p: int) -> bool:
    """Whether the step just proposed can be taken untried. Among look-alike parameters, or for one
    whose effect has faded, it may be vast."""
    gram, factor = pointer(state, _matrix_place(BEST_GRAM, p)), pointer(state, _matrix_place(FACTOR, p))
    firm = True
    for i in range(p):
        best, trial = state[VECTORS + BEST * p + i], state[VECTORS + TRIAL * p + i]
        short = state[VECTORS + LINEAR * p + i] != 0 or abs(trial - best) <= 0.01 * abs(best)
        firm &= short and gram[i * (p + 2)] * factor[i * (p + 2)] < 1e4
    return firm


@inline
def _accept(state: Any, p: int, cost: float) -> None:
    gram, scale = pointer(state, _matrix_place(TRIAL_GRAM, p)), pointer(state, _vector_place(SCALE, p))
    copy(pointer(state, _matrix_place(BEST_GRAM, p)), gram, (p + 1) * (p + 1))
    for i in range(p):
        state[VECTORS + BEST * p + i] = state[VECTORS + TRIAL * p + i]
        # Marquardt's scaling, with a fading memory, so that a parameter that loses its effect stays put.
        scale[i] = max(gram[i * (p + 2)], 0.5 * scale[i]) if state[STEPS] else gram[i * (p + 2)]
        # Where a slope vanishes, as a skew's does at zero, the bounds still say what a long step is.
        room = state[VECTORS + UPPER * p + i] - state[VECTORS + LOWER * p + i]
        if 0 < room < math.inf:
            scale[i] = max(scale[i], 0.02 * cost / (room * room))
    state[COST] = cost
    state[STEPS] += 1


@inline
def _blame_long_steps(state: Any, p: int) -> None:
    """One parameter that leaps can spoil every step. Damping it alone keeps the others moving."""
    vectors = pointer(state, VECTORS)
    for i in range(p):
        best = vectors[BEST * p + i]
        if not vectors[LINEAR * p + i] and abs(vectors[TRIAL * p + i] - best) > 0.5 * abs(best) > 0:
            vectors[SCALE * p + i] *= 10


@inline
def _next_trial(state: Any, p: int) -> int:
    gram = pointer(state, _matrix_place(TRIAL_GRAM, p))
    cost, checked, linear = gram[p * (p + 2)], 0.0, 0.0
    for i in range(p):
        checked += gram[i * (p + 2)]
        linear += state[VECTORS + LINEAR * p + i]
    usable, first = math.isfinite(cost + checked), state[STEPS] == 0
    if first and not usable:
        return UNDEFINED
    expected = math.inf if first else state[EXPECTED]

    # Along a curved valley a step fails only because the linear parameters lag behind. Solving them at
    # the trial is variable projection (Golub and Pereyra, 1973), paid for only where it is needed.
    wanted = state[PROJECT] != 0 if first else state[COST] - cost < 0.5 * expected
    if (
        usable
        and wanted
        and 0 < linear < p
        and not state[PROJECTED]
        and state[EVALUATIONS] < state[MOST_EVALUATIONS]
    ):
        gain = _propose(state, p, TRIAL_GRAM, 0.0)
        if first or (cost - gain < state[COST] and gain > 0.25 * expected + 1e-12 * cost):
            state[PROJECTED] = 1
            return RUNNING
        copy(pointer(state, _vector_place(TRIAL, p)), pointer(state, _vector_place(ORIGIN, p)), p)
    state[PROJECTED] = 0

    # Once the cost is too blunt to judge a step, the step is trusted as long as the steps keep shrinking.
    rounding = 0.0 if first else _rounding(state, p)
    blur = 0.0 if first else 16 * EPSILON * state[COST] + math.sqrt(rounding) * math.sqrt(state[COST])
    accepted = first or (usable and cost < state[COST] + (blur if expected < blur else 0.0))
    if first:
        state[DAMPING], state[GROWTH] = state[FIRST_DAMPING], 2.0
    elif accepted:  # The rule of Nielsen (1999), allowed to fall faster.
        ratio = 1.0 if expected < blur else (state[COST] - cost) / expected
        state[DAMPING] *= max(0.1, 1 - (2 * ratio - 1) ** 3)
        state[GROWTH] = 2.0
    else:
        state[DAMPING] = max(state[DAMPING], 1e-14) * state[GROWTH]
        state[GROWTH] *= 2
        _blame_long_steps(state, p)
    if accepted:
        _accept(state, p, cost)
        rounding = _rounding(state, p)

    cost, decrease = state[COST], _propose(state, p, BEST_GRAM, state[DAMPING])
    negligible = state[TOLERANCE] * cost
    if not accepted and not abs(decrease) > max(negligible, blur, rounding):
        if _is_stationary(state, p, rounding):
            return CONVERGED
        if state[DAMPING] > 1e3:  # Until then, it may be a bound that has cut the step short.
            return STALLED
    if accepted:
        # After the next step, about this share of its decrease would be left.
        left = min(1.0, max(1e-4, decrease / expected)) if not first else 1.0
        if decrease * left <= negligible or decrease <= rounding or expected <= decrease < blur:
            undamped = _propose(state, p, BEST_GRAM, 0.0)
            if 0 <= undamped * left <= negligible and _is_firm(state, p):
                copy(pointer(state, VECTORS), pointer(state, _vector_place(TRIAL, p)), p)
                state[COST] = max(0.0, cost - undamped)
                return CONVERGED
            blurred = 0 <= undamped < blur
            if 0 <= undamped <= max(negligible, rounding) or (
                blurred and expected <= decrease and not state[DAMPING]
            ):
                return CONVERGED
            state[DAMPING] *= 0.0 if blurred else 0.01  # Only the damping made the step small.
            decrease = _propose(state, p, BEST_GRAM, state[DAMPING])
    state[EXPECTED] = decrease
    return RUNNING if state[EVALUATIONS] < state[MOST_EVALUATIONS] else EXHAUSTED


@linked(INT(FLOATS, INT, FLOATS))
def _advance(state: Any, p: int, trace: Any) -> int:
    """Given the trial's gram, put the next trial in its place, or finish. Returns the status.

    `trace[0]` is the number of rows left to it; a row is the cost and the parameters after a step.
    """
    state[EVALUATIONS] += 1
    status = _next_trial(state, p)
    state[STATUS] = status
    if 0 < state[STEPS] <= trace[0]:
        row = pointer(trace, 1 + (int(state[STEPS]) - 1) * (p + 1))
        row[0] = state[COST]
        copy(pointer(row, 1), pointer(state, VECTORS), p)
    if status == UNDEFINED:
        copy(pointer(state, VECTORS), pointer(state, _vector_place(TRIAL, p)), p)
        state[COST] = state[INFLATION] = math.inf
        fill(pointer(state, _vector_place(VARIANCE, p)), math.nan, p)
    elif status != RUNNING:
        gram, factor = pointer(state, _matrix_place(BEST_GRAM, p)), pointer(state, _matrix_place(FACTOR, p))
        vectors, reusable = pointer(state, VECTORS), True
        for i in range(p):
            fixed = vectors[LOWER * p + i] == vectors[UPPER * p + i] or not gram[i * (p + 2)] > 0
            reusable &= (
                vectors[HELD * p + i] == fixed and vectors[ADDED * p + i] <= LEAST_DAMPING * gram[i * (p + 2)]
            )
            vectors[HELD * p + i], vectors[ADDED * p + i] = fixed, 0.0
        if not reusable:
            factorise(gram, p, pointer(vectors, ADDED * p), pointer(vectors, HELD * p), factor)
        column, variances = pointer(vectors, STEP * p), pointer(vectors, VARIANCE * p)
        state[INFLATION] = invert_diagonal(gram, p, factor, column, variances)
    return status


@kernel(INT(writes(1), INT, writes(1)))
def advance(state: np.ndarray, p: int, trace: np.ndarray) -> int:
    return _advance(pointer(state, 0), p, pointer(trace, 0))


@inline
def row_of(table: np.ndarray, row: int, length: int) -> Any:
    """A table with a single row serves every fit."""
    return pointer(table, row * length if len(table) > 1 else 0)


@kernel(
    types.void(
        PROGRAM,
        *(reads(3), reads(2), reads(2), reads(1, INT), reads(2), reads(3), reads(1), reads(1)),
        *(writes(2), writes(1), writes(1), writes(2, types.int32)),
    )
)
def solve_rows(
    program: Program,
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    starts: np.ndarray,
    bounds: np.ndarray,
    linear: np.ndarray,
    settings: np.ndarray,
    outcomes: np.ndarray,
    trace: np.ndarray,
    scratch: np.ndarray,
    listed: np.ndarray,
) -> None:
    """One whole fit for each row of `outcomes`, from the same row of the data, the starts and the bounds.

    A row of `starts` holds all of the program's values. A row of `outcomes` gets the reported numbers,
    the parameters, their variances and, if it is long enough, the gram.
    """
    p, n = program.n_free, y.shape[1]
    state, values = pointer(scratch, 0), pointer(scratch, _matrix_place(N_MATRICES, p))
    memory = prepare(program, scratch, _matrix_place(N_MATRICES, p) + program.n_values)
    trial, gram = pointer(state, _vector_place(TRIAL, p)), pointer(state, _matrix_place(TRIAL_GRAM, p))
    copy(pointer(state, TOLERANCE), pointer(settings, 0), VECTORS - TOLERANCE)
    copy(pointer(state, _vector_place(LINEAR, p)), pointer(linear, 0), p)
    for row in range(len(outcomes)):
        count, measured, weight = row_of(counts, row, 1)[0], row_of(y, row, n), row_of(weights, row, n)
        data = row_of(x, row, x.shape[1] * n), n, measured, weight, count
        fill(state, 0.0, TOLERANCE)
        state[SIGNAL] = signal(measured, weight, count, program.weighted)
        copy(values, row_of(starts, row, program.n_values), program.n_values)
        copy(pointer(state, _vector_place(LOWER, p)), row_of(bounds, row, 2 * p), 2 * p)
        for i in range(p):
            trial[i] = min(
                max(values[i], state[_vector_place(LOWER, p) + i]), state[_vector_place(UPPER, p) + i]
            )
        status = RUNNING
        while status == RUNNING:
            copy(values, trial, p)
            set_values(program, memory, values)
            sum_blocks(
                program, memory, pointer(listed, 0), data, count <= BLOCK and state[EVALUATIONS] > 0, gram
            )
            status = _advance(state, p, pointer(trace, 0))
        outcome = pointer(outcomes, row * outcomes.shape[1])
        copy(outcome, state, REPORTED)
        copy(pointer(outcome, REPORTED), pointer(state, _vector_place(BEST, p)), p)
        copy(pointer(outcome, REPORTED + p), pointer(state, _vector_place(VARIANCE, p)), p)
        copy(
            pointer(outcome, REPORTED + 2 * p),
            pointer(state, _matrix_place(BEST_GRAM, p)),
            outcomes.shape[1] - REPORTED - 2 * p,
        )


@inline
def signal(y: Any, weights: Any, count: int, weighted: bool) -> float:
    """The sum of the weighted data's squares, roughly: from a few points."""
    stride, total = count // 8 + 1, 0.0
    for i in range(0, count, stride):
        total += (y[i] * weights[i] if weighted else y[i]) ** 2
    return total * stride

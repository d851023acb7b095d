"""Levenberg-Marquardt, as one function that judges a trial and proposes the next.

It never evaluates a model, so the same function serves a compiled loop over a million curves and a Python
loop over threads, a cluster or a function that only Python can call.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from gradfit.engine.blocks import copy, fill
from gradfit.engine.jit import FLOATS, INT, inline, kernel, linked, pointer, writes
from gradfit.solvers import state as at
from gradfit.solvers.state import matrix, vector
from gradfit.solvers.steps import LEAST_DAMPING, bounded_step, factorise, invert_factor

RUNNING, CONVERGED, STALLED, EXHAUSTED, UNDEFINED = range(5)
EPSILON = 2.0**-52
# The damping, relative to the diagonal of JᵀJ.
FASTEST_FALL = 0.1  # Its factor after a good step. Nielsen has 1/3.
RESTART_DAMPING = 1e-14  # It grows from here after an undamped step has failed.
STALLING_DAMPING = 1e3  # With more, a step that gains nothing is no fault of a bound.
RELEASE = 0.01  # Its factor where it alone has made the step small.
PROJECTION_RIDGE = 1e-12  # For the linear parameters when they are solved alone.
LEAP_DAMPING = 10.0  # The factor for one parameter that has leapt by half its size in a failed step.
BOUNDED_DAMPING = 0.02  # A step across all the room between two bounds is priced at this share of the cost.
# Convergence.
STATIONARY = 1e-9  # At a minimum, no one parameter could gain this share of the cost,
TOLERANCE_MARGIN, ROUNDING_MARGIN = 30.0, 1e4  # nor these multiples of the tolerance and of rounding.
# With large residuals each gain may be nearly that of the step before. Past this ratio, steps that the cost
# cannot judge are not worth taking. And a fit out of steps has arrived if it can gain only this share.
SLOW, ARRIVED = 0.9, 1e-12
SUM_ROUNDING = 16 * EPSILON  # Of the cost, from adding up its terms.
LEAST_LEFT = 1e-4  # However fast the steps shrink, one is taken to leave this share of its gain.
FIRM_STEP, FIRM_INFLATION = (
    0.01,
    1e4,
)  # A last step is taken untried up to this share of a value, and this inflation.
PROJECTION_GAIN = (
    0.25  # The share of a step's expected gain for which the linear parameters are solved again.
)


class Settings(NamedTuple):
    tolerance: float  # Stop when the cost is within this fraction of its minimum.
    evaluations: float
    damping: float = 1e-3  # For the first step. At 0, a linear model is solved at once.
    linear_damping: float = 1.0  # How much of the damping the linear parameters get.
    project: float = 0.0  # If 1, the linear parameters are solved before anything else moves.


@inline
def _step(state: Any, p: int, which: int, damping: float) -> float:
    """A step from the best point or, for the trial's gram, a step of the linear parameters from the trial."""
    gram, projecting = matrix(state, which, p), which == at.TRIAL_GRAM
    added, held, origin = vector(state, at.ADDED, p), vector(state, at.HELD, p), vector(state, at.ORIGIN, p)
    for i in range(p):
        is_linear = vector(state, at.LINEAR, p)[i] != 0
        share = state[at.LINEAR_DAMPING] if is_linear else 1.0
        least = (PROJECTION_RIDGE if projecting else LEAST_DAMPING) * gram[i * (p + 2)]
        added[i] = least if projecting else max(damping * share * vector(state, at.SCALE, p)[i], least)
        held[i] = projecting and not is_linear
        origin[i] = vector(state, at.TRIAL if projecting else at.BEST, p)[i]
    lower, upper, factor = vector(state, at.LOWER, p), vector(state, at.UPPER, p), matrix(state, at.FACTOR, p)
    step, trial = vector(state, at.STEP, p), vector(state, at.TRIAL, p)
    return bounded_step(gram, p, origin, lower, upper, added, held, factor, step, trial)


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
    gram, best, size = matrix(state, at.BEST_GRAM, p), vector(state, at.BEST, p), state[at.SIGNAL]
    for i in range(p):
        size += gram[i * (p + 2)] * best[i] * best[i]
    return EPSILON * EPSILON * size


@inline
def _is_stationary(state: Any, p: int, rounding: float) -> bool:
    """Whether no parameter that is free to move could lower the cost by itself."""
    gram, held = matrix(state, at.BEST_GRAM, p), vector(state, at.HELD, p)
    negligible = (
        max(STATIONARY, TOLERANCE_MARGIN * state[at.TOLERANCE]) * state[at.COST] + ROUNDING_MARGIN * rounding
    )
    stationary = True
    for i in range(p):
        stationary &= held[i] != 0 or gram[p * (p + 1) + i] ** 2 <= negligible * gram[i * (p + 2)]
    return stationary


@inline
def _is_firm(state: Any, p: int) -> bool:
    """Whether the step just proposed can be taken untried. Among look-alike parameters, or for one
    whose effect has faded, it may be vast."""
    gram, factor = matrix(state, at.BEST_GRAM, p), matrix(state, at.FACTOR, p)
    best, trial, firm = vector(state, at.BEST, p), vector(state, at.TRIAL, p), True
    for i in range(p):
        short = vector(state, at.LINEAR, p)[i] != 0 or abs(trial[i] - best[i]) <= FIRM_STEP * abs(best[i])
        firm &= short and gram[i * (p + 2)] * factor[i * (p + 2)] < FIRM_INFLATION
    return firm


@inline
def _projects(state: Any, p: int, cost: float, expected: float) -> bool:
    """Whether the next trial is this one with its linear parameters solved.

    Along a curved valley a step fails only because those lag behind. Solving them at the trial is variable
    projection (Golub and Pereyra, 1973), paid for only where it is needed.
    """
    first, linear = state[at.STEPS] == 0, 0.0
    for i in range(p):
        linear += vector(state, at.LINEAR, p)[i]
    wanted = state[at.PROJECT] != 0 if first else state[at.COST] - cost < 0.5 * expected
    allowed = not state[at.PROJECTED] and state[at.EVALUATIONS] < state[at.MOST_EVALUATIONS]
    if not (wanted and allowed and 0 < linear < p):
        return False
    gain = _propose(state, p, at.TRIAL_GRAM, 0.0)
    if first or (
        cost - gain < state[at.COST] and gain > PROJECTION_GAIN * expected + PROJECTION_RIDGE * cost
    ):
        return True
    copy(vector(state, at.TRIAL, p), vector(state, at.ORIGIN, p), p)
    return False


@inline
def _accept(state: Any, p: int, cost: float, ratio: float) -> None:
    """`ratio` is the share of the expected decrease that came true."""
    gram, scale, first = matrix(state, at.TRIAL_GRAM, p), vector(state, at.SCALE, p), state[at.STEPS] == 0
    # The rule of Nielsen (1999), allowed to fall faster.
    damping = (
        state[at.FIRST_DAMPING] if first else state[at.DAMPING] * max(FASTEST_FALL, 1 - (2 * ratio - 1) ** 3)
    )
    state[at.DAMPING], state[at.GROWTH], state[at.COST] = damping, 2.0, cost
    state[at.STEPS] += 1
    copy(matrix(state, at.BEST_GRAM, p), gram, (p + 1) * (p + 1))
    for i in range(p):
        vector(state, at.BEST, p)[i] = vector(state, at.TRIAL, p)[i]
        # Marquardt's scaling, with a fading memory, so that a parameter that loses its effect stays put.
        scale[i] = gram[i * (p + 2)] if first else max(gram[i * (p + 2)], 0.5 * scale[i])
        # Where a slope vanishes, as a skew's does at zero, the bounds still say what a long step is.
        room = vector(state, at.UPPER, p)[i] - vector(state, at.LOWER, p)[i]
        if 0 < room < math.inf:
            scale[i] = max(scale[i], BOUNDED_DAMPING * cost / (room * room))


@inline
def _reject(state: Any, p: int) -> None:
    state[at.DAMPING] = max(state[at.DAMPING], RESTART_DAMPING) * state[at.GROWTH]
    state[at.GROWTH] *= 2
    best, trial = vector(state, at.BEST, p), vector(state, at.TRIAL, p)
    for i in range(p):  # One parameter that leaps can spoil every step. Damped alone, it lets the others go.
        if not vector(state, at.LINEAR, p)[i] and abs(trial[i] - best[i]) > 0.5 * abs(best[i]) > 0:
            vector(state, at.SCALE, p)[i] *= LEAP_DAMPING


@inline
def _go_on(state: Any, p: int, accepted: bool, expected: float, rounding_error: float) -> int:
    """Propose a step from the best point, unless there is none left to take. Returns the status."""
    cost, rounding = state[at.COST], _rounding(state, p)
    decrease, negligible = _propose(state, p, at.BEST_GRAM, state[at.DAMPING]), state[at.TOLERANCE] * cost
    # After the next step, about this share of its decrease would be left.
    left = min(1.0, max(LEAST_LEFT, decrease / expected)) if expected < math.inf else 1.0
    if not accepted and not abs(decrease) > max(negligible, rounding_error, rounding):
        if _is_stationary(state, p, rounding):
            return CONVERGED
        if state[at.DAMPING] > STALLING_DAMPING:
            return STALLED
    if accepted and (
        decrease * left <= negligible or decrease <= rounding or SLOW * expected <= decrease < rounding_error
    ):
        undamped = _propose(state, p, at.BEST_GRAM, 0.0)
        if 0 <= undamped * left <= negligible and _is_firm(state, p):
            copy(vector(state, at.BEST, p), vector(state, at.TRIAL, p), p)
            state[at.COST] = max(0.0, cost - undamped)
            return CONVERGED
        within_rounding = 0 <= undamped < rounding_error
        no_longer_shrinking = within_rounding and SLOW * expected <= decrease and not state[at.DAMPING]
        if 0 <= undamped <= max(negligible, rounding) or no_longer_shrinking:
            return CONVERGED
        state[at.DAMPING] *= 0.0 if within_rounding else RELEASE
        decrease = _propose(state, p, at.BEST_GRAM, state[at.DAMPING])
    state[at.EXPECTED] = decrease
    if state[at.EVALUATIONS] < state[at.MOST_EVALUATIONS]:
        return RUNNING
    arrived = decrease <= ARRIVED * cost and 0 <= _propose(state, p, at.BEST_GRAM, 0.0) <= ARRIVED * cost
    return CONVERGED if arrived and _is_firm(state, p) else EXHAUSTED


@inline
def _judge(state: Any, p: int) -> int:
    gram = matrix(state, at.TRIAL_GRAM, p)
    cost, checked = gram[p * (p + 2)], 0.0
    for i in range(p):
        checked += gram[i * (p + 2)]
    usable, first = math.isfinite(cost + checked), state[at.STEPS] == 0
    if first and not usable:
        return UNDEFINED
    expected, before = math.inf if first else state[at.EXPECTED], state[at.COST]
    state[at.PROJECTED] = usable and _projects(state, p, cost, expected)
    if state[at.PROJECTED]:
        return RUNNING
    # Once the cost is too blunt to judge a step, the step is trusted as long as the steps keep shrinking.
    rounding_error = (
        0.0 if first else SUM_ROUNDING * before + math.sqrt(_rounding(state, p)) * math.sqrt(before)
    )
    accepted = first or (usable and cost < before + (rounding_error if expected < rounding_error else 0.0))
    if accepted:
        _accept(state, p, cost, 1.0 if expected < rounding_error else (before - cost) / expected)
    else:
        _reject(state, p)
    return _go_on(state, p, accepted, expected, rounding_error)


@inline
def _find_variances(state: Any, p: int) -> None:
    """From the last step's factor, where that was undamped and held nothing back."""
    gram, factor = matrix(state, at.BEST_GRAM, p), matrix(state, at.FACTOR, p)
    added, held, reusable = vector(state, at.ADDED, p), vector(state, at.HELD, p), True
    for i in range(p):
        fixed = vector(state, at.LOWER, p)[i] == vector(state, at.UPPER, p)[i] or not gram[i * (p + 2)] > 0
        reusable &= held[i] == fixed and added[i] <= LEAST_DAMPING * gram[i * (p + 2)]
        held[i], added[i] = fixed, 0.0
    if not reusable:
        factorise(gram, p, added, held, factor)
    spare, variances = vector(state, at.STEP, p), vector(state, at.VARIANCE, p)
    state[at.INFLATION] = invert_factor(gram, p, factor, spare, 0, variances)


@linked(INT(FLOATS, INT, FLOATS, INT))
def take_turn(state: Any, p: int, trace: Any, rows: int) -> int:
    """Given the trial's gram, put the next trial in its place, or finish. Returns the status.

    Each of the trace's `rows` is the cost and the parameters after a step.
    """
    state[at.EVALUATIONS] += 1
    state[at.STATUS] = status = _judge(state, p)
    if 0 < state[at.STEPS] <= rows:
        row = pointer(trace, (int(state[at.STEPS]) - 1) * (p + 1))
        row[0] = state[at.COST]
        copy(pointer(row, 1), vector(state, at.BEST, p), p)
    if status == UNDEFINED:
        copy(vector(state, at.BEST, p), vector(state, at.TRIAL, p), p)
        state[at.COST] = state[at.INFLATION] = math.inf
        fill(vector(state, at.VARIANCE, p), math.nan, p)
    elif status != RUNNING:
        _find_variances(state, p)
    return status


@kernel(INT(writes(1), writes(2)))
def advance(state: np.ndarray, trace: np.ndarray) -> int:
    """`take_turn`, for Python."""
    return take_turn(pointer(state, 0), trace.shape[1] - 1, pointer(trace, 0), len(trace))

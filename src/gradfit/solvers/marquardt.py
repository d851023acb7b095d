"""Levenberg-Marquardt, as one function that judges a trial and proposes the next.

It never evaluates a model, so the same function serves a compiled loop over a million curves and a Python
loop over threads, a cluster or a function that only Python can call. It is compiled for plain numbers
and for a fit in each SIMD lane, so it chooses by `where`, and each step takes the lanes that it applies to.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from gradfit.engine.blocks import copy
from gradfit.engine.jit import FLOATS, INT, inline, kernel, linked, pointer, writes
from gradfit.engine.lane_type import some, where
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
# A last step is taken untried up to this share of a value, and this inflation.
FIRM_STEP, FIRM_INFLATION = 0.01, 1e4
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
def step_from(state: Any, p: int, which: int, damping: float) -> float:
    """A step from the best point or, for the trial's gram, a step of the linear parameters from the trial."""
    gram, projecting = matrix(state, which, p), which == at.TRIAL_GRAM
    added, held, origin = vector(state, at.ADDED, p), vector(state, at.HELD, p), vector(state, at.ORIGIN, p)
    for i in range(p):
        is_linear = vector(state, at.LINEAR, p)[i] != 0
        share = where(is_linear, state[at.LINEAR_DAMPING], 1.0)
        least = (PROJECTION_RIDGE if projecting else LEAST_DAMPING) * gram[i * (p + 2)]
        added[i] = least if projecting else max(damping * share * vector(state, at.SCALE, p)[i], least)
        held[i] = where(is_linear, 0.0, 1.0 if projecting else 0.0)
        origin[i] = vector(state, at.TRIAL if projecting else at.BEST, p)[i]
    lower, upper, factor = vector(state, at.LOWER, p), vector(state, at.UPPER, p), matrix(state, at.FACTOR, p)
    step, trial = vector(state, at.STEP, p), vector(state, at.TRIAL, p)
    return bounded_step(gram, p, origin, lower, upper, added, held, factor, step, trial)


@linked(types.float64(FLOATS, INT, INT, types.float64))
def _propose(state: Any, p: int, which: int, damping: float) -> float:
    """`step_from`. Where the compiler knows p it unrolls every loop, which small fits feel."""
    if p == 3:
        return step_from(state, np.int64(3), which, damping)
    if p == 4:
        return step_from(state, np.int64(4), which, damping)
    if p == 5:
        return step_from(state, np.int64(5), which, damping)
    return step_from(state, p, which, damping)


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
        pull = gram[p * (p + 1) + i]
        stationary &= (held[i] != 0) | (pull * pull <= negligible * gram[i * (p + 2)])
    return stationary


@inline
def _is_firm(state: Any, p: int) -> bool:
    """Whether the step just proposed can be taken untried. Among look-alike parameters, or for one
    whose effect has faded, it may be vast."""
    gram, factor = matrix(state, at.BEST_GRAM, p), matrix(state, at.FACTOR, p)
    best, trial, firm = vector(state, at.BEST, p), vector(state, at.TRIAL, p), True
    for i in range(p):
        short = (vector(state, at.LINEAR, p)[i] != 0) | (abs(trial[i] - best[i]) <= FIRM_STEP * abs(best[i]))
        firm &= short & (gram[i * (p + 2)] * factor[i * (p + 2)] < FIRM_INFLATION)
    return firm


@inline
def _take(chosen: Any, target: Any, source: Any, count: int) -> None:
    if some(chosen):
        for i in range(count):
            target[i] = where(chosen, source[i], target[i])


@inline
def _projects(state: Any, p: int, usable: Any, cost: Any, expected: Any, propose: Any) -> Any:
    """Whether the next trial is this one with its linear parameters solved.

    Along a curved valley a step fails only because those lag behind. Solving them at the trial is variable
    projection (Golub and Pereyra, 1973), paid for only where it is needed.
    """
    first, linear = state[at.STEPS] == 0, 0.0
    for i in range(p):
        linear += vector(state, at.LINEAR, p)[i]
    wanted = (first & (state[at.PROJECT] != 0)) | (~first & (state[at.COST] - cost < 0.5 * expected))
    wanted &= usable & (state[at.PROJECTED] == 0) & (state[at.EVALUATIONS] < state[at.MOST_EVALUATIONS])
    wanted &= (linear > 0) & (linear < p)
    if some(wanted):
        gain = propose(state, p, at.TRIAL_GRAM, 0.0)
        pays = (cost - gain < state[at.COST]) & (gain > PROJECTION_GAIN * expected + PROJECTION_RIDGE * cost)
        wanted &= first | pays
        _take(~wanted, vector(state, at.TRIAL, p), vector(state, at.ORIGIN, p), p)
    return wanted


@inline
def _accept(state: Any, p: int, accepted: Any, cost: Any, ratio: Any) -> None:
    """`ratio` is the share of the expected decrease that came true."""
    gram, scale, first = matrix(state, at.TRIAL_GRAM, p), vector(state, at.SCALE, p), state[at.STEPS] == 0
    surplus = 2 * ratio - 1  # The rule of Nielsen (1999), allowed to fall faster.
    damping = state[at.DAMPING] * max(FASTEST_FALL, 1 - surplus * surplus * surplus)
    state[at.DAMPING] = where(accepted, where(first, state[at.FIRST_DAMPING], damping), state[at.DAMPING])
    state[at.GROWTH], state[at.COST] = (
        where(accepted, 2.0, state[at.GROWTH]),
        where(accepted, cost, state[at.COST]),
    )
    state[at.STEPS] += where(accepted, 1.0, 0.0)
    _take(accepted, matrix(state, at.BEST_GRAM, p), gram, (p + 1) * (p + 1))
    _take(accepted, vector(state, at.BEST, p), vector(state, at.TRIAL, p), p)
    for i in range(p):
        # Marquardt's scaling, with a fading memory, so that a parameter that loses its effect stays put.
        own = max(gram[i * (p + 2)], where(first, 0.0, 0.5 * scale[i]))
        # Where a slope vanishes, as a skew's does at zero, the bounds still say what a long step is.
        room = vector(state, at.UPPER, p)[i] - vector(state, at.LOWER, p)[i]
        bounded = (room > 0) & (room < math.inf)
        if some(bounded):
            own = max(own, where(bounded, BOUNDED_DAMPING * cost / (room * room), 0.0))
        scale[i] = where(accepted, own, scale[i])


@inline
def _reject(state: Any, p: int, rejected: Any) -> None:
    damping = max(state[at.DAMPING], RESTART_DAMPING) * state[at.GROWTH]
    state[at.DAMPING] = where(rejected, damping, state[at.DAMPING])
    state[at.GROWTH] *= where(rejected, 2.0, 1.0)
    best, trial = vector(state, at.BEST, p), vector(state, at.TRIAL, p)
    for i in range(p):  # One parameter that leaps can spoil every step. Damped alone, it lets the others go.
        leapt = (vector(state, at.LINEAR, p)[i] == 0) & (abs(trial[i] - best[i]) > 0.5 * abs(best[i]))
        vector(state, at.SCALE, p)[i] *= where(rejected & leapt & (best[i] != 0), LEAP_DAMPING, 1.0)


@inline
def _go_on(
    state: Any, p: int, accepted: Any, rejected: Any, expected: Any, rounding_error: Any, propose: Any
) -> Any:
    """Propose a step from the best point, unless there is none left to take. Returns the status.

    A lane that needs no new proposal repeats its last, with the same `damping`.
    """
    cost, damping, rounding, status = state[at.COST], state[at.DAMPING], _rounding(state, p), float(RUNNING)
    decrease, negligible = propose(state, p, at.BEST_GRAM, damping), state[at.TOLERANCE] * cost
    spent = rejected & ~(abs(decrease) > max(max(negligible, rounding_error), rounding))
    if some(spent):
        status = where(spent & (damping > STALLING_DAMPING), STALLED, status)
        status = where(spent & _is_stationary(state, p, rounding), CONVERGED, status)
    # After the next step, about this share of its decrease would be left.
    left = where(expected < math.inf, min(1.0, max(LEAST_LEFT, decrease / expected)), 1.0)
    slow, untried = SLOW * expected <= decrease, False
    near = (decrease * left <= negligible) | (decrease <= rounding) | (slow & (decrease < rounding_error))
    near &= accepted
    if some(near):
        undamped = propose(state, p, at.BEST_GRAM, where(near, 0.0, damping))
        descends = near & (undamped >= 0)
        untried = descends & (undamped * left <= negligible) & _is_firm(state, p)
        within_rounding = descends & (undamped < rounding_error)
        no_longer_shrinking = within_rounding & slow & (damping == 0)
        done = untried | (descends & (undamped <= max(negligible, rounding))) | no_longer_shrinking
        status, state[at.COST] = (
            where(done, CONVERGED, status),
            where(untried, max(0.0, cost - undamped), cost),
        )
        state[at.DAMPING] = damping = where(
            near, where(done | within_rounding, 0.0, damping * RELEASE), damping
        )
        if some(near & ~done):
            decrease = propose(state, p, at.BEST_GRAM, damping)
    going = (accepted | rejected) & (status == RUNNING)
    state[at.EXPECTED] = where(going, decrease, state[at.EXPECTED])
    over = going & (state[at.EVALUATIONS] >= state[at.MOST_EVALUATIONS])
    if some(over):
        arrived = over & (decrease <= ARRIVED * cost)
        undamped = propose(state, p, at.BEST_GRAM, where(arrived, 0.0, damping))
        arrived &= (undamped >= 0) & (undamped <= ARRIVED * cost) & _is_firm(state, p)
        status = where(over, where(arrived, CONVERGED, EXHAUSTED), status)
    _take(untried, vector(state, at.BEST, p), vector(state, at.TRIAL, p), p)
    return status


@inline
def _judge(state: Any, p: int, propose: Any) -> Any:
    gram, trial, kept = matrix(state, at.TRIAL_GRAM, p), vector(state, at.TRIAL, p), vector(state, at.KEPT, p)
    cost, checked = gram[p * (p + 2)], 0.0
    for i in range(p):
        checked += gram[i * (p + 2)]
    usable, first = abs(cost + checked) < math.inf, state[at.STEPS] == 0
    expected, before = where(first, math.inf, state[at.EXPECTED]), state[at.COST]
    projected, undefined = _projects(state, p, usable, cost, expected, propose), first & ~usable
    state[at.PROJECTED], status = where(projected, 1.0, 0.0), float(RUNNING)
    judged = ~(projected | undefined)
    if some(judged):
        # Once the cost is too blunt to judge a step, the step is trusted as long as the steps keep shrinking.
        blur = SUM_ROUNDING * before + math.sqrt(_rounding(state, p)) * math.sqrt(before)
        rounding_error = where(first, 0.0, blur)
        is_blunt = expected < rounding_error
        accepted = judged & (first | (usable & (cost < before + where(is_blunt, rounding_error, 0.0))))
        if some(accepted):
            _accept(state, p, accepted, cost, where(is_blunt, 1.0, (before - cost) / expected))
        rejected = judged & ~accepted
        if some(rejected):
            _reject(state, p, rejected)
        _take(~judged, kept, trial, p)
        status = _go_on(state, p, accepted, rejected, expected, rounding_error, propose)
        _take(~judged, trial, kept, p)
    return where(undefined, UNDEFINED, status)


@inline
def _find_variances(state: Any, p: int, ended: Any) -> None:
    """From the last step's factor, where that was undamped and held nothing back."""
    gram, factor = matrix(state, at.BEST_GRAM, p), matrix(state, at.FACTOR, p)
    added, held, reusable = vector(state, at.ADDED, p), vector(state, at.HELD, p), True
    for i in range(p):
        fixed = (vector(state, at.LOWER, p)[i] == vector(state, at.UPPER, p)[i]) | ~(gram[i * (p + 2)] > 0)
        reusable &= (held[i] == where(fixed, 1.0, 0.0)) & (added[i] <= LEAST_DAMPING * gram[i * (p + 2)])
        held[i] = where(fixed, 1.0, 0.0)
    if some(ended & ~reusable):
        for i in range(p):
            added[i] = where(reusable, added[i], 0.0)
        factorise(gram, p, added, held, factor)
    spare, variances = vector(state, at.STEP, p), vector(state, at.VARIANCE, p)
    state[at.INFLATION] = invert_factor(gram, p, factor, spare, 0, variances)


@inline
def turn(state: Any, p: int, propose: Any) -> None:
    """Given the trial's gram, put the next trial in its place or finish. `propose` calls `step_from`."""
    state[at.EVALUATIONS] += 1
    state[at.STATUS] = status = _judge(state, p, propose)
    ended = status != RUNNING
    if some(ended):
        _find_variances(state, p, ended)
    undefined = status == UNDEFINED
    if some(undefined):
        _take(undefined, vector(state, at.BEST, p), vector(state, at.TRIAL, p), p)
        for k in (at.COST, at.INFLATION):
            state[k] = where(undefined, math.inf, state[k])
        for i in range(p):
            vector(state, at.VARIANCE, p)[i] = where(undefined, math.nan, vector(state, at.VARIANCE, p)[i])


@linked(INT(FLOATS, INT, FLOATS, INT))
def take_turn(state: Any, p: int, trace: Any, rows: int) -> int:
    """One fit's `turn`. Each of the trace's `rows` is the cost and the parameters after a step."""
    turn(state, p, _propose)
    if 0 < state[at.STEPS] <= rows:
        row = pointer(trace, (int(state[at.STEPS]) - 1) * (p + 1))
        row[0] = state[at.COST]
        copy(pointer(row, 1), vector(state, at.BEST, p), p)
    return int(state[at.STATUS])


@kernel(INT(writes(1), writes(2)))
def advance(state: np.ndarray, trace: np.ndarray) -> int:
    """`take_turn`, for Python."""
    return take_turn(pointer(state, 0), trace.shape[1] - 1, pointer(trace, 0), len(trace))

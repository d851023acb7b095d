"""Each experiment from its initial values to its last point: the steps' lengths, methods and switches."""

import math
from typing import Any

import numpy as np
from numba import types

from gradfit.engine.blocks import copy, fill
from gradfit.engine.jit import FLOAT, FLOATS, INT, inline, kernel, linked, pointer, reads, writes
from gradfit.engine.ode import explicit, implicit
from gradfit.engine.ode import work as at
from gradfit.engine.ode.work import Work, call, excess, fastest_decay

INTEGERS = types.CPointer(INT)
SAFETY, LEAST_GROWTH, MOST_GROWTH, MOST_IMPLICIT_GROWTH = 0.9, 0.1, 10.0, 4.0  # Of a step over the last.
AFTER_DIVERGENCE = 0.3  # Likewise, where Newton's method has failed.
BRIEF = 1e-4  # A step of this share of the way to the next point, and of 100 times that of the fastest decay.
SHORTEST = 1e-14  # Of the time. Where steps must be shorter, the solution has a pole.
FEWEST_FORCED_STEPS = 32  # Longer ones could pass over a smooth pulse in the forcing.
# The method is chosen every so many steps, by the length of a step in time constants of the fastest decay.
# Accuracy alone allows about 4·tolerance^(1/5) of those, and stability 3.
REVIEW, STIFF, SURELY_STIFF, NO_LONGER_STIFF = 16, 16.0, 1.2, 1.5
IMPLICIT_COST, SWITCH_COST = 8, 20  # In explicit steps. Each state adds one to the first.
WORTHWHILE = 8  # The way that is left must cost as much as so many implicit steps.
BISECTIONS = 64
# After so many steps a state, and at each doubling, a run ends if its pace would take this many budgets.
LONG_RUN, HOPELESS = 4096, 3
# The arguments of `tabulate`, with which other kernels begin too.
SYSTEM = reads(1, INT), reads(1), reads(2), reads(1, INT), reads(1), FLOAT, INT, writes(2), writes(1)


@inline
def _interpolate(work: Work, is_stiff: bool, h: float, share: float) -> None:
    if is_stiff:
        implicit.interpolate(work, share)
    else:
        explicit.interpolate(work, h, share)


@inline
def _held(work: Work) -> Any:
    return pointer(work.values, work.header[at.N_VALUES] + work.header[at.N_CONSTANTS])


@inline
def _first_piece(work: Work) -> Any:
    runs = work.header[at.N_RUNS]
    run = _held(work)[-1] if runs > 1 else 0.0  # With several, it is the last constant.
    return pointer(work.schedule, int(work.schedule[1 + (int(run) if 0 <= run < runs else 0)]))


@inline
def _piece_at(work: Work, piece: Any, time: float) -> Any:
    """This piece or a later one, which the system's functions then see."""
    while piece[0] - work.start <= time * (1 + 10 * SHORTEST):
        piece = pointer(piece, work.header[at.N_PIECE])
    copy(pointer(_held(work), work.header[at.N_SWITCHES]), piece, work.header[at.N_PIECE])
    return piece


@inline
def _flipped(work: Work, time: float, states: Any) -> int:
    """The first switch that is no longer as it is held, or -1."""
    call(work, at.SWITCHES, time, states, work.switches)
    for k in range(work.header[at.N_SWITCHES]):
        if work.switches[k] != _held(work)[k]:
            return k
    return -1


@inline
def _time_of_flip(work: Work, is_stiff: bool, time: float, h: float) -> float:
    """The first time within the step at which a switch has flipped, to the last digit."""
    before, after = time, time + h
    for _ in range(BISECTIONS):
        middle = 0.5 * (before + after)
        if not before < middle < after:
            break
        _interpolate(work, is_stiff, h, (middle - time) / h)
        before, after = (before, middle) if _flipped(work, middle, work.between) >= 0 else (middle, after)
    return after


@inline
def _flip(work: Work, time: float) -> None:
    """Where parameters delay a jump, the old rates last longer, and so the sensitivities jump too."""
    which = _flipped(work, time, work.now)
    if which < 0:
        return
    call(work, at.EDGES, time, work.now, work.results)
    call(work, at.RATES, time, work.now, work.new)
    copy(_held(work), work.switches, work.header[at.N_SWITCHES])
    call(work, at.SWITCHES, time, work.now, _held(work))  # One flip may end another's sliding.
    call(work, at.RATES, time, work.now, work.between)
    edge = pointer(work.results, which * work.width)  # Its speed, then its sensitivities.
    for k in range(1, work.width):
        delay = -edge[k] / edge[0]
        if math.isfinite(delay):
            for first in range(0, work.size, work.width):
                work.now[first + k] += (work.new[first] - work.between[first]) * delay


@inline
def _record(work: Work, points: Any, i: int, is_new: bool) -> None:
    """The output at the states in `between`, in the table's column for this point."""
    x, n, order, table = points
    column, p = order[i], work.header[at.N_FREE]
    if is_new:
        at.call_at(work.header[at.OUTPUTS], x[column], work.values, work.between, work.results)
    response = x[(1 + work.header[at.N_CONSTANTS]) * n + column] if work.header[at.N_OUTPUTS] > 1 else 0.0
    if 0 <= response < work.header[at.N_OUTPUTS]:
        row = pointer(work.results, int(response) * work.width)
        for k in range(p):
            table[k * n + column] = row[1 + k]
        table[p * n + column] = row[0]


@inline
def _experiment(work: Work, points: Any, i: int, last: int, budget: int) -> int:
    """Record the points from the `i`th to before the `last`. Returns the steps, as `integrate` does."""
    x, _, order, _ = points
    end, size, has_switches = x[order[last - 1]] - work.start, work.size, work.header[at.N_SWITCHES] > 0
    longest = end / FEWEST_FORCED_STEPS if work.header[at.IS_FORCED] else end
    stiff_from = min(SURELY_STIFF, STIFF * work.tolerances[0] ** (1 / explicit.ERROR_ORDER))
    piece = _piece_at(work, _first_piece(work), 0.0)
    fill(_held(work), math.nan, work.header[at.N_SWITCHES])
    call(work, at.INITIAL, 0.0, work.now, work.now)
    call(work, at.SWITCHES, 0.0, work.now, _held(work))
    fill(work.peaks, 0.0, work.n)
    copy(work.between, work.now, size)
    while i < last and x[order[i]] == work.start:
        _record(work, points, i, True)
        i += 1
    time, h, steps, spent, is_stiff, most_growth = 0.0, 0.0, 0, 0, False, MOST_GROWTH
    checked_at, checked_time = LONG_RUN * work.n, 0.0
    while i < last:
        if spent > checked_at:
            if checked_time and spent / 2 * (end - time) > HOPELESS * budget * (time - checked_time):
                return -spent
            checked_at, checked_time = 2 * spent, time
        brief = max(BRIEF * (x[order[i]] - work.start - time), BRIEF**2 * time)
        if h == 0:  # At the start, and after a switch.
            h, steps, is_stiff = brief, 0, False
            call(work, at.RATES, time, work.now, pointer(work.now, size))
        h = min(h, longest, max(end - time, brief), piece[0] - work.start - time)
        spent += IMPLICIT_COST + work.n if is_stiff else 1
        if spent > budget or not h > SHORTEST * time + at.UNDERFLOW:
            return -spent
        if not is_stiff:
            explicit.step(work, time, h)
        ahead = work.now if is_stiff else work.new
        is_brief = h <= brief and h * fastest_decay(work, time, ahead) < 100 * BRIEF
        if is_stiff and not implicit.step(work, time, h, is_brief):
            implicit.forget(work)
            h, most_growth = AFTER_DIVERGENCE * h, 1.0
            continue
        error = excess(work, work.error, is_brief)
        growth = SAFETY * error ** (-0.5 / (implicit.ERROR_ORDER if is_stiff else explicit.ERROR_ORDER))
        growth = min(growth, most_growth) if growth > LEAST_GROWTH else LEAST_GROWTH
        if not error <= 1:
            if is_stiff:
                implicit.predict(work, 0.0, growth)
            h, most_growth = growth * h, 1.0
            continue

        flips = has_switches and _flipped(work, time + h, work.new) >= 0
        reached, recorded = _time_of_flip(work, is_stiff, time, h) if flips else time + h, math.nan
        while i < last and x[order[i]] - work.start <= reached:
            elapsed = x[order[i]] - work.start
            if elapsed != recorded:
                _interpolate(work, is_stiff, h, (elapsed - time) / h)
            _record(work, points, i, elapsed != recorded)
            i, recorded = i + 1, elapsed
        if flips:
            _interpolate(work, is_stiff, h, (reached - time) / h)
        copy(work.now, work.between if flips else work.new, size)
        for k in range(work.n):
            work.peaks[k] = max(work.peaks[k], abs(work.now[k * work.width]))
        time, h, steps = reached, growth * h, steps + 1
        if work.header[at.N_RUNS]:
            piece = _piece_at(work, piece, time)
        if flips:
            _flip(work, time)
            h, spent = 0.0, spent + SWITCH_COST
        elif is_stiff:
            planned = min(h, longest, max(end - time, brief), piece[0] - work.start - time)
            implicit.predict(work, 1.0, planned * growth / h)
            if steps % REVIEW == 0 and h * fastest_decay(work, time, work.now) < NO_LONGER_STIFF:
                is_stiff = False
                call(work, at.RATES, time, work.now, pointer(work.now, size))
        else:
            copy(pointer(work.now, size), pointer(work.now, explicit.STAGES * size), size)
            is_long = steps % REVIEW == 0 and end - time > WORTHWHILE * (IMPLICIT_COST + work.n) * h
            is_stiff = is_long and h * fastest_decay(work, time, work.now) > stiff_from
            if is_stiff:
                implicit.forget(work)
        most_growth = MOST_IMPLICIT_GROWTH if is_stiff else MOST_GROWTH
    return spent


@linked(INT(INTEGERS, FLOATS, FLOATS, FLOATS, INT, INTEGERS, FLOAT, INT, FLOATS, FLOATS))
def integrate(
    header: Any,
    schedule: Any,
    values: Any,
    x: Any,
    n: int,
    order: Any,
    tolerance: float,
    budget: int,
    table: Any,
    memory: Any,
) -> int:
    """Fill the table with a row for each derivative and one for the model, NaN where there is no solution.

    `order` sorts the n points by experiment and then by time. The `budget` is for each experiment, in
    explicit steps. Returns the steps of them all, negated if one has failed.
    """
    work, spent, has_failed = at.laid_out(header, schedule, memory), 0, False
    p, constants = header[at.N_FREE], pointer(work.values, header[at.N_VALUES])
    copy(work.values, values, header[at.N_VALUES])
    fill(work.jacobian, 0.0, work.n * work.n)
    fill(work.tolerances, at.SENSITIVITY_SLACK * tolerance, work.width)
    fill(work.units, 0.0, work.width)
    work.tolerances[0], work.units[0] = tolerance, 1.0
    for k in range(p):
        work.units[1 + k] = 1 / abs(values[k]) if abs(values[k]) > at.UNDERFLOW else 0.0
    fill(table, math.nan, (p + 1) * n)
    first = 0
    while first < n:
        for k in range(header[at.N_CONSTANTS]):
            constants[k] = x[(1 + k) * n + order[first]]
        last, belongs = first, True
        while belongs and last < n:
            belongs = work.start <= x[order[last]] < math.inf
            for k in range(header[at.N_CONSTANTS]):
                belongs &= x[(1 + k) * n + order[last]] == constants[k]
            last += belongs
        if last > first:
            own = _experiment(work, (x, n, order, table), first, last, budget)
            spent, has_failed = spent + abs(own), has_failed or own < 0
        first = max(last, first + 1)
    return -spent if has_failed else spent


@kernel(INT(*SYSTEM))
def tabulate(
    header: np.ndarray,
    schedule: np.ndarray,
    x: np.ndarray,
    order: np.ndarray,
    values: np.ndarray,
    tolerance: float,
    budget: int,
    table: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """`integrate`, for Python."""
    system, known, times, rows = pointer(header, 0), pointer(values, 0), pointer(x, 0), pointer(order, 0)
    result, memory = pointer(table, 0), at.aligned(scratch)
    plan = pointer(schedule, 0)
    return integrate(system, plan, known, times, order.size, rows, tolerance, budget, result, memory)

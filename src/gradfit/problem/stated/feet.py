"""Each point's foot: its nearest place on the curve, in sigmas of x and of y."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gradfit.engine.jit import FLOAT, INT, inline, kernel, pointer, reads, writes

PROBE = 3e-3  # In sigmas of x: the step of the differences. A shorter Newton step leaves about its square.
SHORT = 0.1  # So does a step up to this long, if the curve turns by less than PROBE radians along it.
BENT = 0.25  # In radians, within a point's reach. Where the curve turns more, it may come near twice.
OTHER_STARTS = np.array([-1, -0.5, -0.2, 0, 0.2, 0.5, 1])  # In distances to the foot that was found.
STUCK = 1e-6  # A step has been halved so far only where the foot is at the end of the curve.
LEAST_CURVATURE = 0.25  # Of the squared distance, as a share of what a straight curve would give it.
MOST_STEPS, POINTS_AT_A_TIME = 100, 4096
# The rows of a table of feet. The shift is in sigmas, the cost is the squared distance,
# and the last three are the slid point.
SHIFT, COST, IS_BENT, X, Y, WEIGHT, ROWS = range(7)

Predict = Callable[[np.ndarray, np.ndarray], np.ndarray]  # At some x, equally many for each of these rows.


@inline
def _next_shift(point: Any, foot: Any, n: int, t: float, curve: Any, reach: float, short: float) -> float:
    """Newton's, from the curve at the shift `t` and at `reach` to each side. NaN once the foot is found."""
    x, y, weight, sigma = point[0], point[n], point[2 * n], point[3 * n]
    below, here, above = curve[0], curve[1], curve[2]
    residual = (y - here) * weight
    cost = residual * residual + t * t
    if not cost <= foot[COST * n]:
        return _retreat(point, foot, n, t)
    is_at_end = math.isnan(below + above)  # Of the model's domain.
    rise = above - here if math.isnan(below) else here - below if is_at_end else (above - below) / 2
    per_reach = sigma / reach
    slope = rise * per_reach * weight
    bend = 0.0 if is_at_end else (above - 2 * here + below) * per_reach * per_reach * weight
    straight = 1 + slope * slope
    step = (slope * residual - t) / max(straight - residual * bend, LEAST_CURVATURE * straight)
    turn = bend * step * bend * step
    is_last = abs(step) < PROBE or (abs(step) < short and not is_at_end and turn < PROBE * PROBE * straight)
    if (bend * bend * cost if is_last else turn) > BENT * BENT * straight:
        foot[IS_BENT * n] = 1.0
    foot[COST * n] = cost
    if not is_last:
        foot[SHIFT * n], foot[Y * n] = t, residual  # For a retreat.
        return t + step if math.isfinite(step) else _retreat(point, foot, n, t)
    shift, slope = t if is_at_end else t + step, slope + bend * step
    foot[SHIFT * n], foot[X * n], foot[Y * n] = shift, x + shift * sigma, y + slope * shift / weight
    foot[WEIGHT * n] = weight / math.sqrt(1 + slope * slope)
    return math.nan


@inline
def _retreat(point: Any, foot: Any, n: int, t: float) -> float:
    """From a shift that was no better than the best."""
    best, residual, distance = foot[SHIFT * n], foot[Y * n], math.sqrt(foot[COST * n])
    if distance == math.inf and t:  # The curve has moved from under an earlier foot.
        foot[SHIFT * n] = 0.0
        return 0.0
    if abs(t - best) > STUCK:
        return (t + best) / 2
    # There is no tangent. The direction to the point takes the place of its normal.
    share, weight = max(abs(residual) / distance, STUCK) if distance else 1.0, point[2 * n]
    foot[X * n], foot[WEIGHT * n] = point[0] + best * point[3 * n], weight * share
    foot[Y * n] = point[n] + (math.copysign(distance, residual) / share - residual) / weight
    return math.nan


@kernel(INT(reads(2), reads(1), INT, writes(1, INT), writes(1), writes(1), writes(2), FLOAT))
def _step(
    data: Any, curve: Any, count: int, rows: Any, trials: Any, places: Any, table: Any, short: float
) -> int:
    """A step for each of the `rows`, from the `curve` at the three `places` around its trial shift.

    With no curve yet, the trials are the table's shifts. Returns how many of the rows are left to do.
    """
    left, n, active, shifts = 0, data.shape[1], pointer(rows, 0), pointer(trials, 0)
    for k in range(count):
        point, foot, old = pointer(data, active[k]), pointer(table, active[k]), pointer(places, 3 * k)
        if curve.size:
            t = _next_shift(point, foot, n, shifts[k], pointer(curve, 3 * k), old[2] - old[1], short)
        elif point[3 * n]:
            t, foot[COST * n] = foot[SHIFT * n], math.inf
        else:  # An exact x.
            t, foot[COST * n] = math.nan, 0.0
            foot[X * n], foot[Y * n], foot[WEIGHT * n] = point[0], point[n], point[2 * n]
        if not math.isnan(t):
            middle, new = point[0] + t * point[3 * n], pointer(places, 3 * left)
            reach = (middle + max(PROBE * point[3 * n], 1e-13 * abs(middle))) - middle
            new[0], new[1], new[2] = middle - reach, middle, middle + reach
            shifts[left], active[left] = t, active[k]
            left += 1
    return left


def find_feet(predict: Predict, data: np.ndarray, table: np.ndarray, short: float) -> None:
    """Move the feet in the table to the curve. The rows of `data` are x, y, the weights and sigma_x.

    A `short` step is taken untried, and so may leave the model's domain.
    """
    _descend(predict, data, table, short)
    if table[IS_BENT].any():
        bent = np.flatnonzero(table[IS_BENT])
        rows, others = bent.repeat(OTHER_STARTS.size), np.ones((ROWS, bent.size * OTHER_STARTS.size))
        others[SHIFT] = np.outer(np.sqrt(table[COST, bent]), OTHER_STARTS).ravel()
        _descend(lambda x, active: predict(x, rows[active]), data.take(rows, axis=1), others, 0.0)
        nearest = np.fmin(others[COST], np.inf).reshape(bent.size, -1).argmin(axis=1)
        others = others[:, nearest + OTHER_STARTS.size * np.arange(bent.size)]
        wins = others[COST] < table[COST, bent] - PROBE
        table[:, bent[wins]] = others[:, wins]


def _descend(predict: Predict, data: np.ndarray, table: np.ndarray, short: float) -> None:
    """To the nearby minimum of each distance."""
    n = data.shape[1]
    trials, places = np.empty(size := min(n, POINTS_AT_A_TIME)), np.empty(3 * size)
    for begin in range(0, n, size):
        rows, curve = np.arange(begin, min(begin + size, n)), trials[:0]
        count = rows.size
        for _ in range(MOST_STEPS):
            if not (count := _step.run(data, curve, count, rows, trials, places, table, short)):
                break
            curve = predict(places[: 3 * count], rows[:count])
        else:
            table[COST, rows[:count]] = table[X:, rows[:count]] = np.nan

"""Each point's foot: its nearest place on the curve, in sigmas of x and of y."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gradfit.engine.jit import INT, kernel, reads, writes
from gradfit.threads import spans

PROBE = 3e-3  # In sigmas of x: the step of the differences. A shorter Newton step leaves about its square.
STUCK = 1e-6  # A step has been halved so far only where the foot is at the end of the curve.
LEAST_CURVATURE = 0.25  # Of the squared distance, as a share of what a straight curve would give it.
MOST_STEPS, POINTS_AT_A_TIME = 100, 8192

Predict = Callable[[np.ndarray, np.ndarray], np.ndarray]  # At some x, equally many for each of these rows.


@kernel(INT(*[reads(1)] * 5, INT, writes(1, INT), *[writes(1)] * 2, *[writes(2)] * 2))
def _step(
    x: Any, y: Any, weights: Any, ratios: Any, values: Any, count: int, active: Any, probes: Any, shifts: Any,
    best: Any, slid: Any,
) -> int:  # fmt: skip
    """A Newton step for each active point, from the curve's `values` at its three `probes`, if any.

    `shifts` are the trial feet, in sigmas from x, and `best` holds the best shift and its residual.
    A finished point's x, y and weight go into `slid`. Returns how many points are still active.
    """
    left = 0
    for k in range(count):
        i = active[k]
        t, weight, sigma_y = shifts[i], weights[i], 1 / weights[i]
        sigma = ratios[i] * sigma_y
        if sigma == 0:
            slid[0, i], slid[1, i], slid[2, i], best[0, i], best[1, i] = x[i], y[i], weight, 0.0, 0.0
            continue
        if values.size:
            below, here, above = values[3 * k], values[3 * k + 1], values[3 * k + 2]
            residual, distance = (y[i] - here) * weight, best[0, i] ** 2 + best[1, i] ** 2
            if residual * residual + t * t <= distance:
                is_at_end = math.isnan(below + above)  # Of the model's domain.
                below = 2 * here - above if math.isnan(below) else below
                above = 2 * here - below if math.isnan(above) else above
                per_step = sigma / (probes[3 * k + 2] - probes[3 * k + 1])
                slope = (above - below) * 0.5 * per_step * weight
                bend, straight = (above - 2 * here + below) * per_step * per_step * weight, 1 + slope * slope
                step = (slope * residual - t) / max(straight - residual * bend, LEAST_CURVATURE * straight)
                best[0, i], best[1, i], t = t, residual, t + step
                if abs(step) < PROBE:
                    shifts[i] = t = best[0, i] if is_at_end else t
                    slope += bend * step
                    slid[0, i], slid[1, i] = x[i] + t * sigma, y[i] + slope * t * sigma_y
                    slid[2, i] = weight / math.sqrt(1 + slope * slope)
                    continue
            elif distance == math.inf and t:  # The curve has moved from under an earlier foot.
                t = 0.0
            elif abs(t - best[0, i]) > STUCK:
                t = (t + best[0, i]) / 2
            else:  # There is no tangent. The direction to the point takes the place of its normal.
                shifts[i], t, residual = best[0, i], best[0, i], best[1, i]
                share = max(abs(residual) / math.sqrt(distance), STUCK) if distance else 1.0
                slid[0, i], slid[2, i] = x[i] + t * sigma, weight * share
                reach = math.copysign(math.sqrt(distance), residual) / share
                slid[1, i] = y[i] + (reach - residual) * sigma_y
                continue
        else:
            best[0, i], best[1, i] = 0.0, math.inf
        middle = x[i] + t * sigma
        reach = (middle + max(PROBE * sigma, 1e-13 * abs(middle))) - middle
        probes[3 * left], probes[3 * left + 1], probes[3 * left + 2] = middle - reach, middle, middle + reach
        shifts[i], active[left], left = t, i, left + 1
    return left


def feet(predict: Predict, data: tuple[np.ndarray, ...], shifts: np.ndarray) -> tuple[np.ndarray, float]:
    """The slid points' x, y and weights, and the cost. `data` is x, y, the weights and the sigmas' ratios.

    The search starts from the `shifts`, and leaves the feet in them.
    """
    (x, _, weights, ratios), (slid, best) = data, _nearest(predict, data, shifts)
    slopes = best[0] * best[1]
    if slopes.min() < -PROBE and slopes.max() > PROBE:  # Beyond a turn, the other flank may be nearer.
        across = -np.copysign(np.hypot(*best), shifts)
        there, inward = (
            predict(x + share * across * ratios / weights, np.arange(x.size)) for share in (1, 1 - PROBE)
        )
        rows = np.flatnonzero((there - inward) * across * slopes < 0)
        own, across = tuple(column[rows] for column in data), across[rows]
        other, nearest = _nearest(lambda at, active: predict(at, rows[active]), own, across)
        wins = np.hypot(*nearest) < np.hypot(*best[:, rows]) - PROBE
        for whole, part in ((slid, other), (best, nearest), (shifts, across)):
            whole[..., rows[wins]] = part[..., wins]
    return slid, float(np.einsum("ij,ij", best, best))


def _nearest(
    predict: Predict, data: tuple[np.ndarray, ...], shifts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    slid, best = np.empty((3, shifts.size)), np.empty((2, shifts.size))
    probes = np.empty(3 * POINTS_AT_A_TIME)
    for begin, end in spans(shifts.size, POINTS_AT_A_TIME):
        active, values, count = np.arange(begin, end), np.empty(0), end - begin
        for _ in range(MOST_STEPS):
            if not (count := _step.run(*data, values, count, active, probes, shifts, best, slid)):
                break
            values = predict(probes[: 3 * count], active[:count])
        slid[:, active[:count]] = np.nan
    return slid, best

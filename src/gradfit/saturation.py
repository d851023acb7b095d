"""Readings that are stuck at a detector's limit. Each says only that the signal is at least that much.

So they cost nothing where the curve reaches the limit, and count as usual where it falls short. The other
readings there are left out too: noise has kept them within range, and they would all pull one way.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from gradfit.data.points import Dataset, Points
from gradfit.errors import InputError
from gradfit.problem.likelihoods.robust import MAD_OF_NORMAL
from gradfit.result import Result

FEWEST_STUCK, FEWEST_SPARE = 3, 5  # Readings at the limit, and degrees of freedom among the others.
# A curve is cut off at a limit, but creeps up to a plateau or a baseline. The readings within these shares of
# the range tell which: in the first they lie at most CROWDED times as densely as in the second.
NEAREST, NEAR, CROWDED = 0.02, 0.2, 4.0
# Standard deviations by which the curve must pass the limit, and the fit improve: where noise shows that the
# readings could not be equal by chance, and elsewhere.
IF_NOISY, IF_SMOOTH = 1.0, 4.0
VISIBLE = 2.0  # Noise shows from so many steps of the readings, and from this share of the residuals.
EXACT = 1e-6  # Of the range. Smaller residuals are rounding.


def _stuck(y: np.ndarray, is_noisy: bool) -> dict[int, float]:
    """What may be limits: an upper one by 1, and a lower one by -1."""
    limits = {}
    for side, limit in (1, y.max()), (-1, y.min()):
        depths = np.abs(y - limit) / np.ptp(y)
        tied, nearest, near = (np.count_nonzero(depths <= depth) for depth in (0, NEAREST, NEAR))
        next_level = np.count_nonzero(depths == depths.min(where=depths > 0, initial=1.0))
        # A floor of 0 is more often the signal itself, as in counts.
        is_cut = nearest - tied <= 2 + CROWDED * (near - tied) * NEAREST / NEAR and (side, limit) != (-1, 0)
        if tied >= max(FEWEST_STUCK, 2 * int(next_level)) and (is_cut or is_noisy):
            limits[side] = float(limit)
    return limits


def _without(data: Dataset, dropped: np.ndarray, notes: list[str]) -> Dataset:
    x, rows = data.source or (data.points.x, np.arange(dropped.size))
    left_out = Points.joined([data.points.take(dropped), *filter(None, [data.left_out])])
    kept, source = data.points.take(~dropped), (x, rows[~dropped])
    return replace(data, points=kept, left_out=left_out, source=source, notes=(*data.notes, *notes))


@np.errstate(all="ignore")
def allowing_for_saturation(data: Dataset, plain: Result, fit: Callable[[Dataset], Result]) -> Result:
    """`plain` is the `fit` of all the data. It stands unless the curve clearly runs on past a limit."""
    points, y, span = data.points, data.points.y, np.ptp(data.points.y)
    if (
        len(data.responses) > 1
        or plain.solution.problem.loss.takes_trials
        or not (span > 0 and _stuck(y, is_noisy=True) and plain.rmse > EXACT * span)
    ):
        return plain
    inner = np.diff((ordered := points.in_order().y)[(y.min() < ordered) & (ordered < y.max())], 2)
    step = np.diff(np.unique(y)).min()
    noise = np.median(np.abs(inner)) / MAD_OF_NORMAL / 6**0.5 if inner.size else 0.0
    if not (limits := _stuck(y, noise > VISIBLE * step)):
        return plain
    stuck = np.isin(y, list(limits.values()))
    notes = [
        f"{np.count_nonzero(y == limit):,} readings are stuck at {limit:.6g}, as in a saturated detector. "
        f'They count as "at {"least" if side > 0 else "most"} this much", so the points are left out '
        "where the curve reaches that limit."
        for side, limit in limits.items()
    ]

    def judged(result: Result) -> tuple[np.ndarray, float]:
        """How far the curve lies beyond a limit at each point, and its cost over all of them."""
        fitted = result.curve.predict(result.solution.theta, points.x)
        beyond = np.max([side * (fitted - limit) for side, limit in limits.items()], axis=0)
        is_met = stuck & (beyond > 0) & (result is not plain)
        return beyond, np.square(points.weigh(fitted - y)[~is_met]).sum()

    with suppress(InputError):  # Too few points may be left.
        found = fit(_without(data, stuck, notes))
        if not (reached := judged(found)[0] > -found.rmse).any() or reached.all():
            return plain
        found = fit(_without(data, reached, notes)) if (reached != stuck).any() else found
        (beyond, after), spare = judged(found), int((~reached).sum()) - found.solution.theta.size
        evidence = IF_NOISY if VISIBLE * step < noise > found.rmse / VISIBLE else IF_SMOOTH
        is_better = judged(plain)[1] - after > (evidence + 1) ** 2 * after / max(spare, 1)
        passes = beyond[stuck].max() > max(evidence * found.rmse, step)  # Rounding hides part of a step.
        if found.converged and spare >= FEWEST_SPARE and is_better and passes:
            return found
    return plain

"""Readings that are stuck at a detector's limit. Each says only that the signal is at least that much.

So they cost nothing where the curve passes beyond them, and count as usual where it falls short.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from gradfit.data.points import Dataset, Points
from gradfit.errors import InputError
from gradfit.result import Result

FEWEST_STUCK, FEWEST_SPARE = 3, 5  # Readings at the limit, and degrees of freedom among the others.
# A curve is cut off at a limit, but creeps up to a plateau or a baseline. The readings within these shares of
# the range tell which: in the first they lie at most CROWDED times as densely as in the second.
NEAREST, NEAR, CROWDED = 0.02, 0.2, 4.0
EVIDENCE = 4.0  # Standard deviations by which the curve must pass the limit, and the fit improve.
EXACT = 1e-6  # Of the range. Smaller residuals are rounding.


def _stuck(y: np.ndarray) -> np.ndarray:
    """1 for readings that may be at an upper limit, and -1 for those at a lower one."""
    sides = np.zeros(y.size)
    for side, limit in (1, y.max()), (-1, y.min()):
        depths = np.abs(y - limit) / np.ptp(y)
        tied, nearest, near = (np.count_nonzero(depths <= depth) for depth in (0, NEAREST, NEAR))
        next_level = np.count_nonzero(depths == depths.min(where=depths > 0, initial=1.0))
        is_cut = nearest - tied <= 2 + CROWDED * (near - tied) * NEAREST / NEAR
        # A floor of 0 is more often the signal itself, as in counts.
        if tied >= max(FEWEST_STUCK, 2 * int(next_level)) and is_cut and (side, limit) != (-1, 0):
            sides[depths == 0] = side
    return sides


def _without(data: Dataset, dropped: np.ndarray, notes: list[str]) -> Dataset:
    x, rows = data.source or (data.points.x, np.arange(dropped.size))
    left_out = Points.joined([data.points.take(dropped), *filter(None, [data.left_out])])
    kept, source = data.points.take(~dropped), (x, rows[~dropped])
    return replace(data, points=kept, left_out=left_out, source=source, notes=(*data.notes, *notes))


@np.errstate(all="ignore")
def allowing_for_saturation(data: Dataset, plain: Result, fit: Callable[[Dataset], Result]) -> Result:
    """`plain` is the `fit` of all the data. It stands unless the curve clearly runs on past a limit."""
    points, y = data.points, data.points.y
    if len(data.responses) > 1 or plain.solution.problem.loss.takes_trials or not (sides := _stuck(y)).any():
        return plain

    def misses(result: Result) -> np.ndarray:
        return result.curve.predict(result.solution.theta, points.x) - y

    notes = [
        f"{np.count_nonzero(sides == side):,} readings are stuck at {y[sides == side][0]:.6g}, as at the "
        f'limit of a saturated detector. They count as "at {word} this much", and so are left out where the '
        "curve passes them."
        for side, word in ((1, "least"), (-1, "most"))
        if side in sides
    ]
    with suppress(InputError):  # Too few points may be left.
        found = fit(_without(data, sides != 0, notes))
        if not (beyond := sides * misses(found) > 0).any():
            return plain
        if (beyond != (sides != 0)).any():
            found = fit(_without(data, beyond, notes))
        errors = misses(found)
        before, after = (np.square(points.weigh(own)).sum() for own in (misses(plain), errors * ~beyond))
        spare = np.count_nonzero(~beyond) - found.solution.theta.size
        # Rounding hides up to half a step of the curve.
        noise = max(found.rmse, EXACT * np.ptp(y), np.diff(np.unique(y)).min() / EVIDENCE)
        is_better = before - after > EVIDENCE**2 * after / max(spare, 1) and plain.rmse > EXACT * np.ptp(y)
        if (
            found.converged
            and spare >= FEWEST_SPARE
            and is_better
            and (sides * errors).max() > EVIDENCE * noise
        ):
            return found
    return plain

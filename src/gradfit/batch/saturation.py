"""The curves of a batch that have saturated readings, refitted as a single fit would refit them."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from gradfit.batch.curves import Curves
from gradfit.batch.output import BatchOutput
from gradfit.errors import InputError
from gradfit.saturation import Readings, has_floor, saturated
from gradfit.solvers.marquardt import CONVERGED
from gradfit.threads import spans

POINTS_AT_A_TIME = 1 << 20
Solve = Callable[[Curves], BatchOutput]


@np.errstate(all="ignore")
def allowing_for_saturation(curves: Curves, solve: Solve) -> BatchOutput:
    """Marks the points that are left out in `curves`."""
    output = solve(curves)
    sides = np.abs(output.stuck_side) if has_floor(output.problem.loss) else output.stuck_side
    if not (suspects := np.flatnonzero((sides > 0) & np.isfinite(output.rss))).size:
        return output
    left_out = np.zeros((curves.size, curves.n), bool)
    for begin, end in spans(suspects.size, max(1, POINTS_AT_A_TIME // curves.n)):
        with suppress(InputError):  # Too few points may be left.
            _refit(curves, suspects[begin:end], solve, output, left_out)
    if not (count := np.count_nonzero(left_out.any(axis=1))):
        return output
    curves.left_out = left_out
    output = solve(curves) if output.problem.shared else output
    output.notes += (
        f"In {count:,} of the curves, readings are stuck at a limit, as in a saturated detector. They count "
        'as "at least this much", so the points are left out where the curve reaches that limit.',
    )
    return output


def _refit(curves: Curves, rows: np.ndarray, solve: Solve, output: BatchOutput, left_out: np.ndarray) -> None:
    """Enters the new fits in `output`, and their points in `left_out`."""
    x, y, sigma = curves.tables(rows)
    weights = np.ones_like(y) / (1.0 if sigma is None else sigma)
    readings = Readings.of(x, np.where(np.isnan(x.sum(axis=1) + weights), np.nan, y), output.problem.loss)
    if readings is None:
        return
    chosen = np.flatnonzero(readings.stuck.any(axis=1))
    rows, outputs, x = rows[chosen], [], x[chosen] if len(x) > 1 else x
    part = curves.take(rows)

    def refit(dropped: np.ndarray) -> tuple[np.ndarray, int]:
        part.left_out = dropped
        outputs.append(found := solve(part))
        fitted = found.fitted(part).at(x, np.arange(rows.size))
        return np.where(found.codes[:, None] == CONVERGED, fitted, np.nan), len(found.problem.curve.free)

    plain = output.fitted(curves).at(x, rows)
    left_out[rows] = saturated(readings.take(chosen), weights[chosen], plain, refit)
    output.adopt(rows, outputs[-1], left_out[rows].any(axis=1))

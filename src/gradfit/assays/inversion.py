"""The x of new readings. An interval holds the x whose prediction band holds the reading (Fieller's way)."""

import math
import warnings
from typing import Any

import numpy as np

from gradfit.assays.standard_curve import StandardCurve, crossing
from gradfit.data.columns import as_array
from gradfit.data.points import new_x
from gradfit.errors import InputError
from gradfit.inference.estimate import Estimate, Interval
from gradfit.inference.fit import Fit
from gradfit.request import reading_for
from gradfit.threads import spans

OK, MISSING, BEYOND_CURVE, SEVERAL = "ok", "missing", "beyond the curve", "several answers"
BELOW, ABOVE = "below the standards", "above the standards"
VALUE_HALVINGS, END_HALVINGS = 30, 12  # Of a cell of the grid. The secant step then doubles the digits.
STEP = 1e-3  # For the curve's slope, as a share of a cell.
ROUNDING = 1e-9  # Of the span of the standards.
READINGS_AT_A_TIME = 1024


class Unknown(Estimate):
    """The x of a reading. `answers` holds every solution, and `value` is NaN unless there is just one."""

    __slots__ = ("answers", "status")

    def __init__(
        self, value: float, stderr: float, interval: Interval, status: str, answers: tuple[float, ...]
    ) -> None:
        super().__init__(value, stderr, interval)
        self.status, self.answers = status, answers

    def __repr__(self) -> str:
        return f"Unknown(value={self.value!r}, stderr={self.stderr!r}, status={self.status!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Unknown, (self.value, self.stderr, self.interval, self.status, self.answers)


def invert(fit: Fit, y: Any, replicates: Any, group: Any, window: Any) -> Any:
    readings, counts = as_fitted(fit, y), as_array(replicates, "replicates").astype(float)
    if readings.ndim > 1 or counts.shape not in ((), readings.shape) or not (counts >= 1).all():
        raise InputError(
            "Give one reading or a row of them, and replicates from 1: one number, or one for each."
        )
    found = unknowns(StandardCurve(fit, group, window), *np.broadcast_arrays(readings.ravel(), counts))
    if doubtful := [own.status for own in found if own.status not in (OK, MISSING)]:
        listed = ", ".join(f"{doubtful.count(status):,} {status}" for status in dict.fromkeys(doubtful))
        warnings.warn(
            f"Not every reading has one x among the standards: {listed}. See `status`.", stacklevel=3
        )
    return found if readings.ndim else found[0]


def as_fitted(fit: Fit, y: Any) -> np.ndarray:
    """Readings in the fit's unit, and through its left side."""
    [readings], shape = new_x(y, ["y"], fit.data.clocks)
    if fit.data.left_side and (left_side := reading_for(f"{fit.data.left_side} = 0")[1].left_side):
        readings = left_side.values({}, readings, None)[0]
    return readings.reshape(shape)


@np.errstate(all="ignore")
def unknowns(curve: StandardCurve, y: np.ndarray, replicates: np.ndarray) -> list[Unknown]:
    parts = (slice(*span) for span in spans(y.size, READINGS_AT_A_TIME))
    return [found for rows in parts for found in _unknowns(curve, y[rows], replicates[rows])]


def solutions(curve: StandardCurve, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each one's reading, its x and the slope there. Those beyond the standards count where no other does."""
    grid, (low, high) = curve.grid, curve.standards[[0, -1]]
    is_over = (values := curve(grid)) >= y[:, None]
    crosses = (is_over[:, 1:] != is_over[:, :-1]) & np.isfinite(np.diff(values))
    inside = (grid[:-1] >= low) & (grid[1:] <= high)
    rows, cells = np.nonzero(crosses & (inside | ~crosses[:, inside].any(axis=1, keepdims=True)))
    rising = is_over[rows, cells + 1]
    x = crossing(lambda x: curve(x) - y[rows], grid[cells + rising], grid[cells + ~rising], VALUE_HALVINGS)
    left, right = ((x + side * STEP * np.diff(grid)[cells]).clip(grid[0], grid[-1]) for side in (-1, 1))
    return rows, x, (curve(right) - curve(left)) / (right - left)


def _unknowns(curve: StandardCurve, y: np.ndarray, replicates: np.ndarray) -> list[Unknown]:
    rows, x, slopes = solutions(curve, y)
    of_curve = curve.uncertainty.covariance.stderr(curve.gradients(x))
    errors = np.sqrt(of_curve**2 + curve.noise_variance(x) / replicates[rows]) / np.abs(slopes)
    ends = [_ends(curve, y, replicates, rows, x, side).tolist() for side in (-1, 1)]
    firsts, (low, high), found = rows.searchsorted(range(y.size + 1)), curve.standards[[0, -1]], []
    low, high = low - ROUNDING * (high - low), high + ROUNDING * (high - low)
    for reading, first, last, interval in zip(y, firsts, firsts[1:], zip(*ends, strict=True), strict=False):
        if len(answers := tuple(x[first:last].tolist())) == 1:
            status = BELOW if answers[0] < low else ABOVE if answers[0] > high else OK
            found.append(Unknown(answers[0], float(errors[first]), interval, status, answers))
        else:
            status = SEVERAL if answers else MISSING if math.isnan(reading) else BEYOND_CURVE
            found.append(Unknown(math.nan, math.inf, interval, status, answers))
    return found


def _ends(
    curve: StandardCurve, y: np.ndarray, replicates: np.ndarray, rows: np.ndarray, x: np.ndarray, side: int
) -> np.ndarray:
    """The ends on one side: past every solution, and every standard that could give the reading."""

    def margin(x: np.ndarray, y: np.ndarray, replicates: np.ndarray) -> np.ndarray:
        (band, noise), missed = curve.reaches(x), y - curve(x)
        below, above = (np.sqrt(band[k] + noise[k] / replicates) for k in (0, 1))
        return np.minimum(below + missed, above - missed)

    grid, (low, high) = curve.grid[::side], curve.standards[[0, -1]]
    holds = margin(grid, y[:, None], replicates[:, None]) >= 0
    counts = holds & (((grid >= low) & (grid <= high)) | ~np.isin(range(y.size), rows)[:, None])
    farthest = np.where(counts, side * grid, -np.inf).max(axis=1)
    np.maximum.at(farthest, rows, side * x)
    excluded = ~holds & (side * grid > farthest[:, None])
    first = excluded.argmax(axis=1)
    inner = side * np.maximum(farthest, side * grid[(first - 1).clip(0)])
    found = crossing(lambda x: margin(x, y, replicates), inner, grid[first], END_HALVINGS)
    return np.where(
        farthest == -np.inf, np.nan, np.where(excluded.any(axis=1), found, curve.domain[int(side > 0)])
    )

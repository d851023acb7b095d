"""Readings that are stuck at a detector's limit. Each says only that the signal is at least that much.

So they cost nothing where the curve reaches the limit, and count as usual where it falls short. The other
readings there are left out too: noise has kept them within range, and they would all pull one way.

Tables have a row for each curve, and NaN for a missing point. Limits have a column of upper ones, then one
of lower ones, and are infinite where there is none.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gradfit.data.points import Dataset, Points
from gradfit.errors import InputError
from gradfit.problem.likelihoods import Likelihood
from gradfit.problem.likelihoods.robust import MAD_OF_NORMAL
from gradfit.result import Result

FEWEST_STUCK = 3  # Readings at the limit. Two will do if no others are equal.
FULL_COUNTER = 63  # Six bits. Lower counts are often equal by chance.
FEWEST_SPARE = 5  # Degrees of freedom among the others.
# A curve is cut off at a limit, but creeps up to a plateau or a baseline. The readings within these shares of
# the range tell which: in the first they lie at most CROWDED times as densely as in the second.
NEAREST, NEAR, CROWDED = 0.02, 0.2, 4.0
# Standard deviations by which the curve must pass the limit, and the fit improve: where noise shows that the
# readings could not be equal by chance, and elsewhere.
IF_NOISY, IF_SMOOTH = 1.0, 4.0
VISIBLE = 2.0  # Noise shows from so many steps of the readings, and from this share of the residuals.
EXACT = 1e-6  # Of the range. Smaller residuals are rounding.
_SIDES = np.array([1.0, -1.0])[:, None, None]


def has_floor(loss: Likelihood) -> bool:
    """Whether there can be a lower limit. A counter has none."""
    return loss.derives_weights or not loss.models_variance


class Readings(NamedTuple):
    y: np.ndarray
    limits: np.ndarray
    step: np.ndarray  # The least difference between two readings.
    noise: np.ndarray

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, x: np.ndarray, y: np.ndarray, loss: Likelihood) -> "Readings | None":
        """None where no reading can be stuck. x has the axes of curves, variables and points."""
        ends = np.fmax.reduce(_SIDES * y, axis=2, keepdims=True)
        depths = (ends - _SIDES * y) / ends.sum(axis=0)
        next_level = depths == depths.min(axis=2, where=depths > 0, initial=1.0, keepdims=True)
        is_limit = (tied := (depths == 0).sum(axis=2)) >= 2 * next_level.sum(axis=2).clip(1)
        is_limit[1] &= has_floor(loss)
        is_limit[0] &= has_floor(loss) | (ends[0, :, 0] >= FULL_COUNTER)
        if loss.takes_trials or not is_limit.any():
            return None
        gaps = np.diff(np.sort(y))
        is_limit &= (tied >= FEWEST_STUCK) | ((gaps == 0).sum(axis=1) == (tied - 1).sum(axis=0))
        step = gaps.min(axis=1, where=gaps > 0, initial=np.inf)
        noise = _noise(x, np.where((depths > 0).all(axis=0), y, np.nan))
        nearest, near = ((depths <= depth).sum(axis=2) - tied for depth in (NEAREST, NEAR))
        is_cut = nearest <= 2 + CROWDED * near * NEAREST / NEAR
        is_cut[1] &= ends[1, :, 0] != 0  # A floor of 0 is more often the signal itself.
        is_limit &= is_cut | (noise > VISIBLE * step)
        return (
            cls(y, _SIDES * np.where(is_limit[..., None], ends, np.inf), step, noise)
            if is_limit.any()
            else None
        )

    @property
    def stuck(self) -> np.ndarray:
        return (self.y == self.limits).any(axis=0)

    def take(self, rows: np.ndarray) -> "Readings":
        return Readings(self.y[rows], self.limits[:, rows], self.step[rows], self.noise[rows])

    def beyond(self, fitted: np.ndarray) -> np.ndarray:
        """How far the curves pass a limit at each point."""
        return np.where(np.isnan(self.y), np.nan, (_SIDES * (fitted - self.limits)).max(axis=0))

    def rmse(self, fitted: np.ndarray, left_out: Any = False) -> np.ndarray:
        kept = ~(np.isnan(self.y) | left_out)
        return np.sqrt(np.square(fitted - self.y).sum(axis=1, where=kept) / kept.sum(axis=1))


def _noise(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """From the median second difference along x."""
    keys = np.broadcast_arrays(y, *x.swapaxes(0, 1)[::-1], np.isnan(y))
    packed = np.take_along_axis(y, np.lexsort(keys), 1)
    bends = np.sort(np.abs(np.diff(packed, 2, append=np.full((len(y), 2), np.nan))))
    return np.nan_to_num(bends[range(len(y)), np.isfinite(bends).sum(axis=1) // 2]) / MAD_OF_NORMAL / 6**0.5


# Fits the curves less the marked points. It gives their values at all points, NaN unless they converged, and
# the number of parameters.
Refit = Callable[[np.ndarray], tuple[np.ndarray, int]]


@np.errstate(all="ignore")
def saturated(readings: Readings, weights: Any, plain: np.ndarray, refit: Refit) -> np.ndarray:
    """The points to leave out, as they were in the last refit. There are none in a curve whose `plain`
    fitted values stand, which they do unless the curve clearly runs on past a limit."""
    (y, _, step, noise), stuck = readings, readings.stuck
    fitted, size = refit(stuck)
    reached = readings.beyond(fitted) > -readings.rmse(fitted, stuck)[:, None]
    spare = (~reached & ~np.isnan(y)).sum(axis=1) - size
    is_open = reached.any(axis=1) & (spare >= FEWEST_SPARE)
    if (reached != stuck)[is_open].any():
        fitted, size = refit(np.where(is_open[:, None], reached, stuck))
    beyond, rmse = readings.beyond(fitted), readings.rmse(fitted, reached)
    before = np.nansum(np.square(weights * (plain - y)), axis=1)
    after = np.nansum(np.square(weights * (fitted - y)), axis=1, where=~(stuck & (beyond > 0)))
    evidence = np.where((VISIBLE * step < noise) & (noise > rmse / VISIBLE), IF_NOISY, IF_SMOOTH)
    is_better = before - after > (evidence + 1) ** 2 * after / spare
    # Rounding hides part of a step.
    passes = beyond.max(axis=1, where=stuck, initial=0.0) > np.maximum(evidence * rmse, step)
    is_inexact = readings.rmse(plain) > EXACT * (np.nanmax(y, axis=1) - np.nanmin(y, axis=1))
    return reached & (is_open & is_better & passes & is_inexact)[:, None]


def _without(data: Dataset, dropped: np.ndarray, notes: list[str]) -> Dataset:
    x, rows = data.source or (data.points.x, np.arange(dropped.size))
    left_out = Points.joined([data.points.take(dropped), *filter(None, [data.left_out])])
    kept, source = data.points.take(~dropped), (x, rows[~dropped])
    return replace(data, points=kept, left_out=left_out, source=source, notes=(*data.notes, *notes))


def allowing_for_saturation(data: Dataset, plain: Result, fit: Callable[[Dataset], Result]) -> Result:
    """For one curve. `plain` is the `fit` of all the data."""
    points, y, results = data.points, data.points.y, [plain]
    readings = Readings.of(points.x[None], y[None], plain.solution.problem.loss)
    if readings is None or len(data.responses) > 1:
        return plain
    notes = [
        f"{np.count_nonzero(y == limit):,} readings are stuck at {limit:.6g}, as in a saturated detector. "
        f'They count as "at {word} this much", so the points are left out where the curve reaches that limit.'
        for word, limit in zip(("least", "most"), readings.limits.ravel(), strict=True)
        if np.isfinite(limit)
    ]

    def fitted(result: Result) -> np.ndarray:
        return result.curve.predict(result.solution.theta, points.x)[None]

    def refit(left_out: np.ndarray) -> tuple[np.ndarray, int]:
        results.append(found := fit(_without(data, left_out[0], notes)))
        return np.where(found.converged, fitted(found), np.nan), found.solution.theta.size

    with suppress(InputError):  # Too few points may be left.
        if saturated(readings, points.weigh(np.ones(y.size)), fitted(plain), refit).any():
            return results[-1]
    return plain

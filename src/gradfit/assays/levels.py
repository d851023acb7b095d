"""Points of note on a standard curve: effective doses, the limits of an assay, and its own standards."""

import math
from numbers import Real
from typing import NamedTuple

import numpy as np

from gradfit.assays.inversion import solutions, unknowns
from gradfit.assays.standard_curve import StandardCurve, crossing
from gradfit.errors import InputError
from gradfit.inference.estimate import Estimate, Interval
from gradfit.inference.uncertainty import Effort, Uncertainty
from gradfit.models.constraints import UNBOUNDED
from gradfit.solvers.profile import Formula

DETECTED, QUANTIFIED = 3.3, 10.0  # Standard deviations of a blank, as in the guideline ICH Q2.
FAR = np.geomspace(10, 1e40, 40)  # Where a plateau is sought, in multiples of the largest x.
LEVEL = 1e-3  # Of the curve's span. A plateau changes by less over a factor of ten in x.
HALVINGS, EDGE = 30, 2  # The second is in cells of the grid.
EXACT = 1e-8  # A narrower interval is that of data without noise, whose profile is rounding.


class Limits(NamedTuple):
    """NaN where the curve never gets so far from the blank."""

    detection: float
    quantification: float


class Standard(NamedTuple):
    x: float
    replicates: int
    y: float  # Their mean.
    found: float  # The x that this mean stands for.
    recovery: float  # In per cent of x.
    cv: float  # The standard deviation of the replicates' own x, in per cent of their mean.


@np.errstate(all="ignore")
def effective_dose(curve: StandardCurve, percent: float) -> Estimate:
    if not (isinstance(percent, Real) and 0 < float(percent) < 100):
        raise InputError(
            f"The level is {percent!r:.40}, but must be a percentage between 0 and 100, such as 10."
        )
    size = np.abs(curve.standards).max()
    ends = np.array([_plateau(curve, -size * FAR), _plateau(curve, size * FAR)])
    span = np.ptp(curve(curve.standards))
    if is_dose := not (abs(np.diff(curve(ends))) > LEVEL * span and np.isfinite(ends[0])):
        ends[0] = _plateau(curve, size / FAR)
    if np.isnan(ends).any():
        raise InputError(
            "An effective dose needs a curve that levels off. For the x of a given y, use invert."
        )
    shares, uncertainty = np.array([1 - percent / 100, percent / 100]), curve.uncertainty

    def dose_at(theta: np.ndarray) -> tuple[float, np.ndarray]:
        """With its gradient. Doses err by factors, so it is their logarithm."""
        moved = curve.at(theta)
        _, x, slopes = solutions(moved, np.array([shares @ moved(ends)]))
        if x.size != 1:
            return math.nan, theta * math.nan
        gradient = (shares @ moved.gradients(ends) - moved.gradients(x)[0]) / slopes
        return (np.log(x.item()), gradient / x) if is_dose else (x.item(), gradient)

    place, gradient = dose_at(curve.theta)
    value, stderr = (
        math.exp(place) if is_dose else place,
        uncertainty.covariance.stderr(gradient[None]).item(),
    )
    if not stderr < math.inf or math.isnan(place):
        return Estimate(value, math.inf, UNBOUNDED)

    def interval() -> Interval:
        found = _ends(uncertainty, dose_at, place, gradient)
        low, high = np.exp(found) if is_dose else found
        # A search that ends near the edge of the grid has met that edge, and no limit of the data.
        return (
            float(low if low > curve.grid[EDGE] else curve.domain[0]),
            float(high if high < curve.grid[-1 - EDGE] else curve.domain[1]),
        )

    return Estimate(value, stderr * value if is_dose else stderr, np.errstate(all="ignore")(interval))


def _ends(uncertainty: Uncertainty, quantity: Formula, value: float, gradient: np.ndarray) -> np.ndarray:
    """By the profile where refits can be afforded, and else to first order."""
    half = uncertainty.half_widths(gradient[None]).item()
    if uncertainty.effort is not Effort.PROFILE or not half > EXACT * max(abs(value), 1):
        return value + np.array([-half, half])

    def end(sign: int) -> float:
        def moved(theta: np.ndarray) -> tuple[float, np.ndarray]:
            there, slopes = quantity(theta)
            return sign * (there - value), sign * slopes

        rise = uncertainty.step_to(gradient, half)[1] ** 2
        return value + sign * uncertainty.valley.distance(moved, sign * gradient, half, rise)

    return np.array([end(-1), end(1)])


def _plateau(curve: StandardCurve, x: np.ndarray) -> float:
    """The last x at which the curve can be computed, if it is level there."""
    x = x[np.isfinite(curve(x))][-2:]
    is_level = x.size == 2 and np.ptp(curve(x)) <= LEVEL * np.ptp(curve(curve.standards))
    return x[-1] if is_level else math.nan


@np.errstate(all="ignore")
def limits(curve: StandardCurve) -> Limits:
    """The blank is at 0, or at the lowest standard where the curve has no value there."""
    if curve.problem.loss.takes_trials:  # A blank that never responds has no noise to go by.
        return Limits(math.nan, math.nan)
    blank = np.array(
        [0.0 if np.isfinite(curve(np.zeros(1))) and curve.standards[0] >= 0 else curve.standards[0]]
    )
    # From the band, which follows uneven noise: a blank is often far quieter than the other standards.
    deviation = np.sqrt(curve.reaches(blank)[1]).mean() / curve.uncertainty.student
    needed, grid = (
        deviation * np.array([DETECTED, QUANTIFIED]),
        np.append(blank, curve.grid[curve.grid > blank]),
    )
    is_clear = np.abs(curve(grid) - curve(blank)) > needed[:, None]
    first = is_clear.argmax(axis=1)
    found = crossing(
        lambda x: needed - np.abs(curve(x) - curve(blank)), grid[first - 1], grid[first], HALVINGS
    )
    return Limits(*np.where(is_clear.any(axis=1), found, np.nan).tolist())


@np.errstate(all="ignore")
def back_calculated(curve: StandardCurve) -> list[Standard]:
    x, places, counts, y = curve.standards, curve.places, curve.counts, curve.points.y
    means = np.bincount(places, y) / counts
    found, own = (np.array([one.value for one in unknowns(curve, v, np.ones(v.size))]) for v in (means, y))
    middle = np.bincount(places, own) / counts
    cv = np.sqrt(np.bincount(places, (own - middle[places]) ** 2) / (counts - 1)) / np.abs(middle)
    columns = x, counts, means, found, *np.where(x == 0, np.nan, 100 * np.array([found / x, cv]))
    return [Standard(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]

"""The area of the data above their background between two x, by the trapezoid rule.

To first order it is a weighted sum of the measurements, through the fitted background too. Its error
follows from those weights and the noise.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from gradfit.data.points import Points, new_x
from gradfit.data.sums import dot
from gradfit.errors import InputError
from gradfit.inference.estimate import Estimate, Interval
from gradfit.inference.fit import Fit
from gradfit.inference.student import student_95
from gradfit.models.functions import compute
from gradfit.models.graph import substitute
from gradfit.noise.correlation import Process, accumulated, neighbours_alike
from gradfit.noise.detection import SUSPECTED
from gradfit.noise.pattern import Noise
from gradfit.noise.series import Series

# A local baseline rests at each end on a tenth as many x as it spans, and on at least three. More would
# lower its noise, but reach into the neighbouring peaks.
BASELINE_SHARE, FEWEST_BASELINE_POINTS = 0.1, 3
FEWEST_FLANK_POINTS = 30  # Among fewer, correlated noise would too often pass for independent.


def net_area(fit: Fit, low: Any, high: Any) -> Estimate:
    if len(fit.data.variables) > 1:
        raise InputError("A net area needs a fit of one variable.")
    fit._refittable()
    # Training points first, since only they have moved the background.
    points = Points.joined([part for part in (fit.train, fit.test, fit.data.left_out) if part is not None])
    levels, level_of, repeats = np.unique(points.x[0], return_inverse=True, return_counts=True)
    low, high = _ends(fit, levels, low, high)
    weights, is_local = _trapezoid(levels, low, high), not _has_background(fit, low, high)
    if is_local:
        weights -= _baseline(levels, weights, low, high)
    weights = (weights / repeats)[level_of]
    value, determined = dot(weights, points.y), True
    if not is_local:
        rows = np.flatnonzero(weights)
        background, jacobian = _background(fit, np.ascontiguousarray(points.x[:, rows]))
        value, gradient = value - dot(weights[rows], background), jacobian @ weights[rows]
        determined = fit.uncertainty.half_widths(gradient[None])[0] < math.inf
        weights[: len(fit.train)] -= _influence(fit, gradient)
    if not (determined and fit.uncertainty.variance < math.inf):
        return Estimate(value, math.inf, (-math.inf, math.inf))

    return _with_errors(fit, value, points, weights, (low, high), is_local)


def _with_errors(
    fit: Fit, value: float, points: Points, weights: np.ndarray, ends: Interval, is_local: bool
) -> Estimate:
    """For a sum of the points with these weights."""
    problem, uncertainty = fit.solution.problem, fit.uncertainty
    series, pattern = uncertainty.examine()
    variances = problem.loss.variance(points.y, problem.scale) / problem.loss.stated_weights(points) ** 2
    # Each distinct x's share of the error, in its own standard deviations.
    levels, level_of = np.unique(points.x[0], return_inverse=True)
    shares = np.sign(np.bincount(level_of, weights)) * np.sqrt(np.bincount(level_of, weights**2 * variances))
    stderr = math.sqrt(uncertainty.variance / series.gain * dot(shares, shares))
    if pattern.shape is None:
        return Estimate(value, stderr, _around(value, uncertainty.student * stderr))
    along = partial(np.interp, levels, series.points.x[0])
    shares /= np.sqrt(along(series.robust.psi_prime)) if series.robust else 1.0
    if pattern.findings.structure and _is_quiet(series, flanks := _flanks(series, *ends)):
        # The structure is then a misfit of the peak's shape, on which the area does not rest. Second
        # differences show the noise without it. Neighbouring ones overlap, which halves their number.
        own = shares**2 * along(np.pad(np.diff(series.residuals, 2) ** 2 / 6, 1, "edge"))
        dof = np.array(max(1.0, dot(shares, shares) ** 2 / dot(shares**2, shares**2) / 2))
        stderr = max(math.sqrt(own.sum()), stderr * uncertainty.absolute)
        low, high = _around(value, float(student_95(dof)) * stderr)
        # But it may have pulled a fitted background off the flanks. The interval reaches that much further.
        misses = series.points.y - series.fitted
        bias = (
            0.0
            if is_local
            else float((ends[1] - ends[0]) * np.mean([misses[rows].mean() for rows in flanks]))
        )
        return Estimate(value, stderr, (low - max(bias, 0.0), high - min(bias, 0.0)))
    noises = [(pattern.shape, pattern.process), *pattern.variants]
    found = np.array([_variance(shares * np.sqrt(along(shape)), process) for shape, process in noises])
    noise = Noise(pattern.findings, found[:1, None], found[1:, None, None], pattern.dof)
    variance, dof = noise.variances(np.ones((1, 1)))
    if pattern.waves is not None:
        variance += np.square(np.apply_along_axis(along, 1, pattern.waves) @ shares).sum()
    return Estimate(value, stderr, _around(value, float(student_95(dof)[0] * np.sqrt(variance[0]))))


def _flanks(series: Series, low: float, high: float) -> list[np.ndarray]:
    """The entries on each side of the stretch, as far out as it is wide."""
    x, width = series.points.x[0], high - low
    sides = (low - width <= x) & (x < low), (high < x) & (x <= high + width)
    return [rows for rows in map(np.flatnonzero, sides) if rows.size > 2]


def _is_quiet(series: Series, flanks: list[np.ndarray]) -> bool:
    """Whether the residuals are independent about a line on each flank."""
    pairs = ((series.points.x[0, rows], series.residuals[rows]) for rows in flanks)
    left = np.concatenate([[], *(own - Polynomial.fit(x, own, 1)(x) for x, own in pairs)])
    return left.size >= FEWEST_FLANK_POINTS and neighbours_alike(left, np.roll(left, 1), 4) < SUSPECTED


def _around(value: float, half: float) -> Interval:
    return value - half, value + half


def _variance(weights: np.ndarray, process: Process) -> float:
    """Of the sum of the process with these weights."""
    own, with_earlier = dot(weights, weights), dot(weights, accumulated(weights, process.rho))
    return process.variance * (own + 2 * process.share * (with_earlier - own))


def _ends(fit: Fit, levels: np.ndarray, *given: Any) -> tuple[float, float]:
    data, (first, last) = fit.data, levels[[0, -1]].tolist()
    numbers = []
    for end, default in zip(given, (first, last), strict=True):
        number = np.array(default) if end is None else new_x(end, data.variables, data.clocks)[0]
        if number.size != 1 or np.isnan(number):
            raise InputError(f"A net area needs two values of x, not {end!r:.40}.")
        numbers.append(number.item())
    low, high = sorted(numbers)
    # A window's round end lies up to a step beyond its last point.
    if levels.size < 2 or low < 2 * first - levels[1] or high > 2 * last - levels[-2]:
        raise InputError(
            f"The net area from {low:g} to {high:g} reaches beyond the fitted data, {first:g} to {last:g}. "
            "Fit a wider range, or give ends within it."
        )
    if np.count_nonzero((low <= levels) & (levels <= high)) < 2:
        raise InputError(f"Fewer than two points lie between {low:g} and {high:g}. Widen the net area.")
    return max(low, first), min(high, last)


def _trapezoid(x: np.ndarray, low: float, high: float) -> np.ndarray:
    """The weights that integrate the line through the points exactly, also where an end lies between two."""
    left, right = x[:-1].clip(low, high) - x[:-1], x[1:].clip(low, high) - x[:-1]
    upper = (right - left) * (left + right) / (2 * np.diff(x))
    return np.append(right - left - upper, 0) + np.append(0, upper)


def _baseline(x: np.ndarray, weights: np.ndarray, low: float, high: float) -> np.ndarray:
    """The weights that integrate the straight line through the means of the points just outside each end."""
    first, last = int(x.searchsorted(low, "right")), int(x.searchsorted(high))
    count = max(FEWEST_BASELINE_POINTS, round(BASELINE_SHARE * (last - first)))
    count = min(count, max(1, x.size // 4))
    starts = max(first - count, 0), min(last, x.size - count)
    left, right = (slice(start, start + count) for start in starts)
    width, here, there = weights.sum(), x[left].mean(), x[right].mean()
    share, found = ((low + high) / 2 - here) / (there - here), np.zeros(x.size)
    found[left] += width * (1 - share) / count
    found[right] += width * share / count
    return found


def _has_background(fit: Fit, low: float, high: float) -> bool:
    """It is whatever is no peak. But a formula may hide a peak, unless this stretch was left out."""
    model, x = fit.curve.model, fit.train.x[0]
    if model.peaks:
        return len(model.components) > len(model.peaks)
    if model.terms and all(part.kind != "formula" for part in model.components):
        return True
    gap = np.empty(0) if fit.data.left_out is None else fit.data.left_out.x[0]
    fitted, left_out = (np.count_nonzero((low < own) & (own < high)) for own in (x, gap))
    return bool(left_out > fitted) or fit.curve.layout.coefficients.size == len(fit.curve.free)


def _background(fit: Fit, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Its values, and a row of its derivatives for each entry of `theta`."""
    curve, theta = fit.curve, fit.solution.theta
    table = curve.jacobian(theta, x)
    if not (peaks := curve.model.peaks):
        return table[-1], table[:-1]
    leaves = curve.named(theta) | {fit.data.variables[0]: x[0]}
    others = (
        substitute(part.node, curve.layout.tied) for part in curve.model.components if part not in peaks
    )
    own = set().union(*(node.parameters for node in others))
    background = curve.predict(theta, x) - sum(compute(peak.node, leaves) for peak in peaks)
    return background, table[:-1] * np.array([name in own for name in curve.free])[:, None]


def _influence(fit: Fit, gradient: np.ndarray) -> np.ndarray:
    """By how much a quantity with this gradient in `theta` follows each training point."""
    problem, theta, root = fit.solution.problem, fit.solution.theta, fit.uncertainty.factor.root
    return problem.reweighted(theta).weigh(gradient @ root @ root.T @ problem.table(theta)[:-1])

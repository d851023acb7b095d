"""The peaks that can be seen in the plot, with no model of their shape or of the background."""

import math
from typing import NamedTuple

import numpy as np

from gradfit.errors import InputError
from gradfit.models.functions import compute
from gradfit.models.language import Doublet
from gradfit.models.parser import parse_formula
from gradfit.search.features import smoothed
from gradfit.search.peaks.curvature import curvatures, keep_strongest
from gradfit.search.peaks.lobes import SURE, Lobe, NoiseLadder, features, standing_lobes, threshold
from gradfit.search.peaks.series import Series

FEWEST_POINTS = 5  # A peak and its two feet.
FINEST = 1e-6  # Of the range of y: what the sums behind the transform keep.
CROWDED_NOISE = 0.01  # Of the range of y. Narrow, crowded lines spoil even the finest measure of the noise.
CLEAR_SKEW = 0.4  # Below it, both signs are tried.
WEAKEST_OPPOSITE = 0.1  # Of the tallest peak. Smaller dips among peaks are undershoot or background.
WIDEST_OPPOSITE = 4.0  # Of the widest peak. Wider dips among peaks are the background between them.
CLEARANCE = 1.5  # In widths from an apex: where the baseline begins.
BEYOND = 0.5  # Of its bend: how far a dip goes below the baseline. A Gaussian goes 1.6 times its bend.
STEEP = 8.0  # In median second differences. Interpolation moves no point of mere noise so far.
GAP = 10  # In spacings of x. So long a step is a gap in the data, and no jitter.
JITTER = 0.01, 8  # Spacings that change by more than this share are evened out, over this many to each side.
# A Gaussian's height over its bend, and its width over the lag, where its score is greatest.
BUMP_HEIGHT, BUMP_WIDTH = 0.8, 0.6


class Site(NamedTuple):
    height: float  # Negative for a dip. It is the bend, and so less than the height above the background.
    center: float
    fwhm: float
    score: float = math.inf  # In standard deviations of the noise.

    @classmethod
    def of(cls, peak: np.ndarray) -> "Site":
        return cls(*peak[:3].tolist())


def readings(
    series: Series, signs: list[int], residuals: np.ndarray | None = None, as_crowded: bool = False
) -> list[list[Site]]:
    """The ways to read the series, the likeliest first. The valleys between peaks look like dips, so there
    may be two. Each has its sites from left to right.

    The residuals of a fit show the noise better than the series does. `as_crowded` takes all that is smooth
    for peaks of one sign, and none of it for noise.
    """
    points = series.points
    if len(points) < FEWEST_POINTS or not (span := float(points.y.max() - points.y.min())):
        return [[]]
    x, y, variances, quiet = _evenly_spaced(points.x[0], points.y, series.variances, residuals)
    unit = span / math.sqrt(variances.max())
    least = max(math.sqrt(series.least_variance), FINEST * unit)
    ladder = NoiseLadder.of(y if residuals is None else quiet, variances, least)
    if as_crowded:
        ladder = ladder._replace(ceiling=min(ladder.noise, CROWDED_NOISE * unit), power=0.0)
    lobes = standing_lobes(y, variances, ladder, None if residuals is None else quiet)
    # Among crowded peaks, the valleys bend as much, and only the baseline tells.
    skew = _skew(lobes, span) + CLEAR_SKEW / 2 * _side_of_baseline(y, span)
    found = {sign: features((lobe for lobe in lobes if lobe.size * sign > 0), y) for sign in signs}
    ways = []
    for sign in sorted(signs, key=lambda sign: -sign * skew)[: 1 if abs(skew) > CLEAR_SKEW else 2]:
        way = _with_opposites(found[sign], [] if as_crowded else found.get(-sign, []), y)
        ways.append(tuple(sorted(way, key=lambda lobe: lobe.apex)))
    return [[site for lobe in way if (site := _site(lobe, x))] for way in dict.fromkeys(ways)]


def _evenly_spaced(x: np.ndarray, *columns: np.ndarray | None) -> list[np.ndarray]:
    """x and the columns on a grid that keeps the density of the points, but not their jitter."""
    gaps, present = x[1:] - x[:-1], [x if column is None else column for column in columns]
    if (np.abs(gaps[1:] - gaps[:-1]) < JITTER[0] * gaps[1:]).all() or gaps.max() > GAP * np.median(gaps):
        return [x, *present]
    grid = np.append(0, smoothed(gaps, JITTER[1]).cumsum())
    grid = x[0] + grid * ((x[-1] - x[0]) / grid[-1])
    evened = [np.interp(grid, x, column) for column in present]
    # Interpolation colours the noise, so it is worth while only where jitter on steep flanks exceeds that.
    noise = np.median(np.abs(np.diff(present[0], 2)))
    return [grid, *evened] if np.abs(evened[0] - present[0]).max() > STEEP * noise else [x, *present]


def _skew(lobes: list[Lobe], span: float) -> float:
    """From 1 for lone peaks to -1 for lone dips. Peaks bend more than the valleys between them, and
    more sharply than the background."""
    cubes = [(lobe.size / span / math.sqrt(lobe.lag)) ** 3 for lobe in lobes if lobe.is_compact]
    return sum(cubes) / (sum(map(abs, cubes)) or 1.0)


def _side_of_baseline(y: np.ndarray, span: float) -> float:
    """From 1, where y lies above its baseline, to -1. The baseline joins the ends if those are level, and is
    otherwise where y lingers."""
    above_ends, tilt = y - y[0] - (y[-1] - y[0]) / (y.size - 1) * np.arange(y.size), abs(y[-1] - y[0]) / span
    lingering = (y.max() + y.min() - 2 * y.sum() / y.size) / span
    return (1 - tilt) * above_ends.sum() / (np.abs(above_ends).sum() or 1.0) + tilt * lingering


def _with_opposites(main: list[Lobe], opposite: list[Lobe], y: np.ndarray) -> list[Lobe]:
    """The main features, and those of the other sign that pass the baseline, as no valley or foot does."""
    if not main:
        return opposite
    least, sure = WEAKEST_OPPOSITE * max(abs(lobe.size) for lobe in main), SURE * threshold(y.size)
    widest = WIDEST_OPPOSITE * max(lobe.fwhm for lobe in main)
    opposite = [
        lobe for lobe in opposite if abs(lobe.size) > least and lobe.score > sure and lobe.fwhm < widest
    ]
    if not (opposite := [lobe for lobe in opposite if lobe.is_compact and lobe.has_own_feet(y.size)]):
        return main
    is_baseline = np.ones(y.size, bool)
    for lobe in (lobe for lobe in main + opposite if lobe.is_compact):
        reach = CLEARANCE * lobe.fwhm
        is_baseline[max(int(lobe.apex - reach), 0) : int(lobe.apex + reach) + 1] = False
    rows = np.flatnonzero(is_baseline)

    def passes_baseline(lobe: Lobe) -> bool:
        after = int(rows.searchsorted(lobe.apex))
        sides = y[rows[max(after - 3, 0) : after]].tolist(), y[rows[after : after + 3]].tolist()
        return all(own and (y[int(lobe.apex)] - sum(own) / len(own)) / lobe.size > BEYOND for own in sides)

    kept = [lobe for lobe in opposite if passes_baseline(lobe)]

    def may_be_a_foot(lobe: Lobe) -> bool:
        return any(abs(lobe.apex - other.apex) < 2 * CLEARANCE * (lobe.fwhm + other.fwhm) for other in kept)

    return [lobe for lobe in main if not may_be_a_foot(lobe) or passes_baseline(lobe)] + kept


def _site(lobe: Lobe, x: np.ndarray) -> Site | None:
    """None for the bend where the points jump across a gap."""
    apex, half = int(lobe.apex), math.ceil((fwhm := lobe.fwhm) / 2)
    left, right = max(apex - half, 0), min(apex + half, x.size - 1)
    spacing = (x.item(right) - x.item(left)) / (right - left)
    if spacing > GAP / 2 * min(x.item(left + 1) - x.item(left), x.item(right) - x.item(right - 1)):
        return None
    return Site(lobe.size, x.item(apex), fwhm * spacing, lobe.score)


def without_partners(sites: list[Site], doublet: Doublet) -> list[Site]:
    """The sites, less those that are the weaker line of another."""
    centers = np.array([site.center for site in sites])
    with np.errstate(all="ignore"):
        places = compute(parse_formula(doublet.place, ()), {"center": centers}) + np.zeros(centers.size)
    for center in centers[~np.isfinite(places)]:
        raise InputError(f"{doublet.place} gives no partner for a peak at {center:g}. Check its unit.")
    leaders, order = dict[Site, float](), -1 if (places < centers).any() else 1
    for site, place in zip(sites[::order], places[::order].tolist(), strict=True):
        partnered = (other for other, at in leaders.items() if abs(site.center - at) < site.fwhm / 2)
        # A site that is twice as strong as a partner would be holds another leader too.
        if not any(site.height / other.height < 2 * doublet.ratio for other in partnered):
            leaders[site] = place
    return sorted(leaders, key=lambda site: site.center)


def strongest_bumps(
    x: np.ndarray, residuals: np.ndarray, variances: np.ndarray, sign: int, count: int, least_score: float
) -> list[Site]:
    """Where a peak of this sign, or for 0 of either, would take most from the residuals."""
    scores, sizes, lags = best = np.zeros((3, x.size))
    for lag, bends, own_scores in curvatures(residuals, variances):
        keep_strongest.run(bends, own_scores, lag, sign, best)
    sites = list[Site]()
    while len(sites) < count and scores[apex := int(scores.argmax())] > least_score:
        left, right = max(apex - int(lags[apex]), 0), min(apex + int(lags[apex]), x.size - 1)
        fwhm = max(BUMP_WIDTH * lags[apex], 1.5) * (x[right] - x[left]) / (right - left)
        sites.append(Site(BUMP_HEIGHT * sizes[apex], x[apex], fwhm, scores[apex]))
        scores[left : right + 1] = 0
    return sites

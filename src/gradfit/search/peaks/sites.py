"""Where in the residuals a peak may be hiding, and how wide it is."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gradfit.data.points import Points
from gradfit.search.peaks.noise import robust_power, slow_variance, white_variance

MOST_CANDIDATES = 6000
RIPPLE = 0.08


class Site(NamedTuple):
    height: float
    center: float
    fwhm: float
    rows: int  # Its width in points.


class _Boxes(NamedTuple):
    """Boxes of every size and place, smallest first, each with a flank of its own width on either side."""

    radius: np.ndarray
    middle: np.ndarray
    edges: np.ndarray  # Four rows, from the left flank's start to the right flank's end.


@lru_cache(maxsize=8)
def _boxes(n: int) -> _Boxes:
    radii = np.unique(np.geomspace(1, max(1, n / 3), max(2, int(2.5 * np.log(n)))).round().astype(int))
    middles = [np.arange(0, n, max(1, radius // 3)) for radius in radii]
    middle, radius = np.concatenate(middles), np.repeat(radii, [len(m) for m in middles])
    reaches = np.array([-3 * radius - 1, -radius, radius + 1, 3 * radius + 2])
    return _Boxes(radius, middle, (middle + reaches).clip(0, n))


def _levels(
    x: np.ndarray, residuals: np.ndarray, variances: np.ndarray, flanks: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each box's mean, and the same in standard deviations. With `flanks`, it is measured from the line
    through its flanks, so that a wrong background does not matter."""
    edges, weights = _boxes(x.size).edges, variances.min() / variances

    def sums(values: np.ndarray) -> np.ndarray:
        return np.diff(np.concatenate([[0.0], np.cumsum(values)])[edges], axis=0)

    with np.errstate(all="ignore"):
        masses = sums(weights)
        (left, level, right), spreads = sums(residuals * weights) / masses, variances.min() / masses
        spread = spreads[1]
        if flanks:
            before, here, after = sums((x - x[0]) * weights) / masses
            share = np.nan_to_num((here - before) / (after - before), nan=0.5).clip(0, 1)
            level = level - (1 - share) * left - share * right
            spread = spread + (1 - share) ** 2 * spreads[0] + share**2 * spreads[2]
        return level, np.nan_to_num(level / np.sqrt(spread), posinf=0, neginf=0)


def _site(x: np.ndarray, box: int, level: float) -> Site:
    boxes = _boxes(x.size)
    low, high = boxes.edges[1:3, box].tolist()
    width = (x[high - 1] - x[low]) * (high - low) / max(high - low - 1, 1)
    return Site(1.3 * level, x[boxes.middle[box]], 0.85 * width, high - low)


def strongest_sites(
    x: np.ndarray,
    residuals: np.ndarray,
    variances: np.ndarray,
    sign: int,
    count: int,
    flanks: bool,
    least: float,
) -> list[Site]:
    """The strongest bumps of this sign, or for 0 of either, that do not overlap, down to `least`
    standard deviations."""
    (level, strength), (_, low, high, _) = _levels(x, residuals, variances, flanks), _boxes(x.size).edges
    strength = sign * strength if sign else np.abs(strength)
    left, sites = np.flatnonzero(strength > least), list[Site]()
    while left.size and len(sites) < count:
        best = int(left[np.argmax(strength[left])])
        sites.append(_site(x, best, level[best]))
        left = left[(low[left] >= high[best]) | (high[left] <= low[best])]
    return sites


def clear_sites(
    points: Points, residuals: np.ndarray, sign: int, errors: np.ndarray | float = 0.0
) -> list[Site]:
    """Every bump that stands well out of the noise, the strongest first. `errors` add to its variance."""
    n, weighted = len(points), points.weigh(residuals)
    white = max(
        white_variance(weighted),
        1e-8 * points.weigh(points.y - points.y.mean()).var(),
        1e-26 * points.power / n,
        1e-300,
    )
    units = np.ones(n) if points.weights is None else points.weights**-2
    radius, middle, _ = _boxes(n)
    level, strength = _levels(points.x[0], residuals, (white + errors) * units, True)
    # Correlated noise is stronger in wide boxes. Most boxes of each size show by how much.
    most = max(1.0, slow_variance(weighted) / white)
    for own in np.split(strength, np.flatnonzero(np.diff(radius)) + 1) if most > 1 else ():
        own /= math.sqrt(min(max(robust_power(own), 1.0), most))
    strength *= sign

    crests = np.flatnonzero(strength > math.sqrt(2 * math.log(n) + 12))
    for shift in (-3, -2, -1, 1, 2, 3):  # Boxes of one size lie a third of their radius apart.
        crests = crests[strength[crests] >= strength[(crests + shift).clip(0, strength.size - 1)]]
    crests = crests[np.argsort(-strength[crests], kind="stable")[:MOST_CANDIDATES]]
    # A bump shows in boxes of many sizes, and counts in the size where it is strongest.
    size, place = (values[crests].astype(np.float32) for values in (radius, middle))
    distance = np.abs(place - place[:, None])
    alike = (size < 2.4 * size[:, None]) & (size[:, None] < 2.4 * size)
    best = ~np.tril(alike & (distance <= 1.3 * size[:, None]), -1).any(axis=1)
    # A wide bump may be no more than the sum of the narrow ones in it, unless those are mere ripples on it.
    crests, size, distance = crests[best], size[best], distance[best][:, best]
    inside = (distance <= size[:, None]) & (size < size[:, None])
    height = np.abs(level[crests])
    hollow = (inside & (height > RIPPLE * height[:, None])).any(axis=1)
    best = ~hollow & ~inside[~hollow].any(axis=0)
    return [_site(points.x[0], box, level[box]) for box in crests[best].tolist()]

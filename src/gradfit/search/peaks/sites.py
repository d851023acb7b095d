"""Where in the residuals a peak may be hiding, and how wide it is."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np


class Site(NamedTuple):
    height: float
    center: float
    fwhm: float
    strength: float  # In standard deviations.
    rows: int  # Its width in points.


@lru_cache(maxsize=16)
def _boxes(n: int) -> np.ndarray:
    """Boxes of every size and place, as five rows: the far edges of two flanks, the box's own, its middle."""
    radii = np.unique(np.geomspace(1, max(1, n / 3), max(2, int(2.5 * np.log(n)))).round().astype(int))
    middles = [np.arange(0, n, max(1, radius // 3)) for radius in radii]
    middle, radius = np.concatenate(middles), np.repeat(radii, [len(m) for m in middles])
    return np.array(
        [middle - 3 * radius - 1, middle + 3 * radius + 2, middle - radius, middle + radius + 1, middle]
    ).clip(0, n)


def find_sites(
    x: np.ndarray,
    residuals: np.ndarray,
    variances: np.ndarray,
    sign: int,
    count: int,
    least: float = 0.0,
    flanks: bool = True,
) -> list[Site]:
    """The strongest bumps of this sign that do not overlap. With `flanks`, a bump is measured against its
    surroundings, so that a wrong background does not matter."""
    outer_low, outer_high, low, high, middle = _boxes(x.size)
    weights = 1 / variances
    sums, masses = (
        np.concatenate([[0.0], np.cumsum(values)]) for values in (sign * residuals * weights, weights)
    )
    with np.errstate(all="ignore"):
        spread = 1 / (masses[high] - masses[low])
        level = (sums[high] - sums[low]) * spread
        if flanks:
            left, right = 1 / (masses[low] - masses[outer_low]), 1 / (masses[outer_high] - masses[high])
            level -= ((sums[low] - sums[outer_low]) * left + (sums[outer_high] - sums[high]) * right) / 2
            spread += (left + right) / 4
        strength = level / np.sqrt(spread)
    open_boxes, sites = np.flatnonzero((strength > least) & (strength < np.inf)), []
    while open_boxes.size and len(sites) < count:
        best = open_boxes[np.argmax(strength[open_boxes])]
        rows = int(high[best] - low[best])
        width = (x[high[best] - 1] - x[low[best]]) * rows / max(rows - 1, 1)
        sites.append(Site(sign * 1.3 * level[best], x[middle[best]], 0.85 * width, strength[best], rows))
        open_boxes = open_boxes[(low[open_boxes] >= high[best]) | (high[open_boxes] <= low[best])]
    return sites

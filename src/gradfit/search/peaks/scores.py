"""How fits with different shapes, backgrounds and counts compare."""

import math
from collections.abc import Sequence

import numpy as np

from gradfit.models.shapes import SHAPES
from gradfit.search.features import memory
from gradfit.search.peaks.spectrum import PeakFit
from gradfit.search.peaks.steps import peak_price
from gradfit.search.peaks.table import CENTER, EXTRAS, FWHM

# However smooth its misfit is, a fit has this many independent points for each parameter, and besides.
POINTS_PER_PARAMETER, POINTS_BESIDES = 4, 10
AKAIKE = 2.0  # The price of a shape's parameter where no shape is exact, and so the closest is wanted.
INTEGRATED = 3.0  # In widths from its apex: how far a peak is integrated by hand.
ISOLATED = 5.0  # In summed widths. A closer neighbour's wing would lift the baseline.
FEWEST_INTEGRATED = 15  # Points. Fewer give no better area than the fit does.
AREA_WEIGHT = 15.0  # Areas are what users take away: 5 % in them counts like 45 % in the residuals.


def scores(fits: Sequence[PeakFit]) -> np.ndarray:
    """BIC, with a peak's price for each peak. A smooth misfit counts as few independent points."""
    closest = min(fits, key=lambda fit: fit.cost)
    left, n = closest.residuals, len(closest.spectrum.points)
    floor = 2 * n * closest.spectrum.series.least_variance * left.are_nil + 1e-300
    misfits = np.log(np.maximum([fit.cost for fit in fits], floor))
    independent, per_extra = float(n), math.log(n)
    if not left.are_white:
        fewest = POINTS_PER_PARAMETER * left.fitted + POINTS_BESIDES
        independent, per_extra = min(n, max(n / memory(min(max(left.likeness, 0), 0.999)), fewest)), AKAIKE
        # Long wings can patch a wrong shape at little cost in residuals, and at much in area.
        misfits += AREA_WEIGHT * _area_errors(fits, closest)
    sizes = np.array([(len(fit), fit.peaks[:, EXTRAS:].size, _background_size(fit)) for fit in fits])
    return independent * misfits + sizes @ (peak_price(n), per_extra, math.log(independent))


def best_of(fits: Sequence[PeakFit]) -> PeakFit:
    return fits[int(scores(fits).argmin())] if len(fits) > 1 else fits[0]


def _background_size(fit: PeakFit) -> int:
    """Under peaks, a spline or a step counts double: it can rise with them and take from their areas."""
    is_supple = any(term.kind in ("spline", "step") for term in fit.spectrum.background)
    return fit.base.size * (2 if is_supple and len(fit) else 1)


def _area_errors(fits: Sequence[PeakFit], closest: PeakFit) -> np.ndarray:
    """By what share each fit's isolated peaks differ from plain integration over a local baseline."""
    errors, total = np.zeros(len(fits)), 0.0
    for low, high, integral in _integrals(closest):
        # Noise and background spoil a small integral, but the largest may not decide for all.
        total += (weight := math.sqrt(abs(integral)))
        for k, fit in enumerate(fits):
            area = fit.areas[(low < fit.peaks[:, CENTER]) & (fit.peaks[:, CENTER] < high)].sum()
            errors[k] += weight * min(abs(area / integral - 1), 1) if integral else 0.0
    return errors / (total or 1.0)


def _integrals(fit: PeakFit) -> list[tuple[float, float, float]]:
    """For each peak that has a baseline on both sides, the ends of its stretch and the area above them."""
    x, y, (centers, widths) = fit.spectrum.x, fit.spectrum.points.y, fit.peaks[:, [CENTER, FWHM]].T
    if SHAPES[fit.spectrum.shape].is_specialised or fit.spectrum.doublet:
        return []
    lows, highs, found = centers - INTEGRATED * widths, centers + INTEGRATED * widths, []
    is_alone = (np.abs(centers - centers[:, None]) < ISOLATED * (widths + widths[:, None])).sum(axis=1) == 1
    for first, last in np.searchsorted(x, np.array([lows, highs]).T[is_alone]).tolist():
        if 0 < first <= last - FEWEST_INTEGRATED and last < x.size - 1:
            flank, rows = (last - first) // (4 * round(INTEGRATED)), slice(first, last + 1)
            level = sum(y[max(end - flank, 0) : end + flank + 1].mean() for end in (first, last)) / 2
            found.append((x[first], x[last], float(np.trapezoid(y[rows] - level, x[rows]))))
    return found

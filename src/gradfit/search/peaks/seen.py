"""A fit with a peak at each site that can be seen."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gradfit.models.shapes import SHAPES
from gradfit.search.peaks import backgrounds
from gradfit.search.peaks.forms import Choices
from gradfit.search.peaks.scores import best_of, scores
from gradfit.search.peaks.series import Series, binned
from gradfit.search.peaks.sites import Site, readings, without_partners
from gradfit.search.peaks.spectrum import ROUGH, STRETCH, PeakFit
from gradfit.search.peaks.steps import MOST_AT_ONCE

MOST_PEAKS = 400  # With their extras and a spline, they stay within the limit on parameters.
MOST_LOOKS = 3  # Each shows weaker peaks than the one before. Few need more than two.
UNEXPLAINED = 0.3  # Of the range of y. Residuals that span less cannot be a crowd of peaks.
# The share of the cost that a crowd may leave. Smoothed noise still passes for peaks in 1 series of 20.
CROWD_MISFIT = 0.04
# Noise never reaches this many times further to one side, so then the crowd may leave this share.
ONE_SIDED, ONE_SIDED_MISFIT = 2.2, 0.25


def sites_in(
    series: Series, choices: Choices, residuals: np.ndarray | None = None, as_crowded: bool = False
) -> list[list[Site]]:
    """The `readings` of the series, for the user's kind of line."""
    if SHAPES[choices.shapes[0]].is_specialised:  # Such a line has a lobe of the other sign, which is no dip.
        spectrum = choices.spectrum(series, choices.shapes[0], (), np.empty((0, 3)))
        series = series._replace(points=replace(series.points, y=spectrum.as_peaks(series.points.y)))
        residuals = None if residuals is None else spectrum.as_peaks(residuals)
        ways = [readings(series, [sign], residuals, as_crowded)[0] for sign in choices.signs]
        ways = [[spectrum.sized(site) for site in way] for way in ways]
    else:
        ways = readings(series, choices.signs, residuals, as_crowded)
    if choices.backgrounds and backgrounds.knots(choices.backgrounds[0]):
        ways = [_without_humps(way, float(np.ptp(series.points.x))) for way in ways]
    return [without_partners(way, choices.doublet) for way in ways] if choices.doublet else ways


def _without_humps(sites: list[Site], span: float) -> list[Site]:
    """A user who asks for a spline leaves to it what is slow beside the lines."""
    widest = max(STRETCH * min((site.fwhm for site in sites), default=0), span / backgrounds.FEWEST_KNOTS)
    return [site for site in sites if site.fwhm < widest]


def fit_at(sites: Sequence[Site], series: Series, choices: Choices) -> PeakFit:
    table, background = np.array(sites).reshape(-1, len(Site._fields)), backgrounds.LINE
    if choices.backgrounds:
        background = choices.backgrounds[0]
    elif len(sites) > MOST_AT_ONCE:
        background = backgrounds.suiting(series.points, np.array([site.fwhm for site in sites]))[-1]
    spectrum = choices.spectrum(series, choices.shapes[0], background, table)
    most = max(min(spectrum.room, MOST_PEAKS // (2 if choices.doublet else 1)), 0)
    if len(sites) > most:
        sites = sorted(sorted(sites, key=lambda site: -site.score)[:most], key=lambda site: site.center)
    sets = spectrum.starts(sites)
    return spectrum.fit(sets, spectrum.base_under(lambda: series.points.y - spectrum.drawn(sets[0])), sites)


def _best_reading(fits: list[PeakFit], choices: Choices) -> PeakFit:
    """On a background that bends, or the valleys could win by standing in for it."""
    if len(fits) == 1 or choices.backgrounds == [()]:
        return best_of(fits)
    bent = [
        fit if backgrounds.knots(fit.form[1]) else choices.converted(fit, fit.form[0], backgrounds.CUBIC)
        for fit in fits
    ]
    return fits[int(scores(bent).argmin())]


def first_look(series: Series, choices: Choices) -> PeakFit:
    ways, x = sites_in(series, choices), series.points.x[0]
    _, centers, widths, _ = np.array([site for way in ways for site in way]).reshape(-1, len(Site._fields)).T
    rows = x.searchsorted(centers + widths / 2) - x.searchsorted(centers - widths / 2)
    series = binned(series, rows.min()) if rows.size else series
    return _best_reading([fit_at(way, series, choices) for way in ways], choices)


def _crowd(fit: PeakFit, choices: Choices) -> PeakFit | None:
    """Peaks that leave no baseline look like smoothed noise, but lines of one width fit them closely."""
    series, left = fit.spectrum.series, fit.residuals.values
    if fit.residuals.are_white or np.ptp(left) < UNEXPLAINED * np.ptp(series.points.y):
        return None
    if len((ways := sites_in(series, choices, as_crowded=True))[0]) <= len(fit):
        return None
    crowd = best_of([fit_at(way, series, choices) for way in ways])
    shape = crowd.form[0] if SHAPES[crowd.form[0]].is_specialised else "pseudo_voigt"
    constraints = replace(choices.constraints, share=("fwhm", "fraction"))
    alike = replace(crowd.spectrum, shape=shape, background=backgrounds.LINE, constraints=constraints)
    is_one_sided = max(left.max(), -left.min()) > ONE_SIDED * min(left.max(), -left.min())
    most = _closest(fit, choices).cost * (ONE_SIDED_MISFIT if is_one_sided else CROWD_MISFIT)
    return crowd if alike.fit(alike.starts(crowd.peaks), np.zeros(2), (), ROUGH).cost < most else None


def _closest(fit: PeakFit, choices: Choices) -> PeakFit:
    """In a supple form, whatever the user's own, so that little but noise is left."""
    if len(fit) > MOST_AT_ONCE or (SHAPES[fit.form[0]].is_specialised and len(fit)):
        return fit
    return choices.supplest(fit, "split_pseudo_voigt")


def closer_look(fit: PeakFit, choices: Choices) -> PeakFit:
    """With the sites that show once a fit has told how small the noise is."""
    fit = _crowd(fit, choices) or fit
    series, sign = fit.spectrum.series, choices.sign_of(fit)

    def count(sites: Sequence[Site]) -> int:
        return sum(site.height * sign > 0 for site in sites)

    for _ in range(MOST_LOOKS):
        if fit.residuals.are_noise or not len(fit):
            break
        ways = sites_in(series, choices, _closest(fit, choices).residuals.values)
        if max(map(count, ways), default=0) <= count(fit.sites):
            break
        if (better := _best_reading([fit, *(fit_at(way, series, choices) for way in ways)], choices)) is fit:
            break
        fit = better
    return fit

"""The count: the peaks that can be seen, unless hidden ones explain all that those leave."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import product

import numpy as np

from gradfit.models.shapes import SHAPES
from gradfit.search.peaks import backgrounds, steps
from gradfit.search.peaks.forms import COMMON_SHAPES, Choices
from gradfit.search.peaks.lobes import SURE, WIDEST, threshold
from gradfit.search.peaks.scores import best_of, scores
from gradfit.search.peaks.seen import closer_look, first_look, fit_at, sites_in
from gradfit.search.peaks.series import Series
from gradfit.search.peaks.sites import WEAKEST_OPPOSITE, Site
from gradfit.search.peaks.spectrum import STRETCH, PeakFit
from gradfit.search.peaks.table import CENTER, FWHM, HEIGHT, overshadowed, unresolved

# Hidden peaks may have these shapes. A lopsided or flat one fits too much to be evidence of anything.
PLAIN_SHAPES = ("gaussian", "lorentzian", "pseudo_voigt", "voigt", "pearson7")
FIRST_TRIED = PLAIN_SHAPES[:3]
# What two plain peaks may really be. If the first two come nowhere near, the others will not.
SUPPLE_SHAPES = ("split_pseudo_voigt", "super_gaussian", "emg", "skew_normal", "pseudo_voigt")
UNDER_HIDDEN = (*backgrounds.STIFF, *backgrounds.SHIRLEY)  # Any other could stand in for them.
HIDDEN_SHARE = 0.5  # Of the sites. One more than that may hide among them, and two more elsewhere.
FEW = 4  # So few peaks may be a peak and a dip that overlap, which the eye reads wrongly.
# The factor in the cost by which hidden peaks must beat those that were seen:
CLEAR = 2.0  # where some are weak and the noise is correlated, and so could be misfit;
DECISIVE = 10.0  # where two look like one, or a dip has turned up among peaks.


def open_count(series: Series, choices: Choices) -> PeakFit:
    first, with_hidden = first_look(series, choices), cache(partial(_with_hidden, choices=choices))
    if choices.backgrounds and len(choices.shapes) == len(choices.backgrounds) == 1:
        # With one form only, hidden peaks are quicker to find by the likelihood than by looking again.
        found = with_hidden(first, choices.sign_of(first), first)
        if found and found.residuals.are_white:
            return found
    first = closer_look(first, choices)
    fit = _counted(first, choices, with_hidden)
    if fit.residuals.are_noise and (fit.residuals.are_white or not (fit.sites or len(fit) == len(first))):
        return fit
    if choices.backgrounds and not SHAPES[fit.form[0]].is_specialised and len(fit) <= steps.MOST_AT_ONCE:
        # The count is the data's own, also where the user's form is too far off to show it.
        has_spline = backgrounds.knots(choices.backgrounds[0])
        free = choices._replace(shapes=COMMON_SHAPES, backgrounds=choices.backgrounds if has_spline else None)
        if len(other := _counted(first, free, partial(_with_hidden, choices=free))) != len(fit):
            sites = sorted(map(Site.of, other.peaks), key=lambda site: site.center)
            fit = choices.chosen(fit_at(sites, first.spectrum.series, choices))
    # Where no form is exact, the best one depends on the weights.
    final = _as_finally_weighted(fit, choices) if fit.sites else fit
    return fit if final is fit else choices.chosen(final)


def _counted(first: PeakFit, choices: Choices, with_hidden: Callable[..., PeakFit | None]) -> PeakFit:
    seen = choices.chosen(first)
    found = (with_hidden(start, sign, seen) for start, sign in _starts(first, seen, choices))
    return next(filter(None, found), seen)


def stated_count(series: Series, choices: Choices, count: int, seed: int) -> PeakFit:
    first = first_look(series, choices)
    fit = first if len(first) >= count else closer_look(first, choices)
    sign, fit = choices.sign_of(fit), _as_finally_weighted(fit, choices)
    fit = steps.completed(fit, sign) if len(fit) > steps.MOST_AT_ONCE else fit
    fit = steps.counted(fit, sign, count, seed)
    is_settled = fit.residuals.are_noise or (count == len(first) == 1 and not fit.faulty.any())
    if choices.signs[1:] and count <= FEW and not is_settled:
        mixed = steps.counted(fit.refitted(fit.peaks[:0]), 0, count, seed)
        fit = mixed if mixed.cost * (1 if mixed.residuals.are_noise else DECISIVE) < fit.cost else fit
    return choices.chosen(fit)


def _as_finally_weighted(fit: PeakFit, choices: Choices) -> PeakFit:
    series = fit.spectrum.series
    return choices.converted(fit, *fit.form, series.unweighted()) if series.is_reweighted else fit


def _plain(choices: Choices) -> Choices:
    return choices._replace(shapes=[s for s in choices.shapes if s in PLAIN_SHAPES] or choices.shapes)


def _starts(first: PeakFit, seen: PeakFit, choices: Choices) -> Iterator[tuple[PeakFit, int]]:
    """Fits to add peaks to, each with the sign of those peaks, or 0 for either."""
    sign, is_exact = choices.sign_of(seen), seen.residuals.are_noise
    if len(seen) > steps.MOST_AT_ONCE:
        yield seen, sign
        return
    if not is_exact and not (is_main := first.peaks[:, HEIGHT] * sign >= 0).all():
        yield first.refitted(first.peaks[is_main]), sign  # A dip may be the gap beside an unseen peak.
    shapes = [shape for shape in (seen.form[0], *FIRST_TRIED) if shape in _plain(choices).shapes]
    levels = [first.form[1]] + [seen.form[1]] * bool(choices.backgrounds or seen.form[1] in UNDER_HIDDEN)
    forms = dict.fromkeys(product(shapes, levels))
    for form in sorted(forms, key=lambda form: not (is_exact and form == seen.form)):
        yield first if form == first.form != seen.form else choices.converted(seen, *form), sign
    if choices.signs[1:] and sign and not (is_exact and seen.form[0] in PLAIN_SHAPES) and len(first) <= FEW:
        yield first, 0
        yield first.refitted(first.peaks[:0]), 0


def _with_hidden(start: PeakFit, sign: int, seen: PeakFit, choices: Choices) -> PeakFit | None:
    """The start with the peaks that the likelihood asks for, if they leave only noise and can be believed."""
    if not (found := steps.completed(start, sign)).residuals.are_noise:
        return None
    if found is seen and not (seen.peaks == seen.limits)[..., : FWHM + 1].any():
        return seen
    found = found.refitted(found.peaks) if found.sites else found
    found = steps.pruned(_plain(choices).chosen(found))
    if not _is_believable(found, seen, choices):
        return None
    return found if len(found) > len(seen) or not choices.shapes[1:] else choices.chosen(found)


def _is_believable(found: PeakFit, seen: PeakFit, choices: Choices) -> bool:
    """Whether these peaks are better than those seen, in whatever form those need."""
    left, sign = found.residuals, choices.sign_of(seen) or choices.sign_of(found)
    if left.are_nil:
        return True
    if not left.are_noise or found.faulty.any():
        return False
    heights = sign * found.peaks[:, HEIGHT] / np.abs(found.peaks[:, HEIGHT]).max(initial=0)
    has_new_dip = np.count_nonzero(heights < 0) > np.count_nonzero(sign * seen.peaks[:, HEIGHT] < 0)
    doubts, has_weak = unresolved(found.peaks) + has_new_dip, np.abs(heights) < WEAKEST_OPPOSITE
    if not (has_new_dip or left.are_white) and _loses_a_site(found, seen.sites, sign):
        return False
    if len(found) <= len(seen) and not doubts:
        return True
    if doubts > 1 or (has_new_dip and (has_weak & (heights < 0)).any()) or _is_padding(found, seen, choices):
        return False
    margin = DECISIVE if doubts else CLEAR if left.correlation and has_weak.any() else 0.0
    rival = _closest_rival(seen, choices, CLEAR * max(margin, 1) * found.cost)
    # A free step is a feature, as a peak is, and no smooth misfit. So the two meet in the same shape.
    steps_or_peak = rival.form[1] == backgrounds.STEP and found.form[1] in backgrounds.SHIRLEY and not doubts
    if steps_or_peak and best_of([rival, choices.converted(found, rival.form[0], found.form[1])]) != rival:
        rival = choices.supplest(seen, rival.form[0])
    lead = float(np.subtract(*scores([rival, found])))
    if len(found) <= len(seen) and lead > steps.price_of(found):  # As many peaks, and far fewer parameters.
        return True
    return lead > 0 and rival.cost > margin * found.cost


def _loses_a_site(found: PeakFit, sites: Sequence[Site], sign: int) -> bool:
    sure, center, fwhm = SURE * threshold(len(found.spectrum.points)), *found.peaks[:, [CENTER, FWHM]].T
    return any(
        not (np.abs(center - site.center) < np.minimum(fwhm, STRETCH * site.fwhm)).any()
        for site in sites
        if site.score > sure and site.height * sign > 0
    )


def _is_padding(found: PeakFit, seen: PeakFit, choices: Choices) -> bool:
    """Enough peaks can draw any line or background. Hidden ones are few, and neither slight nor very wide."""
    center, fwhm = found.peaks[:, [CENTER, FWHM]].T
    if overshadowed(found.peaks) > overshadowed(seen.peaks):
        return True
    if len(found) > len(seen) and fwhm.max() > max(WIDEST * np.ptp(found.spectrum.x), STRETCH * fwhm.min()):
        return True

    def are_too_many_for(sites: Sequence[Site]) -> bool:
        among = sum(np.abs(center - site.center) < site.fwhm + fwhm / 2 for site in sites)
        among += fwhm > 2 * max((site.fwhm for site in sites), default=np.inf)
        most = 1 + (1 + HIDDEN_SHARE) * len(sites)
        return bool(np.count_nonzero(among) > most or len(found) > most + 2)

    # Now that the noise is known, more of a crowd may be seen.
    series, left = found.spectrum.series, found.residuals.values
    return are_too_many_for(seen.sites) and are_too_many_for(sites_in(series, choices, left)[0])


def _closest_rival(seen: PeakFit, choices: Choices, near: float) -> PeakFit:
    """The seen peaks in any form at all. The likeliest tell whether the rest can come `near` in cost."""
    if len(seen) > steps.MOST_AT_ONCE:
        return seen
    likeliest = [choices.supplest(seen, shape) for shape in SUPPLE_SHAPES[:2] if len(seen)]
    if likeliest and min(fit.cost for fit in (seen, *likeliest)) > near:
        return seen
    free = choices._replace(backgrounds=None)
    options = [option for option in free.backgrounds_for(seen) if option not in backgrounds.LESSER]
    return free.best_form(seen, SUPPLE_SHAPES, options)

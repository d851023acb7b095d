"""The form of given peaks: their shape and their background."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gradfit.models.constraints import UNBOUNDED, Constraints
from gradfit.models.language import Doublet, Terms, text_of
from gradfit.models.shapes import SHAPES
from gradfit.search.peaks import backgrounds, steps
from gradfit.search.peaks.scores import best_of, scores
from gradfit.search.peaks.series import Series
from gradfit.search.peaks.shirley import promising_steps
from gradfit.search.peaks.sites import Site
from gradfit.search.peaks.spectrum import ROUGH, PeakFit, Spectrum
from gradfit.search.peaks.table import CENTER, FWHM, HEIGHT
from gradfit.search.ranking import Rival, rivals

COMMON_SHAPES = [name for name, shape in SHAPES.items() if not shape.is_specialised]
POINTS_PER_EXTRA = 1.2  # Across a peak, for each parameter of its shape. Fewer cannot show that shape.
STEPPED = "voigt", "pseudo_voigt"  # The usual shapes over a step.
FINALISTS = 2  # Shapes that are fitted to the whole of a long spectrum.
SHAPE_WINDOWS = 6  # Around the tallest peaks of a long spectrum. They choose the shape for all.


class Choices(NamedTuple):
    """What the user's model leaves open."""

    shapes: Sequence[str]  # The first is the one to begin with.
    backgrounds: Sequence[Terms] | None  # Likewise. None is any that suits the peaks.
    constraints: Constraints  # What holds for every peak alike, and for the background.
    variable: str
    doublet: Doublet | None

    @property
    def signs(self) -> list[int]:
        low, high = self.constraints.bounds.get("height", UNBOUNDED)
        return [1] if low >= 0 else [-1] if high <= 0 else [1, -1]

    def sign_of(self, fit: PeakFit) -> int:
        """That of most of the peaks, or 0 where they leave it open."""
        heights = [site.height for site in fit.sites] or fit.peaks[:, HEIGHT]
        return int(np.sign(sum(heights))) if self.signs[1:] else self.signs[0]

    def spectrum(self, series: Series, shape: str, background: Terms, peaks: np.ndarray) -> Spectrum:
        constraints = self.constraints
        if self.backgrounds is None and (limits := backgrounds.limits(background, series.points, peaks)):
            constraints = replace(constraints, bounds=limits | dict(constraints.bounds))
        return Spectrum(series, shape, background, constraints, self.variable, self.doublet)

    def backgrounds_for(self, fit: PeakFit) -> Sequence[Terms]:
        if self.backgrounds is None:
            return backgrounds.suiting(fit.spectrum.points, fit.peaks[:, FWHM])
        return backgrounds.stiff_enough(self.backgrounds, fit.spectrum.points, fit.peaks[:, FWHM])

    def converted(
        self, fit: PeakFit, shape: str, background: Terms, series: Series | None = None, rough: bool = False
    ) -> PeakFit:
        """The same peaks in another form, or as they are if the points cannot carry that."""
        old = fit.spectrum
        if (shape, background) == fit.form and series is None:
            return fit
        spectrum = self.spectrum(series or old.series, shape, background, fit.peaks)
        if len(fit) > spectrum.room:
            return fit
        sets, base = fit.peaks[None] if shape == old.shape else spectrum.starts(fit.peaks), fit.base
        if background != old.background:
            base = spectrum.base_under(lambda: old.points.y - old.drawn(fit.peaks))
        found = spectrum.fit(sets, base, fit.sites, ROUGH if rough else spectrum.to_compare)
        return found if math.isfinite(found.cost) else fit

    def supplest(self, fit: PeakFit, shape: str) -> PeakFit:
        """In this shape, on the supplest background that suits the peaks, whatever the user's own."""
        if shape not in fit.supplest:
            free = self._replace(backgrounds=None)
            background = backgrounds.supplest_linear(free.backgrounds_for(fit))
            fit.supplest[shape] = free.converted(fit, shape, background, rough=True)
        return fit.supplest[shape]

    def best_form(self, fit: PeakFit, shapes: Sequence[str], options: Sequence[Terms]) -> PeakFit:
        """The shape and the background are each chosen in turn for the other."""
        fits = {fit.form: fit}

        def best_with(forms: list[tuple[str, Terms]]) -> PeakFit:
            new = {form: self.converted(fit, *form) for form in forms if form not in fits}
            fits.update(new)
            return best_of(list(fits.values())) if new else fit

        may_step = self.backgrounds is None and backgrounds.SHIRLEY[0] in options
        options = [option for option in options if not (may_step and option in backgrounds.SHIRLEY)]
        for turn in range(2):
            # On Shirley's, a shape that is nearly right leaves little, and may still lose by its areas.
            closest = min(fits.values(), key=lambda other: other.cost).form[1]
            levels = [fit.form[1], *[closest] * (closest in backgrounds.SHIRLEY)]
            fit = best_with([(shape, level) for level in levels for shape in shapes if len(fit)])
            # Curved backgrounds are dear, and needless where the first of them gains nothing on noise.
            fit = best_with([(fit.form[0], option) for option in options[: len(backgrounds.STRAIGHT) + 1]])
            if not (fit.residuals.are_noise and fit.form[1] in backgrounds.STRAIGHT):
                fit = best_with([(fit.form[0], option) for option in options])
            if may_step and not turn and 0 < len(fit) <= steps.MOST_AT_ONCE:
                # A lopsided shape on a bent background can stand in for a step, so a plain one is asked too.
                plain = [f for shape in STEPPED for f in fits.values() if f.form[0] == shape][:1]
                fit = best_with([form for own in (fit, *plain) for form in promising_steps(own, fit)])
        fit.rivals = [other for other in fits.values() if other is not fit]
        return fit

    def chosen(self, fit: PeakFit) -> PeakFit:
        """In the best of the forms that are open."""
        shapes, is_long = self.shapes, len(fit) > steps.MOST_AT_ONCE
        if shapes[1:] and len(fit):
            spanned = np.median(fit.peaks[:, FWHM] / fit.spectrum.spacing_at(fit.peaks[:, CENTER]))
            # Among very many peaks, neighbours would trade several extras without end.
            most = min(spanned / POINTS_PER_EXTRA, 1 if is_long else math.inf)
            shapes = [shape for shape in shapes if len(SHAPES[shape].extras) <= most]
        if not is_long:
            return self.best_form(fit, shapes, self.backgrounds_for(fit))
        if shapes[1:]:  # The wings of neighbours mislead the first choice, and windows hardly see wings.
            fit = self.converted(fit, _likeliest_shapes(fit, shapes)[0], fit.form[1])
            finalists = _likeliest_shapes(fit, shapes)[:FINALISTS]
            fit = best_of([self.converted(fit, shape, fit.form[1]) for shape in finalists])
        keeps_its_spline = self.backgrounds is None and not fit.residuals.are_noise
        return fit if keeps_its_spline else self.best_form(fit, [], self.backgrounds_for(fit))

    def ranking(self, best: PeakFit, count_is_open: bool) -> list[Rival]:
        ranked = self.ranked(best, count_is_open)
        return rivals((text_of(fit.terms), behind) for fit, behind in ranked if fit.terms)

    def ranked(self, best: PeakFit, count_is_open: bool) -> list[tuple[PeakFit, float]]:
        """The other forms and, where the likelihood can speak to an open count, its neighbours."""
        options = self.backgrounds or [fit.form[1] for fit in best.rivals]
        fits = [best, *(fit for fit in best.rivals if fit.form[0] in self.shapes and fit.form[1] in options)]
        left = best.residuals
        if count_is_open and left.are_white and not left.are_nil and len(best) <= steps.MOST_AT_ONCE:
            fits += filter(None, (steps.poorer(best), steps.richer(best, self.sign_of(best), 0.0)))
        margins = np.maximum((found := scores(fits)) - found[0], 0)
        return [(fits[k], float(margins[k])) for k in margins.argsort(kind="stable")]


def _likeliest_shapes(fit: PeakFit, shapes: Sequence[str]) -> list[str]:
    """By windows, since a fit of the whole is dear. A shoulder may spoil one, so none decides alone."""
    behind = np.zeros(len(shapes))
    for peak in fit.peaks[np.argsort(-np.abs(fit.peaks[:, HEIGHT]))[:SHAPE_WINDOWS]]:
        if window := steps.window(fit, Site.of(peak)):
            start, others = window[0], (replace(window[0].spectrum, shape=shape) for shape in shapes)
            found = scores([other.fit(other.starts(start.peaks), start.base) for other in others])
            behind += np.minimum(found - found.min(), steps.price_of(fit))
    return [shapes[k] for k in behind.argsort(kind="stable")]

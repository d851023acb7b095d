"""Adding and dropping peaks by likelihood, as if their shape were exact."""

import math
from dataclasses import replace

import numpy as np

from gradfit.models.language import Term
from gradfit.search.peaks.sites import Site
from gradfit.search.peaks.spectrum import PeakFit
from gradfit.search.peaks.table import CENTER, EXTRAS, FWHM, HEIGHT, SPLITS, merged, split, unresolved

FAINT_BUMP = 3.9  # In standard deviations. A peak that is worth its price leaves more in the residuals.
EXTRA_PRICE = 2.5  # In χ², for each parameter of the shape: one more way to follow the noise.
CERTAIN = 6.0  # In prices. A peak whose height has a greater squared t-ratio is not tried for dropping.
SHARED_HEIGHT = 0.05  # A height with a greater relative error may be shared with a neighbour.
PROGRESS = 0.8  # Missing peaks pass for noise, so a step that leaves this share of the cost is taken anyway.
MOST_UNRESOLVED = 2  # Pairs. With more, the peaks only pad out one another.
MOST_TRIED = 4  # Peaks at one step, and rounds of any kind.
MOST_AT_ONCE = 24  # More peaks are worked through in windows.
NEIGHBOURS = 5  # Peaks in a window.
SHAKES, NUDGE = 12, 0.1  # Random starts in a round, and how far each moves a peak, in widths.
BETTER = 1 - 1e-4  # Of a cost: more than the solver's tolerance.


def peak_price(n: int) -> float:
    """The χ² that a peak must gain. Among n points, noise alone gains as much less than once in 100."""
    return 2 * math.log(n) + 10.5


def price_of(fit: PeakFit) -> float:
    return peak_price(len(fit.spectrum.points)) + EXTRA_PRICE * (fit.peaks.shape[1] - EXTRAS)


def richer(fit: PeakFit, sign: int, least_score: float = FAINT_BUMP) -> PeakFit | None:
    """The best fit with one more peak: at a bump in the residuals, or from splitting a peak near one."""
    spectrum, peaks = fit.spectrum, fit.peaks
    if len(fit) >= spectrum.room or not (bumps := fit.bumps(0, 3, least_score)):
        return None
    own = [bump for bump in bumps if bump.height * sign >= 0][:2]
    if not own or bumps[0].score < FAINT_BUMP + 0.5:  # Among faint bumps, the order says little.
        own = fit.bumps(sign, MOST_TRIED, least_score / 2)
    sets = [np.concatenate([peaks, new]) for bump in own for new in spectrum.starts([bump])]
    distance = np.abs(peaks[:, CENTER] - bumps[0].center) / (peaks[:, FWHM] + bumps[0].fwhm)
    for index in distance.argsort()[:2]:
        sets += split(peaks, index) if distance[index] < 1 else ()
    return spectrum.best_of(sets, fit.base) if sets else None


def _certainty(fit: PeakFit) -> np.ndarray:
    """The squared t-ratio of each height, and -1 for a faulty peak."""
    variance = fit.residuals.variance / (1 - fit.residuals.correlation) ** 2
    with np.errstate(all="ignore"):
        ratios = fit.peaks[:, HEIGHT] ** 2 / (fit.height_variances * variance)
    return np.where(fit.faulty, -1, np.where(np.isfinite(ratios), ratios, 0))


def _doubtful(fit: PeakFit, most_certainty: float) -> list[int]:
    """The faulty peaks, or else the least certain."""
    order = (certainty := _certainty(fit)).argsort()[:MOST_TRIED]
    return order[certainty[order] < (0 if fit.faulty.any() else most_certainty)].tolist()


def poorer(fit: PeakFit, most_certainty: float = math.inf) -> PeakFit | None:
    """The best fit with one peak fewer."""
    sets = []
    for index in _doubtful(fit, most_certainty):
        sets += [np.delete(fit.peaks, index, axis=0), *merged(fit.peaks, index)]
    return fit.spectrum.best_of(sets, fit.base) if sets else None


def pruned(fit: PeakFit) -> PeakFit:
    """Without the peaks that are faulty or not worth their price."""
    price = price_of(fit)
    # With no noise at all, even a needless peak has a certain height.
    while fewer := poorer(fit, math.inf if fit.residuals.are_nil else CERTAIN * price):
        if fit.residuals.gain_over(fewer.residuals) > price and not fit.faulty.any():
            break
        fit = fewer
    return fit


def _improves(new: PeakFit, old: PeakFit) -> bool:
    return new.cost < BETTER * old.cost and new.faulty.sum() <= old.faulty.sum()


def _divided_anew(fit: PeakFit) -> PeakFit:
    """Neighbours that hardly tell their heights apart may fit better with another of them the taller."""
    for _ in range(MOST_TRIED):
        sets = list[np.ndarray]()
        for index in _doubtful(fit, SHARED_HEIGHT**-2):
            for fewer in merged(fit.peaks, index):
                sets += split(fewer, int(np.abs(fewer[:, CENTER] - fit.peaks[index, CENTER]).argmin()))
        if not sets or not _improves(other := fit.spectrum.fit(np.array(sets), fit.base), fit):
            break
        fit = other
    return fit


def _grown(fit: PeakFit, sign: int, most: int) -> PeakFit:
    """Add peaks while each is worth its price."""
    visited = set()
    while not fit.residuals.are_nil and len(fit) < most and (more := richer(fit, sign)):
        is_worth_it = more.residuals.gain_over(fit.residuals) > price_of(fit)
        if not is_worth_it and (fit.residuals.are_noise or more.cost > PROGRESS * fit.cost):
            break
        fit = pruned(more) if more.residuals.are_noise or more.faulty.any() else more
        # Adding and dropping can go round in circles.
        if (state := (len(fit), f"{fit.cost:.3g}")) in visited or unresolved(fit.peaks) > MOST_UNRESOLVED:
            break
        visited.add(state)
    fit = pruned(fit)
    return _divided_anew(fit) if fit.residuals.are_noise else fit


def window(fit: PeakFit, site: Site) -> tuple[PeakFit, np.ndarray] | None:
    """The peaks nearest to a site, on their own points and on a line of their own, and which they are."""
    spectrum, (_, center, fwhm) = fit.spectrum, fit.peaks[:, :EXTRAS].T
    distance = np.abs(center - site.center) / (fwhm + site.fwhm)
    near = distance.argsort()[:NEIGHBOURS]
    near = near[distance[near] < NEIGHBOURS / 2]
    places, reach = np.append(center[near], site.center), 2 * np.append(fwhm[near], site.fwhm)
    rows = slice(*np.searchsorted(spectrum.x, ((places - reach).min(), (places + reach).max())))
    points = spectrum.points.take(rows)
    local = replace(spectrum, series=spectrum.series._replace(points=points), background=(Term("line"),))
    if len(points) < 3 or near.size >= local.room:
        return None
    points.y = fit.residuals.values[rows] + local.drawn(fit.peaks[near])
    return local.fit(fit.peaks[near][None], np.zeros(2)), near


def _grown_in_windows(fit: PeakFit, sign: int) -> PeakFit:
    """A long spectrum, a few peaks at a time, so that its cost grows only with its length."""
    for _ in range(MOST_TRIED):
        suspects = fit.bumps(0, len(fit) // 2, math.sqrt(price_of(fit) * 2 / 3))
        suspects += map(Site.of, fit.peaks[_certainty(fit) < price_of(fit)])
        kept, new, failures = np.ones(len(fit), bool), list[np.ndarray](), 0
        for start, near in filter(None, (window(fit, site) for site in suspects)):
            if not kept[near].all():
                continue
            found = _grown(start, sign, len(start) + 3)
            if not found.residuals.are_noise or unresolved(found.peaks):
                if (failures := failures + 1) > MOST_TRIED + 2 * len(new):
                    return fit  # The shape is not exact.
            elif len(found) != len(start):
                kept[near] = False
                new.append(found.peaks)
        if not new:
            break
        peaks = np.concatenate([fit.peaks[kept], *new])
        fit = fit.refitted(peaks[peaks[:, CENTER].argsort()])  # In order, the normal equations are a band.
    return fit


def completed(fit: PeakFit, sign: int) -> PeakFit:
    """Every peak that is worth its price, and no other. `sign` is that of new ones, or 0 for either."""
    if len(fit) > MOST_AT_ONCE:
        return _grown_in_windows(fit, sign)
    return _grown(fit, sign, 2 * len(fit) + MOST_TRIED)


def counted(fit: PeakFit, sign: int, count: int, seed: int) -> PeakFit:
    """The best fit with exactly this many peaks."""
    if len(fit) > count + MOST_TRIED:
        fit = fit.refitted(fit.peaks[np.sort(np.argsort(-_certainty(fit))[: count + MOST_TRIED])])
    if fit.sites:
        fit = fit.refitted(fit.peaks) if (fit.peaks == fit.limits).any() else replace(fit, sites=())
    while len(fit) != count:
        other = poorer(fit) if len(fit) > count else richer(fit, sign, 0.0)
        low, high = fit.spectrum.points.extent
        anywhere = [Site(0.0 * sign, (low + high) / 2, (high - low) / 4)]
        fit = other or fit.refitted(np.concatenate([fit.peaks, fit.spectrum.starts(anywhere)[0]]))
    # Going by way of one more peak can lead to a better place for the same number.
    while 1 < count <= MOST_AT_ONCE and not fit.residuals.are_nil:
        # Only a doubtful peak could lose its place to a bump that hardly shows.
        more = richer(fit, sign, 0.0 if _doubtful(fit, price_of(fit)) else FAINT_BUMP)
        if not (more and (other := poorer(more)) and _improves(other, fit)):
            break
        fit = other
    return _shaken(fit, np.random.default_rng(seed)) if 1 < count <= MOST_AT_ONCE / 2 else fit


def _shaken(fit: PeakFit, rng: np.random.Generator) -> PeakFit:
    """Where no model is exact there are many minima. Drop one peak and split another while that pays."""
    idle, count = 0, len(fit)
    while idle < min(2 * count - 2, 2 * MOST_TRIED) and not fit.residuals.are_white:
        sets = []
        for gone, halved in (rng.choice(count, 2, replace=False) for _ in range(SHAKES)):
            peaks = [*split(fit.peaks, halved)][rng.integers(len(SPLITS))]
            peaks[:, CENTER] += peaks[:, FWHM] * rng.normal(0, NUDGE, count + 1)
            peaks[:, FWHM] *= np.exp(rng.normal(0, 2 * NUDGE, count + 1))
            sets.append(np.delete(peaks, gone + (gone > halved), axis=0))
        found = fit.spectrum.fit(np.array(sets), fit.base)
        found = found.refitted(found.peaks)
        idle, fit = (0, found) if _improves(found, fit) else (idle + 1, fit)
    return fit

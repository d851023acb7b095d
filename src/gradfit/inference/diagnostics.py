"""What a fit's errors rest on, in plain words. A `Caution` names a number that is not to be trusted."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gradfit.inference.intervals import PEAK_ROLES, estimate
from gradfit.inference.uncertainty import Uncertainty
from gradfit.noise.detection import wanders
from gradfit.noise.misfit import Misfit
from gradfit.noise.series import Series
from gradfit.search.given import Caution
from gradfit.search.peaks.series import prepared
from gradfit.search.peaks.sites import readings

UNDERSTATED = 1.5  # Scatter so many times the stated one makes the standard errors misleading.
LACKING, FAINT = 0.2, 0.01  # What the curve must lack of a peak, as shares of its bend and of the signal.
SURE = 9.0  # Standard deviations. Correlated noise has bends of nearly so many.
MOST_NAMES = 8


def _listed(names: Sequence[str]) -> str:
    if len(names) > MOST_NAMES:
        return f"{', '.join(names[:MOST_NAMES])} and {len(names) - MOST_NAMES} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _say(names: Sequence[str], one: str, several: str) -> str:
    return f"{_listed(names)} {one if len(names) == 1 else several}"


NO_FREEDOM = Caution(
    "There are as many parameters as points, so nothing is left to estimate the errors from. "
    "Give more points or sigma, or fix a parameter."
)
ABSOLUTE_SIGMA = "sigma is taken as absolute: the standard errors follow from it, not from the scatter."
RELATIVE_SIGMA = "sigma is taken as relative: the standard errors are scaled to the scatter."
_UNDETERMINED = (
    "is not determined by the data, so it has no finite error. Fix it, {}",
    "are not determined by the data, so they have no finite error. Fix one of them, {}",
    "simplify the model or measure over a wider range.",
)
_ON_BOUND = (
    "is on its {}, so its interval is one-sided.",
    "are on their {}, so their intervals are one-sided.",
)
_HELD = (
    "stopped at a limit {}, so its interval is one-sided. Fit a narrower range for a closer look.",
    "stopped at limits {}, so their intervals are one-sided. Fit a narrower range for a closer look.",
    "that the search set to keep the peaks apart from each other and the background",
)
_BY_CHANCE = (
    "is no larger than a search finds in pure noise, so its term {}",
    "are no larger than a search finds in pure noise, so their terms {}",
    "may not be there. Fix the place, the width or the frequency if you know it, or measure again.",
)


def _misleads(uncertainty: Uncertainty, name: str) -> bool:
    """Whether this is the place or the size of a peak whose intervals do not already put it in doubt."""
    for peak in uncertainty.solution.problem.curve.model.peaks:
        if name in map(peak.names.get, PEAK_ROLES):
            return math.prod(estimate(uncertainty, peak.derived["area"], f"area{peak.number}").interval) > 0
    return False


def on_parameters(uncertainty: Uncertainty, held: Sequence[str]) -> Iterator[str]:
    """`held` are those on a limit of the search. Users take away peaks, and not the details of their form."""
    problem, theta = uncertainty.solution.problem, uncertainty.solution.theta
    free, kinds = problem.curve.free, defaultdict[tuple[tuple[str, ...], bool], list[str]](list)
    if math.inf in uncertainty.stderr and uncertainty.variance == math.inf:
        yield NO_FREEDOM
    for k, name in enumerate(free):
        is_detail = name in problem.curve.model.limits or (name in held and not _misleads(uncertainty, name))
        if k in uncertainty.free.by_chance:
            kinds[_BY_CHANCE, False].append(name)
        if k in uncertainty.jumps:
            yield Caution(
                f"{name} places a step, which could lie anywhere between two points. Quote its interval."
            )
        elif uncertainty.stderr[k] == math.inf > uncertainty.variance:
            kinds[_UNDETERMINED, is_detail].append(name)
        if theta[k] in problem.bounds[:, k]:
            bound = f"{'lower' if theta[k] == problem.bounds[0, k] else 'upper'} bound, {theta[k]:g}"
            kinds[_HELD if name in held else (*_ON_BOUND, bound), is_detail].append(name)
    for ((one, several, rest), is_detail), names in kinds.items():
        yield (str if is_detail else Caution)(_say(names, one.format(rest), several.format(rest)))


def _missing_peak(series: Series) -> str:
    """Where the data show more peaks than the model has, as the search for peaks would see them."""
    curve, (x, *others) = series.problem.curve, series.points.x
    if others or not curve.model.peaks or x[0] == x[-1]:
        return ""
    missed, values = series.residuals / series.points.weigh(np.ones(x.size)), curve.named(series.theta)
    centers = np.array([values[peak.names["center"]] for peak in curve.model.peaks])
    sign = 1 if sum(values[peak.names["height"]] for peak in curve.model.peaks) > 0 else -1
    sites = readings(prepared(replace(series.points, y=(y := series.fitted + missed))), [sign])[0]
    for site in sorted(sites, key=lambda site: -site.score) if len(sites) > centers.size else ():
        lacking = sign * np.interp(site.center + site.fwhm * np.linspace(-0.5, 0.5, 9), x, missed).mean()
        is_apart = np.abs(centers - site.center).min() > site.fwhm / 2
        is_sure = site.score > SURE or not wanders(series)
        if is_apart and is_sure and lacking > max(LACKING * abs(site.height), FAINT * np.ptp(y)):
            return f"Add a peak near {site.center:.5g}."
    return ""


def on_noise(uncertainty: Uncertainty) -> Iterator[str]:
    if (findings := uncertainty.findings) is None:
        return
    (rho, uneven, excess, structure, step), problem = findings, uncertainty.solution.problem
    kinds = [
        *([f"correlated noise ({rho:.2g} between neighbours)"] if rho else []),
        *(["uneven noise"] if uneven else []),
        *(["more scatter than was stated"] if excess > 1 else []),
        *([f"rounding to steps of {step:.3g}"] if step else []),
    ]
    allowed = _listed(kinds or ["noise that repeated points share"])
    yield f"The intervals allow for {allowed}, which the residuals show."
    if structure and (misfit := Misfit.of(series := uncertainty.examine()[0])).share > 0:
        size = (
            f"The curve misses the points by up to {float(f'{100 * misfit.share:.2g}'):g} % of the signal, "
            f"or {float(f'{misfit.ratio:.2g}'):g} times the noise, "
            f"near {problem.curve.model.variables[0]} = {misfit.place:.5g}."
        )
        names = _listed([problem.curve.free[k] for k in misfit.pulled] or ["the curve"])
        remedy = _missing_peak(series) or misfit.remedy
        doubt = f"The model is probably wrong, so do not trust {names}. {remedy}"
        yield (Caution(f"{size} {doubt}") if remedy else size)
    if excess > 1:
        yield (Caution if excess > UNDERSTATED**2 else str)(
            f"The points scatter {excess**0.5:.3g} times as much as {problem.loss.noise_name} allows, so the "
            "standard errors are too small. Quote the intervals, which follow the scatter."
        )

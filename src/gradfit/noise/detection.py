"""What the residuals say about the noise."""

import math
from dataclasses import replace

import numpy as np

from gradfit.data.sums import dot
from gradfit.noise.correlation import AR1Likelihood, Correlation, Process, neighbours_alike
from gradfit.noise.drift import FEWEST_POINTS, find_drift
from gradfit.noise.pattern import WHITE, Character, Findings, Pattern
from gradfit.noise.rounding import find_rounding
from gradfit.noise.series import Series
from gradfit.noise.unevenness import Refits, Unevenness, unevenness

# Evidence in standard deviations: enough to widen an interval, and enough to raise an alarm.
SUSPECTED, CERTAIN = 2.2, 3.4
SHARED = 2.5  # Enough to doubt that repeated points are independent.
EXACT = 1e-12  # Residuals with less than this share of the curve's variance are rounding, not noise.
LARGEST_COUNT_RESIDUAL = 5.0  # A lone count where almost none is expected must not decide a test.
ROUNDING = 1e-27  # Of the curve's sum of squares: what residuals hold even where the curve is level.
GLANCE_MARGIN = 0.4  # In standard deviations: the quick look at neighbours may fall short of the full one.
ABSORBED = 1.15  # The part of a misfit that the fit has absorbed, at most, over the part that is left.
NEARBY = 5.0  # In summed leverage, and so in parameters: the points that a misfit at one point goes with.
BRIEF = 0.9  # Many curves that agree on a lower correlation show noise, and no misfit.
FEW_REPEATS = 0.01  # As a share of the points. So few are accidents, and cannot speak for the rest.
LONE = 5.0  # Times the typical residual. Noise has no such swing.
LAGS, SMOOTH = (1, 2, 3), 0.35  # At these lags, what AR(1) leaves has no such correlation.
KURTOSIS_MARGIN = 1.5  # On its share of the variance of χ², whose tail is long for few counts.


def find_pattern(series: Series, absolute: bool, usual: Character = WHITE) -> Pattern:
    """`absolute` says that the residuals should have a variance of 1."""
    residuals, rank = series.residuals, series.factor.rank
    total, spare = dot(residuals, residuals) + series.scatter.sum(), series.sizes.sum() - rank
    floor, modelled = _rounding(series), series.likelihood.models_variance
    if spare < 1 or not floor < total < math.inf:
        return Pattern()
    if rounding := find_rounding(series):
        white = np.maximum(rounding.white, absolute)
        return Pattern(Findings(step=rounding.step), white, dof=float(spare), waves=rounding.waves)
    scores = series.scores
    if modelled and absolute:
        scores = residuals = residuals.clip(-LARGEST_COUNT_RESIDUAL, LARGEST_COUNT_RESIDUAL)
    excess, uneven = _excess(series) if absolute else 1.0, series.robust and series.robust.uneven
    # Overdispersed fractions scatter most in the middle, and not by any law of their level.
    if not (uneven or series.likelihood.takes_trials or (modelled and absolute and excess == 1)):
        uneven = _uneven(series, residuals, usual)
    shape = uneven.shape if uneven else np.ones(len(series))
    misfit = _lack_of_fit(series, residuals, shape)
    if (is_shared := misfit is not None and misfit > SHARED) and uneven and not series.robust:
        # What the repeats share need not follow the law of their scatter, so their means must show it too.
        means = replace(series, sizes=np.ones(len(series)), scatter=np.zeros(len(series)))
        uneven = _uneven(means, residuals, usual)
        shape = uneven.shape if uneven else np.ones(len(series))
    correlation = _correlation(series, scores, np.sqrt(shape), 0.0 if uneven else floor, misfit, usual.rho)
    if uneven is None and correlation is None and excess == 1 and not is_shared:
        return Pattern()

    def variance_for(shape: np.ndarray) -> float:
        if is_shared:  # A misfit need not follow the noise's law, so weights that do would magnify it.
            return dot(series.residuals, series.residuals) / dot(shape, series.dof - series.sizes + 1)
        left = series.residuals / np.sqrt(shape)
        if series.short_table is not None:
            left = series.unexplained(series.residuals, np.sqrt(shape))[0]
        return float((dot(left, left) + (series.scatter / shape).sum()) / spare)

    process = correlation.process if correlation else Process(variance=variance_for(shape))
    variants = [(shape, correlation.higher)] if correlation else []
    if uneven and uneven.other is not None:
        variance = process.variance * variance_for(uneven.other) / variance_for(shape)
        variants.append((uneven.other, process._replace(variance=variance)))
    if correlation or is_shared:
        spare = len(series) - rank
    # A stated sigma is never shrunk.
    factor = max(1.0, (excess if modelled else 1.0) / (process.variance * shape.mean())) if absolute else 1.0
    structure = max(correlation.evidence if correlation else 0.0, misfit or 0.0) > CERTAIN
    return Pattern(
        Findings(process.rho * process.share, uneven is not None, excess, bool(structure)),
        shape,
        process._replace(variance=process.variance * factor),
        tuple((other, own._replace(variance=own.variance * factor)) for other, own in variants),
        min(float(spare), uneven.window if uneven else math.inf),
        _ceiling(series) if correlation and not 0 < usual.rho < BRIEF and not wanders(series) else None,
    )


def _uneven(series: Series, residuals: np.ndarray, usual: Character) -> Unevenness | None:
    power, dof, refits = squares_of(series, residuals)
    return unevenness(power, dof, series.fitted, series.firsts, refits, usual.law)


def wanders(series: Series) -> bool:
    """Whether the residuals are AR(1) noise, whose every step is new. A smooth misfit's follow each other."""
    before = series.before(residuals := series.residuals)
    news = residuals - dot(residuals, before) / dot(before, before) * before
    power, is_lone = dot(news, news), np.abs(residuals).max() ** 2 > LONE**2 * np.mean(residuals**2)
    products = (news[lag:] * news[:-lag] for lag in LAGS)
    is_smooth = any(
        abs(own.sum()) > min(CERTAIN * math.sqrt(dot(own, own)), SMOOTH * power) for own in products
    )
    return len(series) >= FEWEST_POINTS and not (is_lone or is_smooth)


def _ceiling(series: Series) -> np.ndarray:
    """A smooth misfit passes for noise with rho near 1, which could hide swings of any size. But by Cauchy-
    Schwarz it moves a quantity by no more than its own length."""
    places, squares = np.cumsum(series.sizes - series.dof), series.residuals**2 + series.scatter
    sums = np.append(0, np.cumsum(squares))
    low, high = places.searchsorted([places - NEARBY, places + NEARBY])
    return ABSORBED**2 * (sums[high] - sums[low])


def _rounding(series: Series) -> float:
    level = series.points.weigh(series.fitted)
    varying = series.points.weigh(series.fitted - series.fitted.mean())
    accuracy = max(ROUNDING, series.problem.evaluator.accuracy**2)
    return EXACT * dot(varying, varying) + accuracy * dot(level, level)


def _excess(series: Series) -> float:
    """Reduced χ² where it is too large for chance, else 1."""
    power, sizes = series.residuals**2 + series.scatter, series.sizes
    kurtosis = series.likelihood.excess_kurtosis(series.fitted, series.problem.weights**2 / sizes)
    if (skewed := kurtosis > 1).any():  # Pearson's χ² means little where less than a count is expected.
        power, sizes, kurtosis = power[~skewed], sizes[~skewed], kurtosis[~skewed]
    spare = sizes.sum() * (1 - series.factor.rank / series.sizes.sum())
    if spare < 1:
        return 1.0
    variance = 2 + KURTOSIS_MARGIN * float(kurtosis.mean())
    ratio, width = float(power.sum() / spare), variance / (9 * spare)
    # The cube root of χ² is nearly Gaussian (Wilson and Hilferty, 1931).
    evidence = (ratio ** (1 / 3) - 1 + width) / math.sqrt(width)
    return ratio if evidence > series.likelihood.excess_evidence else 1.0


def squares_of(series: Series, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray, Refits | None]:
    """What unevenness is judged on. Where neighbours are alike, it is what each residual adds to the one
    before, lest slow swings pass for changes in size."""
    power, table = residuals**2, series.short_table
    if neighbours_alike(residuals, before := series.before(residuals), series.factor.rank) > SUSPECTED + 1:
        links = series.links(dot(residuals, before) / power.sum())
        power[1:] = ((links * before - residuals) ** 2 / (1 - links**2))[1:]
        return power + series.scatter, series.sizes, None
    refits = None if table is None else Refits(table, series.sizes, series.scatter)
    return power + series.scatter, series.dof, refits


def _correlation(
    series: Series, residuals: np.ndarray, sizes: np.ndarray, floor: float, misfit: float | None, usual: float
) -> Correlation | None:
    # More points can afford more proof, as in BIC.
    found, needed = None, max(SUSPECTED, math.sqrt(math.log(len(series)) + 1))
    if misfit is not None and misfit < SHARED:  # The repeats' own scatter explains that of their means.
        needed = max(needed, CERTAIN)
    try:
        even = residuals / sizes
        if usual or neighbours_alike(even, series.before(even), series.factor.rank) > needed - GLANCE_MARGIN:
            likelihood = AR1Likelihood(series, residuals, sizes)
            (white, as_usual), variances = likelihood.at(np.array([0.0, usual]))
            # What one more step would remove is no noise: descent can stop just short of an exact fit.
            if variances[0] * len(series) <= floor:
                return None
            if (best := likelihood.best()).evidence ** 2 > needed**2 + as_usual - white:
                found = best
            elif usual:
                return Correlation(process := Process(usual, float(variances[1])), process, best.evidence)
        return find_drift(series, residuals, sizes, found, floor) or found
    except np.linalg.LinAlgError:  # Nothing is left of the residuals.
        return found


def _lack_of_fit(series: Series, residuals: np.ndarray, shape: np.ndarray) -> float | None:
    """How much further the means of repeated points lie from the curve than their scatter explains."""
    between, within = len(series) - series.factor.rank, series.sizes.sum() - len(series)
    scatter = (series.scatter / shape).sum()
    if between < 1 or within < max(2, FEW_REPEATS * between) or not scatter > 0:
        return None
    root = ((residuals**2 / shape).sum() / between / (scatter / within)) ** (1 / 3)
    a, b = 2 / (9 * between), 2 / (9 * within)
    return float(((1 - b) * root - (1 - a)) / math.sqrt(a + b * root**2))  # Paulson's form of the F test.

"""What the residuals say about the noise, and the covariance that follows from it."""

import math
from typing import NamedTuple

import numpy as np

from gradfit.data.sums import dot
from gradfit.noise.correlation import AR1Likelihood, Correlation, Process, neighbours_alike, sandwiches
from gradfit.noise.drift import find_drift
from gradfit.noise.series import Series
from gradfit.noise.unevenness import Unevenness, unevenness

# Evidence in standard deviations: enough to widen an interval, and enough to raise an alarm.
SUSPECTED, CERTAIN = 2.2, 3.4
SHARED = 2.5  # Enough to doubt that repeated points are independent.
EXACT = 1e-12  # Residuals with less than this share of the curve's variance are rounding, not noise.
LARGEST_COUNT_RESIDUAL = 5.0  # A lone count where almost none is expected must not decide a test.
ROUNDING = 1e-27  # Of the curve's sum of squares: what residuals hold even where the curve is level.
GLANCE_MARGIN = (
    0.4  # In standard deviations: the quick look at neighbours may fall short of the likelihood's.
)
KURTOSIS_MARGIN = 1.5  # On its share of the variance of χ², whose tail is long for few counts.


class Findings(NamedTuple):
    rho: float = 0.0  # The correlation of neighbouring points, where it is allowed for.
    uneven: bool = False
    excess: float = 1.0  # The variance over the stated one, where it is clearly larger.
    structure: bool = False  # Whether the residuals are certainly not independent.


class Noise(NamedTuple):
    """Noise that is not white. Matrices are in the basis in which JᵀJ is the identity."""

    findings: Findings
    covariance: np.ndarray
    variants: np.ndarray  # The covariance again, with each fitted feature of the noise one error away.
    dof: float

    def variances(self, gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For quantities with these gradients, a row each: the variance, and its degrees of freedom by
        Satterthwaite's rule. An uncertain rho thus widens the intervals that depend on it."""
        variances = np.einsum("ij,ij->i", gradients @ self.covariance, gradients).clip(0)
        others = np.einsum("kij,ij->ki", gradients @ self.variants, gradients)
        with np.errstate(all="ignore"):
            doubt = np.nan_to_num(np.log(others / variances) ** 2, posinf=0.0).sum(axis=0)
            return variances, np.maximum(2 / (2 / self.dof + doubt), min(2.0, self.dof))


class Pattern(NamedTuple):
    """The noise at each entry of a series."""

    findings: Findings = Findings()
    shape: np.ndarray | None = None  # A factor on the process's variance. None for the usual white noise.
    process: Process = Process()  # In units of sigma.
    variants: tuple[tuple[np.ndarray, Process], ...] = ()
    dof: float = math.inf

    def noise(self, series: Series) -> Noise | None:
        if self.shape is None:
            return None
        found = sandwiches(series, [(self.shape, self.process), *self.variants]) * series.gain
        return Noise(self.findings, found[0], found[1:], self.dof) if np.isfinite(found).all() else None


def find_pattern(series: Series, absolute: bool) -> Pattern:
    """`absolute` says that the residuals should have a variance of 1."""
    residuals, rank = series.residuals, series.factor.rank
    total, spare = dot(residuals, residuals) + series.scatter.sum(), series.sizes.sum() - rank
    floor, modelled = _rounding(series), series.likelihood.models_variance
    if spare < 1 or not floor < total < math.inf:
        return Pattern()
    if modelled:
        residuals = residuals.clip(-LARGEST_COUNT_RESIDUAL, LARGEST_COUNT_RESIDUAL)
    excess = _excess(series) if absolute else 1.0
    uneven = None if modelled and excess == 1 else _unevenness(series, residuals)
    even = np.broadcast_to(1.0, len(series))
    shape = uneven.shape if uneven else even
    correlation = _correlation(
        series, residuals, np.sqrt(shape) if uneven else even, 0.0 if uneven else floor
    )
    misfit = _lack_of_fit(series, residuals, shape)
    if uneven is None and correlation is None and excess == 1 and misfit < SHARED:
        return Pattern()

    def variance_for(shape: np.ndarray) -> float:
        if misfit < SHARED:
            return float(((series.residuals**2 + series.scatter) / shape).sum() / spare)
        return float((residuals**2 / shape).sum() / (len(series) - rank))

    process = correlation.process if correlation else Process(variance=variance_for(shape))
    variants = [(shape, correlation.higher)] if correlation else []
    if uneven and uneven.other is not None:
        variance = process.variance * variance_for(uneven.other) / variance_for(shape)
        variants.append((uneven.other, process._replace(variance=variance)))
    if correlation or misfit >= SHARED:
        spare = len(series) - rank
    # A stated sigma is never shrunk.
    factor = max(1.0, (excess if modelled else 1.0) / (process.variance * shape.mean())) if absolute else 1.0
    structure = max(correlation.evidence if correlation else 0.0, misfit) > CERTAIN
    return Pattern(
        Findings(process.rho * process.share, uneven is not None, excess, bool(structure)),
        shape,
        process._replace(variance=process.variance * factor),
        tuple((other, own._replace(variance=own.variance * factor)) for other, own in variants),
        min(float(spare), uneven.window if uneven else math.inf),
    )


def _rounding(series: Series) -> float:
    level = series.points.weigh(series.fitted)
    varying = series.points.weigh(series.fitted - series.fitted.mean())
    return EXACT * dot(varying, varying) + ROUNDING * dot(level, level)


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
    return (
        ratio if ratio ** (1 / 3) - 1 + width > series.likelihood.excess_evidence * math.sqrt(width) else 1.0
    )


def _unevenness(series: Series, residuals: np.ndarray) -> Unevenness | None:
    """Judged on what each residual adds to the one before, lest slow swings pass for changes in size."""
    power, dof = residuals**2, series.dof
    if neighbours_alike(residuals, series.factor.rank) > SUSPECTED + 1:
        rho = dot(residuals[1:], residuals[:-1]) / power.sum()
        power[1:] = (rho * residuals[:-1] - residuals[1:]) ** 2 / (1 - rho**2)
        dof = series.sizes
    power += series.scatter
    return unevenness(power, dof, series.fitted)


def _correlation(
    series: Series, residuals: np.ndarray, deviations: np.ndarray, floor: float
) -> Correlation | None:
    # More points can afford more proof, as in BIC.
    found, needed = None, max(SUSPECTED, math.sqrt(math.log(len(series)) + 1))
    try:
        if neighbours_alike(residuals / deviations, series.factor.rank) > needed - GLANCE_MARGIN:
            likelihood = AR1Likelihood(series, residuals, deviations)
            # What one more step would remove is no noise: descent can stop just short of an exact fit.
            if likelihood.at(np.zeros(1))[1][0] * len(series) <= floor:
                return None
            found = best if (best := likelihood.best()).evidence > needed else None
        return find_drift(series, residuals, deviations, found, floor) or found
    except np.linalg.LinAlgError:  # Nothing is left of the residuals.
        return found


def _lack_of_fit(series: Series, residuals: np.ndarray, shape: np.ndarray) -> float:
    """How much further the means of repeated points lie from the curve than their scatter explains."""
    between, within = len(series) - series.factor.rank, series.sizes.sum() - len(series)
    if between < 1 or within < 2 or not (scatter := (series.scatter / shape).sum()) > 0:
        return 0.0
    root = ((residuals**2 / shape).sum() / between / (scatter / within)) ** (1 / 3)
    a, b = 2 / (9 * between), 2 / (9 * within)
    return float(((1 - b) * root - (1 - a)) / math.sqrt(a + b * root**2))  # Paulson's form of the F test.

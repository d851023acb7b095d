"""What a fit leaves: whether that is noise, and what a smaller remainder is worth."""

import math
from dataclasses import dataclass

import numpy as np

from gradfit.data.sums import dot
from gradfit.lazy import lazy
from gradfit.search.features import correlation_of
from gradfit.search.peaks.curvature import quiet_size
from gradfit.search.peaks.series import PRECISION, Series

CHANCE = 3.0  # In standard errors of the correlation between neighbours.
MOST_BY_CHANCE = 0.4  # The same, however few the points are.
MOST_CORRELATION = 0.9  # Beyond it, a smooth misfit would pass for noise.
EXCESS = 2.0  # Of the variance of white noise over that of its quiet part. AR(1) noise has up to 2 more.
FEWEST_DIFFERENCES = 20  # To tell a quiet part from the rest.


@dataclass(eq=False)
class Residuals:
    values: np.ndarray  # In the units of y.
    series: Series
    fitted: int  # How many parameters took their part.

    @lazy
    def weighted(self) -> np.ndarray:
        return self.series.points.weigh(self.values)

    @lazy
    def likeness(self) -> float:
        """The correlation between neighbours, whether from noise or from misfit."""
        return correlation_of(self.weighted)

    def _roughness(self, lag: int) -> float:
        """The noise in second differences, to which missing peaks hardly add."""
        r, least = self.weighted, math.sqrt(self.series.least_variance)
        if r.size - 4 < FEWEST_DIFFERENCES:
            return math.sqrt(dot(r, r) / max(r.size - self.fitted, 1)) + least
        return quiet_size.run((r[2 * lag :] - 2 * r[lag:-lag] + r[: -2 * lag]) / math.sqrt(6), least, 1)

    @lazy
    def correlation(self) -> float:
        """That of AR(1) noise. It is 0 unless the finest detail grows with the lag, as misfit does not."""
        error = 1 / math.sqrt(self.values.size)
        if self.likeness < CHANCE * error or self._roughness(2) < (1 + 2 * error) * self._roughness(1):
            return 0.0
        # A fit takes up slow parts of the noise, so the residuals show less correlation than there is.
        return min(self.likeness + 2 * self.fitted / self.values.size, MOST_CORRELATION)

    def _whitened(self, correlation: float) -> np.ndarray:
        return self.weighted[1:] - correlation * self.weighted[:-1] if correlation else self.weighted

    @lazy
    def are_nil(self) -> bool:
        """Whether the data has no noise, and the fit no error."""
        return dot(self.weighted, self.weighted) <= 2 * PRECISION**2 * self.series.points.power

    @lazy
    def are_noise(self) -> bool:
        left = self._whitened(self.correlation)
        likeness = abs(correlation_of(left)) if self.correlation else self.likeness
        by_chance = min(MOST_BY_CHANCE, CHANCE / math.sqrt(left.size))
        if self.likeness > MOST_CORRELATION or not likeness < by_chance:
            return self.are_nil
        # Spikes, and a very smooth misfit once it is whitened, are uncorrelated too, but too large.
        return dot(left, left) < left.size * (EXCESS + 2 * self.correlation) * self._roughness(1) ** 2

    @property
    def are_white(self) -> bool:
        return self.are_noise and (self.are_nil or not self.correlation)

    @lazy
    def variance(self) -> float:
        """Of the whitened noise."""
        left = self._whitened(self.correlation)
        variance = dot(left, left) / max(left.size - self.fitted, 1)
        if not self.are_noise:
            variance = min(variance, self._roughness(2) ** 2)
        return max(variance, self.series.least_variance)

    def gain_over(self, larger: "Residuals") -> float:
        """In units of χ²."""
        before, after = larger._whitened(self.correlation), self._whitened(self.correlation)
        gain = (dot(before, before) - dot(after, after)) / self.variance
        dof = max(after.size - self.fitted, 1)
        if not gain > 0 or larger.are_nil:
            return 0.0
        return dof * math.log1p(gain / dof)  # With few points, the variance is itself uncertain.

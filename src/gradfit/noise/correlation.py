"""Noise in which neighbouring points are alike: AR(1), estimated by restricted likelihood.

The residuals' own autocorrelation is too low, because the fit has absorbed the slowest part of the noise.
The restricted likelihood (Patterson and Thompson, 1971) takes that into account.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gradfit.data.sums import dot
from gradfit.noise.series import Series

FEWEST_SPARE_POINTS = 5
RIDGE = 1e-13  # Keeps the precision matrix positive definite as rho nears 1.
# For Fisher's z = atanh(rho): the bracket at which its search ends, and the most that its error is taken as.
BRACKET, LARGEST_ERROR = 0.03, 0.7
SWING = 3  # Points. Each parameter absorbs a slow swing, which says as much about rho as so many do.
FORGOTTEN = 1e-6  # A correlation that no longer counts.
UNDERFLOW = 1e-150  # Smaller numbers would soon slow the arithmetic.


class Process(NamedTuple):
    """Points k apart have the correlation `share * rho**k`."""

    rho: float = 0.0
    variance: float = 1.0
    share: float = 1.0


class Correlation(NamedTuple):
    process: Process
    higher: Process  # One standard error more correlated.
    evidence: float  # Against white noise, in standard deviations.


def neighbours_alike(residuals: np.ndarray, before: np.ndarray, rank: int) -> float:
    """A quick look at the evidence, in standard deviations. It errs on the high side."""
    n, power = residuals.size, dot(residuals, residuals)
    if n - rank < FEWEST_SPARE_POINTS or not power > 0:
        return 0.0
    return (dot(residuals, before) / power + (rank + 1) / n) * n / math.sqrt(n - rank)


class AR1Likelihood:
    """The inverse of an AR(1) covariance has three diagonals, so three sums over the data serve every rho."""

    def __init__(self, series: Series, residuals: np.ndarray, deviations: np.ndarray) -> None:
        width, self.n, self.rank = series.width, len(series), series.factor.rank
        self.curves, linked = series.firsts.size, series.before(np.ones(self.n))
        ends = 2 - linked - np.roll(linked, -1)  # How many neighbours each entry lacks.
        sums, last = np.zeros((3, width + 1, width + 1)), None
        for rows, columns, table in series.blocks():
            table, columns = np.vstack([table, residuals[rows]]) / deviations[rows], np.append(columns, width)
            own, outer = np.ix_(columns, columns), np.flatnonzero(ends[rows])
            sums[0][own] += table @ table.T
            sums[1][own] += (table[:, 1:] * linked[rows][1:]) @ table[:, :-1].T
            sums[2][own] += (table[:, outer] * ends[rows][outer]) @ table[:, outer].T
            if last is not None:
                sums[1][np.ix_(columns, last[0])] += np.outer(table[:, 0], last[1]) * linked[rows][0]
            last = columns, table[:, -1]
        sums[1] += sums[1].T.copy()
        self.sums = np.empty((3, self.rank + 1, self.rank + 1))
        self.sums[:, :-1, :-1] = series.orthogonal(sums[:, :-1, :-1])
        self.sums[:, -1, :-1] = self.sums[:, :-1, -1] = series.orthogonal_rows(sums[:, -1, :-1])
        self.sums[:, -1, -1] = sums[:, -1, -1]

    def at(self, rho: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Twice the log likelihood at each rho, and the variance of the noise."""
        weights = np.array([1 + RIDGE + rho**2, -rho, -(rho**2)]).T
        precisions = (weights @ self.sums.reshape(3, -1)).reshape(-1, *self.sums.shape[1:])
        logs = 2 * np.log(np.linalg.cholesky(precisions).diagonal(axis1=1, axis2=2))
        spare = self.n - self.rank
        likelihood = self.curves * np.log1p(-(rho**2)) - logs[:, :-1].sum(axis=1) - spare * logs[:, -1]
        return likelihood, np.exp(logs[:, -1]) / spare / (1 - rho**2)

    def best(self) -> Correlation:
        # Noise that stays alike over more than the whole range could not be told from the model.
        top, count = math.atanh(1 - 1 / self.n), 64 if self.rank < 16 else 12 if self.rank < 64 else 6
        low, high, white = 0.0, top, None
        while True:
            grid = np.linspace(low, high, count)
            likelihood, variances = self.at(np.tanh(grid))
            best, white = int(np.argmax(likelihood)), likelihood[0] if white is None else white
            low, high = grid[max(best - 1, 0)], grid[min(best + 1, count - 1)]
            if high - low < max(BRACKET, 2 / math.sqrt(self.n)) or not math.isfinite(white):
                break
        rho = math.tanh(grid[best])
        # On this scale the standard error is 1/√(n·(1 - ρ²)).
        error = min(1 / math.sqrt(max(self.n - SWING * self.rank, 1) * (1 - rho**2)), LARGEST_ERROR)
        higher = math.tanh(grid[best] + error)
        return Correlation(
            Process(rho, float(variances[best])),
            Process(higher, float(self.at(np.array([higher]))[1][0])),
            math.sqrt(max(likelihood[best] - white, 0.0)),
        )


def accumulated(values: np.ndarray, links: Any) -> np.ndarray:
    """Along the last axis, each value plus its link times the sum before it. The lags double with each pass.

    `links` is one number, or one for each value.
    """
    sums, lag = values.copy(), 1
    while np.max(links) > FORGOTTEN and lag < sums.shape[-1]:
        sums[..., lag:] += (links[lag:] if np.ndim(links) else links) * sums[..., :-lag]
        links, lag = links * (np.roll(links, lag) if np.ndim(links) else links), 2 * lag
    return sums


def sandwiches(series: Series, noises: Sequence[tuple[np.ndarray, Process]]) -> np.ndarray:
    """JᵀΣJ in the orthogonal basis, for each noise: a factor on its variance at each entry, and its kind."""
    sums, carries = np.zeros((len(noises), series.width, series.width)), np.zeros((len(noises), series.width))
    for rows, columns, table in series.blocks():
        own = np.ix_(columns, columns)
        for (shape, (rho, variance, share)), half, carry in zip(noises, sums, carries, strict=True):
            scaled = table * np.sqrt(variance * shape[rows])
            past = accumulated(scaled, links := series.links(rho, rows))
            half[own] += scaled @ (share * past + (0.5 - share) * scaled).T
            if rho and scaled.shape[1] < len(series):  # Earlier blocks reach into this one through one sum.
                fading = np.broadcast_to(links, scaled.shape[1])[: 1 + int(-40 / math.log(rho))].cumprod()
                half[columns] += np.outer(scaled[:, : fading.size] @ fading, share * carry)
                carry *= fading[-1] * (fading.size == scaled.shape[1])
                carry[columns] += past[:, -1]
                carry[np.abs(carry) < UNDERFLOW] = 0.0
    return series.orthogonal(sums + sums.transpose(0, 2, 1))

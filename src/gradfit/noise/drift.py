"""A slow drift under white noise. Neighbouring points hardly show it, yet it moves a fit the most.

It is an AR(1) process with only a share of the variance, fitted to the residuals' cosine spectrum by
Whittle's likelihood. The same test finds a faint, broad feature that the model lacks.
"""

import math
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from gradfit.data.sums import dot
from gradfit.noise.correlation import Correlation, Process
from gradfit.noise.series import Series

FEWEST_POINTS = 48
# Twice the gain in log likelihood over plain AR(1) that is needed: where the noise seems white, and where
# it is known to be correlated.
EVIDENCE_IF_WHITE, EVIDENCE_IF_CORRELATED = 9.0, 3.0
_SHARES = np.concatenate([[1.0, 0.99, 0.96, 0.9, 0.8, 0.65], np.geomspace(0.5, 1e-4, 16)])
STRONG = 0.8  # Of the power. The frequencies beyond it have no say in how far a fit is moved.
FEW_SWINGS = 12  # Frequencies.
LONG = 8192  # Points. From here they are trimmed to a length that transforms quickly.
# The share of the needed evidence that a first look must find. It sees less in a short series, of which
# the fit has absorbed more.
SHORT, HINT_IF_SHORT, HINT_IF_LONG = 1000, 0.3, 0.6


@lru_cache(maxsize=1)
def _turns(n: int) -> np.ndarray:
    return np.exp(np.arange(n // 2 + 1) * (-0.5j * math.pi / n)) * math.sqrt(2 / n)


def _cosine_power(values: np.ndarray) -> np.ndarray:
    """The squares of the orthonormal cosine transform along the last axis (Makhoul, 1980)."""
    n = values.shape[-1]
    half = np.fft.rfft(np.concatenate([values[..., ::2], values[..., 1::2][..., ::-1]], axis=-1))
    half *= _turns(n) if n <= LONG else _turns.__wrapped__(n)
    power = np.concatenate([half.real, half.imag[..., (n - 1) // 2 : 0 : -1]], axis=-1) ** 2
    power[..., 0] /= 2
    return power


@lru_cache(maxsize=4)
def _spectra(n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The edges of the bands of frequencies; each candidate's rho and share; the log of its spectrum in
    each band, and one over it. The first candidate is white noise."""
    edges = np.unique(np.concatenate([np.geomspace(1, n, 40), np.linspace(1, n, 12)]).astype(int) - 1)
    edges[-1] = n
    rhos = np.tanh(np.linspace(0, math.atanh(1 - 3 / n), 32))
    grid = np.array([(rho, share) for share in _SHARES for rho in rhos])
    spectra = _spectrum(grid[:, :1], grid[:, 1:], edges)
    return edges, grid, np.log(spectra), 1 / spectra


def _spectrum(rho: Any, share: Any, edges: np.ndarray) -> np.ndarray:
    middles = math.pi / edges[-1] * ((edges[1:] + edges[:-1] - 1) / 2).clip(0.5)
    return 1 - share + share * (1 - rho**2) / ((1 - rho) ** 2 + 4 * rho * np.sin(middles / 2) ** 2)


def _quick(n: int) -> int:
    """A length with small factors transforms quickly."""
    dropped = max(0, n.bit_length() - 7) * (n > LONG)
    return n >> dropped << dropped


def _bands(values: np.ndarray, curves: list[tuple[int, int]], edges: np.ndarray) -> np.ndarray:
    """A row of the power in each band, over all the rows and curves, and one of its count of frequencies."""
    found = np.zeros((2, edges.size))
    for begin, end in curves:
        power = _cosine_power(values[:, begin : begin + _quick(end - begin)]).sum(axis=0)
        own = -(-edges * power.size // edges[-1])
        found[0, 1:] += np.append(0, power.cumsum())[own[1:]]
        found[1] += own
    return found[:, 1:] - found[:, :-1]


def _gains(power: np.ndarray, dof: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """For each candidate, twice its gain in log likelihood over white noise, and its variance."""
    _, _, logs, inverses = _spectra(n)
    variances = inverses @ power / dof.sum()
    return -dof.sum() * np.log(variances / variances[0]) - logs @ dof, variances


def _gains_where_strong(
    power: np.ndarray, dof: np.ndarray, n: int, plain: Process
) -> tuple[np.ndarray, np.ndarray]:
    """The gains over `plain`, in the bands that hold nearly all of the power.

    Smooth residuals have next to none in the others, from which AR(1) would infer vast slow swings that the
    fit has absorbed. Here each candidate has the variance at which it leaves residuals of the real size.
    """
    edges, _, _, inverses = _spectra(n)
    spectra = np.vstack([1 / inverses, _spectrum(plain.rho, 1.0, edges)])
    variances = np.append(power.sum() / (spectra[:-1] @ dof), plain.variance)
    strong = power.cumsum() - power < STRONG * power.sum()
    expected = spectra[:, strong] * variances[:, None]
    likelihoods = -np.log(expected) @ dof[strong] - (1 / expected) @ power[strong]
    gains, variances = likelihoods[:-1] - likelihoods[-1], variances[:-1]
    if (
        dof[strong].sum() < FEW_SWINGS
    ):  # They say little of what the fit has absorbed, so they narrow nothing.
        gains[spectra[:-1, 0] * variances < spectra[-1, 0] * plain.variance] = 0.0
    return gains, variances


def find_drift(
    series: Series, residuals: np.ndarray, deviations: np.ndarray, plain: Correlation | None, floor: float
) -> Correlation | None:
    """None where white noise or the `plain` AR(1) will do. A sum of squares below `floor` is rounding."""
    curves = list(pairwise([*series.firsts.tolist(), len(series)]))
    n = _quick(max(end - begin for begin, end in curves))
    if min(n, len(series) - series.factor.rank) < FEWEST_POINTS:
        return None
    needed = EVIDENCE_IF_CORRELATED if plain else EVIDENCE_IF_WHITE
    if plain is None and len(curves) == 1:
        # A first look that needs no Jacobian. Sums of white noise are white, and fewer.
        sums = (residuals / deviations)[:n].reshape(-1, 1 << max(0, n.bit_length() - 16)).sum(axis=1)
        edges = _spectra(sums.size)[0]
        gains, _ = _gains(np.add.reduceat(_cosine_power(sums), edges[:-1]), edges[1:] - edges[:-1], sums.size)
        if not gains.max() > needed * (HINT_IF_SHORT if n < SHORT else HINT_IF_LONG):
            return None
    (left, basis), (edges, grid, _, _) = series.unexplained(residuals, deviations), _spectra(n)
    if not dot(left, left) > floor:
        return None
    power, dof = _bands(left[None], curves, edges)
    if basis is not None:  # The fit has taken the noise out of the frequencies that it could follow.
        dof = (dof - _bands(basis, curves, edges)[0]).clip(0)
    gains, variances = _gains_where_strong(power, dof, n, plain.process) if plain else _gains(power, dof, n)
    if not gains[best := int(np.argmax(gains))] > needed:
        return None
    # Of the candidates that fit about as well, the one that would move a mean the most.
    rho, share = grid.T
    slow = variances * (1 - share + share * (1 + rho) / (1 - rho))
    higher = int(np.argmax(np.where(gains >= gains[best] - 1, slow, 0.0)))
    found, other = (Process(float(rho[k]), float(variances[k]), float(share[k])) for k in (best, higher))
    # The search over many candidates gains about this much by chance.
    return Correlation(found, other, math.sqrt(gains[best] - 2 + (plain.evidence**2 if plain else 0.0)))

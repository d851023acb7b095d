"""A slow drift under white noise. Neighbouring points hardly show it, yet it moves a fit the most.

It is an AR(1) process with only a share of the variance, fitted to the residuals' cosine spectrum by
Whittle's likelihood. The same test finds a faint, broad feature that the model lacks.
"""

import math
from functools import lru_cache

import numpy as np

from gradfit.data.sums import dot
from gradfit.noise.correlation import Correlation, Process
from gradfit.noise.series import Series

FEWEST_POINTS = 48
# Twice the gain in log likelihood over plain AR(1) that is needed: where the noise seems white, and where
# it is known to be correlated.
EVIDENCE_IF_WHITE, EVIDENCE_IF_CORRELATED = 9.0, 3.0
_SHARES = np.concatenate([[1.0, 0.99, 0.96, 0.9, 0.8, 0.65], np.geomspace(0.5, 1e-4, 16)])
LONG = 8192  # Points. From here they are trimmed to a length that transforms quickly.
# The share of the needed evidence that a first look must find. It sees less in a short series, of which
# the fit has absorbed more.
SHORT, HINT_IF_SHORT, HINT_IF_LONG = 1000, 0.3, 0.6


def _cosine_power(values: np.ndarray) -> np.ndarray:
    """The squares of the orthonormal cosine transform along the last axis (Makhoul, 1980)."""
    n = values.shape[-1]
    half = np.fft.rfft(np.concatenate([values[..., ::2], values[..., 1::2][..., ::-1]], axis=-1))
    half *= np.exp(np.arange(half.shape[-1]) * (-0.5j * math.pi / n)) * math.sqrt(2 / n)
    power = np.concatenate([half.real, half.imag[..., (n - 1) // 2 : 0 : -1]], axis=-1) ** 2
    power[..., 0] /= 2
    return power


@lru_cache(maxsize=4)
def _spectra(n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Where each band of frequencies starts; each candidate's rho and share; the log of its spectrum in
    each band, and one over it. The first candidates are plain AR(1)."""
    firsts = np.unique(np.concatenate([np.geomspace(1, n, 40), np.linspace(1, n, 12)]).astype(int) - 1)[:-1]
    middles = math.pi / n * (firsts + (np.diff(firsts, append=n) - 1) / 2).clip(0.5)
    rhos = np.tanh(np.linspace(0, math.atanh(1 - 3 / n), 32))
    grid = np.array([(rho, share) for share in _SHARES for rho in rhos])
    rho, share = grid.T[..., None]
    spectra = 1 - share + share * (1 - rho**2) / ((1 - rho) ** 2 + 4 * rho * np.sin(middles / 2) ** 2)
    return firsts, grid, np.log(spectra), 1 / spectra


def _gains(residuals: np.ndarray, basis: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """For each candidate, twice its gain in log likelihood over white noise, and its variance."""
    firsts, _, logs, inverses = _spectra(residuals.size)
    power = np.add.reduceat(_cosine_power(residuals), firsts)
    dof = np.diff(firsts, append=residuals.size).astype(float)
    if basis is not None:  # The fit has taken the noise out of the frequencies that it could follow.
        dof = (dof - np.add.reduceat(_cosine_power(basis).sum(axis=0), firsts)).clip(0)
    variances = inverses @ power / dof.sum()
    return -dof.sum() * np.log(variances / variances[0]) - logs @ dof, variances


def find_drift(
    series: Series, residuals: np.ndarray, deviations: np.ndarray, plain: Correlation | None, floor: float
) -> Correlation | None:
    """None where white noise or the `plain` AR(1) will do. A sum of squares below `floor` is rounding."""
    if len(series) - series.factor.rank < FEWEST_POINTS:
        return None
    dropped = max(0, len(series).bit_length() - 7) * (len(series) > LONG)
    n = len(series) >> dropped << dropped  # A length with small factors transforms quickly.
    grid = _spectra(n)[1]
    needed, is_plain = EVIDENCE_IF_CORRELATED if plain else EVIDENCE_IF_WHITE, grid[:, 1] == 1
    if plain is None:  # A first look that needs no Jacobian. Sums of white noise are white, and fewer.
        sums = (residuals / deviations)[:n].reshape(-1, 1 << max(0, dropped - 9)).sum(axis=1)
        if not _gains(sums, None)[0].max() > needed * (HINT_IF_SHORT if n < SHORT else HINT_IF_LONG):
            return None
    left, basis = series.unexplained(residuals, deviations)
    if not dot(left, left) > floor:
        return None
    gains, variances = _gains(left[:n], None if basis is None else basis[:, :n])
    best = int(np.argmax(gains))
    rival = max(gains[is_plain].max(), plain.evidence**2 if n > LONG else 0.0) if plain else 0.0
    if not gains[best] > rival + needed:
        return None
    # Of the candidates that fit about as well, the one that would move a mean the most.
    rho, share = grid.T
    slow = variances * (1 - share + share * (1 + rho) / (1 - rho))
    higher = int(np.argmax(np.where(gains >= gains[best] - 1, slow, 0.0)))
    found, other = (Process(float(rho[k]), float(variances[k]), float(share[k])) for k in (best, higher))
    # The search over many candidates gains about this much by chance.
    return Correlation(found, other, math.sqrt(max(gains[best] - 2, plain.evidence**2 if plain else 0.0)))

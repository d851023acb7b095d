"""M-estimators: losses that grow more slowly than the square for residuals beyond `scale`."""

from functools import cache
from typing import Any

import numpy as np

from gradfit.data.points import Points
from gradfit.data.stack import Stack
from gradfit.models.functions import compute
from gradfit.models.parser import parse_formula
from gradfit.problem.likelihoods.likelihood import ROUNDING, Influence, Likelihood

MAD_OF_NORMAL = 0.6744897501960817
OUTLYING = 3.5  # Standard deviations from the curve (Iglewicz and Hoaglin, 1993).
DIFFERENCE_STEP = 1e-4  # For the derivative of ψ, as a share of the scale.
LEAST_PSI_PRIME = 0.05  # Where most points are outliers, its mean may vanish or turn negative.

_parsed = cache(parse_formula)


class Robust(Likelihood):
    is_robust = True

    def noise_is_known(self, weighted: bool) -> bool:
        return False

    def estimate_scale(
        self, residuals: np.ndarray, points: Points | Stack, n_free: Any, present: Any = True
    ) -> Any:
        """From the median residual, which the outliers hardly move."""
        # A fit can pass through as many points as it has parameters, and those say nothing of the noise.
        deviation = _median_size(residuals, max(0, n_free - 1), present) / MAD_OF_NORMAL
        if np.count_nonzero(deviation * deviation <= ROUNDING**2 * points.power):
            # Most points may lie right on the curve, or at zero.
            deviation = np.maximum(deviation, ROUNDING * _median_size(points.weigh(points.y), 0, present))
            deviation = np.where(deviation == 0, ROUNDING * np.abs(residuals).max(axis=-1), deviation)
            deviation = np.where(deviation == 0, 1.0, deviation)
        return self.cutoff * deviation

    def influence(self, residuals: np.ndarray, scale: Any, n_free: int, present: Any = True) -> Influence:
        formula, scale = _parsed(self.irls_weight, ()), np.asarray(scale)[..., None]
        step = DIFFERENCE_STEP * scale
        below, above = residuals - step, residuals + step
        low, own, high = (compute(formula, {"r": r, "scale": scale}) for r in (below, residuals, above))
        derivatives = (above * high - below * low) / (2 * step)
        count = residuals.shape[-1] if present is True else present.sum(axis=-1)
        mean, square, weight = (
            np.add.reduce(v, -1, where=present) / count for v in (derivatives, derivatives**2, own)
        )
        psi_prime = np.maximum(mean, LEAST_PSI_PRIME)
        few_points = 1 + n_free / count * (square - mean**2) / psi_prime**2
        return Influence((residuals.T * own.T * (few_points / psi_prime)).T, weight, psi_prime)

    def stabilised(self, residuals: np.ndarray, y: np.ndarray, scale: Any) -> np.ndarray:
        return residuals.clip(-scale, scale)

    def outliers(self, residuals: np.ndarray, scale: float) -> np.ndarray | None:
        return np.abs(residuals) > OUTLYING * scale / self.cutoff


def _median_size(values: np.ndarray, skipped: int, present: Any) -> Any:
    """The median absolute value along the last axis, less the `skipped` smallest."""
    sizes = np.abs(values)
    if present is True:
        n = sizes.shape[-1]
        middle, is_odd = divmod(min(skipped, n - 1) + n, 2)
        sizes.partition(middle)  # At one place: NumPy takes several times as long for two.
        upper = sizes.T[middle]
        return (upper + (upper if is_odd else sizes[..., :middle].max(axis=-1))) / 2
    ranked, counts = np.sort(np.where(present, sizes, np.inf)), present.sum(axis=-1)
    twice_middle, rows = np.minimum(skipped, counts - 1) + counts - 1, np.arange(len(ranked))
    return (ranked[rows, twice_middle // 2] + ranked[rows, (twice_middle + 1) // 2]) / 2


# These cutoffs keep 95 % of the efficiency of least squares under Gaussian noise (Holland and Welsch, 1977).
HUBER = Robust(
    "huber", "where(abs(r) < scale, r^2, scale*(2*abs(r) - scale))", "scale/max(abs(r), scale)", 1.345
)
SOFT_L1 = Robust("soft_l1", "2*r^2/(1 + sqrt(1 + (r/scale)^2))", "1/sqrt(1 + (r/scale)^2)", 1.287)
CAUCHY = Robust("cauchy", "scale^2*log1p((r/scale)^2)", "1/(1 + (r/scale)^2)", 2.385)

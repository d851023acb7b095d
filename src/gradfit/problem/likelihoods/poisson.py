"""Counts, whose variance is their expected value."""

from typing import Any

import numpy as np

from gradfit.data.points import Points
from gradfit.errors import InputError
from gradfit.problem.likelihoods.likelihood import Likelihood

VANISHING_COUNT = 1e-9  # As a share of the mean count.
LARGEST_DRAWN = 1e15  # NumPy's generator draws no larger counts, which are Gaussian anyway.


class Poisson(Likelihood):
    models_variance = True
    noise_name = "counting noise"

    def check(self, y: np.ndarray, weighted: bool) -> None:
        if weighted:
            raise InputError("The Poisson loss takes each point's variance from the model. Leave sigma out.")
        if self.is_impossible(lowest := y.min(initial=0.0)):
            raise InputError(
                f"The Poisson loss needs counts, but y goes down to {lowest:g}. "
                "Fit the raw counts, with a background term."
            )

    def is_impossible(self, y: np.ndarray) -> Any:
        return y < 0

    def noise_is_known(self, weighted: bool) -> bool:
        return True

    def fixed_scale(self, y: np.ndarray, present: Any = True) -> Any:
        mean = y.sum(axis=-1, where=present) / (y.shape[-1] if present is True else present.sum(axis=-1))
        return VANISHING_COUNT * (mean + (mean == 0))

    def stabilised(self, residuals: np.ndarray, y: np.ndarray, scale: Any) -> np.ndarray:
        """By Anscombe's transform."""
        return np.sqrt(y + 3 / 8) - np.sqrt(np.maximum(y - residuals, 0) + 3 / 8)

    def variance(self, fitted: np.ndarray, scale: float) -> Any:
        return np.maximum(fitted, scale)

    def variance_derivative(self, fitted: np.ndarray) -> Any:
        return 1.0

    def excess_kurtosis(self, fitted: np.ndarray, precision: Any = 1.0) -> np.ndarray:
        return np.divide(1, fitted, out=np.full(fitted.shape, np.inf), where=fitted > 0)

    def simulate(
        self, rng: np.random.Generator, fitted: np.ndarray, count: int, weights: Any = None
    ) -> np.ndarray:
        means, shape = fitted.clip(0), (count, fitted.size)
        if means.max() > LARGEST_DRAWN:
            return rng.normal(means, np.sqrt(means), shape).clip(0)
        return rng.poisson(means, shape).astype(float)

    def prediction_band(
        self, fitted: np.ndarray, half: np.ndarray, z: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Counts are skewed upwards (Cornish and Fisher, 1938), are whole and stop at zero."""
        middle = fitted + (z**2 - 1) / 6
        return np.ceil(middle - half - 0.5).clip(0) + 0.0, np.floor(middle + half + 0.5)

    def residual_label(self, points: Points) -> str:
        return "residual / √fit"


# The deviance. Below `scale`, a vanishing count, it goes on as a parabola, so that a model which dips
# under zero is led back instead of being undefined. The logarithm stays finite where y/f rounds to 0.
POISSON = Poisson(
    "poisson",
    "2*(y*log1p(max((y - max(f, scale))/max(f, scale), 1e-16 - 1)) - (y - max(f, scale)))"
    " + (max(f, scale) - f)*(2*y - f - max(f, scale))/scale",
    "1/max(f, scale)",
)

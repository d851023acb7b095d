"""Successes among trials, where the model is their probability.

The points hold the share that succeeded. Their sigma is its standard deviation at a probability of a half.
"""

from typing import Any

import numpy as np

from gradfit.data.points import Points
from gradfit.errors import InputError
from gradfit.problem.likelihoods.likelihood import Likelihood

VANISHING = 1e-10  # A probability. One minus it still has six digits.
CERTAIN = 1e-6  # A fitted probability so near to 0 or 1 is no longer set by any feasible number of trials.


def trials_of(weights: Any) -> np.ndarray:
    return np.square(weights / 2).round(6)


def _holds_shares(y: np.ndarray) -> Any:
    return ((y > 0) & (y < 1)).any(axis=-1, keepdims=True) & ~(y > 1).any(axis=-1, keepdims=True)


class Binomial(Likelihood):
    models_variance = derives_weights = takes_trials = True
    noise_name = "binomial noise"
    excess_evidence = (
        0.5  # Litters, tanks and batches often differ. Check with benchmarks/assays_accuracy.py.
    )
    level_range = (0.0, 1.0)

    def check(self, y: np.ndarray, weighted: bool) -> None:
        if _holds_shares(y).any():
            raise InputError("y holds shares, but the binomial loss needs counts. Multiply y by the trials.")

    @np.errstate(all="ignore")
    def observed(self, y: np.ndarray, stated: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        trials = np.ones(y.shape) if stated is None else stated.round(6)
        return np.where(_holds_shares(y), np.inf, y / trials), np.where(
            trials > 0, 0.5 / np.sqrt(trials), trials
        )

    def is_impossible(self, y: np.ndarray) -> Any:
        return (y < 0) | (y > 1)

    def refusal(self, point: Points) -> str:
        trials = trials_of(point.weights).item()
        remedy = "Give the trials." if trials == 1 else "Successes lie from 0 to the number of trials."
        return f"y is {point.y[0] * trials:g} successes in {trials:g} trial{'s' * (trials != 1)}. {remedy}"

    def noise_is_known(self, weighted: bool) -> bool:
        return True

    def fixed_scale(self, y: np.ndarray, present: Any = True) -> Any:
        return VANISHING

    def variance(self, fitted: np.ndarray, scale: Any) -> Any:
        return 4 * np.maximum(fitted * (1 - fitted), VANISHING)

    def is_settled(self, fitted: np.ndarray) -> Any:
        return (fitted == 0) | (fitted == 1)

    def pearson(self, points: Points, fitted: np.ndarray, scale: float) -> np.ndarray:
        """One death among the controls would otherwise pass for boundless overdispersion."""
        return np.where(self.is_settled(fitted), 0.0, super().pearson(points, fitted, scale))

    def rough_weights(self, points: Points, level: np.ndarray) -> np.ndarray:
        """Half a success and half a failure more keep an all-or-none group from outweighing the others."""
        trials = trials_of(points.weights)
        return points.weigh(self.variance((level * trials + 0.5) / (trials + 1), 0.0) ** -0.5)

    def excess_kurtosis(self, fitted: np.ndarray, precision: Any = 1.0) -> np.ndarray:
        """At most: one over the variance of the count."""
        return 16 / (precision * self.variance(fitted, 0.0) ** 2)

    def simulate(
        self, rng: np.random.Generator, fitted: np.ndarray, count: int, weights: Any = None
    ) -> np.ndarray:
        trials = trials_of(weights).round().clip(1)
        return rng.binomial(trials.astype(int), fitted.clip(0, 1), (count, fitted.size)) / trials

    def prediction_band(
        self, fitted: np.ndarray, half: np.ndarray, z: float
    ) -> tuple[np.ndarray, np.ndarray]:
        return (fitted - half).clip(0, 1), (fitted + half).clip(0, 1)

    def doubts(self, points: Points, fitted: np.ndarray, series: np.ndarray | None) -> list[str]:
        is_certain, found = fitted * (1 - fitted) < CERTAIN, []
        if (denied := is_certain & (np.abs(points.y - fitted) > CERTAIN**0.5)).any():
            found.append(
                f"At x = {points.x[0, denied][0]:g} the model rules out what was seen, so the fit may "
                "ignore that row. Allow for a natural response, as in c + (1 - c)*(...), or for immunity."
            )
        series = np.zeros(len(points), int) if series is None else series
        partial = np.unique(np.vstack([series, points.x])[:, ~is_certain], axis=1)[0].astype(int)
        if is_certain.any() and (np.bincount(partial, minlength=series.max() + 1) < 2).any():
            found.append(
                "At most one x has a partial response (complete separation), so that curve's slope or "
                "place has no finite estimate. Measure other doses, or fix or share the slope."
            )
        return found

    def residual_label(self, points: Points) -> str:
        return "residual / σ"


# The deviance. Within `scale` of 0 and 1 it goes on as a parabola, which leads a model back from beyond them.
_P = "clip(f, scale, 1 - scale)"
BINOMIAL = Binomial(
    "binomial",
    f"w^2/2*(where(y > 0, y*log1p((y - {_P})/{_P}), 0)"
    f" + where(y < 1, (1 - y)*log1p(({_P} - y)/(1 - {_P})), 0) + ({_P} - f)*(2*y - f - {_P})/(2*scale))",
    f"1/(4*{_P}*(1 - {_P}))",
)

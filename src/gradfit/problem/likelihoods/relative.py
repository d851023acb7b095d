"""Noise in proportion to the curve, by the quasi-likelihood of the gamma distribution.

Its minimum is where least squares with the weights 1/f² reproduces itself. Minimising Σ((y - f)/f)² would
raise the curve, and Σ((y - f)/y)² lower it. The points' sigma is |y|, which frees every sum from y's unit.
"""

from typing import Any

import numpy as np

from gradfit.data.points import Points
from gradfit.errors import InputError
from gradfit.problem.likelihoods.likelihood import Likelihood

VANISHING = 1e-6  # The curve over the reading.


class Relative(Likelihood):
    models_variance = derives_weights = True
    noise_name = "proportional noise"

    def observed(self, y: np.ndarray, stated: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        return y, np.abs(y)

    def is_impossible(self, y: np.ndarray) -> Any:
        return y * np.nansum(np.sign(y), axis=-1, keepdims=True) <= 0

    def refusal(self, point: Points) -> str:
        return (
            f"y is {point.y[0]:g}, but noise in proportion to the curve never reaches or crosses 0. "
            "Fit the raw readings with a background term, or leave such rows out."
        )

    def check_curve(self, points: Points, fitted: np.ndarray) -> None:
        for row in np.flatnonzero(fitted == 0)[:1]:
            raise InputError(
                f"The model is 0 at x = {points.x[0, row]:g}, where noise in proportion to it cannot give "
                f"{points.y[row]:g}. Leave that point out, or add a background term."
            )

    def noise_is_known(self, weighted: bool) -> bool:
        return False

    def fixed_scale(self, y: np.ndarray, present: Any = True) -> Any:
        return 1.0  # The formulas do not use it.

    def stated_weights(self, points: Points) -> Any:
        return points.weigh(np.abs(points.y))

    def variance(self, fitted: np.ndarray, scale: Any) -> Any:
        return np.square(fitted)

    def rough_weights(self, points: Points, level: np.ndarray) -> np.ndarray:
        return points.weigh(np.ones(len(points)))

    def residual_label(self, points: Points) -> str:
        return "residual / fit"


# Where the curve all but vanishes, the deviance goes on as a parabola, to lead it back from beyond 0.
_U = f"max(f/y, {VANISHING})"
RELATIVE = Relative(
    "relative",
    f"(w*y)^2*(2*((1 - {_U})/{_U} + log({_U})) + ({_U} - f/y)*(2 - f/y - {_U})/{VANISHING}^2)",
    f"1/{_U}^2",
)

"""How data scatter about a model. A new kind is a subclass in a file of its own, listed in `LOSSES`.

Arrays have the points along their last axis. With a leading axis they hold a curve in each row, and
`present` marks the entries that are points.
"""

from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gradfit.data.points import Points
from gradfit.data.stack import Stack
from gradfit.models.losses import Loss

ROUNDING = 1e-12  # Residuals below this share of the data are no measure of the noise.


class Influence(NamedTuple):
    """A fit seen as least squares (Huber, Robust Statistics, 1981, section 7.6)."""

    pseudo_residuals: np.ndarray  # They would move a least-squares fit as the real ones move this one.
    weight: Any = 1.0  # The mean weight of a point in the Gram matrix.
    psi_prime: Any = 1.0  # The mean of half the cost's second derivative.


@dataclass(frozen=True)
class Likelihood(Loss):
    """A loss, and the statistics that go with it.

    The methods describe Gaussian noise of the size that sigma or the residuals give. A subclass overrides
    those in which it differs.
    """

    cutoff: float = 1.0  # An estimated `scale`, in standard deviations of the noise.
    relative_sigma: bool = field(default=False, compare=False)  # Sigma gives only the points' weights.

    is_robust: ClassVar[bool] = False  # Outliers are expected, and `scale` is estimated along with the fit.
    models_variance: ClassVar[bool] = False  # A point's variance follows from its fitted value.
    derives_weights: ClassVar[bool] = False  # The points' weights come from `observed`, and are no sigma.
    takes_trials: ClassVar[bool] = False
    level_range: ClassVar[tuple[float, float] | None] = None  # Where a dose response's plateaus must lie.
    noise_name: ClassVar[str] = "sigma"  # What says how large the noise should be.
    excess_evidence: ClassVar[float] = 3.4  # In standard deviations: what shows that it is larger.

    def check(self, y: np.ndarray, weighted: bool) -> None:
        """Raise an `InputError` for data that this likelihood cannot describe."""

    def is_impossible(self, y: np.ndarray) -> Any:
        """Which values `check` would refuse."""
        return False

    def observed(self, y: np.ndarray, stated: Any) -> tuple[np.ndarray, Any]:
        """The y and the sigma that the points hold, from y and from what was given in sigma's place."""
        return y, stated

    def check_curve(self, points: Points, fitted: np.ndarray) -> None:
        """Raise an `InputError` for a fitted curve from which the points cannot have come."""

    def refusal(self, point: Points) -> str:
        """Why an `observed` point is impossible."""
        raise NotImplementedError

    def stated_weights(self, points: Points) -> Any:
        """A point's standard deviation is the root of its `variance` over this."""
        return 1.0 if points.weights is None else points.weights

    def residuals(self, points: Points, fitted: np.ndarray) -> np.ndarray:
        """In units of sigma. Where the weights are no sigma, they are Pearson's."""
        if not self.derives_weights:
            return points.weigh(points.y - fitted)
        return np.where(getattr(points, "present", True), self.pearson(points, fitted, 0.0), 0.0)

    @np.errstate(all="ignore")
    def pearson(self, points: Points, fitted: np.ndarray, scale: float) -> np.ndarray:
        """The residuals over their standard deviation, as far as it is stated or modelled."""
        return (points.y - fitted) * self.stated_weights(points) / np.sqrt(self.variance(fitted, scale))

    def is_settled(self, fitted: np.ndarray) -> Any:
        """Where the model leaves no room for noise. Such a point says nothing of the parameters."""
        return np.zeros(fitted.shape, bool)

    def doubts(self, points: Points, fitted: np.ndarray, series: np.ndarray | None) -> list[str]:
        """Warnings on a fit. `series` numbers each point's curve."""
        return []

    def rough_weights(self, points: Points, level: np.ndarray) -> np.ndarray:
        """With these, least squares comes close to a modelled variance. `level` is a guess at the curve."""
        # An empty bin has the variance of one count: 1 or, if scaled, three times the least mean of three.
        return self.variance(level, min(1.0, level[level > 0].min(initial=1.0) * 3)) ** -0.5

    def noise_is_known(self, weighted: bool) -> bool:
        """Whether the size of the noise is known beforehand, and not taken from the residuals."""
        return weighted and not self.relative_sigma

    def fixed_scale(self, y: np.ndarray, present: Any = True) -> Any:
        """`scale`, where the data alone set it."""
        return 0.0

    def estimate_scale(
        self, residuals: np.ndarray, points: Points | Stack, n_free: Any, present: Any = True
    ) -> Any:
        """`scale` as the residuals of a fit show it. They are in units of sigma."""
        dof = np.maximum(np.broadcast_to(present, residuals.shape).sum(axis=-1) - n_free, 1)
        deviation = np.sqrt(np.vecdot(residuals, residuals) / dof)
        return np.maximum(deviation, ROUNDING * points.power**0.5) + (points.power == 0)

    def influence(self, residuals: np.ndarray, scale: Any, n_free: int, present: Any = True) -> Influence:
        return Influence(residuals)

    def stabilised(self, residuals: np.ndarray, y: np.ndarray, scale: Any) -> np.ndarray:
        """The residuals, transformed so that noise is about even and normal."""
        return residuals

    def outliers(self, residuals: np.ndarray, scale: float) -> np.ndarray | None:
        return None

    def variance(self, fitted: np.ndarray, scale: float) -> Any:
        """Of a point with this fitted value, up to a factor that all the points have."""
        return 1.0

    def variance_derivative(self, fitted: np.ndarray) -> Any:
        """By the fitted value."""
        return 0.0

    def excess_kurtosis(self, fitted: np.ndarray, precision: Any = 1.0) -> np.ndarray:
        """Of points with these fitted values, and with `precision` as one over their variance."""
        return np.broadcast_to(0.0, fitted.shape)

    def simulate(
        self, rng: np.random.Generator, fitted: np.ndarray, count: int, weights: Any = None
    ) -> np.ndarray:
        """Rows of new data. Only a likelihood that models all of the noise knows enough to draw them."""
        raise NotImplementedError

    def prediction_band(
        self, fitted: np.ndarray, half: np.ndarray, z: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Where new points fall, given the half-width that `z` standard deviations span."""
        return fitted - half, fitted + half

    def residual_label(self, points: Points) -> str:
        """For a plot of the residuals over their standard deviation."""
        return "residual" if points.weights is None else "residual / σ"

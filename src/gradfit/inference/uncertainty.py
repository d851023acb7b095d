"""From a solution to the error of anything that depends on its parameters."""

import numpy as np

from gradfit.inference.noise import Noise, Pattern, find_pattern
from gradfit.inference.series import Series
from gradfit.inference.standard_errors import StandardErrors
from gradfit.inference.student import NORMAL_95, student_95, student_95_of
from gradfit.lazy import lazy
from gradfit.solvers.solution import Solution

MOST_KNOTS = 1024


class Uncertainty(StandardErrors):
    """The standard errors of one fit, and intervals that allow for the noise which its residuals show."""

    solution: Solution

    def examine(self) -> tuple[Series, Pattern]:
        """The residuals along x and what they show. These are as long as the data, so they are not kept."""
        with np.errstate(all="ignore"):
            series = Series.of(self.solution, self.spread)
            return series, find_pattern(series, self.absolute)

    @lazy
    def _examined(self) -> tuple[Noise | None, np.ndarray, np.ndarray]:
        series, pattern = self.examine()
        with np.errstate(all="ignore"):
            usual = (
                self.variance / series.gain
                if pattern.shape is None
                else pattern.shape * pattern.process.variance
            )
            if self.solution.problem.loss.models_variance:  # Relative to the expected count.
                variances = np.broadcast_to(usual, len(series))
            else:
                variances = usual * series.sizes / series.points.weigh(np.ones(len(series))) ** 2
            # With several variables there is no line along which to follow the noise.
            x = series.points.x
            along_x = len(x) == 1 and (x[0, 1:] > x[0, :-1]).all()
            stride = -(-len(series) // MOST_KNOTS) if along_x else len(series)
            firsts = np.arange(0, len(series), stride)
            knots = np.array([np.add.reduceat(row, firsts) for row in (x[0], variances)])
            counts = self.solution.problem.loss.models_variance
            leans = series.leans(self.directions) if counts else np.zeros(series.theta.size)
            return pattern.noise(series), knots / np.diff(firsts, append=len(series)), leans

    @lazy
    def noise(self) -> Noise | None:
        """None where the residuals look like white noise of the stated size."""
        return self._examined[0]

    @lazy
    def scatter(self) -> np.ndarray:
        """A row of x, and a row of the variance of one measurement there."""
        return self._examined[1]

    @lazy
    def leans(self) -> np.ndarray:
        """By how much each free parameter's variance grows with its value. Zero but for counts."""
        return self._examined[2]

    @property
    def student(self) -> float:
        """The half-width of the conventional interval, in standard errors."""
        return NORMAL_95 if self.absolute else student_95_of(int(self.freedom))

    def half_widths(self, gradients: np.ndarray) -> np.ndarray:
        """Of the 95 % intervals of quantities with these gradients in `theta`, a row each."""
        errors = self.covariance.stderr(gradients)
        if self.noise is None:
            return self.student * errors
        with np.errstate(all="ignore"):
            variances, freedom = self.noise.variances(gradients @ self.spread.root)
            return np.where(errors < np.inf, student_95(freedom) * np.sqrt(variances), np.inf)

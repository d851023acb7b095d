"""From a solution to the error of anything that depends on its parameters."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gradfit.inference.covariance import Covariance
from gradfit.inference.standard_errors import ParameterErrors, StandardErrors
from gradfit.inference.student import NORMAL_95, student_95, student_95_of
from gradfit.lazy import lazy
from gradfit.noise.pattern import Noise, Pattern, find_pattern
from gradfit.noise.series import Series
from gradfit.solvers.factor import CovarianceFactor
from gradfit.solvers.solution import Solution

MOST_KNOTS = 1024
LEAST_SHARE = (
    1e-8  # Of the information in a direction. Where the points give less, other blocks alone set it.
)


class NoiseModel(NamedTuple):
    noise: Noise | None  # None where the residuals look like white noise of the stated size.
    scatter: np.ndarray  # A row of x, and a row of the variance of one measurement there.
    variance_derivative: np.ndarray  # Of each free parameter's variance by its value. Zero but for counts.


class Uncertainty(StandardErrors):
    """The standard errors of one fit, and intervals that allow for the noise which its residuals show."""

    solution: Solution

    def __init__(
        self,
        solution: Solution,
        covariance: Covariance | None = None,
        errors: ParameterErrors | None = None,
        noise_model: NoiseModel | None = None,
    ) -> None:
        self.solution, self._covariance, self._errors, self._noise_model = (
            solution,
            covariance,
            errors,
            noise_model,
        )

    @property
    def factor(self) -> CovarianceFactor:
        return self.covariance.factor

    @property
    def jumps(self) -> list[int]:
        return np.flatnonzero(self.covariance.jumps).tolist()

    @property
    def dof(self) -> int:
        return int(self.covariance.dof)

    @property
    def variance(self) -> float:
        return float(self.covariance.variance)

    @property
    def absolute(self) -> bool:
        return self.solution.problem.noise_is_known

    def examine(self) -> tuple[Series, Pattern]:
        """The residuals along x and what they show. These are as long as the data, so they are not kept."""
        with np.errstate(all="ignore"):
            factor = self.factor
            if self.solution.problem.blocks:
                vectors, shares = self._informed
                factor = factor._replace(root=factor.root @ (vectors / np.sqrt(shares)))
            series = Series.of(self.solution, factor)
            return series, find_pattern(series, self.absolute)

    @lazy
    def _informed(self) -> tuple[np.ndarray, np.ndarray]:
        """Beside other blocks: the directions that the points inform, and their share of the information."""
        rows = self.solution.problem.block_rows(self.solution.theta)[:, :-1] @ self.factor.root
        shares, vectors = np.linalg.eigh(np.eye(self.factor.rank) - rows.T @ rows)
        return vectors[:, shares > LEAST_SHARE], shares[shares > LEAST_SHARE]

    def _with_blocks(self, noise: Noise) -> Noise:
        """The points' noise acts through their share of the information. The blocks' is as stated."""
        through = self._informed[0] * np.sqrt(self._informed[1])
        stated = (np.eye(self.factor.rank) - through @ through.T) * self.variance
        covariance, variants = (
            through @ own @ through.T + stated for own in (noise.covariance, noise.variants)
        )
        return noise._replace(covariance=covariance, variants=variants)

    @lazy
    def noise_model(self) -> NoiseModel:
        return self._noise_model or self._examined()

    @np.errstate(all="ignore")
    def _examined(self) -> NoiseModel:
        (series, pattern), problem = self.examine(), self.solution.problem
        noise, derivative = pattern.noise(series), np.zeros(series.theta.size)
        usual = (
            self.variance / series.gain if pattern.shape is None else pattern.shape * pattern.process.variance
        )
        if problem.blocks:
            noise, series = noise and self._with_blocks(noise), replace(series, factor=self.factor)
        if problem.loss.models_variance:  # Relative to the modelled variance.
            variances, derivative = (
                np.broadcast_to(
                    usual * np.mean(problem.loss.stated_weights(problem.points) ** -2.0), len(series)
                ),
                series.variance_derivative(self.directions),
            )
        else:
            variances = usual * series.sizes / series.points.weigh(np.ones(len(series))) ** 2
        # With several variables there is no line along which to follow the noise.
        x = series.points.x
        along_x = len(x) == 1 and (x[0, 1:] > x[0, :-1]).all()
        firsts = np.arange(0, len(series), -(-len(series) // MOST_KNOTS) if along_x else len(series))
        knots = np.array([np.add.reduceat(row, firsts) for row in (x[0], variances)])
        return NoiseModel(noise, knots / np.diff(firsts, append=len(series)), derivative)

    @property
    def noise(self) -> Noise | None:
        return self.noise_model.noise

    @property
    def student(self) -> float:
        """The half-width of the conventional interval, in standard errors."""
        return NORMAL_95 if self.absolute else student_95_of(self.dof)

    def half_widths(self, gradients: np.ndarray) -> np.ndarray:
        """Of the 95 % intervals of quantities with these gradients in `theta`, a row each."""
        errors = self.covariance.stderr(gradients)
        if self.noise is None:
            return self.student * errors
        with np.errstate(all="ignore"):
            variances, dof = self.noise.variances(gradients @ self.factor.root)
            return np.where(errors < np.inf, student_95(dof) * np.sqrt(variances), np.inf)

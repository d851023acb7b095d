"""The half-width of anything that is linear in the parameters, under the noise that the residuals show."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gradfit.inference.standard_errors import StandardErrors
from gradfit.inference.student import NORMAL_95, student_95, student_95_of
from gradfit.lazy import lazy
from gradfit.noise.detection import find_pattern
from gradfit.noise.entries import as_squares, series_of
from gradfit.noise.pattern import WHITE, Noise, Pattern
from gradfit.noise.series import Series
from gradfit.problem.problem import Problem
from gradfit.solvers.factor import CovarianceFactor
from gradfit.solvers.solution import Solution


class NoiseModel(NamedTuple):
    noise: Noise | None  # None where the residuals look like white noise of the stated size.
    scatter: np.ndarray  # A row of x, one of a measurement's variance there, and any that label the curves.
    variance_derivative: np.ndarray  # Of each free parameter's variance by its value. Zero but for counts.


class Widths(StandardErrors):
    solution: Solution
    _noise_model: NoiseModel | None = None
    _usual = WHITE

    @lazy
    def weighted(self) -> Problem:
        """Least squares, with the weights that the loss has given the points."""
        problem, theta = self.solution.problem, self.solution.theta
        return problem if problem.loss.is_quadratic else as_squares(problem, problem.reweighted(theta))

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

    @np.errstate(all="ignore")
    def examine(self) -> tuple[Series, Pattern]:
        """The residuals along x and what they show. These are as long as the data, so they are not kept."""
        series = series_of(self.solution, self.factor)
        return series, find_pattern(series, self.absolute, self._usual)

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
        if noise and series.factor is not self.factor:
            noise = noise.through(*series.relative_to(self.factor, self.variance))
        if problem.loss.models_variance:  # Relative to the modelled variance.
            usual = usual * np.mean(problem.loss.stated_weights(problem.points) ** -2.0)
            variances, whole = np.broadcast_to(usual, len(series)), replace(series, factor=self.factor)
            derivative = whole.variance_derivative(self.directions) * (
                1.0 if self.absolute else self.variance
            )
        else:
            own = usual
            if pattern.dof <= len(series) and (repeats := series.sizes.sum() - len(series)):
                # Repeats share all but their own scatter, which is known to more degrees of freedom.
                better_known = (student_95(repeats) / student_95(pattern.dof)) ** 2
                own = usual * min(1.0, (series.scatter / usual).sum() / repeats * better_known)
            variances = (usual + own * (series.sizes - 1)) / series.points.weigh(np.ones(len(series))) ** 2
        return NoiseModel(noise, series.knots(variances), derivative)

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
            variances, dof = self.noise.variances(parts := gradients @ self.factor.root)
            halves = student_95(dof) * np.sqrt(variances)
            if self.noise.ceiling is not None:
                most = np.sqrt(np.einsum("ij,ij->i", parts @ self.noise.ceiling, parts))
                halves = np.fmin(halves, np.fmax(most, self.student * errors * self.absolute))
            return np.where(errors < np.inf, halves, np.inf)

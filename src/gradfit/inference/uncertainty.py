"""From a solution to the error of anything that depends on its parameters."""

import math
from dataclasses import replace
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from gradfit.errors import InputError
from gradfit.inference.covariance import Covariance
from gradfit.inference.estimate import Interval
from gradfit.inference.standard_errors import ParameterErrors, StandardErrors
from gradfit.inference.student import NORMAL_95, student_95, student_95_of
from gradfit.lazy import lazy
from gradfit.models.calling import check_unchanged
from gradfit.noise.pattern import WHITE, Character, Noise, Pattern, find_pattern
from gradfit.noise.series import Series, as_squares
from gradfit.problem.problem import Problem
from gradfit.search.ranking import Alternatives
from gradfit.solvers.factor import CovarianceFactor
from gradfit.solvers.solution import Solution

# The work of profiling every parameter, as points times parameters times a Gram matrix's share: about half a
# second's at most. An evaluation from Python costs as much as this many.
MOST_WORK, PYTHON_CALL = 1e8, 3e6


class Effort(Enum):
    """How closely the intervals follow a model's nonlinearity."""

    TANGENT = "tangent"  # Not at all, since the model or the points are not at hand.
    BEND = "bend"  # To second order, by two evaluations for each quantity.
    PROFILE = "profile"  # By refits.


class NoiseModel(NamedTuple):
    noise: Noise | None  # None where the residuals look like white noise of the stated size.
    scatter: np.ndarray  # A row of x, one of a measurement's variance there, and any that label the curves.
    variance_derivative: np.ndarray  # Of each free parameter's variance by its value. Zero but for counts.


class Uncertainty(StandardErrors):
    """The standard errors of one fit, and what its intervals rest on."""

    solution: Solution
    # What `intervals.py` has found: those of the free parameters, whether the model is linear across all of
    # them, and which are amplitudes that noise could have given.
    free_intervals: list[Interval] | None = None
    is_straight = False
    by_chance: tuple[int, ...] = ()

    def __init__(
        self,
        solution: Solution,
        covariance: Covariance | None = None,
        errors: ParameterErrors | None = None,
        noise_model: NoiseModel | None = None,
        effort: Effort | None = None,
        usual: Character = WHITE,
        alternatives: Alternatives = list,
    ) -> None:
        self.solution, self._covariance, self._errors, self._noise_model = (
            solution,
            covariance,
            errors,
            noise_model,
        )
        self._effort, self._usual, self._alternatives = effort, usual, alternatives
        self.intervals: dict[str, Interval] = {}  # By formula, as they were found or saved.

    def __getstate__(self) -> dict[str, Any]:
        return {"rivals": self.rivals} | vars(self) | {"_alternatives": list}

    @lazy
    def rivals(self) -> list[tuple[StandardErrors, float]]:
        """The same peaks in other forms that fit about as well, and how far each is behind."""
        found = self._alternatives() if self.effort is not Effort.TANGENT else []
        return [(StandardErrors(solution), behind) for solution, behind in found]

    @lazy
    def effort(self) -> Effort:
        problem, p = self.solution.problem, self.solution.theta.size
        try:
            check_unchanged(problem.curve.model, math.sqrt(self.variance) if not self.absolute else 0.0)
        except InputError:
            return Effort.TANGENT
        work = len(problem.points) * p * (p + 100) + (0 if problem.is_compiled else PYTHON_CALL)
        work *= p if problem.evaluator.has_exact_derivatives else p * p
        found = Effort.PROFILE if work < MOST_WORK else Effort.BEND
        return self._effort or (found if math.isfinite(self.solution.cost) else Effort.TANGENT)

    @lazy
    def weighted(self) -> Problem:
        """Least squares, with the weights that the loss has given the points."""
        problem = self.solution.problem
        return (
            problem
            if problem.loss.is_quadratic
            else as_squares(problem, problem.reweighted(self.solution.theta))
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

    @np.errstate(all="ignore")
    def examine(self) -> tuple[Series, Pattern]:
        """The residuals along x and what they show. These are as long as the data, so they are not kept."""
        series = Series.of(self.solution, self.factor)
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
            variances, own = np.broadcast_to(usual, len(series)), replace(series, factor=self.factor)
            derivative = own.variance_derivative(self.directions) * (1.0 if self.absolute else self.variance)
        else:
            variances = usual * series.sizes / series.points.weigh(np.ones(len(series))) ** 2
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

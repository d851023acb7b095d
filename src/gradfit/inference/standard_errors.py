"""The standard errors of one fit or of a stack of them, and which parameters have none."""

import math
from typing import Any, NamedTuple

import numpy as np

from gradfit.inference.covariance import Covariance, noise_variance
from gradfit.lazy import lazy
from gradfit.models.constraints import UNBOUNDED
from gradfit.problem.curve import columns_of
from gradfit.problem.problem import Problem
from gradfit.solvers.factor import Solved
from gradfit.solvers.steps import inverse_root

EXACT = 1e-12  # Noise below this share of the data is rounding, which determines nothing.
WEAK = 3.0  # Standard errors over the value, from which a parameter is looked at more closely.
ALIKE = 0.99  # The correlation from which one parameter only makes up for another.


def is_plain(value: Any, stderr: Any, linear: float) -> Any:
    """Whether an error can be taken as it comes: it is neither rounding nor far beyond the value."""
    size = abs(value)
    return (stderr > EXACT * size) & (stderr < math.inf if linear else stderr <= WEAK * size)


class ParameterErrors(NamedTuple):
    stderr: list[Any]  # Of each free parameter: a number, or an array along a stack's curves.
    # Which have an error that is finite in arithmetic, but means nothing. None where that is plainly none.
    weakly_identified: np.ndarray | None


class StandardErrors:
    """Each record is computed when it is first read, unless it is given."""

    def __init__(
        self, solution: Solved, covariance: Covariance | None = None, errors: ParameterErrors | None = None
    ) -> None:
        self.solution, self._covariance, self._errors = solution, covariance, errors

    @lazy
    def values(self) -> dict[str, Any]:
        return self.solution.problem.curve.named(self.solution.theta)

    @lazy
    def free_values(self) -> list[Any]:
        return columns_of(self.solution.problem.curve.to_user(self.solution.theta))

    @lazy
    def covariance(self) -> Covariance:
        return self._covariance or Covariance.of(self.solution)

    @lazy
    def errors(self) -> ParameterErrors:
        return self._errors or self._plain_errors() or self._screened_errors()

    @property
    def stderr(self) -> list[Any]:
        return self.errors.stderr

    @property
    def directions(self) -> np.ndarray:
        return self.solution.problem.curve.user_gradients

    def _plain_errors(self) -> ParameterErrors | None:
        """A short cut for one fit, where the solver has left all that is needed and nothing is in doubt."""
        solution, curve = self.solution, self.solution.problem.curve
        if self._covariance or solution.theta.ndim > 1 or solution.variances is None or solution.gram is None:
            return None
        if curve.layout.polynomial:
            lengths = np.hypot.reduce(curve.to_user(inverse_root(solution.gram)[0].T)).tolist()
        else:
            lengths = list(map(math.sqrt, solution.variances.tolist()))
        noise = math.sqrt(noise_variance(solution, solution.problem.points.y.size - len(lengths)))
        errors = [length * noise for length in lengths]
        plain = all(map(is_plain, self.free_values, errors, curve.layout.linear.tolist()))
        return ParameterErrors(errors, None) if plain else None

    def _screened_errors(self) -> ParameterErrors:
        errors = self.covariance.stderr(self.directions)
        weak = self._weakly_identified(errors)
        return ParameterErrors(columns_of(np.where(weak, np.inf, errors)), weak if weak.any() else None)

    @np.errstate(all="ignore")
    def _weakly_identified(self, errors: np.ndarray) -> np.ndarray:
        problem, theta = self.solution.problem, self.solution.theta
        factor, rounding = self.covariance.factor, 10 * EXACT / np.sqrt(problem.n_points)
        # The parameters' sizes bound the data's, so that only an exact fit has to look at the data.
        sizes = np.einsum("...i,...i", factor.column_norms, np.abs(theta))
        if not problem.noise_is_known and (np.sqrt(self.covariance.variance) < rounding * sizes).any():
            least = self.covariance.stderr(self.directions, rounding**2 * problem.points.power)
            errors = np.maximum(errors, least)
        moving = (problem.bounds[0] < problem.bounds[1]) & (problem.curve.layout.linear == 0)
        suspect = (errors > WEAK * np.abs(theta)) & (errors < np.inf) & moving
        if not suspect.any():
            return suspect
        found = _far_from_linear(problem, *np.atleast_2d(theta, errors, suspect)).reshape(theta.shape)
        # A linear parameter that only makes up for such a one is no better known.
        return found | (self.follows(found) & (errors > WEAK * np.abs(problem.curve.to_user(theta))))

    @np.errstate(all="ignore")
    def follows(self, others: np.ndarray) -> np.ndarray:
        """Which parameters move as one of these does."""
        unit = self.directions @ self.covariance.factor.root
        unit /= np.linalg.norm(unit, axis=-1, keepdims=True)
        return ((np.abs(unit @ unit.mT) > ALIKE) & others[..., None, :]).any(axis=-1)

    def stderr_of(self, gradients: np.ndarray) -> np.ndarray:
        """For quantities with these gradients in the user's free parameters, a row each."""
        layout = self.solution.problem.curve.layout
        errors = self.covariance.stderr(gradients @ self.directions if layout.polynomial else gradients)
        if (weak := self.errors.weakly_identified) is None:
            return errors
        # A peak's shape parameter is weakly identified where all its values give much the same peak, as a
        # large exponent of Pearson VII does. The area and the widths are then as well known as ever.
        uses, shapes = gradients != 0, np.array([name in layout.model.limits for name in layout.free], bool)
        uses &= ~shapes | ~(uses & ~shapes).any(axis=-1, keepdims=True)
        return np.where((uses & weak[..., None, :]).any(axis=-1), np.inf, errors)


def _far_from_linear(
    problem: Problem, theta: np.ndarray, stderr: np.ndarray, suspect: np.ndarray
) -> np.ndarray:
    """Over which suspects' errors the curve leaves its tangent. Each array has a row for each fit.

    A large relative error alone is no fault: a centre or a rate may simply be near zero.
    """
    layout, found = problem.curve.layout, suspect.copy()
    for k in np.flatnonzero(suspect.any(axis=0)):
        rows = np.flatnonzero(suspect[:, k])
        # Outside its range a shape's parameter means nothing, so the probes keep within it.
        least, most = layout.model.limits.get(layout.free[k], UNBOUNDED)
        reach, centre = np.minimum(stderr[rows, k], (most - least) / 2), theta[rows]
        centre[:, k] = centre[:, k].clip(least + reach, most - reach)
        step = np.outer(reach, np.arange(theta.shape[1]) == k)
        below, middle, half, above = (problem.probe(rows, centre + t * step) for t in (-1, 0, 0.5, 1))
        even, odd = above + below - 2 * middle, above + middle - 2 * half
        bend = np.maximum(np.abs(even).max(axis=1), 4 * np.abs(odd).max(axis=1))
        straight = bend < np.abs(above - below).max(axis=1) / 2
        found[rows, k] = ~straight | (stderr[rows, k] > most - least)
    return found

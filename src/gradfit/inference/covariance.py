"""The conventional covariance of the fitted parameters: (JᵀJ)⁻¹ times the variance of the noise.

For a stack of curves, every array here has a leading curve axis.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gradfit.solvers.breaks import breaks_of
from gradfit.solvers.factor import CovarianceFactor, Solved
from gradfit.solvers.scales import leverages


class Covariance(NamedTuple):
    factor: CovarianceFactor
    jumps: np.ndarray  # Which parameters place a step. They have no derivative, but were fitted all the same.
    dof: Any
    variance: Any  # Of the noise: the factor on (JᵀJ)⁻¹.

    @classmethod
    def of(cls, solution: Solved) -> "Covariance":
        factor, jumps = CovarianceFactor.of(solution), np.zeros(solution.theta.shape, bool)
        dof = solution.problem.n_points - factor.rank
        if solution.problem.blocks:  # What they determine costs the points no degree of freedom.
            dof = dof + np.rint(
                leverages(solution.problem.block_rows(solution.theta), factor.root).sum(axis=-1)
            )
        if factor.null_space.size:
            for k, _ in breaks_of(solution.problem.curve.layout):
                jumps[..., k] = ~factor.root[..., k, :].any(axis=-1)
            dof = dof - jumps.sum(axis=-1)
        return cls(factor, jumps, dof, noise_variance(solution, dof))

    @np.errstate(all="ignore")
    def stderr(self, gradients: np.ndarray, variance: Any = None) -> np.ndarray:
        """Of quantities with these gradients in `theta`, a row each."""
        root, used = self.factor.root, gradients
        if gradients.ndim == 2:  # A peak's area rests on three parameters of hundreds.
            columns = np.nonzero(gradients.any(axis=0))[0]
            root, used = root.take(columns, -2), gradients.take(columns, 1)
        parts = used @ root
        lengths = np.sqrt(np.einsum("...i,...i", parts, parts))
        errors = (lengths.T * np.sqrt(self.variance if variance is None else variance)).T
        if self.factor.null_space.size or not math.isfinite(errors.sum()):
            errors[lengths == 0] = 0.0
            errors[self.factor.is_undetermined(gradients) | np.isnan(errors)] = np.inf
        return errors


def noise_squares(solution: Solved) -> Any:
    """The sum of squares from which the noise is estimated."""
    if solution.problem.loss.is_quadratic:
        return solution.cost
    pseudo_residuals, weight, _ = solution.problem.influence(solution.theta)
    return weight * np.einsum("...i,...i", pseudo_residuals, pseudo_residuals)


def noise_variance(solution: Solved, dof: Any) -> Any:
    """Infinite where nothing is left to estimate it from."""
    if (problem := solution.problem).noise_is_known:
        return 1.0
    if problem.blocks:  # They were weighed against the points by this very variance.
        return np.where(dof > 0, problem.noise**2, np.inf)[()]
    squares = noise_squares(solution)
    if isinstance(squares, float):  # NumPy would take a twentieth of a small fit's time over this.
        return float(squares / dof) if dof > 0 and squares < math.inf else math.inf
    return np.where((dof > 0) & (squares < np.inf), squares / dof, np.inf)

"""The conventional covariance of the fitted parameters: (JᵀJ)⁻¹ times the variance of the noise.

For a stack of curves, every array here has a leading curve axis.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gradfit.models.losses.likelihood import Influence
from gradfit.search.breaks import breaks_of
from gradfit.solvers.local import WELL_CONDITIONED
from gradfit.solvers.orthogonal import Directions, triangle
from gradfit.solvers.robust import leverages
from gradfit.solvers.shared import Swept
from gradfit.solvers.solution import Solution
from gradfit.solvers.stack import TRUSTED_INFLATION, StackedSolution
from gradfit.solvers.steps import inverse_root, inverse_roots

NULL_SHARE = 1e-6  # A gradient with more than this share in a direction of no effect is undetermined.

Solved = Solution | StackedSolution


class Spread(NamedTuple):
    """(JᵀJ)⁻¹ as `root @ root.T`, over the directions in `theta` that the data determine.

    In a stack, columns of zeros fill up the matrices to one size.
    """

    root: np.ndarray
    blind: np.ndarray  # A column for each direction in which the curve does not change.
    lengths: np.ndarray  # Of J's columns.

    @classmethod
    def of(cls, solution: Solved) -> "Spread":
        if isinstance(solution, StackedSolution):
            return cls._of_stack(solution)
        problem, p = solution.problem, solution.theta.size
        gram = problem.gram(solution.theta) if solution.gram is None else solution.gram
        if solution.gram is None and not np.isfinite(gram).all():
            return cls(np.empty((p, 0)), np.eye(p), np.ones(p))
        if spread := cls._by_cholesky(gram):
            return spread
        found = Directions.of(np.nan_to_num(triangle(problem, solution.theta)))
        vectors = found.vectors.T / found.lengths[:, None]
        keep = found.singular > problem.evaluator.precision * found.singular[0]
        return cls(vectors[:, keep] / found.singular[keep], vectors[:, ~keep], found.lengths)

    @classmethod
    def _by_cholesky(cls, gram: np.ndarray) -> "Spread | None":
        """None where the normal equations have too few digits left."""
        (root, inflation), lengths = inverse_root(gram), np.sqrt(gram.diagonal()[:-1])
        if inflation <= 2 * WELL_CONDITIONED:
            return cls(root, root[:, :0], lengths)
        used = lengths > 0
        kept, inflation = inverse_root(gram[np.ix_(*[np.append(used, True)] * 2)])
        if not inflation <= 2 * WELL_CONDITIONED:
            return None
        units = np.eye(used.size)
        return cls(units[:, used] @ kept, units[:, ~used], np.where(used, lengths, 1.0))

    @classmethod
    def _of_stack(cls, solution: StackedSolution) -> "Spread":
        """By Cholesky, but for the curves that need more: those go one at a time."""
        (roots, inflations), lengths = inverse_roots(solution.gram), _column_norms(solution.gram)
        hard = np.flatnonzero(~(inflations <= TRUSTED_INFLATION))
        blind = np.zeros((len(solution), solution.p, solution.p if hard.size else 0))
        for k in hard.tolist():
            one = cls.of(solution.row(k))
            roots[k], lengths[k] = 0.0, one.lengths
            roots[k, :, : one.rank], blind[k, :, one.rank :] = one.root, one.blind
        return cls(roots, blind, lengths)

    @classmethod
    def of_swept(cls, grams: np.ndarray, swept: Swept) -> "Spread":
        """Over the parameters that were to be eliminated, with the others standing still."""
        kept, lengths = swept.eliminated.T, _column_norms(grams)
        own = grams.copy()
        own[:, :-1, :-1] = np.where(kept[:, None] & kept[..., None], own[:, :-1, :-1], np.eye(kept.shape[1]))
        blind = swept.directions() * (swept.redundant.T / lengths)[:, None]
        return cls(inverse_roots(own)[0] * kept[:, None], blind, lengths)

    def with_shared(self, directions: np.ndarray, shared: "Spread") -> "Spread":
        """Each curve's part of a joint fit's. It moves in `directions` as the shared parameters do."""
        root = np.concatenate([self.root, directions @ shared.root], axis=-1)
        blind = np.concatenate([self.blind, directions @ shared.blind], axis=-1)
        return Spread(root, blind if blind.any() else blind[..., :0], self.lengths)

    @property
    def rank(self) -> Any:
        if self.root.ndim == 2 or not self.blind.size:
            return self.root.shape[-1]
        return self.root.any(axis=-2).sum(axis=-1)

    @np.errstate(all="ignore")
    def is_blind(self, gradients: np.ndarray) -> np.ndarray:
        """For quantities with these gradients in `theta`, a row each: whether they move with no effect."""
        size = np.abs(gradients / self.lengths[..., None, :]).max(axis=-1, initial=0.0)
        moved = np.abs(gradients @ self.blind).max(axis=-1, initial=0.0)
        return ~(moved <= NULL_SHARE * size) & bool(self.blind.size)


def _column_norms(grams: np.ndarray) -> np.ndarray:
    squares = np.einsum("nii->ni", grams)[:, :-1]
    return np.sqrt(np.where(squares > 0, squares, 1.0))


class Covariance(NamedTuple):
    factor: Spread
    jumps: np.ndarray  # Which parameters place a step. They have no derivative, but were fitted all the same.
    dof: Any
    variance: Any  # Of the noise: the factor on (JᵀJ)⁻¹.

    @classmethod
    def of(cls, solution: Solved) -> "Covariance":
        factor, jumps = Spread.of(solution), np.zeros(solution.theta.shape, bool)
        dof = solution.problem.n_points - factor.rank
        if solution.problem.blocks:  # What they determine costs the points no degree of freedom.
            dof = dof + np.rint(
                leverages(solution.problem.block_rows(solution.theta), factor.root).sum(axis=-1)
            )
        if factor.blind.size:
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
        if self.factor.blind.size or not math.isfinite(errors.sum()):
            errors[lengths == 0] = 0.0
            errors[self.factor.is_blind(gradients) | np.isnan(errors)] = np.inf
        return errors


@np.errstate(all="ignore")
def influence_of(solution: Solved) -> Influence:
    problem, theta = solution.problem, solution.theta
    return problem.loss.influence(problem.residuals(theta), problem.scale, theta.shape[-1], problem.present)


def noise_squares(solution: Solved) -> Any:
    """The sum of squares from which the noise is estimated."""
    if solution.problem.loss.is_quadratic:
        return solution.cost
    pseudo_residuals, weight, _ = influence_of(solution)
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

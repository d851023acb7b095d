"""(JᵀJ)⁻¹ at a solution, in factors. For a stack of curves, every array has a leading curve axis."""

from typing import Any, NamedTuple

import numpy as np

from gradfit.solvers.local import WELL_CONDITIONED
from gradfit.solvers.orthogonal import Directions, triangle
from gradfit.solvers.shared import Swept
from gradfit.solvers.solution import Solution
from gradfit.solvers.stack import TRUSTED_INFLATION, StackedSolution
from gradfit.solvers.steps import inverse_root, inverse_roots

NULL_SHARE = 1e-6  # A gradient with more than this share in a direction of no effect is undetermined.

Solved = Solution | StackedSolution


class CovarianceFactor(NamedTuple):
    """(JᵀJ)⁻¹ as `root @ root.T`, over the directions in `theta` that the data determine.

    In a stack, columns of zeros fill up the matrices to one size.
    """

    root: np.ndarray
    null_space: np.ndarray  # A column for each direction in which the curve does not change.
    column_norms: np.ndarray  # Of J's columns.

    @classmethod
    def of(cls, solution: Solved) -> "CovarianceFactor":
        if isinstance(solution, StackedSolution):
            return cls._of_stack(solution)
        problem, p = solution.problem, solution.theta.size
        gram = problem.gram(solution.theta) if solution.gram is None else solution.gram
        if solution.gram is None and not np.isfinite(gram).all():
            return cls(np.empty((p, 0)), np.eye(p), np.ones(p))
        if factor := cls._by_cholesky(gram):
            return factor
        found = Directions.of(np.nan_to_num(triangle(problem, solution.theta)))
        vectors = found.vectors.T / found.column_norms[:, None]
        keep = found.singular > problem.evaluator.precision * found.singular[0]
        return cls(vectors[:, keep] / found.singular[keep], vectors[:, ~keep], found.column_norms)

    @classmethod
    def _by_cholesky(cls, gram: np.ndarray) -> "CovarianceFactor | None":
        """None where the normal equations have too few digits left."""
        (root, inflation), column_norms = inverse_root(gram), np.sqrt(gram.diagonal()[:-1])
        if inflation <= 2 * WELL_CONDITIONED:
            return cls(root, root[:, :0], column_norms)
        used = column_norms > 0
        kept, inflation = inverse_root(gram[np.ix_(*[np.append(used, True)] * 2)])
        if not inflation <= 2 * WELL_CONDITIONED:
            return None
        units = np.eye(used.size)
        return cls(units[:, used] @ kept, units[:, ~used], np.where(used, column_norms, 1.0))

    @classmethod
    def _of_stack(cls, solution: StackedSolution) -> "CovarianceFactor":
        """By Cholesky, but for the curves that need more: those go one at a time."""
        (roots, inflations), column_norms = inverse_roots(solution.gram), _column_norms(solution.gram)
        hard = np.flatnonzero(~(inflations <= TRUSTED_INFLATION))
        null_space = np.zeros((len(solution), solution.p, solution.p if hard.size else 0))
        for k in hard.tolist():
            one = cls.of(solution.row(k))
            roots[k], column_norms[k] = 0.0, one.column_norms
            roots[k, :, : one.rank], null_space[k, :, one.rank :] = one.root, one.null_space
        return cls(roots, null_space, column_norms)

    @classmethod
    def of_swept(cls, grams: np.ndarray, swept: Swept) -> "CovarianceFactor":
        """Over the parameters that were to be eliminated, with the others standing still."""
        kept, column_norms = swept.eliminated, _column_norms(grams)
        own = grams.copy()
        own[:, :-1, :-1] = np.where(kept[:, None] & kept[..., None], own[:, :-1, :-1], np.eye(kept.shape[1]))
        null_space = swept.directions() * ((swept.chosen & ~kept) / column_norms)[:, None]
        return cls(inverse_roots(own)[0] * kept[:, None], null_space, column_norms)

    def with_shared(self, directions: np.ndarray, shared: "CovarianceFactor") -> "CovarianceFactor":
        """Each curve's part of a joint fit's. It moves in `directions` as the shared parameters do."""
        root = np.concatenate([self.root, directions @ shared.root], axis=-1)
        null_space = np.concatenate([self.null_space, directions @ shared.null_space], axis=-1)
        return CovarianceFactor(
            root, null_space if null_space.any() else null_space[..., :0], self.column_norms
        )

    def basis_of(self, other: "CovarianceFactor") -> np.ndarray:
        """The other's `root`, as combinations of this one's columns."""
        norms = self.column_norms[:, None]
        return np.linalg.pinv(self.root * norms) @ (other.root * norms)

    @property
    def rank(self) -> Any:
        if self.root.ndim == 2 or not self.null_space.size:
            return self.root.shape[-1]
        return self.root.any(axis=-2).sum(axis=-1)

    @np.errstate(all="ignore")
    def is_undetermined(self, gradients: np.ndarray) -> np.ndarray:
        """For quantities with these gradients in `theta`, a row each: whether they move with no effect."""
        size = np.abs(gradients / self.column_norms[..., None, :]).max(axis=-1, initial=0.0)
        moved = np.abs(gradients @ self.null_space).max(axis=-1, initial=0.0)
        return ~(moved <= NULL_SHARE * size) & bool(self.null_space.size)


def _column_norms(grams: np.ndarray) -> np.ndarray:
    squares = np.einsum("nii->ni", grams)[:, :-1]
    return np.sqrt(np.where(squares > 0, squares, 1.0))

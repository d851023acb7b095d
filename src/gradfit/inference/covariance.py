"""The conventional covariance of the fitted parameters: (JᵀJ)⁻¹ times the variance of the noise."""

from typing import NamedTuple

import numpy as np

from gradfit.models.losses.likelihood import Influence
from gradfit.solvers.local import WELL_CONDITIONED
from gradfit.solvers.orthogonal import Directions, triangle
from gradfit.solvers.solution import Solution
from gradfit.solvers.steps import inverse_root

BLIND_SHARE = 1e-6  # A gradient with more than this share in a direction of no effect is undetermined.


class Spread(NamedTuple):
    """(JᵀJ)⁻¹ as `root @ root.T`, over the directions in `theta` that the data determine."""

    root: np.ndarray
    blind: np.ndarray  # A column for each direction in which the curve does not change.
    lengths: np.ndarray  # Of J's columns.

    @classmethod
    def of(cls, solution: Solution) -> "Spread":
        problem, p = solution.problem, solution.theta.size
        gram = problem.gram(solution.theta) if solution.gram is None else solution.gram
        if solution.gram is None and not np.isfinite(gram).all():
            return cls(np.empty((p, 0)), np.eye(p), np.ones(p))
        if spread := cls._by_cholesky(gram):
            return spread
        found = Directions.of(np.nan_to_num(triangle(problem, solution.theta)))
        least = problem.evaluator.precision
        vectors, keep = found.vectors.T / found.lengths[:, None], found.singular > least * found.singular[0]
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

    @property
    def rank(self) -> int:
        return self.root.shape[1]

    def is_blind(self, gradients: np.ndarray) -> np.ndarray:
        """For quantities with these gradients in `theta`, a row each: whether they move with no effect."""
        if not self.blind.size:
            return np.zeros(len(gradients), bool)
        with np.errstate(all="ignore"):
            size = np.abs(gradients / self.lengths).max(axis=1, initial=0.0)
            return ~(np.abs(gradients @ self.blind).max(axis=1, initial=0.0) <= BLIND_SHARE * size)


def influence_of(solution: Solution) -> Influence:
    problem, theta = solution.problem, solution.theta
    return problem.loss.influence(problem.residuals(theta), problem.scale, theta.size)

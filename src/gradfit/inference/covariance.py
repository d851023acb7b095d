"""The conventional covariance of the fitted parameters."""

from typing import NamedTuple

import numpy as np

from gradfit.solvers.orthogonal import Directions, triangle
from gradfit.solvers.solution import Solution


class Spread(NamedTuple):
    """(JᵀJ)⁻¹ as `root @ root.T`, over the directions in `theta` that the data determine."""

    root: np.ndarray
    blind: np.ndarray  # A column for each direction in which the curve does not change.
    lengths: np.ndarray  # Of J's columns.

    @classmethod
    def of(cls, solution: Solution) -> "Spread":
        if solution.gram is not None:
            lengths = np.sqrt(solution.gram.diagonal()[:-1])
            factor = np.linalg.cholesky(solution.gram[:-1, :-1] / lengths / lengths[:, None])
            return cls(np.linalg.inv(factor).T / lengths[:, None], np.empty((lengths.size, 0)), lengths)
        found = Directions.of(np.nan_to_num(triangle(solution.problem, solution.theta)))
        vectors, keep = found.vectors.T / found.lengths[:, None], found.determined
        return cls(vectors[:, keep] / found.singular[keep], vectors[:, ~keep], found.lengths)

    def variances(self, gradients: np.ndarray) -> np.ndarray:
        """For quantities with these gradients in `theta`, a row each. Infinite where undetermined."""
        variances = ((gradients @ self.root) ** 2).sum(axis=1)
        if self.blind.size:
            size = np.linalg.norm(gradients / self.lengths, axis=1)
            variances[np.linalg.norm(gradients @ self.blind, axis=1) > 1e-6 * size] = np.inf
        return variances

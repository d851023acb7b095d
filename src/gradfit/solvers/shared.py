"""Many curves with parameters in common. Each curve's own are eliminated, so the cost is linear in curves.

Arrays of matrices have the curves along their last axis, where NumPy is fast for small matrices.
"""

from typing import NamedTuple

import numpy as np

LEAST_PIVOT = 1e-14  # Of its diagonal entry. Below it, a parameter only repeats what others do.
_UNDERFLOW = 1e-300


class Swept(NamedTuple):
    """Grams after Gauss-Jordan elimination of some parameters (the sweep of Goodnight, 1979).

    Among the eliminated parameters stands minus the inverse, among the others the Schur complement, and
    between them how far the eliminated fall when another rises by one.
    """

    matrices: np.ndarray
    eliminated: np.ndarray  # Parameters by curves.
    redundant: np.ndarray  # Those that were to be eliminated, but have no effect of their own.

    @classmethod
    def of(cls, grams: np.ndarray, chosen: np.ndarray) -> "Swept":
        """`grams` has the curves first, as kernels write them. `chosen` is by parameter, or by both."""
        matrices, p = np.moveaxis(grams, 0, -1).copy(), grams.shape[1] - 1
        diagonal = np.einsum("iin->in", matrices)[:p].copy()
        chosen = np.broadcast_to(chosen, (len(grams), p)).T
        eliminated = np.zeros(chosen.shape, bool)
        for k in np.flatnonzero(chosen.any(axis=1)):
            eliminated[k] = usable = chosen[k] & (matrices[k, k] > LEAST_PIVOT * diagonal[k] + _UNDERFLOW)
            row = matrices[k].copy()
            reciprocal = np.divide(1, row[k], out=np.zeros(len(grams)), where=usable)
            scaled = row * reciprocal
            matrices -= row[:, None] * scaled
            scaled[k] = -reciprocal
            matrices[k] = matrices[:, k] = scaled if usable.all() else np.where(usable, scaled, row)
        return cls(matrices, eliminated, chosen & ~eliminated)

    def reduced(self, shared: np.ndarray) -> np.ndarray:
        """The gram of the shared parameters, were every curve to follow them with its own."""
        kept = np.append(shared, len(self.eliminated))
        return self.matrices[np.ix_(kept, kept)].sum(axis=-1)

    def directions(self) -> np.ndarray:
        """For each curve a column for each parameter: it rises by one, and the eliminated ones follow."""
        following = self.matrices[:-1, :-1] * self.eliminated[:, None]
        return np.eye(len(following)) - np.moveaxis(following, -1, 0)

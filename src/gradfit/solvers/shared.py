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
    blind: np.ndarray  # Those that were to be eliminated, but have no effect of their own.
    lengths: np.ndarray  # Of J's columns.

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
        return cls(matrices, eliminated, chosen & ~eliminated, np.sqrt(diagonal))

    def reduced(self, shared: np.ndarray) -> np.ndarray:
        """The gram of the shared parameters, were every curve to follow them with its own."""
        kept = np.append(shared, len(self.lengths))
        return self.matrices[np.ix_(kept, kept)].sum(axis=-1)

    def variance(self, slopes: np.ndarray, shared: np.ndarray, joint: "Swept | None") -> np.ndarray:
        """For unit noise, of a quantity with these slopes. `joint` is the reduced gram, itself swept."""
        moving = np.flatnonzero(slopes.any(axis=1))
        own = slopes[moving] * self.eliminated[moving]
        carried = np.einsum("in,ijn->jn", own, self.matrices[moving, :-1])
        variance = -np.einsum("in,in->n", own, carried[moving])
        along = slopes - carried  # By each other parameter, with the eliminated ones following it.
        if joint is not None:
            variance = variance + joint.widened(len(variance)).variance(along[shared], shared[:0], None)
        if self.blind.any():
            lengths = np.where(self.lengths > 0, self.lengths, 1.0)
            size = np.abs(slopes / lengths).max(axis=0)
            felt = np.where(self.lengths > 0, np.abs(along) > 1e-4 * size * lengths, slopes != 0)
            variance[(self.blind & felt).any(axis=0)] = np.inf
        return variance

    def widened(self, count: int) -> "Swept":
        return Swept(*(np.broadcast_to(part, (*part.shape[:-1], count)) for part in self))

"""The covariance of curves that share their noise and some parameters, in time linear in the curves."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gradfit.inference.covariance import Covariance, noise_squares
from gradfit.solvers.factor import CovarianceFactor
from gradfit.solvers.shared import Swept
from gradfit.solvers.stack import StackedSolution

Sums = tuple[np.ndarray, float, int]


@np.errstate(all="ignore")
def sums_of(solved: StackedSolution) -> Sums:
    """Of curves whose shared parameters are held: the gram of those, the squares and the freedom left."""
    swept = Swept.of(solved.gram, solved.problem.moving)
    dof = (solved.problem.n_points - swept.eliminated.sum(axis=0)).sum()
    return swept.reduced(solved.problem.shared_places), noise_squares(solved).sum(), dof


class JointErrors(NamedTuple):
    shared: CovarianceFactor
    dof: float  # Infinite where the noise is known.
    variance: float

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, parts: Iterable[Sums], noise_is_known: bool) -> "JointErrors":
        gram, squares, dof = (np.sum(part, axis=0) for part in zip(*parts, strict=True))
        swept = Swept.of(gram[None], np.ones(len(gram) - 1, bool))
        shared, dof = CovarianceFactor.of_swept(gram[None], swept), dof - swept.eliminated.sum()
        if noise_is_known:
            return cls(shared, np.inf, 1.0)
        return cls(shared, float(dof), squares / dof if dof > 0 else np.inf)

    @np.errstate(all="ignore")
    def covariance(self, solved: StackedSolution) -> Covariance:
        """Each curve's part of it."""
        own = Swept.of(solved.gram, solved.problem.moving)
        factor = CovarianceFactor.of_swept(solved.gram, own).with_shared(
            own.directions()[..., solved.problem.shared_places], self.shared
        )
        return Covariance(factor, np.zeros(solved.theta.shape, bool), self.dof, self.variance)

"""The covariance of curves that share their noise and some parameters, in time linear in the curves."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gradfit.inference.covariance import Covariance, noise_squares
from gradfit.inference.standard_errors import StandardErrors, is_plain
from gradfit.solvers.factor import CovarianceFactor
from gradfit.solvers.local import WELL_CONDITIONED
from gradfit.solvers.shared import LEAST_PIVOT, Swept
from gradfit.solvers.stack import StackedSolution
from gradfit.solvers.steps import inverse_root

Sums = tuple[np.ndarray, float, int]


@np.errstate(all="ignore")
def sums_of(solved: StackedSolution) -> Sums:
    """Of curves whose shared parameters are held: the gram of those, the squares and the freedom left."""
    swept = Swept.of(solved.gram, solved.problem.moving)
    dof = (solved.problem.n_points - swept.eliminated.sum(axis=1)).sum()
    gram = swept.reduced(places := solved.problem.shared_places)
    # What is left of a parameter that the curves' own can mimic is only rounding.
    is_left = np.append(gram.diagonal()[:-1] > LEAST_PIVOT * solved.gram[:, places, places].sum(axis=0), True)
    return gram * np.outer(is_left, is_left), noise_squares(solved).sum(), dof


def shared_inflation(solved: StackedSolution) -> float:
    """By how much the other parameters inflate the worst variance of a shared one."""
    places = solved.problem.shared_places
    root, _ = inverse_root(Swept.of(solved.gram, solved.problem.moving).reduced(places))
    inflations = np.square(root).sum(axis=1) * solved.gram[:, places, places].sum(axis=0)
    return float(inflations.max()) if (inflations > 0).all() else np.inf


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


@np.errstate(all="ignore")
def standard_errors(solved: StackedSolution) -> tuple[np.ndarray, np.ndarray | None]:
    """Where these are all the curves: a row of errors for each, and which are only weakly identified."""
    problem, places = solved.problem, solved.problem.shared_places
    swept, layout = Swept.of(solved.gram, problem.moving), problem.curve.layout
    root, inflation = inverse_root(swept.reduced(places))
    if not layout.polynomial and max(inflation, solved.inflation.max()) <= WELL_CONDITIONED:
        # The short cut of a single fit, unless the curves' own parameters can mimic the shared ones.
        through_shared = np.square(swept.directions()[..., places] @ root).sum(axis=-1)
        variances, n = solved.variances + through_shared, np.sum(problem.n_points + np.zeros(len(solved)))
        dof = n - np.count_nonzero(swept.eliminated) - places.size
        errors = np.sqrt(variances * (1.0 if problem.noise_is_known else noise_squares(solved).sum() / dof))
        is_apart = (variances * np.einsum("nii->ni", solved.gram)[:, :-1] <= WELL_CONDITIONED).all()
        if is_apart and is_plain(solved.theta, errors, 0).all(where=layout.linear == 0) and errors.min() > 0:
            return errors, None
    joint = JointErrors.of([sums_of(solved)], problem.noise_is_known)
    stderr, weak = StandardErrors(solved, joint.covariance(solved)).errors
    return np.column_stack(stderr), weak

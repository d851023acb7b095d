"""k-fold cross-validation of a fitted model."""

import math
from dataclasses import dataclass

import numpy as np

from gradfit.errors import InputError
from gradfit.inference.quality import rmse
from gradfit.inference.refit import whole_number
from gradfit.progress import progress
from gradfit.solvers.breaks import finish_at_breaks
from gradfit.solvers.local import solve
from gradfit.solvers.solution import Solution


@dataclass(frozen=True)
class Validation:
    rmse: float  # Over all the points, each predicted by the fit that left it out. In y's units.
    fold_rmse: tuple[float, ...]
    converged: bool  # Whether every fold's fit did.


def cross_validate(solution: Solution, folds: int, seed: int) -> Validation:
    """Each fold's fit keeps the whole fit's model, with its counts and shapes, and starts from its values."""
    points = solution.problem.points.in_order()
    n, p = len(points), solution.theta.size
    folds, seed = whole_number("folds", folds, 2, max(n, 2)), whole_number("seed", seed, 0, math.inf)
    if n - math.ceil(n / folds) < max(p, 1):
        raise InputError(
            f"Leaving out one of {folds} folds of {n} points leaves too few for {p} parameters. "
            "Use more folds or more points."
        )
    fold_of = np.random.default_rng(seed).permutation(n) % folds
    errors, converged = [], True
    with progress("Cross-validation", folds) as report:
        for fold in range(folds):
            rest = solution.problem.on(points.take(fold_of != fold))
            found = finish_at_breaks(solve(rest, solution.theta))
            errors.append(rmse(found, points.take(fold_of == fold)))
            converged &= found.converged
            report(fold + 1)
    overall = math.hypot(*(np.array(errors) * np.sqrt(np.bincount(fold_of) / n)))
    return Validation(overall, tuple(errors), converged)

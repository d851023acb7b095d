"""A fit with errors in x or a covariance matrix. An ordinary fit makes the choices and finds the start."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gradfit.data.points import Dataset, Points
from gradfit.errors import InputError
from gradfit.problem.pointwise import acts_pointwise
from gradfit.problem.spec import FitSpec
from gradfit.problem.stated.orthogonal import OrthogonalProblem, UncertainPoints
from gradfit.result import Result
from gradfit.search.given import is_better
from gradfit.solvers.stated import refined

# Where errors in x change some weights so many times as much as others, the search is repeated with them. A
# curve that turns has close minima, as points change flanks.
MISLEADING, MISLEADING_IF_TURNING = 10.0, 2.0
IN_X = "The errors in x count too: the fit is by orthogonal distance, and chi² sums the squared distances."
CORRELATED = "The errors of y are correlated as their matrix says, and chi² allows for that."


def fit_stated(data: Dataset, spec: FitSpec, fit: Callable[[Dataset, FitSpec], Result]) -> Result:
    points, loss = data.points, spec.loss
    name, note = (
        ("sigma_x", IN_X)
        if (in_x := isinstance(points, UncertainPoints))
        else ("A covariance matrix", CORRELATED)
    )
    if spec.descends or loss.models_variance or (loss.is_robust and not in_x):
        choice = "descent" if spec.descends else f"the {loss.name} loss"
        raise InputError(f"{name} cannot go with {choice}. Leave one of them out.")

    def from_weights(weights: np.ndarray | None) -> Result:
        # The weights alone misstate the noise, so the search takes its size from the residuals.
        plain = replace(data, points=Points(points.x, points.y, weights))
        rough = fit(plain, spec._replace(loss=replace(loss, relative_sigma=True)))
        if in_x and not acts_pointwise(rough.solution.problem, rough.solution.theta):
            raise InputError("sigma_x cannot go with a model that needs all of x at once. Leave it out.")
        points.source = rough.data.points.source
        solution = refined(
            rough.solution, points if rough.is_test is None else points.take(~rough.is_test), loss
        )
        whole, notes = replace(rough.data, points=points), (*rough.search_notes, note)
        return replace(rough, solution=solution, data=whole, search_notes=notes, given_uncertainty=None)

    result = from_weights(points.weights)
    if isinstance(problem := result.solution.problem, OrthogonalProblem):
        own, slid = problem.points, problem.latest.points
        shares, slopes = problem.latest.weights / problem.weights, (slid.y - own.y) * (slid.x[0] - own.x[0])
        most = MISLEADING_IF_TURNING if slopes.min() < 0 < slopes.max() else MISLEADING
        if shares.max() > most * shares.min() or (not result.converged and shares.min() > 0):
            weights = points.weigh(np.ones(len(points)))
            weights[slice(None) if result.is_test is None else ~result.is_test] *= shares
            again = from_weights(weights)
            if again.model != result.model or not is_better(result.solution, again.solution):
                result = again
    return result.anchored() if result.curve.model.black_box else result

"""A fit with errors in x or a covariance matrix. An ordinary fit makes the choices and finds the start."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gradfit.data.points import Dataset, Points
from gradfit.errors import InputError
from gradfit.problem.pointwise import acts_pointwise
from gradfit.problem.spec import FitSpec
from gradfit.problem.stated import PROBLEMS
from gradfit.result import Result
from gradfit.search.given import is_better
from gradfit.solvers.stated import refined


def fit_stated(data: Dataset, spec: FitSpec, fit: Callable[[Dataset, FitSpec], Result]) -> Result:
    points, loss, kind = data.points, spec.loss, PROBLEMS[type(data.points)]
    if spec.descends or loss.models_variance or (loss.is_robust and not kind.moves_points):
        choice = "descent" if spec.descends else f"the {loss.name} loss"
        raise InputError(f"{kind.name} cannot go with {choice}. Leave one of them out.")

    def from_weights(weights: np.ndarray | None) -> Result:
        # The weights alone misstate the noise, so the search takes its size from the residuals.
        plain = replace(data, points=Points(points.x, points.y, weights))
        rough = fit(plain, spec._replace(loss=replace(loss, relative_sigma=True)))
        if kind.moves_points and not acts_pointwise(rough.solution.problem, rough.solution.theta):
            raise InputError(f"{kind.name} cannot go with a model that needs all of x at once. Leave it out.")
        points.source = rough.data.points.source
        train = points if rough.is_test is None else points.take(~rough.is_test)
        solution = refined(rough.solution, train, loss)
        whole, notes = replace(rough.data, points=points), (*rough.search_notes, kind.note)
        return replace(rough, solution=solution, data=whole, search_notes=notes, given_uncertainty=None)

    result = from_weights(points.weights)
    problem = result.solution.problem
    assert isinstance(problem, kind)
    if (shares := problem.misjudged_weights(result.solution.theta, result.converged)) is not None:
        weights = points.weigh(np.ones(len(points)))
        weights[slice(None) if result.is_test is None else ~result.is_test] *= shares
        again = from_weights(weights)
        if again.model != result.model or not is_better(result.solution, again.solution):
            result = again
    return result.anchored() if result.curve.model.black_box else result

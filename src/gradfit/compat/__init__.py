"""`gradfit.curve_fit`: SciPy's signature, return values and exceptions, with p0 optional for real."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gradfit.compat.arrays import dataset_of
from gradfit.compat.options import bounds_by_name, check_options, loss_of
from gradfit.compat.outputs import covariance_of, details_of
from gradfit.data.points import Points
from gradfit.models.constraints import UNBOUNDED, Constraints
from gradfit.models.model import Model
from gradfit.models.signature import parameter_names
from gradfit.problem.likelihoods import SQUARES
from gradfit.problem.likelihoods.robust import CAUCHY
from gradfit.problem.problem import Problem
from gradfit.request import bears_out, specialised, trace_holds, understand, untraced
from gradfit.search.given import Caution
from gradfit.search.single import best_fit
from gradfit.solvers.local import THOROUGH, solve
from gradfit.solvers.solution import Solution
from gradfit.solvers.stated import refined

ENOUGH_EVALUATIONS = 200  # A smaller maxfev is taken as a wish to stop early, and so turns the search off.


def curve_fit(
    f: Callable[..., Any],
    xdata: Any,
    ydata: Any,
    p0: Any = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = UNBOUNDED,
    method: str | None = None,
    jac: Any = None,
    *,
    full_output: bool = False,
    nan_policy: str | None = None,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Fit `f(xdata, *params)` to `ydata`, as `scipy.optimize.curve_fit` does, and return `popt, pcov`.

    Without `p0`, starting values are searched for. Derivatives are exact, so `jac` is not called.
    """
    evaluations = check_options(method, nan_policy, kwargs) if method or nan_policy or kwargs else math.inf
    loss, scale = loss_of(kwargs) if kwargs else (SQUARES, 0.0)
    start = None if p0 is None else np.asarray(p0, float).ravel().tolist()
    names = parameter_names(f, None if start is None else len(start))
    limits = bounds_by_name(bounds, names, start, method)
    constraints = Constraints(dict(zip(names, start or (), strict=False)), limits, {}, {}, (), {})
    f, data = dataset_of(f, xdata, ydata, sigma, nan_policy)
    n, points = data.points.y.size, data.points
    data.points = points if points.has_plain_errors else Points(points.x, points.y, points.weights)
    if n < len(names):
        raise TypeError(
            f"The number of func parameters={len(names)} must not exceed the number of data points={n}"
        )

    def fitted(model: Model, points: Points) -> tuple[Solution, tuple[str, ...]]:
        problem = Problem.of(model, constraints, points)
        if not loss.is_quadratic:
            problem = replace(problem, loss=loss, scale=scale)
            if not start:  # The search copes with outliers where it may choose the scale.
                rough = best_fit(replace(problem, loss=CAUCHY), {}, 0, natural=False)[0]
                return solve(problem, rough.theta), ()
        if start and evaluations < ENOUGH_EVALUATIONS:
            brief = THOROUGH._replace(tolerance=1e-10, evaluations=evaluations)
            return solve(problem, problem.curve.from_user(constraints.start), brief), ()
        return best_fit(problem, constraints.start, 0, natural=False)

    model = understand(f, data, constraints, names, checked_later=True)
    assert isinstance(model, Model)
    # Nothing will be predicted, so a trace need only be true of these points.
    may_specialise = model.black_box and start and points.has_plain_errors and not data.source
    special = specialised(f, data, constraints.start) if may_specialise else None
    solution, notes = fitted(*special or (model, data.points))
    if not (bears_out if special else trace_holds)(solution, f, data):
        solution, notes = fitted(untraced(f, data, names, constraints), data.points)
    for caution in notes and [note for note in notes if isinstance(note, Caution)]:
        from scipy.optimize import OptimizeWarning

        warnings.warn(caution, OptimizeWarning, stacklevel=2)
    if not points.has_plain_errors:
        brief = THOROUGH._replace(evaluations=evaluations) if evaluations < ENOUGH_EVALUATIONS else None
        solution = refined(solution, points, loss, brief)
    if solution.failure:
        raise RuntimeError(f"Optimal parameters not found: {solution.failure}")
    popt, pcov = (
        solution.problem.curve.to_user(solution.theta).copy(),
        covariance_of(solution, absolute_sigma),
    )
    if not full_output:
        return popt, pcov
    return popt, pcov, details_of(solution), "The fit converged.", 1

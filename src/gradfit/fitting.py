"""`gradfit.fit`: from arrays and a model to a result."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from gradfit.data.chunks import is_out_of_memory
from gradfit.data.images import flattened, is_image
from gradfit.data.points import Dataset, check_points, held_out
from gradfit.data.series import check_series
from gradfit.data.windows import Windows
from gradfit.inference.uncertainty import Uncertainty
from gradfit.models.constraints import Constraints
from gradfit.models.language import Terms
from gradfit.models.model import Model
from gradfit.problem.likelihoods.intake import read_for, with_derived_weights
from gradfit.problem.spec import FitSpec, ModelLike
from gradfit.problem.stated.intake import is_matrix, with_errors
from gradfit.request import reading_for, trace_holds, understand, untraced
from gradfit.result import Result
from gradfit.search.choose import search
from gradfit.search.nearby import search_nearby
from gradfit.search.ranking import Found

GLANCED = 4096  # Of more points, about so many show whether any are saturated.


def fit(
    x: Any,
    y: Any,
    model: ModelLike = "auto",
    *,
    sigma: Any = None,
    sigma_x: Any = None,
    trials: Any = None,
    group: Any = None,
    start: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    fixed: Mapping[str, float] | None = None,
    ties: Mapping[str, str] | None = None,
    share: Iterable[str] | None = None,
    priors: Mapping[str, tuple[float, float]] | None = None,
    loss: str = "squares",
    solver: Any = "lm",
    test: float = 0.0,
    seed: int = 0,
    relative_sigma: bool = False,
    range: Any = None,
    exclude: Any = None,
) -> Result:
    """Fit a model to points. No starting values are needed.

    Args:
        x: One column, or a mapping or data frame of several. Dates and durations are accepted.
        y: The measured values, or a mapping or data frame of several responses. Missing values are dropped.
        model: Text such as "gaussians + line" or "a*exp(-x/tau)", or a function f(x, a, b, ...).
        sigma: The standard deviation of each y, or one for all. For several responses, it may be a mapping.
            An n by n matrix is y's covariance.
        sigma_x: The standard deviation of each x, or of all, for orthogonal distance. 0 is exact.
        trials: For the binomial loss, where y counts successes: the trials of each y, or one number for all.
        group: A label for each point. Each group gets its own parameters, such as "vmax[treated]".
        start: Values to start from, for any of the parameters.
        bounds: (low, high) by name; None is no limit.
        fixed: Values that are not fitted.
        ties: Parameters as formulas of others, such as {"center2": "center1 + 3.67"}.
        share: Parameters that all groups have in common or, without groups, all peaks, such as ["fwhm"].
        priors: Earlier measurements, as (mean, standard deviation) by name.
        loss: "squares", "poisson", "binomial", "relative", "huber", "soft_l1" or "cauchy".
        solver: "lm"; "local", which keeps to the start; "gd", "sgd", "minibatch", "adam", or a `Descent`.
        test: The fraction of the points to hold out for `test_rmse`.
        seed: Decides the held-out points and every other random choice.
        relative_sigma: Take `sigma` as relative weights only, and the size of the noise from the residuals.
        range: Fit only this window of x, (low, high), or a list of them. None is an open end.
        exclude: Leave out this window, or these.
    """
    constraints = Constraints.checked(start, bounds, fixed, ties, share, priors)
    model, reading = reading_for(model, Windows.of(range, exclude))
    spec = FitSpec.checked(model, constraints, loss, relative_sigma, seed, solver, test)
    if (x is None or getattr(y, "ndim", 1) == 2) and is_image(x, y):
        x, y, sigma, trials = flattened(x, y, sigma, trials)
    is_stated = sigma_x is not None or (sigma is not None and is_matrix(sigma, y))
    if is_stated or trials is not None or spec.loss.derives_weights:
        read = partial(check_series, x, y, reading=reading, group=group)
        data = read_for(spec.loss, sigma, trials, partial(with_errors, read, y, sigma_x=sigma_x))
    elif type(y) is np.ndarray and group is None and y.dtype.kind not in "Vc":
        data = check_points(x, y, sigma, reading)
    elif is_out_of_memory(y) and reading.is_plain and group is None and not (spec.descends or test):
        from gradfit.streaming import fit_in_chunks

        return fit_in_chunks(x, y, sigma, reading.names, partial(_fit_as_read, spec=spec))
    else:
        data = check_series(x, y, sigma, reading, group)
    if len(data.variables) > 1 and type(x) is np.ndarray and x.ndim == 2:
        data.arrange = np.transpose if len(x) == np.size(y) else np.asarray
    return fit_dataset(data, spec)


def fit_dataset(data: Dataset, spec: FitSpec) -> Result:
    """`fit`, for data that are already checked."""
    result, y = _fit_as_read(data, spec), data.points.y
    if spec.loss.derives_weights:
        problem = result.solution.problem
        problem.loss.check_curve(problem.points, problem.predict(result.solution.theta))
    y = y if y.size < 2 * GLANCED else y[:: y.size // GLANCED]
    if y.argmax() + (back := y[::-1].copy()).argmax() == y.size - 1 == y.argmin() + back.argmin():
        return result  # No reading equals the highest or the lowest.
    from gradfit.saturation import allowing_for_saturation

    return allowing_for_saturation(data, result, partial(_fit_as_read, spec=spec))


def _fit_as_read(data: Dataset, spec: FitSpec) -> Result:
    if data.is_complex:
        from gradfit.problem.modulus import for_complex, weighted_by_modulus

        spec, is_relative = for_complex(spec), spec.loss.derives_weights
        data = weighted_by_modulus(data) if is_relative else data
    model, constraints, loss, solver, test, seed = spec
    if not data.points.has_plain_errors:
        from gradfit.stated import fit_stated

        return fit_stated(data, spec, _fit_as_read)
    data = check_data(data, spec)
    find = _by_descent(solver) if spec.descends else search if solver == "lm" else search_nearby
    is_test = held_out(data.points, test, seed)
    if data.groups or (len(data.responses) > 1 and not data.is_complex):
        from gradfit.several import fit_several

        return fit_several(data, is_test, spec, find)
    understood = understand(model, data, constraints, checked_later=True)

    def fitted(written: Model | Terms) -> Found:
        train = data.points if is_test is None else data.points.take(~is_test)
        return find(written, data.variables, train, constraints, loss, seed)

    solution, notes, rank, alternatives = fitted(understood)
    if not callable(model):
        errors = None if alternatives is list else Uncertainty(solution, alternatives=alternatives)
        return Result(solution, data, is_test, notes, rank, constraints, errors)
    if not trace_holds(solution, model, data):
        solution, notes, rank, _ = fitted(
            untraced(model, data, solution.problem.curve.model.parameters, constraints)
        )
    if solution.problem.evaluator.has_graph:
        return Result(solution, data, is_test, notes, rank, constraints, _traced=model)
    return Result(solution, data, is_test, notes, rank, constraints).anchored()


def _by_descent(solver: Any) -> Callable[..., Found]:
    # Imported here, so that the default solver's first fit does not wait for them.
    from gradfit.search.restarts import search_by_descent
    from gradfit.solvers.descent import Descent

    return partial(search_by_descent, descent=Descent.of(solver))


def check_data(data: Dataset, spec: FitSpec) -> Dataset:
    spec.loss.check(data.points.y, data.points.weights is not None)
    spec.check_left_side(data.left_side)
    return with_derived_weights(data, spec.loss) if spec.loss.derives_weights else data

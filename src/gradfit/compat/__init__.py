"""`gradfit.curve_fit`: SciPy's signature, return values and exceptions, with p0 optional for real."""

import math
import operator
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from gradfit.data.columns import as_array, is_time, mask_of
from gradfit.data.labels import is_labelled, paired
from gradfit.data.points import LARGEST, Dataset, Points, check_points, if_clean
from gradfit.data.units import unit_of
from gradfit.errors import InputError, unknown
from gradfit.models.constraints import UNBOUNDED, Constraints
from gradfit.models.graph import parameter
from gradfit.models.model import Model
from gradfit.models.parser import parse_formula
from gradfit.models.signature import parameter_names
from gradfit.problem.likelihoods import SQUARES, Likelihood
from gradfit.problem.likelihoods.robust import CAUCHY, HUBER, SOFT_L1
from gradfit.problem.problem import Problem
from gradfit.problem.stated.intake import with_covariance
from gradfit.request import trace_holds, understand, untraced, value_and_slope
from gradfit.search.given import Caution
from gradfit.search.single import best_fit
from gradfit.solvers.factor import CovarianceFactor
from gradfit.solvers.local import THOROUGH, solve
from gradfit.solvers.solution import Solution
from gradfit.solvers.stated import refined
from gradfit.solvers.steps import inverse_root

# These tune how SciPy gets to a minimum. gradfit scales itself and converges past any of the tolerances.
NEEDLESS = frozenset(
    {"ftol", "xtol", "gtol", "x_scale", "diag", "factor", "epsfcn", "diff_step", "col_deriv"}
)
# These would change the answer or the output, so only their defaults are accepted.
DEFAULT_ONLY = {
    **dict.fromkeys(("tr_solver", "tr_options", "jac_sparsity", "callback", "workers")),
    "verbose": 0,
}
# Unlike gradfit's own robust losses, these keep the scale that they are given.
LOSSES = {loss.name: Likelihood(loss.name, loss.cost, loss.irls_weight) for loss in (HUBER, SOFT_L1, CAUCHY)}
LOSSES["arctan"] = Likelihood("arctan", "scale^2*arctan((r/scale)^2)", "1/(1 + (r/scale)^4)")
LOSSES["linear"] = SQUARES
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
    evaluations = _check_options(method, nan_policy, kwargs) if method or nan_policy or kwargs else math.inf
    loss, scale = _loss(kwargs) if kwargs else (SQUARES, 0.0)
    start = None if p0 is None else np.asarray(p0, float).ravel().tolist()
    names = parameter_names(f, None if start is None else len(start))
    constraints = Constraints(
        dict(zip(names, start or (), strict=False)), _bounds(bounds, names, start, method), {}, {}, (), {}
    )
    f, data = _dataset(f, xdata, ydata, sigma, nan_policy)
    n, points = data.points.y.size, data.points
    data.points = Points(points.x, points.y, points.weights) if type(points) is not Points else points
    if n < len(names):
        raise TypeError(
            f"The number of func parameters={len(names)} must not exceed the number of data points={n}"
        )

    def fitted(model: Model) -> Solution:
        problem = Problem.of(model, constraints, data.points)
        if not loss.is_quadratic:
            problem = replace(problem, loss=loss, scale=scale)
            if not start:  # The search copes with outliers where it may choose the scale.
                return solve(problem, best_fit(replace(problem, loss=CAUCHY), {}, 0, natural=False)[0].theta)
        if start and evaluations < ENOUGH_EVALUATIONS:
            return solve(
                problem,
                problem.curve.from_user(constraints.start),
                THOROUGH._replace(tolerance=1e-10, evaluations=evaluations),
            )
        solution, notes = best_fit(problem, constraints.start, 0, natural=False)
        for caution in notes and [note for note in notes if isinstance(note, Caution)]:
            from scipy.optimize import OptimizeWarning

            warnings.warn(caution, OptimizeWarning, stacklevel=3)
        return solution

    model = understand(f, data, constraints, names, checked_later=True)
    assert isinstance(model, Model)
    solution = fitted(model)
    if not trace_holds(solution, f, data):
        solution = fitted(untraced(f, data, names, constraints))
    if type(points) is not Points:
        brief = THOROUGH._replace(evaluations=evaluations) if evaluations < ENOUGH_EVALUATIONS else None
        solution = refined(solution, points, loss, brief)
    if solution.failure:
        raise RuntimeError(f"Optimal parameters not found: {solution.failure}")
    popt, pcov = solution.problem.curve.to_user(solution.theta).copy(), _covariance(solution, absolute_sigma)
    if not full_output:
        return popt, pcov
    return popt, pcov, _details(solution), "The fit converged.", 1


def _details(solution: Solution) -> dict[str, Any]:
    """With the pivoted QR factors of the Jacobian, laid out as MINPACK's are."""
    from scipy.linalg import qr

    misses, jacobian = -solution.problem.residuals(solution.theta), _jacobian(solution)
    q, r, pivots = qr(jacobian.T, mode="economic", pivoting=True, check_finite=False)
    fjac = np.zeros(jacobian.shape)
    fjac[:, : len(r)] = r.T
    return {"nfev": len(solution.trace), "fvec": misses, "fjac": fjac, "ipvt": pivots, "qtf": misses @ q}


def _jacobian(solution: Solution) -> np.ndarray:
    """A row for each of the user's parameters, in units of sigma."""
    problem, theta = replace(solution.problem, loss=SQUARES), solution.theta
    return np.linalg.solve(problem.curve.to_user(np.eye(theta.size)), problem.table(theta)[:-1])


def _loss(options: dict[str, Any]) -> tuple[Likelihood, float]:
    name, scale = options.get("loss", "linear"), options.get("f_scale", 1.0)
    if name not in LOSSES:
        raise unknown("loss", name, LOSSES)
    if not (isinstance(scale, Real) and 0 < abs(float(scale)) < math.inf):
        raise InputError(f"f_scale is {scale!r}, but must be a positive number.")
    return LOSSES[name], abs(float(scale))


def _check_options(method: str | None, nan_policy: str | None, options: dict[str, Any]) -> float:
    """Returns the most evaluations allowed."""
    if method not in (None, "lm", "trf", "dogbox"):
        raise InputError(f"`method` must be 'trf', 'dogbox' or 'lm', not {method!r}.")
    if nan_policy not in (None, "raise", "omit"):
        raise InputError(f"nan_policy must be None, 'raise' or 'omit', not {nan_policy!r}.")
    for name, value in options.items():
        if name == "args":
            raise InputError("'args' is not a supported keyword argument.")
        if name in DEFAULT_ONLY and value != DEFAULT_ONLY[name]:
            raise InputError(
                f"gradfit.curve_fit cannot honour {name}={value!r}. Leave it out, or use gradfit.fit."
            )
        if (
            name not in NEEDLESS
            and name not in DEFAULT_ONLY
            and name not in ("maxfev", "max_nfev", "loss", "f_scale")
        ):
            raise TypeError(f"curve_fit() got an unexpected keyword argument {name!r}")
    return options.get("maxfev") or options.get("max_nfev") or math.inf


def _bounds(
    bounds: Any, names: tuple[str, ...], start: list[float] | None, method: str | None
) -> dict[str, tuple[float, float]]:
    if bounds is UNBOUNDED:
        return {}
    try:
        ends = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
        lower, upper = (np.broadcast_to(np.asarray(end, float), len(names)) for end in ends)
    except (TypeError, ValueError):
        raise InputError(f"`bounds` must be (lower, upper), each one number or {len(names)}.") from None
    if not (lower < upper).all():
        raise InputError("Each lower bound must be strictly less than each upper bound.")
    if start and not ((lower <= start) & (upper >= start)).all():
        raise InputError("Initial guess is outside of provided bounds")
    pairs = zip(names, zip(lower.tolist(), upper.tolist(), strict=True), strict=True)
    found = {name: pair for name, pair in pairs if pair != UNBOUNDED}
    if found and method == "lm":
        raise InputError("Method 'lm' only works for unconstrained problems. Use 'trf' or 'dogbox' instead.")
    return found


def _dataset(
    f: Callable[..., Any], xdata: Any, ydata: Any, sigma: Any, nan_policy: str | None
) -> tuple[Callable[..., Any], Dataset]:
    """The points, and the function to fit to them."""
    if type(xdata) is np.ndarray and xdata.ndim == 1 and (points := if_clean(xdata[None], ydata, sigma)):
        return f, Dataset(points, ("x",))
    if type(xdata) is not np.ndarray:
        xdata = _paired_parts(xdata, ydata)
    y = as_array(ydata, "ydata").astype(float, copy=False).ravel()
    if not y.size:
        raise InputError("`ydata` must not be empty!")
    is_array = isinstance(xdata, (list, tuple, np.ndarray)) or hasattr(xdata, "magnitude")
    is_array = is_array or (hasattr(xdata, "to_numpy") and np.ndim(xdata) == 1)
    given = _floats(xdata) if is_array else np.empty(())
    if y.size == 1 and given.ndim == 1:  # As where f returns the residuals, and ydata is 0.
        y = y.repeat(given.size)
    arrange: Callable[[np.ndarray], Any] | None = None
    if given.shape == y.shape:
        x = given[None]
    elif given.ndim > 1 and given.shape[-1] == y.size:
        x, arrange = given.reshape(-1, y.size), operator.methodcaller("reshape", *given.shape[:-1], -1)
    elif given.ndim == 2 and len(given) == y.size:
        x, arrange = given.T, np.transpose
    else:  # Any object may stand for x. The function then gets it as it is, and the points are numbered.
        whole, original, n = given if is_array else xdata, f, y.size
        x = np.arange(y.size, dtype=float)[None]

        def f(rows: np.ndarray, *values: float) -> Any:
            return np.broadcast_to(np.ravel(original(whole, *values)), n)[rows.astype(int)]

    variables = {"x": x[0]} if len(x) == 1 else {f"x{k + 1}": row for k, row in enumerate(x)}
    if points := if_clean(x, y, sigma):
        return f, Dataset(points, tuple(variables), arrange=arrange)
    if is_labelled(sigma) and is_labelled(xdata):
        paired(sigma, xdata, ("sigma", "xdata"), axis=-int(not hasattr(xdata, "columns")))
    parts = xdata if type(xdata) in (list, tuple) and given.ndim > 1 else [xdata]
    masked = any(mask_of(values) is not None for values in (*parts, ydata, sigma))
    if not (masked or nan_policy == "omit" or (np.isfinite(x).all() and np.isfinite(y).all())):
        raise InputError("array must not contain infs or NaNs")
    if np.shape(sigma) == y.shape * 2 and y.size > 1:
        data = with_covariance(partial(check_points, variables, y), ydata if np.size(ydata) > 1 else y, sigma)
    else:
        data = check_points(variables, y, None if sigma is None else _sigma(sigma, ydata, y.size))
    data.arrange = arrange
    return f, data


def _floats(xdata: Any) -> np.ndarray:
    """Times count their own steps from 1970, as in SciPy."""
    if not is_time(array := as_array(xdata, "xdata")):
        return array.astype(float, copy=False)
    steps = array.astype(xdata.dtype) if isinstance(xdata, np.ndarray) and is_time(xdata) else array
    return np.where(np.isnat(array), np.nan, steps.astype(float))


def _paired_parts(xdata: Any, ydata: Any) -> Any:
    """xdata, or each of its parts, paired with ydata by their labels."""
    if type(xdata) in (list, tuple) and is_labelled(xdata):
        return type(xdata)(_paired_parts(part, ydata) for part in xdata)
    if type(xdata) is dict:
        return {name: _paired_parts(part, ydata) for name, part in xdata.items()}
    if hasattr(xdata, "dims") and set(xdata.dims) > set(getattr(ydata, "dims", xdata.dims)):
        paired(ydata, xdata, ("ydata", "xdata"))
        return xdata.transpose(..., *ydata.dims) if ydata.ndim > 1 else xdata
    return paired(xdata, ydata, ("xdata", "ydata"))


def _sigma(sigma: Any, ydata: Any, n: int) -> Any:
    """SciPy ignores its sign, and takes an infinite one as a weight of 0."""
    array = as_array(paired(sigma, ydata, ("sigma", "ydata")), "sigma", unit_of(ydata), True)
    if array.size != 1 and array.shape not in ((n,), np.shape(ydata)):
        raise InputError("`sigma` has incorrect shape.")
    if mask_of(sigma) is None and (np.isnan(array).ravel() & ~np.isnan(as_array(ydata, "y")).ravel()).any():
        raise InputError("`sigma` must not be NaN.")
    return np.minimum(np.abs(array, dtype=float), LARGEST).ravel().squeeze()


def _covariance(solution: Solution, absolute_sigma: bool) -> np.ndarray:
    curve, p, n = solution.problem.curve, solution.theta.size, solution.problem.points.y.size
    cost = solution.cost
    if not solution.problem.loss.is_quadratic:
        solution = _as_scipy_weighs(solution)
    if solution.gram is not None:
        root = inverse_root(solution.gram)[0]
    elif (factor := CovarianceFactor.of(solution)).rank == p:
        root = factor.root
    else:
        n, absolute_sigma = 0, False
    if n <= p and not absolute_sigma:
        from scipy.optimize import OptimizeWarning

        warnings.warn("Covariance of the parameters could not be estimated", OptimizeWarning, stacklevel=3)
        return np.full((p, p), np.inf)
    root = curve.to_user(root.T)
    covariance = root.T.dot(root)
    return covariance if absolute_sigma else covariance * (cost / (n - p))


def _as_scipy_weighs(solution: Solution) -> Solution:
    """SciPy's covariance weighs each point by the loss's second derivative, where that is positive."""
    problem, residual = solution.problem, parameter("r")
    first = residual * parse_formula(problem.loss.irls_weight, ())
    leaves = {"r": problem.residuals(solution.theta), "scale": problem.scale}
    second = value_and_slope(first, "r", leaves)[1]
    weights = problem.points.weigh(np.sqrt(np.maximum(second, np.finfo(float).eps)))
    weighed = replace(problem, points=replace(problem.points, weights=weights), loss=SQUARES)
    return replace(solution, problem=weighed, gram=None, variances=None)

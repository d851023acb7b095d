"""`CurveRegressor`: any gradfit model as a scikit-learn estimator."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.utils import check_array, check_random_state
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "CurveRegressor needs scikit-learn 1.6 or later: pip install 'gradfit[sklearn]'."
    ) from error

from gradfit.data.columns import as_array, mask_of
from gradfit.data.labels import paired
from gradfit.data.points import Dataset, Points, check_points, if_clean
from gradfit.data.units import unit_of
from gradfit.errors import InputError
from gradfit.fitting import check_data, fit_dataset
from gradfit.models.constraints import Constraints
from gradfit.models.left_side import with_left_side
from gradfit.problem.problem import Problem
from gradfit.problem.spec import FitSpec, ModelLike
from gradfit.request import candidate_variables, reading_for, understand
from gradfit.search.restarts import first_start, stated_model
from gradfit.solvers.descent import Descent
from gradfit.solvers.descent.stream import Stream
from gradfit.solvers.descent.survey import Survey


class CurveRegressor(RegressorMixin, BaseEstimator):
    """Regression with a formula, a named curve or a Python function, and no starting values.

    Args:
        model: As for `gradfit.fit`. The columns are `x1`, `x2`, ... or go by a data frame's names, and a
            lone one is also `x`. None is `b0 + b1*x1 + b2*x2 + ...`, linear in all columns.
        solver: "lm", "gd", "sgd", "minibatch", "adam" or a `gradfit.Descent`. For "lm", `partial_fit`
            uses "sgd".
        start, bounds, fixed, ties, share, loss: As for `gradfit.fit`.
        random_state: Decides the shuffling and the search for starts.

    Attributes:
        params_: The value of each parameter, by name.
        model_: The model's text, with every choice made.
        coef_, intercept_: For the default model.
        n_iter_: The iterations or epochs so far.
    """

    def __init__(
        self,
        model: ModelLike | None = None,
        *,
        solver: str | Descent = "lm",
        start: Mapping[str, float] | None = None,
        bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
        fixed: Mapping[str, float] | None = None,
        ties: Mapping[str, str] | None = None,
        share: Iterable[str] | None = None,
        loss: str = "squares",
        random_state: Any = 0,
    ) -> None:
        self.model, self.solver, self.loss, self.random_state = model, solver, loss, random_state
        self.start, self.bounds, self.fixed, self.ties, self.share = start, bounds, fixed, ties, share

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit afresh. A weight is 1/sigma². A fit that does not converge gives a ConvergenceWarning."""
        columns, data, spec = self._request(X, y, sample_weight)
        if self.model is None:
            data.points = _at_least(len(columns) + 1, data.points)
        elif len(data.points) == 1:
            raise InputError("There is only 1 sample to fit the model to. Give more, or use partial_fit.")
        result = fit_dataset(data, spec)
        problem, theta = result.solution.problem, result.solution.theta
        self._begin(problem, theta, columns)
        factor = self._stream.remember(Survey.at(problem, theta))[:, :-1]
        alike = (np.abs(factor.diagonal()) <= 1e-12 * np.linalg.norm(factor, axis=0)).any()
        if alike and self.model is None and not spec.constraints.names and self._centred:
            self._stream.theta = _shortest(problem, theta)
        return self._publish(len(result.history), result.solution.failure)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One epoch of descent on these rows, from the present parameters."""
        descent, first = self._descent(), not hasattr(self, "params_")
        columns, data, spec = self._request(X, y, sample_weight, reset=first)
        check_data(data, spec)
        model, constraints, loss, seed, points = (
            spec.model,
            spec.constraints,
            spec.loss,
            spec.seed,
            data.points,
        )
        # A rate applies to the user's own parameters, so giving one or taking it away changes the basis.
        if first or self._centred != (descent.rate is None):
            written = understand(model, data, constraints) if first else self._problem.curve.model
            stated, _ = stated_model(written, data.variables, data.points, constraints, loss, seed)
            constraints, enough = constraints.resolve(stated), _at_least(len(stated.parameters), data.points)
            problem = Problem.of(stated, constraints, enough, loss, centred=descent.rate is None)
            self._begin(
                problem, first_start(problem, constraints.start if first else self.params_, seed), columns
            )
        if not self._problem.evaluator.is_pointwise:
            points = replace(points, source=data.source or (points.x, np.arange(len(points))))
        failure = self._stream.learn(self._problem.on(points), descent, seed)
        return self._publish(1 if first else self.n_iter_ + 1, failure)

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "params_")
        mask, X = mask_of(X), _plain(X, "X", self._unit)
        X = validate_data(self, X, dtype=np.float64, reset=False, skip_check_array=_is_clean(X, 2))
        x = _variables(X if mask is None else np.where(mask, np.nan, X), self._columns)
        return self._problem.curve.predict(self._stream.theta, x)

    def _descent(self) -> Descent:
        return Descent.of("sgd" if self.solver == "lm" else self.solver)

    def _seed(self) -> int:
        state = self.random_state
        return int(state if isinstance(state, Integral) else check_random_state(state).randint(2**31 - 1))

    def _request(
        self, X: Any, y: Any, weights: Any, reset: bool = True
    ) -> tuple[dict[str, int], Dataset, FitSpec]:
        clean = _is_clean(X, 2) and _is_clean(y, 1) and len(X) == len(y)
        if reset:
            self._unit = unit_of(X)
        if is_wrapped := not (clean and weights is None):
            for name, values in (("y", y), ("sample_weight", weights)):
                paired(values, X, (name, "X"), axis=0)
            paired(weights, y, ("sample_weight", "y"))
            masks = mask_of(X), mask_of(y)
            X, y, weights = _plain(X, "X", self._unit), _plain(y, "y"), _plain(weights, "sample_weight")
        X, y = validate_data(self, X, y, reset, dtype=np.float64, y_numeric=True, skip_check_array=clean)
        numbered = {f"x{k + 1}": k for k in range(X.shape[1])}
        model = (
            self.model
            if self.model is not None
            else " + ".join(["b0", *(f"b{name[1:]}*{name}" for name in numbered)])
        )
        columns = numbered if self.model is None else self._columns_for(model, numbered)
        columns = columns if reset else self._columns
        if is_wrapped and any(mask is not None for mask in masks):
            X, y = (
                v if m is None else np.where(m.reshape(v.shape), np.nan, v)
                for v, m in zip((X, y), masks, strict=True)
            )
        sigma = None
        if weights is not None:
            weights = _checked_weights(weights, len(X))
            sigma = np.divide(1, np.sqrt(weights), out=np.full(len(X), np.nan), where=weights > 0)
        model, reading = reading_for(model)
        x = _variables(X, columns)
        if reading.is_plain and (points := if_clean(x, y, sigma)):
            data = Dataset(points, tuple(columns))
        else:
            data = check_points(dict(zip(columns, x, strict=True)), y, sigma, reading._replace(names=columns))
        self._left_side = data.left_side
        constraints = Constraints.checked(self.start, self.bounds, self.fixed, self.ties, self.share)
        return (
            columns,
            data,
            FitSpec.checked(model, constraints, self.loss, seed=self._seed(), solver=self.solver),
        )

    def _columns_for(self, model: ModelLike, numbered: dict[str, int]) -> dict[str, int]:
        """The columns that the model names or, if it names none, all of them."""
        named = {name: k for k, name in enumerate(getattr(self, "feature_names_in_", ()))}
        lone = {"x": 0} if len(numbered) == 1 else {}
        wanted, offered = candidate_variables(model), lone | numbered | named
        used = {
            name: offered[name] for name in sorted(offered, key=lambda name: name != "x") if name in wanted
        }
        return used or lone or named or numbered

    def _begin(self, problem: Problem, theta: np.ndarray, columns: dict[str, int]) -> None:
        self._problem = problem.on(Points(np.empty((len(columns), 0)), np.empty(0)))  # No data is kept.
        self._stream, self._columns, self._centred = Stream(theta), columns, self._descent().rate is None

    def _publish(self, iterations: int, failure: str | None) -> Self:
        model, named = self._problem.curve.model, self._problem.curve.named(self._stream.theta)
        self.params_ = {name: named[name] for name in model.parameters}
        self.model_, self.n_iter_ = with_left_side(self._left_side, model.text), iterations
        if self.model is None:
            self.intercept_, self.coef_ = named["b0"], np.array(list(self.params_.values())[1:])
        if failure:
            warnings.warn(failure, ConvergenceWarning, stacklevel=3)
        return self


def _plain(values: Any, name: str, unit: str | None = None) -> Any:
    """For scikit-learn's check, which overlooks units and refuses NaN: so what is masked becomes 0."""
    if (mask := mask_of(values)) is not None:
        return np.where(mask, 0, as_array(values, name, unit))
    return values if unit_of(values) is None else as_array(values, name, unit)


def _is_clean(array: Any, dimensions: int) -> bool:
    """Whether scikit-learn's own check, which takes longer than a small fit, would pass it unchanged."""
    is_plain = type(array) is np.ndarray and array.dtype == np.float64 and array.ndim == dimensions
    return is_plain and array.size > 0 and np.count_nonzero(np.isfinite(array)) == array.size


def _checked_weights(weights: Any, count: int) -> np.ndarray:
    weights = np.full(count, weights) if isinstance(weights, Real) else weights
    weights = check_array(weights, dtype=np.float64, ensure_2d=False, input_name="sample_weight")
    if weights.shape != (count,):
        raise InputError(f"sample_weight has the shape {weights.shape}. Give one for each of {count} rows.")
    if weights.min() < 0:
        raise InputError("Negative values in sample_weight have no meaning. Give 0 to leave a row out.")
    if not weights.any():
        raise InputError("Every sample weight is zero. Give at least one that is positive.")
    return weights


def _variables(X: np.ndarray, columns: Mapping[str, int]) -> np.ndarray:
    return np.ascontiguousarray(X.T[list(columns.values())])


def _at_least(count: int, points: Points) -> Points:
    """The points, repeated if they are fewer than the parameters. That moves no minimum."""
    repeats = -(-count // len(points))
    return points if repeats == 1 else points.take(np.tile(np.arange(len(points)), repeats))


def _shortest(problem: Problem, theta: np.ndarray) -> np.ndarray:
    """Where the columns depend on each other, the coefficients of least length that fit as well."""
    curve, x = problem.curve, problem.points.x
    intercept, *rest = curve.to_user(theta)
    coefficients, means = np.array(rest), x.mean(axis=1)
    sizes = np.abs(x).max(axis=1) + 1e-300
    _, singular, directions = np.linalg.svd(np.linalg.qr(((x.T - means) / sizes), mode="r"))
    unseen = directions[np.count_nonzero(singular > 1e-13 * np.sqrt(x.size)) :] / sizes
    idle = np.linalg.lstsq(unseen.T, coefficients)[0] @ unseen
    return curve.from_user(
        dict(zip(curve.free, [intercept + means @ idle, *(coefficients - idle)], strict=True))
    )

"""Errors in x and covariance matrices, checked and matched to the rows that the intake has kept."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gradfit.data.columns import Clock, as_array, is_time, named_columns
from gradfit.data.labels import paired
from gradfit.data.points import Dataset
from gradfit.data.units import conversion, unit_of
from gradfit.errors import InputError
from gradfit.problem.likelihoods.likelihood import ROUNDING
from gradfit.problem.stated import CorrelatedPoints, UncertainPoints

MOST_CORRELATED = 8000  # Points. Their matrix has 512 MB, and a saved fit can just hold it.
ASYMMETRY = 1e-6  # Of a correlation.


def is_matrix(sigma: Any, y: Any) -> bool:
    """Beside several responses, a table holds a sigma for each."""
    is_nested = type(sigma) in (list, tuple) and len(sigma) > 1
    shape = (len(sigma), *np.shape(sigma[0])) if is_nested else getattr(sigma, "shape", ())
    return len(shape) == 2 and min(shape) > 1 and named_columns(y) is None


def with_errors(read: Callable[[Any], Dataset], y: Any, sigma: Any, sigma_x: Any) -> Dataset:
    """`read` takes a sigma for each y."""
    if sigma_x is None:
        return with_covariance(read, y, sigma) if is_matrix(sigma, y) else read(sigma)
    if is_matrix(sigma, y):
        raise InputError("sigma_x cannot go with a covariance matrix. Give a sigma for each y.")
    return with_sigma_x(read(sigma), paired(sigma_x, y, ("sigma_x", "y")))


def _kept(data: Dataset, name: str) -> tuple[int, np.ndarray]:
    """How many rows were given, and which are points."""
    if len(data.responses) > 1:
        raise InputError(f"{name} cannot go with several responses or complex data. Fit one at a time.")
    return (data.source[0].shape[1], data.source[1]) if data.source else (n := len(data.points), np.arange(n))


def with_sigma_x(data: Dataset, sigma_x: Any) -> Dataset:
    (count, rows), points = _kept(data, "sigma_x"), data.points
    if points.weights is None or len(data.own_variables) > 1:
        raise InputError(
            "sigma_x needs one variable, and sigma for y. If only their ratio is known, add relative_sigma."
        )
    clock = data.clocks.get(data.variables[0])
    errors = as_array(sigma_x, "sigma_x", clock and clock.unit, True).ravel()
    if is_time(errors):
        errors = Clock(clock.unit if clock else "seconds").numbers(errors, "sigma_x")
    if errors.size not in (1, count):
        raise InputError(
            f"sigma_x has length {errors.size:,} but y has length {count:,}. Give one for each, or one."
        )
    errors = errors[rows] if errors.size > 1 and data.source else errors
    points = UncertainPoints(points.x, points.y, points.weights, ratios=points.weigh(errors))
    if 0 <= errors.min() <= errors.max() < np.inf:
        return replace(data, points=points)
    if (wrong := (errors < 0) | np.isinf(errors)).any() or (missing := np.isnan(errors)).all():
        k = int(wrong.argmax())
        raise InputError(
            f"sigma_x is {errors[k]:g} at index {rows[k]}, but must be positive, or 0 for an exact x."
        )
    gaps = int(missing.sum())
    source, dropped = (data.source[0] if data.source else points.x, rows[~missing]), data.dropped + gaps
    notes = *data.notes, f"Dropped {gaps:,} rows that have no sigma_x."
    return replace(data, points=points.take(~missing), source=source, dropped=dropped, notes=notes)


@np.errstate(all="ignore")
def with_covariance(read: Callable[[Any], Dataset], y: Any, covariance: Any) -> Dataset:
    """`read` takes each point's sigma, and may change it, as a left side does. The correlations stay."""
    from scipy.linalg import issymmetric

    matrix = as_array(paired(covariance, y, ("sigma", "y"), axis=0), "sigma")
    if (shape := matrix.shape) != (n := np.size(y),) * 2:
        raise InputError(
            f"sigma has shape {shape}, but the covariance matrix of {n:,} points is {n:,} by {n:,}."
        )
    if n > MOST_CORRELATED:
        raise InputError(
            f"A covariance matrix can have up to {MOST_CORRELATED:,} rows. Average neighbouring points."
        )
    if (wrong := matrix.diagonal() <= 0).any():
        raise InputError(
            f"The covariance matrix must be positive definite, but point {wrong.argmax()} has no variance."
        )
    sigma, unit = np.sqrt(matrix.diagonal()), unit_of(y)
    if unit and unit_of(covariance) and not hasattr(covariance, "dims"):
        data = read(sigma * conversion(covariance[0, 0] ** 0.5, unit, "the root of sigma", True)[0])
    else:
        data = read(sigma)
    rows, points = _kept(data, "A covariance matrix")[1], data.points
    own = np.array(matrix, float) if rows.size == n else matrix[np.ix_(rows, rows)].astype(float)
    sigma = sigma[rows]
    if not issymmetric(own) and (wrong := ~(abs(own - own.T) <= ASYMMETRY * np.outer(sigma, sigma))).any():
        i, k = rows[list(divmod(wrong.argmax(), rows.size))]
        raise InputError(
            f"The covariance matrix must be finite and symmetric, but has {matrix[i, k]:g} at [{i}, {k}] and "
            f"{matrix[k, i]:g} at [{k}, {i}]. Give both of its halves."
        )
    if np.abs((changes := 1 / points.weigh(sigma)) - 1).max() > ROUNDING:
        own *= np.outer(changes, changes)
    correlated = CorrelatedPoints(points.x, points.y, points.weights, covariance=own)
    _ = correlated.factor  # A matrix that has none is refused before any search.
    return replace(data, points=correlated)

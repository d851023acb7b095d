"""`xdata`, `ydata` and `sigma` in all the shapes that SciPy takes."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gradfit.data.columns import as_array, is_time, mask_of
from gradfit.data.labels import is_labelled, paired
from gradfit.data.points import LARGEST, Dataset, check_points, if_clean
from gradfit.data.units import unit_of
from gradfit.errors import InputError
from gradfit.problem.stated.intake import with_covariance


def dataset_of(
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

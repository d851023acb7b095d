"""A `DataArray` in, a `Dataset` out. The other arguments are matched to it by their dimensions."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from gradfit.batch.chunked import fit_aligned
from gradfit.batch.curves import needs_all_x
from gradfit.batch.fits import STATUSES
from gradfit.batch.job import Job, Role
from gradfit.data.chunks import is_stored, unread
from gradfit.data.columns import as_array, named_columns
from gradfit.data.intake import Reading, take_in
from gradfit.data.labels import paired
from gradfit.data.points import variables_of
from gradfit.data.units import unit_of
from gradfit.errors import InputError, unknown
from gradfit.models.left_side import with_left_side


def fit_labelled(x: Any, y: xr.DataArray, sigma: Any, job: Job, reading: Reading) -> xr.Dataset:
    variables, dim = _variables(x, y)
    variables = variables_of(variables, reading.names, None)[0]
    leading = [name for name in y.dims if name != dim]
    if sigma is not None and np.ndim(sigma):
        sigma = _labelled(sigma, y, "sigma", [dim], leading, list(y.dims))
    variables = {name: paired(values, y, (name, "Y")) for name, values in variables.items()}
    given = take_in(variables, y, sigma, reading.windows, unread)
    y, sigma = y.copy(data=given.y), _like(paired(sigma, y, ("sigma", "Y")), given.sigma)
    first, left_side = next(iter(variables)), reading.left_side
    variables = {name: _like(values, given.x[name]) for name, values in variables.items()}
    arrays: dict[Role, xr.DataArray] = {("y", ""): y} | {("x", name): v for name, v in variables.items()}
    if np.ndim(sigma):
        arrays["sigma", ""] = sigma
    arrays |= {role: _labelled(v, y, " for ".join(role), leading) for role, v in job.per_curve.items()}
    arrays, sigma = _aligned(arrays, y, dim), None if np.ndim(sigma) else sigma
    hides_y = needs_all_x(job.spec.model, replace(given, y=arrays["y", ""].data))
    if given.inside is not None:  # As in `tables_of`.
        role = ("y", "") if hides_y else ("x", first)
        arrays[role] = arrays[role].where(xr.Variable(variables[first].dims, given.inside))
    left_text = left_side.text if left_side else ""
    job.spec.check_left_side(left_text)
    columns, fits = fit_aligned(arrays, sigma, job, dim, left_side)
    coords = {name: coord for name, coord in y.coords.items() if dim not in coord.dims}
    for name in columns.keys() & {*coords, *leading}:
        raise InputError(
            f"{name!r} names both a coordinate of Y and a result of the fit. Rename one of them."
        )
    notes, model = [*given.notes, *fits.notes], with_left_side(left_text, fits.model)
    found = xr.Dataset(columns, coords, {"model": model} | ({"notes": " ".join(notes)} if notes else {}))
    # Numbers, with their meanings by the CF conventions: text in chunks is loaded whole before it is stored.
    meanings = " ".join(text.replace(" ", "_") for text in STATUSES.values())
    found[list(columns)[-1]].attrs = {"flag_values": list(STATUSES), "flag_meanings": meanings}
    return found


def _like(given: Any, numbers: Any) -> Any:
    return xr.DataArray(numbers, given.coords, given.dims) if np.ndim(numbers) else numbers


def _variables(x: Any, y: xr.DataArray) -> tuple[dict[str, xr.DataArray], Hashable]:
    if not y.ndim:
        raise InputError("Y has no dimension to fit along.")
    found = {}
    x = y.dims[-1] if x is None else x
    columns = named_columns(x) or {x if isinstance(x, str) else str(getattr(x, "name", "")): x}
    for name, values in columns.items():
        if isinstance(values, str):
            if values not in y.coords and values not in y.dims:
                raise unknown("coordinate", values, map(str, dict.fromkeys([*y.dims, *y.coords])))
            values = y[values]
        found[name] = _labelled(values, y, "x", [y.dims[-1]], list(y.dims))
        if not found[name].ndim:
            raise InputError(f"{name} is a single value, so there is nothing to fit along.")
    return found, next(iter(found.values())).dims[-1]


def _labelled(values: Any, y: xr.DataArray, what: str, *layouts: list[Hashable]) -> xr.DataArray:
    """A plain array gets the first dimensions that its shape matches."""
    if isinstance(values, xr.DataArray):
        return values
    for dims in layouts:
        if np.shape(values) == tuple(y.sizes[name] for name in dims):
            array = values if is_stored(values) else as_array(values, what)
            found = xr.DataArray(array, {name: y[name].variable for name in dims if name in y.indexes}, dims)
            paired(values, found, (what, "Y"))
            if what == "sigma":
                return found.copy(data=unread(values, what, unit_of(y), True))
            return found.assign_attrs(units=unit_of(values) or "")
    raise InputError(
        f"{what} has shape {np.shape(values)}, which does not match Y's {y.shape}. Give a DataArray."
    )


def _aligned(arrays: Mapping[Role, xr.DataArray], y: xr.DataArray, dim: Hashable) -> dict[Role, xr.DataArray]:
    """Without coordinates, and with the points last."""
    found = {}
    for (kind, name), array in arrays.items():
        per_point = kind not in ("start", "fixed")
        if not set(array.dims) <= set(y.dims) or (dim in array.dims and not per_point):
            raise InputError(f"The dimensions of {kind} {name}".strip() + " are not Y's. Align them.")
        if any(size != y.sizes[name] for name, size in array.sizes.items()):
            raise InputError(f"The sizes of {kind} {name}".strip() + " are not Y's. Align them.")
        array = xr.DataArray(array.variable.to_base_variable())
        if per_point and dim not in array.dims:
            array = array.expand_dims({dim: y.sizes[dim]})
        array = array.transpose(*(d for d in y.dims if d in array.dims and d != dim), ...)
        found[kind, name] = array
    return found

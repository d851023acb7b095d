"""Aligned `DataArray`s fitted at once or, with Dask, on demand and each chunk as a batch of its own."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from gradfit.batch.curves import check_loadable
from gradfit.batch.fits import Fits
from gradfit.batch.job import Job, Role
from gradfit.batch.stacking import evenly
from gradfit.data.intake import LeftSide
from gradfit.data.points import Points, variables_of
from gradfit.models.language import parse_model
from gradfit.request import candidate_variables, reading_for
from gradfit.search.origin import is_far

Arrays = Mapping[Role, xr.DataArray]

SAMPLED_CURVES = 16  # Enough to choose a model, and few enough that few chunks are computed for it.
_SHARING_REMEDY = "Find the shared values from a part of Y and give them as fixed"


def fit_aligned(
    arrays: Arrays, sigma: Any, job: Job, dim: Hashable, left_side: LeftSide | None
) -> tuple[dict[str, Any], Fits]:
    """A `Dataset`'s variables, and fits that tell the model. `sigma` is one number, where it is no array."""
    y = arrays["y", ""]
    leading = [name for name in y.dims if name != dim]
    job = replace(job, per_curve={}, total=y.size // max(1, y.sizes[dim]))
    chunk = _Chunk(job, list(arrays), sigma, left_side)
    if job.share or not any(array.chunks for array in arrays.values()):
        check_loadable(y, "share needs all the curves at once. Y", _SHARING_REMEDY)
        fits = chunk.fit(*_in_memory(arrays, dim, leading))
        return {name: (leading, column) for name, column in fits.columns(codes=True).items()}, fits
    fits = chunk.fit(*_stand_ins(arrays, job, dim, leading))
    model, columns = fits._fitted.problem.curve.model, fits.columns(codes=True)
    # The model is now chosen for all chunks. Dask has threads of its own.
    chunk.job = replace(job, settled=model if model.terms else None, workers=job.workers or 1)
    found = xr.apply_ufunc(
        chunk,
        *_chunked_alike(arrays, dim),
        input_core_dims=[[dim] if dim in array.dims else [] for array in arrays.values()],
        output_core_dims=[[]] * len(columns),
        dask="parallelized",
        dask_gufunc_kwargs={"meta": tuple(np.empty(0, column.dtype) for column in columns.values())},
    )
    return dict(zip(columns, found, strict=True)), fits


@dataclass(eq=False, repr=False)  # Dask names its tasks by the repr, and cannot take a hyphen in it.
class _Chunk:
    """Fits the arrays of one chunk. Each process compiles the model anew."""

    job: Job
    roles: list[Role]
    sigma: Any
    left_side: LeftSide | None

    def fit(self, *arrays: np.ndarray) -> Fits:
        given = dict(zip(self.roles, arrays, strict=True))
        x = {name: given.pop((kind, name)) for kind, name in self.roles if kind == "x"}
        y, sigma = given.pop(("y", "")), given.pop(("sigma", ""), self.sigma)
        if np.ndim(sigma) > 1:  # Its axes are in place already, whatever else its shape might mean.
            sigma = sigma[(None,) * (y.ndim - sigma.ndim)]
        if self.left_side:
            y, sigma = self.left_side.values(x, y, sigma)
        return replace(self.job, per_curve=given).run(x, y, sigma)

    def __call__(self, *arrays: np.ndarray) -> tuple[np.ndarray, ...]:
        return tuple(map(np.asarray, self.fit(*arrays).columns(codes=True).values()))


def _chunked_alike(arrays: Arrays, dim: Hashable) -> list[xr.DataArray]:
    """In whole curves, and in the chunks of Y if it has any.

    Left to itself, Dask would cut wherever any array is cut, and Zarr cannot store such uneven chunks.
    """
    sizes: dict[Hashable, Any] = {}
    for array in (array for array in arrays.values() if array.chunks):
        if len(array.chunksizes.get(dim, ())) > 1:
            array = array.chunk({**dict.fromkeys(array.dims, "auto"), dim: -1})
        sizes = {name: tuple(filter(None, own)) or -1 for name, own in array.chunksizes.items()} | sizes
    return [array.chunk({d: sizes.get(d, -1) for d in array.dims}) for array in arrays.values()]


def _in_memory(arrays: Arrays, dim: Hashable, leading: list[Hashable]) -> list[np.ndarray]:
    return [
        a.values if a.dims == (dim,) else a.variable.set_dims([*leading, *([dim] * (dim in a.dims))]).values
        for a in arrays.values()
    ]


def _stand_ins(arrays: Arrays, job: Job, dim: Hashable, leading: list[Hashable]) -> list[np.ndarray]:
    """Data whose fit shows the columns and any fault in the request: no curves at all, so that nothing is
    computed, or a few where the model has yet to be chosen or to be suited to timestamps."""
    y, names = arrays["y", ""], tuple(name for kind, name in arrays if kind == "x")
    first = arrays["x", names[0]]
    ends = np.array([[] if first.chunks or not first.size else [first.min(), first.max()]], float)
    if not (_is_open(job.spec.model, names) or (ends.size and is_far(Points(ends, ends[0])))):
        return [np.ones((0, y.sizes[dim]) if dim in array.dims else 0) for array in arrays.values()]
    shape = [y.sizes[name] for name in leading]

    def read(rows: np.ndarray) -> list[np.ndarray]:
        places = np.unravel_index(rows, shape) if shape else ()
        where = {d: xr.DataArray(index, dims="<curve>") for d, index in zip(leading, places, strict=True)}
        some = xr.Dataset({str(role): a.isel(where, missing_dims="ignore") for role, a in arrays.items()})
        return _in_memory(dict(zip(arrays, some.compute().values(), strict=True)), dim, ["<curve>"])

    sample = read(evenly(math.prod(shape), SAMPLED_CURVES))
    if np.isnan(sample[0]).all(axis=-1).mean() > 0.5:  # Mostly masked, so one pass must find the curves.
        rows = np.flatnonzero(y.notnull().any([dim]).values)
        sample = read(rows[evenly(rows.size, SAMPLED_CURVES)]) if rows.size else sample
    return sample


def _is_open(model: Any, names: tuple[str, ...]) -> bool:
    variables = tuple(variables_of(dict.fromkeys(names), candidate_variables(model), None)[0])
    return isinstance(model, str) and (
        bool(reading_for(model)[1].irfs) or any(term.is_open for term in parse_model(model, variables))
    )

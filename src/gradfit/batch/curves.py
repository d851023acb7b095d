"""The caller's arrays, checked as a whole and read a stack at a time. They are never copied whole."""

import math
from collections.abc import Collection
from contextlib import suppress
from copy import copy, deepcopy
from typing import Any

import numpy as np

from gradfit.batch.ragged import Ragged, flat_values, lengths_of
from gradfit.batch.stacking import evenly, make_stack
from gradfit.data.chunks import is_stored
from gradfit.data.columns import Clock, as_array, is_time, named_columns
from gradfit.data.experiments import Drivers, check_constants
from gradfit.data.intake import Columns, Reading, take_in
from gradfit.data.irf import Irf
from gradfit.data.points import Dataset, Points, check_size, variables_of
from gradfit.data.stack import Rows, Stack
from gradfit.errors import InputError
from gradfit.models.constraints import Constraints
from gradfit.models.signature import parameter_names
from gradfit.problem.likelihoods import SQUARES
from gradfit.problem.spec import ModelLike
from gradfit.request import grid_of, reading_for
from gradfit.threads import spans

MOST_LOADED_POINTS = 1 << 27  # A gigabyte.
MOST_COPIED_POINTS = 1 << 18  # A copy of more would cost a noticeable share of the fit's time.
SAMPLE, SAMPLED_POINTS, FEW = 256, 1 << 20, 8  # A sample has at most these curves and points, but a few.

Table = np.ndarray | Ragged


class Curves:
    """Of plain numbers, as `tables_of` gives them. Each has one row for all curves or y's leading shape."""

    def __init__(self, x: Any, y: Any, sigma: Any, wanted: Collection[str]) -> None:
        self.y = _numbers(y, "Y")
        if not self.y.ndim or not self.y.shape[-1]:
            raise InputError(f"Y has shape {self.y.shape}, but needs the points along its last axis.")
        self.shape, self.n = self.y.shape[:-1], self.y.shape[-1]
        self.size = math.prod(self.shape)
        self.clocks: dict[str, Clock] = {}  # For predictions.
        self.x = {
            name: self._variable(values, name) for name, values in variables_of(x, wanted, None)[0].items()
        }
        self.irfs: tuple[Irf, ...] = ()
        self.sigma = None if sigma is None else self._sigma(_numbers(sigma, "sigma"))
        self.start: dict[str, np.ndarray] = {}
        self.fixed: dict[str, np.ndarray] = {}
        # Residuals are judged in the order of x, unless the model needs the points as they were given.
        self.sorting = len(self.x) == 1
        self.is_impossible = SQUARES.is_impossible  # For values of y that the likelihood refuses.
        self.observed = SQUARES.observed
        self.left_out: np.ndarray | None = None  # A row for each curve, of the points that are saturated.
        self._check_units()

    def _variable(self, values: Any, name: str) -> Table:
        array = _numbers(values, name)
        if array.shape[-1:] != (self.n,):
            hint = " Transpose Y." if array.ndim == 1 and self.shape[:1] == array.shape else ""
            raise InputError(
                f"{name} has shape {array.shape} but Y has shape {self.y.shape}. "
                f"Both need the points along their last axis.{hint}"
            )
        if array.ndim == 1 and (infinite := np.isinf(np.asarray(array))).any():
            raise InputError(f"{name} is infinite at index {infinite.argmax()}. Set it to NaN.")
        return self._broadcast(array, name)

    def _sigma(self, sigma: Table) -> Table:
        """A fault in what all curves have in common is an error. One in a curve's own is its status."""
        if isinstance(sigma, np.ndarray):
            if sigma.ndim and sigma.shape != (self.n,) and sigma.shape == self.shape:
                sigma = sigma[..., None]
            sigma = np.atleast_1d(sigma)
            if sigma.ndim == 1 and (unusable := (sigma <= 0) | np.isinf(sigma)).any():
                raise InputError(f"sigma is {sigma[unusable][0]:g}, but must be finite and positive.")
        return self._broadcast(sigma, "sigma")

    def _broadcast(self, array: Table, name: str) -> Table:
        if isinstance(array, np.ndarray):
            with suppress(ValueError):
                whole = np.broadcast_to(array, self.y.shape)
                return np.broadcast_to(array.ravel(), self.n) if array.size == array.shape[-1] else whole
        elif array.shape == self.y.shape:
            if isinstance(self.y, Ragged) and (odd := np.flatnonzero(array.lengths != self.y.lengths)).size:
                raise InputError(
                    f"{name} has {array.lengths[odd[0]]:,} values for the curve at index {odd[0]}, "
                    f"but Y has {self.y.lengths[odd[0]]:,}. Give one for each point."
                )
            return array
        raise InputError(
            f"{name} has shape {array.shape}, which does not match Y's {self.y.shape}. "
            "Give one row for all curves, or one for each."
        )

    def _check_units(self) -> None:
        """As `fit` does, but by the middle one of a few curves, so that no wild curve stops the others."""
        for name, table in {**self.x, "Y": self.y}.items():
            sizes = np.fmax.reduce(np.abs(self.read(table, evenly(self.size, FEW))), axis=1)
            sizes = np.sort(sizes[(sizes > 0) & (sizes < np.inf)])
            check_size(name, sizes[sizes.size // 2] if sizes.size else 0.0)

    def per_curve(self, values: Any, what: str) -> np.ndarray:
        array: Any = _numbers(values, what)
        try:
            return np.asarray(np.broadcast_to(array, self.shape), float).reshape(-1)
        except ValueError:
            raise InputError(
                f"The {what} has shape {array.shape}, but the curves have {self.shape}. "
                "Give one number, or one for each curve."
            ) from None

    def read(self, array: Table, rows: Rows) -> np.ndarray:
        if isinstance(array, Ragged):
            part = array[rows]
        elif array.ndim == 1:
            part = array[None]
        elif array.ndim == 2 or array.flags.c_contiguous:
            part = array.reshape(-1, self.n)[rows]
        else:
            part = array[np.unravel_index(_numbered(rows), self.shape)]
        return np.require(part, float, ["C", "A", "E"])

    def kept(self) -> "Curves":
        """With arrays of its own, unless they are large, so that the caller may reuse theirs."""
        kept = copy(self)
        if self.size * self.n <= MOST_COPIED_POINTS:
            kept.x, kept.y, kept.sigma = deepcopy((self.x, self.y, self.sigma))
        return kept

    def take(self, rows: np.ndarray) -> "Curves":
        def part_of(table: Any) -> Any:
            return table if table is None or table.ndim == 1 else self.read(table, rows)

        part = copy(self)
        part.shape, part.size, part.y = rows.shape, rows.size, self.read(self.y, rows)
        part.x, part.sigma = {name: part_of(x) for name, x in self.x.items()}, part_of(self.sigma)
        part.start, part.fixed = self._given(rows)
        return part

    def _given(self, rows: Rows) -> list[dict[str, np.ndarray]]:
        return [{name: v[rows] for name, v in given.items()} for given in (self.start, self.fixed)]

    def tables(self, rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """x, y and sigma, with the points in the caller's order."""
        y, variables = self.read(self.y, rows), [self.read(x, rows) for x in self.x.values()]
        x = np.stack(np.broadcast_arrays(*variables), axis=1) if len(variables) > 1 else variables[0][:, None]
        y = y if self.left_out is None else np.where(self.left_out[rows], np.nan, y)
        return x, *self.observed(y, None if self.sigma is None else self.read(self.sigma, rows))

    def stack(self, rows: Rows) -> Stack:
        start, fixed = self._given(rows)
        return make_stack(_numbered(rows), *self.tables(rows), start, fixed, self.sorting, self.is_impossible)

    def sample(self, needed: int) -> Stack:
        """Curves from all over the batch that have so many points, however few of them there are."""
        wanted = max(FEW, min(SAMPLE, SAMPLED_POINTS // self.n))
        rows = evenly(self.size, wanted)
        found = rows[self.stack(rows).has(needed)]
        if 2 * found.size < rows.size < self.size:
            stacks = (self.stack(slice(*span)) for span in spans(self.size, max(1, SAMPLED_POINTS // self.n)))
            found = np.concatenate([stack.rows[stack.has(needed)] for stack in stacks])
            found = found[evenly(found.size, wanted)]
        return self.stack(found if found.size else rows[:1]).take(slice(found.size))


def _numbered(rows: Rows) -> np.ndarray:
    return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows


def _numbers(values: Any, name: str) -> Table:
    array = values if isinstance(values, Ragged) else as_array(values, name)
    if isinstance(array, np.ndarray) and is_time(array):
        raise InputError(f"{name} holds dates or times. Give numbers.")
    return array


def tables_of(x: Any, y: Any, sigma: Any, reading: Reading, model: ModelLike) -> Columns:
    """What `Curves` takes. A point outside the windows loses its x or, if the model needs that, its y."""
    # A table of numbers is an x for each curve here, not several variables.
    variables = variables_of(named_columns(x) or {str(getattr(x, "name", "")): x}, reading.names, None)[0]
    columns = take_in(variables, y, sigma, reading.windows, _flat)
    if any(columns.clocks[name].origin for name in columns.clocks.keys() - variables.keys()):
        raise InputError("Y or sigma holds dates or times. Give numbers.")

    def shaped(array: Any, given: Any) -> Any:
        return array if (lengths := lengths_of(given)) is None else Ragged(array, lengths)

    first, inside = next(iter(variables)), columns.inside
    hides_y = needs_all_x(model, columns)
    kept: Any = inside is not None and shaped(np.where(inside, columns.x[first], np.nan), variables[first])
    columns.x = {name: shaped(array, variables[name]) for name, array in columns.x.items()}
    columns.y, columns.sigma = shaped(columns.y, y), shaped(columns.sigma, sigma)
    if inside is not None and not hides_y:
        columns.x[first] = kept
    if reading.drivers and len(variables) > 1:
        _check_constants(Curves(columns.x, columns.y, None, tuple(variables)), reading.drivers)
    if reading.left_side or hides_y:
        curves = Curves(columns.x, columns.y, columns.sigma, tuple(variables))  # It matches up their shapes.
        columns.y, columns.sigma = curves.y[:], None if curves.sigma is None else curves.sigma[:]
        if reading.left_side:
            filled = {name: table[:] for name, table in curves.x.items()}
            columns.y, columns.sigma = reading.left_side.values(filled, columns.y, columns.sigma)
        else:
            columns.y = np.where(np.isnan(kept[:]), np.nan, columns.y)
    return columns


def _check_constants(curves: Curves, drivers: Drivers) -> None:
    x = np.array(np.broadcast_arrays(*(table[:] for table in curves.x.values()))).reshape(len(curves.x), -1)
    check_constants(dict(zip(curves.x, x, strict=True)), drivers, np.arange(x.shape[1]) // curves.n)


def needs_all_x(model: ModelLike, columns: Columns) -> bool:
    """Whether the model must also be given the x outside the windows, as in `fit`."""
    inside, rows = columns.inside, list(columns.x.values())
    if isinstance(model, str) or any(row.shape != columns.y.shape[-1:] for row in rows):
        return bool(callable(model) or reading_for(model)[1].irfs) and inside is not None
    x = np.array(rows, float)
    kept = np.flatnonzero(np.isfinite(x).all(axis=0) & (True if inside is None else inside))
    if not 0 < kept.size < x.shape[1]:
        return False
    data = Dataset(Points(x, x[0]), tuple(columns.x), source=(x, kept))
    return grid_of(model, data, parameter_names(model), Constraints())[0].shape[1] > kept.size


def _flat(values: Any, name: str, *unit: Any) -> np.ndarray:
    name = "Y" if name == "y" else name
    if hasattr(values, "keys") and not hasattr(values, "shape"):
        raise InputError(f"{name} is a {type(values).__name__}. Give one array of it.")
    check_loadable(values, name, "Wrap it in a chunked DataArray, which is fitted a chunk at a time")
    return flat_values(values, name, *unit)


def check_loadable(values: Any, name: str, remedy: str) -> None:
    """Refuse a large Dask, Zarr or HDF5 array where it would have to be read whole."""
    if is_stored(values) and (size := math.prod(values.shape)) > MOST_LOADED_POINTS:
        raise InputError(
            f"{name} has {size:,} points, and at most {MOST_LOADED_POINTS:,} are loaded unasked. "
            f"{remedy}, or load it yourself."
        )

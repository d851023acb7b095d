"""Points that stay in a memory map or a Dask array, and are read a chunk at a time."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gradfit.data.columns import Clock, as_array, is_time, named_columns
from gradfit.data.intake import Reading, take_in
from gradfit.data.points import Dataset, Points, check_points, variables_of
from gradfit.data.units import conversion
from gradfit.errors import InputError

SAMPLED = 1 << 16
FEWEST_POINTS = 1 << 18  # A shorter curve is simply loaded.
MAPPED_CHUNK = 1 << 18


def _unwrapped(values: Any) -> Any:
    """The array inside a `DataArray`."""
    return values.data if hasattr(values, "dims") else values


def _is_dask(values: Any) -> bool:
    return hasattr(values, "to_delayed") and hasattr(values, "chunks")


def is_stored(values: Any) -> bool:
    """Whether it is a Dask, Zarr or HDF5 array, or a `DataArray` around one of Dask's."""
    if hasattr(values, "dims"):
        return bool(values.chunks)
    return hasattr(values, "chunks") and hasattr(values, "dtype")


def is_out_of_memory(y: Any) -> bool:
    """Whether y is one long column of a memory map, or of a Dask, Zarr or HDF5 array."""
    y = _unwrapped(y)
    return (isinstance(y, np.memmap) or is_stored(y)) and len(y.shape) == 1 and y.shape[0] > FEWEST_POINTS


def unread(values: Any, name: str, unit: str | None = None, differences: bool = False) -> Any:
    """`as_array`, except that a stored array stays where it is."""
    if not is_stored(values):
        return as_array(values, name, unit, differences)
    factor = 1 if unit is None else conversion(values, unit, name, differences)[0]
    numbers = getattr(_unwrapped(values), "magnitude", _unwrapped(values))
    return numbers if factor == 1 else numbers * factor


class _Reader(NamedTuple):
    """Turns one chunk of every column into points."""

    variables: tuple[str, ...]
    clocks: dict[str, Clock]
    sigma: Any  # One number for all points, or None.

    def numbers(self, parts: Sequence[Any]) -> list[np.ndarray]:
        named = zip((*self.variables, "y", "sigma"), parts, strict=False)
        arrays = {name: as_array(part, name) for name, part in named}
        return [self.clocks[name].numbers(a) if name in self.clocks else a for name, a in arrays.items()]

    def checked(self, begin: int, parts: Sequence[Any]) -> Points | None:
        columns, count = self.numbers(parts), len(self.variables)
        if np.any([np.isnan(column) for column in columns], axis=0).all():
            return None
        x, (y, sigma, *_) = dict(zip(self.variables, columns, strict=False)), (*columns[count:], self.sigma)
        try:
            return check_points(x, y, sigma, Reading(self.variables)).points
        except InputError as error:
            raise InputError(f"In the chunk from index {begin:,}: {error}") from None

    def trusted(self, parts: Sequence[Any]) -> Points:
        """With no copy that can be avoided, for a chunk that is known to have no missing value."""
        columns, count = (
            [np.require(c, float, ["C", "A", "E"]) for c in self.numbers(parts)],
            len(self.variables),
        )
        y, sigma, *_ = *columns[count:], self.sigma
        x = columns[0][None] if count == 1 else np.stack(columns[:count])
        return Points(x, y, None if sigma is None else np.divide(1, sigma, out=np.empty(y.size)))


class _Survey(NamedTuple):
    size: int
    sample: Points
    extremes: Points  # Those of the least and the greatest x, and of the least y.


def _survey(reader: _Reader, share: float, span: tuple[int, int], *parts: Any) -> _Survey | None:
    if (points := reader.checked(span[0], parts)) is None:
        return None
    # One point at random from each stretch, so that no period of the data is in step with the sample.
    count = int(np.ceil(len(points) * share))
    places = (np.arange(count) + np.random.default_rng(span[0]).random(count)) * (len(points) / count)
    extremes = np.array([points.x[0].argmin(), points.x[0].argmax(), points.y.argmin()])
    return _Survey(len(points), points.take(places.astype(int)), points.take(extremes))


def _apply(
    function: Callable[[Points], Any], reader: _Reader, whole: bool, span: tuple[int, int], *parts: Any
) -> Any:
    points = reader.trusted(parts) if whole else reader.checked(span[0], parts)
    assert points is not None
    return function(points)


class Chunks:
    """Made by one pass that checks every point, counts the missing ones and draws a sample."""

    def __init__(self, x: Any, y: Any, sigma: Any, wanted: Collection[str], tick: Callable[[], None]) -> None:
        variables, x_label = variables_of(
            named_columns(x) or {str(getattr(x, "name", "") or "x"): x}, wanted, y
        )
        given = take_in(variables, y, sigma, None, unread)
        self._tick, size, sigma = tick, y.shape[0], given.sigma
        columns = {name: column for name, column in given.named if name != "sigma" or np.ndim(column)}
        for name, column in columns.items():
            if column.shape != (size,):
                raise InputError(
                    f"{name} has shape {column.shape} but y has length {size:,}. Give one for each point."
                )
        timed = {name: column for name, column in columns.items() if is_time(column)}
        clocks = {name: Clock.suiting(np.asarray(c[:: size // 1024])) for name, c in timed.items()}
        self._reader = _Reader(tuple(variables), clocks, None if np.ndim(sigma) else sigma)
        self._divide(list(columns.values()), size)

        surveys = self._run(
            {k: partial(_survey, self._reader, SAMPLED / size) for k in range(len(self._spans))}
        )
        found = {k: survey for k, survey in enumerate(surveys) if survey}
        if not found:
            raise InputError("Every row has a missing value, so there are no points to fit.")
        self._whole = {k: survey.size == np.diff(self._spans[k])[0] for k, survey in found.items()}
        self.count = sum(survey.size for survey in found.values())
        if self.count < size / 8:  # Mostly missing, so the sample is too thin.
            share = min(1.0, SAMPLED / self.count)
            found = dict(enumerate(self._run({k: partial(_survey, self._reader, share) for k in found})))
        extremes = Points.joined([survey.extremes for survey in found.values()])
        ends = np.unique([extremes.x[0].argmin(), extremes.x[0].argmax(), extremes.y.argmin()])
        sample = Points.joined([*(survey.sample for survey in found.values()), extremes.take(ends)])
        notes = [*given.notes, *(f"{name} is in {clock}." for name, clock in clocks.items())]
        if dropped := size - self.count:
            notes.append(f"Dropped {dropped:,} of {size:,} rows that have a missing value.")
        y_label = y.name if hasattr(y, "dims") and isinstance(y.name, str) else "y"
        x_label = "x" if _is_dask(x) else x_label
        self.sample = Dataset(
            sample.in_order(),
            tuple(variables),
            x_label,
            y_label,
            given.clocks | clocks,
            dropped,
            tuple(notes),
        )

    def _divide(self, columns: list[Any], size: int) -> None:
        self._columns, self._lazy = columns, any(map(_is_dask, columns))
        edges = np.append(np.arange(0, size, MAPPED_CHUNK), size)
        if self._lazy:
            import dask.array as da

            # Those of y or sigma, which come from storage more often than x does.
            chunks = next(column.chunks for column in reversed(columns) if _is_dask(column))
            arrays = (
                c.rechunk(chunks) if _is_dask(c) else da.from_array(c, chunks, name=False) for c in columns
            )
            self._columns, edges = [array.to_delayed() for array in arrays], np.cumsum([0, *chunks[0]])
        self._spans = list(zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True))

    def _run(self, jobs: dict[int, Callable[..., Any]]) -> list[Any]:
        if self._lazy:
            import dask

            tasks = [
                dask.delayed(partial(job, self._spans[k]), pure=False)(*(c[k] for c in self._columns))
                for k, job in jobs.items()
            ]
            self._tick()
            return list(dask.compute(*tasks))
        found = []
        for k, job in jobs.items():
            found.append(job(self._spans[k], *(column[slice(*self._spans[k])] for column in self._columns)))
            self._tick()
        return found

    def map(self, function: Callable[[Points], Any]) -> list[Any]:
        """Its outcome for each chunk that has points, in order. On a cluster it is sent to the workers."""
        return self._run(
            {k: partial(_apply, function, self._reader, whole) for k, whole in self._whole.items()}
        )

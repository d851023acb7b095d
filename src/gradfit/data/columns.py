"""One array-like to float64 numbers, with NaN for what is missing."""

from typing import Any, NamedTuple

import numpy as np

from gradfit.errors import InputError

_TIME_UNITS = (("days", 86400.0), ("hours", 3600.0), ("seconds", 1.0))


class Clock(NamedTuple):
    """How dates or durations became numbers: `unit`s since `origin`, which durations do not have."""

    unit: str
    origin: str | None

    @classmethod
    def suiting(cls, times: np.ndarray) -> "Clock":
        if times.dtype.kind == "m":
            return cls("seconds", None)
        known = times[~np.isnat(times)]
        if not known.size:
            return cls("seconds", "1970-01-01")
        span = (known.max() - known.min()) / np.timedelta64(1, "s")
        unit = next((name for name, seconds in _TIME_UNITS if span >= 3 * seconds), "seconds")
        return cls(unit, str(np.datetime_as_string(known.min(), unit="auto")))

    def numbers(self, times: np.ndarray) -> np.ndarray:
        elapsed = times if self.origin is None else times - np.datetime64(self.origin)
        return elapsed / np.timedelta64(1, "s") / dict(_TIME_UNITS)[self.unit]

    def __str__(self) -> str:
        return self.unit if self.origin is None else f"{self.unit} since {self.origin}"


def as_array(values: Any, name: str) -> np.ndarray:
    """Real numbers, dates or durations. It may be the caller's own array, so it must not be changed."""
    if type(values) is np.ndarray and values.dtype.kind in "fiub":
        return values
    if isinstance(values, np.ma.MaskedArray):
        array = as_array(values.data, name)
        return np.where(
            np.ma.getmaskarray(values), np.array("NaT", array.dtype) if is_time(array) else np.nan, array
        )
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"{name} has rows of different lengths. Give a flat list of numbers.") from None
    if array.dtype.kind in "OUS":
        array = _from_objects(array, name)
    if array.dtype.kind == "c":
        raise InputError(
            f"{name} holds complex numbers. Fit the real part, the imaginary part or the magnitude."
        )
    if array.dtype.kind not in "fiubmM":
        raise InputError(f"{name} holds {array.dtype} values. Give one column of real numbers.")
    return array


def _from_objects(array: np.ndarray, name: str) -> np.ndarray:
    cells: list[Any] = [
        None if type(cell).__name__ in ("NAType", "NaTType") else cell for cell in array.ravel().tolist()
    ]
    example = next((cell for cell in cells if cell is not None), None)
    if hasattr(example, "toordinal"):
        # NumPy's dates have no time zones, so those with one are taken in UTC.
        naive = [(c - c.utcoffset()).replace(tzinfo=None) if getattr(c, "tzinfo", None) else c for c in cells]
        return _converted(naive, "datetime64[us]", name).reshape(array.shape)
    if hasattr(example, "hour"):
        cells = [c and ((c.hour * 60 + c.minute) * 60 + c.second) * 10**6 + c.microsecond for c in cells]
    timed = hasattr(example, "hour") or hasattr(example, "total_seconds")
    kind = (
        "timedelta64[us]" if timed else "complex" if any(isinstance(c, complex) for c in cells) else "float"
    )
    return _converted(cells, kind, name).reshape(array.shape)


def _converted(cells: list[Any], dtype: str, name: str) -> np.ndarray:
    array = np.empty(len(cells), dtype)
    for row, cell in enumerate(cells):
        try:
            array[row] = cell
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"{name} holds {cell!r:.60} at index {row}. Give numbers only.") from None
    return array


def is_time(array: np.ndarray) -> bool:
    return array.dtype.kind in "mM"


def named_columns(x: Any) -> dict[str, Any] | None:
    """The columns of a mapping, a data frame or a structured array. None for anything else."""
    if type(x) is np.ndarray:
        keys = x.dtype.names
    elif hasattr(x, "columns"):
        keys = x.columns
    else:
        keys = x.keys() if hasattr(x, "keys") and not hasattr(x, "dtype") else None
    return None if keys is None else {str(key): x[key] for key in keys}

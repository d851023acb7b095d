"""One array-like to float64 numbers, with NaN for what is missing."""

from typing import Any, NamedTuple

import numpy as np

from gradfit.data.units import Quantity, conversion, unit_of
from gradfit.errors import InputError

_TIME_UNITS = {"days": (86400.0, "d"), "hours": (3600.0, "h"), "seconds": (1.0, "s")}
_SECOND = np.timedelta64(1, "s")


class Clock(NamedTuple):
    """How a column with a unit became numbers: `unit`s since `origin`, which only dates have."""

    unit: str
    origin: str | None = None
    zoned: bool | None = None  # Whether the dates had a time zone. NumPy's do not say.

    @classmethod
    def suiting(cls, times: np.ndarray, zoned: bool | None = None) -> "Clock":
        if times.dtype.kind == "m":
            return cls("seconds")
        known = times[~np.isnat(times)]
        if not known.size:
            return cls("seconds", "1970-01-01")
        span = (known.max() - known.min()) / _SECOND
        unit = next((name for name, (seconds, _) in _TIME_UNITS.items() if span >= 3 * seconds), "seconds")
        return cls(unit, str(np.datetime_as_string(known.min(), unit="auto")), zoned)

    def numbers(self, values: Any, name: str = "x") -> np.ndarray:
        """Plain numbers are taken to be in this unit already."""
        seconds, symbol = _TIME_UNITS.get(self.unit, (None, self.unit))
        array = as_array(values, name, symbol)
        if not is_time(array):
            return array
        if (self.origin is None) != (array.dtype.kind == "m"):
            raise InputError(f"{name} holds times of a kind that the fit was not made with. Give numbers.")
        check_zones(name, values, self.zoned)
        elapsed = (array if self.origin is None else array - np.datetime64(self.origin)) / _SECOND
        return elapsed / seconds if seconds else as_array(Quantity(elapsed, "s"), name, symbol)

    def __str__(self) -> str:
        if self.origin is None:
            return self.unit or "no unit"
        return f"{self.unit} since {self.origin}{' UTC' if self.zoned else ''}"


def is_zoned(dates: Any) -> bool | None:
    """Whether they have a time zone. NumPy's dates do not say: they may be local, or in UTC."""
    if type(dates) in (list, tuple) or getattr(dates, "dtype", None) == np.dtype(object):
        return next((is_zoned(cell) for cell in np.ravel(dates)[:1]), None)
    if isinstance(dates, np.ndarray | np.generic) or hasattr(dates, "jd1"):
        return None
    kind = getattr(dates, "dtype", dates)
    return any(getattr(kind, name, None) for name in ("tz", "tzinfo", "time_zone"))


def check_zones(name: str, dates: Any, zoned: bool | None) -> None:
    """Times with a zone are taken in UTC, and those without may be hours away from that."""
    if zoned is not None and is_zoned(dates) == (not zoned):
        raise InputError(
            f"The data's dates have {'a' if zoned else 'no'} time zone, but {name} has "
            f"{'none' if zoned else 'one'}. Give both a time zone, or neither."
        )


def as_array(values: Any, name: str, unit: str | None = None, differences: bool = False) -> np.ndarray:
    """Real numbers, dates or durations. It may be the caller's own array, so it must not be changed.

    Values that have a unit are converted to `unit`, if one is given.
    """
    if type(values) is np.ndarray and values.dtype.kind in "fiub":
        return values
    if type(values) in (list, tuple) and _holds_containers(values):
        unit = unit_of(values) if unit is None else unit
        values = [as_array(row, name, unit, differences) for row in values]
    array = _plain(values, name)
    if (mask := mask_of(values)) is not None:
        array = np.where(mask, np.array("NaT", array.dtype) if is_time(array) else np.nan, array)
    if unit is None or is_time(array):
        return array
    factor, offset = conversion(values, unit, name, differences)
    return array if (factor, offset) == (1, 0) else array * factor + offset


def _holds_containers(values: Any) -> bool:
    """Whether NumPy would lose the masks or the units of a list's items."""
    if not values or not (hasattr(values[0], "__len__") or unit_of(values) is not None):
        return False
    return not set(map(type, values)) <= {list, tuple, np.ndarray, str}


def mask_of(values: Any) -> np.ndarray | None:
    """Of a masked array, NumPy's or astropy's, also inside a quantity."""
    mask = getattr(getattr(values, "magnitude", values), "mask", None)
    return np.broadcast_to(mask, np.shape(values)) if isinstance(mask, np.ndarray | np.bool_) else None


def _plain(values: Any, name: str) -> np.ndarray:
    if hasattr(values, "dims") and hasattr(values.data, "magnitude"):
        values = values.data
    if hasattr(values, "jd1"):  # astropy's Time and TimeDelta.
        values = values.to_datetime() if hasattr(values, "sec") else values.utc.datetime64
    try:
        array = np.asarray(getattr(values, "magnitude", values))
    except ValueError:
        raise InputError(f"{name} has rows of different lengths. Give a flat list of numbers.") from None
    if array.dtype.kind in "OUS":
        array = _from_objects(array, name)
    if array.dtype.kind == "c":
        raise InputError(
            f"{name} holds complex numbers, which only one array of y may. Give a part or the magnitude."
        )
    if array.dtype.kind not in "fiubmM":
        raise InputError(f"{name} holds {array.dtype} values. Give one column of real numbers.")
    if is_time(array) and np.datetime_data(array.dtype)[0] in "YM":
        # A month or a year stands for its first day, and as a duration for its mean length.
        return array.astype(f"{array.dtype.kind}8[s]")
    return array


def _from_objects(array: np.ndarray, name: str) -> np.ndarray:
    cells: list[Any] = [
        None if type(cell).__name__ in ("NAType", "NaTType") else cell for cell in array.ravel().tolist()
    ]
    example = next((cell for cell in cells if cell is not None), None)
    if example is not None and hasattr(example, "start_time"):  # A period stands for its start.
        cells, example = [cell and cell.start_time for cell in cells], example.start_time
    if hasattr(example, "toordinal"):
        # NumPy's dates have no time zones, so those with one are taken in UTC.
        naive = [c.replace(tzinfo=None) - c.utcoffset() if getattr(c, "tzinfo", None) else c for c in cells]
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

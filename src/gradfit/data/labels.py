"""pandas and xarray pair values by their labels, and NumPy by their places. The two must agree."""

from typing import Any

import numpy as np

from gradfit.errors import InputError


def paired(values: Any, other: Any, names: tuple[str, str], axis: int = -1) -> Any:
    """The values, with named dimensions in the other's order. Labels that disagree are refused.

    A single column lies along this `axis` of the other.
    """
    if hasattr(values, "dims") and hasattr(other, "dims") and set(values.dims) <= set(other.dims):
        values = values.transpose(*(name for name in other.dims if name in values.dims))
        pairs = [(values.indexes.get(name), other.indexes.get(name)) for name in values.dims]
        if any(a is not None and b is not None and not a.equals(b) for a, b in pairs):
            raise InputError(
                f"{names[0]} and {names[1]} have different coordinates. Align them, or pass .values to pair "
                "them by position."
            )
        return values
    if type(other) in (list, tuple) and is_labelled(other):  # A list of curves.
        is_each = type(values) in (list, tuple) and len(values) == len(other)
        shared = values if is_labelled(values) else other[0]
        for row, curve in enumerate(other if axis == -1 and not np.isscalar(values) else ()):
            _compare(_indexes(values[row] if is_each else shared), _indexes(curve), names, strictly=is_each)
        return values
    own, others = _indexes(values), _indexes(other)
    _compare(own, others if len(own) > 1 else others[axis:], names, strictly=type(values) is type(other))
    return values


def _compare(own: list[Any], others: list[Any], names: tuple[str, str], strictly: bool) -> None:
    for a, b in zip(own, others, strict=False):
        if a is not None and b is not None and len(a) == len(b) and _disagree(a, b, strictly):
            raise InputError(
                f"{names[0]} and {names[1]} have different indexes. Align their labels, or pass "
                ".to_numpy() to pair them by position."
            )


def is_labelled(values: Any) -> bool:
    return bool(_indexes(values[0] if type(values) in (list, tuple) and values else values))


def _indexes(values: Any) -> list[Any]:
    """The pandas index of each axis, or None. Empty for a plain array."""
    if hasattr(values, "dims"):
        return [values.indexes.get(name) for name in values.dims]
    return values.axes if hasattr(values, "iloc") else []


def _disagree(a: Any, b: Any, strictly: bool) -> bool:
    """Between containers of different kinds, an index may mean something else, or only count the rows."""
    if (is_same := a.equals(b)) or strictly or a.nlevels != b.nlevels:
        return strictly and not is_same
    counts_rows = any(index.dtype.kind == "i" and (index == np.arange(len(a))).all() for index in (a, b))
    return bool(a.isin(b).all() if counts_rows else a.isin(b).any())

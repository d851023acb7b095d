"""Complex y as two responses, its real part and its imaginary part, which have one noise level."""

from typing import Any

import numpy as np

from gradfit.data.columns import mask_of
from gradfit.data.units import Quantity, unit_of


def is_complex(values: Any) -> bool:
    if type(values) in (list, tuple):
        is_flat = values and np.ndim(values[0]) == 0
        one_of_each_type = dict(zip(map(type, values), values, strict=True)).values()
        return any(map(is_complex, one_of_each_type if is_flat else values[:1]))
    return isinstance(values, complex) or getattr(getattr(values, "dtype", None), "kind", "") == "c"


def split(values: Any) -> tuple[Any, Any]:
    """Each keeps the labels and the unit, and lacks what the other lacks. A real sigma is that of both."""
    if not is_complex(values):
        return values, values
    if type(values) in (list, tuple) and np.ndim(values[0]):  # Curves, which may differ in length.
        rows = [split(np.asarray(row, complex)) for row in values]
        return [row[0] for row in rows], [row[1] for row in rows]
    unit, mask = unit_of(values), mask_of(values)
    numbers = np.asarray(getattr(values, "magnitude", values), complex)
    gaps = np.where(np.isnan(numbers) | (False if mask is None else mask), np.nan, 0.0)
    real, imaginary = numbers.real + gaps, numbers.imag + gaps
    if hasattr(values, "iloc") and numbers.ndim == 1:
        return type(values)(real, values.index, name=values.name), type(values)(imaginary, values.index)
    return (real, imaginary) if unit is None else (Quantity(real, unit), Quantity(imaginary, unit))


def joined(real: Any, imaginary: Any) -> Any:
    """Of arrays, or of bands or components of them."""
    if isinstance(real, dict):
        return {name: joined(real[name], imaginary[name]) for name in real}
    if isinstance(real, tuple):
        return tuple(map(joined, real, imaginary))
    return np.stack([real, imaginary], axis=-1).view(complex)[..., 0][()]

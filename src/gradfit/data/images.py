"""An image, or a stack of them, as points in two variables."""

from typing import Any

import numpy as np

from gradfit.data.columns import as_array, named_columns
from gradfit.errors import InputError


def flattened(x: Any, y: Any, *alike: Any) -> tuple[Any, ...]:
    """x, y and what else has a value for each pixel, with the last two axes made one.

    x is None for the pixels' own numbers, or else two coordinates. The first runs along a row of the image
    and the second down a column, and either may be given for every pixel.
    """
    y = as_array(y, "y")
    height, width = shape = y.shape[-2:]
    columns = {"x": np.arange(width), "y": np.arange(height)} if x is None else named_columns(x)
    if columns is None and len(x) == 2:
        columns = dict(zip("xy", x, strict=True))
    if columns is None or len(columns) != 2:
        raise InputError("An image needs two coordinates, as in {'x': x, 'y': y}, or None for its pixels.")
    flat, names = {}, sorted(columns, key=lambda name: name != "x")
    for name, along in zip(names, [(1, width), (height, 1)], strict=True):
        if (values := as_array(columns[name], name)).shape not in (shape, along, (max(along),)):
            raise InputError(
                f"{name} has shape {values.shape}, but the image has {height} rows of {width} pixels. "
                f"Give {max(along)} values, or one for each pixel."
            )
        flat[name] = np.broadcast_to(values.reshape(along) if values.ndim == 1 else values, shape).ravel()
    own = (as_array(a, "sigma") if np.ndim(a) > 1 else a for a in (y, *alike))
    return flat, *(a.reshape(*a.shape[:-2], height * width) if np.shape(a)[-2:] == shape else a for a in own)


def is_image(x: Any, y: Any, axes: int = 2) -> bool:
    """Whether y has at least so many axes, and x gives two coordinates or none for the last two."""
    shape = (len(y), *np.shape(y[0])) if type(y) is list and y else getattr(y, "shape", ())
    if len(shape) < axes or min(shape[-2:]) < 2 or (x is not None and hasattr(y, "columns")):
        return False
    coordinates = list((named_columns(x) or {}).values() or (x if type(x) in (list, tuple) else ()))
    is_flat = axes > 2 and shape[-1] != shape[-2] and all(np.shape(own) == shape[-1:] for own in coordinates)
    return x is None or (len(coordinates) == 2 and np.ndim(coordinates[0]) > 0 and not is_flat)

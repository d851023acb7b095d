"""The columns of a file as complex numbers, or as an image."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from gradfit.data.images import flattened
from gradfit.data.points import Dataset, check_points
from gradfit.errors import InputError
from gradfit.io import Table
from gradfit.io.defaults import default_x, default_y
from gradfit.io.selection import Selection

MOST_COLUMNS = 4
_PHASE = re.compile(r"phase|^ang|^arg|^phi\b|theta|[φϕθ°]|\b(deg|rad)", re.IGNORECASE)
_DEGREES, _RADIANS = re.compile(r"deg|°", re.IGNORECASE), re.compile(r"rad", re.IGNORECASE)
_DECIBELS = re.compile(r"(?<![a-z])db", re.IGNORECASE)


def complex_columns(table: Table, xs: list[str], ys: list[str], others: list[str]) -> list[str]:
    """Those given, or else the two after x."""
    if len(ys) == 2:
        return ys
    taken = [table.number(key) for key in (*xs, *others)]
    taken += [] if xs else [default_x(table, taken, need_y=True) or 0]
    if ys or len(table.with_values) < len(taken) + 2:
        raise InputError("A complex model needs two columns of y, as in --y re,im or --y magnitude,phase.")
    first = default_y(table, taken, after=taken[-1])
    return [str(first), str(default_y(table, [*taken, first], after=first))]


def as_parts(table: Table, first: Selection, second: Selection, polar: str | None) -> list[Selection]:
    """The real and the imaginary part, with a gap in both wherever one has it."""
    headers = [table.labels[(own.columns["y"] or 0) - 1] for own in (first, second)]
    a, b = first.y, -second.y if headers[1].startswith(("-", "−")) else second.y
    if polar is None and _PHASE.search(headers[1]):
        is_wide = np.nanmax(np.abs(b)) > 2 * np.pi and np.nanmax(np.abs(b)) <= 360
        polar = (
            "radians"
            if _RADIANS.search(headers[1])
            else "degrees"
            if _DEGREES.search(headers[1]) or is_wide
            else ""
        )
    if polar not in (None, "degrees", "radians"):
        raise InputError(f"{headers[1]!r} is a phase. Give its unit with --polar degrees or --polar radians.")
    how = f"y is {headers[0] or 'the first column'} plus i times {headers[1].lstrip('-−') or 'the second'}."
    z, units = a + 1j * b, first.units
    if polar:
        is_level = bool(_DECIBELS.search(headers[0]))
        z = (10 ** (a / 20) if is_level else a) * np.exp(1j * (np.radians(b) if polar == "degrees" else b))
        how = f"y is complex, from a magnitude{' in dB' * is_level} and a phase in {polar}."
        units = {role: unit for role, unit in units.items() if not is_level or role != "y"}
    notes, label = [*first.notes, how], "y"
    return [
        replace(own, y=part, units=units, notes=notes, y_label=label)
        for own, part in ((first, z.real + 0 * z.imag), (second, z.imag + 0 * z.real))
    ]


def is_matrix(table: Table) -> bool:
    """Otherwise it has a row for each pixel: x, y, the value and perhaps its sigma."""
    return len(table.columns) > MOST_COLUMNS and not any(column.name for column in table.columns)


def image_in(table: Table, options: list[Any]) -> Dataset:
    if any(options):
        raise InputError("An image is fitted whole and unweighted. To choose, give a row for each pixel.")
    image = np.column_stack([table[number] for number in range(1, len(table.columns) + 1)])
    x, y = flattened(None, image)
    data = check_points(x, y)
    read = f"Read {table.source} as an image of {len(image)} rows and {image.shape[1]} columns."
    return replace(data, notes=(read, *table.notes, *data.notes))

"""The columns of a file as complex numbers, or as an image."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from gradfit.data.images import flattened
from gradfit.data.points import Dataset, check_points
from gradfit.errors import InputError
from gradfit.io import Table
from gradfit.io.defaults import default_x, free_columns
from gradfit.io.selection import Selection

MOST_COLUMNS = 4
# What a header says that it holds. Z' and Z'' are the parts of an impedance.
_REAL, _IMAGINARY, _MAGNITUDE, _PHASE, _FREQUENCY, _NEGATED, _DEGREES, _RADIANS, _DECIBELS = (
    re.compile(pattern, re.IGNORECASE).search
    for pattern in (
        r"(?<![a-z])z?re(al)?z?(?![a-z])|\w'(?!')",
        r"((?<![a-z])|neg)z?im(ag(inary)?)?z?(?![a-z])|\w(''|\")",
        r"\||(?<![a-z])z?(mod|mag|abs|gain|ampl|db)",
        r"phase|phz|^ang|^arg|^phi\b|theta|[φϕθ°]|\b(deg|rad)",
        r"freq|hz\b|^f\b|omega|ω",
        r"^([-−]|neg|minus)[ _]*",
        r"deg|°",
        r"rad",
        r"(?<![a-z])db",
    )
)


def complex_columns(
    table: Table, xs: list[str], ys: list[str], others: list[str]
) -> tuple[list[str], list[str]]:
    """x and y: those given, or else those that are headed so, or else x and the two after it."""

    def headed(says: Callable[[str], Any], keys: Iterable[Any]) -> list[str]:
        return [str(key) for key in keys if says(table.labels[table.number(str(key)) - 1])]

    taken = list(map(table.number, [*xs, *ys, *others]))
    xs = xs or headed(_FREQUENCY, free_columns(table, taken))[:1]
    x = table.number(xs[0]) if xs else default_x(table, taken) or 0
    free = ys or list(map(str, sorted(free_columns(table, [*taken, x]), key=lambda number: number < x)))
    if len(free) < 2 or ys[2:]:
        raise InputError("A complex model needs two columns of y, as in --y re,im or --y magnitude,phase.")
    for first, second in ((_REAL, _IMAGINARY), (_MAGNITUDE, _PHASE)):
        for one, other in product(headed(first, free), headed(second, free)):
            if one != other:
                return xs, [one, other]
    return xs, free[:2]


def as_parts(table: Table, first: Selection, second: Selection, polar: str | None) -> list[Selection]:
    """The real and the imaginary part, with a gap in both wherever one has it."""
    one, other = (table.labels[(own.columns["y"] or 0) - 1] for own in (first, second))
    a, b = first.y, -second.y if _NEGATED(other) else second.y
    if polar is None and _PHASE(other):
        is_wide = 2 * np.pi < np.nanmax(np.abs(b)) <= 360
        polar = "radians" if _RADIANS(other) else "degrees" if _DEGREES(other) or is_wide else ""
    if polar not in (None, "degrees", "radians"):
        raise InputError(f"{other!r} is a phase. Give its unit with --polar degrees or --polar radians.")
    sign = "minus" if _NEGATED(other) else "plus"
    how = f"y is {one or 'the first column'} {sign} i times {other or 'the second'}."
    z, units = a + 1j * b, first.units
    if polar:
        is_level = bool(_DECIBELS(one))
        z = (10 ** (a / 20) if is_level else a) * np.exp(1j * (np.radians(b) if polar == "degrees" else b))
        how = f"y is complex, from a magnitude{' in dB' * is_level} and a phase in {polar}."
        units = {role: unit for role, unit in units.items() if not is_level or role != "y"}
    return [
        replace(own, y=part, units=units, notes=[*first.notes, how], y_label="y")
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

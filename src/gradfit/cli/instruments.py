"""The columns of a file as complex numbers, or as an image."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from gradfit.data.images import flattened
from gradfit.data.intake import Reading
from gradfit.data.points import Dataset, check_points
from gradfit.errors import InputError, printable
from gradfit.io import Table
from gradfit.io.defaults import default_x, free_columns
from gradfit.io.selection import Selection

MOST_COLUMNS = 4
# What a header says that it holds. Z' and Z'' are the parts of an impedance.
_REAL, _IMAGINARY, _MAGNITUDE, _PHASE, _FREQUENCY, _NEGATED, _DEGREES, _RADIANS, _DECIBELS = (
    re.compile(pattern, re.IGNORECASE).search
    for pattern in (
        r"(?<![a-z])z?re(al)?[zs]?(?![a-z])|\w'(?!')",
        r"((?<![a-z])|neg)z?im(a?g(inary)?)?[zs]?(?![a-z])|\w(''|\")",
        r"\||(?<![a-z])z?(mod|mag|abs|gain|ampl|db)",
        r"phase|phz|^ang|^arg|^phi\b|theta|[φϕθ°]|\b(deg|rad)",
        r"freq|hz\b|^f\b|omega|ω",
        r"^([-−]|neg|minus)[ _]*",
        r"deg|°",
        r"rad",
        r"(?<![a-z])db",
    )
)
_PART = re.compile(
    r"(?:(?<![a-z])|(?<=z))(real|re|ima?g(inary)?|im|mod(ulus)?|mag(nitude)?|abs|ampl(itude)?|db)"
    r"(?=[zs]?(?![a-z]))|['\"|]",
    re.IGNORECASE,
)


def check_polar(polar: str | None, reading: Reading) -> None:
    if polar and not reading.is_complex:
        raise InputError("--polar is for a complex model, which has 1j in it. Leave it out.")


def complex_columns(
    table: Table, xs: list[str], ys: list[str], others: list[str]
) -> tuple[list[str], list[str]]:
    """x and y: those given, or else those that are headed so, or else x and the two after it that vary."""

    def label(key: Any) -> str:
        return table.labels[table.number(str(key)) - 1]

    def headed(says: Callable[[str], Any], keys: Iterable[Any]) -> list[str]:
        return [str(key) for key in keys if says(label(key))]

    taken = list(map(table.number, [*xs, *ys, *others]))
    xs = xs or headed(_FREQUENCY, free_columns(table, taken))[:1]
    x = table.number(xs[0]) if xs else default_x(table, taken) or 0
    spare = sorted(free_columns(table, [*taken, x]), key=lambda n: ((table[n] == table[n][0]).all(), n < x))
    free = ys or list(map(str, spare))
    if len(free) < 2 or ys[2:]:
        raise InputError("A complex model needs two columns of y, as in --y re,im or --y magnitude,phase.")
    kinds = (_REAL, _IMAGINARY), (_MAGNITUDE, _PHASE)
    pairs = [(a, b) for kind in kinds for a, b in product(*(headed(says, free) for says in kind)) if a != b]
    # A potentiostat also writes the parts of the voltage and of the current.
    pairs.sort(key=lambda pair: sum(not re.match(r"(?i)z\b", _quantity(label(key))) for key in pair))
    return xs, list(pairs[0]) if pairs else free[:2]


def _quantity(header: str) -> str:
    """The header of a part, less what says which part it is: "Re(Z)/Ohm" gives "Z/Ohm"."""
    rest = _PART.sub("", header).replace("()", "").replace("[]", "").strip(" _:-−")
    rest = re.sub(r"^\((\w+)\)", r"\1", rest) if re.match(r"\w+\(", header) else rest
    return "y" if rest == "I" else rest if rest[:1].isalpha() else f"y {rest}".strip()  # I goes with Q.


class Pair(NamedTuple):
    """How two columns make complex numbers."""

    label: str  # Of the quantity.
    note: str
    factor: complex  # Of the second column.
    is_polar: bool
    is_level: bool  # Whether the magnitude is in dB.

    @classmethod
    def of(cls, table: Table, numbers: Sequence[int], polar: str | None) -> "Pair":
        (one, other), (a, b) = zip(*((table.labels[n - 1], table[n]) for n in numbers), strict=True)
        if polar is None and _PHASE(other):
            is_wide = 2 * np.pi < np.nanmax(np.abs(b)) <= 360
            polar = "radians" if _RADIANS(other) else "degrees" if _DEGREES(other) or is_wide else ""
        if polar not in (None, "degrees", "radians"):
            raise InputError(f"{other!r} is a phase. Give its unit with --polar degrees or --polar radians.")
        factor = (-1j if _NEGATED(other) else 1j) * (np.pi / 180 if polar == "degrees" else 1)
        is_level = bool(polar and (_DECIBELS(one) or np.nanmedian(a) < 0))  # No modulus is negative.
        sign = "minus" if _NEGATED(other) else "plus"
        note = f"y is {one or 'the first column'} {sign} i times {other or 'the second'}."
        if polar:
            note = f"y is complex, from a magnitude{' in dB' * is_level} and a phase in {polar}."
        return cls(printable(_quantity(one)), note, factor, bool(polar), is_level)

    def joined(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """With a gap in both parts wherever a column has one."""
        if self.is_polar:
            return (10 ** (a / 20) if self.is_level else a) * np.exp(self.factor * b)
        return a + 0j * a + self.factor * b


def as_parts(table: Table, first: Selection, second: Selection, polar: str | None) -> list[Selection]:
    """The real and the imaginary part."""
    pair = Pair.of(table, [own.columns["y"] or 0 for own in (first, second)], polar)
    z = pair.joined(first.y, second.y)
    units = {role: unit for role, unit in first.units.items() if not pair.is_level or role != "y"}
    return [
        replace(own, y=part, units=units, notes=[*first.notes, pair.note], y_label=pair.label)
        for own, part in ((first, z.real), (second, z.imag))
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

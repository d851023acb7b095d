"""Units of measurement: pint's and astropy's, which convert themselves, and those that are only text."""

import math
import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from gradfit.errors import InputError

_PREFIXES = dict(zip("fpnuµμmcdhkMG", (-15, -12, -9, -6, -6, -6, -3, -2, -1, 2, 3, 6, 9), strict=True))
_BASES = "m|s|g|A|V|W|J|K|N|M|L|l|T|F|H|S|C|Pa|Hz|eV|mol|bar|rad|Ohm|ohm|Ω|Da|Torr|Gy|Sv|Bq|OD|AU|cps|°C|%"
_FACTOR = re.compile(rf"([/*· ]?) ?([{''.join(_PREFIXES)}]??)({_BASES}|sec|min|h|d|Å)\^?(-?\d)?(?=[/*· ]|$)")
_MULTIPLES = {"min": (60, "s"), "h": (3600, "s"), "d": (86400, "s"), "Å": (1e-10, "m"), "l": (1, "L")}
_MULTIPLES |= dict.fromkeys(["Ohm", "ohm"], (1, "Ω"))
_MULTIPLES["sec"] = (1, "s")
# What kind of error a column holds, as in "Error (1σ, mV)".
_REMARK = re.compile(
    r"\d? ?(σ|sigma)|±|\+/-|\b(s\.?[de]\.?m?|(std|stat|sys|abs|err|rms)\w*)\b\.?", re.IGNORECASE
)
_SUPERSCRIPTS = str.maketrans("⁻−¹²³", "--123")


class Quantity(NamedTuple):
    """Numbers whose unit is text, as in a file's header."""

    magnitude: np.ndarray
    units: str


def unit_of(values: Any) -> str | None:
    if type(values) is np.ndarray:
        return None
    if type(values) in (list, tuple):
        return unit_of(values[0]) if values else None
    if hasattr(values, "dims"):
        return unit_of(values.data) or str(values.attrs.get("units", "")) or None
    if hasattr(values, "magnitude"):
        return values.units if isinstance(values, Quantity) else f"{values.units:~C}"
    return values.unit.to_string() if hasattr(getattr(values, "unit", None), "to_string") else None


def conversion(values: Any, unit: str, name: str, differences: bool = False) -> tuple[float, float]:
    """The factor and the offset that take the values' numbers to this unit.

    `differences` have no offset: an error of 1 K is one of 1 °C.
    """
    own = unit_of(values)
    if own is None or own == unit:
        return 1.0, 0.0
    values = values.data if hasattr(values, "dims") else values
    try:
        if hasattr(values, "to_base_units"):  # pint
            zero, one, other = (type(values)(*pair) for pair in ((0.0, own), (1.0, own), (0.0, unit)))
            factor = (one - zero).m_as((other - other).units)
            return factor, 0.0 if differences else zero.m_as(unit)
        if hasattr(getattr(values, "unit", None), "to_string"):  # astropy
            return values.unit.to(unit), 0.0
        if differences:
            return _ratio(
                *(_REMARK.sub("", text).strip(" ,;").replace("°C", "K") for text in (own, unit))
            ), 0.0
        return _ratio(own, unit), 0.0
    except (TypeError, ValueError, AttributeError):
        raise InputError(
            f"{name} is in {own or 'no unit'}, which cannot be converted to {unit or 'no unit'}. "
            "Give both in one unit."
        ) from None


def _ratio(own: str, other: str) -> float:
    """Where one is not stated they are taken to be the same, but an error in per cent is relative."""
    if own == other or (not (own and other) and own != "%"):
        return 1.0
    first, second = _parsed(own), _parsed(other)
    if first is None or second is None or first[1] != second[1]:
        raise ValueError
    return first[0] / second[0]


def _parsed(text: str) -> tuple[float, Counter[str]] | None:
    """Text such as "mV/s" or "cm-1" as a size and the powers of its base units."""
    text, size, powers, place = text.translate(_SUPERSCRIPTS).strip(), 1.0, Counter[str](), 0
    while place < len(text):
        if not (match := _FACTOR.match(text, place)):
            return None
        power, place = int(match[4] or 1) * (-1 if match[1] == "/" else 1), match.end()
        multiple, base = _MULTIPLES.get(match[3], (1, match[3]))
        size *= math.pow(multiple * 10.0 ** _PREFIXES.get(match[2], 0), power)
        powers[base] += power
    return size, powers


def is_unit(text: str) -> bool:
    return bool(text and _parsed(text))

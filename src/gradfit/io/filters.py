"""The rows that --where keeps, and the ends that --range and its like give."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from gradfit.data.windows import Windows
from gradfit.errors import InputError, unknown
from gradfit.io.cells import to_float
from gradfit.io.frame import EXACT_INTEGERS, folded
from gradfit.io.table import Table
from gradfit.io.times import to_times


def matching(table: Table, condition: str) -> tuple[int, np.ndarray]:
    """The column that "COL=VALUE" names, and which rows have that value."""
    key, equals, wanted = (part.strip() for part in condition.partition("="))
    if not equals or not key:
        raise InputError(f"--where takes COL=VALUE, such as sample=A, not {condition!r}.")
    number = table.number(key)
    values, written = table[number], table.columns[number - 1].written
    if values.dtype.kind != "T":
        value = _value_like(values, wanted)
        if value is not None and (keep := values == value).any():
            is_long = wanted.lstrip("+-").isdigit() and abs(float(wanted)) >= EXACT_INTEGERS
            if is_long and (written is None or (written[keep] == "").any()):
                raise table.error(
                    f"{table.describe(number)} was read as numbers, which cannot tell labels as long as "
                    f"{wanted:.40} apart. Put a letter before each."
                )
            # Labels that are equal as numbers, as 7 and 007 are, go by their spelling.
            equal = set() if written is None else set(written[keep].tolist())
            if not (is_long or (wanted in equal and all(map(str.isdigit, equal)))):
                return number, keep
    text = table.columns[number - 1].texts()
    present = list(dict.fromkeys(text.tolist()))
    spellings = [wanted] if wanted in present else [own for own in present if folded(own) == folded(wanted)]
    if not spellings:
        raise table.error(str(unknown(f"value in {table.describe(number)}:", wanted, present[:1000])))
    return number, np.logical_or.reduce([text == spelling for spelling in spellings])


def windows_of(x: np.ndarray, ranges: Iterable[str], excluded: Iterable[str]) -> Windows | None:
    return Windows.of(
        [ends_of(x, "--range", text) for text in ranges], [ends_of(x, "--exclude", text) for text in excluded]
    )


def ends_of(x: np.ndarray, flag: str, window: str) -> tuple[Any, Any]:
    """From "LO:HI", as values of the kind that x holds."""
    readings = []
    # Times have colons of their own, so each colon is tried as the one between the ends.
    for colon in (index for index, character in enumerate(window[:200]) if character == ":"):
        texts = window[:colon].strip(), window[colon + 1 :].strip()
        ends = [_value_like(x, text) if text else None for text in texts]
        if all(end is not None or not text for end, text in zip(ends, texts, strict=True)):
            readings.append((abs(texts[0].count(":") - texts[1].count(":")), ends))
    if not readings:
        example = {"M": "2024-01-31:2024-02-15", "m": "00:10:00:00:45:00"}.get(x.dtype.kind, "2.5:10")
        raise InputError(f"{flag} takes LO:HI, such as {example}, not {window!r}. Either end may be empty.")
    low, high = min(readings, key=lambda reading: reading[0])[1]
    return low, high


def _value_like(values: np.ndarray, text: str) -> Any:
    """The text as a value that compares with these, or None if it is not one."""
    number = to_float(text, "," if "," in text else ".")
    if values.dtype.kind == "f":
        return None if math.isnan(number) else number
    if values.dtype.kind == "m" and abs(number) < 1e12:
        return np.timedelta64(round(number * 1e6), "us")
    try:
        parsed, _ = to_times([text], "", dayfirst=None)
    except InputError:
        raise InputError(f"{text!r} may have the day or the month first. Write it as YYYY-MM-DD.") from None
    if parsed.dtype.kind != values.dtype.kind or np.isnat(parsed[0]):
        return None
    # As the end of a window, a bare date stands for all of that day.
    return parsed[0].astype("datetime64[D]") if values.dtype.kind == "M" and ":" not in text else parsed[0]

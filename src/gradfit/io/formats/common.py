"""What the formats share."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from gradfit.errors import InputError
from gradfit.io.frame import Column, LineNumbers
from gradfit.io.table import Table


def damaged(kind: str, fault: str) -> InputError:
    return InputError(f"this {kind} file cannot be read: {fault}. Export it again, or as columns of text.")


def numbers(kind: str, words: Iterable[str], place: str) -> list[float]:
    try:
        values = [float(word) for word in words]
    except ValueError:
        raise damaged(kind, f"{place} holds something other than numbers") from None
    if not all(map(math.isfinite, values)):
        raise damaged(kind, f"{place} holds a number that is not finite")
    return values


def table_of(columns: list[Column], lines: Sequence[int], note: str, response: int | None = None) -> Table:
    """`lines` has the line of each row, from 1."""
    table = Table(columns, LineNumbers(np.arange(len(lines)), np.array(lines)), [note])
    table.response = response
    return table

"""What the formats share."""

import math
from collections.abc import Iterable

from gradfit.errors import InputError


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

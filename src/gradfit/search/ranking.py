"""What a search returns."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from gradfit.solvers.solution import Solution


class Rival(NamedTuple):
    """A model that was considered. `behind` is on the scale of BIC: 0 for the choice, and over 10 is far."""

    model: str
    behind: float


def rivals(entries: Iterable[tuple[str, float]]) -> list[Rival]:
    """Each model once, where it first appears, less those that could not be scored."""
    behind: dict[str, float] = {}
    for text, margin in entries:
        behind.setdefault(text, float(margin))
    return [Rival(text, margin) for text, margin in behind.items() if math.isfinite(margin)]


class Found(NamedTuple):
    solution: Solution
    notes: tuple[str, ...] = ()
    rank: Callable[[], list[Rival]] = list  # Only a report needs the ranking, which may take more fits.

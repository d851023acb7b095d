"""What a search returns, and how models of different sizes are compared."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gradfit.search.features import correlation_of, looks_like_noise, memory
from gradfit.solvers.solution import Solution

BUMP_MARGIN = 8.0  # In χ², over the 2 ln n that the largest of n noisy values reaches.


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


def scores(solutions: Sequence[Solution]) -> np.ndarray:
    """Like BIC, but a little stricter, and counting correlated points as fewer. The points are in order."""
    closest = min(solutions, key=lambda solution: solution.cost)
    n, floor = len(closest.problem.points), 1e-26 * closest.problem.points.power + 1e-300
    residuals, independent = closest.problem.residuals(closest.theta), float(n)
    if closest.cost > floor and len(closest.problem.points.x) == 1 and not looks_like_noise(residuals):
        independent = min(
            n, max(n / memory(min(correlation_of(residuals), 0.999)), 4 * closest.theta.size + 10)
        )
    found = []
    for solution in solutions:
        p, linear = solution.theta.size, solution.problem.curve.layout.linear.sum()
        # A nonlinear parameter has more ways to follow the noise than a linear one.
        price = p * (math.log(independent) + 3) + 5 * (p - linear)
        if n <= p:
            price = math.inf
        elif solution.cost > floor:  # With few points to spare, a close fit is easily luck.
            price += 3 * p * (p + 1) / (n - p - 0.5)
        found.append(independent * math.log(max(solution.cost, floor)) + price)
    return np.array(found)


def has_bump(residuals: np.ndarray) -> bool:
    """Whether the sum over some run of neighbours stands out as it would in under 1 of 100 white noises."""
    n, sums = residuals.size, np.append(0.0, residuals.cumsum())
    limit = (2 * math.log(n) + BUMP_MARGIN) * residuals.dot(residuals) / n
    widths = (2**k for k in range(1, n.bit_length() - 1))
    return any(np.square(sums[width:] - sums[:-width]).max() > limit * width for width in widths)

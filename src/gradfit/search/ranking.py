"""What a search returns."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from operator import itemgetter
from typing import NamedTuple, TypeVar

from gradfit.errors import InputError
from gradfit.search.score import deviance, schwarz, score
from gradfit.solvers.solution import Solution

MOST_REFITTED, MOST_WORK = 5, 3e7  # Rivals, and their points times their parameters squared.
ROUNDING = 1e-24  # Of the data's sum of squares. Below it, all fits are equally exact.
Form = TypeVar("Form")
# Fits of the same peaks in other forms, each with how far it is behind, from 0 to 1. Intervals need them.
Alternatives = Callable[[], list[tuple[Solution, float]]]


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


def bic(solution: Solution, reference: Solution) -> float:
    """Costs compare only at one scale, which is the reference's."""
    problem = replace(solution.problem, scale=reference.problem.scale)
    cost = problem.gram(solution.theta)[-1, -1] if problem.estimates_scale else solution.cost
    cost, n = max(cost, ROUNDING * problem.points.power), problem.n_points
    return score(deviance(problem, cost, n), solution.theta.size, schwarz(n))


def close_to(chosen: Solution, others: Iterable[Solution]) -> list[tuple[Solution, float]]:
    """Those that fit about as well, or better."""
    own = bic(chosen, chosen)
    ranked = sorted(((other, max(bic(other, chosen) - own, 0.0)) for other in others), key=itemgetter(1))
    return refitted(ranked, lambda solution: solution, len(chosen.problem.points))


def refitted(
    ranked: Iterable[tuple[Form, float]], fit: Callable[[Form], Solution], n: int
) -> list[tuple[Solution, float]]:
    """Full fits of the rivals that are about as close as the same model with an idle parameter would be."""
    found, work, far = list[tuple[Solution, float]](), 0, math.log(n) + 1
    for form, behind in ranked:
        if behind < far and len(found) < MOST_REFITTED and work < MOST_WORK:
            with suppress(InputError):  # The constraints may name a parameter that it lacks.
                work += n * (solution := fit(form)).theta.size ** 2
                found += [(solution, behind / far)] * solution.converged
    return found


class Found(NamedTuple):
    solution: Solution
    notes: tuple[str, ...] = ()
    rank: Callable[[], list[Rival]] = list  # Only a report needs the ranking, which may take more fits.
    alternatives: Alternatives = list

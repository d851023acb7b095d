"""Before any search, one short fit from ones. For a simple curve in everyday units, it leaves no doubt."""

from functools import lru_cache

import numpy as np

from gradfit.problem.curve import Layout
from gradfit.problem.problem import Problem
from gradfit.search.doubts import FEW_POINTS, LITTLE, leaves_noise, total_ss
from gradfit.search.symmetries import exchanges, symmetries
from gradfit.search.trials import FAINT, JUDGED_POINTS
from gradfit.solvers.breaks import breaks_of
from gradfit.solvers.local import attempt
from gradfit.solvers.solution import Solution

# Empirical, from benchmarks/search_accuracy.py. Beyond these, a wrong minimum can pass for the best.
MOST_NONLINEAR, POINTS_PER_PARAMETER = 3, 5


@lru_cache(maxsize=256)
def is_simple(layout: Layout) -> bool:
    """Waves, breaks and like terms have many minima."""
    if layout.evaluator.is_integrated or (layout.linear == 0).sum() > MOST_NONLINEAR:
        return False
    return not (layout.pieces and (symmetries(layout).waves or breaks_of(layout) or exchanges(layout)))


def from_ones(problem: Problem) -> Solution | None:
    n, p = problem.n_points, len(problem.curve.free)
    if not (problem.cost_is_rss and POINTS_PER_PARAMETER * p <= n <= JUDGED_POINTS):
        return None
    if not (found := is_simple(problem.curve.layout) and attempt(problem, np.ones(p))):
        return None
    explains = found.cost < (LITTLE if n < FEW_POINTS else FAINT) * total_ss(problem.points, 1)
    return found if explains and leaves_noise(found) else None

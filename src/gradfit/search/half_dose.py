"""A quantal curve of two parameters, a place and a slope, started from the dose at which half respond."""

import numpy as np

from gradfit.problem.problem import Problem
from gradfit.search.ones import is_simple
from gradfit.search.trials import JUDGED_POINTS
from gradfit.solvers.local import attempt
from gradfit.solvers.marquardt import Settings
from gradfit.solvers.minimise import minimise_each
from gradfit.solvers.solution import Solution

_ONCE = Settings(tolerance=0, evaluations=1)
_PAIRS = np.indices((14, 14)).reshape(2, -1).T.copy()  # Of seven values, with either sign.


@np.errstate(all="ignore")
def from_half_dose(problem: Problem) -> Solution | None:
    """A link of a line has one minimum, however it is written. None for other models, or if it is missed."""
    points, layout = problem.points, problem.curve.layout
    if not (
        len(layout.free) == 2 < len(points) <= JUDGED_POINTS and problem.is_compiled and is_simple(layout)
    ):
        return None
    x, partial = points.x[0], points.y * (1 - points.y) + 1 / len(points) ** 2
    half = x @ partial / partial.sum()
    width, logged = (points.extent[1] - points.extent[0]) / 4, np.log(abs(half))
    # What a place, a width, a slope or an intercept would be, on x or on its logarithm.
    values = np.array([1, half, width, 1 / width, half / width, logged, logged / np.log(10)])
    starts = np.append(values, -values)[_PAIRS]
    found = attempt(problem, starts[minimise_each(problem, starts, _ONCE).cost.argmin()])
    # The noise is known, so a deviance that chance explains leaves no room for a much better fit.
    return found if found and found.cost < len(points) + 3 * (2 * len(points)) ** 0.5 else None

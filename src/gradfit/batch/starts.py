"""Starts from the full search of a single fit, on one curve or on the points of many."""

from dataclasses import replace

import numpy as np

from gradfit.batch.stacking import evenly
from gradfit.data.points import Points
from gradfit.errors import InputError
from gradfit.models.constraints import Constraints
from gradfit.problem.stack import StackedProblem
from gradfit.search.choose import search

POOLED_POINTS = 1 << 14  # More would not change a start.


def searched_start(problem: StackedProblem, row: int, seed: int) -> np.ndarray:
    """For one curve. NaN if the model is nowhere finite on it."""
    constraints, one = _constraints_of(problem, row), problem.row(row)
    if set(constraints.start) >= set(one.curve.free) - set(constraints.fixed):
        constraints.start = {}  # A full start has been tried, and would end the search at once.
    return one.curve.from_user(_searched(problem, one.points, constraints, seed), np.nan)


def pooled_start(problem: StackedProblem, seed: int) -> np.ndarray:
    """From the points of many curves taken as one, which works however short the curves are."""
    rows = evenly(len(problem), max(1, POOLED_POINTS // problem.points.y.shape[1]))
    pooled = Points.joined([problem.points.points(k) for k in rows])
    found = _searched(problem, pooled, problem.constraints, seed)
    return problem.curve.from_user({name: np.full(len(problem), v) for name, v in found.items()}, np.nan)


def _searched(
    problem: StackedProblem, points: Points, constraints: Constraints, seed: int
) -> dict[str, float]:
    """The parameters where the search ends. Only a model's terms take it the way of the peak search."""
    model = problem.curve.model
    written = model.terms if model.peaks else model
    try:
        found = search(written, model.variables, points, constraints, problem.loss, seed).solution
    except InputError:
        return dict.fromkeys(model.parameters, np.nan)
    return found.problem.curve.named(found.theta)


def _constraints_of(problem: StackedProblem, row: int) -> Constraints:
    """The constraints of one curve, as a single fit takes them."""
    common, points = problem.constraints, problem.points
    fixed = {**common.fixed, **{name: float(values[row]) for name, values in points.fixed.items()}}
    fixed |= {problem.curve.free[k]: float(problem.bounds[0, k]) for k in np.flatnonzero(~problem.moving)}
    usable = {name: value for name, value in problem.given(row).items() if name not in fixed}
    untied = {name: ends for name, ends in common.bounds.items() if name not in common.ties}
    return replace(common, start=usable, bounds=untied, fixed=fixed)

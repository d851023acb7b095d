"""The best fit of one fully written model, from whatever starts the user gave."""

import math
import threading
import warnings
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from gradfit.data.points import Points
from gradfit.errors import InputError
from gradfit.models.constraints import UNBOUNDED, Constraints
from gradfit.models.model import Model
from gradfit.problem.likelihoods import SQUARES
from gradfit.problem.problem import Problem
from gradfit.search import features
from gradfit.search.canonical import canonicalise, canonicalise_afresh
from gradfit.search.doubts import has_wandered, is_doubtful, leaves_noise
from gradfit.search.features import for_search
from gradfit.search.given import (
    at_partial_start,
    is_better,
    is_much_better,
    preferred,
    remarks,
    trust_region_end,
)
from gradfit.search.half_dose import from_half_dose
from gradfit.search.ones import from_ones
from gradfit.search.origin import counted_from, may_overflow, measured_from
from gradfit.search.trials import find_start
from gradfit.solvers.breaks import breaks_of, finish_at_breaks
from gradfit.solvers.local import solve
from gradfit.solvers.solution import Solution

TOO_FAR = "is too far from zero for this model to follow the data."
# A problem with points in order and squared residuals, and a fit to beat, to a start or None.
Finder = Callable[[Problem, np.ndarray | None], np.ndarray | None]


def best_fit(
    problem: Problem,
    given: Mapping[str, float],
    seed: int,
    finder: Finder | None = None,
    natural: bool = True,
) -> tuple[Solution, tuple[str, ...]]:
    """The solution, and what the user should be told about how it was found.

    Without `natural`, a fit from a full start is only brought back to that start's signs and order.
    """
    curve = problem.curve
    if curve.layout.is_linear and problem.loss.is_quadratic:
        direct = solve(problem, np.zeros(len(curve.free)))
        if curve.layout.fixed and (moved := _from_first_x(direct, given, seed)):  # As with a known rate.
            return moved
        if not math.isfinite(direct.cost):
            raise _never_finite(problem)
        return direct if direct.variances is not None else _centred(direct, given, seed), ()
    if curve.model.powers:
        check_doses(curve.model, problem.points.extent[0])
    local = None
    if given.keys() >= curve.layout.index.keys():
        local = solve(problem, curve.from_user(given))
        if breaks_of(curve.layout):
            local = finish_at_breaks(local, nearby=True)
        if not (is_doubtful(local) or has_wandered(local)):
            return canonicalise(local, given, natural), ()

    with _hushed(not problem.evaluator.is_compiled):
        quick = from_half_dose if problem.loss.takes_trials else from_ones
        found = (None if given or finder else quick(problem)) or searched(
            problem,
            finder or (lambda easier, incumbent: find_start(easier, given, seed, incumbent=incumbent)),
        )
        if found and found.variances is None and finder is None:
            found = _centred(found, given, seed)
        found = found and canonicalise_afresh(found, given)
        solution, notes = reconsidered(local, found, given, natural) if local else (found, ())
        if solution is None or not math.isfinite(solution.cost):
            raise _never_finite(problem)
        if given and not local and not leaves_noise(solution):
            for stated in at_partial_start(solution, given, seed):
                if preferred(stated, solution) is stated:
                    return canonicalise(stated, given), remarks(stated, stated, solution)
        return _from_first_x(solution, given, seed) or (solution, notes)


def reconsidered(
    local: Solution, found: Solution | None, given: Mapping[str, float], natural: bool = True
) -> tuple[Solution, tuple[str, ...]]:
    """The answer and its notes, given a doubtful fit from the user's start and the search's own fit."""
    problem = local.problem
    is_sound = local.converged and local.variances is not None
    agreed = found and is_sound and not is_better(found, local) and leaves_noise(local)
    if not agreed and (end := trust_region_end(problem, problem.curve.from_user(given))) is not None:
        other = finish_at_breaks(solve(problem, end))
        if is_better(other, local) or is_better(local, other):  # Otherwise the first keeps its history.
            local = preferred(other, local)
    kept = preferred(local, found)
    return canonicalise(kept, given, natural), remarks(local, kept, found)


def check_doses(model: Model, least_x: float) -> None:
    """A power of negative doses is finite if `ec50` is negative too, and then draws a wrong curve."""
    if model.powers and least_x < 0:
        raise InputError(
            f"{model.text} takes doses, which cannot be negative, but x goes down to {least_x:g}. "
            "For log doses, fit 'bottom + (top - bottom)/(1 + 10^(hill*(x - log10_ec50)))'."
        )


def _hushed(calls_python: bool) -> AbstractContextManager[object]:
    """A function's warnings about trial values are of no use. Only one thread may change the filters."""
    safe = calls_python and threading.current_thread() is threading.main_thread()
    return warnings.catch_warnings(action="ignore") if safe else nullcontext()


def _restated(problem: Problem, model: Model, bounds: Mapping[str, tuple[float, float]]) -> Problem:
    layout = problem.curve.layout
    fixed = dict(zip(layout.fixed, problem.curve.constants.tolist(), strict=False))
    return problem.restated(model, Constraints({}, bounds, fixed, layout.ties))


def _centred(solution: Solution, given: Mapping[str, float], seed: int) -> Solution:
    """A bounded coefficient leaves its polynomial in raw powers of x, which may have no digits to spare.

    Fit it without those bounds too, and take that fit where it keeps to them anyway.
    """
    problem, curve = solution.problem, solution.problem.curve
    if not problem.evaluator.has_graph or not np.isfinite(problem.bounds).any():
        return solution
    loose = _restated(problem, curve.model, {})
    if loose.curve.layout.polynomial == curve.layout.polynomial:
        return solution
    others = np.delete(np.arange(len(curve.free)), loose.curve.layout.coefficients)
    loose.bounds[:, others] = problem.bounds[:, others]
    other = best_fit(loose, given, seed)[0]
    values = other.problem.curve.to_user(other.theta)
    return (
        other if (values == values.clip(*problem.bounds)).all() and is_better(other, solution) else solution
    )


def _from_first_x(
    solution: Solution, given: Mapping[str, float], seed: int
) -> tuple[Solution, tuple[str, ...]] | None:
    """What to answer if the fit is better with x counted from the data's beginning."""
    problem, points, model = solution.problem, solution.problem.points, solution.problem.curve.model
    # A black box may have no exponential at all, and searching it again is dear.
    if not may_overflow(model, points) or (
        not problem.evaluator.has_graph and solution.converged and leaves_noise(solution)
    ):
        return None
    x, low = model.variables[0], points.extent[0]
    if moved := measured_from(model, low):
        bounds = zip(problem.curve.free, map(tuple, problem.bounds.T), strict=True)
        other, notes = best_fit(
            _restated(problem, moved, {k: v for k, v in bounds if v != UNBOUNDED}), given, seed
        )
        return (other, (counted_from(x, low), *notes)) if is_better(other, solution) else None
    source = points.source and (points.source[0] - low, points.source[1])
    shifted = problem.on(replace(points, x=points.x - low, source=source))
    found = searched(shifted, lambda easier, incumbent: find_start(easier, {}, seed, incumbent=incumbent))
    if found is None or not is_much_better(found, solution):
        return None
    advice = f"Measure {x} from a point near the data, such as {low:.10g}."
    return replace(solution, failure=f"{x} {TOO_FAR} {advice}"), ()


def _never_finite(problem: Problem) -> InputError:
    return InputError(
        f"{problem.curve.model.text} is not finite on this data for any values that were tried. Look for a "
        "logarithm, root or division that fails at some x, and leave those points out or give a start."
    )


def searched(problem: Problem, finder: Finder) -> Solution | None:
    start = finder(replace(problem, points=for_search(problem.points, problem.loss), loss=SQUARES), None)
    if start is None:
        return None
    solution = finish_at_breaks(solve(problem, start))
    if problem.loss.is_quadratic or not np.isfinite(solution.cost):
        return solution

    def tried(points: Points, incumbent: np.ndarray | None, best: Solution) -> Solution:
        again = finder(replace(problem, points=points, loss=SQUARES), incumbent)
        other = None if again is None else finish_at_breaks(solve(problem, again))
        return other if other and is_better(other, best) else best

    ordered = solution.problem.on(problem.points.in_order())
    if not problem.curve.layout.is_linear:
        # Now the loss itself says how much each point counts, and a second search can use that.
        solution = tried(ordered.reweighted(solution.theta), solution.theta, solution)
    if problem.loss.is_robust and not features.looks_like_noise(np.sign(ordered.residuals(solution.theta))):
        # A run of outliers may have passed for a part of the curve.
        solution = tried(features.without_spikes(ordered.points, len(ordered.points) // 4), None, solution)
    return solution

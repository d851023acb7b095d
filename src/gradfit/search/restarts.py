"""A fit by descent: from the user's values or a rough start, and from others if that ends badly."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from gradfit.data.points import Points
from gradfit.errors import InputError
from gradfit.models.constraints import Constraints
from gradfit.models.language import Terms
from gradfit.models.losses import Loss
from gradfit.models.model import Model, build_model
from gradfit.progress import progress
from gradfit.search import features
from gradfit.search.choose import Found, search
from gradfit.search.rough import RoughStarts, flat_start
from gradfit.search.tidy import in_order, symmetries
from gradfit.solvers.descent import Descent
from gradfit.solvers.descent.automatic import Automatic
from gradfit.solvers.descent.run import Run
from gradfit.solvers.descent.textbook import descend_as_told
from gradfit.solvers.problem import Problem
from gradfit.solvers.solution import Solution

MOST_RUNS, AGREEING_RUNS = 16, 5
FIRST_SHARE = 32  # Each run first gets this fraction of its epochs. Only the best gets the rest.
MOST_SORTED = 1 << 16  # For a linear model, sorting more points than these would outlast the descent.
SAME_COST = 1e-3


def search_by_descent(
    model: Model | Terms,
    variables: tuple[str, ...],
    points: Points,
    known: Constraints,
    loss: Loss,
    seed: int,
    descent: Descent,
) -> Found:
    """Like `search`. That settles what the model leaves open, but none of its values is used."""
    chosen = None
    if not isinstance(model, Model):
        if any(term.is_open for term in model):
            chosen = search(model, variables, points, known, loss, seed)
        model = chosen.solution.problem.curve.model if chosen else build_model(model, variables)
    resolved = known.resolve(model)
    problem = Problem.of(model, resolved, points, loss, centred=descent.rate is None)
    with progress(descent.method, descent.epochs) as update:
        if descent.rate is None:
            solution, notes = _best_of_runs(problem, resolved.start, descent, seed, update)
        else:
            start = first_start(problem, resolved.start, seed)
            solution, notes = descend_as_told(Run(problem, start, descent, seed, update)), ()
    if not (descent.rate and set(problem.curve.free) <= set(resolved.start)):
        solution = in_order(_with_positive_widths(solution, resolved.start), resolved.start)
    if chosen:
        notes = (
            f"The default search chose {model.text}, which descent then fitted from a rough start.",
            *notes,
        )
    return Found(solution, notes, chosen.ranking if chosen else ())


def first_start(
    problem: Problem, given: Mapping[str, float], seed: int, rough: RoughStarts | None = None
) -> np.ndarray:
    curve = problem.curve
    if all(name in given for name in curve.free):
        return curve.from_user(given)
    if curve.layout.is_linear:
        return flat_start(problem, given)
    start = (rough or RoughStarts(problem, seed)).next(given, None)
    if start is None:
        raise InputError(
            f"{curve.model.text} is not finite on this data for any values that were tried. Give a start."
        )
    return start


def _best_of_runs(
    problem: Problem, given: Mapping[str, float], descent: Descent, seed: int, update: Callable[[float], None]
) -> tuple[Solution, tuple[str, ...]]:
    points, linear = problem.points, problem.curve.layout.is_linear
    # Sorted before they are shuffled, the rows' own order leaves no trace.
    sorting = (descent.shuffle or descent.method == "gd") and not (linear and len(points) > MOST_SORTED)
    problem = problem.on(points.in_order()) if sorting else problem
    started = all(name in given for name in problem.curve.free)
    rough = None if linear or started else RoughStarts(problem, seed)
    runs: list[Automatic] = []
    left, agreeing = descent.epochs or math.inf, 0
    start, best, leader = first_start(problem, given, seed, rough), None, None
    while start is not None:
        run = Run(problem, start, descent, seed + len(runs), update)
        runs.append(latest := Automatic(run, int(min(left, run.limit))))
        # A run that crawls through the wrong valley must not use up the time that others need.
        solution = latest.until(latest.limit if linear or descent.epochs else latest.limit // FIRST_SHARE)
        settled = linear or _explains(solution, lenient=started and best is None)
        cost, rival = _costs(solution, best) if best else (0.0, math.inf)
        same = abs(cost - rival) <= SAME_COST * min(cost, rival)
        agreeing = agreeing + 1 if same else 1 if cost < rival else agreeing
        if best is None or (solution.converged > best.converged if same else cost < rival):
            best, leader = solution, latest
        left -= run.epochs
        if (
            settled
            or run.stopped
            or run.on_target
            or not left
            or len(runs) == MOST_RUNS
            or agreeing == AGREEING_RUNS
        ):
            break
        rough = rough or RoughStarts(problem, seed)
        start = rough.next({}, best.theta if math.isfinite(best.cost) else None)
    assert best and leader
    if not run.stopped:
        best = leader.until(leader.limit)
    notes = []
    if started and leader is not runs[0]:
        notes.append("The given start led to a poor fit, so descent began again from rough starts.")
    if len(runs) > 1:
        notes.append(
            f"Descent ran from {len(runs)} starts. The history is that of the run that ended lowest."
        )
    return replace(best, problem=best.problem.on(points)), tuple(notes)


def _costs(new: Solution, old: Solution) -> tuple[float, float]:
    """Robust costs compare only at one scale."""
    if not (new.problem.loss.tuning and np.isfinite(new.cost + old.cost)):
        return new.cost, old.cost
    judge = min(new.problem, old.problem, key=lambda problem: problem.scale)
    return judge.gram(new.theta)[-1, -1], judge.gram(old.theta)[-1, -1]


def _explains(solution: Solution, lenient: bool) -> bool:
    """Whether only noise is left. From the user's own start, it is enough that little is left."""
    if not math.isfinite(solution.cost):
        return False
    problem = solution.problem
    points = problem.on(problem.points.in_order()).reweighted(solution.theta)
    residuals = problem.on(points).residuals(solution.theta)
    cost, spread = residuals @ residuals, (points.weigh(points.y - points.y.mean()) ** 2).sum()
    if cost <= spread * (0.05 if lenient else 1e-12):
        return True
    return bool(cost < 0.9 * spread and features.looks_like_noise(residuals))


def _with_positive_widths(solution: Solution, given: Mapping[str, float]) -> Solution:
    """Mirror the path of each parameter that ended negative and whose sign does not matter."""
    problem = solution.problem
    for k in symmetries(problem.curve.layout).signed:
        if (
            solution.theta[k] < 0 <= given.get(problem.curve.free[k], 0)
            and -solution.theta[k] <= problem.bounds[1, k]
        ):
            signs = np.where(np.arange(solution.theta.size) == k, -1.0, 1.0)
            if np.array_equal(problem.predict(solution.theta * signs), problem.predict(solution.theta)):
                solution = replace(
                    solution, theta=solution.theta * signs, trace=solution.trace * np.append(1, signs)
                )
    return solution

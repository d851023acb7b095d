"""A fit by descent: from the user's values or a rough start, and from others if that ends badly."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gradfit.data.points import Points
from gradfit.errors import InputError
from gradfit.models.constraints import Constraints
from gradfit.models.language import Terms
from gradfit.models.model import Model, build_model
from gradfit.problem.likelihoods import Likelihood
from gradfit.problem.problem import Problem
from gradfit.progress import progress
from gradfit.search import features
from gradfit.search.canonical import canonical_values
from gradfit.search.choose import search
from gradfit.search.doubts import LITTLE, MOST
from gradfit.search.given import comparable_costs
from gradfit.search.ranking import Found
from gradfit.search.rough import RoughStarts, flat_start
from gradfit.search.symmetries import in_order, symmetries
from gradfit.solvers.descent import Descent
from gradfit.solvers.descent.automatic import Automatic
from gradfit.solvers.descent.run import Progress, Run
from gradfit.solvers.descent.textbook import descend_as_told
from gradfit.solvers.solution import Solution

MOST_RUNS, AGREEING_RUNS = 16, 5  # Empirical. Check a change with benchmarks/descent_accuracy.py.
# Each run gets the first of these fractions of its epochs, and only the best gets them all.
FIRST_SHARE, PROMISING_SHARE = 32, 4
MOST_SORTED = 1 << 16  # For a linear model, sorting more points than these would outlast the descent.
SAME_COST = 1e-3  # About as near as descent comes to a minimum.
EXACT = 1e-12  # Of the total sum of squares: what descent leaves of data that has no noise.
SHORT_OF_MINIMUM = 0.01  # Of the cost. With more left to gain, the errors are descent's own.


def search_by_descent(
    model: Model | Terms,
    variables: tuple[str, ...],
    points: Points,
    constraints: Constraints,
    loss: Likelihood,
    seed: int,
    descent: Descent,
) -> Found:
    """Like `search`, with descent as the solver."""
    model, chosen = stated_model(model, variables, points, constraints, loss, seed)
    resolved = constraints.resolve(model)
    problem = Problem.of(model, resolved, points, loss, centred=descent.rate is None)
    with progress(descent.method, descent.epochs) as update:
        if descent.rate is None:
            solution, notes = _best_of_runs(problem, resolved.start, descent, seed, update)
        else:
            start = first_start(problem, resolved.start, seed)
            solution, notes = descend_as_told(Run(problem, start, descent, seed, update)), []
    if not (descent.rate and set(problem.curve.free) <= set(resolved.start)):
        solution = in_order(_in_canonical_form(solution, resolved.start), resolved.start)
    if chosen:
        notes.insert(
            0, f"The default search chose {model.text}, which descent then fitted from a rough start."
        )
    if descent.target is not None and solution.converged and solution.cost / len(points) > descent.target:
        notes.append(f"The target loss of {descent.target:g} lies below the minimum that descent reached.")
    return Found(solution, tuple(notes), chosen.rank if chosen else list)


def stated_model(
    model: Model | Terms,
    variables: tuple[str, ...],
    points: Points,
    constraints: Constraints,
    loss: Likelihood,
    seed: int,
) -> tuple[Model, Found | None]:
    """The default search settles what the model leaves open. None of the values that it finds is used."""
    if isinstance(model, Model):
        return model, None
    if not any(term.is_open for term in model):
        return build_model(model, variables), None
    chosen = search(model, variables, points, constraints, loss, seed)
    return chosen.solution.problem.curve.model, chosen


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


class _Race:
    """Automatic runs from one start after another, of which the one that ends lowest is kept."""

    best: Solution
    leader: Automatic

    def __init__(self, problem: Problem, descent: Descent, seed: int, update: Progress) -> None:
        self.problem, self.descent, self.seed, self.update = problem, descent, seed, update
        self.runs: list[Run] = []
        self.agreeing = 0

    @property
    def spent(self) -> int:
        return sum(run.epochs for run in self.runs)

    def enter(self, start: np.ndarray, lenient: bool = False) -> bool:
        """One more run. Returns whether the best so far is at or near a minimum that explains the data."""
        run = Run(self.problem, start, self.descent, self.seed + len(self.runs), self.update)
        entrant = Automatic(run, run.limit - (self.spent if self.descent.epochs else 0))
        self.runs.append(run)
        # A run that crawls along the wrong valley must not use up the time that the others need.
        solution = entrant.until(entrant.limit if self.descent.epochs else entrant.limit // FIRST_SHARE)
        if promising := self.problem.curve.layout.is_linear or _explains(solution, lenient):
            solution = entrant.until(entrant.limit if lenient else entrant.limit // PROMISING_SHARE)
        cost, rival = comparable_costs(solution, self.best) if len(self.runs) > 1 else (-math.inf, math.inf)
        same = abs(cost - rival) <= SAME_COST * min(cost, rival) < math.inf
        self.agreeing = self.agreeing + 1 if same else 1 if cost < rival else self.agreeing
        if run.on_target or (solution.converged > self.best.converged if same else cost < rival):
            self.best, self.leader = solution, entrant
        nearly = solution.converged or run.survey.excess < SAME_COST * run.survey.cost
        return (same or cost < rival) and promising and nearly

    @property
    def is_over(self) -> bool:
        last = self.runs[-1]
        if last.stopped or last.on_target or self.spent >= last.limit:
            return True
        return len(self.runs) == MOST_RUNS or self.agreeing >= AGREEING_RUNS

    def finish(self) -> Solution:
        return self.best if self.runs[-1].stopped else self.leader.until(self.leader.limit)


def _best_of_runs(
    problem: Problem, given: Mapping[str, float], descent: Descent, seed: int, update: Progress
) -> tuple[Solution, list[str]]:
    points, linear = problem.points, problem.curve.layout.is_linear
    # Sorted before they are shuffled, the rows' own order leaves no trace.
    sorting = (descent.shuffle or descent.method == "gd") and not (linear and len(points) > MOST_SORTED)
    problem = problem.on(points.in_order()) if sorting else problem
    started = all(name in given for name in problem.curve.free)
    rough = None if linear or started else RoughStarts(problem, seed)
    race = _Race(problem, descent, seed, update)
    settled = race.enter(first_start(problem, given, seed, rough), lenient=started) or linear
    while not (race.is_over or (settled and (rough is None or rough.count >= rough.fewest))):
        rough = rough or RoughStarts(problem, seed)
        if (start := rough.next({}, race.best.theta if math.isfinite(race.best.cost) else None)) is None:
            break
        settled = race.enter(start) or settled
    best, notes = race.finish(), []
    if given and race.leader.run is not race.runs[0]:
        notes.append("The given start led to a poor fit, so descent began again from rough starts.")
    survey = race.leader.run.survey
    if (
        best.converged
        and survey.excess > SHORT_OF_MINIMUM * survey.cost
        and survey.is_negligible(survey.cost)
    ):
        notes.append("The data has no noise, so the errors show only how near descent came.")
    if len(race.runs) > 1:
        notes.append(f"Descent ran from {len(race.runs)} starts. The history is that of the best run.")
    return replace(best, problem=best.problem.on(points)), notes


def _explains(solution: Solution, lenient: bool) -> bool:
    """Whether only noise is left. From the user's own start, it is enough that little is left."""
    if not math.isfinite(solution.cost):
        return False
    problem = solution.problem
    points = problem.on(problem.points.in_order()).reweighted(solution.theta)
    residuals = problem.on(points).residuals(solution.theta)
    cost, total_ss = residuals @ residuals, (points.weigh(points.y - points.y.mean()) ** 2).sum()
    if cost <= total_ss * (LITTLE if lenient else EXACT):
        return True
    return bool(cost < MOST * total_ss and features.looks_like_noise(residuals))


def _in_canonical_form(solution: Solution, given: Mapping[str, float]) -> Solution:
    """With the signs and phases of the default solver. The path is mirrored and shifted to match."""
    problem, trace = solution.problem, solution.trace
    if problem.curve.layout.is_linear or not math.isfinite(solution.cost):
        return solution
    if (theta := canonical_values(problem, solution.theta, given)) is solution.theta:
        return solution
    signs = np.where(np.isclose(theta, -solution.theta, atol=0), -1.0, 1.0)
    # The end alone does not show whether a phase was mirrored, so the path's beginning decides.
    phases = symmetries(problem.curve.layout).phases
    first = problem.predict(trace[0, 1:])

    def path(signs: np.ndarray) -> np.ndarray:
        return theta + signs * (trace[:, 1:] - solution.theta)

    for k in phases:
        mirrored = np.where(np.arange(theta.size) == k, -signs, signs)
        signs = min(signs, mirrored, key=lambda s: np.linalg.norm(problem.predict(path(s)[0]) - first))
    moved = np.column_stack([trace[:, 0], path(signs)])
    return replace(solution, theta=theta, trace=moved, gram=None, variances=None)

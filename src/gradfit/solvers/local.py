"""The finished local fit: from a start to full precision, with a verdict."""

import math
from dataclasses import replace

import numpy as np

from gradfit.engine.evaluate import CHUNK
from gradfit.problem.differences import ROUGH_TOLERANCE
from gradfit.problem.problem import Problem
from gradfit.solvers import marquardt as lm
from gradfit.solvers.marquardt import Settings
from gradfit.solvers.minimise import Outcomes, joined, minimise
from gradfit.solvers.orthogonal import is_within_noise, polish
from gradfit.solvers.scales import with_scale
from gradfit.solvers.solution import Solution

THOROUGH = Settings(tolerance=1e-21, evaluations=1000, linear_damping=0.01)
ROBUST = THOROUGH._replace(tolerance=1e-16)  # Reweighting gains less than a digit a step.
DIRECT = Settings(tolerance=1e-21, evaluations=100, damping=0.0)
MANY_PARAMETERS = 40
NEGLIGIBLE_GAIN = 1e-9  # Of the cost, as in the solver's own test for a stationary point.
PROBES = 10.0 ** np.arange(120)  # Steps that grow slowly enough not to leap over a dip in the cost.
CORNER, SHARP = 1e-3, 10.0  # In standard errors: across this, the slope changes 5 times as fast as elsewhere.
WELL_CONDITIONED = 1e7  # Up to this variance inflation, the normal equations give errors to 8 digits.

FAILURES = {
    lm.STALLED: "The fit stalled: no step lowers the loss, yet this is not a minimum. "
    "Try other starts or bounds.",
    lm.EXHAUSTED: "The fit was still moving at its last allowed step. "
    "Bound or fix the parameters that run away.",
    lm.UNDEFINED: "The model is not finite at the starting values. "
    "Give starts or bounds where it is defined.",
}
CANCELLING = (
    "The model's terms cancel so closely that rounding decides the fit. "
    "Shift x so that the data lie near 0, or write the model about a point in the data."
)
# This takes a linear model's first step untried if 1e-5 of the cost remains, and so 10 of its digits.
ONE_STEP = DIRECT._replace(tolerance=1 - 1e-5)
# For many parameters: a few exact steps, then turns of many rough ones.
BRIEF, CREEPING, MOST_TURNS = Settings(1e-15, 15), Settings(1e-7, 600), 5
# For numerical derivatives: one-sided ones, which do up to this variance inflation, and coarse ones.
ROUGH, ROUGH_INFLATION = THOROUGH._replace(tolerance=ROUGH_TOLERANCE, evaluations=100), 1e5
NOISY = THOROUGH._replace(tolerance=1e-9, evaluations=100)
ATTEMPTS = [settings._replace(evaluations=30, project=1) for settings in (ROUGH, THOROUGH)]
STILL_FALLING = 1e-6  # A polish that gains this share of the cost shows that the first stop was no minimum.
# Rounding decides a fit where it is within this factor of the cost, unless that is an exact fit's.
CANCELLING_MARGIN, EXACT = 100.0, 1e-12


def solve(problem: Problem, start: np.ndarray, settings: Settings | None = None) -> Solution:
    """With no settings, by the way that suits the problem."""
    earlier: list[np.ndarray] = []
    if problem.estimates_scale:
        problem, start, earlier = with_scale(problem, start, settings or THOROUGH)
    if settings:
        solution = _finished(problem, *minimise(problem, start, settings))
    elif problem.loss.is_quadratic and problem.curve.layout.is_linear:
        solution = _directly(problem, start)
    elif start.size > MANY_PARAMETERS:
        solution = _sparingly(problem, start)
    elif not problem.evaluator.has_exact_derivatives:
        solution = _by_differences(problem, start)
    else:
        solution = _finished(problem, *minimise(problem, start, ROBUST if earlier else THOROUGH))
    if solution.failure and not settings:
        solution = _at_a_turning_point(solution) or _in_a_corner(solution) or _at_rest(solution)
    if earlier:
        solution.trace = joined(*earlier, solution.trace)
    return solution


def attempt(problem: Problem, start: np.ndarray) -> Solution | None:
    """The minimum, if a few steps reach one that is well conditioned."""
    outcome, trace = minimise(problem, start, ATTEMPTS[problem.evaluator.has_exact_derivatives])
    is_clear = outcome.status == lm.CONVERGED and outcome.inflation < ROUGH_INFLATION
    return _finished(problem, outcome, trace) if is_clear else None


def solve_holding(problem: Problem, start: np.ndarray, held: list[int]) -> Solution:
    """Solve with some parameters kept where they start. They still count as free in the errors."""
    bounds = problem.bounds.copy()
    bounds[:, held] = start[held]
    rest = solve(replace(problem, bounds=bounds), start)
    return replace(rest, problem=replace(rest.problem, bounds=problem.bounds), gram=None, variances=None)


@np.errstate(all="ignore")
def _at_a_turning_point(stalled: Solution) -> Solution | None:
    """The minimum, if the fit has stalled only because some parameters can do no more, like c in c² at 0.

    Gauss-Newton knows no curvature but JᵀJ, which vanishes there, so it still promises them a gain. They
    are held while the others finish, and then the cost itself must rise on both sides of each.
    """
    problem, theta = stalled.problem, stalled.theta
    if stalled.failure not in (FAILURES[lm.STALLED], FAILURES[lm.EXHAUSTED]):
        return None
    gram, (lower, upper) = problem.gram(theta), problem.bounds
    promising = gram[-1, :-1] ** 2 > NEGLIGIBLE_GAIN * stalled.cost * gram.diagonal()[:-1]
    suspects = np.flatnonzero(
        promising & (lower < theta) & (theta < upper) & (problem.curve.layout.linear == 0)
    )
    steps = gram[-1, :-1] / gram.diagonal()[:-1]
    for k in suspects:  # Steps only creep up to a kink or an edge, and that usually lies at 0.
        nearer = np.where(np.arange(theta.size) == k, lm.EPSILON * theta, theta).clip(lower, upper)
        theta = nearer if problem.gram(nearer)[-1, -1] < problem.gram(theta)[-1, -1] else theta
    turning = [k for k in suspects.tolist() if _is_pit(_rises(problem, theta, k, steps[k]))]
    if not turning or not (rest := solve_holding(problem, theta, turning)).converged:
        return None
    rises = [_rises(rest.problem, rest.theta, k, steps[k]) for k in turning]
    # Two parameters that press on the edge of the domain might still slide along it together.
    if all(map(_is_pit, rises)) and np.isinf(rises).sum() <= 1:
        return replace(rest, trace=joined(stalled.trace, rest.trace))
    return None


@np.errstate(all="ignore")
def _in_a_corner(stalled: Solution) -> Solution | None:
    """The minimum, if the cost has a corner there that no graph shows, as where a lag ends at a point."""
    problem = stalled.problem
    if problem.evaluator.accuracy <= lm.EPSILON or stalled.failure != FAILURES[lm.STALLED]:
        return None
    curvatures = problem.gram(stalled.theta).diagonal()[:-1]
    steps = CORNER * np.sqrt(stalled.cost / len(problem.points) / curvatures)

    def pulls(fit: Solution, k: int) -> list[float]:
        """Gauss-Newton's step from just below and from just above, in units of the distance."""
        sides = (fit.theta + sign * steps[k] * (np.arange(steps.size) == k) for sign in (-1, 1))
        return [fit.problem.gram(side)[-1, k] / curvatures[k] / steps[k] for side in sides]

    corners = [k for k in np.flatnonzero(curvatures).tolist() if np.ptp(pulls(stalled, k)) > SHARP]
    if not corners or not (rest := solve_holding(problem, stalled.theta, corners)).converged:
        return None
    is_minimum = all(below > 0 > above for below, above in (pulls(rest, k) for k in corners))
    return replace(rest, trace=joined(stalled.trace, rest.trace)) if is_minimum else None


def _at_rest(solution: Solution) -> Solution:
    """Converged after all, if the later steps only wandered within the error of an integration."""
    problem, later = solution.problem, solution.trace[len(solution.trace) // 2 :, 0]
    if problem.evaluator.accuracy <= lm.EPSILON or solution.failure != FAILURES[lm.EXHAUSTED]:
        return solution
    is_level = np.ptp(later) <= problem.evaluator.precision * solution.cost
    return (
        replace(solution, failure=None) if is_level and is_within_noise(problem, solution.theta) else solution
    )


def _is_pit(rises: list[float]) -> bool:
    return 0 < min(rises) < math.inf


def _rises(problem: Problem, theta: np.ndarray, k: int, step: float) -> list[float]:
    """The first real change in the cost as this parameter alone moves up, and down. It is infinite at the
    edge of the model's domain, as for c in √c. `step` is Gauss-Newton's, which gives a scale at 0."""
    cost, unit, found = problem.gram(theta)[-1, -1], np.arange(theta.size) == k, []
    shortest = max(NEGLIGIBLE_GAIN * abs(theta[k]), lm.EPSILON**2 * abs(step), np.finfo(float).tiny)
    for side in (shortest, -shortest):
        trials = ((theta + move * unit).clip(*problem.bounds) for move in side * PROBES)
        changes = (problem.gram(trial)[-1, -1] - cost for trial in trials)
        change = next((change for change in changes if not abs(change) <= NEGLIGIBLE_GAIN * cost), 0.0)
        found.append(math.inf if math.isnan(change) else change)
    return found


def _directly(problem: Problem, start: np.ndarray) -> Solution:
    """A linear model is solved by its first step. A second pass over the data only refines."""
    if len(problem.points) > CHUNK and np.isinf(problem.bounds).all():
        solution = _finished(problem, *minimise(problem, start, ONE_STEP))
        if solution.gram is not None and (solution.theta != start).all():
            return solution
    return _finished(problem, *minimise(problem, start, DIRECT))


def _sparingly(problem: Problem, start: np.ndarray) -> Solution:
    """With many parameters steps are dear. Such a fit either ends within a few, or creeps along a valley
    where digits far below the errors would take hundreds."""
    outcome, trace = minimise(problem, start, BRIEF)
    for turn in range(MOST_TURNS):  # A new turn forgets the damping that led to a stall.
        if outcome.status != lm.STALLED and (turn or outcome.status != lm.EXHAUSTED):
            break
        outcome, further = minimise(problem, outcome.theta, CREEPING)
        trace = joined(trace, further)
    return _finished(problem, outcome, trace, polishing=False)


def _by_differences(problem: Problem, start: np.ndarray) -> Solution:
    """Rough derivatives take half the calls, and are enough where the parameters are easily told apart."""
    outcome, trace = minimise(problem, start, ROUGH)
    if outcome.status != lm.UNDEFINED and not (
        outcome.status == lm.CONVERGED and outcome.inflation < ROUGH_INFLATION
    ):
        outcome, further = minimise(problem, outcome.theta, THOROUGH)
        trace = joined(trace, further)
    solution = _finished(problem, outcome, trace)
    doubtful = outcome.status == lm.STALLED or not outcome.gram.diagonal()[:-1].all()
    return (_despite_noise(solution) if doubtful and math.isfinite(solution.cost) else None) or solution


def _despite_noise(stalled: Solution) -> Solution | None:
    """The fit by coarse differences, if it gets as near a minimum as the function's own noise allows."""
    problem = replace(stalled.problem, curve=replace(stalled.problem.curve, is_noisy=True))
    outcome, trace = minimise(problem, stalled.theta, NOISY)
    solution = _finished(problem, outcome, joined(stalled.trace, trace), polishing=False)
    if outcome.status == lm.STALLED and is_within_noise(problem, outcome.theta):
        solution.failure = None
    return solution if solution.converged else None


def _finished(problem: Problem, outcome: Outcomes, trace: np.ndarray, polishing: bool = True) -> Solution:
    cost, status, _, inflation = outcome.table[:4].tolist()
    solution = Solution(problem, outcome.theta, cost, trace, FAILURES.get(int(status)))
    if status == lm.UNDEFINED:
        return solution
    if inflation <= WELL_CONDITIONED:
        solution.gram, solution.variances = outcome.gram, outcome.variances
    elif polishing and outcome.gram.diagonal()[:-1].any():
        _polish(solution)
    layout = problem.curve.layout
    if (solution.gram is None or (layout.polynomial and layout.fixed)) and _cancels(solution, outcome.gram):
        solution.failure = CANCELLING
    return solution


@np.errstate(all="ignore")
def _polish(solution: Solution) -> None:
    cost, (rows, arrived) = solution.cost, polish(solution.problem, solution.theta)
    if rows:
        solution.trace = np.vstack([solution.trace, *rows])
        solution.cost, solution.theta = float(rows[-1][0]), rows[-1][1:]
    if arrived:
        solution.failure = None
    elif solution.cost < cost * (1 - STILL_FALLING):
        solution.failure = FAILURES[lm.EXHAUSTED]


@np.errstate(all="ignore")
def _cancels(solution: Solution, gram: np.ndarray) -> bool:
    rounding = lm.EPSILON**2 * (gram.diagonal()[:-1] * solution.theta**2).sum()
    return bool(CANCELLING_MARGIN * rounding > solution.cost > EXACT * solution.problem.points.power)

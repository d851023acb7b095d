"""From starts to minima, for each curve of a stack.

The compiled loop takes all the curves at once. Those that need more go one at a time the way of a single fit.
"""

from dataclasses import replace

import numpy as np

from gradfit.problem.stack import StackedProblem
from gradfit.search.single import best_fit
from gradfit.solvers import marquardt as lm
from gradfit.solvers.breaks import breaks_of, finish_at_breaks
from gradfit.solvers.local import FAILURES, THOROUGH, solve
from gradfit.solvers.minimise import minimise_each
from gradfit.solvers.scales import MOST_TURNS, SCALE_TOLERANCE, estimated_scale, next_step
from gradfit.solvers.stack import TRUSTED_INFLATION, StackedSolution

_STATUS_OF = {None: lm.CONVERGED} | {text: status for status, text in FAILURES.items()}
# Few fits need more at first, and a low limit lets one call into the kernel take many curves.
FIRST_EVALUATIONS = 50
DECAY_EVALUATIONS = 16, 4  # A lifetime image may be mostly dark, and a real decay shows within a few steps.
_ONCE = lm.Settings(tolerance=0, evaluations=1)
_DIRECT = lm.Settings(tolerance=1e-21, evaluations=100, damping=0.0)


def is_compiled(problem: StackedProblem) -> bool:
    """Otherwise each curve needs Python: to call the model, or to move a step past the points."""
    steps = (problem.moving[k] for k, _ in breaks_of(problem.curve.layout))
    return problem.is_compiled and not any(steps)


def _keeps_grams(problem: StackedProblem) -> bool:
    """Whether some error needs more than the parameters' own variances, or evaluating again is dear."""
    layout = problem.curve.layout
    needed = layout.polynomial or layout.tied or layout.model.derived or problem.shared or problem.blocks
    return bool(needed) or not problem.evaluator.is_compiled


def run(
    problem: StackedProblem, starts: np.ndarray, settings: lm.Settings, bounds: np.ndarray | None = None
) -> StackedSolution:
    """Levenberg-Marquardt and nothing else, at the problem's scale."""
    found = minimise_each(problem, starts, settings, bounds, grams=_keeps_grams(problem))
    return StackedSolution(found.table, found.p, problem)


def measure(problem: StackedProblem, theta: np.ndarray) -> StackedSolution:
    """The cost, the variances and the Gram matrix at these values."""
    found = minimise_each(problem, theta, _ONCE, grams=True)
    found.theta[:] = theta
    return StackedSolution(found.table, found.p, problem)


def descend(problem: StackedProblem, starts: np.ndarray, project: bool = False) -> StackedSolution:
    """`run`, to the end."""
    if problem.loss.is_quadratic and not problem.needs_starts:
        return run(problem, starts, _DIRECT)
    first, second = DECAY_EVALUATIONS if problem.curve.model.convolutions else (FIRST_EVALUATIONS,) * 2
    solved = run(problem, starts, lm.Settings(problem.tolerance, first, project=project))
    if (slow := np.flatnonzero(solved.status == lm.EXHAUSTED)).size:
        hard, thorough = problem.take(slow), THOROUGH._replace(tolerance=problem.tolerance)
        if problem.is_one_of_many and not problem.shared:  # A blank curve may have no minimum to reach.
            blank = ~solved[slow].has_signal
            brief = thorough._replace(evaluations=second)
            solved[slow[blank]] = run(hard.take(blank), solved.theta[slow[blank]], brief)
            hard, slow = hard.take(~blank), slow[~blank]
        solved[slow] = run(hard, solved.theta[slow], thorough)
    return solved


def scaled(problem: StackedProblem, theta: np.ndarray) -> StackedProblem:
    """With the scales that the residuals at `theta` show, in an array of its own."""
    scale = estimated_scale(problem, theta) if problem.estimates_scale else problem.scale.copy()
    return replace(problem, scale=scale)


def solve_stack(problem: StackedProblem, starts: np.ndarray, project: bool = True) -> StackedSolution:
    """With `project`, the linear parameters are solved for first, so their starts do not matter."""
    if problem.shared:
        starts = np.where(problem.moving, starts, problem.bounds[0])
    if not is_compiled(problem):
        return _one_at_a_time(problem, starts, THOROUGH._replace(tolerance=problem.tolerance, project=1))
    solved = descend(scaled(problem, starts), starts, project)
    if problem.estimates_scale:
        _settle_scales(solved)
    is_hard = (solved.inflation > TRUSTED_INFLATION) | (solved.status == lm.STALLED)
    if problem.moving.all() and (rows := np.flatnonzero(is_hard)).size:
        # These need QR, or lie at a turning point. A fit to noise is not worth its time, unless it is
        # linear and so has one answer.
        hard = solved[rows]
        worthwhile = hard.has_signal if problem.needs_starts else hard.cost < np.inf
        if worthwhile.any():
            solved[rows[worthwhile]] = _one_at_a_time(hard.problem.take(worthwhile), hard.theta[worthwhile])
    return solved


def _settle_scales(solved: StackedSolution) -> None:
    """Fit and estimate the scales in turns, until each curve's two agree."""
    rows, part = np.arange(len(solved)), solved
    step = change = np.ones(len(solved))
    for _ in range(MOST_TURNS):
        wanted = np.log(estimated_scale(part.problem, part.theta, part) / part.problem.scale)
        if not (unsettled := (np.abs(wanted) > SCALE_TOLERANCE / 2) & np.isfinite(wanted)).any():
            break
        step, change = next_step(wanted, step, change)[unsettled], wanted[unsettled]
        rows, part = rows[unsettled], part[unsettled]
        part.problem.scale *= np.exp(step)
        solved[rows] = part = descend(part.problem, part.theta)


def _one_at_a_time(
    problem: StackedProblem, starts: np.ndarray, settings: lm.Settings | None = None
) -> StackedSolution:
    ends = np.empty((len(problem), 3 + starts.shape[1]))
    for k, start in enumerate(starts):
        found = solve(one := problem.row(k), start, settings)
        if np.isfinite(found.cost):
            found = finish_at_breaks(found) if problem.needs_starts or settings else best_fit(one, {}, 0)[0]
        if found.problem.curve is not one.curve and found.problem.curve.layout is not one.curve.layout:
            found.theta = one.curve.from_user(found.problem.curve.named(found.theta))
        ends[k] = found.problem.scale, _STATUS_OF.get(found.failure, lm.STALLED), found.cost, *found.theta
    solved = run(replace(problem, scale=ends[:, 0].copy()), ends[:, 3:], _ONCE)
    solved.status[:], solved.cost[:], solved.theta[:] = ends[:, 1], ends[:, 2], ends[:, 3:]
    return solved

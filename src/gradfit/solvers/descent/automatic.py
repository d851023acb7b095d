"""Descent with no rate given: in scaled parameters, in stages, each with its step chosen afresh."""

import math
from collections.abc import Iterator

import numpy as np

from gradfit.solvers.descent import loop
from gradfit.solvers.descent.rules import ADAM, ADAM_EPSILON, ADAM_MEMORY, NESTEROV
from gradfit.solvers.descent.run import Run
from gradfit.solvers.descent.survey import ARRIVED, Scaling, level_of
from gradfit.solvers.solution import Solution

# How near to the minimum a run tries to get, in χ². Only noisy steps make the last digits expensive.
FULL_BATCH_AIM, NOISY_AIM = 1e-8, 1e-3
NOISY_SLACK = 2.0  # An epoch of noisy steps may end at this many times the stage's lowest loss.
AMPLE = 4.0  # No epoch need go further than this many times the way to the minimum, summed over its steps.
FROZEN = 0.3  # A stage whose steps sum to less than this share of the way can change little.
STUCK = 1e-15  # The share of the step below which halving it again is hopeless.
# The numbers from here on are empirical. Check a change with benchmarks/descent_accuracy.py.
FIRST_STAGE, STAGE_SHARE = 4, 6  # Epochs; and a stage lasts the epochs so far over this, so surveys stay few.
MEMORIES = 3  # A noisy stage outlasts the momentum's memory so many times, and grows so much if it was brief.
NO_GAIN, NEAR = 0.9, 0.1  # The excess cost that a stage may leave: of what it was, and of the whole cost.
MOST_HALVINGS = 60  # Of a rate. A float has fewer digits.
TARGET_SHARE = 4  # Past the minimum, a target is chased for the epochs over this.


def stable_rate(run: Run, scaling: Scaling) -> float:
    """The longest step that neither the whole loss nor the most telling single point overshoots."""
    sharpest = scaling.sharpest(run.problem, run.theta)
    return 1 / (scaling.steepest * (1 - run.momentum) + sharpest / run.batch)


def set_step(run: Run, scaling: Scaling, rate: float) -> None:
    """At a `rate` of 1, a step goes all the way to the minimum of a scaled parameter, momentum included."""
    state, vectors, cost = run.state, run.vectors, run.state[loop.COST]
    state[loop.LEVEL] = -1 if scaling.level is None else scaling.level
    state[loop.SLACK] = 1.0 if _is_smooth(run) else NOISY_SLACK
    state[loop.CEILING] = state[loop.SLACK] * cost
    if state[loop.RULE] == ADAM:
        # Adam divides by the gradient's size, so its rate is a distance. That follows the loss down, and
        # Adam's memory of the size, which would lag by a thousand steps, is scaled along with it.
        square, known = 4 * cost / len(run.problem.points) / run.batch or 1.0, vectors[loop.SQUARE]
        if known.any():
            known *= square * (1 - ADAM_MEMORY ** state[loop.STEPS]) / known.mean()
        state[loop.EPSILON] = ADAM_EPSILON * math.sqrt(square)
        rate *= math.sqrt(square)
    else:
        rate *= 1 - run.momentum
    vectors[loop.GAIN], vectors[loop.MEAN] = scaling.gains, scaling.means
    vectors[loop.RATE] = rate / 2 * scaling.gains


class Automatic:
    """A run that can be put aside between its stages, and taken up again."""

    def __init__(self, run: Run, limit: int) -> None:
        self.run, self.limit = run, limit
        self.stages = (_accelerate if _is_smooth(run) else _anneal)(run, limit)

    def until(self, epochs: int) -> Solution:
        """Go on to the end, or until about so many epochs are done."""
        while self.run.epochs < epochs and next(self.stages, False):
            pass
        return self.run.solution(self._unfinished)

    def _unfinished(self) -> str:
        run = self.run
        if run.epochs < self.limit:
            return "Descent stalled: no step lowers the loss, yet this is not a minimum. Use the solver 'lm'."
        if run.descent.epochs:
            return f"{run.shortfall()} To reach it, allow more epochs."
        return f"{run.shortfall()} The parameters are too alike for descent. Allow more epochs, or use 'lm'."


def _is_smooth(run: Run) -> bool:
    """Whether a short enough step is sure to lower the loss."""
    return run.steps_per_epoch == 1 and run.state[loop.RULE] != ADAM


def _goes_on(run: Run, limit: int, aim: float) -> bool:
    """A target may lie nearer to the minimum than the run would go by itself."""
    if run.is_over or run.epochs >= limit or not run.theta.size or run.state[loop.THROTTLE] < STUCK:
        return False
    survey, target = run.survey, run.descent.target
    in_reach = target is not None and survey.cost - survey.excess < target * len(run.problem.points)
    return (
        not run.epochs
        or not survey.is_within(aim, exact=0.0)
        or (in_reach and run.epochs < limit // TARGET_SHARE)
    )


def _accelerate(run: Run, limit: int) -> Iterator[bool]:
    """Full batches. Nesterov's momentum grows until the loss would rise (O'Donoghue and Candès, 2015)."""
    if run.descent.momentum is None:
        run.state[loop.RULE], run.state[loop.GROWING] = NESTEROV, True
    level, scaling = level_of(run.problem, run.theta), None
    while _goes_on(run, limit, FULL_BATCH_AIM):
        before = run.survey
        scaling = Scaling.of(before.factor, len(run.problem.points), level, scaling)
        set_step(run, scaling, 0.5 / scaling.steepest / (1 - run.momentum))
        run.advance(min(limit - run.epochs, FIRST_STAGE + run.epochs // STAGE_SHARE))
        after = run.look()
        if after.is_within(ARRIVED) and after.excess >= NO_GAIN * before.excess:
            break
        yield True


def _only_jitters(run: Run, scaling: Scaling, reach: float, epochs: int) -> bool:
    """Whether every direction has had time to settle, and the steps' own noise explains what is left.

    Steps that sum to `reach` in an epoch keep each parameter about `reach`/2 from the minimum, in χ².
    """
    survey = run.survey
    settled = reach * epochs * scaling.flattest > 1 and survey.excess < NEAR * survey.cost
    return settled and survey.is_within(survey.theta.size * min(reach, reach**3 / 6))


def _pin_to_bounds(run: Run) -> np.ndarray:
    """For one stage, keep on its bound each parameter that the whole gradient would carry there.

    Noisy steps would bounce off the bound, and so never end on it. Returns which are pinned.
    """
    columns, (lower, upper) = run.survey.factor[:, :-1], run.problem.bounds
    jtr, curvature = run.survey.factor[:, -1] @ columns, (columns**2).sum(axis=0)
    ahead = np.where(jtr > 0, upper, lower)
    with np.errstate(invalid="ignore"):
        pinned = np.abs(ahead - run.theta) * curvature < np.abs(jtr)
    run.vectors[[loop.LOWER, loop.UPPER]] = np.where(pinned, ahead, run.problem.bounds)
    return pinned


def _anneal(run: Run, limit: int) -> Iterator[bool]:
    """Noisy steps. The rate holds while it pays and is then halved, until the steps can change little.

    If that was too soon for the flattest direction, the rate goes up again, with stages thrice as long.
    """
    level, scaling, steps = level_of(run.problem, run.theta), None, run.steps_per_epoch
    length, rate, lowest = max(2, math.ceil(MEMORIES / (1 - run.momentum) / steps)), math.inf, math.inf
    plain = run.problem.loss.is_quadratic and np.isinf(run.problem.bounds).all()
    even = plain and run.problem.curve.layout.is_linear  # The curvature is the same everywhere.
    while _goes_on(run, limit, NOISY_AIM):
        if scaling is None or not even:
            factor = run.survey.factor * np.append(~_pin_to_bounds(run), True)
            scaling = Scaling.of(factor, len(run.problem.points), level, scaling)
            stable = stable_rate(run, scaling)
        # Before the epochs run out, there must be time to halve the rate down to where the noise is small.
        halvings = min((limit - run.epochs - 1) / length, MOST_HALVINGS)
        ample = AMPLE * min(1 / scaling.flattest, 2**halvings / min(length, limit)) / steps
        rate = min(rate, max(ample, FROZEN / steps))
        set_step(run, scaling, min(rate, stable))
        run.advance(min(limit - run.epochs, length))
        excess = run.look().excess
        spent = excess > 0.5 * lowest or _only_jitters(run, scaling, min(rate, stable) * steps, length)
        if spent and run.descent.schedule is None:
            rate = min(rate, stable) / 2
        lowest = min(lowest, excess)
        if rate * steps * length * scaling.steepest < FROZEN:
            if run.survey.is_within(ARRIVED) and run.descent.target is None:
                break
            length, rate, lowest = MEMORIES * length, math.inf, math.inf
        elif run.descent.schedule is not None:
            length = max(length, run.epochs // STAGE_SHARE)
        yield True

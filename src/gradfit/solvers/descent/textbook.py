"""Descent at the user's own rate, in the user's own parameters, with nothing added."""

import math
import sys
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gradfit.errors import InputError
from gradfit.models.constraints import spelled_out
from gradfit.problem.curve import Curve
from gradfit.solvers.descent import loop
from gradfit.solvers.descent.rules import ADAM
from gradfit.solvers.descent.run import Run
from gradfit.solvers.descent.survey import ARRIVED, sample
from gradfit.solvers.solution import Solution

WRECKED = 1e12  # A loss this many times the start's is past saving, and soon past what a float can hold.
PRECISE = 1e-8  # In χ². With no epochs given, a run that can get this near the minimum goes on until it does.
HOVERING = ARRIVED / 10  # Noisy steps stop here, where the next epoch is unlikely to leave the minimum.
IDLE_EPOCHS, IDLE_MEMORIES = 20, 10  # Beyond as many as it took, a record stands for both before a run ends.
STAGE_SHARE = 8  # A stage lasts the epochs so far over this, so that surveys stay few.
# The rise in the loss that is no divergence: by rounding, in a short trial, and by noisy steps or momentum.
SMOOTH_RISE, TRIAL_RISE, NOISY_RISE = 1 + 1e-6, 1.01, 3.0
TRIALS, TRIAL_EPOCHS, LOWERING = 40, 30, 4  # They span 24 decades of the rate.


def rates_of(rate: float | Mapping[str, float], curve: Curve) -> np.ndarray:
    if not isinstance(rate, Mapping):
        return np.full(len(curve.free), float(rate))
    named = spelled_out(rate, curve.model, "rate")
    if missing := [name for name in curve.free if name not in named]:
        raise InputError(f"There is no rate for {', '.join(missing)}. Give one for each free parameter.")
    return np.array([named[name] for name in curve.free], float)


def set_rates(run: Run) -> None:
    assert run.descent.rate is not None
    run.vectors[loop.RATE] = rates_of(run.descent.rate, run.problem.curve)
    run.state[loop.CEILING] = min(WRECKED * max(run.survey.cost, run.survey.power), sys.float_info.max)


def descend_as_told(run: Run) -> Solution:
    """All of the epochs asked for or, with no number, until the loss is at its minimum or stops falling."""
    set_rates(run)
    limit, open_ended, start = run.limit, run.descent.epochs is None, run.theta
    lowest, record, patience = math.inf, 0, IDLE_EPOCHS + IDLE_MEMORIES / (1 - run.momentum)
    while run.epochs < limit and not run.is_over:
        watched = open_ended or run.problem.loss.is_robust
        run.advance(min(limit - run.epochs, run.epochs // STAGE_SHARE + 1) if watched else limit)
        survey = run.look()
        if survey.cost < lowest:
            lowest, record = survey.cost, run.epochs
        if open_ended and (survey.is_within(PRECISE) or run.epochs > 2 * record + patience):
            break
        if open_ended and run.steps_per_epoch > 1 and survey.is_within(HOVERING):
            break

    def unfinished() -> str:
        if has_diverged(run):
            return divergence(run, start)
        if not open_ended:
            return f"{run.shortfall()} To reach it, allow more epochs or leave the rate out."
        if run.epochs < limit:
            return f"{run.shortfall()} It hovers at this rate. Lower it, give a schedule or leave it out."
        return f"{run.shortfall()} Give more epochs or a rate for each parameter, or leave the rate out."

    return run.solution(unfinished)


def has_diverged(run: Run) -> bool:
    """Whether the loss has blown up, or has risen by more than noise and momentum in the steps explain."""
    cost, problem = run.survey.cost, run.problem
    if run.status == loop.DIVERGED or not math.isfinite(cost):
        return True
    trace = np.concatenate(run.rows)
    if run.steps_per_epoch == 1 and not (run.momentum or problem.loss.is_robust):
        return bool(cost > trace[:, 0].min() * SMOOTH_RISE) and not run.survey.is_negligible(cost)
    first = problem.gram(trace[0, 1:])[-1, -1] if problem.loss.is_robust else trace[0, 0]
    return bool(cost > first * (1 if run.survey.idle else NOISY_RISE))


def divergence(run: Run, start: np.ndarray) -> str:
    rate = _working_rate(run, start)
    advice = f"Try rate={rate!r}, or leave" if rate else "Leave"
    return f"Descent diverged: the rate is too high. {advice} the rate out to have it chosen."


def _working_rate(run: Run, start: np.ndarray) -> float | dict[str, float] | None:
    """A round rate that the curvature at the start allows, lowered until a short trial bears it out."""
    problem, given = run.problem.on(sample(run.problem)), run.descent.rate
    rates, jacobian = run.vectors[loop.RATE], problem.table(start)[:-1]
    scaled = jacobian * np.sqrt(rates)[:, None]
    share = 0.5
    if run.state[loop.RULE] != ADAM and np.isfinite(scaled).all():
        steepest = np.linalg.norm(scaled, 2) ** 2 / len(problem.points)
        sharpest = (scaled**2).sum(axis=0).max() / run.batch if run.steps_per_epoch > 1 else 0.0
        share = min(share, 0.5 / (steepest + sharpest / (1 - run.momentum)))
    quiet = replace(run.descent, epochs=TRIAL_EPOCHS, callback=None, target=None, schedule=None)
    for _ in range(TRIALS):
        if not (rates * share).all():
            break
        named = isinstance(given, Mapping) and {name: _round(own * share) for name, own in given.items()}
        rate = named or _round(rates[0] * share)
        trial = Run(problem, start, replace(quiet, rate=rate), seed=0)
        set_rates(trial)
        trial.advance(1 if not problem.evaluator.is_compiled and run.steps_per_epoch > 1 else TRIAL_EPOCHS)
        has_risen = not trial.look().cost <= TRIAL_RISE * trial.rows[0][0, 0]
        if not (has_risen or has_diverged(trial) or trial.survey.idle):
            return rate
        share /= LOWERING
    return None


def _round(value: float) -> float:
    """Down to one digit."""
    digits, exponent = f"{value:e}".split("e")
    return float(f"{digits[0]}e{exponent}")

"""Least squares for differential equations, in one compiled loop around the integrator."""

import math
from typing import Any

import numpy as np

from gradfit.engine.blocks import copy
from gradfit.engine.jit import INT, inline, inline_sum, kernel, pointer, reads, writes
from gradfit.engine.ode.integrate import SYSTEM, integrate
from gradfit.engine.ode.work import aligned
from gradfit.problem.evaluators.ode import TOLERANCE, Integration
from gradfit.problem.problem import Problem
from gradfit.solvers import state as at
from gradfit.solvers.marquardt import RUNNING, take_turn
from gradfit.solvers.state import matrix, vector

# A trial is given up once it has taken this many times the steps of the best point, and some more.
DEARER, SPARE_STEPS = 10, 1000
FINEST = 1e-12  # Of the cost. Finer steps are lost in the integration's error.
STEPS_PER_CALL = 100_000  # Ctrl-C is seen only between calls.
LONGEST_STRIDE = 2.0  # In the logarithm of a parameter. Beyond it lie plateaus where the parameter is lost.
BUDGET, SPENT = range(2)  # A fit's account of steps: what its next trial may take, and what all have taken.
KNEES, LOWEST, HIGHEST = range(3)
_UNWARPED = np.empty((3, 0))


class Turns:
    """The solver's turns for one problem, as `minimise.drive` takes them.

    With a `warp`, the solver moves u, where θ = knee·sinh(u): a logarithm, down to about the knee.
    Its rows are the knees, and the bounds of u.
    """

    def __init__(self, problem: Problem, tolerance: float = TOLERANCE, budget: float = math.inf) -> None:
        integration, points = Integration(problem.curve, problem.points.x), problem.points
        self.system = integration.system  # Its machine code lasts only as long as it does.
        weights = np.ones(len(points)) if points.weights is None else points.weights
        values = np.concatenate((np.zeros(len(problem.curve.free)), problem.curve.constants))
        self.budget, self.warp = int(min(budget, integration.budget)), _UNWARPED
        self.account = np.array([self.budget, 0])
        self.job = *integration.job, values, tolerance, self.budget, np.empty(integration.shape)
        self.rest = np.empty(integration.room), points.y, weights, self.account, np.empty(2 * values.size)

    def __call__(self, state: np.ndarray, trace: np.ndarray) -> int:
        return _turns.run(*self.job, *self.rest, self.warp, state, trace)


@inline_sum
def _dot(a: Any, b: Any, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += a[i] * b[i]
    return total


@inline
def _gram(table: Any, y: np.ndarray, weights: np.ndarray, stretch: Any, p: int, gram: Any) -> None:
    n = y.size
    for k in range(p + 1):
        row = pointer(table, k * n)
        for i in range(n):
            row[i] = (row[i] * stretch[k] if k < p else y[i] - row[i]) * weights[i]
        for j in range(k + 1):
            gram[k * (p + 1) + j] = gram[j * (p + 1) + k] = _dot(row, pointer(table, j * n), n)


@kernel(INT(*SYSTEM, reads(1), reads(1), writes(1, INT), writes(1), reads(2), writes(1), writes(2)))
def _turns(
    header: np.ndarray,
    schedule: np.ndarray,
    x: np.ndarray,
    order: np.ndarray,
    known: np.ndarray,
    tolerance: float,
    most_steps: int,
    table: np.ndarray,
    scratch: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    account: np.ndarray,
    room: np.ndarray,
    warp: np.ndarray,
    state: np.ndarray,
    trace: np.ndarray,
) -> int:
    p, fit, plan, status = len(table) - 1, pointer(state, 0), pointer(schedule, 0), RUNNING
    system, times, rows, result = pointer(header, 0), pointer(x, 0), pointer(order, 0), pointer(table, 0)
    trial, gram = vector(fit, at.TRIAL, p), matrix(fit, at.TRIAL_GRAM, p)
    values, stretch, memory = pointer(room, 0), pointer(room, known.size), aligned(scratch)
    copy(values, pointer(known, 0), known.size)
    fit[at.TOLERANCE] = max(fit[at.TOLERANCE], FINEST)
    pause = account[SPENT] + STEPS_PER_CALL
    while status == RUNNING and account[SPENT] < pause:
        for k in range(p):
            values[k] = warp[KNEES, k] * math.sinh(trial[k]) if warp.size else trial[k]
            stretch[k] = warp[KNEES, k] * math.cosh(trial[k]) if warp.size else 1.0
        budget = account[BUDGET] if fit[at.STEPS] else most_steps
        spent = integrate(system, plan, values, times, y.size, rows, tolerance, budget, result, memory)
        account[SPENT] += abs(spent)
        _gram(result, y, weights, stretch, p, gram)
        if spent >= 0 and (fit[at.STEPS] == 0 or gram[p * (p + 2)] < fit[at.COST]):
            account[BUDGET] = min(most_steps, DEARER * spent + SPARE_STEPS)
            for k in range(warp.shape[1]):
                vector(fit, at.LOWER, p)[k] = max(warp[LOWEST, k], trial[k] - LONGEST_STRIDE)
                vector(fit, at.UPPER, p)[k] = min(warp[HIGHEST, k], trial[k] + LONGEST_STRIDE)
        status = take_turn(fit, p, pointer(trace, 0), len(trace))
    return status

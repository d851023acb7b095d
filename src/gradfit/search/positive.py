"""The start for a circuit or a decay, whose parameters are sizes: with positive values if they will do."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from gradfit.models import graph
from gradfit.problem.problem import Problem
from gradfit.search.features import CHANCE_MARGIN, correlation_of, looks_like_noise
from gradfit.search.trials import MOST_ROUNDS, find_start
from gradfit.solvers.local import solve

DECISIVE = 2.0  # The factor in the cost that a negative size must gain, unless it is a needed amplitude.
LEAST_LEVEL = 0.01  # In counts: a background under which a stray count is still possible.
DECAY_ROUNDS = 2  # A sum of decays has few minima, and each of its trials runs through every channel.


def find_positive(
    given: Mapping[str, float],
    seed: int,
    signed: Collection[str],
    problem: Problem,
    incumbent: np.ndarray | None,
    rounds: int = MOST_ROUNDS,
) -> np.ndarray | None:
    """Negative elements can draw the same arc as real ones, and a growing exponential can patch a baseline.

    So all but the `signed` are first kept positive, then only the nonlinear ones, and then none.
    """
    curve, by_part = problem.curve, problem.points.x[-1].argsort(kind="stable")
    is_size = (problem.bounds[1] > 0) & [name not in signed and given.get(name, 1) > 0 for name in curve.free]
    is_nonlinear, best = curve.layout.linear == 0, None
    for turn, is_held in enumerate((is_size, is_size & is_nonlinear, False)):
        held = replace(problem, bounds=np.where(is_held, problem.bounds.clip(0), problem.bounds))
        if (start := find_start(held, given, seed + turn, rounds, incumbent)) is None:
            continue
        found = solve(problem, start)
        residuals = problem.residuals(found.theta)[by_part]
        margin, is_noise = 1.0, looks_like_noise(residuals)
        if best and (turned := is_size & (found.theta < 0) & (best.theta >= 0)).any():
            is_exact = is_noise and found.variances is not None and not is_nonlinear[turned].any()
            margin = 1 + CHANCE_MARGIN / residuals.size if is_exact else DECISIVE
        if best is None or margin * found.cost < best.cost:
            best, incumbent, misfit = found, found.theta, correlation_of(residuals)
        if (is_noise and best is found) or (turn and misfit < 1 - 1 / DECISIVE):  # The rest is noise.
            break
    return None if best is None else best.theta


def find_decay(
    given: Mapping[str, float], seed: int, is_counted: bool, problem: Problem, incumbent: np.ndarray | None
) -> np.ndarray | None:
    if incumbent is not None and is_counted:  # The first weights, from the counts, are good enough.
        return None
    model, y = problem.curve.model, problem.points.y
    levels = [c.node.value for c in model.components if c.node.op == "parameter"]
    if is_counted and y.any():  # Least squares may dip below 0, from where the likelihood's steps go astray.
        is_level = np.isin(problem.curve.free, levels)
        least = np.clip(is_level * LEAST_LEVEL * y[y > 0].min(), *problem.bounds)
        problem = replace(problem, bounds=np.where(is_level, problem.bounds.clip(least), problem.bounds))
    shifts = graph.names("parameter", *(node.args[2] for node in model.convolutions))
    return find_positive(given, seed, {*levels, *shifts}, problem, incumbent, DECAY_ROUNDS)

"""Terms that noise alone could have made: the look-elsewhere effect.

A peak that may sit anywhere, or a wave of any frequency, finds the largest of many chance bumps. Its
amplitude differs from 0 only if it beats them all (Davies, 1987; Gross and Vitells, 2010).
"""

import math

import numpy as np

from gradfit.problem.problem import Problem

# Trying every place and width, or every frequency and phase, is like this many independent tries for each
# point. Set on blanks by benchmarks/inference_accuracy.py.
TRIES_PER_POINT = 0.6
SPIKE = 3.0  # Points. A term that has fewer has found them by its place.
SHIFT, UNLIKE = 3.0, 0.3  # A place, once moved by so many resolutions, leaves a term at most so correlated.


def chance_level(tries: float, dof: float) -> float:
    """The standard errors that the best of so many tries passes in 1 blank of 20."""
    squared = 2 * math.log(tries / 0.05)
    return math.sqrt(squared if dof == math.inf else dof * math.expm1(min(squared / dof, 50.0)))


def tries_for(problem: Problem, theta: np.ndarray, k: int) -> float:
    """How many terms the fit could choose from, or 0 if this is not the amplitude of a roving one."""
    unit, tries = np.eye(theta.size), 0.0
    gram, without = problem.gram(theta), problem.gram(theta - theta[k] * unit[k])

    def term(at: np.ndarray) -> np.ndarray:
        return problem.predict(at) - problem.predict(at - at[k] * unit[k])

    own = np.flatnonzero((without.diagonal()[:-1] == 0) & (gram.diagonal()[:-1] > 0))
    here, most = term(theta), TRIES_PER_POINT * len(problem.points)
    if own.size > 1 and (here @ here) ** 2 < SPIKE * (here**4).sum():  # It has no resolution to go by.
        return most
    for j in own:
        resolution = abs(theta[k]) * np.sqrt(gram[k, k] / (gram[j, j] - gram[j, k] ** 2 / gram[k, k]))
        moved = np.array([term(theta + side * SHIFT * resolution * unit[j]) for side in (-1, 1)])
        if (
            (moved @ here) ** 2 <= UNLIKE**2 * (here @ here) * np.fmax(here @ here, (moved**2).sum(axis=1))
        ).all():
            tries = max(tries, min(most, 1 + (problem.bounds[1, j] - problem.bounds[0, j]) / resolution))
    return tries

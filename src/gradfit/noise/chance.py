"""Terms that noise alone could have made: the look-elsewhere effect.

A peak that may sit anywhere, or a wave of any frequency, finds the largest of many chance bumps. Its
amplitude differs from 0 only if it beats them all (Davies, 1987; Gross and Vitells, 2010).
"""

import math
from collections.abc import Sequence

import numpy as np

from gradfit.problem.problem import Problem

# For each point, as how many independent tries every place and width counts, and every frequency and phase.
# A term that only stretches has about one in all. Set on the blanks of benchmarks/inference_accuracy.py.
PLACES, FREQUENCIES = 0.7, 3.0
SPIKE = 3.0  # Points. A term that covers fewer has found them by its place.
# Moved by so many resolutions, a roving term is at most so correlated with itself. A phase comes full circle.
SHIFT, UNLIKE = 2 * math.pi, 0.3


def chance_level(tries: float, dof: float) -> float:
    """The standard errors that the best of so many tries passes in 1 blank of 20."""
    squared = 2 * math.log(tries / 0.05)
    return math.sqrt(
        squared if dof == math.inf else max(dof, 1) * math.expm1(min(squared / max(dof, 1), 50.0))
    )


def tries_for(problem: Problem, theta: np.ndarray, amplitudes: list[int], known: Sequence[int]) -> float:
    """How many terms the fit could choose from, or 0 if no parameter loses its effect just with these."""
    unit, n, gram, k = np.eye(theta.size), len(problem.points), problem.gram(theta), amplitudes[0]

    def without(gone: list[int], at: np.ndarray) -> np.ndarray:
        return at * (1 - unit[gone].sum(axis=0))

    def term(at: np.ndarray) -> np.ndarray:
        return problem.predict(at) - problem.predict(without(amplitudes, at))

    before, after = (problem.gram(without(gone, theta)).diagonal() for gone in (amplitudes[1:], amplitudes))
    if not (own := np.setdiff1d(np.flatnonzero(((before > 0) & (after == 0))[:-1]), known)).size:
        return 0.0
    power, tries = (here := term(theta)) @ here, 1.0
    most = n * (FREQUENCIES if abs(here.sum()) < np.abs(here).sum() / 2 else PLACES)
    if own.size > 1 and power**2 / (here**4).sum() < SPIKE:
        return most
    # Each parameter takes the others along, for a wave that is far from 0 moves its phase with its frequency.
    own = np.array([j for j in own if problem.curve.free[j] not in problem.curve.model.limits], int)
    places = np.append(own, k)
    lengths = np.sqrt(gram.diagonal()[places])
    inverse = np.linalg.pinv(np.nan_to_num(gram[np.ix_(places, places)] / lengths / lengths[:, None]))
    length = np.sqrt(theta[amplitudes] @ gram[np.ix_(amplitudes, amplitudes)] @ theta[amplitudes])
    for i in range(own.size):
        step = length * (inverse[i] / lengths)[:-1] @ unit[own] / np.sqrt(inverse[i, i])
        moved = np.array([term(theta + side * SHIFT * step) for side in (-1, 1)])
        if ((moved @ here) ** 2 <= UNLIKE**2 * power * np.fmax(power / 100, (moved**2).sum(axis=1))).all():
            tries = max(tries, min(most, 1 + np.min(np.ptp(problem.bounds, axis=0)[own] / np.abs(step[own]))))
    return tries

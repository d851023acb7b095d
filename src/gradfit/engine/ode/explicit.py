"""One step of the Runge-Kutta pair of Dormand and Prince (1980), of order 5. The stages are slopes."""

import numpy as np

from gradfit.engine.jit import inline, pointer
from gradfit.engine.ode.work import RATES, Work, call, combine

STAGES, ERROR_ORDER = 7, 5
NODES = np.array([1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1])
TABLEAU = np.array(
    [
        [1 / 5, 0, 0, 0, 0, 0],
        [3 / 40, 9 / 40, 0, 0, 0, 0],
        [44 / 45, -56 / 15, 32 / 9, 0, 0, 0],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0, 0],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0],
        [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
    ]
)
ERROR = np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40])


def _interpolant() -> np.ndarray:
    """Each stage's weight as a polynomial in the share of the step: Hermite's cubic and a quartic term
    (Hairer, Nørsett and Wanner, Solving Ordinary Differential Equations I, II.6)."""
    above = -12715105075, 0, 87487479700, -10690763975, 701980252875, -1453857185, 69997945
    below = 11282082432, 1, 32700410799, 1880347072, 199316789632, 822651844, 29380423
    parts = np.array([np.append(TABLEAU[-1], 0), *np.eye(STAGES)[[0, -1]], np.divide(above, below)])
    return parts.T @ [[0, 3, -2, 0], [1, -2, 1, 0], [0, -1, 1, 0], [0, 1, -2, 1]]


INTERPOLANT = _interpolant()


@inline
def step(work: Work, time: float, h: float) -> None:
    """Fills `new` and `error`. The first stage must hold the slopes now, and the last gets the new ones."""
    weights, size = work.weights, work.size
    weights[0] = 1.0
    _stage(work, time, h, 0)  # Written out, so that the compiler knows the length of each sum.
    _stage(work, time, h, 1)
    _stage(work, time, h, 2)
    _stage(work, time, h, 3)
    _stage(work, time, h, 4)
    _stage(work, time, h, 5)
    for j in range(STAGES):
        weights[j] = h * ERROR[j]
    combine(work.error, weights, pointer(work.now, size), STAGES, size)


@inline
def _stage(work: Work, time: float, h: float, i: int) -> None:
    for j in range(i + 1):
        work.weights[1 + j] = h * TABLEAU[i, j]
    combine(work.new, work.weights, work.now, i + 2, work.size)
    call(work, RATES, time + NODES[i] * h, work.new, pointer(work.now, (i + 2) * work.size))


@inline
def interpolate(work: Work, h: float, share: float) -> None:
    """Fills `between`, at this share of the step just taken."""
    work.weights[0] = 1.0
    for j in range(STAGES):
        a, b, c, d = INTERPOLANT[j, 0], INTERPOLANT[j, 1], INTERPOLANT[j, 2], INTERPOLANT[j, 3]
        work.weights[1 + j] = h * share * (a + share * (b + share * (c + share * d)))
    combine(work.between, work.weights, work.now, 1 + STAGES, work.size)

"""Where one Levenberg-Marquardt fit keeps its numbers, settings, vectors and matrices: in one array."""

from typing import Any

from gradfit.engine.jit import inline, pointer

COST, STATUS, EVALUATIONS, INFLATION, STEPS, DAMPING, GROWTH, EXPECTED, PROJECTED, SIGNAL = range(10)
REPORTED = 5  # The first numbers are the outcome.
TOLERANCE, MOST_EVALUATIONS, FIRST_DAMPING, LINEAR_DAMPING, PROJECT, VECTORS = range(10, 16)
BEST, TRIAL, LOWER, UPPER, LINEAR, SCALE, VARIANCE, ADDED, HELD, STEP, ORIGIN, KEPT, N_VECTORS = range(13)
TRIAL_GRAM, BEST_GRAM, FACTOR, N_MATRICES = range(4)


@inline
def vector(state: Any, which: int, p: int) -> Any:
    return pointer(state, VECTORS + which * p)


@inline
def place_of(which: int, p: int) -> int:
    """That of a matrix."""
    return VECTORS + N_VECTORS * p + which * (p + 1) * (p + 1)


@inline
def matrix(state: Any, which: int, p: int) -> Any:
    return pointer(state, place_of(which, p))


@inline
def size(p: int) -> int:
    return VECTORS + N_VECTORS * p + N_MATRICES * (p + 1) * (p + 1)

"""Many curves with parameters in common. Each curve's own are eliminated, so the cost is linear in curves."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from gradfit.engine.blocks import copy, fill, prepare, row_of, set_values, sum_blocks, workspace
from gradfit.engine.jit import BOOL, INT, inline, kernel, pointer, reads, writes
from gradfit.engine.program import PROGRAM, Program
from gradfit.problem.stack import StackedProblem
from gradfit.solvers.minimise import SMALL_MODEL

LEAST_PIVOT = 1e-14  # Of its diagonal entry. Below it, a parameter only repeats what others do.
_UNDERFLOW = 1e-300
MOST_LEAPS, ARRIVED = 40, 1e-13  # The last step gains less than this share of the cost.


@inline
def _eliminate(matrix: Any, size: int, k: int, diagonal: float) -> bool:
    """Unless the parameter has no effect of its own. `diagonal` is its entry before any elimination."""
    pivots = pointer(matrix, k * size)
    if not pivots[k] > LEAST_PIVOT * diagonal + _UNDERFLOW:
        return False
    reciprocal = 1 / pivots[k]
    for i in range(size):
        if i != k:
            row, share = pointer(matrix, i * size), pivots[i] * reciprocal
            for j in range(size):
                row[j] -= share * pivots[j]
            row[k] = share
    for j in range(size):
        pivots[j] *= reciprocal
    pivots[k] = -reciprocal
    return True


@kernel(types.void(reads(3), writes(2, BOOL), writes(3), writes(2)))
def _sweep(grams: np.ndarray, chosen: np.ndarray, matrices: np.ndarray, total: np.ndarray) -> None:
    """`chosen` loses the parameters that cannot be eliminated."""
    size = grams.shape[1]
    fill(pointer(total, 0), 0.0, size * size)
    for curve in range(len(grams)):
        gram, own = pointer(grams, curve * size * size), pointer(matrices, curve * size * size)
        copy(own, gram, size * size)
        for k in range(size - 1):
            chosen[curve, k] = chosen[curve, k] and _eliminate(own, size, k, gram[k * size + k])
        for i in range(size * size):
            pointer(total, 0)[i] += own[i]


class Swept(NamedTuple):
    """Grams after Gauss-Jordan elimination of some parameters (the sweep of Goodnight, 1979).

    Among the eliminated parameters stands minus the inverse, among the others the Schur complement, and
    between them how far the eliminated fall when another rises by one. Arrays have the curves first.
    """

    matrices: np.ndarray
    total: np.ndarray  # Their sum.
    chosen: np.ndarray
    eliminated: np.ndarray  # The others that were chosen have no effect of their own.

    @classmethod
    def of(cls, grams: np.ndarray, chosen: np.ndarray) -> "Swept":
        """`chosen` is by parameter, or by curve and parameter."""
        count, size, _ = grams.shape
        swept = cls(np.empty(grams.shape), np.empty((size, size)), chosen, np.empty((count, size - 1), bool))
        swept.eliminated[:] = chosen
        _sweep.run(np.ascontiguousarray(grams), swept.eliminated, swept.matrices, swept.total)
        return swept

    def reduced(self, shared: np.ndarray) -> np.ndarray:
        """The gram of the shared parameters, were every curve to follow them with its own."""
        kept = [*shared.tolist(), -1]
        return self.total.take(kept, 0).take(kept, 1)

    def directions(self) -> np.ndarray:
        """For each curve a column for each parameter: it rises by one, and the eliminated ones follow."""
        return np.eye(self.eliminated.shape[1]) - self.matrices[:, :-1, :-1] * self.eliminated[..., None]


@kernel(
    BOOL(
        *(PROGRAM, reads(2), reads(1), reads(1), reads(1, INT), reads(2), reads(1, BOOL)),
        *(writes(2), writes(3), writes(1), writes(2, types.int32)),
    )
)
def _leap(
    program: Program,
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    bounds: np.ndarray,
    is_own: np.ndarray,
    values: np.ndarray,
    swept: np.ndarray,
    scratch: np.ndarray,
    listed: np.ndarray,
) -> bool:
    """The tables are those of `solve_rows`. `swept` has room for each curve's gram, and for their sum."""
    p, n, before = program.n_free, x.shape[1], math.inf
    size, diagonal, memory = p + 1, pointer(scratch, 0), prepare(program, scratch, p)
    total = pointer(swept, len(values) * size * size)
    for _ in range(MOST_LEAPS):
        cost, is_sound = 0.0, True
        fill(total, 0.0, size * size)
        for row in range(len(values)):
            own, count = pointer(swept, row * size * size), min(n, row_of(counts, row, 1)[0])
            data = (
                row_of(x, row, program.n_variables * n),
                n,
                row_of(y, row, n),
                row_of(weights, row, n),
                count,
            )
            set_values(program, memory, pointer(values, row * program.n_values))
            sum_blocks(program, memory, pointer(listed, 0), data, False, own)
            cost += own[p * size + p]
            for k in range(p):
                diagonal[k] = own[k * size + k]
            for k in range(p):
                is_sound &= not is_own[k] or _eliminate(own, size, k, diagonal[k])
            for i in range(size * size):
                total[i] += own[i]
        for k in range(p):
            is_sound &= is_own[k] or _eliminate(total, size, k, 0.0)
        if not (is_sound and cost < before * (1 + ARRIVED)):
            return False
        for row in range(len(values)):
            for i in range(p):
                pulls = pointer(swept, (row * size + i) * size)
                step = pulls[p] if is_own[i] else total[i * size + p]
                for k in range(p):
                    step -= pulls[k] * total[k * size + p] if is_own[i] and not is_own[k] else 0.0
                values[row, i] += step
                is_sound &= bounds[0, i] < values[row, i] < bounds[1, i]
        if not is_sound or cost - total[p * size + p] < ARRIVED * cost:
            return is_sound
        before = cost
    return False


def leap(problem: StackedProblem, theta: np.ndarray) -> np.ndarray | None:
    """The joint minimum, if plain Gauss-Newton steps on all the parameters at once go straight to it.

    That takes one evaluation of each curve a step, and no Python. None where a step would need damping.
    """
    (x, *tables), (count, p) = problem.tables, theta.shape
    if not (problem.is_compiled and p <= SMALL_MODEL):
        return None
    values, is_own = (
        problem.values(theta).copy(),
        np.array([n not in problem.shared for n in problem.curve.free]),
    )
    data = x.reshape(-1, x.shape[2]), *map(np.ravel, tables), problem.bounds, is_own
    room = np.empty((count + 1, p + 1, p + 1)), *workspace(problem.program, p)
    return values[:, :p].copy() if _leap.run(problem.program, *data, values, *room) else None

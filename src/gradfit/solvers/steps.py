"""The linear algebra of a step: damped normal equations within bounds.

A `gram` is [J r]ᵀ[J r] for p parameters, a square of p + 1 rows with the cost in its last entry.
Like the solver, all of it serves plain numbers and lanes of them.
"""

import math
from typing import Any

import numpy as np
from numba import types

from gradfit.engine.blocks import fill
from gradfit.engine.jit import inline, inline_sum, kernel, pointer, reads, writes
from gradfit.engine.lane_type import first_lane, some, where

LEAST_DAMPING = 4e-16  # Relative to the diagonal: just enough to factor a singular matrix.
SMALL = 8  # Up to this many parameters, looking for zeros costs more than it saves.


@inline
def _first(row: Any, p: int) -> int:
    return int(first_lane(row[p])) if p > SMALL else 0


@inline_sum
def dot(a: Any, b: Any, begin: int, end: int) -> float:
    total = 0.0
    for k in range(begin, end):
        total += a[k] * b[k]
    return total


@inline
def factorise(gram: Any, p: int, added: Any, held: Any, factor: Any) -> None:
    """L·D·Lᵀ of JᵀJ + diag(added), less the held parameters.

    `factor` gets L below its diagonal, 1/D on it, L·D in its last row and, in its last column, where each
    row's leading zeros end. Skipping them makes a long row of separate peaks cost only its length.
    """
    size = p + 1
    scaled = pointer(factor, p * size)
    for i in range(p):
        source, row = pointer(gram, i * size), pointer(factor, i * size)
        first = 0
        while p > SMALL and first < i and not some(source[first] != 0):
            row[first] = 0.0
            first += 1
        row[p] = first
        pivot = source[i] + added[i]
        for j in range(first, i):
            above = pointer(factor, j * size)
            entry = source[j] - dot(scaled, above, max(first, _first(above, p)), j)
            scaled[j] = entry
            row[j] = where(held[i] != 0, 0.0, entry * above[j])
            pivot -= entry * row[j]
        row[i] = where(held[i] != 0, 0.0, 1 / max(pivot, LEAST_DAMPING * source[i]))


@inline
def _substitute(factor: Any, p: int, vector: Any) -> None:
    size = p + 1
    for i in range(p):
        row, entry = pointer(factor, i * size), vector[i]
        for k in range(_first(row, p), i):
            entry -= row[k] * vector[k]
        vector[i] = entry
    for i in range(p):
        vector[i] *= factor[i * size + i]
    for i in range(p - 1, 0, -1):
        row, entry = pointer(factor, i * size), vector[i]
        for k in range(_first(row, p), i):
            vector[k] -= row[k] * entry


@inline
def bounded_step(
    gram: Any,
    p: int,
    origin: Any,
    lower: Any,
    upper: Any,
    added: Any,
    held: Any,
    factor: Any,
    step: Any,
    target: Any,
) -> float:
    """Put the next point in `target` and return the decrease in cost that the linear model expects there.

    `held` comes in marking the parameters that must stay. One that the step would carry across a bound
    is held on it, and the others are solved again.
    """
    size = p + 1
    descent = pointer(gram, p * size)
    for i in range(p):
        rises = descent[i] > 0
        pressed = (rises & (origin[i] >= upper[i])) | (~rises & (origin[i] <= lower[i]))
        held[i] = where(pressed | ~(gram[i * size + i] > 0), 1.0, held[i])
        target[i] = origin[i]
    crossed, moved = True, False
    while some(crossed):
        for i in range(p):
            step[i] = descent[i]
            for j in range(p if some(moved) else 0):
                step[i] -= where(moved & (held[j] != 0), gram[i * size + j] * (target[j] - origin[j]), 0.0)
        factorise(gram, p, added, held, factor)
        _substitute(factor, p, step)
        crossed = False
        for i in range(p):
            free, wanted = held[i] == 0, origin[i] + step[i]
            below, above = free & (wanted < lower[i]), free & (wanted > upper[i])
            target[i] = where(below, lower[i], where(above, upper[i], where(free, wanted, target[i])))
            held[i] = where(below | above, 1.0, held[i])
            crossed |= below | above
        moved |= crossed
    decrease = 0.0
    for i in range(p):
        own = where(held[i] != 0, 0.0, step[i] * (descent[i] + added[i] * step[i]))
        if some(moved):
            jtr = 2 * descent[i]
            for j in range(p):
                jtr -= gram[i * size + j] * (target[j] - origin[j])
            own = where(moved, jtr * (target[i] - origin[i]), own)
        decrease += own
    return decrease


@inline
def invert_factor(gram: Any, p: int, factor: Any, columns: Any, stride: int, variances: Any) -> float:
    """The columns of L⁻¹, `stride` apart, and the diagonal of (JᵀJ)⁻¹. Returns the largest variance
    inflation, 1 at best."""
    size, inflation = p + 1, 1.0
    for j in range(p):
        column, variance = pointer(columns, j * stride), factor[j * size + j]
        column[j] = 1.0
        for i in range(j + 1, p):
            row = pointer(factor, i * size)
            entry = -dot(row, column, max(j, _first(row, p)), i)
            column[i] = entry
            variance += entry * entry * row[i]
        variances[j] = variance
        own = variance * gram[j * size + j]
        inflation = max(inflation, where((gram[j * size + j] > 0) & (own == own), own, math.inf))
    return inflation


@kernel(types.void(reads(3), writes(3), writes(1), writes(1)))
def _invert_rows(grams: np.ndarray, roots: np.ndarray, inflations: np.ndarray, scratch: np.ndarray) -> None:
    p = roots.shape[1]
    zeros, factor = pointer(scratch, 0), pointer(scratch, p)
    for row in range(len(grams)):
        gram, root = pointer(grams, row * (p + 1) * (p + 1)), pointer(roots, row * p * p)
        fill(zeros, 0.0, p)
        factorise(gram, p, zeros, zeros, factor)
        inflations[row] = invert_factor(gram, p, factor, root, p, zeros)
        for i in range(p):
            size = np.sqrt(factor[i * (p + 2)])
            for j in range(i + 1):
                root[j * p + i] *= size


def inverse_roots(grams: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each (JᵀJ)⁻¹ as `root @ root.T`, and its largest variance inflation."""
    count, p = len(grams), grams.shape[1] - 1
    roots, inflations = np.zeros((count, p, p)), np.empty(count)
    _invert_rows.run(np.ascontiguousarray(grams), roots, inflations, np.zeros(p + (p + 1) ** 2))
    return roots, inflations


def inverse_root(gram: np.ndarray) -> tuple[np.ndarray, float]:
    """`inverse_roots`, for one Gram matrix."""
    p = len(gram) - 1
    root, inflation = np.zeros((p, p)), np.empty(1)
    _invert_rows.run(gram[None], root[None], inflation, np.zeros(p + gram.size))
    return root, inflation.item()

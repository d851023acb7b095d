"""One step of Radau IIA collocation with five stages, of order 9, for stiff equations.

The stages are the states' changes at the nodes. Newton's method solves for them in the eigenvectors of the
method's matrix (Hairer and Wanner, Solving Ordinary Differential Equations II, IV.8), and the sensitivities
share the states' matrices.
"""

import math
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from gradfit.engine.blocks import copy, fill
from gradfit.engine.jit import inline, pointer
from gradfit.engine.ode.work import JACOBIAN, RATES, SIMD, Work, call, combine, excess

STAGES, ERROR_ORDER = 5, 6  # The error is that of the polynomial between the nodes.
MOST_ITERATIONS = 12
CONVERGED = 0.05**2  # What Newton's method may leave, in the terms of `excess`.
CHECKED = 0.43  # The share of the step at which the error is measured: in the widest gap between nodes.


def _method() -> tuple[np.ndarray, ...]:
    nodes = (np.sort(legendre.legroots([0] * (STAGES - 1) + [-1, 1]).real) + 1) / 2
    powers = np.arange(1, STAGES + 1)
    polynomials = np.linalg.inv(nodes[:, None] ** powers)  # A column for each stage.
    slopes = powers * np.append(nodes, CHECKED)[:, None] ** (powers - 1) @ polynomials
    values, vectors = np.linalg.eig(slopes[:-1])
    real, first, second = np.argsort(values.imag)[[2, 3, 4]]
    pairs = (part for k in (first, second) for part in (vectors[:, k].real, vectors[:, k].imag))
    basis = np.column_stack([*pairs, vectors[:, real].real])
    inverse = np.linalg.inv(basis)
    to_basis = inverse @ slopes[:-1]
    found = nodes, polynomials.T, slopes[-1], basis, inverse, to_basis, to_basis @ basis
    return tuple(np.ascontiguousarray(table) for table in found)


# BLOCKS is the matrix from stages to slopes, in the BASIS where it is two blocks of 2 by 2 and one number.
NODES, INTERPOLANT, CHECKED_SLOPE, BASIS, TO_BASIS, SLOPES_TO_BASIS, BLOCKS = _method()


@inline
def _weight(j: int, share: float) -> float:
    weight = 0.0
    for power in range(STAGES):
        weight = (weight + INTERPOLANT[j, STAGES - 1 - power]) * share
    return weight


@inline
def interpolate(work: Work, share: float) -> None:
    """Fills `between`, at this share of the step just taken."""
    work.weights[0] = 1.0
    for j in range(STAGES):
        work.weights[1 + j] = _weight(j, share)
    combine(work.between, work.weights, work.now, 1 + STAGES, work.size)


@inline
def predict(work: Work, begin: float, length: float) -> None:
    """First guesses of the stages from the last polynomial, for a step given in shares of the last one."""
    stages, size = pointer(work.now, work.size), work.size
    for i in range(STAGES):
        for j in range(STAGES):
            work.weights[j] = _weight(j, begin + length * NODES[i]) - _weight(j, begin)
        combine(pointer(work.spare, i * size), work.weights, stages, STAGES, size)
    copy(stages, work.spare, STAGES * size)


@inline
def forget(work: Work) -> None:
    fill(pointer(work.now, work.size), 0.0, STAGES * work.size)


@inline
def _block(work: Work, first: int) -> Any:
    """Where the block that begins at this stage keeps its matrix, the matrix's order and its rows' length."""
    order = min(2, STAGES - first) * work.n
    return pointer(work.matrices, 2 * first * (work.n + SIMD) ** 2), order, -(-order // SIMD) * SIMD


@inline
def _invert(matrix: Any, order: int, length: int, swaps: Any) -> None:
    """In place, by Gauss and Jordan's elimination. Products with an inverse use all the SIMD lanes."""
    for k in range(order):
        pivot = k
        for i in range(k + 1, order):
            pivot = i if abs(matrix[i * length + k]) > abs(matrix[pivot * length + k]) else pivot
        row, other = pointer(matrix, k * length), pointer(matrix, pivot * length)
        swaps[k] = float(pivot)
        scale = 1 / other[k]
        other[k] = 1.0
        for j in range(length):
            other[j], row[j] = row[j], other[j] * scale
        for i in range(order):
            other = pointer(matrix, i * length)
            factor = other[k]
            if i != k and factor != 0:
                other[k] = 0.0
                for j in range(length):
                    other[j] -= factor * row[j]
    for k in range(order - 1, -1, -1):
        for i in range(order):
            row = pointer(matrix, i * length)
            row[k], row[int(swaps[k])] = row[int(swaps[k])], row[k]


@inline
def _prepare(work: Work, time: float, h: float) -> None:
    """Invert Newton's matrices, with the Jacobian in the middle of the step."""
    n = work.n
    interpolate(work, 0.5)
    call(work, JACOBIAN, time + 0.5 * h, work.between, work.jacobian)
    for first in range(0, STAGES, 2):
        matrix, order, length = _block(work, first)
        fill(matrix, 0.0, order * length)
        for a in range(order // n):
            for i in range(n):
                row = pointer(matrix, (a * n + i) * length)
                for j in range(n):
                    row[a * n + j] = -work.jacobian[i * n + j]
                for b in range(order // n):
                    row[b * n + i] += BLOCKS[first + a, first + b] / h
        _invert(matrix, order, length, work.spare)


@inline
def _solve(work: Work, first: int, right: Any, result: Any) -> None:
    matrix, order, length = _block(work, first)
    for i in range(order):
        combine(pointer(result, i * work.width), pointer(matrix, i * length), right, order, work.width)


@inline
def _iterate(work: Work, time: float, h: float) -> None:
    """One step of Newton's method. It leaves the stages' corrections in `spare`."""
    size, weights, spare = work.size, work.weights, work.spare
    stages, solved = pointer(work.now, size), pointer(spare, STAGES * size)
    for i in range(STAGES):
        for k in range(size):
            work.between[k] = work.now[k] + stages[i * size + k]
        call(work, RATES, time + NODES[i] * h, work.between, pointer(stages, (STAGES + i) * size))
    for i in range(STAGES):
        for j in range(STAGES):
            weights[j], weights[STAGES + j] = SLOPES_TO_BASIS[i, j] * (-1 / h), TO_BASIS[i, j]
        combine(pointer(spare, i * size), weights, stages, 2 * STAGES, size)
    for first in range(0, STAGES, 2):
        _solve(work, first, pointer(spare, first * size), pointer(solved, first * size))
    for i in range(STAGES):
        combine(pointer(spare, i * size), pointer(BASIS, i * STAGES), solved, STAGES, size)
    for k in range(STAGES * size):
        stages[k] += spare[k]
    for k in range(size):
        work.new[k] = work.now[k] + stages[(STAGES - 1) * size + k]


@inline
def step(work: Work, time: float, h: float, is_brief: bool) -> bool:
    """Fills `new` and `error`, from guesses of the stages. Returns whether Newton's method converged."""
    size, last = work.size, math.inf
    _prepare(work, time, h)
    for iteration in range(MOST_ITERATIONS):
        _iterate(work, time, h)
        moved = 0.0
        for i in range(STAGES // 2, STAGES, 2):
            moved += excess(work, pointer(work.spare, i * size), is_brief)
        if moved * (min(1.0, 2 * moved / last) if iteration else 1.0) < CONVERGED:
            break
        # The sensitivities are one iteration behind the states, so at first the corrections may grow.
        if iteration + 1 == MOST_ITERATIONS or not (moved < last or iteration < 3):
            return False
        last = moved
    # By how much the polynomial misses the equations between its nodes, and the error that follows from that.
    # At the start of the step, where it is usually measured, it would hide that of a fast state.
    interpolate(work, CHECKED)
    call(work, RATES, time + CHECKED * h, work.between, pointer(work.now, (1 + STAGES) * size))
    for j in range(STAGES):
        work.weights[j] = -CHECKED_SLOPE[j] / h
    work.weights[STAGES] = 1.0
    combine(work.spare, work.weights, pointer(work.now, size), STAGES + 1, size)
    _solve(work, STAGES - 1, work.spare, work.error)
    return True

"""Running a program over data, block by block, so that the Jacobian is never stored."""

from typing import Any

import numpy as np
from numba import types

from gradfit.engine.interpreter import BLOCK, REGISTER, execute, set_uniform
from gradfit.engine.jit import INT, inline, inline_sum, kernel, pointer, reads, writes
from gradfit.engine.lanes import LANES
from gradfit.engine.program import (
    ABSENT,
    BEGIN,
    END,
    END_COLUMN,
    FIRST_COLUMN,
    HIGH,
    LOW,
    PIECE,
    PROGRAM,
    Program,
)
from gradfit.engine.reductions import COLUMN, add_products, extent

_ALIGNMENT = LANES  # Two cache lines.
VARIABLES = 3 * REGISTER  # Counted from `Program.inputs`: after y, the weights and the model.


def workspace(program: Program, extra: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The interpreter's memory after `extra` numbers for the caller, and room to list the active columns."""
    return np.empty(extra + program.size + _ALIGNMENT), np.empty(program.columns.shape, np.int32)


@inline
def aligned(scratch: np.ndarray, skipped: int) -> Any:
    return pointer(scratch, skipped + (-(np.int64(scratch.ctypes.data) // 8 + skipped) & (_ALIGNMENT - 1)))


@inline
def prepare(program: Program, scratch: np.ndarray, extra: int) -> Any:
    """The interpreter's memory, aligned and with the constants in place."""
    memory = aligned(scratch, extra)
    copy(pointer(memory, LANES * program.n_values), pointer(program.preset, 0), program.preset.size)
    return memory


@inline
def copy(target: Any, source: Any, count: int) -> None:
    for i in range(count):
        target[i] = source[i]


@inline
def fill(target: Any, value: float, count: int) -> None:
    for i in range(count):
        target[i] = value


@inline
def row_of(table: np.ndarray, row: int, length: int) -> Any:
    """A table with a single row serves every fit."""
    return pointer(table, row * length if table.size > length else 0)


@inline
def set_values(program: Program, memory: Any, values: Any) -> None:
    for k in range(program.n_values):
        set_uniform(pointer(memory, LANES * k), values[k])
    execute(pointer(program.code, 0), 0, program.uniform_end, memory, LANES)


@inline
def _load(register: Any, source: Any, count: int) -> None:
    copy(register, source, count)
    # The lanes past the last point repeat it, so that they compute nothing strange.
    fill(pointer(register, count), source[count - 1], -count & (LANES - 1))


@inline
def load_block(program: Program, memory: Any, data: Any, first: int, count: int) -> None:
    """Bring points into the input registers.

    `data` is x, the distance between its rows (one for each variable), y, the weights and their length.
    """
    x, stride, y, weights, _ = data
    inputs = pointer(memory, program.inputs)
    for k in range(program.n_variables + 2):
        source = y if k == 0 else weights if k == 1 else pointer(x, (k - 2) * stride)
        if k != 1 or program.weighted:
            _load(pointer(inputs, (k + (k > 1)) * REGISTER), pointer(source, first), count)


@inline
def run_block(program: Program, memory: Any, active: Any, count: int, skips: bool = True) -> int:
    """Compute the model, the residual and the weighted Jacobian of the loaded points.

    Lists in `active` the columns that are not zero here, the residual last, and returns how many. Unless it
    `skips` them, the pieces outside their supports are computed too.
    """
    code, columns = pointer(program.code, 0), pointer(program.columns, 0)
    x = pointer(memory, program.inputs + VARIABLES)
    left = right = x[0]
    if skips and len(program.pieces) > 1:
        left, right = extent(x, count)
    filled = 0
    for k in range(len(program.pieces)):
        piece = pointer(program.pieces, PIECE * k)
        if skips and k > 0 and (right < memory[piece[LOW]] or left > memory[piece[HIGH]]):
            continue
        execute(code, piece[BEGIN], piece[END], memory, count)
        for i in range(COLUMN * piece[FIRST_COLUMN], COLUMN * piece[END_COLUMN]):
            active[filled] = columns[i]
            filled += 1
    execute(code, program.loss_begin, len(program.code), memory, count)
    if program.weight != ABSENT:
        weight = pointer(memory, program.weight)
        for k in range(0, filled, COLUMN):
            column = pointer(memory, active[k])
            for i in range(count):
                column[i] *= weight[i]
    for i in range(COLUMN):
        active[filled + i] = columns[program.columns.size - COLUMN + i]
    return filled // COLUMN + 1


@inline_sum
def block_cost(program: Program, memory: Any, count: int) -> float:
    """The cost of the block just run, for a loss that is not the sum of squared residuals."""
    total = 0.0
    for i in range(count):
        total += memory[program.cost + i]
    return total


@inline
def sum_blocks(program: Program, memory: Any, active: Any, data: Any, loaded: bool, gram: Any) -> None:
    """The Gram matrix of [J r] over all points, with the cost in its last entry."""
    size, n = program.n_free + 1, data[4]
    fill(gram, 0.0, size * size)
    cost = 0.0
    for first in range(0, n, BLOCK):
        count = min(BLOCK, n - first)
        if not loaded:
            load_block(program, memory, data, first, count)
        n_active = run_block(program, memory, active, count)
        padding = -count & (LANES - 1)
        for k in range(n_active if padding else 0):
            fill(pointer(memory, active[COLUMN * k] + count), 0.0, padding)
        add_products(memory, active, n_active, count + padding, gram, size)
        if program.cost != ABSENT:
            cost += block_cost(program, memory, count)
    complete(program, gram, cost)


@inline
def complete(program: Program, gram: Any, cost: Any) -> None:
    """The Gram matrix, from the sums of products and the cost."""
    size = program.n_free + 1
    for i in range(size):
        for j in range(i + 1):
            gram[i * size + j] = gram[j * size + i] = gram[i * size + j] + gram[j * size + i]
    if program.cost != ABSENT:
        gram[size * size - 1] = cost


_CHUNK_ARGUMENTS = (
    PROGRAM,
    reads(1),
    reads(2),
    reads(1),
    reads(1),
    INT,
    INT,
    writes(2),
    writes(1),
    writes(2, types.int32),
)


@kernel(types.void(*_CHUNK_ARGUMENTS))
def tabulate_chunk(
    program: Program,
    values: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    begin: int,
    end: int,
    table: np.ndarray,
    scratch: np.ndarray,
    listed: np.ndarray,
) -> None:
    """Add each column of [J r] to its row of the table."""
    memory, active = prepare(program, scratch, 0), pointer(listed, 0)
    set_values(program, memory, pointer(values, 0))
    data = pointer(x, 0), x.shape[1], pointer(y, 0), pointer(weights, 0), end
    for first in range(begin, end, BLOCK):
        count = min(BLOCK, end - first)
        load_block(program, memory, data, first, count)
        for k in range(run_block(program, memory, active, count)):
            column, scale = pointer(memory, active[COLUMN * k]), memory[active[COLUMN * k + 1]]
            row = pointer(table, active[COLUMN * k + 2] * table.shape[1] + first)
            for i in range(count):
                row[i] += scale * column[i]


@kernel(types.void(*_CHUNK_ARGUMENTS))
def sum_chunk(
    program: Program,
    values: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    begin: int,
    end: int,
    gram: np.ndarray,
    scratch: np.ndarray,
    listed: np.ndarray,
) -> None:
    memory = prepare(program, scratch, 0)
    set_values(program, memory, pointer(values, 0))
    data = pointer(x, begin), x.shape[1], pointer(y, begin), pointer(weights, begin), end - begin
    sum_blocks(program, memory, pointer(listed, 0), data, False, pointer(gram, 0))

"""One plain step for each point of a block, for a model that is linear in its parameters.

The Jacobian stays what it was at the block's start, and each residual changes by its row times the way
moved so far. A step moves a parameter by its size times its derivative times the residual. The latest steps'
effects are added last, so that a residual waits for the one before it as briefly as it can.
"""

from typing import Any

from gradfit.engine.blocks import fill
from gradfit.engine.interpreter import REGISTER
from gradfit.engine.jit import inline, inline_sum, pointer
from gradfit.engine.reductions import COLUMN

GROUP = 4  # Parameters to a vector instruction.
STRETCH = 32  # Points whose Jacobian is tabulated at a time, so that the table stays in the cache.


@inline
def _tabulate(
    memory: Any, active: Any, n_columns: int, first: int, count: int, table: Any, across: int, down: int
) -> None:
    """Add the Jacobian to a table whose parameters lie `across` apart, and whose points lie `down` apart."""
    for j in range(0, COLUMN * n_columns, COLUMN):
        column, scale = pointer(memory, active[j] + first), memory[active[j + 1]]
        jacobian = pointer(table, active[j + 2] * across)
        for i in range(count):
            jacobian[i * down] += scale * column[i]


@inline
def _centre(table: Any, p: int, count: int, mean: Any, level: int, across: int, down: int) -> None:
    for k in range(p if level >= 0 else 0):
        jacobian, levels, share = pointer(table, k * across), pointer(table, level * across), mean[k]
        for i in range(count if share else 0):
            jacobian[i * down] -= share * levels[i * down]


@inline
def _through_two(table: Any, residuals: Any, count: int, sizes: Any, moved: Any) -> None:
    """For up to two parameters, all in the processor's registers."""
    first = second = last = before = last_u = last_v = before_u = before_v = 0.0
    first_size, second_size = sizes[0], sizes[1]
    for i in range(count):
        u, v = table[i], table[REGISTER + i]
        residual = residuals[i] - u * first - v * second - before * (u * before_u + v * before_v)
        first, second = first + before * before_u, second + before * before_v
        before, last = last, residual - last * (u * last_u + v * last_v)
        before_u, before_v, last_u, last_v = last_u, last_v, first_size * u, second_size * v
    moved[0] = first + before * before_u + last * last_u
    moved[1] = second + before * before_v + last * last_v


@inline_sum
def _overtake(jacobian: Any, width: int, sizes: Any, residual: float, moved: Any) -> tuple[float, float]:
    """Take the step of the point whose row of the Jacobian lies just before this one. Returns this row's
    products with the way moved until then, and with that step for a residual of 1."""
    before, earlier, latest = pointer(jacobian, -width), 0.0, 0.0
    for k in range(width):
        step = before[k] * sizes[k]
        earlier, latest = earlier + jacobian[k] * moved[k], latest + jacobian[k] * step
        moved[k] += step * residual
    return earlier, latest


@inline
def step_through(
    memory: Any, active: Any, n_columns: int, count: int, table: Any, p: int, scaling: Any, moved: Any
) -> None:
    """`scaling` is the steps' sizes, and the means and the level by which the Jacobian is centred.

    `moved` comes in as zeros. It and the sizes go on with zeros to a whole number of groups.
    """
    residuals, (sizes, mean, level) = pointer(memory, active[COLUMN * n_columns]), scaling
    if p <= 2:
        fill(table, 0.0, 2 * REGISTER)
        _tabulate(memory, active, n_columns, 0, count, table, REGISTER, 1)
        _centre(table, p, count, mean, level, REGISTER, 1)
        _through_two(table, residuals, count, sizes, moved)
        return
    width = p + -p % GROUP
    jacobian = pointer(table, width)  # A row of zeros lies before the points, and one after.
    for first in range(0, count, STRETCH):
        length, residual = min(STRETCH, count - first), 0.0
        fill(table, 0.0, (length + 2) * width)
        _tabulate(memory, active, n_columns, first, length, jacobian, 1, width)
        _centre(jacobian, p, length, mean, level, 1, width)
        for i in range(length + 1):
            earlier, latest = _overtake(pointer(jacobian, i * width), width, sizes, residual, moved)
            residual = residuals[first + i] - earlier - residual * latest

"""The engine as Python calls it. `x` has one row for each variable."""

import operator
from functools import reduce

import numpy as np

from gradfit.engine.blocks import sum_chunk, tabulate_chunk, workspace
from gradfit.engine.program import Program
from gradfit.threads import in_order, spans

CHUNK = 1 << 16  # Points to a thread at a time. It is fixed, so that sums do not depend on the machine.


def gram_matrix(
    program: Program, values: np.ndarray, x: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """[J r]ᵀ[J r], with the cost in the last entry."""
    run, size = sum_chunk.run, program.n_free + 1

    def partial(span: tuple[int, int]) -> np.ndarray:
        gram = np.empty((size, size))
        run(program, values, x, y, weights, *span, gram, *workspace(program))
        return gram

    if y.size <= CHUNK:
        return partial((0, y.size))
    with np.errstate(all="ignore"):
        return reduce(operator.iadd, in_order(partial, spans(y.size, CHUNK)))


def tabulate(
    program: Program,
    values: np.ndarray,
    x: np.ndarray,
    y: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """A row for each column of J, then one for the residual or, for a program with no loss, the model."""
    run, table = tabulate_chunk.run, np.zeros((program.n_free + 1, x.shape[1]))
    y = x[0] if y is None else y
    data = x, y, y if weights is None else weights
    if y.size <= CHUNK:
        run(program, values, *data, 0, y.size, table, *workspace(program))
    else:
        list(
            in_order(
                lambda span: run(program, values, *data, *span, table, *workspace(program)),
                spans(y.size, CHUNK),
            )
        )
    return table

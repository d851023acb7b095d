"""A program at the points of many curves, each with its own values. A table with one row serves them all."""

import numpy as np
from numba import types

from gradfit.engine.blocks import load_block, prepare, row_of, run_block, set_values, workspace
from gradfit.engine.interpreter import BLOCK
from gradfit.engine.jit import INT, kernel, pointer, reads, writes
from gradfit.engine.program import PROGRAM, Program


def predict_rows(program: Program, values: np.ndarray, x: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For a program with no derivatives and no loss. It is 0 beyond each curve's count of points."""
    modelled = np.zeros((len(values), x.shape[2]))
    _predict.run(program, x, counts, values, modelled, *workspace(program))
    return modelled


@kernel(types.void(PROGRAM, reads(3), reads(1, INT), reads(2), writes(2), writes(1), writes(2, types.int32)))
def _predict(
    program: Program,
    x: np.ndarray,
    counts: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
    scratch: np.ndarray,
    listed: np.ndarray,
) -> None:
    memory, active, n = prepare(program, scratch, 0), pointer(listed, 0), x.shape[2]
    for row in range(len(out)):
        own, end = row_of(x, row, x.shape[1] * n), row_of(counts, row, 1)[0]
        set_values(program, memory, pointer(values, row * values.shape[1]))
        for first in range(0, end, BLOCK):
            count = min(BLOCK, end - first)
            load_block(program, memory, (own, n, own, own, end), first, count)
            run_block(program, memory, active, count)
            source, target = pointer(memory, active[0]), pointer(out, row * n + first)
            for i in range(count):
                target[i] = source[i]

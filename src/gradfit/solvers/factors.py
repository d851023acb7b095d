"""(JᵀJ)⁻¹ in factors, for a stack of Gram matrices."""

import numpy as np
from numba import types

from gradfit.engine.blocks import fill
from gradfit.engine.jit import kernel, pointer, reads, writes
from gradfit.solvers.steps import factorise, invert_factor


@kernel(types.void(reads(3), writes(3), writes(1), writes(1)))
def _invert_rows(grams: np.ndarray, roots: np.ndarray, inflations: np.ndarray, scratch: np.ndarray) -> None:
    p = roots.shape[1]
    zeros, factor = pointer(scratch, 0), pointer(scratch, p)
    for row in range(len(grams)):
        gram, root = pointer(grams, row * (p + 1) ** 2), pointer(roots, row * p * p)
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

"""Sums over points."""

import numpy as np


def dot(a: np.ndarray, b: np.ndarray) -> float:
    """`a @ b`. BLAS would start threads for a long vector, which cost more than they save on busy cores."""
    return float(a.dot(b) if a.size < 8192 else np.einsum("i,i", a, b))

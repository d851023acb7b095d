"""Starts from curves that are already fitted: each curve takes those of the ones that look most like it."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from gradfit.batch.kernels import orthonormalise, outlines
from gradfit.models.graph import summands
from gradfit.problem.curve import Layout
from gradfit.problem.stack import StackedProblem
from gradfit.solvers.stack import StackedSolution

MOST_BINS, MOST_TEMPLATES = 128, 512  # Comparing a curve with them all then costs less than fitting it.
AT_ONCE = 32  # Curves in one product with the templates.
UNTHREADED = 1 << 18  # The multiplications that OpenBLAS does on one thread.
MOST_BACKGROUND_TERMS = 4  # More would take the features out of an outline too.


@lru_cache(maxsize=64)
def _background_terms(layout: Layout) -> int:
    """A level, a slope too where a term has only linear parameters, or the model's whole polynomial."""
    linear = {name for name, is_linear in zip(layout.free, layout.linear, strict=True) if is_linear}
    terms = (term for piece in layout.pieces for _, term in summands(piece.node))
    sloped = any(term.varies and term.parameters and term.parameters <= linear for term in terms)
    return max(1 + sloped, len(layout.coefficients))


def _shapes(problem: StackedProblem) -> np.ndarray:
    """Each curve's outline at unit length, less what the model's polynomial background could draw."""
    points, y = problem.points, problem.points.y
    if problem.loss.is_robust and y.shape[1] > 2:  # A running median of three, against spikes.
        low, high = np.fmin(y[:, :-2], y[:, 2:]), np.fmax(y[:, :-2], y[:, 2:])
        y = np.column_stack([y[:, 0], y[:, 1:-1].clip(low, high), y[:, -1]])
    shapes = np.empty((len(points), min(y.shape[1], MOST_BINS)))
    if shapes.shape == y.shape and points.counts.min() == y.shape[1]:
        shapes[:] = y  # Each point is a bin.
    else:
        outlines.run(y, points.places, points.counts, shapes)
    terms = min(_background_terms(problem.curve.layout), MOST_BACKGROUND_TERMS, shapes.shape[1])
    background = np.vander(np.linspace(-1, 1, shapes.shape[1]), terms, increasing=True)
    found = np.empty(shapes.shape, np.float32)
    orthonormalise.run(shapes, np.linalg.qr(background)[0].T.copy(), found)
    return found


def _product(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """In blocks of one size. One large product would wake the threads of the BLAS library."""
    size, n = min(AT_ONCE, UNTHREADED // matrix.size), rows.shape[1]
    whole = np.vstack([rows, np.zeros((-len(rows) % size, n), rows.dtype)]).reshape(-1, size, n)
    return (whole @ matrix).reshape(-1, matrix.shape[1])[: len(rows)]


@dataclass(eq=False)
class Templates:
    shapes: np.ndarray
    ends: np.ndarray
    theta: np.ndarray

    @classmethod
    def of(cls, solved: StackedSolution) -> "Templates":
        ends = np.broadcast_to(solved.problem.points.ends, (len(solved), 2))
        return cls(_shapes(solved.problem), ends, solved.theta.copy())

    def __len__(self) -> int:
        return len(self.theta)

    def __add__(self, other: "Templates") -> "Templates":
        """When there are too many, the first half stay and the others make way for newer ones."""
        kept = np.arange(len(self) + len(other))
        if kept.size > MOST_TEMPLATES:
            kept = np.append(kept[: MOST_TEMPLATES // 2], kept[-MOST_TEMPLATES // 2 :])
        parts = zip(vars(self).values(), vars(other).values(), strict=True)
        return Templates(*(np.concatenate(pair)[kept] for pair in parts))

    def starts(self, problem: StackedProblem, count: int) -> list[np.ndarray]:
        """Up to `count` tables of starts, from the nearest template on."""
        points, shapes = problem.points, _shapes(problem)
        likeness = _product(shapes, np.ascontiguousarray(self.shapes.T))
        if len(points.ends) > 1 or np.ptp(self.ends, axis=0).any():
            apart = sum(np.abs(points.ends[:, end, None] - self.ends[:, end]) for end in (0, 1))
            likeness = likeness - np.nan_to_num(apart / np.ptp(points.ends, axis=1, keepdims=True))
        tables = []
        for _ in range(min(count, len(self))):
            nearest = likeness.argmax(axis=1)
            likeness[np.arange(len(points)), nearest] = -np.inf
            tables.append(self.theta[nearest])
        return tables

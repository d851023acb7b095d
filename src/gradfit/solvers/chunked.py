"""One curve that is too large for memory. Each chunk gives its own normal equations, and they add up."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from gradfit.data.chunks import Chunks
from gradfit.data.points import Points
from gradfit.problem.problem import Problem
from gradfit.solvers.orthogonal import ROWS_AT_A_TIME, triangle


@dataclass(eq=False, kw_only=True)
class ChunkedProblem(Problem):
    """Its `points` are a sample, which gives the scale of a robust loss. Its sums are over all chunks."""

    chunks: Chunks
    in_memory: ClassVar[bool] = False

    @classmethod
    def like(cls, problem: Problem, chunks: Chunks) -> "ChunkedProblem":
        # So few that `triangle` takes the table in one piece.
        sample = problem.points.take(slice(None, None, -(-len(problem.points) // ROWS_AT_A_TIME)))
        return cls(
            problem.curve, sample, problem.bounds, problem.loss, problem.scale, problem.blocks, chunks=chunks
        )

    @property
    def n_points(self) -> int:
        return self.chunks.count

    def each(self, function: Callable[[Problem, np.ndarray], Any], theta: np.ndarray) -> list[Any]:
        """`function(problem, theta)` for the problem of each chunk, wherever that chunk lives."""
        template = self.on(replace(self.points.take(slice(1)), source=None))
        template.blocks = ()  # They count once, not once in each chunk.
        return self.chunks.map(partial(_on_chunk, function, template, theta))

    def gram_of_points(self, theta: np.ndarray, rough: bool = False) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.sum(self.each(Problem.gram, theta), axis=0)

    def table(self, theta: np.ndarray) -> np.ndarray:
        """Not [J r]ᵀ itself, but the chunks' triangular factors side by side, which have the same gram."""
        return np.vstack(self.each(triangle, theta)).T


def _on_chunk(function: Callable[..., Any], template: Problem, theta: np.ndarray, points: Points) -> Any:
    with np.errstate(all="ignore"):
        return function(template.on(points), theta)

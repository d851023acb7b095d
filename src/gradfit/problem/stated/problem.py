"""What every problem with stated errors can do."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from gradfit.problem.problem import Problem


class StatedProblem(Problem):
    has_plain_noise = is_compiled = False
    name: ClassVar[str]  # In a refusal.
    note: ClassVar[str]  # In the report.
    moves_points: ClassVar[bool] = False  # Each by itself, so a robust loss can judge it. Otherwise they mix.

    def on(self, points: Any) -> Problem:
        return replace(self, points=points)

    def misjudged_weights(self, theta: np.ndarray, converged: bool) -> np.ndarray | None:
        """The factors by which the weights were wrong, if that may have misled an ordinary search."""
        return None

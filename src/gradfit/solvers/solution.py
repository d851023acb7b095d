"""What every solver returns."""

from dataclasses import dataclass

import numpy as np

from gradfit.problem.problem import Problem


@dataclass(eq=False)
class Solution:
    problem: Problem  # With the scale that a robust loss found.
    theta: np.ndarray
    cost: float
    trace: np.ndarray  # A row of the cost and `theta` for the start and for each iteration or epoch.
    failure: str | None = None  # Why this is not a minimum, and what to do about it.
    solver: str = "lm"
    # At `theta`, where they are known and well conditioned: [J r]ᵀ[J r] and the diagonal of (JᵀJ)⁻¹.
    gram: np.ndarray | None = None
    variances: np.ndarray | None = None

    @property
    def converged(self) -> bool:
        return self.failure is None

"""A solution with a leading curve axis."""

from dataclasses import dataclass

import numpy as np

from gradfit.data.stack import Rows
from gradfit.problem.stack import StackedProblem
from gradfit.solvers import marquardt as lm
from gradfit.solvers.local import FAILURES, WELL_CONDITIONED
from gradfit.solvers.minimise import Outcomes
from gradfit.solvers.solution import Solution

# Up to this variance inflation the normal equations keep five digits, which a table of fits can do with.
TRUSTED_INFLATION = 1e11


@dataclass(eq=False)
class StackedSolution(Outcomes):
    """The kernel's table, with the problem that it solves."""

    problem: StackedProblem

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: Rows) -> "StackedSolution":  # type: ignore[override]
        return StackedSolution(self.table[rows], self.p, self.problem.take(rows))

    def __setitem__(self, rows: Rows, other: "StackedSolution") -> None:
        self.table[rows], self.problem.scale[rows] = other.table, other.problem.scale

    @property
    def converged(self) -> np.ndarray:
        return self.status == lm.CONVERGED

    @property
    def has_signal(self) -> np.ndarray:
        """Which fits have found more than noise."""
        problem = self.problem
        if not problem.loss.models_variance:
            return self.cost < problem.significant_rss
        if problem.loss.derives_weights:
            return np.square(problem.residuals(self.theta)).sum(axis=1) < problem.significant_rss
        # Counts go by the deviance of a constant, since sparse ones have far longer tails than a Gaussian.
        y = np.where(problem.present, problem.points.y, 0.0)
        ratios = y * (problem.n_points / y.sum(axis=1).clip(1e-300))[:, None]
        return self.cost < 2 * np.einsum("ij,ij->i", y, np.log(ratios + (y == 0))) - problem.gain_by_chance

    def row(self, k: int) -> Solution:
        """One curve's, as a single fit would have left it."""
        one = Outcomes(self.table[k], self.p)
        solution = Solution(
            self.problem.row(k),
            one.theta,
            float(one.cost),
            np.append(one.cost, one.theta)[None],
            FAILURES.get(int(one.status)),
        )
        if self.has_gram and one.inflation <= WELL_CONDITIONED:
            solution.gram, solution.variances = one.gram, one.variances
        return solution

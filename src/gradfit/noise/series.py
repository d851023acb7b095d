"""A fit as a linear problem along x: what the noise is judged from, and what it acts through."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gradfit.data.points import Points
from gradfit.lazy import lazy
from gradfit.problem.likelihoods import Likelihood, loss_named
from gradfit.problem.problem import Problem
from gradfit.solvers.factor import CovarianceFactor
from gradfit.solvers.solution import Solution
from gradfit.threads import spans

NUMBERS_AT_A_TIME = 1 << 19
FEW_PARAMETERS = 32
Block = tuple[slice, np.ndarray, np.ndarray]  # Its points, the columns that are not zero, and a row for each.
FEWEST_AT_A_TIME = 512  # Points. Fewer would not be worth a call.
WORST_CONDITION = 1e5  # Beyond it, sums of J's own columns lose too many digits.
LEAST_DOF = 1e-3  # Of a point that the fit passes through.


@dataclass(eq=False)
class Series:
    """One entry for each distinct x, in order. Points at the same x are merged into their weighted mean,
    since they have no order among themselves."""

    problem: Problem  # Least squares on the merged points, with the weights that the loss implies.
    theta: np.ndarray
    factor: CovarianceFactor
    fitted: np.ndarray
    residuals: np.ndarray  # Weighted.
    sizes: np.ndarray  # How many points each entry stands for.
    scatter: np.ndarray  # Their sum of squares about it.
    likelihood: Likelihood  # The fit's own.
    gain: float = 1.0  # By how much the solution's own gram differs from this problem's.

    @classmethod
    def of(cls, solution: Solution, factor: CovarianceFactor) -> "Series":
        problem, theta = solution.problem.on(solution.problem.points.in_order()), solution.theta
        x, fitted, gain = problem.points.x, problem.predict(theta), 1.0
        apart = (x[:, 1:] != x[:, :-1]).any(axis=0) | (not problem.has_plain_noise)
        if not problem.evaluator.is_pointwise and (~apart & (fitted[1:] != fitted[:-1])).any():
            # A function of the row, as for several curves laid end to end: the rows give the order.
            problem, fitted, apart = solution.problem, solution.problem.predict(theta), np.ones_like(apart)
        points = problem.reweighted(theta) if problem.loss.models_variance else problem.points
        if problem.loss.is_robust:
            residuals, gain, _ = problem.influence(theta)
        else:
            residuals = (
                points.weigh(points.y - fitted) if problem.has_plain_noise else problem.residuals(theta)
            )
        n = len(points)
        sizes, scatter = np.broadcast_to(1.0, n), np.broadcast_to(0.0, n)
        if not apart.all():
            first = np.flatnonzero(np.append(True, apart))
            counts, weights = np.diff(first, append=n), points.weigh(np.ones(n))
            merged = np.sqrt(np.add.reduceat(weights**2, first))
            means = np.add.reduceat(weights * residuals, first) / merged
            scatter = np.add.reduceat((residuals - weights * np.repeat(means / merged, counts)) ** 2, first)
            points, fitted = replace(points.take(first), weights=merged), fitted[first]
            residuals, sizes = means, counts.astype(float)
        # With these weights, the blocks must count for as much as before.
        linear = replace(problem, points=points, loss=loss_named("squares", True), scale=problem.noise)
        return cls(linear, theta, factor, fitted, residuals, sizes, scatter, problem.loss, gain)

    def __len__(self) -> int:
        return self.residuals.size

    @property
    def points(self) -> Points:
        return self.problem.points

    @lazy
    def _is_sparse(self) -> bool:
        """Whether to sum J's own columns, most of which may be zero, and make them orthogonal afterwards."""
        root, _, lengths = self.factor
        return (
            len(root) > FEW_PARAMETERS and np.abs(root * lengths[:, None]).max(initial=0.0) < WORST_CONDITION
        )

    @lazy
    def _root(self) -> np.ndarray:
        return self.factor.root * np.sqrt(self.gain)

    @property
    def width(self) -> int:
        """The number of columns among which a block's are listed."""
        return self.theta.size if self._is_sparse else self.factor.rank

    def orthogonal(self, sums: np.ndarray) -> np.ndarray:
        """Sums of the blocks' products, in the basis in which JᵀJ is the identity."""
        return self._root.T @ sums @ self._root if self._is_sparse else sums

    def orthogonal_rows(self, sums: np.ndarray) -> np.ndarray:
        return sums @ self._root if self._is_sparse else sums

    def blocks(self) -> Iterator[Block]:
        """The Jacobian, a stretch of x at a time."""
        size = max(FEWEST_AT_A_TIME, NUMBERS_AT_A_TIME // (self.theta.size + 1))
        if len(self) <= size or not self.problem.evaluator.is_pointwise:
            yield self._only_block
            return
        for span in spans(len(self), size):
            rows = slice(*span)
            yield self._block(rows, self.problem.on(self.points.take(rows)))

    @lazy
    def _only_block(self) -> Block:
        return self._block(slice(0, len(self)), self.problem)

    def _block(self, rows: slice, problem: Problem) -> Block:
        table = problem.table(self.theta)[:-1]
        if not self._is_sparse:
            return rows, np.arange(self.width), self._root.T @ table
        columns = np.flatnonzero(table.any(axis=1))
        return rows, columns, table[columns]

    def unexplained(
        self, residuals: np.ndarray, deviations: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The residuals over the deviations, after a linear step with those weights. For small data, also
        orthonormal rows that span what such a step can do."""
        left = residuals / deviations
        if self._is_small:
            basis = np.linalg.qr((self._orthogonal_table / deviations).T)[0].T
            return left - (basis @ left) @ basis, basis
        gram, jtr = np.zeros((self.width, self.width)), np.zeros(self.width)
        for rows, columns, table in self.blocks():
            table = table / deviations[rows]
            gram[np.ix_(columns, columns)] += table @ table.T
            jtr[columns] += table @ left[rows]
        step = np.linalg.solve(self.orthogonal(gram), self.orthogonal_rows(jtr))
        step = self._root @ step if self._is_sparse else step
        for rows, columns, table in self.blocks():
            left[rows] -= step[columns] @ table / deviations[rows]
        return left, None

    def variance_derivative(self, directions: np.ndarray) -> np.ndarray:
        """By how much the variance of each quantity grows with the quantity itself."""
        loadings = directions @ self._root
        loadings /= (errors := np.linalg.norm(loadings, axis=1))[:, None]
        loadings = loadings @ self._root.T if self._is_sparse else loadings
        factors, sums = (
            self.points.weigh(self.likelihood.variance_derivative(self.fitted) / self.sizes),
            np.zeros(len(directions)),
        )
        for rows, columns, table in self.blocks():
            shares = loadings[:, columns] @ table
            sums += np.einsum("ij,ij,ij,j->i", shares, shares, shares, factors[rows])
        return np.nan_to_num(sums * errors)

    @property
    def _is_small(self) -> bool:
        return len(self) * (self.theta.size + 1) <= NUMBERS_AT_A_TIME

    @property
    def _orthogonal_table(self) -> np.ndarray:
        _, columns, table = self._only_block
        return self._root[columns].T @ table if self._is_sparse else table

    @lazy
    def dof(self) -> np.ndarray:
        """Each entry's share of the degrees of freedom: its size less its leverage."""
        if not self._is_small:  # Among so many points, none has much leverage.
            leverage = self.factor.rank / len(self)
            return self.sizes - leverage if self.sizes.max() > 1 else np.broadcast_to(1 - leverage, len(self))
        table = self._orthogonal_table
        return np.maximum(self.sizes - np.einsum("ij,ij->j", table, table), LEAST_DOF)

"""A fit as a linear problem along x: what the noise is judged from, and what it acts through."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gradfit.data.points import LABELS, Points
from gradfit.lazy import lazy
from gradfit.noise.robust import Equivalent
from gradfit.noise.unevenness import LEAST_DOF, SHORT, SHORT_MODEL
from gradfit.problem.likelihoods import Likelihood
from gradfit.problem.problem import Problem
from gradfit.solvers.factor import CovarianceFactor
from gradfit.threads import spans

NUMBERS_AT_A_TIME = 1 << 19
FEW_PARAMETERS, MOST_KNOTS = 32, 1024
Block = tuple[slice, np.ndarray, np.ndarray]  # Its points, the columns that are not zero, and a row for each.
FEWEST_AT_A_TIME = 512  # Points. Fewer would not be worth a call.
WORST_CONDITION = 1e5  # Beyond it, sums of J's own columns lose too many digits.


@dataclass(eq=False)
class Series:
    """One entry for each distinct x, in order, and curve after curve. Points at the same x are merged into
    their weighted mean, since they have no order among themselves."""

    problem: Problem  # Least squares on the merged points, with the weights that the loss implies.
    theta: np.ndarray
    factor: CovarianceFactor
    fitted: np.ndarray
    residuals: np.ndarray  # Weighted.
    sizes: np.ndarray  # How many points each entry stands for.
    scatter: np.ndarray  # Their sum of squares about it.
    scores: np.ndarray  # The residuals, less any offset that comes of weights which follow the noise.
    firsts: np.ndarray  # The entries at which a curve begins. They have no neighbour before them.
    likelihood: Likelihood  # The fit's own.
    readings: np.ndarray  # y, before any is merged.
    gain: float = 1.0  # By how much the solution's own gram differs from this problem's.
    robust: Equivalent | None = None  # Under a robust loss and uneven noise. It has set the weights.

    def __len__(self) -> int:
        return self.residuals.size

    @property
    def points(self) -> Points:
        return self.problem.points

    def relative_to(self, factor: CovarianceFactor, variance: float) -> tuple[np.ndarray, np.ndarray]:
        """How noise in this series' basis acts in that of the fit's `factor`, and what its blocks add."""
        basis = factor.basis_of(self.factor)
        rows = self.problem.block_rows(self.theta)[:, :-1] @ factor.root
        stated = rows.T @ rows
        return basis - stated @ basis, stated * variance

    def before(self, values: np.ndarray) -> np.ndarray:
        """Each entry's neighbour's value, or 0."""
        shifted = np.empty(values.size)
        shifted[1:] = values[:-1]
        shifted[self.firsts] = 0.0
        return shifted

    def links(self, rho: float, rows: slice = slice(None)) -> float | np.ndarray:
        """The correlation of each of these entries with the one before."""
        return rho if self.firsts.size == 1 else self.before(np.full(len(self), rho))[rows]

    def knots(self, values: np.ndarray) -> np.ndarray:
        """Rows of x, of the values and of the curves' labels, as means over short stretches of each curve."""
        x, n = self.points.x, len(self)
        labels = x[len(x) - sum(map(LABELS.__contains__, self.problem.curve.model.variables)) :]
        table = np.array([x[0], values, *labels])
        # With several variables there is no line along which to follow the values.
        along_x = len(x) - len(labels) == 1 and np.count_nonzero(x[0, 1:] <= x[0, :-1]) < self.firsts.size
        if along_x and n <= MOST_KNOTS:
            return table
        firsts = np.union1d(self.firsts, np.arange(0, n, -(-n // MOST_KNOTS) if along_x else n))
        return np.add.reduceat(table, firsts, axis=1) / np.diff(firsts, append=n)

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

    def projected(self, rows: np.ndarray) -> np.ndarray:
        """How far each of these disturbances moves the fit, in the orthogonal basis."""
        sums = np.zeros((len(rows), self.width))
        for own, columns, table in self.blocks():
            sums[:, columns] += rows[:, own] @ table.T
        return self.orthogonal_rows(sums)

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
        factors = self.points.weigh(self.likelihood.variance_derivative(self.fitted) / self.sizes)
        sums = np.zeros(len(directions))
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

    @property
    def short_table(self) -> np.ndarray | None:
        """[J r]ᵀ, if it is so small that the fit has taken much out of the residuals."""
        is_short = len(self) <= SHORT and self.factor.rank <= SHORT_MODEL
        return np.vstack([self._orthogonal_table, self.residuals]) if is_short else None

    @lazy
    def dof(self) -> np.ndarray:
        """Each entry's share of the degrees of freedom: its size less its leverage."""
        if not self._is_small:  # Among so many points, none has much leverage.
            leverage = self.factor.rank / len(self)
            return self.sizes - leverage if self.sizes.max() > 1 else np.broadcast_to(1 - leverage, len(self))
        table = self._orthogonal_table
        return np.maximum(self.sizes - np.einsum("ij,ij->j", table, table), LEAST_DOF)

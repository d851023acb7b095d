"""The arrays that the results of a whole batch are written into."""

from collections.abc import Callable

import numpy as np

from gradfit.batch import local
from gradfit.batch.curves import Curves
from gradfit.batch.fits import EMPTY, INVALID, TOO_FEW, Fits
from gradfit.batch.fitted import FittedCurves
from gradfit.data.stack import Rows, Stack
from gradfit.inference.covariance import Covariance, noise_variance
from gradfit.inference.propagation import value_and_stderr
from gradfit.inference.standard_errors import StandardErrors, is_plain
from gradfit.models.graph import parameter
from gradfit.problem.stack import StackedProblem
from gradfit.solvers.marquardt import UNDEFINED
from gradfit.solvers.stack import TRUSTED_INFLATION, StackedSolution


class BatchOutput:
    """Threads may write at once, each to rows of its own."""

    def __init__(self, problem: StackedProblem, size: int) -> None:
        layout = problem.curve.layout
        self.problem = problem
        self.nodes = {name: parameter(name) for name in layout.model.parameters} | layout.model.derived
        self.values, self.stderr = np.empty((2, len(self.nodes), size))
        self.rss, self.counts, self.codes = np.empty(size), np.empty(size, np.int64), np.empty(size, np.int8)
        # What the curves are drawn from. A polynomial or a spline has a basis of its own.
        self.theta = np.empty((size, len(layout.values))) if layout.spans else None
        self.scale, self.stuck_side = np.zeros(size), np.zeros(size, np.int8)
        self.notes: tuple[str, ...] = ()
        # Where curves share parameters: their covariance.
        self.joint_covariance: Callable[[StackedSolution], Covariance] | None = None

    def admit(self, points: Stack, needed: int) -> Stack:
        """The curves that have so many points. The others are entered with the reason."""
        if points.counts.min(initial=needed) >= needed:
            return points
        good = points.has(needed)
        counts = np.broadcast_to(points.counts, len(points))[~good]
        self.blank(points.rows[~good], np.select([counts < 0, counts == 0], [INVALID, EMPTY], TOO_FEW))
        self.counts[points.rows[~good]] = counts.clip(0)
        return points.take(good)

    def blank(self, rows: np.ndarray, codes: np.ndarray | int) -> None:
        self.values[:, rows] = self.stderr[:, rows] = self.rss[rows] = np.nan
        self.codes[rows] = codes
        if self.theta is not None:
            self.theta[rows] = np.nan

    def enter(self, solved: StackedSolution) -> None:
        problem, numbers = solved.problem, solved.problem.points.rows
        if not len(solved):
            return
        self.counts[rows := _as_slice(numbers)] = problem.n_points
        self.stuck_side[rows] = problem.points.stuck_side
        if solved.status.max() == UNDEFINED:
            self.blank(numbers, UNDEFINED)
            self.enter(solved[solved.status != UNDEFINED])
            return
        self.rss[rows], self.codes[rows] = solved.cost, solved.status
        if not problem.cost_is_rss:
            self.rss[rows] = (problem.residuals(solved.theta) ** 2).sum(axis=1)
            self.scale[rows] = problem.scale
        if self.theta is not None:
            self.theta[rows] = problem.curve.values(solved.theta)
        if solved.has_gram:
            self._enter_estimates(solved)
        elif (doubtful := np.flatnonzero(~self._enter_plain(solved, rows))).size:
            self._enter_estimates(local.measure(problem.take(doubtful), solved.theta[doubtful]))

    def _enter_estimates(self, solved: StackedSolution) -> None:
        errors = StandardErrors(solved, self.joint_covariance and self.joint_covariance(solved))
        rows = _as_slice(solved.problem.points.rows)
        for k, node in enumerate(self.nodes.values()):
            self.values[k, rows], self.stderr[k, rows], _ = value_and_stderr(errors, node)

    def _enter_plain(self, solved: StackedSolution, rows: Rows) -> np.ndarray:
        """The short cut where each parameter is free or fixed. Returns the curves for which it holds."""
        curve, plain = solved.problem.curve, solved.inflation <= TRUSTED_INFLATION
        variance = noise_variance(solved, solved.problem.n_points - solved.p)
        values = curve.named(solved.theta)
        for k, name in enumerate(self.nodes):
            self.values[k, rows] = values[name]
            if (index := curve.layout.index.get(name)) is None:
                self.stderr[k, rows] = 0.0
            else:
                self.stderr[k, rows] = stderr = np.sqrt(solved.variances[:, index] * variance)
                plain &= is_plain(self.values[k, rows], stderr, curve.layout.linear[index])
        return plain

    def adopt(self, rows: np.ndarray, other: "BatchOutput", chosen: np.ndarray) -> None:
        """The `chosen` fits of another batch, which is of these rows."""
        for name in "values", "stderr", "rss", "counts", "codes", "scale":
            getattr(self, name)[..., rows[chosen]] = getattr(other, name)[..., chosen]
        if self.theta is not None and other.theta is not None:
            self.theta[rows[chosen]] = other.theta[chosen]

    def fitted(self, curves: Curves) -> FittedCurves:
        values = dict(zip(self.nodes, self.values, strict=True))
        names = self.problem.curve.layout.values
        drawn = [values[name] for name in names] if self.theta is None else self.theta.T
        return FittedCurves(self.problem, curves, drawn, self.scale, self.rss)

    def fits(self, curves: Curves, notes: tuple[str, ...]) -> Fits:
        layout, shape = self.problem.curve.layout, curves.shape
        index = {name: k for k, name in enumerate(self.nodes)}
        values, stderr, derived, derived_stderr = (
            {name: table[index[name]].reshape(shape) for name in names}
            for names in (layout.model.parameters, layout.model.derived)
            for table in (self.values, self.stderr)
        )
        rss, counts, codes = (table.reshape(shape) for table in (self.rss, self.counts, self.codes))
        estimates = values, stderr, derived, derived_stderr
        return Fits(
            layout.model.text, *estimates, rss, counts, codes, notes + self.notes, self.fitted(curves.kept())
        )


def _as_slice(rows: np.ndarray) -> Rows:
    """Where they follow each other, since that is the quicker index."""
    first, last = rows[[0, -1]].tolist()
    return slice(first, last + 1) if last - first + 1 == rows.size else rows

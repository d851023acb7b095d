"""A finished batch's curves, for what is computed only on request: predictions and intervals."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gradfit.batch import local
from gradfit.batch.curves import Curves
from gradfit.batch.uncertainties import joint_uncertainties, sampled, usual_noise
from gradfit.data.points import new_x
from gradfit.data.stack import NO_CURVES
from gradfit.errors import InputError
from gradfit.inference.intervals import estimate
from gradfit.inference.uncertainty import Uncertainty
from gradfit.models.graph import parameter
from gradfit.noise.pattern import WHITE
from gradfit.noise.unevenness import SHORT
from gradfit.problem.curve import Curve
from gradfit.problem.stack import StackedProblem
from gradfit.progress import progress
from gradfit.search.ranking import close_to
from gradfit.solvers.solution import Solution
from gradfit.threads import spans

POINTS_AT_A_TIME = 1 << 18
SAME_RSS = 1e-3  # The rss of a fit that ran away to noise is only so exact.
ROUNDING = 1e-20  # Of the data's sum of squares.


@dataclass(eq=False)
class FittedCurves:
    problem: StackedProblem  # Without curves.
    curves: Curves
    values: Sequence[np.ndarray] | np.ndarray  # Each of the layout's values, along the curves.
    scale: np.ndarray
    rss: np.ndarray
    # Fits the same peaks in other forms, where gradfit chose theirs.
    rivals: Callable[["FittedCurves"], Iterable["FittedCurves"]] | None = None

    def predict(self, x: Any) -> np.ndarray:
        layout, leading = self.problem.curve.layout, self.curves.shape
        rows, shape = new_x(x, layout.model.variables, self.curves.clocks)
        if layout.model.has_spot and len(shape) == 2:  # The pixels of one image.
            return self.predict(dict(zip(layout.model.variables, rows, strict=True))).reshape(leading + shape)
        if shape[:-1] not in ((), leading):
            raise InputError(
                f"x has shape {shape}. Give one row for all curves, or one for each of {leading}."
            )
        x = rows.reshape(len(rows), math.prod(shape[:-1]), shape[-1] if shape else 1).swapaxes(0, 1)
        return self.at(np.ascontiguousarray(x), np.arange(self.curves.size)).reshape(leading + shape[-1:])

    def at(self, x: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """These curves. x has the axes of curves, variables and points, and may have one row for all."""
        layout, n = self.problem.curve.layout, x.shape[2]
        modelled, known = np.full((rows.size, n), np.nan), np.isfinite(self.rss[rows])
        if modelled.size and known.any():
            points = replace(NO_CURVES, rows=rows, x=x, y=modelled, counts=np.array([n]))
            values = np.stack([column[rows] for column in self.values], axis=1)
            theta, constants = np.hsplit(values, [len(layout.free)])
            curve = Curve(layout, constants)
            problem = replace(self.problem, curve=curve, points=points, scale=self.scale[rows])
            modelled[known] = problem.take(known).predict(theta[known])
        return modelled

    @np.errstate(all="ignore")
    def intervals(self) -> dict[str, np.ndarray]:
        """The lower ends and the upper. Each curve's noise is examined, as that of a single fit is."""
        model, fitted = self.problem.curve.model, np.flatnonzero(np.isfinite(self.rss))
        nodes = {name: parameter(name) for name in model.parameters} | model.derived
        ends = np.full((len(nodes), 2, self.curves.size), np.nan)
        with progress("Intervals", fitted.size) as report:
            for k, own in enumerate(self._uncertainties(fitted) if fitted.size else ()):
                ends[..., fitted[k]] = [estimate(own, node, name).interval for name, node in nodes.items()]
                report(k)
        found = dict(zip(nodes, ends, strict=True))
        for name in self.problem.shared if fitted.size else ():  # Each curve has its own view of them.
            found[name][:, fitted] = np.median(found[name][:, fitted], axis=1, keepdims=True)
        return {name: own.reshape(2, *self.curves.shape) for name, own in found.items()}

    def _uncertainties(self, rows: np.ndarray) -> Iterator[Uncertainty]:
        usual = usual_noise(self._solutions(sampled(self.rss))) if self.curves.n <= 4 * SHORT else WHITE
        if self.problem.shared:
            yield from joint_uncertainties(partial(self._pieces, rows), usual)
            return
        rivals = [rival._each(rows) for rival in (self.rivals(self) if self.rivals else ())]
        for own, *others in zip(self._each(rows), *rivals, strict=True):
            assert own is not None
            close = partial(close_to, own, list(filter(None, others))) if rivals else list
            yield Uncertainty(own, usual=usual, alternatives=close)

    def _pieces(self, rows: np.ndarray) -> Iterator[local.StackedSolution]:
        size = max(1, POINTS_AT_A_TIME // self.curves.n)
        return (self._solutions(rows[begin:end]) for begin, end in spans(rows.size, size))

    def _each(self, rows: np.ndarray) -> Iterator[Solution | None]:
        """None for a curve that has no fit."""
        known = np.isfinite(self.rss[rows])
        solutions = (solved.row(k) for solved in self._pieces(rows[known]) for k in range(len(solved)))
        return (next(solutions) if is_known else None for is_known in known)

    def _solutions(self, rows: np.ndarray) -> local.StackedSolution:
        problem = replace(self.problem.on(self.curves.stack(rows)), scale=self.scale[rows])
        theta = np.stack([column[rows] for column in self.values[: len(problem.curve.free)]], axis=1)
        # A large batch is not copied, so the caller may have written over it since.
        rss = (problem.residuals(theta) ** 2).sum(axis=1)
        changed = ~(np.abs(rss - self.rss[rows]) <= SAME_RSS * rss + ROUNDING * problem.points.power)
        if changed.any():
            raise InputError(
                f"The data or the model of the curve at index {rows[changed][0]} changed after the fit. "
                "Read the intervals before you change them, or fit a copy."
            )
        return local.measure(problem, theta)

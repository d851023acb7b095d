"""A model with parameters by group. Each group's points go to the inner model's own evaluator."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from gradfit.engine.rows import predict_rows
from gradfit.models.graph import parameter
from gradfit.models.grouped import GroupedModel, by_group
from gradfit.problem.curve import Curve, Layout, layout_of
from gradfit.problem.evaluators.evaluator import Evaluator, Rows, Tangent
from gradfit.problem.gradients import linearised
from gradfit.problem.problem import Problem

PADDING = 4  # Filling the groups up to one length may make the table so many times as large.


class Grouped(Evaluator):
    def __init__(self, model: GroupedModel, inner: Evaluator) -> None:
        self.model, self.precision, self.accuracy = model, inner.precision, inner.accuracy
        self.is_pointwise, self.has_exact_derivatives = inner.is_pointwise, inner.has_exact_derivatives

    def _inner(self, layout: Layout) -> Layout:
        inner = self.model.inner
        return layout_of(
            inner, tuple(filter(self.model.common.__contains__, layout.fixed)), (), inner.parameter_set
        )

    def linear(self, layout: Layout) -> Collection[str]:
        inner = self._inner(layout)
        own = {name: None for name, is_linear in zip(inner.free, inner.linear, strict=True) if is_linear}
        return () if layout.tied else self.model.for_all(own)

    def curve_of(self, curve: Curve, group: int) -> Curve:
        """One group's. Its `theta` is `curve.arguments(theta)[places[group]]`."""
        inner, fixed = self._inner(curve.layout), dict(zip(curve.layout.fixed, curve.constants, strict=True))
        spans = self.model.spans[group] if inner.spans else ()
        return Curve(inner, np.array([*(fixed[name] for name in inner.fixed), *spans]), curve.is_noisy)

    def _parts(
        self, curve: Curve, x: np.ndarray
    ) -> Iterator[tuple[Curve, np.ndarray, np.ndarray, np.ndarray]]:
        """For each group that x has: its curve, the places of its parameters, its rows and their x."""
        places, own = self.model.places(self._inner(curve.layout).free), self.curve_of(curve, 0)
        for group, rows, own_x in by_group(x):
            yield self.curve_of(curve, group) if own.layout.spans else own, places[group], rows, own_x

    def values(self, curve: Curve, theta: np.ndarray, x: np.ndarray) -> np.ndarray:
        found, arguments, inner = np.empty(x.shape[1]), curve.arguments(theta), self._inner(curve.layout)
        counts = np.bincount(groups := x[-1].astype(int), minlength=len(self.model.groups))
        if (
            inner.evaluator.is_compiled
            and not inner.spans
            and 0 < counts.size * counts.max() < PADDING * found.size
        ):
            # One call of the engine, with a row for each group, in place of a call for each.
            order, present = np.argsort(groups, kind="stable"), np.arange(counts.max()) < counts[:, None]
            table = np.zeros((counts.size, len(x) - 1, counts.max()))
            table.swapaxes(0, 1)[:, present] = x[:-1, order]
            values = np.ascontiguousarray(arguments[self.model.places(inner.values)])
            found[order] = predict_rows(inner.predictor, values, table, counts)[present]
            return found
        for own, places, rows, own_x in self._parts(curve, x):
            found[rows] = own.predict(arguments[places], own_x)
        return found

    def tangent(self, curve: Curve, x: np.ndarray, rows: Rows, bounds: np.ndarray | None) -> Tangent:
        limits = self._limits(curve, bounds)
        parts = [
            (own.layout.evaluator.tangent(own, own_x, slice(None), limits[:, places]), places, own_rows)
            for own, places, own_rows, own_x in self._parts(curve, x)
        ]

        def table(theta: np.ndarray, rough: bool) -> np.ndarray:
            arguments, found = curve.arguments(theta), np.zeros((limits.shape[1] + 1, x.shape[1]))
            for tangent, places, own_rows in parts:
                found[np.append(places, -1)[:, None], own_rows] = tangent(arguments[places], rough)
            return np.ascontiguousarray(self._by_theta(curve, theta, found)[:, rows])

        return table

    def gram(self, problem: Problem) -> Tangent | None:
        """The groups' own small matrices, added up. The whole Jacobian is nearly all zeros."""
        if not (self.is_pointwise and problem.has_plain_noise):
            return None
        curve, limits = problem.curve, self._limits(problem.curve, problem.limits)
        parts = [
            (
                replace(
                    problem, curve=own, points=replace(problem.points.take(rows), x=x), bounds=limits[:, at]
                ),
                at,
            )
            for own, at, rows, x in self._parts(curve, problem.points.x)
        ]

        def summed(theta: np.ndarray, rough: bool) -> np.ndarray:
            arguments, found = curve.arguments(theta), np.zeros((limits.shape[1] + 1,) * 2)
            for part, places in parts:
                found[np.ix_(*[np.append(places, -1)] * 2)] += part.gram_of_points(arguments[places], rough)
            return np.ascontiguousarray(self._by_theta(curve, theta, self._by_theta(curve, theta, found).T))

        return summed

    def _free(self, curve: Curve) -> list[int]:
        return [k for k, name in enumerate(self.model.parameters) if name in curve.layout.index]

    def _limits(self, curve: Curve, bounds: np.ndarray | None) -> np.ndarray:
        """For all the parameters, from those of `theta`."""
        limits = np.repeat([[-np.inf], [np.inf]], len(self.model.parameters), axis=1)
        if bounds is not None:
            limits[:, self._free(curve)] = np.where(bounds[0] < bounds[1], bounds, limits[:, :1])
        return limits

    def _by_theta(self, curve: Curve, theta: np.ndarray, table: np.ndarray) -> np.ndarray:
        """The chain rule, from a row for each parameter to one for each free one. The last row stays."""
        if theta.size + 1 == len(table):
            return table
        found, values = table[[*self._free(curve), -1]], curve.named(theta)
        for name in curve.layout.tied:
            gradient = linearised(curve.layout, parameter(name), values)[1]
            for k in gradient.nonzero()[0]:
                found[k] += gradient[k] * table[self.model.parameters.index(name)]
        return found

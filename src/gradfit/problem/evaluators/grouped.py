"""A model with parameters by group. Each group's points go to the inner model's own evaluator."""

from collections.abc import Collection, Iterator

import numpy as np

from gradfit.models.graph import parameter
from gradfit.models.grouped import GroupedModel
from gradfit.problem.curve import Curve, Layout, layout_of
from gradfit.problem.evaluators.evaluator import Evaluator, Rows, Tangent
from gradfit.problem.gradients import linearised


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
        order, places = np.argsort(x[-1], kind="stable"), self.model.places(self._inner(curve.layout).free)
        groups, firsts = np.unique(x[-1, order].astype(int), return_index=True)
        own = self.curve_of(curve, 0)
        for group, rows in zip(groups.tolist(), np.split(order, firsts[1:]), strict=False):
            own = self.curve_of(curve, group) if own.layout.spans else own
            yield own, places[group], rows, x[:-1].take(rows, axis=1)

    def values(self, curve: Curve, theta: np.ndarray, x: np.ndarray) -> np.ndarray:
        found, arguments = np.empty(x.shape[1]), curve.arguments(theta)
        for own, places, rows, own_x in self._parts(curve, x):
            found[rows] = own.predict(arguments[places], own_x)
        return found

    def tangent(self, curve: Curve, x: np.ndarray, rows: Rows, bounds: np.ndarray | None) -> Tangent:
        layout, names = curve.layout, self.model.parameters
        free = [k for k, name in enumerate(names) if name in layout.index]
        limits = np.repeat([[-np.inf], [np.inf]], len(names), axis=1)
        limits[:, free] = limits[:, free] if bounds is None else bounds
        parts = [
            (own.layout.evaluator.tangent(own, own_x, slice(None), limits[:, places]), places, own_rows)
            for own, places, own_rows, own_x in self._parts(curve, x)
        ]

        def table(theta: np.ndarray, rough: bool) -> np.ndarray:
            arguments, found = curve.arguments(theta), np.zeros((len(names) + 1, x.shape[1]))
            for tangent, places, own_rows in parts:
                found[np.append(places, -1)[:, None], own_rows] = tangent(arguments[places], rough)
            by_theta, values = found if len(free) == len(names) else found[[*free, -1]], curve.named(theta)
            for name in layout.tied:
                gradient = linearised(layout, parameter(name), values)[1]
                for k in gradient.nonzero()[0]:
                    by_theta[k] += gradient[k] * found[names.index(name)]
            return np.ascontiguousarray(by_theta[:, rows])

        return table

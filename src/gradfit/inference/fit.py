"""A finished fit and what follows from it. Each part is computed when it is first read."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np

from gradfit.data.points import Dataset, Points, new_x
from gradfit.engine.evaluate import value_and_gradient
from gradfit.inference.covariance import Spread
from gradfit.models.functions import compute
from gradfit.models.graph import Node, parameter, substitute
from gradfit.models.losses import POISSON, SQUARES
from gradfit.search.choose import Rival
from gradfit.solvers.curve import Curve
from gradfit.solvers.solution import Solution


@dataclass(frozen=True)
class Estimate:
    value: float
    stderr: float
    _interval: Callable[[], tuple[float, float]] = field(repr=False, compare=False)

    @property
    def interval(self) -> tuple[float, float]:
        """(low, high), 95 %."""
        return self._interval()


@dataclass(frozen=True)
class Peak:
    shape: str
    center: Estimate
    height: Estimate
    fwhm: Estimate
    area: Estimate


@dataclass(frozen=True, eq=False)
class Fit:
    solution: Solution  # Its problem holds the training points.
    data: Dataset  # All the points, with their labels.
    is_test: np.ndarray | None = None  # Which of those were held out.
    search_notes: tuple[str, ...] = ()
    ranking: Sequence[Rival] = ()
    relative_sigma: bool = False

    @property
    def curve(self) -> Curve:
        return self.solution.problem.curve

    @property
    def model(self) -> str:
        return self.curve.model.text

    @property
    def train(self) -> Points:
        return self.solution.problem.points

    @cached_property
    def test(self) -> Points | None:
        return None if self.is_test is None else self.data.points.take(self.is_test)

    @property
    def n_train(self) -> int:
        return len(self.train)

    @property
    def n_test(self) -> int:
        return len(self.data.points) - self.n_train

    @property
    def converged(self) -> bool:
        return self.solution.converged

    @property
    def history(self) -> np.ndarray:
        """The mean loss after each iteration or epoch."""
        return self.solution.trace[1:, 0] / self.n_train

    @property
    def path(self) -> dict[str, np.ndarray]:
        """Each free parameter after each iteration or epoch."""
        return dict(
            zip(self.curve.free, self.curve.to_user(self.solution.trace[1:, 1:].copy()).T, strict=True)
        )

    @cached_property
    def rss(self) -> float:
        if self.solution.problem.loss is SQUARES:
            return float(self.solution.cost)
        return float((self.solution.problem.residuals(self.solution.theta) ** 2).sum())

    def _rmse(self, points: Points) -> float:
        errors = points.y - self.solution.problem.on(points).predict(self.solution.theta)
        return math.sqrt(errors @ errors / len(points))

    @cached_property
    def rmse(self) -> float:
        return math.sqrt(self.rss / self.n_train) if self.train.weights is None else self._rmse(self.train)

    @cached_property
    def test_rmse(self) -> float | None:
        return None if self.test is None else self._rmse(self.test)

    @property
    def notes(self) -> tuple[str, ...]:
        """How the data was read and the fit was found."""
        return self.data.notes + self.search_notes

    @cached_property
    def warnings(self) -> list[str]:
        return [self.solution.failure] if self.solution.failure else []

    @cached_property
    def _spread(self) -> Spread:
        return Spread.of(self.solution)

    @cached_property
    def _noise_variance(self) -> float:
        if self.train.weights is not None or self.solution.problem.loss is POISSON:
            return 1.0
        rank = len(self.curve.free) if self.solution.gram is not None else self._spread.root.shape[1]
        return self.solution.cost / (self.n_train - rank) if self.n_train > rank else math.inf

    @cached_property
    def _values(self) -> dict[str, float]:
        return self.curve.named(self.solution.theta)

    def _estimate(self, node: Node) -> Estimate:
        value, slopes = value_and_gradient(substitute(node, self.curve.layout.tied), self._values)
        gradient = self.curve.to_user(np.eye(len(self.curve.free))) @ [
            slopes.get(n, 0.0) for n in self.curve.free
        ]
        stderr = math.sqrt(self._spread.variances(gradient[None])[0] * self._noise_variance)
        return Estimate(value, stderr, lambda: (value - 1.96 * stderr, value + 1.96 * stderr))

    @cached_property
    def params(self) -> Mapping[str, Estimate]:
        return MappingProxyType(
            {name: self._estimate(parameter(name)) for name in self.curve.model.parameters}
        )

    @cached_property
    def derived(self) -> Mapping[str, Estimate]:
        return MappingProxyType(
            {name: self._estimate(node) for name, node in self.curve.model.derived.items()}
        )

    @cached_property
    def peaks(self) -> tuple[Peak, ...]:
        found = (
            Peak(
                p.kind,
                *(self.params[p.names[r]] for r in ("center", "height", "fwhm")),
                self._estimate(p.derived["area"]),
            )
            for p in self.curve.model.peaks
        )
        return tuple(sorted(found, key=lambda peak: peak.center.value))

    def predict(self, x: Any) -> np.ndarray:
        rows, shape = new_x(x, self.data.variables, self.data.clocks)
        return self.curve.predict(self.solution.theta, rows).reshape(shape)[()]

    def components(self, x: Any) -> dict[str, np.ndarray]:
        """Each peak, decay or background term by itself."""
        rows, shape = new_x(x, self.data.variables, self.data.clocks)
        leaves = self._values | dict(zip(self.data.variables, rows, strict=True))
        return {
            c.label: (compute(c.node, leaves) + np.zeros(rows.shape[1])).reshape(shape)
            for c in self.curve.model.components
        }

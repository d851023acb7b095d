"""What is fitted to every curve: `solvers.curve` and `solvers.problem`, for a block of curves at once."""

from dataclasses import dataclass, field
from functools import cached_property
from threading import Event
from typing import Any

import numpy as np

from gradfit.engine.blocks import workspace
from gradfit.many.block import Block, own
from gradfit.many.kernels import predict_rows
from gradfit.models.constraints import UNBOUNDED, Constraints
from gradfit.models.losses import Loss
from gradfit.models.model import Model
from gradfit.search.breaks import breaks_of
from gradfit.solvers.curve import Curve, Layout, layout_of
from gradfit.solvers.problem import Problem


@dataclass(eq=False)
class Plan:
    """A model with no choice left open, its constraints and its loss."""

    model: Model
    known: Constraints  # Resolved. A value that differs by curve has a stand-in here, and is in the block.
    loss: Loss
    seed: int
    tolerance: float
    shared: tuple[str, ...] = ()
    held: np.ndarray | None = None  # The values at which the shared parameters stand still.
    abandoned: Event = field(default_factory=Event)  # Tells the threads that nobody waits for their fits.

    @cached_property
    def layout(self) -> Layout:
        raw = frozenset([*self.known.bounds, *self.shared])
        return layout_of(self.model, tuple(self.known.fixed), tuple(self.known.ties.items()), raw)

    @cached_property
    def shared_places(self) -> np.ndarray:
        return np.array([self.layout.index[name] for name in self.shared], int)

    @cached_property
    def limits(self) -> np.ndarray:
        return np.array([self.known.bounds.get(name, UNBOUNDED) for name in self.layout.free]).T.copy()

    @cached_property
    def bounds(self) -> np.ndarray:
        """The limits, closed in on the shared parameters while those are held."""
        bounds = self.limits.copy()
        if self.held is not None:
            bounds[:, self.shared_places] = self.held
        return bounds

    @cached_property
    def moving(self) -> np.ndarray:
        return self.bounds[0] < self.bounds[1]

    @cached_property
    def fewest_points(self) -> int:
        return max(1, int(self.moving.sum()))

    @cached_property
    def needs_starts(self) -> bool:
        return bool((self.moving & (self.layout.linear == 0)).any())

    @cached_property
    def is_compiled(self) -> bool:
        """Otherwise each curve needs Python: to call the function, or to move a step past the points."""
        return not self.model.opaque and not any(self.moving[k] for k, _ in breaks_of(self.layout))

    @cached_property
    def keeps_grams(self) -> bool:
        """Whether some error needs more than the parameters' own variances."""
        return bool(
            self.layout.polynomial
            or self.layout.tied
            or self.model.derived
            or self.shared
            or self.model.opaque
        )

    def constants(self, block: Block) -> list[np.ndarray | float]:
        """The layout's values after the free ones."""
        constants = [block.fixed.get(name, value) for name, value in self.known.fixed.items()]
        if self.layout.spans:
            low, high = block.extent.T
            half = np.where(high > low, (high - low) / 2, np.where(high == 0, 1.0, np.abs(high)))
            constants += [(low + high) / 2, half]
        return constants

    def values(self, block: Block, theta: np.ndarray, *more: np.ndarray) -> np.ndarray:
        """What the programs take, with a row for each curve."""
        columns = [np.broadcast_to(column, len(block)) for column in (*self.constants(block), *more)]
        return np.ascontiguousarray(np.column_stack([theta, *columns]) if columns else theta)

    def conversion(self, block: Block) -> np.ndarray:
        """For each curve, the matrix that turns its Chebyshev coefficients into the user's."""
        assert self.layout.polynomial
        middle, half = (np.reshape(value, (-1, 1)) for value in self.constants(block)[-2:])
        multipliers = np.array(self.layout.polynomial.multipliers)
        columns = [np.eye(multipliers.size)[:1].repeat(len(half), axis=0)]
        while len(columns) < multipliers.size:
            times_u = (np.roll(columns[-1], 1, axis=1) - middle * columns[-1]) / half
            columns.append(times_u if len(columns) == 1 else 2 * times_u - columns[-2])
        return np.stack(columns, axis=2) / multipliers[:, None]

    def named(self, block: Block, theta: np.ndarray) -> dict[str, Any]:
        """`Curve.named` for every curve, less the tied parameters."""
        layout = self.layout
        values = dict(zip(layout.values, [*theta.T, *self.constants(block)], strict=True))
        if layout.polynomial:
            converted = np.einsum("...ij,...j->i...", self.conversion(block), theta[:, layout.coefficients])
            values.update(zip(layout.polynomial.names, converted, strict=True))
        return values

    def from_user(self, block: Block, values: np.ndarray) -> np.ndarray:
        if self.layout.polynomial:
            own = self.layout.coefficients
            values[:, own] = (np.linalg.inv(self.conversion(block)) @ values[:, own, None])[..., 0]
        return values

    def given(self, block: Block) -> np.ndarray:
        """The user's starts. NaN stands for none, and 0 where the parameter can be solved for."""
        starts = np.empty((len(block), len(self.layout.free)))
        for k, name in enumerate(self.layout.free):
            default = 0.0 if self.layout.linear[k] else np.nan
            starts[:, k] = block.start.get(name, self.known.start.get(name, default))
        if self.held is not None:
            starts[:, self.shared_places] = self.held
        return self.from_user(block, starts)

    def problem(self, block: Block, row: int, scale: float = 0.0) -> Problem:
        points = block.points(row)
        if self.model.opaque:
            points.source = (points.x, np.arange(len(points)))
        constants = np.array([own(np.atleast_1d(value), row) for value in self.constants(block)], float)
        return Problem(Curve(self.layout, constants), points, self.bounds, self.loss, scale)

    def predict(self, block: Block, theta: np.ndarray) -> np.ndarray:
        modelled = np.zeros(block.y.shape)
        if self.model.opaque:
            for row, values in enumerate(theta):
                modelled[row, : own(block.counts, row)] = self.problem(block, row).predict(values)
        else:
            program, values = self.layout.predictor, self.values(block, theta)
            predict_rows.run(program, block.x, block.counts, values, modelled, *workspace(program))
        return modelled

    def residuals(self, block: Block, theta: np.ndarray) -> np.ndarray:
        """In units of sigma where there is one, and 0 beyond a curve's points."""
        residuals = self.predict(block, theta)
        np.subtract(block.y, residuals, out=residuals)
        if block.weights is not None:
            residuals *= block.weights
        return residuals if block.counts.min() == block.y.shape[1] else np.where(block.present, residuals, 0)

    def scale(self, block: Block, theta: np.ndarray) -> np.ndarray:
        """`Problem.scale` for every curve."""
        present = np.broadcast_to(block.present, block.y.shape)
        if not self.loss.is_robust:
            return np.zeros(len(block)) + self.loss.fixed_scale(block.y, present)
        y = block.y if block.weights is None else block.y * block.weights
        return self.loss.estimate_scale(self.residuals(block, theta), y, theta.shape[1], present)

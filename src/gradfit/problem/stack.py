"""A problem with a leading curve axis: one model, to be fitted to each curve of a stack."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gradfit.data.stack import NO_CURVES, Rows, Stack, own
from gradfit.engine.rows import predict_rows
from gradfit.models.constraints import UNBOUNDED, Constraints
from gradfit.models.model import Model
from gradfit.problem.blocks import blocks_for
from gradfit.problem.curve import Curve, layout_of
from gradfit.problem.likelihoods import Likelihood
from gradfit.problem.problem import Problem, bounds_of

NOISE_MARGIN = 6.0  # In units of χ². Empirical: check changes with benchmarks/many_accuracy.py.


@dataclass(eq=False, kw_only=True)
class StackedProblem(Problem):
    """`theta`, `scale` and every result have a row for each curve. The bounds are the same for all."""

    points: Stack  # type: ignore[assignment]
    constraints: Constraints  # Resolved. A value that differs by curve has a stand-in here.
    shared: tuple[str, ...] = ()  # The parameters that have one value for all curves.
    is_one_of_many: bool = False
    tolerance: float = 1e-15  # How near its minimum each cost is brought, as a share of it.

    @classmethod
    def without_curves(
        cls, model: Model, constraints: Constraints, loss: Likelihood, shared: tuple[str, ...]
    ) -> "StackedProblem":
        """`on` gives it some."""
        raw = frozenset([*constraints.bounds, *shared])
        layout = layout_of(model, tuple(constraints.fixed), tuple(constraints.ties.items()), raw)
        nothing = np.empty(0)
        problem = cls(
            Curve(layout, nothing),
            nothing,
            loss,
            0.0,
            blocks_for(constraints),
            points=NO_CURVES,
            constraints=constraints,
            shared=shared,
        )
        return replace(problem, bounds=problem.limits)

    def on(self, points: Stack) -> "StackedProblem":  # type: ignore[override]
        fixed = [points.fixed.get(name, value) for name, value in self.constraints.fixed.items()]
        scale = np.zeros(len(points)) + self.loss.fixed_scale(points.y, points.present)
        return replace(self, curve=Curve.across(self.curve.layout, fixed, points), points=points, scale=scale)

    def __len__(self) -> int:
        return len(self.points)

    def take(self, rows: Rows) -> "StackedProblem":
        curve = self.curve
        if curve.constants.shape[:-1] == (len(self),):
            curve = Curve(curve.layout, curve.constants[rows])
        return replace(self, curve=curve, points=self.points.take(rows), scale=self.scale[rows])

    def row(self, k: int) -> Problem:
        curve = (
            self.curve
            if self.curve.constants.ndim == 1
            else Curve(self.curve.layout, own(self.curve.constants, k))
        )
        points = self.points.points(k, with_source=not self.evaluator.is_pointwise)
        return Problem(curve, points, self.bounds, self.loss, float(self.scale[k]), self.blocks)

    def holding(self, values: np.ndarray) -> "StackedProblem":
        """With the shared parameters standing still at these values."""
        bounds = self.limits
        bounds[:, self.shared_places] = values
        return replace(self, bounds=bounds)

    @property
    def limits(self) -> np.ndarray:
        return bounds_of(self.curve, self.constraints)

    @property
    def shared_places(self) -> np.ndarray:
        return np.array([self.curve.layout.index[name] for name in self.shared], int)

    @property
    def moving(self) -> np.ndarray:
        return self.bounds[0] < self.bounds[1]

    @property
    def fewest_points(self) -> int:
        return int(np.count_nonzero(self.moving)) or 1

    @property
    def needs_starts(self) -> bool:
        return bool((self.moving & (self.curve.layout.linear == 0)).any())

    @property
    def n_points(self) -> np.ndarray:
        return self.points.counts

    @property
    def present(self) -> Any:
        return self.points.present

    @property
    def dof(self) -> np.ndarray:
        return np.maximum(self.n_points - np.count_nonzero(self.moving), 1)

    @property
    def significant_rss(self) -> np.ndarray:
        """The rss below which a fit has found more than noise.

        A likelihood-ratio test against a constant. On pure noise, dof * ln(ratio) is about the number of
        parameters; ln(n) allows for a peak that may sit anywhere.
        """
        return self.points.total_ss / np.exp(self.gain_by_chance / self.dof)

    @property
    def gain_by_chance(self) -> np.ndarray:
        return np.count_nonzero(self.moving) + np.log(self.n_points) + NOISE_MARGIN

    @property
    def tables(self) -> tuple[np.ndarray, ...]:
        return self.points.x, self.points.y, self.weights, self.points.counts

    @property
    def starts(self) -> dict[str, Any]:
        """The user's, each a number or an array along the curves."""
        return {**self.constraints.start, **self.points.start}

    def given(self, k: int) -> dict[str, float]:
        """One curve's starts, as a single fit takes them."""
        starts = {name: float(value[k] if np.ndim(value) else value) for name, value in self.starts.items()}
        bounds = self.constraints.bounds
        return {
            name: float(np.clip(value, *bounds.get(name, UNBOUNDED)))
            for name, value in starts.items()
            if np.isfinite(value)
        }

    def given_starts(self) -> np.ndarray:
        """The user's, or a spot's own. NaN stands for none, and 0 where the parameter can be solved for."""
        given, layout = self.starts, self.curve.layout
        if layout.shows_its_starts and len(self):
            from gradfit.models.spots import spot_starts

            seen = spot_starts(
                self.points.x, np.where(self.present, self.points.y, np.nan), self.loss.is_robust
            )
            given = {name: own[0] for name, own in seen.items()} | given
        starts = np.empty((len(self), len(layout.free)))
        for k, name in enumerate(layout.free):
            default = 0.0 if layout.linear[k] else np.nan
            starts[:, k] = given.get(name, default) if self.moving[k] else self.bounds[0, k]
        return (
            self.curve.from_user(dict(zip(layout.free, starts.T, strict=True)))
            if layout.polynomial
            else starts
        )

    def predict(self, theta: np.ndarray) -> np.ndarray:
        """0 beyond each curve's points."""
        if self.evaluator.is_compiled:
            return predict_rows(
                self.curve.layout.predictor, self.curve.values(theta), self.points.x, self.n_points
            )
        modelled = np.zeros((len(self), self.points.x.shape[2]))
        for k, values in enumerate(theta):
            modelled[k, : own(self.n_points, k)] = self.row(k).predict(values)
        return modelled

    def probe(self, rows: np.ndarray, thetas: np.ndarray) -> np.ndarray:
        return self.take(rows).predict(thetas)

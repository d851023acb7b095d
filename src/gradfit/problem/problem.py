"""Everything that a solver needs but a start: the points, the curve, the likelihood and further residuals."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from gradfit.data.points import LABELS, Points
from gradfit.engine.evaluate import gram_matrix, tabulate
from gradfit.engine.program import Program, compile_program
from gradfit.errors import InputError
from gradfit.lazy import lazy
from gradfit.models.constraints import UNBOUNDED, Constraints
from gradfit.models.functions import compute
from gradfit.models.graph import parameter, total, variable
from gradfit.models.losses import MEASURED, MODELLED, SCALE, WEIGHT
from gradfit.models.model import Model, Piece
from gradfit.problem.blocks import ResidualBlock, blocks_for
from gradfit.problem.curve import Curve
from gradfit.problem.evaluators.evaluator import Evaluator, Rows, Tangent
from gradfit.problem.likelihoods import SQUARES, Likelihood
from gradfit.problem.likelihoods.likelihood import Influence
from gradfit.problem.likelihoods.robust import MAD_OF_NORMAL

ALL_POINTS = np.array([2**62])  # As a count of points.
PROBED_POINTS = 4096


@dataclass(eq=False)
class Problem:
    curve: Curve
    points: Points
    bounds: np.ndarray  # The lower bounds of `theta`, then the upper.
    loss: Likelihood = SQUARES
    scale: Any = 0.0  # The likelihood's own number.
    blocks: tuple[ResidualBlock, ...] = ()  # Beside the points' own residuals.
    is_one_of_many = False  # Whether it is a part of a large batch.
    in_memory: ClassVar[bool] = True  # Whether `points` are all the points.
    has_plain_noise: ClassVar[bool] = True  # Whether each residual is y less the curve, over its own sigma.

    @classmethod
    def of(
        cls,
        model: Model,
        constraints: Constraints,
        points: Points,
        loss: Likelihood = SQUARES,
        centred: bool = True,
    ) -> "Problem":
        """`constraints` is resolved against the model."""
        curve, blocks = Curve.of(model, constraints, points, centred), blocks_for(constraints)
        if (missing := len(curve.layout.free) - points.y.size) > 0 and missing > sum(map(len, blocks)):
            raise InputError(
                f"There are fewer points ({len(points)}) than free parameters ({len(curve.free)}). "
                "Give more points, fix some parameters or choose a simpler model."
            )
        problem = cls(curve, points, bounds_of(curve, constraints), loss, loss.fixed_scale(points.y), blocks)
        if blocks and problem.estimates_scale and len(points) > 1:  # The search must weigh the blocks too.
            ordered = points.in_order()
            steps = ordered.weigh(np.diff(ordered.y, prepend=ordered.y[1]))
            problem.scale = loss.cutoff * float(np.median(np.abs(steps))) / MAD_OF_NORMAL / 2**0.5
        return problem

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_tangent", "_own_gram")}

    def restated(self, model: Model, constraints: Constraints) -> "Problem":
        """The same points, likelihood and blocks, under a model with the same parameters."""
        curve = Curve.of(model, constraints, self.points)
        return replace(self, curve=curve, bounds=bounds_of(curve, constraints))

    def on(self, points: Points) -> "Problem":
        return Problem(self.curve, points, self.bounds, self.loss, self.scale, self.blocks)

    def row(self, k: int) -> "Problem":
        """The problem that the `k`th row of a table of `theta` belongs to."""
        return self

    @property
    def n_points(self) -> Any:
        return self.points.y.size

    @lazy
    def series(self) -> np.ndarray | None:
        """Each point's curve, from 0, where groups or responses make several."""
        if not (count := sum(name in LABELS for name in self.curve.model.variables[-2:])):
            return None
        labels = self.points.x[-count:].astype(int)
        return np.unique(np.ravel_multi_index(tuple(labels), labels.max(axis=1) + 1), return_inverse=True)[1]

    @property
    def present(self) -> Any:
        """Which entries of y are points. True stands for all."""
        return True

    @property
    def limits(self) -> np.ndarray:
        """The bounds, as they are when no parameter is held."""
        return self.bounds

    @property
    def tables(self) -> tuple[np.ndarray, ...]:
        """x, y, the weights and the number of points, each with a curve axis, for kernels."""
        return self.points.x[None], self.points.y[None], self.weights[None], ALL_POINTS

    @property
    def noise_is_known(self) -> bool:
        """Otherwise its size is taken from the residuals."""
        return self.loss.noise_is_known(self.points.weights is not None)

    @property
    def estimates_scale(self) -> bool:
        """Whether the minimum depends on the size of the noise, which must then be found along with it."""
        return self.loss.is_robust or (bool(self.blocks) and not self.noise_is_known)

    @property
    def noise(self) -> Any:
        """The standard deviation of the points' residuals, in whose units the cost is."""
        return self.scale / self.loss.cutoff if self.estimates_scale else 1.0

    @property
    def cost_is_rss(self) -> bool:
        return self.loss.is_quadratic and not self.blocks

    def block_rows(self, theta: np.ndarray) -> np.ndarray:
        """The rows that the blocks add to [J r]."""
        none = np.empty((*theta.shape[:-1], 0, theta.shape[-1] + 1))
        rows = np.concatenate([none, *(block.rows(self.curve, theta) for block in self.blocks)], axis=-2)
        return (rows.T * self.noise).T

    def block_cost(self, theta: np.ndarray) -> float:
        return float(np.square(self.block_rows(theta)[:, -1]).sum()) if self.blocks else 0.0

    @property
    def evaluator(self) -> Evaluator:
        return self.curve.layout.evaluator

    @property
    def is_compiled(self) -> bool:
        """Whether the compiled loop can evaluate all of the residuals."""
        linear = not self.blocks or all(block.is_linear(self.curve) for block in self.blocks)
        return linear and self.in_memory and self.curve.layout.evaluator.is_compiled

    @property
    def program(self) -> Program:
        return self.curve.layout.program(self.loss, self.points.weights is not None)

    @property
    def weights(self) -> np.ndarray:
        """For kernels, which need an array even where they will not read it."""
        return self.points.y if self.points.weights is None else self.points.weights

    def values(self, theta: np.ndarray) -> np.ndarray:
        """What the program takes, for one `theta` or a row each."""
        values = self.curve.values(theta)
        if self.loss.is_quadratic:
            return values
        return np.concatenate((values, np.full(values.shape[:-1], self.scale)[..., None]), axis=-1)

    def job(self, theta: np.ndarray, rough: bool = False) -> tuple[Program, np.ndarray, np.ndarray]:
        """A program, its values and its variables, which give the model and its derivatives at `theta`.

        A model that is not compiled enters as its tangent, so that losses and sums are still the engine's.
        """
        if self.curve.layout.evaluator.is_compiled:
            return self.program, self.values(theta), self.points.x
        return self.tangent_job(theta, rough)

    def tangent_job(self, theta: np.ndarray, rough: bool) -> tuple[Program, np.ndarray, np.ndarray]:
        program = _tangent_program(theta.size, self.loss, self.points.weights is not None)
        return program, np.array([0.0] * theta.size + [self.scale]), self._tangent(theta, rough)

    @lazy
    def _tangent(self) -> Tangent:
        # Equal bounds only hold a parameter for now. Its derivative is still wanted.
        bounds = np.where(self.bounds[0] < self.bounds[1], self.bounds, _unbounded(len(self.curve.free)))
        return self.evaluator.tangent(self.curve, *self._grid, bounds)

    @property
    def _grid(self) -> tuple[np.ndarray, Rows]:
        """The x that the model is given, and the points' rows in it."""
        source = self.points.source
        return (self.points.x, slice(None)) if source is None or source[0] is self.points.x else source

    def predict(self, theta: np.ndarray) -> np.ndarray:
        x, rows = self._grid
        return self.curve.predict(theta, x)[rows]

    def probe(self, rows: np.ndarray, thetas: np.ndarray) -> np.ndarray:
        """The curves of these rows at other values, at enough of the points to show their shape."""
        few = self.on(self.points.take(slice(None, None, len(self.points) // PROBED_POINTS + 1)))
        return np.array([few.predict(theta) for theta in thetas])

    def gram(self, theta: np.ndarray, rough: bool = False) -> np.ndarray:
        """[J r]ᵀ[J r] with the cost in its last entry. The cost's gradient is -2 times the last row.

        A `rough` one has fewer digits, where that saves the evaluator some work.
        """
        gram = self.gram_of_points(theta, rough)
        if self.blocks:
            gram += (rows := self.block_rows(theta)).T @ rows
        return gram

    def gram_of_points(self, theta: np.ndarray, rough: bool = False) -> np.ndarray:
        if self._own_gram:
            return self._own_gram(theta, rough)
        return gram_matrix(*self.job(theta, rough), self.points.y, self.weights)

    @lazy
    def _own_gram(self) -> Tangent | None:
        return self.evaluator.gram(self)

    def table(self, theta: np.ndarray) -> np.ndarray:
        """The points' part of [J r]ᵀ, weighted by sigma and by the loss."""
        return tabulate(*self.job(theta), self.points.y, self.weights)

    def residuals(self, theta: np.ndarray) -> np.ndarray:
        """Data minus curve, divided by sigma where there is one."""
        return self.loss.residuals(self.points, self.predict(theta))

    @np.errstate(all="ignore")
    def influence(self, theta: np.ndarray) -> Influence:
        return self.loss.influence(self.residuals(theta), self.scale, theta.shape[-1], self.present)

    def remeasured(self, theta: np.ndarray, y: np.ndarray) -> Points:
        """The points with new errors. `y` is the curve at `theta` plus noise, as if that were plain."""
        return replace(self.points, y=y)

    def reweighted(self, theta: np.ndarray) -> Points:
        """The points, with the weights that the loss gives them at `theta`."""
        points, (_, weight, _) = self.points, self.loss.graphs(self.points.weights is not None)
        leaves = {
            MEASURED: points.y,
            MODELLED: self.predict(theta),
            WEIGHT: points.weights,
            SCALE: self.scale,
        }
        return (
            points
            if weight is None
            else replace(points, weights=compute(weight, {k.value: v for k, v in leaves.items()}))
        )


def bounds_of(curve: Curve, constraints: Constraints) -> np.ndarray:
    bounds = _unbounded(len(curve.layout.free)).copy()
    for k, name in enumerate(curve.free if constraints.bounds else ()):
        bounds[0, k], bounds[1, k] = constraints.bounds.get(name, UNBOUNDED)
    return bounds


@lru_cache(maxsize=64)
def _unbounded(p: int) -> np.ndarray:
    return np.repeat(UNBOUNDED, p).reshape(2, p)


@lru_cache(maxsize=64)
def _tangent_program(p: int, loss: Likelihood, weighted: bool) -> Program:
    names = [str(k) for k in range(p)]
    tangent = total(parameter(name) * variable(name) for name in names) + variable("value")
    return compile_program([Piece(tangent)], [*names, SCALE.value], p, [*names, "value"], loss, weighted)

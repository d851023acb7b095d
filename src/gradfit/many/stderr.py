"""The standard errors of a block's fits, by the rules that `inference` applies to a single fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gradfit.engine.evaluate import tabulate
from gradfit.engine.program import Program, compile_program
from gradfit.inference import diagnostics
from gradfit.lazy import lazy
from gradfit.many import local
from gradfit.many.block import Block
from gradfit.many.plan import Plan
from gradfit.many.solutions import Solutions
from gradfit.models.graph import Node, names, parameter, substitute, variable
from gradfit.models.model import Piece
from gradfit.solvers.shared import Swept

TRUSTED_INFLATION = 1e11  # Beyond it, the kernel's variances may be rounding of what should be infinite.
LEAST_NOISE = 1e-12  # Of the level, for data that do not vary at all.


class Pooled(NamedTuple):
    """What all the curves together say, where they share parameters."""

    swept: Swept  # The reduced gram.
    noise: float
    freedom: float


def noise_squares(plan: Plan, block: Block, solved: Solutions) -> np.ndarray:
    """The sum of squares from which each curve's noise is estimated."""
    if not plan.loss.tuning:
        return solved.cost
    residuals, scale = plan.residuals(block, solved.theta), solved.scale
    pulls, weight, _ = plan.loss.influence(residuals, scale, solved.outcomes.p, block.present)
    return weight * (pulls**2).sum(axis=1)


@dataclass(eq=False)
class StandardErrors:
    plan: Plan
    nodes: Mapping[str, Node]  # What is reported, as formulas of the parameters that are not tied.
    absolute: bool
    pooled: Pooled | None = None

    @lazy
    def _free(self) -> list[int]:
        return [list(self.nodes).index(name) for name in self.plan.layout.free]

    def write(self, block: Block, solved: Solutions, errors: np.ndarray) -> None:
        """Fill a row for each of the nodes, with a column for each curve."""
        plan, outcomes = self.plan, solved.outcomes
        rank: Any = outcomes.p
        if plan.keeps_grams:
            errors[:], rank = self._variances(block, solved.theta, outcomes.gram)
        else:
            errors[[k for k in range(len(errors)) if k not in self._free]] = 0
            errors[self._free] = outcomes.variances.T
            if (shaky := np.flatnonzero(outcomes.inflation > TRUSTED_INFLATION)).size:
                part, theta, rank = block.take(shaky), solved.theta[shaky], np.full(len(block), rank)
                grams = local.measure(plan, part, theta, solved.scale[shaky]).outcomes.gram
                errors[:, shaky], rank[shaky] = self._variances(part, theta, grams)
        noise: Any = 1.0 if self.pooled is None else self.pooled.noise
        if self.pooled is None and not self.absolute:
            freedom = block.counts - rank
            noise = np.where(freedom > 0, noise_squares(plan, block, solved) / freedom, np.inf)
            if not block.spread.all():  # Level data fits exactly, yet says nothing of a peak's place.
                level = block.y[:, 0] * (1 if block.weights is None else block.weights[:, 0])
                noise = np.where(block.spread == 0, np.maximum(noise, (LEAST_NOISE * level) ** 2), noise)
        if not (np.min(noise) > 0 and np.max(noise) < np.inf):  # Of 0 × ∞, the parameter's own factor counts.
            noise = np.where((errors == 0) | (errors == np.inf), 1.0, noise)
        np.sqrt(np.multiply(errors, noise, out=errors), out=errors)
        self._mark_vague(block, solved, errors)

    def _variances(self, block: Block, theta: np.ndarray, grams: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For unit noise; and how many parameters each curve determines."""
        plan, layout, values = self.plan, self.plan.layout, self.plan.named(block, theta)
        swept, variances = Swept.of(grams, plan.moving), np.zeros((len(self.nodes), len(block)))
        conversion = plan.conversion(block) if layout.polynomial else None
        for k, node in enumerate(self.nodes.values()):
            slopes = np.zeros((len(layout.free), len(block)))
            for name, slope in _slopes(node, values, len(block)).items():
                if name in layout.free:
                    slopes[layout.index[name]] = slope
            if conversion is not None and slopes[layout.coefficients].any():
                slopes[layout.coefficients] = np.einsum(
                    "i...,...ij->j...", slopes[layout.coefficients], conversion
                )
            variances[k] = swept.variance(slopes, plan.shared_places, self.pooled and self.pooled.swept)
        return np.where(np.isnan(variances), np.inf, variances), swept.eliminated.sum(axis=0)

    def _mark_vague(self, block: Block, solved: Solutions, errors: np.ndarray) -> None:
        """Make infinite the errors that are finite in arithmetic only, and those that rest on them."""
        plan, layout, large = self.plan, self.plan.layout, np.zeros(len(block), bool)
        for k in np.flatnonzero(plan.moving & (layout.linear == 0)).tolist():
            large |= errors[self._free[k]] > diagnostics.VAGUE * np.abs(solved.theta[:, k])
        if not (rows := np.flatnonzero(large)).size:
            return
        block, theta, own = (
            block.take(rows),
            solved.theta[rows],
            errors[:, rows][self._free].T * plan.moving,
        )
        # Without its level, so that a change far below that level still counts.
        level = np.where(block.spread == 0, block.y[:, 0], 0)[:, None] * block.present
        vague = diagnostics.vague(
            theta, own, layout, lambda some, at: plan.predict(block.take(some), at) - level[some]
        )

        grams = local.measure(plan, block, theta, solved.scale[rows]).outcomes.gram
        covariance = -Swept.of(grams, plan.moving).matrices[:-1, :-1].T
        variances = np.einsum("nii->ni", covariance)
        alike = covariance**2 > diagnostics.ALIKE**2 * variances[:, :, None] * variances[:, None]
        values = plan.named(block, theta)
        sizes = np.abs([values[name] for name in layout.free]).T
        vague |= (alike & vague[:, None]).any(axis=2) & (own > diagnostics.VAGUE * sizes)
        uses = np.array([[name in node.parameters for name in layout.free] for node in self.nodes.values()])
        errors[:, rows] = np.where(diagnostics.rests_on(vague, uses, layout).T, np.inf, errors[:, rows])


@lru_cache(maxsize=2048)
def _program_across_curves(node: Node) -> tuple[tuple[str, ...], Program]:
    """Each curve is a point, and its values are the variables. The parameters are small changes to those."""
    own = names("parameter", node)
    changed = substitute(node, {name: variable(name) + parameter(name) for name in own})
    return own, compile_program([Piece(changed)], own, len(own), own, None)


def _slopes(node: Node, values: Mapping[str, Any], count: int) -> dict[str, Any]:
    if node.op == "parameter" or not node.parameters:
        return dict.fromkeys(node.parameters, 1.0)
    own, program = _program_across_curves(node)
    table = tabulate(program, np.zeros(len(own)), np.array([np.broadcast_to(values[n], count) for n in own]))
    return dict(zip(own, table, strict=False))

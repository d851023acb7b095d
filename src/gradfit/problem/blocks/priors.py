"""Gaussian priors: earlier measurements of parameters or of derived values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gradfit.models.graph import Node, parameter
from gradfit.problem.blocks.block import ResidualBlock
from gradfit.problem.curve import Curve
from gradfit.problem.gradients import linearised

CONFLICT = 3.5  # Standard deviations between a prior and the rest of the fit. Chance gives it once in 2,000.
LEAST_CHECKED = 1e-6  # A residual that keeps less of its variance is set by the prior alone.


class Move(NamedTuple):
    mean: float
    deviation: float
    moved: float  # By the data, in deviations.


@dataclass(frozen=True, eq=False)
class Priors(ResidualBlock):
    stated: Mapping[str, tuple[float, float]]  # The mean and the standard deviation, by name.

    def __len__(self) -> int:
        return len(self.stated)

    def rows(self, curve: Curve, theta: np.ndarray) -> np.ndarray:
        values, rows = curve.named(theta), np.empty((*theta.shape[:-1], len(self), theta.shape[-1] + 1))
        for k, (name, (mean, deviation)) in enumerate(self.stated.items()):
            value, gradient = linearised(curve.layout, _node(curve, name), values, theta.shape[:-1])
            rows[..., k, :-1], rows[..., k, -1] = gradient / deviation, (mean - value) / deviation
        rows[..., :-1] = rows[..., :-1] @ curve.user_gradients
        return rows

    def is_linear(self, curve: Curve) -> bool:
        return self.stated.keys() <= curve.layout.index.keys()

    def redrawn(self, curve: Curve, theta: np.ndarray, rng: np.random.Generator) -> "Priors":
        shifts = rng.normal(size=len(self)) - self.rows(curve, theta)[:, -1]
        pairs = zip(self.stated.items(), shifts.tolist(), strict=True)
        return Priors(
            {name: (mean + shift * deviation, deviation) for (name, (mean, deviation)), shift in pairs}
        )

    def moves(self, curve: Curve, theta: np.ndarray) -> dict[str, Move]:
        pairs = zip(self.stated.items(), self.rows(curve, theta)[:, -1].tolist(), strict=True)
        return {name: Move(*stated, -residual) for (name, stated), residual in pairs}

    def remarks(self, curve: Curve, theta: np.ndarray, leverages: np.ndarray) -> tuple[list[str], list[str]]:
        notes, warnings = [], []
        moves = self.moves(curve, theta).items()
        for (name, (mean, deviation, move)), leverage in zip(moves, leverages, strict=True):
            prior = f"prior of {mean:.10g} ± {deviation:g}"
            notes.append(
                f"{name} has a {prior}, and the data moved it by {round(move, 2) + 0.0:+.2f} deviations."
            )
            if (distance := abs(move) / max(1 - leverage, LEAST_CHECKED) ** 0.5) > CONFLICT:
                warnings.append(
                    f"The data disagree with {name}'s {prior} by {distance:.1f} standard deviations, "
                    "so the fit is a compromise. Check the prior and the model."
                )
        return notes, warnings


def _node(curve: Curve, name: str) -> Node:
    return curve.model.derived.get(name) or parameter(name)

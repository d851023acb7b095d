"""A stiff spring on one combination of the parameters, which all but holds it for a profile."""

from dataclasses import dataclass, replace

import numpy as np

from gradfit.problem.blocks.block import ResidualBlock
from gradfit.problem.curve import Curve


@dataclass(frozen=True, eq=False)
class Tether(ResidualBlock):
    """Its residual is `pull - gradient @ (theta - origin)`."""

    gradient: np.ndarray
    origin: np.ndarray
    pull: float

    def __len__(self) -> int:
        return 1

    def rows(self, curve: Curve, theta: np.ndarray) -> np.ndarray:
        rows = np.empty((*theta.shape[:-1], 1, theta.shape[-1] + 1))
        rows[..., 0, :-1], rows[..., 0, -1] = self.gradient, self.pull - (theta - self.origin) @ self.gradient
        return rows

    def is_linear(self, curve: Curve) -> bool:
        return True

    def redrawn(self, curve: Curve, theta: np.ndarray, rng: np.random.Generator) -> "Tether":
        return replace(self, origin=theta, pull=rng.normal())

    def remarks(self, curve: Curve, theta: np.ndarray, leverages: np.ndarray) -> tuple[list[str], list[str]]:
        return [], []

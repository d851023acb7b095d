"""Residuals beside those of the data. A new kind is a subclass in a file of its own."""

from abc import ABC, abstractmethod

import numpy as np

from gradfit.problem.curve import Curve


class ResidualBlock(ABC):
    """Its noise is of known size. Solvers, the search and the errors see only the rows that it adds."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def rows(self, curve: Curve, theta: np.ndarray) -> np.ndarray:
        """Of [J r], in standard deviations. For a table of `theta`, a matrix for each of its rows."""

    @abstractmethod
    def is_linear(self, curve: Curve) -> bool:
        """Whether J is the same at every `theta`, so that the compiled loop can take the block."""

    @abstractmethod
    def redrawn(self, curve: Curve, theta: np.ndarray, rng: np.random.Generator) -> "ResidualBlock":
        """As it might have been measured, were `theta` the truth."""

    @abstractmethod
    def remarks(self, curve: Curve, theta: np.ndarray, leverages: np.ndarray) -> tuple[list[str], list[str]]:
        """Notes and warnings on a fit. A row's leverage is the share of its residual that the fit absorbs."""

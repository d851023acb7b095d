"""A description of the noise, and the covariance that follows from it."""

import math
from typing import NamedTuple

import numpy as np

from gradfit.noise.correlation import Process, sandwiches
from gradfit.noise.series import Series

NORMAL_95_SQUARED = 3.841458820694124


class Findings(NamedTuple):
    rho: float = 0.0  # The correlation of neighbouring points, where it is allowed for.
    uneven: bool = False
    excess: float = 1.0  # The variance over the stated one, where it is clearly larger.
    structure: bool = False  # Whether the residuals are certainly not independent.
    step: float = 0.0  # Of readings that are rounded more coarsely than their noise.


class Noise(NamedTuple):
    """Noise that is not white. Matrices are in the basis in which JᵀJ is the identity."""

    findings: Findings
    covariance: np.ndarray
    variants: np.ndarray  # The covariance again, with each fitted feature of the noise one error away.
    dof: float
    ceiling: np.ndarray | None = None  # Like a covariance, but of the largest half-widths that there can be.

    def variances(self, gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For quantities with these gradients, a row each: the variance, and its degrees of freedom by
        Satterthwaite's rule. An uncertain rho thus widens the intervals that depend on it."""
        variances = np.einsum("ij,ij->i", gradients @ self.covariance, gradients).clip(0)
        others = np.einsum("kij,ij->ki", gradients @ self.variants, gradients)
        with np.errstate(all="ignore"):
            doubt = np.nan_to_num(np.log(others / variances) ** 2, posinf=0.0).sum(axis=0)
            return variances, np.maximum(2 / (2 / self.dof + doubt), min(2.0, self.dof))

    def through(self, matrix: np.ndarray, added: np.ndarray | float = 0.0) -> "Noise":
        """In another basis, where some other noise may add to it."""
        covariance, variants = (matrix @ own @ matrix.T + added for own in (self.covariance, self.variants))
        if (ceiling := self.ceiling) is not None:
            ceiling = matrix @ ceiling @ matrix.T + NORMAL_95_SQUARED * added
        return Noise(self.findings, covariance, variants, self.dof, ceiling)


class Pattern(NamedTuple):
    """The noise at each entry of a series."""

    findings: Findings = Findings()
    shape: np.ndarray | None = None  # A factor on the process's variance. None for the usual white noise.
    process: Process = Process()  # In units of sigma.
    variants: tuple[tuple[np.ndarray, Process], ...] = ()
    dof: float = math.inf
    ceiling: np.ndarray | None = None  # At each entry, the sum of the squared residuals around it.
    waves: np.ndarray | None = None  # Further disturbances, a row each, which all the entries share.

    def noise(self, series: Series) -> Noise | None:
        if self.shape is None:
            return None
        found = sandwiches(series, [(self.shape, self.process), *self.variants])
        if self.waves is not None:
            found += (moves := series.projected(self.waves)).T @ moves
        found *= series.gain
        if (ceiling := self.ceiling) is not None:
            ceiling = sandwiches(series, [(ceiling, Process())])[0] * series.gain
        noise = Noise(self.findings, found[0], found[1:], self.dof, ceiling)
        return noise if np.isfinite(found).all() else None


class Character(NamedTuple):
    """What the noise is taken to be like, unless the residuals speak against it."""

    law: int = 0  # Of its growth with the curve. The first is even noise.
    rho: float = 0.0


WHITE = Character()

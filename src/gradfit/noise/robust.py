"""A robust fit under uneven noise, as the least-squares problem that behaves like it.

The loss has one scale for all points. Where the noise is larger, more residuals lie beyond it, and the fit
holds on to those points less firmly than their weights say (Huber and Ronchetti, 2009, section 7.6).
"""

from typing import NamedTuple

import numpy as np

from gradfit.noise.unevenness import SHORT, SHORT_MODEL, Refits, Unevenness, unevenness
from gradfit.problem.likelihoods.robust import MAD_OF_NORMAL, OUTLYING
from gradfit.problem.problem import Problem

ROUNDS = 4  # Of clipping the outliers and finding the noise. In each it may grow `OUTLYING` times.
SIZES, QUANTILES = 16, 256  # The loss is tried on so many sizes of noise, each with so many residuals.


class Equivalent(NamedTuple):
    psi_prime: np.ndarray  # Its mean at each point, which acts as that point's weight.
    residuals: np.ndarray  # Under those weights.
    uneven: Unevenness  # Of those residuals.

    def take(self, rows: np.ndarray) -> "Equivalent":
        shape, other, window = self.uneven
        uneven = Unevenness(shape[rows], None if other is None else other[rows], window)
        return Equivalent(self.psi_prime[rows], self.residuals[rows], uneven)


def equivalent(
    problem: Problem, theta: np.ndarray, fitted: np.ndarray, curves: np.ndarray
) -> Equivalent | None:
    """None where the noise is even, or too little is left of it."""
    residuals, uneven = problem.residuals(theta), None
    sizes = np.full(residuals.size, problem.noise)
    dof = np.full(residuals.size, 1 - theta.size / residuals.size)
    for turn in range(ROUNDS):
        clipped, refits = residuals.clip(-OUTLYING * sizes, OUTLYING * sizes), None
        if turn == ROUNDS - 1 and residuals.size <= SHORT and theta.size <= SHORT_MODEL:
            table = np.vstack([np.linalg.qr(problem.table(theta)[:-1].T)[0].T, clipped])
            refits = Refits(table, np.ones(residuals.size), np.zeros(residuals.size))
        if (found := unevenness(clipped**2, dof, fitted, curves, refits)) is None:
            break
        uneven, sizes = found, np.sqrt(found.shape)
        sizes *= np.median(np.abs(residuals) / sizes) / MAD_OF_NORMAL
    if uneven is None or not sizes.min() > 0:
        return None

    def psi(values: np.ndarray) -> np.ndarray:
        found = problem.loss.influence(values, problem.scale, 0)
        return (found.pseudo_residuals.T * found.psi_prime).T

    pool = np.quantile(np.abs(residuals) / sizes, (np.arange(QUANTILES) + 0.5) / QUANTILES)
    grid, core = np.geomspace(sizes.min(), sizes.max(), SIZES), pool * (pool < OUTLYING)
    table = psi(np.outer(grid, pool))
    # For Gaussian noise the mean of ψ′ is the slope of ψ (Stein, 1981), which is far less noisy.
    slopes = table @ core / (core @ core) / grid * np.mean(pool < OUTLYING)
    psi_prime, squares = (
        np.exp(np.interp(np.log(sizes), np.log(grid), np.log(row)))
        for row in (slopes, (table**2).mean(axis=1))
    )
    shape = squares / psi_prime
    # Huber's correction for few points, among those that hold the noise.
    few_points = 1 + theta.size * (shape**2 @ (1 - psi_prime)) / shape.sum() ** 2
    other = None if uneven.other is None else shape * uneven.other / uneven.shape
    pseudo_residuals = few_points * psi(residuals) / np.sqrt(psi_prime)
    return Equivalent(psi_prime, pseudo_residuals, Unevenness(shape, other, uneven.window))

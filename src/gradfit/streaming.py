"""`gradfit.fit` for one curve beyond memory: the search sees a sample, and the final fit every point."""

import math
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import numpy as np

from gradfit.data.chunks import Chunks
from gradfit.data.points import Dataset
from gradfit.inference.covariance import Covariance
from gradfit.inference.quality import Quality, Statistics
from gradfit.inference.uncertainty import Effort, NoiseModel, Uncertainty
from gradfit.problem.problem import Problem
from gradfit.progress import progress
from gradfit.result import Result
from gradfit.search.given import Caution
from gradfit.solvers.breaks import breaks_of
from gradfit.solvers.chunked import ChunkedProblem
from gradfit.solvers.local import solve

STRUCTURE = Caution(
    "The residuals have structure. The model is probably wrong, or the noise is correlated, "
    "and the errors and intervals do not allow for that."
)
COARSE_STEP = Caution(
    "A step was placed on a sample of the points. Fit a window around it to place it exactly."
)


def fit_in_chunks(
    x: Any, y: Any, sigma: Any, wanted: Collection[str], fit: Callable[[Dataset], Result]
) -> Result:
    """`fit` makes the fit of a sample. The result keeps that sample for its plots."""
    with progress("Fitting") as report:
        chunks = Chunks(x, y, sigma, wanted, lambda: report(0))
        rough = fit(chunks.sample)
        sample = rough.solution.problem
        found = solve(ChunkedProblem.like(sample, chunks), rough.solution.theta)
        assert isinstance(found.problem, ChunkedProblem)
        covariance, sums = Covariance.of(found), np.array(found.problem.each(_sums, found.theta)).T
    if breaks_of(sample.curve.layout) and rough.converged and found.cost < math.inf:
        found.failure = None  # A corner that sits on a point stalls the solver, as it did on the sample.
    solution, n = replace(found, problem=found.problem.on(sample.points)), chunks.count
    note = f"Fitted all {n:,} points in chunks. The search and the plots use {len(sample.points):,} of them."
    noise, jumps = rough.uncertainty.noise, rough.uncertainty.jumps
    cautions = [STRUCTURE] * bool(noise and noise.findings.structure) + [COARSE_STEP] * bool(jumps)

    # The solution holds only the sample, so all that depends on the number of points is given with it.
    if sample.loss.is_robust:  # Only the sample's residuals are at hand.
        covariance = covariance._replace(variance=Covariance.of(solution).variance)
    white = NoiseModel(None, rough.uncertainty.noise_model.scatter, np.zeros(found.theta.size))
    errors = Uncertainty(solution, covariance, noise_model=white, effort=Effort.TANGENT)
    rss, squares = sums[:2].sum(axis=1).tolist()
    weight, mean, within = sums[2:]
    total = within.sum() + weight @ (mean - np.average(mean, weights=weight)) ** 2
    quality = Quality.of_sums(errors, n, rss, float(total), float(within.sum() + weight @ mean**2))
    return replace(
        rough,
        solution=solution,
        search_notes=(*rough.search_notes, note, *cautions),
        given_uncertainty=errors,
        given_statistics=Statistics(n, 0, rss, math.sqrt(squares / n), None, quality),
    )


def _sums(problem: Problem, theta: np.ndarray) -> tuple[float, ...]:
    """A chunk's weighted and plain squared residuals; its weight, its mean and its spread about that."""
    points = problem.points
    errors, weights = points.y - problem.predict(theta), points.weigh(np.ones(len(points))) ** 2
    mean = np.average(points.y, weights=weights)
    squares = np.square(errors, out=errors)
    return (
        (squares * weights).sum(),
        squares.sum(),
        weights.sum(),
        mean,
        ((points.y - mean) ** 2 * weights).sum(),
    )

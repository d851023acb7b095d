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
from gradfit.inference.uncertainty import Effort, Uncertainty
from gradfit.inference.widths import NoiseModel
from gradfit.noise.detection import CERTAIN
from gradfit.noise.pattern import Findings, Noise
from gradfit.problem.problem import Problem
from gradfit.progress import progress
from gradfit.result import Result
from gradfit.search.given import Caution
from gradfit.solvers.breaks import breaks_of
from gradfit.solvers.chunked import ChunkedProblem
from gradfit.solvers.local import solve

RUN = 256  # Neighbouring points. Their sums show correlation that a sample is too thin for.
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
    cautions = [COARSE_STEP] * bool(rough.uncertainty.jumps)

    # The solution holds only the sample, so all that depends on the number of points is given with it.
    if sample.loss.is_robust:  # Only the sample's residuals are at hand.
        covariance = covariance._replace(variance=Covariance.of(solution).variance)
    noise = _noise(rough.uncertainty, covariance, n, sums[5].sum() / sums[0].sum())
    errors = Uncertainty(solution, covariance, noise_model=noise, effort=Effort.TANGENT)
    rss, squares = sums[:2].sum(axis=1).tolist()
    weight, mean, within = sums[2:5]
    total = within.sum() + weight @ (mean - np.average(mean, weights=weight)) ** 2
    quality = Quality.of_sums(errors, n, rss, float(total), float(within.sum() + weight @ mean**2))
    return replace(
        rough,
        solution=solution,
        search_notes=(*rough.search_notes, note, *cautions),
        given_uncertainty=errors,
        given_statistics=Statistics(n, 0, rss, math.sqrt(squares / n), None, quality),
    )


def _noise(sample: Uncertainty, covariance: Covariance, n: int, in_runs: float) -> NoiseModel:
    """The sample's, for all the points. Sums over runs vary `in_runs` times as much as white noise's."""
    noise, share = sample.noise, len(sample.solution.problem.points) / n
    if not in_runs > 1 + CERTAIN * math.sqrt(2 * RUN / n):
        in_runs = 1.0
    elif noise is None:
        white = np.eye(sample.factor.rank) * sample.variance
        noise = Noise(Findings(), white, white[None][:0], n / RUN)
    if noise is not None:
        # More points do little against swings that are slow enough for the sample to see.
        slow = 1 - noise.covariance.shape[0] * sample.variance / noise.covariance.trace()
        slow = max(slow, 0.0) if noise.findings.rho else 0.0
        gain = min(slow + (1 - slow) * in_runs * share, 1.0)
        noise = noise.through(covariance.factor.basis_of(sample.factor) * math.sqrt(gain))
        if in_runs > 1 and not noise.findings.rho:
            noise = noise._replace(findings=noise.findings._replace(rho=(in_runs - 1) / (in_runs + 1)))
    return NoiseModel(noise, sample.noise_model.scatter, np.zeros(len(covariance.jumps)))


def _sums(problem: Problem, theta: np.ndarray) -> tuple[float, ...]:
    """A chunk's weighted and plain squared residuals; its weight, its mean and its spread about that; and
    the squares of its weighted residuals' sums over runs."""
    points = problem.points
    errors, weights = points.y - problem.predict(theta), points.weigh(np.ones(len(points))) ** 2
    mean = np.average(points.y, weights=weights)
    runs = np.add.reduceat(points.weigh(errors), np.arange(0, len(points), RUN))
    squares = np.square(errors, out=errors)
    return (
        (squares * weights).sum(),
        squares.sum(),
        weights.sum(),
        mean,
        ((points.y - mean) ** 2 * weights).sum(),
        float(runs @ runs),
    )

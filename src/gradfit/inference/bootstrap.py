"""Intervals from refits to the fitted curve plus resampled noise."""

import math
from collections.abc import Callable

import numpy as np

from gradfit.inference.estimate import Interval
from gradfit.inference.refit import nearby, whole_number
from gradfit.inference.student import NORMAL_95
from gradfit.inference.uncertainty import Uncertainty
from gradfit.models.functions import compute
from gradfit.noise.correlation import accumulated
from gradfit.problem.problem import Problem
from gradfit.progress import progress
from gradfit.solvers.breaks import breaks_of, scan_breaks
from gradfit.solvers.minimise import minimise_each, solve_table
from gradfit.threads import in_order, spans

MOST_REFITS = 1_000_000
NUMBERS_PER_BATCH = 1 << 16
_NO_LIMITS = np.array([[-np.inf], [np.inf]])
Draw = Callable[[np.random.Generator, int], np.ndarray]  # A row of y for each refit.
PRECISION = 0.02  # Of a refit, in standard errors. Percentiles of a thousand refits are less exact.
FEWEST_RESIDUALS = 9  # Fewer say nothing of the noise's distribution.


def bootstrap(uncertainty: Uncertainty, n: int, seed: int) -> dict[str, Interval]:
    n = whole_number("The number of refits", n, 2, MOST_REFITS)
    seed = whole_number("seed", seed, 0, math.inf)
    solution, curve = uncertainty.solution, uncertainty.solution.problem.curve
    samples = curve.to_user(_refits(uncertainty, n, seed)) if curve.free else np.empty((1, 0))
    values = uncertainty.values | dict(zip(curve.free, samples.T, strict=True))
    values |= {name: compute(node, values) for name, node in curve.layout.tied.items()}
    table = np.array([np.broadcast_to(values[name], len(samples)) for name in curve.model.parameters])
    table = table[:, np.isfinite(table).all(axis=0)]
    middle = np.array([uncertainty.values[name] for name in curve.model.parameters])
    ends = np.quantile(table, [0.025, 0.975], axis=1) if table.size else middle + _NO_LIMITS

    # Percentiles take the noise for known. Stretching them as Student's t does the Gaussian makes up for it.
    free = np.isin(curve.model.parameters, curve.free)
    ends = middle + (ends - middle) * (uncertainty.student / NORMAL_95)
    lost = np.isinf(uncertainty.stderr) & ~np.isin(range(len(curve.free)), uncertainty.jumps)
    ends[:, free] = np.where(lost, _NO_LIMITS, ends[:, free]).clip(*solution.problem.bounds)
    return {name: (low, high) for name, low, high in zip(curve.model.parameters, *ends.tolist(), strict=True)}


def _refits(uncertainty: Uncertainty, n: int, seed: int) -> np.ndarray:
    """A row of `theta` for each refit. One that fails is NaN."""
    theta = uncertainty.solution.theta
    problem, draw = _resampling(uncertainty)
    points, layout = problem.points, problem.curve.layout
    settings = nearby(len(points), PRECISION)
    in_python = (
        not problem.is_compiled or problem.blocks or breaks_of(layout) or len(points) > NUMBERS_PER_BATCH
    )

    def one(y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        own = problem.on(problem.remeasured(theta, y))
        own.blocks = tuple(block.redrawn(own.curve, theta, rng) for block in own.blocks)
        found = minimise_each(own, theta[None], settings)[0]
        return scan_breaks(own, found.theta, float(found.cost))[0] if found.cost < np.inf else theta * np.nan

    def batch(span: tuple[int, int]) -> np.ndarray:
        # A stream for each batch, so that the threads' order does not matter.
        y = draw(rng := np.random.default_rng([seed, span[0]]), span[1] - span[0])
        if in_python:
            return np.array([one(row, rng) for row in y])
        x, _, weights, counts = problem.tables
        starts, bounds = problem.values(theta)[None], problem.bounds[None]
        found = solve_table(problem.program, (x, y, weights, counts), starts, bounds, layout.linear, settings)
        return np.where(np.isfinite(found.cost)[:, None], found.theta, np.nan)

    size = max(1, min(n // 4, NUMBERS_PER_BATCH * 16 // (len(points) * max(16, theta.size**2))))
    batches, found = spans(n, size), []
    with progress("Bootstrap", len(batches)) as report:
        for thetas in in_order(batch, batches, 1 if in_python else None):
            found.append(thetas)
            report(len(found))
    return np.concatenate(found)


def _resampling(uncertainty: Uncertainty) -> tuple[Problem, Draw]:
    """The problem to refit, and noise for it like the real one: as uneven, and as correlated."""
    solution = uncertainty.solution
    series, pattern = uncertainty.examine()
    problem = solution.problem.on(solution.problem.points.in_order())
    rho, _, share = pattern.process
    if pattern.shape is None:
        fitted = problem.predict(solution.theta)
        if problem.loss.models_variance and problem.noise_is_known:
            return problem, lambda rng, count: problem.loss.simulate(rng, fitted, count, problem.weights)
        pool, deviations = problem.residuals(solution.theta), np.ones(1)
        if problem.loss.models_variance:
            deviations = problem.weights / problem.reweighted(solution.theta).weights
        size = math.sqrt(uncertainty.variance if uncertainty.variance < math.inf else 0.0)
    else:  # On the merged points, where the loss has become a weight.
        problem, fitted, deviations = series.problem, series.fitted, np.sqrt(pattern.shape)
        pool, size = series.residuals / deviations, math.sqrt(pattern.process.variance)
        pool = pool[1:] - rho * share * pool[:-1] if rho else pool
    if problem.loss.is_quadratic:
        pool = pool - pool.mean()
        pool = pool / pool.std() if pool.size >= FEWEST_RESIDUALS and pool.std() > 0 else np.empty(0)
        pool *= size
    else:  # A robust loss meets the residuals as they are, outliers and all, on either side.
        pool = np.append(pool, -pool) * math.sqrt(pool.size / max(uncertainty.dof, 1))
    deviations = deviations / problem.points.weigh(np.ones(fitted.size))

    def white(rng: np.random.Generator, count: int) -> np.ndarray:
        shape = (count, fitted.size)
        return pool.take(rng.integers(pool.size, size=shape)) if pool.size else rng.normal(0, size, shape)

    def draw(rng: np.random.Generator, count: int) -> np.ndarray:
        noise = white(rng, count)
        if rho:
            noise[:, 1:] *= np.sqrt(1 - series.links(rho, slice(1, None)) ** 2)
            noise = accumulated(noise, series.links(rho))
        if share < 1:
            noise = math.sqrt(share) * noise + math.sqrt(1 - share) * white(rng, count)
        noise *= deviations
        if pattern.waves is not None:
            noise += (
                rng.normal(size=(count, len(pattern.waves)))
                @ pattern.waves
                / problem.points.weigh(np.ones(1))
            )
        noise += fitted
        return noise

    return problem, draw

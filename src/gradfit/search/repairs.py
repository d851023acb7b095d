"""Draws that are too far off for least squares to improve: undefined, or wrong by many decades."""

import numpy as np

from gradfit.problem.problem import Problem
from gradfit.solvers.marquardt import Settings
from gradfit.solvers.minimise import iterate

CLIMBERS, MOST_CLIMBS, PATIENCE = 16, 60, 12  # Draws, and changes to each: in all, and in a row with no gain.
CHANGED_SHARE, FLIPPED_SHARE = 0.5, 0.1  # Of the parameters, in one change.
STRIDES = 0.03, 0.3, 1, 3  # Of a change's logarithm: a position needs fine ones, a size coarse ones.
MANY_DECADES = 1e3  # The ratio of the largest size to the smallest.
LOG_FITS, IN_LOGS = 6, Settings(tolerance=1e-3, evaluations=30, damping=1e-2)


def made_finite(problem: Problem, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The best draws, changed at random for as long as that leaves no more points undefined.

    A cost that is NaN says nothing of where the model's domain lies, but the count of such points does.
    """

    def undefined(rows: np.ndarray) -> np.ndarray:
        return np.array([np.count_nonzero(~np.isfinite(problem.predict(theta))) for theta in rows], int)

    counts = undefined(draws)
    best = np.argsort(counts, kind="stable")[:CLIMBERS]
    draws, counts, idle = draws[best], counts[best], 0
    for _ in range(MOST_CLIMBS):
        if idle == PATIENCE or not (rows := np.flatnonzero(counts)).size:
            break
        shape = rows.size, draws.shape[1]
        factors = rng.lognormal(0, rng.choice(STRIDES, (rows.size, 1)), shape)
        factors *= np.where(rng.random(shape) < FLIPPED_SHARE, -1, 1)
        trials = (draws[rows] * np.where(rng.random(shape) < CHANGED_SHARE, factors, 1)).clip(*problem.bounds)
        gains = counts[rows] - undefined(trials)
        draws[rows[gains >= 0]] = trials[gains >= 0]
        counts[rows] -= np.maximum(gains, 0)
        idle = 0 if gains.max() > 0 else idle + 1
    return draws[counts == 0]


def spans_decades(problem: Problem) -> bool:
    """Whether small values count as much as far larger ones. A curve that is decades too low is then as good
    as no curve at all, and far better than one that is too high, so least squares gives up on it."""
    weights = problem.points.weights
    return weights is not None and bool(weights.max() > MANY_DECADES * weights.min())


@np.errstate(all="ignore")
def fitted_in_logs(problem: Problem, draws: np.ndarray) -> list[np.ndarray]:
    """The best draws, fitted by the logarithms of their sizes to the logarithm of y.

    Near and below zero, arcsinh stands in for the logarithm.
    """
    points, (lower, upper) = problem.points, problem.bounds
    floor = np.abs(points.y[points.y != 0]).min(initial=np.inf)
    wanted, weights = np.arcsinh(points.y / floor), points.weigh(np.ones(len(points)))

    def fitted(start: np.ndarray) -> np.ndarray:
        def gram(logs: np.ndarray) -> np.ndarray:
            theta = (start * np.exp(logs)).clip(lower, upper)
            table, curve = problem.table(theta), problem.predict(theta)
            table[:-1] *= theta[:, None] / (weights * np.hypot(curve, floor))
            table[-1] = wanted - np.arcsinh(curve / floor)
            return table @ table.T

        zeros = np.zeros(start.size)
        end = iterate(gram, zeros, np.add.outer([-np.inf, np.inf], zeros), zeros, IN_LOGS)[0]
        return (start * np.exp(end.theta)).clip(lower, upper)

    # A curve of the right shape is a better start than a level one of the right height.
    misfits = [np.std(wanted - np.arcsinh(problem.predict(theta) / floor)) for theta in draws]
    return [fitted(start) for start in draws[np.argsort(misfits)[:LOG_FITS]]]

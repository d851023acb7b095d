"""Least squares by QR, for problems whose normal equations have too few digits left."""

from typing import NamedTuple

import numpy as np

from gradfit.problem.problem import Problem
from gradfit.threads import spans

ROWS_AT_A_TIME = 1 << 14
SINGULAR = 1e-13  # Of the largest singular value, with columns of equal length. Below it lies rounding.
# Shares of the cost: its rounding; a gain that is none at all; and one not worth a step that has failed.
SUM_ROUNDING, NO_GAIN, NEGLIGIBLE_GAIN = 1e-14, 1e-24, 1e-9
SHRINKING = 0.25  # Near a minimum, each step's gain is below this share of the one before.
BACKTRACKING = 0.25 ** np.arange(6)  # The shares of a step that are tried.


def triangle(problem: Problem, theta: np.ndarray) -> np.ndarray:
    """R of the QR factors of [J r], built up in parts, so that J is never held whole."""
    size = theta.size + 1
    # An untraced function is called on all of x, whichever rows are wanted.
    whole = not problem.evaluator.is_pointwise or len(problem.points) <= ROWS_AT_A_TIME
    parts = (
        problem.on(problem.points.take(slice(*span))) for span in spans(len(problem.points), ROWS_AT_A_TIME)
    )
    factor = np.concatenate([problem.block_rows(theta), np.zeros((size, size))])
    for part in [problem] if whole else parts:
        table = part.table(theta)
        if not np.isfinite(table).all():
            return np.full((size, size), np.nan)
        factor = np.asarray(np.linalg.qr(np.concatenate([table.T, factor]), mode="r"))
    return factor


class Directions(NamedTuple):
    """The singular value decomposition of J, with its columns scaled to equal length."""

    column_norms: np.ndarray
    singular: np.ndarray
    vectors: np.ndarray  # A row for each singular value.
    projected_residuals: np.ndarray  # The residual's part along each.

    @classmethod
    def of(cls, factor: np.ndarray, moving: np.ndarray | slice = slice(None)) -> "Directions":
        columns = factor[:, :-1][:, moving]
        column_norms = np.sqrt((columns**2).sum(axis=0))
        column_norms[column_norms == 0] = 1.0
        left, singular, vectors = np.linalg.svd(columns / column_norms, full_matrices=False)
        return cls(column_norms, singular, vectors, factor[:, -1] @ left)

    @property
    def determined(self) -> np.ndarray:
        return self.singular > SINGULAR * self.singular.max(initial=0.0)

    def step(self, moving: np.ndarray) -> tuple[np.ndarray, float]:
        """Gauss and Newton's, and the decrease in cost that it promises."""
        keep, step = self.determined, np.zeros(moving.size)
        step[moving] = (
            (self.projected_residuals[keep] / self.singular[keep]) @ self.vectors[keep] / self.column_norms
        )
        return step, float(self.projected_residuals[keep] @ self.projected_residuals[keep])


def free_to_move(problem: Problem, theta: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """False where the gradient presses a parameter against its bound."""
    lower, upper = problem.bounds
    return np.where(factor[:, -1] @ factor[:, :-1] > 0, theta < upper, theta > lower)


def polish(problem: Problem, theta: np.ndarray, steps: int = 40) -> tuple[list[np.ndarray], bool]:
    """Gauss-Newton steps while they shrink or pay. Returns rows of the cost and `theta`, and whether the
    last is a minimum to the precision of the arithmetic."""
    lower, upper = problem.bounds
    rows: list[np.ndarray] = []
    cost, previous = problem.gram(theta)[-1, -1], np.inf
    for _ in range(steps):
        factor = triangle(problem, theta)
        moving = free_to_move(problem, theta, factor)
        if not (np.isfinite(factor).all() and moving.any()):
            break
        step, expected = (found := Directions.of(factor, moving)).step(moving)
        rounding = np.finfo(float).eps ** 2 * float(((found.column_norms * theta[moving]) ** 2).sum())
        rounding_error = SUM_ROUNDING * cost + np.sqrt(rounding) * np.sqrt(cost) + rounding
        if expected <= rounding_error and (expected > SHRINKING * previous or expected <= NO_GAIN * cost):
            return rows, True
        for share in BACKTRACKING:
            trial = (theta + share * step).clip(lower, upper)
            if (trial_cost := problem.gram(trial)[-1, -1]) < cost + (
                rounding_error if expected <= rounding_error else 0
            ):
                break
        else:
            return rows, expected <= max(rounding_error, NEGLIGIBLE_GAIN * cost)
        theta, cost, previous = trial, trial_cost, expected
        rows.append(np.append(cost, theta))
    return rows, False


@np.errstate(all="ignore")
def is_within_noise(problem: Problem, theta: np.ndarray) -> bool:
    """Whether the minimum is within half a standard error, or near and lost in the cost's jitter."""
    moving = free_to_move(problem, theta, factor := triangle(problem, theta))
    if not (np.isfinite(factor).all() and moving.any()):
        return False
    step, gain = Directions.of(factor, moving).step(moving)
    shares = np.linspace(0, 1, 6)
    costs = np.array([problem.gram((theta + share * step).clip(*problem.bounds))[-1, -1] for share in shares])
    jitter, variance = np.abs(np.diff(costs, 3)).max(), costs[0] / len(problem.points)
    return bool(gain < 0.25 * variance or gain < min(3 * jitter, 3 * theta.size * variance))

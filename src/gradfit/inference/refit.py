"""What the intervals that refit the model have in common."""

from numbers import Integral
from typing import Any

from gradfit.errors import InputError
from gradfit.models.constraints import UNBOUNDED, Constraints
from gradfit.problem.problem import Problem
from gradfit.solvers.marquardt import Settings


def nearby(n: int, precision: float) -> Settings:
    """For fits that start close to their minimum and must end within `precision` standard errors of it."""
    return Settings(tolerance=precision**2 / n, evaluations=200, damping=1e-7, linear_damping=0.01)


def whole_number(name: str, value: Any, least: int, most: float) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        limit = f" to {most:,}" if most < float("inf") else ""
        raise InputError(f"{name} is {value!r}, but must be a whole number from {least}{limit}.")
    return int(value)


def constraints_of(problem: Problem) -> Constraints:
    """What the user said about the parameters, resolved, without the starts."""
    curve = problem.curve
    limits = zip(curve.free, map(tuple, problem.bounds.T.tolist()), strict=True)
    return Constraints(
        bounds={name: pair for name, pair in limits if pair != UNBOUNDED},
        fixed=dict(zip(curve.layout.fixed, curve.constants.tolist(), strict=False)),
        ties=curve.layout.ties,
    )

"""What is to be fitted and how: all of a request but the data. Every front end makes one."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

from gradfit.errors import InputError
from gradfit.models.constraints import Constraints
from gradfit.problem.likelihoods import Likelihood, loss_named

ModelLike = str | Callable[..., Any]
DOSE_RESPONSES = ("dose_response", "dose_response5")


class FitSpec(NamedTuple):
    """Names are checked later, against the model that the search settles on."""

    model: ModelLike  # Without its left side.
    constraints: Constraints
    loss: Likelihood
    solver: Any
    test: float
    seed: int

    @classmethod
    def checked(
        cls,
        model: ModelLike,
        constraints: Constraints,
        loss: str = "squares",
        relative_sigma: bool = False,
        seed: int = 0,
        solver: Any = "lm",
        test: float = 0.0,
    ) -> "FitSpec":
        if not (type(seed) is int or isinstance(seed, Integral)) or seed < 0:
            raise InputError(f"seed is {seed!r}, but must be a whole number from 0.")
        likelihood = loss_named(loss, relative_sigma)
        if likelihood.level_range and isinstance(model, str) and model.strip() in DOSE_RESPONSES:
            plateaus = dict.fromkeys({"top", "bottom"} - constraints.ties.keys(), likelihood.level_range)
            constraints = replace(constraints, bounds={**plateaus, **constraints.bounds})
        return cls(model, constraints, likelihood, solver, test, seed)

    @property
    def descends(self) -> bool:
        return not (isinstance(self.solver, str) and self.solver in ("lm", "local"))

    def check_left_side(self, left_side: str) -> None:
        if left_side and self.loss.models_variance:
            raise InputError(
                f"The {self.loss.name} loss describes y itself, not {left_side}. Solve the formula for y."
            )

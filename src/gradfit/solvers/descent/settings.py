"""`Descent`: what the user may say about a run."""

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from gradfit.errors import InputError, unknown
from gradfit.solvers.descent.rules import METHODS

MOST_EPOCHS = 10_000_000

# The factor on the rate, from the number of epochs done and the number asked for.
SCHEDULES: dict[str, Callable[[np.ndarray, Any], np.ndarray]] = {
    "constant": lambda done, _: np.ones(done.size),
    "inverse": lambda done, _: 1 / (1 + done),
    "inverse_sqrt": lambda done, _: 1 / np.sqrt(1 + done),
    "exponential": lambda done, _: 0.95**done,
    "step": lambda done, _: 0.5 ** (done // 10),
    "linear": lambda done, epochs: 1 - np.minimum(done / epochs, 1),
    "cosine": lambda done, epochs: (1 + np.cos(np.pi * np.minimum(done / epochs, 1))) / 2,
}
_NEED_EPOCHS = ("linear", "cosine")
_RULES: dict[str, tuple[type, Callable[[Any], bool], str]] = {
    "epochs": (Integral, lambda n: 1 <= n <= MOST_EPOCHS, f"a whole number from 1 to {MOST_EPOCHS:,}"),
    "batch_size": (Integral, lambda n: n >= 1, "a whole number from 1"),
    "momentum": (Real, lambda share: 0 <= share < 1, "a number from 0 to below 1, such as 0.9"),
    "target": (Real, lambda loss: 0 <= loss < math.inf, "a mean loss from 0"),
}


class Step(NamedTuple):
    """What a callback is shown after each epoch."""

    epoch: int  # From 1.
    loss: float  # The mean over the training points.
    params: dict[str, float]


@dataclass(frozen=True)
class Descent:
    """Gradient descent with settings, for `fit(..., solver=Descent(...))`.

    Args:
        method: "gd" (all points a step), "sgd" (one point a step), "minibatch" or "adam".
        rate: One number, or one for each free parameter by name. A step is then exactly
            `parameter -= rate * gradient of the batch's mean loss`. With None, the steps are chosen.
        epochs: Passes over the points: exactly this many with a rate, and at most this many without.
        batch_size: Points a step, for "minibatch" and "adam". The default is 32.
        shuffle: Whether each epoch takes the points in a new order, which the fit's `seed` decides.
        momentum: From 0 to below 1. For "adam" it is β₁.
        schedule: How the rate falls from epoch to epoch: "constant", "inverse", "inverse_sqrt",
            "exponential", "step", "linear", "cosine", or a function from the epochs done to a factor.
        target: Stop when the mean loss is at or below this.
        callback: Called with a `Step` after each epoch. It stops the run by returning True.
    """

    method: str
    _: KW_ONLY
    rate: float | Mapping[str, float] | None = None
    epochs: int | None = None
    batch_size: int | None = None
    shuffle: bool = True
    momentum: float | None = None
    schedule: str | Callable[[int], float] | None = None
    target: float | None = None
    callback: Callable[[Step], Any] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.method, str) or self.method not in METHODS:
            raise unknown("descent method", self.method, METHODS)
        if isinstance(self.rate, Mapping):
            object.__setattr__(self, "rate", dict(self.rate))
            rates = {f"The rate for {name}": rate for name, rate in self.rate.items()}
        else:
            rates = {"rate": self.rate} if self.rate is not None else {}
        for what, rate in rates.items():
            _check(what, rate, Real, lambda rate: 0 < rate < math.inf, "a positive number")
        for what, rule in _RULES.items():
            if (value := getattr(self, what)) is not None:
                _check(what, value, *rule)
        method = METHODS[self.method]
        if not method.resizable and self.batch_size not in (None, method.batch_size):
            takes = "one point" if method.batch_size else "all the points"
            raise InputError(f"{self.method!r} takes {takes} a step. For a batch_size, use 'minibatch'.")
        if not isinstance(self.shuffle, bool | np.bool_):
            raise InputError(f"shuffle is {self.shuffle!r}, but must be True or False.")
        if self.callback is not None and not callable(self.callback):
            raise InputError(f"callback is {self.callback!r}, but must be a function of one step.")
        if self.schedule is not None and not callable(self.schedule):
            if not isinstance(self.schedule, str) or self.schedule not in SCHEDULES:
                raise unknown("schedule", self.schedule, SCHEDULES)
            if self.schedule in _NEED_EPOCHS and self.epochs is None:
                raise InputError(f"The {self.schedule} schedule ends at the last epoch. Give epochs too.")

    @classmethod
    def of(cls, solver: Any) -> "Descent":
        """From the `solver` of `fit`."""
        if isinstance(solver, Descent):
            return solver
        if not isinstance(solver, str) or solver not in METHODS:
            raise unknown("solver", solver, ["lm", *METHODS])
        return cls(solver)

    def factors(self, done: int, count: int) -> np.ndarray:
        """What the schedule multiplies the rate by in the next `count` epochs."""
        if not callable(self.schedule):
            return SCHEDULES[self.schedule or "constant"](np.arange(done, done + count), self.epochs)
        found = [self.schedule(epoch) for epoch in range(done, done + count)]
        for factor in found:
            _check("The schedule's factor", factor, Real, lambda f: 0 <= f < math.inf, "a number from 0")
        return np.array(found, float)


def _check(what: str, value: Any, kind: type, holds: Callable[[Any], bool], wanted: str) -> None:
    if isinstance(value, bool) or not isinstance(value, kind) or not holds(value):
        raise InputError(f"{what} is {value!r}, but must be {wanted}.")

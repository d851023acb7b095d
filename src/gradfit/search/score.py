"""The one score by which models are compared: a deviance, plus a penalty for the parameters. Lower wins."""

import math
from typing import NamedTuple

from gradfit.problem.problem import Problem

DETAIL = 0.1  # One parameter sets how much a curve varies. Each further one changes about this share of that.


class Penalty(NamedTuple):
    each: float
    first: tuple[float, ...] = ()  # Those of the first few parameters, where they differ.


AKAIKE = Penalty(2.0)


def schwarz(n: int) -> Penalty:
    """That of BIC, among n points."""
    return Penalty(math.log(n))


def zellner(g: float) -> Penalty:
    """That of the g-prior, under which the level is free."""
    return Penalty(math.log1p(DETAIL * g), (0.0, math.log1p(g)))


def score(deviance: float, n_free: int, penalty: Penalty) -> float:
    first = penalty.first[: int(n_free)]
    return deviance + sum(first) + (n_free - len(first)) * penalty.each


def deviance(problem: Problem, cost: float, n: int) -> float:
    """Minus twice the log likelihood, without the terms that are the same for every model."""
    if problem.noise_is_known:
        return cost
    return -math.inf if cost <= 0 else n * math.log(cost / n)

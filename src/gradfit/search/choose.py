"""From a model with open choices to the one that is fitted."""

from collections.abc import Sequence
from typing import NamedTuple

from gradfit.data.points import Points
from gradfit.models.constraints import Constraints
from gradfit.models.language import Terms
from gradfit.models.losses import Loss
from gradfit.models.model import Model, build_model
from gradfit.search.single import best_fit
from gradfit.solvers.problem import Problem
from gradfit.solvers.solution import Solution


class Rival(NamedTuple):
    """A model that was considered. `behind` is on the scale of BIC: 0 for the choice, and over 10 is far."""

    model: str
    behind: float


class Found(NamedTuple):
    solution: Solution
    notes: tuple[str, ...] = ()
    ranking: Sequence[Rival] = ()


def search(
    model: Model | Terms,
    variables: tuple[str, ...],
    points: Points,
    known: Constraints,
    loss: Loss,
    seed: int,
) -> Found:
    if not isinstance(model, Model):
        model = build_model(model, variables)
    resolved = known.resolve(model)
    return Found(*best_fit(Problem.of(model, resolved, points, loss), resolved.start, seed))

"""Errors that are more than a sigma for each y. Each kind has its own points, and its own problem."""

from gradfit.data.points import Points
from gradfit.problem.problem import Problem
from gradfit.problem.stated.correlated import CorrelatedPoints, CorrelatedProblem
from gradfit.problem.stated.orthogonal import OrthogonalProblem, UncertainPoints

__all__ = ["CorrelatedPoints", "UncertainPoints", "posed_on"]


def posed_on(problem: Problem, points: Points) -> Problem:
    """The same problem, of the kind that these points need."""
    kinds: dict[type, type[Problem]] = {
        CorrelatedPoints: CorrelatedProblem,
        UncertainPoints: OrthogonalProblem,
    }
    kind = kinds.get(type(points), Problem)
    return kind(problem.curve, points, problem.bounds, problem.loss, problem.scale, problem.blocks)

"""Errors that are more than a sigma for each y. This is the one place that tells their kinds apart."""

from gradfit.data.points import Points
from gradfit.problem.likelihoods import Likelihood
from gradfit.problem.problem import Problem
from gradfit.problem.stated.correlated import CorrelatedPoints, CorrelatedProblem
from gradfit.problem.stated.orthogonal import OrthogonalProblem, UncertainPoints
from gradfit.problem.stated.problem import StatedProblem

__all__ = ["PROBLEMS", "CorrelatedPoints", "UncertainPoints", "posed_on"]
PROBLEMS: dict[type, type[StatedProblem]] = {
    CorrelatedPoints: CorrelatedProblem,
    UncertainPoints: OrthogonalProblem,
}


def posed_on(problem: Problem, points: Points, loss: Likelihood | None = None) -> Problem:
    """The same problem, of the kind that these points need."""
    kind = PROBLEMS.get(type(points), Problem)
    return kind(problem.curve, points, problem.bounds, loss or problem.loss, problem.scale, problem.blocks)

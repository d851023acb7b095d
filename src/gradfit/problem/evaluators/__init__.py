"""The ways to compute a model. This is the one place that tells kinds of model apart."""

from gradfit.models.model import Model
from gradfit.problem.evaluators.black_box import BlackBox
from gradfit.problem.evaluators.evaluator import Evaluator
from gradfit.problem.evaluators.graph import Graph

__all__ = ["Evaluator", "evaluator_for"]


def evaluator_for(model: Model) -> Evaluator:
    return BlackBox() if model.black_box else Graph()

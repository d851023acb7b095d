"""The ways to compute a model. This is the one place that tells kinds of model apart."""

from gradfit.models.grouped import GroupedModel
from gradfit.models.model import Model
from gradfit.models.system import Ode
from gradfit.problem.evaluators.black_box import BlackBox
from gradfit.problem.evaluators.evaluator import Evaluator
from gradfit.problem.evaluators.graph import Graph

__all__ = ["Evaluator", "evaluator_for"]


def evaluator_for(model: Model) -> Evaluator:
    if isinstance(model, GroupedModel):
        from gradfit.problem.evaluators.grouped import Grouped  # It makes curves, which come after this file.

        return Grouped(model, evaluator_for(model.inner))
    if model.has_fft:
        from gradfit.problem.evaluators.convolving import Convolving

        return Convolving()
    if isinstance(model, Ode):
        from gradfit.problem.evaluators.ode import Integrated

        return Integrated()
    return BlackBox() if model.black_box else Graph()

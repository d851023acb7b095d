"""The likelihoods that `loss=` can name."""

from gradfit.errors import unknown
from gradfit.models.losses.gaussian import SQUARES
from gradfit.models.losses.likelihood import MEASURED, MODELLED, SCALE, WEIGHT, Likelihood
from gradfit.models.losses.poisson import POISSON
from gradfit.models.losses.robust import CAUCHY, HUBER, SOFT_L1

__all__ = [
    "LOSSES",
    "MEASURED",
    "MODELLED",
    "POISSON",
    "SCALE",
    "SQUARES",
    "WEIGHT",
    "Likelihood",
    "Loss",
    "loss_named",
]

LOSSES = {loss.name: loss for loss in (SQUARES, POISSON, HUBER, SOFT_L1, CAUCHY)}
Loss = Likelihood


def loss_named(name: str) -> Likelihood:
    if name not in LOSSES:
        raise unknown("loss", name, LOSSES)
    return LOSSES[name]

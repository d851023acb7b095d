"""The likelihoods that `loss=` can name."""

from dataclasses import replace

from gradfit.errors import unknown
from gradfit.models.losses.gaussian import SQUARES
from gradfit.models.losses.likelihood import MEASURED, MODELLED, SCALE, WEIGHT, Likelihood
from gradfit.models.losses.poisson import POISSON
from gradfit.models.losses.robust import CAUCHY, HUBER, SOFT_L1

__all__ = [
    "LOSSES",
    "MEASURED",
    "MODELLED",
    "SCALE",
    "SQUARES",
    "WEIGHT",
    "Likelihood",
    "Loss",
    "loss_named",
]

LOSSES = {loss.name: loss for loss in (SQUARES, POISSON, HUBER, SOFT_L1, CAUCHY)}
Loss = Likelihood


def loss_named(name: str, relative_sigma: bool = False) -> Likelihood:
    if name not in LOSSES:
        raise unknown("loss", name, LOSSES)
    return replace(LOSSES[name], relative_sigma=True) if relative_sigma else LOSSES[name]

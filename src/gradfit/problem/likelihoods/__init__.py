"""The likelihoods that `loss=` can name."""

from dataclasses import replace

from gradfit.errors import unknown
from gradfit.problem.likelihoods.binomial import BINOMIAL
from gradfit.problem.likelihoods.gaussian import SQUARES
from gradfit.problem.likelihoods.likelihood import Likelihood
from gradfit.problem.likelihoods.poisson import POISSON
from gradfit.problem.likelihoods.relative import RELATIVE
from gradfit.problem.likelihoods.robust import CAUCHY, HUBER, SOFT_L1

__all__ = ["LOSSES", "SQUARES", "Likelihood", "loss_named"]

LOSSES = {loss.name: loss for loss in (SQUARES, POISSON, BINOMIAL, RELATIVE, HUBER, SOFT_L1, CAUCHY)}


def loss_named(name: str, relative_sigma: bool = False) -> Likelihood:
    if name not in LOSSES:
        raise unknown("loss", name, LOSSES)
    return replace(LOSSES[name], relative_sigma=True) if relative_sigma else LOSSES[name]

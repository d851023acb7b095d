"""Least squares."""

from gradfit.models.losses.likelihood import Likelihood


class Gaussian(Likelihood):
    is_quadratic = True


SQUARES = Gaussian("squares", "r^2", "1")

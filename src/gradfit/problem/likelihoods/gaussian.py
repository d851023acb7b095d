"""Least squares."""

from gradfit.problem.likelihoods.likelihood import Likelihood


class Gaussian(Likelihood):
    is_quadratic = True


SQUARES = Gaussian("squares", "r^2", "1")

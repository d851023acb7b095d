"""Functions that are traced through stand-ins, masks or special functions."""

import math
from math import exp

import numpy as np
import pytest
import scipy.stats
from scipy import optimize, special, stats
from scipy.stats import norm

import gradfit
from gradfit.models.functions import compute
from gradfit.models.stand_ins import FORMULAS
from gradfit.models.tracing import traced_model

X = np.linspace(0, 10, 81)
NOISE = np.random.default_rng(1).normal(0, 0.01, X.size)


def bell(x, m, s):
    return np.exp(-((x - m) ** 2) / (2 * s**2)) / math.sqrt(2 * math.pi * s**2)


def masked(x, a, k):
    y, late = np.zeros_like(x), x > 3
    y[late] = a * np.exp(-k * x[late])
    y[~late] += a
    return y


@pytest.mark.parametrize("name", FORMULAS)
def test_each_distribution_is_scipys(name):
    family, method = name.split(".")
    own, x = getattr(stats, family), np.arange(-2.0, 12)
    shapes, scale = [1.7] * own.numargs, {} if method == "pmf" else {"scale": 2.5}

    def function(x, loc):
        return getattr(own, method)(x, *shapes, loc=loc, **scale)

    graph = sum(c.node for c in traced_model(function, ("loc",), ("x",), x.size).components)
    assert compute(graph, {"x": x, "loc": 1.0}) == pytest.approx(function(x, 1.0), rel=1e-12, abs=1e-15)


@pytest.mark.parametrize(
    ("function", "truth", "traced"),
    [
        (lambda x, a, m, s: a * norm.pdf(x, m, s), [3, 5, 1], True),
        (lambda x, m, s: scipy.stats.norm(m, scale=s).cdf(x), [5, 1], True),
        (lambda x, k, s: stats.gamma.pdf(x, a=k, scale=s), [3, 1], True),
        (lambda x, a, m, s: a * bell(x, m, s), [3, 5, 1], True),
        (np.vectorize(lambda x, a, k: a * exp(-k * x)), [3, 0.5], True),
        (masked, [3, 0.5], True),
        (lambda x, a, m, s, g: a * special.voigt_profile(x - m, s, g), [3, 5, 0.6, 0.4], True),
        (lambda x, a, k: a * special.j0(k * x), [2, 1.2], True),
        (lambda x, a, k: a * special.j1(k * x), [2, 1.2], True),
        (lambda x, k, s: stats.chi2.pdf(x, k, scale=s), [5, 0.7], False),
        (np.vectorize(lambda x, a, k: a * exp(-k * x) if x > 1 else a), [3.0, 0.5], False),
    ],
)
def test_the_fit_and_its_errors_are_scipys(function, truth, traced):
    y = function(X, *truth) + NOISE
    best, covariance = optimize.curve_fit(function, X, y, truth, ftol=1e-14, epsfcn=1e-12)
    names = gradfit.models.signature.parameter_names(function)
    result = gradfit.fit(X, y, function, start=dict(zip(names, 1.05 * np.array(truth), strict=True)))
    assert (result.curve.model.black_box is None) == traced
    assert [p.value for p in result.params.values()] == pytest.approx(best, rel=1e-5)
    assert result.covariance.diagonal() == pytest.approx(covariance.diagonal(), rel=1e-3)
    assert globals()["math"].__name__ == "math" and exp is math.exp

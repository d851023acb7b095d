"""A new likelihood and a new kind of model, each written here alone, work through the whole pipeline."""

import sys

import numpy as np
import pytest
from scipy.optimize import minimize

import gradfit
from gradfit.inference.standard_errors import StandardErrors
from gradfit.problem import curve
from gradfit.problem.evaluators import Evaluator
from gradfit.problem.likelihoods import LOSSES, Likelihood

DECAY = "a*exp(-x/tau) + c"
X = np.linspace(0, 10, 60)


def decay(x, a, tau, c):
    return a * np.exp(-x / tau) + c


def jacobian(x, a, tau, c):
    shape = np.exp(-x / tau)
    return np.array([shape, a * shape * x / tau**2, np.ones(x.size)])


class Exponential(Likelihood):
    """Waiting times, or a periodogram: the standard deviation equals the mean."""

    models_variance = True

    def noise_is_known(self, weighted):
        return True

    def variance(self, fitted, scale):
        return np.maximum(fitted, scale) ** 2

    def simulate(self, rng, fitted, count, weights=None):
        return rng.exponential(fitted, (count, fitted.size))


def test_a_new_likelihood(monkeypatch):
    monkeypatch.setitem(LOSSES, "exponential", Exponential("exponential", "2*(y/f - 1 - log(y/f))", "1/f^2"))
    x = np.linspace(0, 10, 400)
    y = np.random.default_rng(0).exponential(decay(x, 50, 2, 1), (3, x.size))

    def cost(values):
        return (y[0] / decay(x, *values) + np.log(decay(x, *values))).sum()

    wanted = minimize(cost, [50, 2, 1], method="Nelder-Mead", options={"xatol": 1e-8, "fatol": 1e-12}).x
    scaled = jacobian(x, *wanted) / decay(x, *wanted)
    errors = np.sqrt(np.linalg.inv(scaled @ scaled.T).diagonal())
    result, fits = (
        fit(x, data, DECAY, loss="exponential") for fit, data in ((gradfit.fit, y[0]), (gradfit.fit_many, y))
    )
    for (name, found), value, stderr in zip(result.params.items(), wanted, errors, strict=True):
        assert (found.value, found.stderr) == pytest.approx((value, stderr), rel=1e-4)
        assert (fits.values[name][0], fits.stderr[name][0]) == pytest.approx((value, stderr), rel=1e-4)
    assert np.ptp(result.bootstrap(200)["tau"]) == pytest.approx(3.92 * errors[1], rel=0.25)


class Analytic(Evaluator):
    """Like a model that integrates its own sensitivities."""

    precision = 1e-13

    def values(self, curve, theta, x):
        with np.errstate(all="ignore"):
            return decay(x[0], *theta)

    def tangent(self, curve, x, rows, bounds):
        @np.errstate(all="ignore")
        def table(theta, _):
            return np.ascontiguousarray(np.vstack([jacobian(x[0], *theta), decay(x[0], *theta)])[:, rows])

        return table


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}, {"priors": {"c": (1, 0.01)}}])
def test_a_new_evaluator(monkeypatch, options):
    y = decay(X, 5, 2, 1) + np.random.default_rng(1).normal(0, 0.05, (2, X.size))
    wanted = gradfit.fit(X, y[0], DECAY, **options)

    def by_the_evaluator_alone(x, a, tau, c):
        return np.full(np.shape(x), float(a))

    monkeypatch.setattr(curve, "evaluator_for", lambda model: Analytic())
    result, fits = (
        fit(X, data, by_the_evaluator_alone, **options)
        for fit, data in ((gradfit.fit, y[0]), (gradfit.fit_many, y))
    )
    for name, estimate in wanted.params.items():
        assert result.params[name].interval == pytest.approx(estimate.interval, rel=1e-5)
        assert [end[0] for end in fits.intervals[name]] == pytest.approx(estimate.interval, rel=1e-5)
    assert np.array(result.band(X)) == pytest.approx(np.array(wanted.band(X)), rel=1e-5)


@pytest.mark.parametrize("model", [DECAY, "poly(3)"])
def test_the_short_cut_to_plain_errors_agrees_with_the_general_routine(model):
    errors = StandardErrors(gradfit.fit(X, decay(X, 5, 2, 1) + 0.05 * np.cos(X**3), model).solution)
    assert errors._plain_errors().stderr == pytest.approx(errors._screened_errors().stderr, rel=1e-10)


def test_a_small_fit_makes_few_python_calls():
    """They are most of its time, and unlike a timing their count does not vary."""
    y, calls = decay(X, 5, 2, 1) + 0.05 * np.cos(X**3), []

    def fit():
        return gradfit.fit(X, y, DECAY, start={"a": 4, "tau": 2.2, "c": 1}).params["tau"].stderr

    fit()
    sys.setprofile(lambda _, event, __: calls.append(event))
    try:
        fit()
    finally:
        sys.setprofile(None)
    assert calls.count("call") <= 130

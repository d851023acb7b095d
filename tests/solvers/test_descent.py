"""Descent at a given rate, against plain loops."""

import ast
import re

import numpy as np
import pytest

import gradfit
from gradfit import Descent, InputError
from gradfit.solvers.descent import METHODS, run

START = {"slope": 0.1, "intercept": 0.1}


@pytest.fixture(scope="module")
def line():
    x = np.random.default_rng(0).random(1000)
    return x, 125.6 * x + 10.3


def decay(x, a, k, c):
    return a * np.exp(-k * x) + c


def untraceable_decay(x, a, k, c):
    return decay(np.array(x.tolist()), float(a), float(k), float(c))


def decay_slopes(x, a, k, c):
    return np.array([np.exp(-k * x), -a * x * np.exp(-k * x), np.ones_like(x)])


def noisy_decay(n=70):
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 3, n)
    return x, decay(x, 2, 1.3, 0.5) + rng.normal(0, 0.02, n), rng.uniform(0.8, 2, n)


def plain_loop(gradient, theta, n, batch, rate, epochs, momentum=0.0, adam=False, factor=None, bounds=None):
    """The parameters after each epoch."""
    theta, velocity, square, steps, path = np.array(theta, float), 0.0, 0.0, 0, []
    for epoch in range(epochs):
        for first in range(0, n, batch):
            slope, steps = gradient(theta, slice(first, first + batch)), steps + 1
            if adam:
                velocity, square = (
                    momentum * velocity + (1 - momentum) * slope,
                    0.999 * square + 0.001 * slope**2,
                )
                step = velocity / (1 - momentum**steps) / (np.sqrt(square / (1 - 0.999**steps)) + 1e-8)
            else:
                step = velocity = momentum * velocity + slope
            theta = theta - rate * (factor(epoch) if factor else 1) * step
            theta = np.clip(theta, *bounds) if bounds else theta
        path.append(theta)
    return np.array(path)


def path_of(result):
    return np.column_stack(list(result.path.values()))


def test_one_sgd_epoch_is_the_textbook_loop(line):
    slope = intercept = 0.1
    for x, y in zip(*line, strict=True):
        error = y - (slope * x + intercept)
        slope, intercept = slope + 2 * 0.1 * error * x, intercept + 2 * 0.1 * error
    result = gradfit.fit(*line, "line", start=START, solver=Descent("sgd", rate=0.1, epochs=1, shuffle=False))
    found = [result.params[name].value for name in START]
    assert found == pytest.approx([slope, intercept], abs=1e-11, rel=0)
    assert found == pytest.approx([125.6, 10.3], abs=0.01)
    assert len(result.history) == 1
    assert not result.converged
    assert "the 1 epoch asked for" in result.warnings[0]


def test_gd_is_the_textbook_loop_and_always_falls(line):
    x, y = line
    design = np.column_stack([x, np.ones_like(x)])
    expected = plain_loop(
        lambda t, _: -2 * design.T @ (y - design @ t) / 1000, [0.1, 0.1], 1000, 1000, 0.1, 600
    )
    result = gradfit.fit(x, y, "line", start=START, solver=Descent("gd", rate=0.1, epochs=600))
    np.testing.assert_allclose(path_of(result), expected, atol=1e-11, rtol=0)
    np.testing.assert_allclose(result.history, ((y - expected @ design.T) ** 2).mean(axis=1), rtol=1e-7)
    assert (np.diff(result.history) < 0).all()


@pytest.mark.parametrize("model", ["a*exp(-k*x) + c", decay, untraceable_decay])
@pytest.mark.parametrize(
    ("method", "batch", "momentum"),
    [("gd", 70, 0), ("gd", 70, 0.8), ("sgd", 1, 0), ("sgd", 1, 0.5), ("minibatch", 16, 0), ("adam", 16, 0.9)],
)
def test_every_method_with_sigma_bounds_and_a_schedule(model, method, batch, momentum):
    x, y, sigma = noisy_decay()

    def gradient(theta, rows):
        errors = (y[rows] - decay(x[rows], *theta)) / sigma[rows] ** 2
        return -2 * (decay_slopes(x[rows], *theta) * errors).mean(axis=1)

    rates, bounds = np.array([0.05, 0.02, 0.03]), ([-np.inf] * 3, [1.1, np.inf, np.inf])
    expected = plain_loop(
        gradient, [1, 1, 0], 70, batch, rates, 6, momentum, method == "adam", lambda e: 1 / (1 + e), bounds
    )
    solver = Descent(
        method,
        rate=dict(zip("akc", rates, strict=True)),
        epochs=6,
        batch_size=None if method == "gd" else batch,
        shuffle=False,
        momentum=momentum,
        schedule="inverse",
    )
    result = gradfit.fit(
        x, y, model, sigma=sigma, start={"a": 1, "k": 1, "c": 0}, bounds={"a": (None, 1.1)}, solver=solver
    )
    np.testing.assert_allclose(path_of(result), expected, atol=1e-5 if model is untraceable_decay else 1e-12)


@pytest.mark.parametrize("p", [1, 2, 3, 5, 9])
@pytest.mark.parametrize("batch", [1, 300])
def test_several_variables_across_blocks(p, batch):
    rng = np.random.default_rng(p)
    design, y, sigma = rng.normal(size=(700, p)), rng.normal(size=700), rng.uniform(1, 2, 700)
    model = " + ".join(f"b{k}*x{k}" for k in range(p))

    def gradient(theta, rows):
        return -2 * ((y[rows] - design[rows] @ theta) / sigma[rows] ** 2 * design[rows].T).mean(axis=1)

    solver = Descent("minibatch", rate=0.01, epochs=2, batch_size=batch, shuffle=False)
    result = gradfit.fit({f"x{k}": design[:, k] for k in range(p)}, y, model, sigma=sigma, solver=solver)
    np.testing.assert_allclose(
        path_of(result), plain_loop(gradient, np.zeros(p), 700, batch, 0.01, 2), atol=1e-13
    )


@pytest.mark.parametrize("n", [1000, 70_001])
def test_a_shuffled_epoch_takes_every_point_once(n):
    # At a vanishing rate, the way moved is the sum of the points' gradients, whatever their order.
    x = np.linspace(1, 2, n)
    y = np.random.default_rng(0).uniform(1, 2, n)
    result = gradfit.fit(x, y, "a*x", solver=Descent("sgd", rate=1e-20, epochs=2))
    np.testing.assert_allclose(result.path["a"], 2e-20 * (x @ y) * np.array([1, 2]), rtol=1e-11)


@pytest.mark.parametrize("n", [1000, 70_001])
def test_shuffling_follows_the_seed_and_undoes_sorting(n):
    x = np.linspace(0, 1, n)

    def ends(seed, shuffle=True):
        solver = Descent("sgd", rate=0.002, epochs=3, shuffle=shuffle)
        return gradfit.fit(x, x, "constant", start={"offset": 0}, solver=solver, seed=seed).path["offset"]

    assert (ends(1) == ends(1)).all()
    assert len({*ends(1), *ends(2)}) == 6
    assert np.abs(ends(1) - 0.5).max() < 0.06 < np.abs(ends(1, shuffle=False) - 0.5).min()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("rate", [0.02, None])
def test_pauses_and_callbacks_change_nothing(method, rate, monkeypatch):
    x, y, _ = noisy_decay(600)
    options, steps = {"start": {"a": 1, "k": 1, "c": 0}}, []
    whole = gradfit.fit(x, y, decay, solver=Descent(method, rate=rate, epochs=12), **options)
    monkeypatch.setattr(run, "WORK_PER_CALL", 1)
    paused = gradfit.fit(
        x, y, decay, solver=Descent(method, rate=rate, epochs=12, callback=steps.append), **options
    )
    assert (path_of(whole) == path_of(paused)).all()
    assert [step.epoch for step in steps] == list(range(1, len(whole.history) + 1))
    assert [step.loss for step in steps] == whole.history.tolist()
    assert [step.params["k"] for step in steps] == whole.path["k"].tolist()


@pytest.mark.parametrize("rate", [0.1, None])
def test_a_callback_or_a_target_ends_the_run(line, rate):
    stopped = gradfit.fit(
        *line, "line", solver=Descent("gd", rate=rate, callback=lambda step: step.epoch == 3)
    )
    assert len(stopped.history) == 3
    assert not stopped.converged
    assert "callback" in stopped.warnings[0]
    reached = gradfit.fit(*line, "line", solver=Descent("gd", rate=rate, target=0.5))
    assert reached.converged
    assert reached.history[-1] <= 0.5 < reached.history[-2]


def test_with_no_epochs_a_run_goes_to_the_minimum_or_says_why_not(line):
    x, y = line[0], line[1] + np.random.default_rng(2).normal(size=1000)
    result = gradfit.fit(x, y, "line", solver=Descent("gd", rate=0.1))
    assert result.converged
    assert result.params["slope"].value == pytest.approx(np.polyfit(x, y, 1)[0], rel=1e-6)
    hovering = gradfit.fit(x, y, "line", solver=Descent("sgd", rate=0.1))
    assert not hovering.converged
    assert "hovers" in hovering.warnings[0]


def test_a_valley_too_flat_for_the_normal_equations_is_no_minimum():
    x = 1.7e9 + np.linspace(0, 6, 50)
    y = x - x[0] + np.random.default_rng(0).normal(0, 0.1, 50)
    assert not gradfit.fit(x, y, "line", solver=Descent("gd", rate=1e-19, epochs=500)).converged


@pytest.mark.parametrize("method", ["gd", "sgd", "minibatch"])
@pytest.mark.parametrize("rate", [0.01, {"a": 0.1, "b": 0.01}])
@pytest.mark.parametrize("epochs", [1, 200, None])
def test_divergence_comes_with_a_rate_that_works(method, rate, epochs):
    x = np.linspace(400, 4000, 200)
    y = 3e4 + 186 * x + np.random.default_rng(0).normal(0, 1e4, 200)
    options = {"start": {"a": 0, "b": 0}}
    wreck = gradfit.fit(x, y, "a + b*x", solver=Descent(method, rate=rate, epochs=epochs), **options)
    assert not wreck.converged
    assert np.isfinite([wreck.rss, *wreck.history]).all()
    offered = ast.literal_eval(re.search(r"diverged.*rate=(.*), or leave", wreck.warnings[0])[1])
    better = gradfit.fit(x, y, "a + b*x", solver=Descent(method, rate=offered, epochs=200), **options)
    assert better.params["b"].value == pytest.approx(190, rel=0.1)


def test_one_rate_may_serve_every_peak():
    x = np.linspace(0, 10, 200)
    y = np.exp(-((x - 3) ** 2)) + np.exp(-((x - 7) ** 2))
    solver = Descent("gd", rate={"height": 2, "center": 3, "fwhm": 5})
    assert gradfit.fit(x, y, "gaussians(2)", solver=solver).rmse < 1e-8
    with pytest.raises(InputError, match="no rate for fwhm1, fwhm2"):
        gradfit.fit(x, y, "gaussians(2)", solver=Descent("gd", rate={"height": 1, "center": 1}))


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("adma", {}, "Did you mean 'adam'"),
        ("gd", {"rate": 0}, "positive number"),
        ("gd", {"rate": {"a": np.nan}}, "rate for a"),
        ("gd", {"epochs": 2.5}, "whole number"),
        ("gd", {"epochs": 10**9}, "10,000,000"),
        ("sgd", {"batch_size": 8}, "use 'minibatch'"),
        ("adam", {"momentum": 1}, "below 1"),
        ("gd", {"schedule": "cosin"}, "Did you mean 'cosine'"),
        ("gd", {"schedule": "cosine"}, "Give epochs"),
        ("gd", {"target": -1}, "from 0"),
        ("gd", {"callback": 3}, "function"),
        ("gd", {"shuffle": "no"}, "True or False"),
    ],
)
def test_bad_settings(method, settings, message):
    with pytest.raises(InputError, match=message):
        Descent(method, **settings)

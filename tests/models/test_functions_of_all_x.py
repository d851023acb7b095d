"""Python functions that depend on more than one point's x and the parameters."""

import math
import pickle

import numpy as np
import pytest
from scipy import integrate

import gradfit

X = np.linspace(0, 10, 60)
NOISE = np.random.default_rng(0).normal(0, 0.02, 60)
RESPONSE = np.exp(-((X - 1) ** 2) * 8) / 4


def decay(x, a, tau):
    return a * np.exp(-x / tau)


def accumulated(x, a, tau):
    return np.cumsum(decay(x, a, tau))


def convolved(x, a, tau):
    return np.convolve(decay(x, a, tau), RESPONSE)[:60]


Y = decay(X, 3, 2) + NOISE


@pytest.mark.parametrize("function", [accumulated, convolved])
def test_points_left_out_do_not_shift_the_function(function):
    whole = function(X, 3, 2) + NOISE
    y = np.where(np.isin(np.arange(60), [3, 4, 9]), np.nan, whole)
    for found in (
        [p.value for p in gradfit.fit(X, y, function).params.values()],
        [p.value for p in gradfit.fit(X, whole, function, range=(1, 9), exclude=(2, 3)).params.values()],
        [v[0] for v in gradfit.fit_many(X, [y], function, exclude=(2, 3)).values.values()],
        gradfit.curve_fit(function, X, y, nan_policy="omit")[0],
        gradfit.curve_fit(function, X, y, [1, 1], sigma=np.eye(60), nan_policy="omit")[0],
    ):
        assert found == pytest.approx([3, 2], rel=0.02)


def test_a_missing_x_is_refused_only_where_places_matter():
    x = np.where(np.arange(60) == 4, np.nan, X)
    with pytest.raises(gradfit.InputError, match="x is missing at index 4"):
        gradfit.fit(x, accumulated(X, 3, 2), accumulated)
    with pytest.raises(gradfit.InputError, match="x is missing at index 4"):
        gradfit.fit_many(x, [accumulated(X, 3, 2)], accumulated)
    assert gradfit.fit(x, Y, lambda x, a, tau: decay(x - x[0], a, tau)).n_train == 59


def test_a_window_keeps_a_function_within_its_domain():
    def rising(x, a):
        return a * np.array([math.log(v) for v in x])

    assert gradfit.fit(X, 2 * np.log(X.clip(0.1)), rising, range=(1, 9)).params["a"].value == pytest.approx(2)
    assert gradfit.fit_many(X, 2 * np.log(X.clip(0.1)), rising, range=(1, 9)).values["a"] == pytest.approx(2)


def solved(t, a, tau):
    return integrate.odeint(lambda y, _: -y / tau, a, t, rtol=1e-9)[:, 0]


@pytest.mark.parametrize(
    "function",
    [lambda x, a, tau: decay(x - x[0], a, tau), lambda x, a, tau: decay(x / x.max(), a, tau), solved],
)
def test_part_of_x_gives_the_fitted_curve(function):
    result = gradfit.fit(X, Y, function, start={"a": 2, "tau": 1})
    plain = gradfit.fit(X, Y, decay)
    for x in (X[20:23], np.array([4.1, 2.5, 4.1])):
        assert result.predict(x) == pytest.approx(plain.predict(x), rel=1e-4)
        assert result.band(x)[0] == pytest.approx(plain.band(x)[0], rel=1e-3)
    fits = gradfit.fit_many(X, [Y], function, start={"a": 2, "tau": 1})
    assert fits.predict(x)[0] == pytest.approx(plain.predict(x), rel=1e-4)


@pytest.mark.parametrize("function", [accumulated, convolved])
def test_other_x_is_refused_where_it_would_change_the_curve(function):
    result = gradfit.fit(X, function(X, 3, 2) + NOISE, function)
    assert result.predict(X[20:23]) == pytest.approx(result.predict(X)[20:23])
    with pytest.raises(gradfit.InputError, match="whole of x"):
        result.predict(np.linspace(0, 10, 500))


@pytest.mark.parametrize("options", [{}, {"test": 0.2, "loss": "huber"}, {"bounds": {"tau": (0, 1.5)}}])
def test_errors_are_those_of_the_function_as_it_was_fitted(options):
    settings = {"gain": 1.0}

    def model(x, a, tau):
        return settings["gain"] * decay(x, float(a), tau)

    expected, result = gradfit.fit(X, Y, model, **options).to_dict(), gradfit.fit(X, Y, model, **options)
    settings["gain"] = 10.0
    assert result.to_dict() == expected
    for later in (result.profile, result.bootstrap, lambda: result.band(X)):
        with pytest.raises(gradfit.InputError, match="has changed"):
            later()


@pytest.mark.parametrize(
    "is_array",
    [lambda x: isinstance(x, np.ndarray), lambda x: type(x) is np.ndarray, lambda x: hasattr(x, "ndim")],
)
def test_predict_takes_the_branch_that_the_function_takes(is_array):
    def model(x, a, tau):
        y = decay(x, a, tau)
        if is_array(x):
            y[x < 0] = 0
        return y

    assert gradfit.fit(X, Y, model).predict([-1.0, 2.0]) == pytest.approx([0, 1.1], rel=0.03)


def test_a_traced_fit_outlives_changes_to_its_function():
    gain = [1.0]
    result = gradfit.fit(X, Y, lambda x, a, tau: gain[0] * decay(x, a, tau))
    gain[0] = 10.0
    for fitted in (result, pickle.loads(pickle.dumps(result))):
        assert fitted.predict(2.0) == pytest.approx(1.1, rel=0.03)


@pytest.mark.parametrize(
    "error", [IndexError, KeyError, AssertionError, type("SolverError", (Exception,), {})]
)
def test_any_exception_at_a_trial_only_rules_out_that_trial(error):
    def model(x, a, tau):
        if not 1.5 < tau < 20:
            raise error
        return decay(x, a, tau)

    assert gradfit.fit(X, Y, model).params["tau"].value == pytest.approx(2, rel=0.02)
    with pytest.raises(error):
        gradfit.fit(X, Y, lambda x, a, tau: model(x, a, 0 * tau))


def test_the_search_tries_no_capacity_of_zero():
    def growth(t, rate, capacity):
        tried.append(float(capacity))
        return capacity / (1 + (capacity - 1) * np.exp(-rate * t))

    tried = []
    assert gradfit.fit(X, growth(X, 0.9, 20) + NOISE, growth).params["rate"].value == pytest.approx(
        0.9, rel=0.01
    )
    assert 0 not in tried

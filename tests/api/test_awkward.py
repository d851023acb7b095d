"""Data far from zero, poor starts, and functions that are written in unusual ways."""

import math
from functools import partial

import numpy as np
import pytest

import gradfit

X = np.linspace(0, 10, 120)
EPOCH = 1.7e9


def noise(size, n=X.size, seed=0):
    return np.random.default_rng(seed).normal(0, size, n)


def values(result):
    return {name: estimate.value for name, estimate in result.params.items()}


def test_a_decay_that_is_over_by_the_second_point():
    y = np.array([0.0912, 0.042, 0.0424, 0.0427, 0.0422, 0.0431, 0.0425, 0.0425, 0.0426])
    result = gradfit.fit(15.0 * np.arange(9), y, "exponential + constant")
    assert result.rss == pytest.approx(8 * y[1:].var(), rel=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_a_narrow_resonance_written_with_a_ratio(seed):
    x = 5e9 + np.sort(np.random.default_rng(seed).uniform(-1e6, 1e6, 300))
    y = 2 / (1 + 3.6e9 * (x / 5.0002e9 - 1) ** 2) + 1e-7 * (x - 5e9) + noise(0.02, 300)
    result = gradfit.fit(x, y, "a/(1 + 4*Q^2*(x/f0 - 1)^2) + c + b*x", seed=seed)
    assert values(result)["Q"] == pytest.approx(3e4, rel=0.05)


def test_a_phase_is_tidy_on_timestamps():
    result = gradfit.fit(EPOCH + X, 2 * np.sin(8 * X) + noise(0.04), "sine")
    assert result.converged
    assert abs(values(result)["phase"]) <= np.pi
    assert result.rss < (noise(0.04) ** 2).sum()


def test_an_amplitude_beyond_floating_point_is_not_called_converged():
    y = 2 * np.exp(-X / 2) + 5 + noise(0.02)
    result = gradfit.fit(EPOCH + X * 4e4, y, lambda x, a, tau, c: a * np.exp(-x / tau) + c)
    assert not result.converged
    assert any("far from zero" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("x", "degree", "bounds"), [(EPOCH + X, 2, {"c2": (0, None)}), (2000 + X, 5, {"c0": (None, 0)})]
)
def test_an_idle_bound_does_not_change_a_polynomial(x, degree, bounds):
    y = (X - 4) ** degree + noise(0.1)
    result = gradfit.fit(x, y, f"poly({degree})", bounds=bounds)
    assert result.rss == pytest.approx(np.polyfit(X, y, degree, full=True)[1][0], rel=1e-5)


def test_a_wave_that_a_poor_start_misses_beside_a_trend():
    y = np.sin(9 * X + 1) + 3 * X + noise(0.2)
    result = gradfit.fit(X, y, "a*sin(w*x + p) + b*x", start=dict.fromkeys("awpb", 1))
    assert values(result)["w"] == pytest.approx(9, rel=0.01)


def decay(x, a, tau, c=0.0):
    return a * np.exp(-x / tau) + c


@pytest.mark.parametrize(
    ("function", "names"),
    [
        (np.vectorize(lambda x, a, tau: a * math.exp(-x / tau)), "a tau"),
        (lambda x, a, tau: a * math.exp(-x / tau), "a tau"),
        (lambda x, a, tau: decay(x, a, tau) if x > 0 else a, "a tau"),
        (lambda x, a, *, tau, unit=1: decay(x, a, tau * unit), "a tau"),
        (lambda x, a, tau, flat=False, label=None: decay(x, a, np.inf if flat else tau), "a tau"),
        (partial(decay, a=2), "tau c"),
    ],
)
def test_ways_to_write_a_function(function, names):
    expected = {name: {"a": 2, "tau": 3, "c": 0}[name] for name in names.split()}
    x = X[::6]
    assert values(gradfit.fit(x, decay(x, 2, 3), function)) == pytest.approx(expected, abs=1e-6)


def test_a_function_may_refuse_values_outside_its_domain():
    def rooted(x, a, k):
        return a * np.exp(-math.sqrt(k) * x)

    y = decay(X, 2, 10)
    for start in (None, {"a": 1, "k": 9}):
        assert values(gradfit.fit(X, y, rooted, start=start)) == pytest.approx({"a": 2, "k": 0.01})


def test_a_function_that_always_fails_shows_its_own_error():
    with pytest.raises(ValueError, match="broadcast"):
        gradfit.fit(X, X, lambda x, a: a * np.ones(3) * np.ones(4))


def test_a_pointwise_function_is_searched_on_a_sample():
    x, sizes = np.linspace(0, 10, 20_000), []

    def counted(x, a, tau):
        sizes.append(len(x))
        return decay(x, a, tau)

    assert values(gradfit.fit(x, decay(x, 2, 3), counted)) == pytest.approx({"a": 2, "tau": 3})
    assert sizes.count(x.size) < 150


def test_a_function_of_all_points_is_never_fitted_to_a_sample():
    x = np.linspace(0, 10, 1000)

    def summed(x, a, tau):
        return np.cumsum(decay(x, a, tau))

    assert values(gradfit.fit(x, summed(x, 2, 3), summed)) == pytest.approx({"a": 2, "tau": 3})


def test_reciprocal_functions():
    x = X / 4 + 0.1
    y = 1 / np.cosh(x) + 2 / np.tanh(x) + 3 / np.tan(x) + 4 / np.sinh(x)
    result = gradfit.fit(x, y, "a*sech(x) + b*coth(x) + c*cot(x) + d*csch(x)")
    assert values(result) == pytest.approx({"a": 1, "b": 2, "c": 3, "d": 4})


@pytest.mark.parametrize("unit", [1e-6, 30, 1e3, 1e6])
def test_an_untraced_wave_is_tidy(unit):
    def ringing(x, a, period, phase, tau):
        return a * np.exp(-x / tau) * np.cos(2 * np.pi * x / float(period) + phase)

    y = ringing(X, 2, 1.5, 1, 5) + noise(0.01, seed=1)
    expected = {"a": 2, "period": 1.5 * unit, "phase": 1, "tau": 5 * unit}
    assert values(gradfit.fit(X * unit, y, ringing, seed=1)) == pytest.approx(expected, rel=0.02)


def test_a_complex_power_of_a_trial_value_is_passed_over():
    def hill(x, top, half, n):
        return top * x**n / (float(half) ** float(n) + x**n)

    assert values(gradfit.fit(X, hill(X, 2, 3, 2.5), hill)) == pytest.approx({"top": 2, "half": 3, "n": 2.5})


def test_an_x_that_the_function_refuses_is_an_error_not_a_nan():
    result = gradfit.fit(X, X, lambda x, a: a * x * np.ones(X.size))
    with pytest.raises(ValueError, match="whole of x"):
        result.predict(X[:3] + 0.001)


@pytest.mark.parametrize("seed", range(4))
def test_a_standing_wave_in_two_variables(seed):
    u, v = np.random.default_rng(seed).uniform(0, 10, (2, 400))
    y = np.sin(2 * u + 1) * np.cos(3 * v) + noise(0.02, 400)
    result = gradfit.fit({"u": u, "v": v}, y, "a*sin(k*u + p)*cos(m*v)", seed=seed)
    assert values(result) == pytest.approx({"a": 1, "k": 2, "p": 1, "m": 3}, rel=0.02)

"""Python functions as models, traced or not."""

import math

import numpy as np
import pytest
from scipy import integrate, optimize, special

import gradfit

X = np.linspace(0, 10, 120)
NOISE = np.random.default_rng(1).normal(0, 0.02, X.size)


def values(result):
    return [estimate.value for estimate in result.params.values()]


def in_place(x, a, tau):
    y = np.zeros_like(x)
    y += a * np.exp(-x / tau)
    return y


def aliased(x, a, tau):
    y = np.exp(-x / tau)
    same = y
    y *= a
    return same


def branching(x, a, tau):
    return a * np.exp(-x / tau) if tau > 0 else np.zeros_like(x)


def convolved(x, a, tau, c):
    return np.convolve(a * np.exp(-x / tau), np.ones(5) / 5, "same") + c


def solved(x, start, rate):
    return integrate.odeint(lambda y, t: -abs(rate) * y, start, x, rtol=1e-11, atol=1e-13)[:, 0]


@pytest.mark.parametrize(
    ("function", "truth", "traced"),
    [
        (lambda x, a, tau: a * np.exp(-x / tau), [3, 2], True),
        (lambda x, a, tau: a * np.exp(-np.asarray(x) / tau), [3, 2], True),
        (lambda x, a, m, w: a * special.erfc((x - m) / w), [3, 4, 1.5], True),
        (lambda x, a, m: np.where((x > m) & (x < 20), a * (x - m), 0), [0.5, 4.02], True),
        (in_place, [3, 2], True),
        (aliased, [3, 2], True),
        (branching, [3, 2], False),
        (lambda x, a, tau: np.array([a * math.exp(-t / tau) for t in x]), [3, 2], False),
        (lambda x, a, k: a * np.exp(-k * np.asarray(x) / np.max(np.asarray(x))), [3, 2], False),
        (convolved, [3, 2, 0.5], False),
        (solved, [3, 0.5], False),
    ],
)
def test_reaches_the_minimum_with_no_start(function, truth, traced):
    y = function(X, *truth) + NOISE
    expected, covariance = optimize.curve_fit(function, X, y, truth, ftol=1e-14, epsfcn=1e-12)
    result = gradfit.fit(X, y, function)
    assert result.converged and (result.curve.model.black_box is None) == traced
    np.testing.assert_allclose(values(result), expected, rtol=1e-5)
    np.testing.assert_allclose(
        [p.stderr for p in result.params.values()], np.sqrt(np.diag(covariance)), rtol=1e-3
    )


def test_sees_a_captured_value_change():
    settings = {"offset": 0.0}

    def model(x, a):
        return a * x + settings["offset"]

    first = gradfit.fit(X, 2 * X + 5, model)
    settings["offset"] = 5.0
    assert values(gradfit.fit(X, 2 * X + 5, model)) == pytest.approx([2])
    assert first.predict(0.0) == 0


def test_a_wrong_trace_that_hides_at_arbitrary_values_is_caught_at_the_solution():
    def model(x, a, m, s):
        y = np.exp(-(((x - m) / s) ** 2))
        same = y
        y *= a
        return same

    result = gradfit.fit(X + 1000, model(X + 1000, 3, 1004, 1.5) + NOISE, model)
    assert values(result) == pytest.approx([3, 1004, 1.5], abs=0.05)


def test_a_function_of_all_x_gets_all_x_when_points_are_held_out():
    result = gradfit.fit(X, convolved(X, 3, 2, 0.5), convolved, test=0.3)
    assert result.test_rmse < 1e-8


def test_numerical_steps_suit_a_narrow_line_far_from_zero():
    def line(x, depth, centre, width):
        return 1 - float(depth) / (1 + ((x - centre) / width) ** 2)

    x = 7.2e9 + 300 * X
    y = line(x, 0.6, 7.2e9 + 1400, 180) + NOISE
    exact = gradfit.fit(x, y, "1 - depth/(1 + ((x - centre)/width)^2)")
    result = gradfit.fit(x, y, line)
    assert result.rss == pytest.approx(exact.rss, rel=1e-9)
    assert result.params["centre"].stderr == pytest.approx(exact.params["centre"].stderr, rel=1e-4)


def test_several_variables_by_name_or_place():
    x = {"u": X, "v": np.cos(X)}
    for function in (lambda x, a, b: a * x["u"] + b * x.v, lambda x, a, b: a * x[0] + b * x[1]):
        assert values(gradfit.fit(x, 2 * X - np.cos(X), function)) == pytest.approx([2, -1])


def test_a_function_cannot_change_the_callers_x():
    def model(x, a):
        x[:] = x * float(a)
        return x

    x = X.copy()
    assert values(gradfit.fit(x, 2 * X, model)) == pytest.approx([2])
    assert (x == X).all()


def test_a_functions_own_fault_comes_through():
    with pytest.raises(NameError):
        gradfit.fit(X, X, lambda x, a: a * undefined)  # noqa: F821
    with pytest.raises(gradfit.InputError, match="one real number for each"):
        gradfit.fit(X, X, lambda x, a: np.ones(3) * float(a))


def summed_into_zeros(x, a, tau):
    y = np.zeros(len(x)) + np.zeros(x.shape)
    y += a * np.exp(-x / tau)
    return y


def pieced(x, a, tau):
    return np.piecewise(x, [x < 1, x > 9], [lambda x: a * (1 - x / tau), 0.1, lambda x: a * np.exp(-x / tau)])


def over_length(x, a, tau):
    return a * np.exp(-x / tau) * 120 / len(x)


def along_rows(x, a, tau):
    return a * np.exp(-np.arange(len(x)) / 12 / tau)


@pytest.mark.parametrize(
    ("function", "traced"),
    [(summed_into_zeros, True), (pieced, True), (over_length, False), (along_rows, False)],
)
def test_the_length_of_x_is_traced_only_where_it_does_not_matter(function, traced):
    y = function(X, 3, 2) + NOISE
    result = gradfit.fit(X, y, function, start={"a": 2.5, "tau": 2.5})
    assert (result.curve.model.black_box is None) == traced
    assert values(result) == pytest.approx(optimize.curve_fit(function, X, y, [3, 2])[0], rel=1e-6)


def test_an_untraced_function_is_called_about_as_often_as_by_scipy():
    calls = []

    def counted(x, a, tau, c):
        calls.append(a)
        return a * np.exp(-np.asarray(x, float) / tau) + c

    y = counted(X, 3, 2, 0.5) + NOISE
    optimize.curve_fit(counted, X, y, [2.8, 2.2, 0.4])
    theirs = len(calls)
    best, covariance = gradfit.curve_fit(counted, X, y, [2.8, 2.2, 0.4])
    assert len(calls) - theirs <= 1.5 * theirs
    exact = gradfit.fit(X, y, "a*exp(-x/tau) + c")
    assert best == pytest.approx(values(exact), rel=1e-7)
    assert covariance == pytest.approx(exact.covariance, rel=1e-4)


def far_bell(x, a, m, s):
    return a * np.exp(-0.5 * ((x - m) / s) ** 2)


def through_a_helper(blank):
    def add(y, *arguments):
        y += far_bell(*arguments)

    def model(x, a, m, s):
        add(y := blank(x), x, a, m, s)
        return y

    return model


@pytest.mark.parametrize(
    "function",
    [
        through_a_helper(np.zeros_like),
        through_a_helper(lambda x: np.zeros(len(x))),
        lambda x, a, m, s: far_bell(x, a, m, s) * len(x) / 120,
        lambda x, a, m, s: far_bell(x, a if x.size > 20 else -a, m, s),
        lambda x, a, m, s: np.minimum(y := far_bell(x, a, m, s), 2.5, out=y),
    ],
)
def test_no_wrong_trace_hides_behind_a_peak_that_is_out_of_sight(function):
    x, truth = X + 500, [3, 505, 0.8]
    y = function(x, *truth) + NOISE
    expected = optimize.curve_fit(function, x, y, truth)[0]
    assert gradfit.curve_fit(function, x, y, [3.1, 505.1, 0.9])[0] == pytest.approx(expected, rel=1e-4)
    assert gradfit.fit_many(x, [y, y], function).values["a"] == pytest.approx(expected[0], rel=1e-4)


def test_an_untraced_peak_on_timestamps_moves():
    x = 1.7e9 + 120 * X
    y, start = far_bell(x, 2, 1.7e9 + 600, 60) + NOISE, {"a": 1.9, "m": 1.7e9 + 612, "s": 66}
    untraced = gradfit.fit(x, y, lambda x, a, m, s: far_bell(np.asarray(x, float), a, m, s), start=start)
    assert untraced.rss == pytest.approx(gradfit.fit(x, y, far_bell, start=start).rss, rel=1e-8)


def test_a_function_in_single_precision_gets_true_values_and_errors():
    y = far_bell(X, 2, 5, 1) + NOISE
    exact, covariance = gradfit.curve_fit(far_bell, X, y, [2.1, 4.9, 1.1])
    found, rough = gradfit.curve_fit(
        lambda x, *p: far_bell(np.asarray(x, float), *p).astype(np.float32), X, y, [2.1, 4.9, 1.1]
    )
    errors = np.sqrt(covariance.diagonal())
    assert (np.abs(found - exact) < 0.05 * errors).all()
    assert np.sqrt(rough.diagonal()) == pytest.approx(errors, rel=0.01)


@pytest.mark.parametrize("seed", [1, 3])
def test_an_adaptive_solvers_jitter_is_no_stall(seed):
    def prey(t, a, b, c):
        def rates(_, u):
            return [a * u[0] - b * u[0] * u[1], 0.5 * u[0] * u[1] - c * u[1]]

        return integrate.solve_ivp(rates, (0, 20), [2, 1], "LSODA", np.asarray(t, float)).y[0]

    t, start = np.linspace(0, 20, 60), [1.01, 0.61, 0.79]
    y = prey(t, 1, 0.6, 0.8) + np.random.default_rng(seed).normal(0, 0.05, t.size)
    theirs, ours = (fit(prey, t, y, start)[0] for fit in (optimize.curve_fit, gradfit.curve_fit))
    assert np.sum((y - prey(t, *ours)) ** 2) < 1.01 * np.sum((y - prey(t, *theirs)) ** 2)

"""`gradfit.curve_fit` against SciPy's."""

import numpy as np
import pytest
from scipy import optimize, special

import gradfit

X = np.linspace(0, 4, 50)
Y = 2.5 * np.exp(-1.3 * X) + 0.5 + np.random.default_rng(0).normal(0, 0.05, X.size)
SIGMA = 0.03 + 0.02 * X
TIGHT = {"ftol": 1e-14, "xtol": 1e-14}


def decay(x, a, b, c):
    return a * np.exp(-b * x) + c


def assert_same(ours, theirs):
    np.testing.assert_allclose(ours[0], theirs[0], rtol=1e-6)
    np.testing.assert_allclose(ours[1], theirs[1], rtol=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"p0": [2, 1, 0.1]},
        {"p0": (2, 1, 0.1), "sigma": SIGMA},
        {"sigma": SIGMA, "absolute_sigma": True},
        {"sigma": 0.1, "absolute_sigma": True},
        {"sigma": 0.01 * 0.6 ** np.abs(np.subtract.outer(range(50), range(50))), "absolute_sigma": True},
        {"bounds": (0, [3, 1, 0.5])},
        {"bounds": optimize.Bounds([0] * 3, [10] * 3), "method": "dogbox", "p0": [1, 1, 1]},
        {"p0": [2, 1, 0.1], "maxfev": 5000},
    ],
)
def test_gives_scipys_values_and_covariance(options):
    assert_same(
        gradfit.curve_fit(decay, X, Y, **options), optimize.curve_fit(decay, X, Y, **options, **TIGHT)
    )


GRID = np.array([X, np.cos(3 * X)])


@pytest.mark.parametrize(
    ("function", "x", "p0"),
    [
        (lambda x, a, b, c: a + b * x + c * x**2, list(X), None),
        (lambda x, *p: np.polyval(p, x), X, [1, 1, 1]),
        (lambda x, a, b: a * np.exp(-x[0]) + b * x[1], GRID, None),
        (lambda x, a, b: a * np.exp(-x[0]) + b * x[1], tuple(GRID), None),
        (lambda x, a, b: x @ [a, b], GRID.T, None),
        (lambda x, a, b: a * np.exp(-b * x["t"]), {"t": X}, [2, 1]),
        (lambda t, x, v: x * np.exp(-v * t), X, None),
        (lambda x, a: a * np.ones(len(x)), X, 1),
    ],
)
def test_takes_the_functions_and_xdata_that_scipy_takes(function, x, p0):
    assert_same(gradfit.curve_fit(function, x, Y, p0), optimize.curve_fit(function, x, Y, p0, **TIGHT))


def test_needs_no_start_in_awkward_units():
    popt, _ = gradfit.curve_fit(decay, X * 1e-8, Y * 1e7)
    np.testing.assert_allclose(popt, optimize.curve_fit(decay, X, Y, **TIGHT)[0] * [1e7, 1e8, 1e7], rtol=1e-6)


def test_full_output_has_scipys_residuals():
    ours = gradfit.curve_fit(decay, X, Y, sigma=SIGMA, full_output=True)
    theirs = optimize.curve_fit(decay, X, Y, sigma=SIGMA, full_output=True)
    np.testing.assert_allclose(ours[2]["fvec"], theirs[2]["fvec"], atol=1e-4)
    assert len(ours) == 5 and ours[4] in (1, 2, 3, 4)


def test_omits_missing_points_only_when_told():
    y = np.where(np.arange(50) == 7, np.nan, Y)
    kept = np.isfinite(y)
    assert_same(
        gradfit.curve_fit(decay, X, y, sigma=SIGMA, nan_policy="omit"),
        optimize.curve_fit(decay, X[kept], y[kept], sigma=SIGMA[kept], **TIGHT),
    )


@pytest.mark.parametrize(
    ("x", "y", "options", "error"),
    [
        (X, np.where(X > 3, np.nan, Y), {}, ValueError),
        ([], [], {}, ValueError),
        (X[:2], Y[:2], {}, TypeError),
        (X, Y, {"sigma": SIGMA[:5]}, ValueError),
        (X, Y, {"bounds": (1, 0)}, ValueError),
        (X, Y, {"bounds": (0, 1), "p0": [5, 5, 5]}, ValueError),
        (X, Y, {"bounds": (0, 9), "method": "lm"}, ValueError),
        (X, Y, {"p0": [9, 9, 9], "maxfev": 2}, RuntimeError),
        (X, Y, {"nonsense": 1}, TypeError),
        (X[:40], Y, {}, ValueError),
    ],
)
def test_raises_what_scipy_raises(x, y, options, error):
    for curve_fit in (optimize.curve_fit, gradfit.curve_fit):
        with pytest.raises(error):
            curve_fit(decay, x, y, **options)


def test_refuses_by_name_what_it_cannot_honour():
    with pytest.raises(ValueError, match="verbose=2"):
        gradfit.curve_fit(decay, X, Y, method="trf", verbose=2)


@pytest.mark.parametrize("loss", ["soft_l1", "huber", "cauchy", "arctan"])
@pytest.mark.parametrize("p0", [None, [2, 1, 0.4]])
def test_robust_losses_give_scipys_values_and_covariance(loss, p0):
    y, options = Y + 2 * (np.arange(50) % 9 == 4), {"loss": loss, "f_scale": 2.0, "sigma": SIGMA}
    theirs = optimize.curve_fit(decay, X, y, [2, 1, 0.4], method="trf", **options, **TIGHT)
    assert_same(gradfit.curve_fit(decay, X, y, p0, **options), theirs)


@pytest.mark.parametrize("function", [decay, lambda x, a, b, c: a + b * x + c * x**2])
def test_full_output_has_the_factors_of_the_jacobian(function):
    _, pcov, details, *_ = gradfit.curve_fit(function, X, Y, None, SIGMA, True, full_output=True)
    r = np.triu(details["fjac"].T[:3]) @ np.eye(3)[details["ipvt"]]
    np.testing.assert_allclose(np.linalg.inv(r.T @ r), pcov, rtol=1e-8)


def test_warns_of_a_singular_covariance():
    with pytest.warns(optimize.OptimizeWarning):
        _, pcov = gradfit.curve_fit(lambda x, a, b: a * x, X, Y)
    assert np.isinf(pcov).all()


def counted(function):
    calls = []
    return lambda x, *values: calls.append(x) or function(x, *values), calls


@pytest.mark.parametrize(
    "function",
    [
        lambda x, a, b, c: a * np.exp(-b * (x - x[3])) + c,
        lambda x, a, b, c: a * np.exp(-b * np.asarray(x, float) / x.mean()) + c,
        lambda x, a, b, c: a * np.exp(-b * x) + c * np.linspace(1, 1.1, 50),
        lambda x, a, b, c: a * np.exp(-max(b, 0) * x) + c if a > 0 else 0 * x,
    ],
)
def test_a_function_of_all_x_or_with_a_branch_is_traced_at_the_data(function):
    function, calls = counted(function)
    ours = gradfit.curve_fit(function, X, Y, [2, 1, 0.1], SIGMA)
    assert len(calls) <= 4  # Three attempts at a trace, and the check.
    assert_same(ours, optimize.curve_fit(function, X, Y, [2, 1, 0.1], SIGMA, **TIGHT))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, a, b, c: a * np.exp(-b * x) + (c if b < 1.1 else 2 * c),
        lambda x, a, b, c: a * np.exp(-b * x) + (c if b > 1.1 else 0),
    ],
)
def test_a_fit_that_leaves_the_branch_of_its_start_follows_the_function(function):
    assert_same(
        gradfit.curve_fit(function, X, Y, [2, 1, 0.1]),
        optimize.curve_fit(function, X, Y, [2, 1.3, 0.3], **TIGHT),
    )


@pytest.mark.parametrize("gamma", [0.3, -0.05])
@pytest.mark.parametrize("part", [np.real, np.imag])
def test_wofz_is_traced_on_both_sides_of_the_real_axis(gamma, part):
    function, calls = counted(lambda x, a, m, s, g: a * part(special.wofz((x - m + 1j * g) / s)))
    y = function(X, 2, 0.7, 0.6, gamma) + np.random.default_rng(1).normal(0, 0.002, X.size)
    ours = gradfit.curve_fit(function, X, y, [1.8, 0.8, 0.5, 0.1])
    assert len(calls) <= 3
    central = {
        "method": "trf",
        "jac": "3-point",
    }  # One-sided differences leave the small covariances inexact.
    assert_same(ours, optimize.curve_fit(function, X, y, [1.8, 0.8, 0.5, 0.1], **central, **TIGHT))

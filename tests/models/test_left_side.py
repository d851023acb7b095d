"""A formula of y before the "=" is what is fitted."""

import numpy as np
import pytest
import xarray as xr

import gradfit
from gradfit.sklearn import CurveRegressor

X = np.linspace(1, 10, 30)
Y = np.exp(0.3 * X + 1 + np.random.default_rng(0).normal(0, 0.01, 30))
SIGMA = 0.1 + X / 10


@pytest.mark.parametrize(
    ("left", "value", "slope"),
    [
        ("log(y)", np.log(Y), 1 / Y),
        ("np.log10(rate)", np.log10(Y), 1 / Y / np.log(10)),
        ("1/y", 1 / Y, 1 / Y**2),
        ("y^2", Y**2, 2 * Y),
        ("x/v", X / Y, X / Y**2),
        ("-sqrt(y - 1)", -np.sqrt(Y - 1), 0.5 / np.sqrt(Y - 1)),
    ],
)
def test_the_left_side_is_fitted_with_its_own_sigma(left, value, slope):
    model, expected = f"{left} = a*x + b", np.polyfit(X, value, 1, w=1 / (SIGMA * slope), cov="unscaled")
    a = gradfit.fit(X, Y, model, sigma=SIGMA).params["a"]
    assert (a.value, a.stderr) == pytest.approx((expected[0][0], expected[1][0, 0] ** 0.5))
    assert CurveRegressor(model).fit(X[:, None], Y, SIGMA**-2).params_["a"] == pytest.approx(a.value)
    for x, y, sigma in ((X, [Y, Y], SIGMA), ([X[:9], X], [Y[:9], Y], [SIGMA[:9], SIGMA])):
        fits = gradfit.fit_many(x, y, model, sigma=sigma)
        assert (fits.values["a"][1], fits.stderr["a"][1]) == pytest.approx((a.value, a.stderr))
    lazy = gradfit.fit_many("x", xr.DataArray([Y], {"x": X}, ("well", "x")).chunk(), model, sigma=SIGMA)
    assert (float(lazy.a[0]), float(lazy.a_stderr[0])) == pytest.approx((a.value, a.stderr))
    assert fits.model == lazy.attrs["model"] == model


def test_it_is_shown_predicted_and_saved_as_fitted(tmp_path):
    gradfit.fit(X, Y, "log(y) = line").save(tmp_path / "fit.json")
    result = gradfit.load(tmp_path / "fit.json")
    assert result.model == "log(y) = line"
    assert result.predict(X) == pytest.approx(np.log(Y), abs=0.05)
    axes = result.plot().axes[0]
    assert axes.get_ylabel() == "log(y)" and axes.lines[0].get_ydata() == pytest.approx(np.log(Y))


@pytest.mark.parametrize("left", ["y", "V", "f(x)", "y(x)", "I(t)", "gamma(x)", "signal(x, a)"])
def test_a_name_on_the_left_changes_nothing(left):
    assert gradfit.fit(X, Y, f"{left} = a*x + b").rss == gradfit.fit(X, Y, "a*x + b").rss


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("y = a*(x - r*y)", "both sides"),
        ("log(y) = a*x + b*y", "both sides"),
        ("I = a*(x - r*I)", "both sides"),
        ("log(y - c) = a*x", "parameter c"),
        ("lg(y) = a*x", "no function"),
        ("Log(rate) = a*x", "Did you mean 'log'"),
        ("0 = a*x + b", "formula of y"),
        ("log(y - 5) = a*x", "not finite where y is"),
    ],
)
def test_what_cannot_be_applied_is_refused(model, message):
    with pytest.raises(gradfit.InputError, match=message):
        gradfit.fit(X, Y, model)


def test_undefined_points_fail_their_own_curve_unless_they_are_left_out():
    y = np.where(X > 9, -1, Y)
    assert gradfit.fit_many(X, [Y, y], "log(y) = line").status.tolist() == ["converged", "invalid data"]
    assert gradfit.fit_many(X, [Y, y], "log(y) = line", range=(0, 9)).converged.all()
    assert gradfit.fit(X, y, "log(y) = line", range=(0, 9)).converged
    with pytest.raises(gradfit.InputError, match="poisson"):
        gradfit.fit(X, Y, "log(y) = line", loss="poisson")


def test_the_argument_of_a_named_function_stands_for_x():
    x = np.linspace(0, 5, 30)
    y = 3 * np.exp(-x / 2)
    for given in (x, {"time": x}, {"t": x}):
        assert gradfit.fit(given, y, "V(t) = a*exp(-t/tau)").params["tau"].value == pytest.approx(2)

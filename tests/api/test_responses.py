"""Several responses, each with its own noise level, against SciPy's minimum of Σ n·log(rss)."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import gradfit

X = np.linspace(0, 8, 30)
NOISE = np.random.default_rng(0).normal(size=(2, 30))
Y = {"A": 10 * np.exp(-0.5 * X) + 0.02 * NOISE[0], "B": 300 * (1 - np.exp(-0.5 * X)) + 20 * NOISE[1]}
MODEL = "A = a*exp(-k*x); B = b*(1 - A/a)"


def residuals(p, y):
    both = y["A"] - p[0] * np.exp(-p[1] * X), y["B"] - p[2] * (1 - np.exp(-p[1] * X))
    return [own[np.isfinite(own)] for own in both]


def table(result):
    return np.array([(estimate.value, estimate.stderr) for estimate in result.params.values()]).T


def test_each_response_has_its_own_noise_and_its_own_gaps():
    y = {"A": np.where(X > 6, np.nan, Y["A"]), "B": np.where(X < 1, np.nan, Y["B"])}
    result = gradfit.fit(X, y, MODEL)
    found = optimize.minimize(
        lambda p: sum(r.size * np.log(r @ r) for r in residuals(p, y)),
        [10, 0.5, 300],
        method="Nelder-Mead",
        options={"xatol": 1e-9, "fatol": 1e-12},
    )
    values, errors = table(result)
    assert (abs(values - found.x) < 1e-3 * errors).all()
    assert result.n_train == sum(np.isfinite(own).sum() for own in y.values())
    assert result.to_dict()["responses"]["B"]["rmse"] == pytest.approx(
        np.sqrt(np.mean(residuals(values, y)[1] ** 2))
    )


@pytest.mark.parametrize("loss", ["squares", "huber"])
def test_the_unit_of_one_column_changes_nothing_else(loss):
    first, second = (table(gradfit.fit(X, Y | {"B": Y["B"] * unit}, MODEL, loss=loss)) for unit in (1, 1e-9))
    np.testing.assert_allclose(second, first * [1, 1, 1e-9], rtol=1e-5)


@pytest.mark.parametrize(("sigma", "weights"), [(1, (1, 1)), ({"A": 0.5, "B": np.full(30, 4.0)}, (2, 0.25))])
def test_a_stated_sigma_weighs_the_responses(sigma, weights):
    result = gradfit.fit(X, pd.DataFrame(Y), MODEL, sigma=sigma, relative_sigma=True)
    found = optimize.least_squares(lambda p: (residuals(p, Y) * np.c_[list(weights)]).ravel(), [10, 0.5, 300])
    np.testing.assert_allclose(table(result)[0], found.x, rtol=1e-5)


def test_a_response_that_could_be_fitted_exactly_does_not_count_infinitely():
    result = gradfit.fit(X, Y | {"B": np.where(np.arange(30) == 20, Y["B"], np.nan)}, MODEL)
    assert result.params["b"].stderr > 1e-3 * result.params["b"].value
    assert any(warning.startswith("B has too few points") for warning in result.warnings)


def test_a_short_response_keeps_its_own_noise_where_the_others_settle_its_parameters():
    y = {"A": Y["A"], "B": np.where(np.arange(30) % 8, np.nan, 10 * np.exp(-0.5 * X) + NOISE[1])}
    result = gradfit.fit(X, y, "A = a*exp(-k*x) + c + d*x; B = A")
    assert not any("too few points" in warning for warning in result.warnings)


def test_responses_in_groups():
    both = {name: np.append(own, 2 * own) for name, own in Y.items()}
    result = gradfit.fit(np.tile(X, 2), both, MODEL, group=np.repeat(["p", "q"], 30), share=["k"])
    alone = gradfit.fit(X, Y, MODEL).params
    assert result.params["k"].value == pytest.approx(alone["k"].value, 1e-5)
    assert result.predict(0.0, "q")["A"] == pytest.approx(2 * alone["a"].value, 1e-5)


def test_saved_fit_and_plot_have_every_response(tmp_path):
    result = gradfit.fit(X, Y, MODEL, test=0.2)
    result.save(tmp_path / "fit.json")
    again = gradfit.load(tmp_path / "fit.json")
    assert again.to_dict() == result.to_dict()
    np.testing.assert_array_equal(again.band(X, "prediction")["B"], result.band(X, "prediction")["B"])
    assert [axes.get_ylabel() for axes in again.plot(band="both").axes] == ["A", "residual", "B", "residual"]


@pytest.mark.parametrize(
    ("y", "model", "sigma", "message"),
    [
        (Y | {"C": X}, MODEL, None, "No equation explains the column 'C'"),
        (Y, "A = a*x", None, "y has the columns A, B"),
        (Y, MODEL, {"A": 1}, "sigma has the columns A, but y has A, B"),
        (Y | {"B": X[1:]}, MODEL, None, "For the response B: x has length 30"),
    ],
)
def test_bad_input_names_the_column(y, model, sigma, message):
    with pytest.raises(gradfit.InputError, match=message):
        gradfit.fit(X, y, model, sigma=sigma)


@pytest.mark.parametrize("sigma", [None, {"A": 0.02, "B": 20.0}])
def test_a_row_of_a_batch_equals_its_own_fit(sigma):
    tables = {"A": np.array([Y["A"], Y["A"] + 0.5 * NOISE[1]]), "B": np.array([Y["B"], Y["B"] / 2])}
    tables["B"][1, :5] = np.nan
    fits = gradfit.fit_many(X, tables, MODEL, sigma=sigma)
    for row in range(2):
        result = gradfit.fit(X, {name: own[row] for name, own in tables.items()}, MODEL, sigma=sigma)
        found = [[own[name][row] for name in result.params] for own in (fits.values, fits.stderr)]
        np.testing.assert_allclose(found, table(result), rtol=1e-3)
        np.testing.assert_allclose(fits.predict(X[1:])["B"][row], result.predict(X[1:])["B"], rtol=1e-4)

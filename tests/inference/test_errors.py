"""Standard errors, propagation, statistics and diagnostics, against certified values and plain NumPy."""

import json

import nist
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import gradfit
from gradfit.inference import diagnostics, standard_errors
from gradfit.inference.student import student_95
from gradfit.problem.problem import Problem

X = np.linspace(0.1, 10, 80)
DECAY, START = "a*exp(-x/tau) + c", {"a": 9, "tau": 2.5, "c": 1}


def decay(x, a, tau, c):
    return a * np.exp(-x / tau) + c


def noisy(curve, seed=0, size=0.1):
    return curve + np.random.default_rng(seed).normal(0, size, np.shape(curve))


Y = noisy(decay(X, **START))


def errors(result):
    return {name: p.stderr for name, p in result.params.items()}


@pytest.mark.parametrize("name", [*nist.NONLINEAR, *nist.LINEAR])
def test_stderr_is_the_certified_one(shared, name):
    problem = (nist.linear if name in nist.LINEAR else nist.nonlinear)(shared, name)
    result = gradfit.fit(problem.x, problem.y, problem.formula, start=(None, *problem.starts)[-1])
    # Lanczos1's residuals are a few hundred times the rounding of its data to float64.
    assert nist.digits(errors(result), problem.stderr) >= (3 if name == "Lanczos1" else 6)


def test_stderr_on_the_traps(shared):
    for case in json.loads((shared / "traps" / "cases.json").read_text()):
        x, y, *sigma = np.loadtxt(shared / "traps" / f"{case['name']}.csv", delimiter=",", skiprows=1).T
        result = gradfit.fit(x, y, case["formula"], sigma=sigma[0] if sigma else None, start=case["params"])
        expected = dict.fromkeys(case["params"], np.inf) | case["stderr"]
        assert errors(result) == pytest.approx(expected, rel=1e-6, abs=0), case["name"]


@pytest.mark.parametrize(
    "options", [{}, {"solver": "adam"}, {"model": lambda x, a, tau, c: decay(np.array(list(x)), a, tau, c)}]
)
@pytest.mark.parametrize(("sigma", "relative"), [(None, False), (0.1 + X / 50, False), (0.1 + X / 50, True)])
def test_covariance_matches_scipy(options, sigma, relative):
    result = gradfit.fit(
        X, Y, sigma=sigma, relative_sigma=relative, start=START, **{"model": DECAY} | options
    )
    absolute = sigma is not None and not relative
    _, expected = optimize.curve_fit(decay, X, Y, [9, 2.5, 1], sigma, absolute, xtol=1e-14, ftol=1e-14)
    size = np.sqrt(expected.diagonal())
    assert list(errors(result).values()) == pytest.approx(size, rel=1e-3)
    assert (result.covariance - expected) / size / size[:, None] == pytest.approx(0, abs=2e-3)
    assert result.correlation == pytest.approx(expected / size / size[:, None], abs=1e-3)
    assert any("absolute" in note for note in result.notes) == absolute
    assert result.reduced_chi2 == (None if sigma is None else pytest.approx(result.rss / 77))


def test_tied_shared_and_fixed_parameters():
    def doublet(x, h1, m, w, h2):
        return sum(h * np.exp(-np.log(16) * ((x - c) / w) ** 2) for h, c in ((h1, m), (h2, 2 * m))) + 1

    y = noisy(doublet(X, 5, 3, 1.2, 2))
    known = {"ties": {"center2": "2*center1"}, "share": ["fwhm"], "fixed": {"offset": 1}}
    result = gradfit.fit(X, y, "gaussians(2) + constant", **known)
    (h1, _, w, _), covariance = optimize.curve_fit(doublet, X, y, [5, 3, 1.2, 2], xtol=1e-14, ftol=1e-14)
    e = np.sqrt(covariance.diagonal())
    assert list(errors(result).values()) == pytest.approx([*e[:3], e[3], 2 * e[1], e[2], 0], rel=1e-5)
    assert result.params["offset"].interval == (1, 1)
    assert np.sqrt(result.covariance.diagonal()) == pytest.approx(list(errors(result).values()))
    assert result.correlation[1, 4] == pytest.approx(1) and not result.correlation[6, :6].any()
    slopes = np.array([w, 0, h1, 0]) * np.sqrt(np.pi / np.log(16))
    assert result.peaks[0].area.stderr == pytest.approx(np.sqrt(slopes @ covariance @ slopes), rel=1e-5)
    assert result.derive("area1") == result.peaks[0].area == result.derived["area1"]
    assert result.derive("center2/center1").stderr == pytest.approx(0, abs=1e-15)


def test_a_formula_of_polynomial_coefficients_has_the_error_of_the_curve():
    result = gradfit.fit(X, noisy(1 + X - 0.1 * X**2), "poly(2)")
    assert result.derive("c0 + 4*c1 + 16*c2").interval == pytest.approx(result.band(4.0))
    with pytest.raises(gradfit.InputError, match="Unknown parameter 'c7'"):
        result.derive("c7/c1")


def test_statistics_match_lmfit():
    import lmfit

    result, expected = gradfit.fit(X, Y, DECAY), lmfit.Model(decay).fit(Y, x=X, **START)
    found = result.r_squared, result.aic, result.bic
    assert found == pytest.approx((expected.rsquared, expected.aic, expected.bic))


def test_students_quantile():
    dof = np.geomspace(1, 1e9, 300)
    assert student_95(dof) == pytest.approx(stats.t.ppf(0.975, dof), rel=1e-9)


def test_reading_stderr_leaves_the_data_alone(monkeypatch):
    result = gradfit.fit(X, Y, "a*exp(-x/tau) + line")
    for name in ("gram", "table", "predict"):
        monkeypatch.setattr(Problem, name, None)
    assert np.isfinite(list(errors(result).values())).all()


def test_no_free_parameter():
    result = gradfit.fit(X, Y, DECAY, fixed=START)
    assert {name: p.interval for name, p in result.params.items()} == {k: (v, v) for k, v in START.items()}
    assert result.profile() == result.bootstrap() == {k: (v, v) for k, v in START.items()}
    assert result.warnings == [] and not result.covariance.any()
    assert result.band(2.0)[0] == pytest.approx(decay(2, **START))
    assert result.cross_validate().rmse == pytest.approx(result.rmse)


def test_no_degree_of_freedom():
    result = gradfit.fit([1, 3], [2, 5], "line")
    assert result.params["slope"].interval == result.profile()["slope"] == (-np.inf, np.inf)
    assert result.bootstrap()["slope"] == result.band(2.0, "prediction") == (-np.inf, np.inf)
    assert result.warnings == [diagnostics.NO_FREEDOM]
    assert gradfit.fit([1, 3], [2, 5], "line", sigma=2).params["slope"].stderr == pytest.approx(2**0.5)


@pytest.mark.parametrize(
    "model",
    [
        "a + b*c*x",
        lambda x, a, b, c: a + b * c * x,
        lambda x, a, b, c: a + b * c * np.array(list(x)),
        "a + (b + c)*x",
    ],
)
def test_redundant_parameters_are_named_and_the_others_keep_their_errors(model):
    y = noisy(1 + 2 * X)
    result, line = gradfit.fit(X, y, model), gradfit.fit(X, y, "line")
    assert errors(result) == pytest.approx({"a": errors(line)["intercept"], "b": np.inf, "c": np.inf})
    assert result.params["a"].interval == pytest.approx(line.params["intercept"].interval)
    assert (
        result.profile()["b"][1] == result.bootstrap(50)["b"][1] == result.params["b"].interval[1] == np.inf
    )
    product = result.derive("b + c" if model == "a + (b + c)*x" else "b*c")
    assert product.stderr == pytest.approx(errors(line)["slope"])
    assert np.array(result.band(X)) == pytest.approx(np.array(line.band(X)))
    assert len(result.warnings) == 1 and result.warnings[0].startswith("b and c are not determined")


def test_an_unused_parameter():
    result = gradfit.fit(X, Y, lambda x, a, tau, c, spare: decay(x, a, tau, c))
    assert errors(result) == pytest.approx(errors(gradfit.fit(X, Y, DECAY)) | {"spare": np.inf})
    assert result.warnings[0].startswith("spare is not determined")


def test_only_the_unfinished_dose_response_is_undetermined(shared):
    table = pd.read_csv(shared / "measured" / "dose_response_long.csv")
    for key, rows in table.groupby(["serum", "virus"]):
        result = gradfit.fit(rows["concentration"], rows["fraction infectivity"], "dose_response")
        lost = {name for name, error in errors(result).items() if error == np.inf}
        assert lost - {"bottom"} == ({"ec50", "hill"} if key == ("H17-L19", "V135T") else set())


def test_a_value_near_zero_is_not_taken_for_undetermined():
    x = np.linspace(-5, 5, 81)
    y = noisy(np.exp(-(x**2)))
    result = gradfit.fit(x, y + y[::-1], "gaussian")
    assert abs(result.params["center"].value) < 1e-3 * result.params["center"].stderr < 1e-3


def test_in_exact_data_a_surplus_component_is_undetermined_and_a_zero_is_not():
    assert "not determined" in gradfit.fit(X, decay(X, **START), "exponentials(2) + constant").warnings[0]
    x = np.linspace(-5, 5, 81)
    assert gradfit.fit(x, 3 * np.exp(-(x**2)) + 1, "gaussian + line").warnings == []


def test_an_error_over_which_the_curve_bends_is_weakly_identified():
    problem = gradfit.fit(X, Y, DECAY).solution.problem
    theta, stderr = np.array([[9, 2.5, 0], [9, 2.5, 0]]), np.array([[1, 0.1, 1], [1, 40, 1]])
    found = standard_errors._far_from_linear(problem, theta, stderr, np.tile([False, True, False], (2, 1)))
    assert found.tolist() == [[False, False, False], [False, True, False]]


def test_a_parameter_on_its_bound_has_a_one_sided_interval():
    result = gradfit.fit(X, Y, DECAY, bounds={"c": (1.08, None)})
    for low, high in (result.params["c"].interval, result.profile()["c"], result.bootstrap()["c"]):
        assert low == 1.08 < high < 1.2
    assert result.warnings == ["c is on its lower bound, 1.08, so its interval is one-sided."]


@pytest.mark.parametrize(
    "x", [np.linspace(0, 10, 12), np.linspace(0, 10, 500), np.repeat([0, 3, 7, 10.0], 5)]
)
def test_a_wrong_model_is_called_wrong(x):
    result = gradfit.fit(x, noisy(decay(x, **START)), "line")
    assert "model is probably wrong" in result.warnings[0]


def test_a_faint_missing_feature_is_found():
    x = np.linspace(0, 10, 4000)
    result = gradfit.fit(x, noisy(x + 0.05 * np.exp(-((x - 5) ** 2))), "line")
    assert "correlated noise" in result.notes[0] and "% of the signal" in result.notes[1]
    assert result.warnings == []


@pytest.mark.parametrize(
    "options", [{}, {"loss": "cauchy"}, {"loss": "poisson"}, {"sigma": 0.1}, {"solver": "adam"}]
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_exact_data_raise_no_alarm(options, dtype):
    assert gradfit.fit(X, decay(X, **START).astype(dtype), DECAY, **options).warnings == []
    assert gradfit.fit(X, np.full(X.size, 3, dtype), "line", **options).warnings == []


def test_a_voigt_peak_that_is_nearly_gaussian_keeps_its_errors():
    x = np.linspace(-3, 3, 60)
    curves = [np.exp(-(x**2)) + np.random.default_rng(seed).normal(0, 0.04, x.size) for seed in range(20)]
    for y in curves:
        result = gradfit.fit(x, y, "voigt + constant")
        assert np.isfinite([result.params["fraction"].stderr, *result.derived["area"].interval]).all()


def test_a_gaussian_fitted_as_pearson_has_no_exponent_but_an_area():
    x = np.linspace(-5, 5, 200)
    y = np.exp(-(np.abs(x) ** 2.1)) + np.random.default_rng(0).normal(0, 0.01, x.size)
    result, plain = gradfit.fit(x, y, "pearson7"), gradfit.fit(x, y, "gaussian").derived["area"]
    assert result.params["exponent"].stderr == result.derive("2*exponent").stderr == np.inf
    assert plain.stderr < result.derived["area"].stderr < 3 * plain.stderr


def test_the_gaussian_width_of_a_lorentzian_ends_where_its_fraction_does():
    x = np.linspace(-8, 8, 200)
    result = gradfit.fit(x, (1 + x**2) ** -0.97 + np.random.default_rng(0).normal(0, 0.01, x.size), "voigt")
    assert "fraction is on its upper bound" in result.notes[0]
    least = gradfit.fit(x, result.train.y, "voigt", fixed={"fraction": result.params["fraction"].interval[0]})
    widest = least.derived["fwhm_gaussian"].value
    assert result.derived["fwhm_gaussian"].interval == pytest.approx((0, widest), abs=0.03 * widest)
    moved = {"fraction": 1 - result.params["fraction"].stderr}
    chord = gradfit.fit(x, result.train.y, "voigt", fixed=moved).derived["fwhm_gaussian"].value
    assert result.derived["fwhm_gaussian"].stderr == pytest.approx(chord, rel=0.05)


def test_the_interval_of_a_width_ends_at_zero():
    x = np.linspace(-3, 3, 15)
    y = np.exp(-(x**2)) + 0.45 * (-1) ** np.arange(x.size)
    result = gradfit.fit(x, y, "gaussian", start={"height": 1, "center": 0, "fwhm": 1.7}, sigma=0.9)
    width = result.params["fwhm"]
    assert width.value < 1.96 * width.stderr < np.inf
    assert width.interval[0] == 0
    assert result.derived["sigma"].interval[0] == pytest.approx(0, abs=1e-12)


def test_parameters_on_the_same_bound_share_a_warning():
    result = gradfit.fit(X, noisy(-1 - X), "a + b*x + c*x^2", bounds={"a": (0, None), "b": (0, None)})
    assert result.warnings[0] == "a and b are on their lower bound, 0, so their intervals are one-sided."

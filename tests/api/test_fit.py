"""`gradfit.fit`: its input, its constraints, and what must never change its answer."""

import datetime
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import optimize

import gradfit
from gradfit.solvers.local import THOROUGH, solve

X = np.arange(60.0)
Y = np.round(200 * np.exp(-X / 14) + 20 + np.random.default_rng(3).normal(0, 3, X.size))
DECAY = "a*exp(-x/tau) + c"


def values(result):
    return np.array([estimate.value for estimate in result.params.values()])


def errors(result):
    return np.array([estimate.stderr for estimate in result.params.values()])


def decay(x, a, tau, c):
    return a * np.exp(-x / tau) + c


@pytest.mark.parametrize(
    "convert",
    [list, tuple, pd.Series, pl.Series, np.ma.array, lambda v: v[:, None], lambda v: np.repeat(v, 2)[::2]]
    + [
        lambda v, dtype=dtype: v.astype(dtype)
        for dtype in ("uint8", "int64", "float16", "float32", ">f8", object)
    ]
    + [lambda v: pd.Series(v, dtype="Int64")],
)
def test_every_container_gives_the_float64_answer(convert):
    assert (values(gradfit.fit(convert(X), convert(Y), DECAY)) == values(gradfit.fit(X, Y, DECAY))).all()


@pytest.mark.parametrize(
    "spoil",
    [
        lambda y, bad: np.where(bad, np.nan, y),
        lambda y, bad: np.ma.array(np.where(bad, np.inf, y), mask=bad),
        lambda y, bad: [None if b else v for v, b in zip(y, bad, strict=True)],
        lambda y, bad: pd.Series(y, dtype="Float64").mask(bad),
        lambda y, bad: pl.Series(y).scatter(np.flatnonzero(bad), None),
    ],
)
def test_missing_values_are_dropped_and_counted(spoil):
    bad = X % 20 == 3
    result = gradfit.fit(X, spoil(Y, bad), DECAY)
    assert (values(result) == values(gradfit.fit(X[~bad], Y[~bad], DECAY))).all()
    assert result.n_train == 57 and "Dropped 3 of 60" in result.notes[0]


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        (X[:50], Y, {}, "x has length 50 but y has length 60"),
        (pd.Series(X), pd.Series(Y, index=X[::-1]), {}, "different indexes"),
        (X, np.where(X == 7, np.inf, Y), {}, "y is infinite at index 7"),
        (X, Y + 1j, {}, "complex"),
        (X, ["1"] * 59 + ["oops"], {}, "'oops' at index 59"),
        (X, np.array([Y, Y]), {}, "fit_many"),
        (X, Y, {"sigma": np.where(X == 9, 0, 1)}, "sigma is 0 at index 9"),
        (X[:2], Y[:2], {}, r"fewer points \(2\) than free parameters \(3\)"),
        ([], [], {}, "empty"),
        (X, Y * np.nan, {}, "missing value"),
        (X, Y * 1e200, {}, "too large"),
        (X, Y, {"start": {"taus": 1}}, "Did you mean 'tau'"),
        (X, Y, {"start": [1, 2, 3]}, "map names to values"),
        (X, Y, {"loss": "hubber"}, "Did you mean 'huber'"),
        (X, Y, {"bounds": {"a": (2, 1)}}, "lower bound must be below"),
        (X, Y, {"bounds": {"a": (0, 1)}, "start": {"a": 5}}, "outside its bounds"),
        (X, Y, {"ties": {"a": "2*c", "c": "a/2"}}, "cycle"),
        (X, Y, {"ties": {"a": "2*c"}, "fixed": {"a": 1}}, "both fixed and tied"),
        (X, Y, {"test": 20}, "fraction"),
        (X, Y, {"seed": -1}, "whole number"),
    ],
)
def test_bad_input_is_named(x, y, options, message):
    with pytest.raises(gradfit.InputError, match=message):
        gradfit.fit(x, y, DECAY, **options)


def test_a_formula_that_is_never_finite_says_so():
    with pytest.raises(gradfit.InputError, match="not finite on this data"):
        gradfit.fit(X, Y, "a*log(x) + b")


@pytest.mark.parametrize("sigma", [None, 1 + X / 20])
def test_matches_scipy(sigma):
    popt, pcov = optimize.curve_fit(decay, X, Y, [200, 14, 20], sigma, sigma is not None, ftol=1e-15)
    result = gradfit.fit(X, Y, DECAY, sigma=sigma)
    np.testing.assert_allclose(values(result), popt, rtol=1e-7)
    np.testing.assert_allclose(errors(result), np.sqrt(np.diag(pcov)), rtol=1e-5)
    assert result.rmse == pytest.approx(np.sqrt(np.mean((Y - decay(X, *popt)) ** 2)))
    assert (np.diff(result.history) <= 1e-12 * result.history[1:]).all()


def test_an_active_bound_matches_scipy():
    popt, _ = optimize.curve_fit(decay, X, Y, [200, 9, 20], bounds=(0, [np.inf, 10, np.inf]), ftol=1e-15)
    np.testing.assert_allclose(values(gradfit.fit(X, Y, DECAY, bounds={"tau": (None, 10)})), popt, rtol=1e-7)


def test_a_start_on_the_bounds_leaves_them():
    result = gradfit.fit(X, 2 + 3 * X, "a + b*x", start={"a": 0, "b": 0}, bounds={"a": (0, 10), "b": (0, 10)})
    assert values(result) == pytest.approx([2, 3], rel=1e-12)


def test_fixed_and_tied_values_match_the_smaller_model():
    popt, _ = optimize.curve_fit(lambda x, a: decay(x, a, 15, a / 10), X, Y)
    result = gradfit.fit(X, Y, DECAY, fixed={"tau": 15}, ties={"c": "a/10"})
    assert values(result) == pytest.approx([popt[0], 15, popt[0] / 10])
    assert errors(result)[1] == 0 and errors(result)[2] == pytest.approx(errors(result)[0] / 10)


def test_with_everything_fixed_the_curve_is_only_compared():
    result = gradfit.fit(X, Y, DECAY, fixed={"a": 200, "tau": 14, "c": 20})
    assert result.converged and result.rss == pytest.approx(np.sum((Y - decay(X, 200, 14, 20)) ** 2))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("model", [DECAY, "exponential + line", "poly(3)", "poly"])
def test_units_row_order_and_idle_bounds_change_nothing(model, seed):
    rng = np.random.default_rng(seed)
    (x_unit, y_unit), order = 10 ** rng.uniform(-9, 9, 2), rng.permutation(X.size)
    plain = gradfit.fit(X, Y, model)
    scaled = gradfit.fit(X[order] * x_unit, Y[order] * y_unit, model)
    np.testing.assert_allclose(scaled.predict(X * x_unit) / y_unit, plain.predict(X), rtol=1e-8)
    np.testing.assert_allclose(errors(scaled) / values(scaled), errors(plain) / values(plain), rtol=1e-6)
    loose = {
        name: (p.value - 9 * abs(p.value), p.value + 9 * abs(p.value)) for name, p in plain.params.items()
    }
    np.testing.assert_allclose(values(gradfit.fit(X, Y, plain.model, bounds=loose)), values(plain), rtol=1e-7)


@pytest.mark.parametrize("model", [DECAY, "auto", "gaussians + line"])
def test_held_out_points_have_no_influence(model):
    result = gradfit.fit(X, Y, model, test=0.2, seed=5)
    spoiled = gradfit.fit(X, np.where(result.is_test, 1e6, Y), model, test=0.2, seed=5)
    assert (result.n_train, result.n_test) == (48, 12) and (values(spoiled) == values(result)).all()
    misses = (Y - result.predict(X))[result.is_test]
    assert result.test_rmse == pytest.approx(np.sqrt(np.mean(misses**2)))


def test_the_callers_arrays_are_neither_changed_nor_kept():
    x, y, sigma = X[::-1].copy(), Y[::-1].copy(), np.full(X.size, 3.0)
    result, untouched = gradfit.fit(x, y, DECAY, sigma=sigma), gradfit.fit(X, Y, DECAY, sigma=3)
    assert (x == X[::-1]).all() and (y == Y[::-1]).all() and (sigma == 3).all()
    y[:] = 0
    assert result.rmse == pytest.approx(untouched.rmse)


def test_dates_count_from_the_first():
    dates = [datetime.date(2024, 1, 1) + datetime.timedelta(days) for days in X]
    for x in (
        dates,
        pd.Series(pd.to_datetime(dates)),
        pl.Series(dates),
        pd.to_datetime(dates).tz_localize("UTC"),
    ):
        result = gradfit.fit(x, Y, DECAY)
        np.testing.assert_allclose(values(result), values(gradfit.fit(X, Y, DECAY)))
        assert "days since 2024-01-01" in result.notes[0]
        assert result.predict(np.datetime64("2024-01-03")) == result.predict(2)


def test_several_variables_by_their_headers():
    frame = pd.DataFrame({"time": X, "dose (mg)": X % 7, "label": "a"})
    result = gradfit.fit(frame, 1 + 2 * X - 3 * (X % 7), "b0 + b1*time + b2*`dose (mg)`")
    assert values(result) == pytest.approx([1, 2, -3])
    assert result.predict({"time": [1, 2], "dose (mg)": 1}) == pytest.approx([0, 2])


def test_a_fit_with_no_minimum_names_the_parameters_that_run_away():
    result = gradfit.fit(X, 3 + 2 * X, DECAY)
    assert "not determined" in " ".join(result.warnings) and result.params["a"].stderr == np.inf


def test_a_fit_that_rounding_decides_is_not_called_converged():
    result = gradfit.fit(1.7e9 + X / 6, Y, "poly(2)", fixed={"c2": 2})
    assert not result.converged and "Shift x" in result.warnings[0]


def test_a_fit_cut_short_is_not_called_converged():
    problem = gradfit.fit(X, Y, DECAY).solution.problem
    assert not solve(problem, np.array([1.0, 1.0, 1.0]), THOROUGH._replace(evaluations=3)).converged


def test_many_points_agree_with_numpy():
    rng = np.random.default_rng(0)
    x = rng.uniform(5, 9, 200_000)
    y = np.sin(x) + rng.normal(0, 0.1, x.size)
    np.testing.assert_allclose(values(gradfit.fit(x, y, "poly(4)")), np.polyfit(x, y, 4)[::-1], rtol=1e-7)


def _large_fit(seed):
    x = np.linspace(0, 60, 140_000)
    return values(
        gradfit.fit(x, decay(x, 200, 14, 20) + np.random.default_rng(seed).normal(size=x.size), DECAY)
    )


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_threads_and_forks_give_the_same_answers():
    alone = [_large_fit(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as threads:
        assert np.array_equal(list(threads.map(_large_fit, range(4))), alone)
    with multiprocessing.get_context("fork").Pool(2) as forks:
        assert np.array_equal(forks.map_async(_large_fit, range(4)).get(120), alone)


@pytest.mark.parametrize("known", [{"fixed": {"hill": 1}}, {"bounds": {"hill": (1, 2)}}])
def test_a_whole_hill_puts_no_pole_among_the_doses(known):
    dose = np.geomspace(1e-9, 1e-4, 12)
    for seed in range(12):
        flat = np.random.default_rng(seed).normal(100, 3, dose.size)
        assert gradfit.fit(dose, flat, "dose_response", **known).params["ec50"].value >= 0


def test_the_relative_loss_refuses_a_reading_where_the_model_must_be_0():
    x = np.linspace(0, 10, 15)
    with pytest.raises(gradfit.InputError, match="The model is 0 at x = 0"):
        gradfit.fit(x, 5.01 - 5 * np.exp(-0.4 * x), "a*(1 - exp(-k*x))", loss="relative")

"""A row of `fit_many` is `fit` on that row, in values, errors and intervals."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from formulas import function_of
from scipy.signal import lfilter

import gradfit
from gradfit import InputError, fit_many
from gradfit.models.parser import names_in

X = np.linspace(0, 10, 80)
DOSES = np.repeat(np.geomspace(1e-9, 1e-5, 12), 3)
EPOCH = 1.7e9


def black_box(x, a, tau, c):
    return float(a) * np.exp(-x / tau) + c


def running_sum(x, a, tau):
    return np.cumsum(a * np.exp(-x / tau))


def bell(x, center, width):
    return np.exp(-(((x - center) / width) ** 2))


# The model, x, a positive curve from x and three numbers near 1, and options.
CASES = {
    "line": ("line", X, lambda x, u: 9 * u[0] * x + 40 * u[1], {}),
    "polynomial": ("poly(3)", X + 2000, lambda x, u: u[0] * (x - 2005) ** 3 + 200 * u[1], {}),
    "decay": ("exponential + constant", X, lambda x, u: 200 * u[0] * np.exp(-x / 2 / u[1]) + 30, {}),
    "dose": ("dose_response", DOSES, lambda x, u: 30 + 200 * u[0] / (1 + x / 1e-7 / u[1] ** 5), {}),
    "wave": ("sine + constant", X, lambda x, u: 60 * np.sin(3 * u[0] * x + 30 * u[1]) + 100, {}),
    "voigt at its limit": ("voigt + constant", X, lambda x, u: 200 / (1 + (x - 5 * u[0]) ** 2) + 30, {}),
    "tied peaks": (
        "gaussians(2) + constant",
        X,
        lambda x, u: 200 * u[0] * bell(x, 3 * u[1], 0.7) + 150 * bell(x, 7 * u[2], 0.7) + 30,
        {"ties": {"fwhm2": "fwhm1"}},
    ),
    "bounded and fixed": (
        "a*exp(-x/tau) + c",
        X,
        lambda x, u: 200 * u[0] * np.exp(-x / 2 / u[1]) + 30,
        {"bounds": {"tau": (0, 2)}, "fixed": {"c": 30}},
    ),
    "prior": (
        "a*b*exp(-x/tau) + c",
        X,
        lambda x, u: 200 * u[0] * np.exp(-x / 2 / u[1]) + 30,
        {"priors": {"b": (2, 0.1), "c": (29, 1)}},
    ),
    "redundant": ("a*b*exp(-x/tau) + c", X, lambda x, u: 200 * u[0] * np.exp(-x / 2 / u[1]) + 30, {}),
    "step": ("a + b*(x > k)", X[::4], lambda x, u: 40 * u[0] + 150 * (x > 5 * u[1]), {}),
    "root far from 0": ("a*sqrt(x) + b", 1e8 + X, lambda x, u: 20 * u[0] * (x - 1e8) + 40, {}),
    "bounded line on timestamps": (
        "line",
        EPOCH + X,
        lambda x, u: 20 * u[0] * (x - EPOCH) + 40,
        {"bounds": {"slope": (0, None)}},
    ),
    "black box": (black_box, X, lambda x, u: 200 * u[0] * np.exp(-x / 2 / u[1]) + 30, {}),
}


def curves(case, count, noise, seed):
    _, x, function, _ = CASES[case]
    rng = np.random.default_rng(seed)
    clean = function(x, rng.uniform(0.8, 1.2, (3, count, 1)))
    white = rng.normal(0, 3, clean.shape)
    return {
        "white": clean + white,
        "counts": rng.poisson(clean).astype(float),
        "spikes": clean + white + 40 * (rng.random(clean.shape) < 0.03),
        "correlated": clean + lfilter([0.7], [1, -0.7], white),
        "proportional": clean * (1 + white / 60),
    }[noise]


def assert_row_equals_fit(fits, row, alone):
    values, errors = {**fits.values, **fits.derived}, {**fits.stderr, **fits.derived_stderr}
    assert (fits.converged[row], fits.n_points[row]) == (alone.converged, alone.n_train)
    assert fits.rss[row] == pytest.approx(alone.rss, rel=1e-3)
    for name, wanted in {**alone.params, **alone.derived}.items():
        assert errors[name][row] == pytest.approx(wanted.stderr, rel=0.01), name
        if wanted.stderr < np.inf:
            assert values[name][row] == pytest.approx(wanted.value, abs=0.01 * wanted.stderr), name
        ends = [end[row] for end in fits.intervals[name]]
        width = np.nan_to_num(wanted.interval[1] - wanted.interval[0], posinf=0)
        assert ends == pytest.approx(wanted.interval, abs=0.01 * width), name


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    ("noise", "options"),
    [
        ("white", {}),
        ("white", {"sigma": 3.0}),
        ("correlated", {}),
        ("proportional", {"sigma": 2.0, "relative_sigma": True}),
        ("counts", {"loss": "poisson"}),
        ("spikes", {"loss": "huber"}),
        ("spikes", {"loss": "cauchy"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "-".join(map(str, value.values())),
)
def test_models_and_losses(case, noise, options):
    model, x, _, own = CASES[case]
    y = curves(case, 20, noise, seed=len(case))
    fits = fit_many(x, y, model, **options, **own)
    for row in (0, 11, 19):
        assert_row_equals_fit(fits, row, gradfit.fit(x, y[row], model, **options, **own))


def _ragged(x, y):
    known = np.isfinite(y)
    return [x[row] for row in known], [values[row] for values, row in zip(y, known, strict=True)]


CONTAINERS = {
    "lists": lambda x, y: (x.tolist(), y.tolist()),
    "masked": lambda x, y: (x, np.ma.masked_array(np.nan_to_num(y, nan=1e6), np.isnan(y))),
    "ragged": _ragged,
    "frame": lambda x, y: (pd.Series(x), pd.DataFrame(y)),
    "an x each, reversed": lambda x, y: (np.tile(x[::-1], (len(y), 1)), y[:, ::-1]),
}


@pytest.mark.parametrize("case", ["polynomial", "decay", "black box"])
@pytest.mark.parametrize("container", CONTAINERS)
def test_containers_with_gaps(case, container):
    model, x, _, _ = CASES[case]
    y = curves(case, 20, "correlated", seed=1)
    y[np.random.default_rng(2).random(y.shape) < 0.05] = np.nan
    fits = fit_many(*CONTAINERS[container](x, y), model)
    for row in (0, 19):
        assert_row_equals_fit(fits, row, gradfit.fit(x, y[row], model))


def test_a_labelled_array():
    y = curves("decay", 6, "white", seed=3)
    found = fit_many("t", xr.DataArray(y.T, {"t": X}, ("t", "well")), "exponential + constant")
    tau = gradfit.fit(X, y[4], "exponential + constant").params["tau"]
    assert (found["tau"][4], found["tau_stderr"][4]) == pytest.approx((tau.value, tau.stderr), rel=1e-6)


def test_a_batch_large_enough_to_be_hasty():
    y = curves("decay", 2100, "white", seed=4)
    fits = fit_many(X, y, "exponential + constant", {"tau": 2})
    for row in (0, 1000, 2099):
        assert_row_equals_fit(fits, row, gradfit.fit(X, y[row], "exponential + constant"))


def test_a_wave_on_timestamps():
    y = curves("wave", 3, "white", seed=5)
    fits = fit_many(EPOCH + X, y, "sine + constant")
    for row, values in enumerate(y):
        wanted = gradfit.fit(EPOCH + X, values, "sine + constant").params["frequency"]
        assert fits.values["frequency"][row] == pytest.approx(wanted.value, abs=0.01 * wanted.stderr)
        assert fits.stderr["frequency"][row] == pytest.approx(wanted.stderr, rel=0.01)


@pytest.mark.parametrize(
    ("case", "model", "start"),
    [
        ("wave", "a*sin(w*x + p) + c", {"a": -50, "w": 3, "p": 7, "c": 100}),
        ("wave", "a*cos(w*(x - x0)) + c", {"a": 50, "w": -3, "x0": 5, "c": 100}),
        ("dose", "dose_response", {"bottom": 230, "top": 30, "ec50": 1e-7, "hill": -1}),
        ("tied peaks", "gaussians(2) + constant", {"center1": 7, "center2": 3}),
        (
            "tied peaks",
            "a*exp(-((x-m)/s)^2) + b*exp(-((x-n)/t)^2) + c",
            {"a": 150, "m": 7, "s": -1, "b": 200, "n": 3, "t": 1, "c": 30},
        ),
    ],
)
def test_signs_phases_and_order_follow_the_start(case, model, start):
    x, y = CASES[case][1], curves(case, 300, "white", seed=8)
    fits = fit_many(x, y, model, start)
    for row in range(0, 300, 25):
        alone = gradfit.fit(x, y[row], model, start=start)
        for name, wanted in alone.params.items():
            assert fits.values[name][row] == pytest.approx(wanted.value, abs=0.01 * wanted.stderr), (
                row,
                name,
            )


@pytest.mark.parametrize("count", [3, 2100])
def test_a_start_on_the_smaller_peak_is_kept_and_one_on_no_peak_is_not(count):
    y = (
        5 * bell(X, 3, 0.6)
        + 1.5 * bell(X, 7, 0.5)
        + np.random.default_rng(9).normal(0, 0.05, (count, X.size))
    )
    start = {"a": 1.5, "m": np.append(40, np.full(count - 1, 7)), "s": 0.5}
    fits = fit_many(X, y, "a*exp(-((x-m)/s)^2)", start)
    assert fits.values["m"] == pytest.approx(np.append(3, start["m"][1:]), abs=0.1)
    assert "another fits much better" in fits.notes[0]


def test_a_decay_on_timestamps():
    y = curves("decay", 20, "white", seed=10)
    fits = fit_many(EPOCH + X, y, "exponential + constant")
    assert "counted from x = 1700000000" in fits.notes[0]
    for row in (0, 19):
        assert_row_equals_fit(fits, row, gradfit.fit(EPOCH + X, y[row], "exponential + constant"))
    with pytest.raises(InputError, match="too far from zero"):
        fit_many(EPOCH + X, y, lambda x, a, tau, c: a * np.exp(-x / tau) + c)
    with pytest.raises(InputError, match="its own beginning"):
        fit_many(EPOCH + X + 1e5 * np.arange(20)[:, None], y, "exponential + constant")


def test_chunks_of_decays_on_timestamps_share_one_model():
    y = xr.DataArray(curves("decay", 20, "white", seed=10), {"t": EPOCH + X}, ("well", "t"))
    whole, chunked = (fit_many("t", array, "exponential + constant") for array in (y, y.chunk(well=7)))
    assert "1700000000" in chunked.attrs["model"]
    xr.testing.assert_allclose(chunked.compute(), whole, rtol=1e-6)


def test_negative_doses_are_refused():
    with pytest.raises(InputError, match="cannot be negative"):
        fit_many(np.log10(DOSES), curves("dose", 3, "white", seed=11), "dose_response")


def test_a_missing_point_does_not_shift_a_running_sum():
    y = running_sum(X, 3, 2) + np.random.default_rng(6).normal(0, 0.02, (2, X.size))
    y[0, [3, 4, 9]] = np.nan
    fits = fit_many(X, y, running_sum)
    assert pytest.approx(np.array([[3, 2]] * 2), rel=0.01) == np.array(list(fits.values.values())).T


def test_a_small_batch_keeps_its_data_for_the_intervals():
    y = curves("decay", 5, "correlated", seed=7)
    fits, alone = fit_many(X, y, "exponential + constant"), gradfit.fit(X, y[3], "exponential + constant")
    y[:] = 0
    assert_row_equals_fit(fits, 3, alone)


def test_intervals_are_never_those_of_changed_data():
    y = curves("decay", 5000, "white", seed=7)
    fits = fit_many(X, y, "exponential + constant", {"tau": 2})
    y[3] *= 2
    with pytest.raises(InputError, match="index 3 changed after the fit"):
        fits.table(intervals=True)


@pytest.mark.parametrize(
    ("formula", "x", "ranges"),
    [
        # Run backwards, these two fit nearly as well.
        (
            "r + (s - r)/(1 + (a*x)^n)^(1 - 1/n)",
            np.geomspace(1, 1e4, 90),
            "0.03 0.1, 0.35 0.5, 0.01 0.1, 1.4 3",
        ),
        (
            "(n + (u + m*x)*exp(H*(1/Tm - 1/x)))/(1 + exp(H*(1/Tm - 1/x)))",
            290 + 8 * X,
            "1 2, 4 6, -0.003 0.003, 2e4 6e4, 315 345",
        ),
        # And these draw one curve with other values: an alias, a sign, two rates exchanged.
        ("a*cos(w*x + k*x^2 + p)", X, "1 3, 4 8, 0.05 0.3, -3 3"),
        ("a/(1 + (Q*(x/f - 1))^2) + c", 999.99 + X / 500, "1 3, 5e5 2e6, 999.993 1000.007, 0 1"),
        ("D*ka/(ka - ke)*(exp(-ke*x) - exp(-ka*x))", 2 * X, "1 5, 0.8 3, 0.08 0.3"),
    ],
)
def test_mirror_images_and_aliases_end_as_in_fit(formula, x, ranges):
    rng, names = np.random.default_rng(12), [name for name in names_in(formula) if name != "x"]
    truth = [rng.uniform(*map(float, ends.split()), (300, 1)) for ends in ranges.split(",")]
    y = function_of(formula, names)(x, *truth)
    y += rng.normal(0, 0.03, y.shape) * np.ptp(y, axis=1, keepdims=True)
    fits = fit_many(x, y, formula)
    for row in range(0, 300, 20):
        for name, wanted in gradfit.fit(x, y[row], formula).params.items():
            assert fits.values[name][row] == pytest.approx(wanted.value, abs=0.01 * wanted.stderr), (
                row,
                name,
            )


def test_a_parameter_that_ends_at_0_under_a_square_has_converged():
    y = curves("decay", 20, "white", seed=13) - 35
    fits = fit_many(X, y, "a*exp(-x/tau) + c^2")
    assert fits.converged.all()
    assert fits.rss == pytest.approx(fit_many(X, y, "a*exp(-x/tau)").rss)

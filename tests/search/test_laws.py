"""The named curves: their fits with no start, and their derived values."""

import numpy as np
import pytest
from scipy import constants, integrate, optimize, special

import gradfit

X = np.linspace(0.05, 10, 120)
NOISE = np.random.default_rng(0).normal(size=X.size)


def bateman(x):
    return 8 * (np.exp(-0.3 * x) - np.exp(-2 * x))


PEAK_TIME = optimize.minimize_scalar(lambda x: -bateman(x), (0, 1, 9), tol=1e-12).x
# Each curve as a textbook writes it, and what should be reported of it.
CURVES = {
    "logarithm": (
        lambda x: 2 + 3 * np.log10(x),
        {"intercept": 2, "per_decade": 3, "per_doubling": 3 * np.log10(2)},
    ),
    "arrhenius": (
        lambda x: 7 * np.exp(-200 / (constants.R * x)),
        {
            "prefactor": 7,
            "activation_energy": 200,
            "activation_energy_ev": 200 / constants.N_A / constants.e,
        },
    ),
    "gompertz": (  # Zwietering's form, in the greatest slope and the lag.
        lambda x: 5 * np.exp(-np.exp(1.5 * np.e / 5 * (2 - x) + 1)),
        {"top": 5, "steepest_slope": 1.5, "lag": 2},
    ),
    "rise_and_fall": (
        bateman,
        {
            "absorption_rate": 2,
            "elimination_rate": 0.3,
            "elimination_half_life": np.log(2) / 0.3,
            "peak_time": PEAK_TIME,
            "peak_value": bateman(PEAK_TIME),
            "auc": integrate.quad(bateman, 0, np.inf)[0],
        },
    ),
    "step": (
        lambda x: 4 - 3 * special.ndtr((x - 6) / 0.5),
        {
            "offset": 4,
            "step_height": -3,
            "step_center": 6,
            "step_width": 0.5 * np.sqrt(8 * np.log(2)),
            "rise_10_90": special.ndtri(0.9),
            "step_slope": -3 / (0.5 * np.sqrt(2 * np.pi)),
        },
    ),
    "broken_line": (
        lambda x: np.maximum(1 + 0.5 * x, 2 * x - 5),
        {
            "breakpoint": 4,
            "break_level": 3,
            "slope_change": 1.5,
            "intercept_before": 1,
            "intercept_after": -5,
        },
    ),
}


@pytest.mark.parametrize("name", CURVES)
def test_values_match_the_textbook(name):
    curve, expected = CURVES[name]
    result = gradfit.fit(X, curve(X), name)
    found = {**result.params, **result.derived}
    assert result.converged
    assert {key: found[key].value for key in expected} == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", CURVES)
@pytest.mark.parametrize("units", [(1e-9, 1e7), (1e8, 1e-11)])
def test_needs_no_start_in_any_units(name, units):
    y = CURVES[name][0](X)
    noise = 0.02 * np.ptp(y) * NOISE
    scaled = gradfit.fit(X * units[0], (y + noise) * units[1], name).rss / units[1] ** 2
    assert scaled <= noise @ noise and scaled == pytest.approx(gradfit.fit(X, y + noise, name).rss, rel=1e-5)


@pytest.mark.parametrize("name", CURVES)
def test_in_a_batch_and_a_saved_fit(name, tmp_path):
    y = CURVES[name][0](X)
    ys = np.array([size * y + 0.01 * np.ptp(y) * np.roll(NOISE, size) for size in (1, 2, 3)])
    single, batch = gradfit.fit(X, ys[1], name), gradfit.fit_many(X, ys, name)
    for key, parameter in single.params.items():
        assert batch.values[key][1] == pytest.approx(parameter.value, abs=0.01 * parameter.stderr)
    single.save(tmp_path / "fit.json")
    loaded = gradfit.load(tmp_path / "fit.json")
    assert loaded.derived.keys() == single.derived.keys()
    np.testing.assert_array_equal(loaded.predict(X), single.predict(X))


def test_equal_rates_of_rise_and_fall_still_give_the_area():
    for shift in range(6):
        result = gradfit.fit(X, X * np.exp(-X / 2) + 0.01 * np.roll(NOISE, 17 * shift), "rise_and_fall")
        assert (
            result.converged and abs(result.params["auc"].value - 4) < 4 * result.params["auc"].stderr < 0.2
        )


def test_a_sharp_step_fits_as_well_as_the_best_split():
    y = np.where(X < 3, 11, 8.5) + NOISE
    result = gradfit.fit(X, y, "step")
    best = min(sum(part.size * part.var() for part in np.split(y, [k])) for k in range(1, X.size))
    assert result.model == "step + constant" and result.converged and result.rss <= best * (1 + 1e-9)


def test_a_step_lies_under_a_peak_and_beside_a_line():
    names = gradfit.fit(X, np.exp(-((X - 5) ** 2)) + special.erf(X - 5) + X, "gaussian + step + line").params
    assert set(names) == {"height", "center", "fwhm", "step_height", "step_center", "step_width"} | {
        "slope",
        "intercept",
    }

"""Fits of differential equations. Where one has a closed form, the fit of that formula is the truth."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from ode_accuracy import search
from scipy import signal

import gradfit
from gradfit.solvers.local import FAILURES, _at_rest
from gradfit.solvers.marquardt import EXHAUSTED

T = np.linspace(0, 12, 25)
RATES = "A' = -k*A; B' = k*A - q*B; A(0) = A0; B(0) = 0"
SOLVED = "A = A0*exp(-k*x); B = A0*k/(q - k)*(exp(-k*x) - exp(-q*x))"
TRUTH = {"k": 0.8, "q": 0.25, "A0": 500.0}
CURVES = {"A": 500 * np.exp(-0.8 * T), "B": 500 * 0.8 / 0.55 * (np.exp(-0.25 * T) - np.exp(-0.8 * T))}


def counts(seed=0, size=()):
    rng = np.random.default_rng(seed)
    return {name: rng.poisson(curve, (*size, T.size)).astype(float) for name, curve in CURVES.items()}


def table(result):
    return np.array([(p.value, p.stderr, *p.interval) for _, p in sorted(result.params.items())])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"start": {"k": -900, "q": 1e9, "A0": 0}},
        {"loss": "poisson"},
        {"loss": "huber"},
        {"priors": {"k": (0.78, 0.01)}},
        {"ties": {"q": "k/3.2"}, "fixed": {"A0": 500}},
        {"bounds": {"k": (0, 0.75)}},
        {"group": np.arange(T.size) % 2, "share": ["q"]},
    ],
    ids=lambda options: " ".join(options),
)
def test_a_fit_equals_that_of_the_closed_form(options):
    result, solved = (gradfit.fit(T, counts(), text, **options) for text in (RATES, SOLVED))
    assert result.converged
    np.testing.assert_allclose(table(result), table(solved), rtol=1e-4)


def test_bands_profiles_and_a_saved_fit_equal_those_of_the_closed_form(tmp_path):
    result, solved = (gradfit.fit(T, counts(), text) for text in (RATES, SOLVED))
    result.save(tmp_path / "fit.json")
    loaded, times = gradfit.load(tmp_path / "fit.json"), [20, 0.1, 3]
    np.testing.assert_allclose(loaded.band(times)["B"], solved.band(times)["B"], rtol=1e-5)
    np.testing.assert_allclose(result.profile()["k"], solved.profile()["k"], rtol=1e-4)
    np.testing.assert_allclose(result.bootstrap(40)["k"], solved.bootstrap(40)["k"], rtol=1e-4)
    loaded.report(tmp_path / "fit.html")
    assert "k*A - q*B" in (tmp_path / "fit.html").read_text()


def test_batches_equal_single_fits():
    many = counts(size=(20,))
    last = {name: rows[-1] for name, rows in many.items()}
    for batch, one in ((many, last), (many["B"], last["B"])):
        text = RATES if batch is many else RATES + "; y = B"
        fits = gradfit.fit_many(T, batch, text)
        assert fits.converged.all() and (fits.values["k"] > fits.values["q"]).all()
        assert fits.values["k"][-1] == pytest.approx(gradfit.fit(T, one, text).params["k"].value, rel=1e-4)


def test_exact_data_are_fitted_to_the_integrations_accuracy():
    result = gradfit.fit(T, CURVES, RATES)
    assert result.converged and not result.warnings
    assert {name: p.value for name, p in result.params.items()} == pytest.approx(TRUTH, rel=1e-7)


def test_of_two_equal_fits_the_first_step_is_the_faster_unless_a_start_says_otherwise():
    y = {"B": counts()["B"]}
    for seed in range(5):
        natural, asked = (gradfit.fit(T, y, RATES, start=start, seed=seed) for start in ({}, {"k": 0.2}))
        assert natural.params["k"].value == pytest.approx(asked.params["q"].value, rel=1e-5)
        assert natural.params["k"].value > natural.params["q"].value


def test_a_lag_that_ends_on_a_point_is_a_minimum():
    y = np.maximum(1 - np.exp(-0.4 * (T - 2)), 0) - 0.1 * (T == 2) + 0.02 * (T == 2.5)
    result = gradfit.fit(T, y, "y' = k*(top*(x > lag) - y); y(0) = 0")
    assert result.converged and result.params["lag"].value == pytest.approx(2, abs=1e-4)


def test_many_doses_between_few_points_need_no_start():
    t, given = np.array([2, 6, 11, 100, 290, 700, 1190, 1203, 1230, 1300]), 12 * np.arange(100)[:, None]
    since, ended = (np.maximum(t - given - by, 0) for by in (0, 0.5))
    y = (np.exp(-0.02 * ended) - np.exp(-0.02 * since)).sum(axis=0) * 100 / (0.02 * 40)
    result = gradfit.fit(t, y, "y' = 100*(mod(t, 12) < 0.5)*(t < 1200)/V - k*y; y(0) = 0")
    assert [p.value for p in result.params.values()] == pytest.approx([40, 0.02], rel=1e-6)


def test_parameters_that_the_data_cannot_separate_are_named():
    result = gradfit.fit(T, counts()["B"], RATES + "; y = gain*B")
    assert result.converged and result.warnings[0].startswith("A0 and gain are not determined")
    assert np.isfinite(result.params["k"].stderr)


def test_the_first_column_is_the_time_though_no_equation_names_it():
    dose = np.repeat([1.0, 4.0], T.size)
    x, y = {"time": np.tile(T, 2), "dose": dose}, dose * np.exp(-0.3 * np.tile(T, 2))
    assert gradfit.fit(x, y, "y' = -k*y; y(0) = dose").params["k"].value == pytest.approx(0.3)
    assert gradfit.fit_many(x, y[None], "y' = -k*y; y(0) = dose").values["k"] == pytest.approx([0.3])


def test_times_before_the_initial_one_are_refused():
    with pytest.raises(gradfit.InputError, match=r"goes down to 0, .* start later, at y\(1\) = y1"):
        gradfit.fit(T, CURVES["A"], "y' = -k*y; y(1) = y1")
    poor = gradfit.fit(T + 1990, CURVES["B"], "y' = -k*y; y(1990) = y0")  # Its residuals raise doubts.
    assert poor.converged


@pytest.mark.parametrize("name", ["predators", "pendulum", "lockdown", "enzyme", "signed", "arrhenius_ramp"])
def test_no_start_is_needed_in_any_units(name):
    assert search(name, 0)[0] and search(name, 1)[0]


def test_responses_of_any_sizes_each_get_their_own_starts():
    x, noise = np.linspace(0, 10, 200), np.random.default_rng(0).normal(0, 0.05, (2, 200))
    y = {"u": 1e-9 * (np.sin(5 * x + 1) + noise[0]), "v": 1e6 * (np.exp(-(((x - 3) / 0.2) ** 2)) + noise[1])}
    result = gradfit.fit(x, y, "u = a*sin(w*x + phase); v = h*exp(-((x - c)/s)^2)")
    assert [p.value for p in result.params.values()] == pytest.approx([1e-9, 5, 1, 1e6, 3, 0.2], rel=0.06)


def test_published_cases_reach_their_references_with_no_start(shared):
    cases = [case for case in json.loads((shared / "jobs/cases.json").read_text()) if case["kind"] == "ode"]
    assert cases
    for case in cases:
        data = pd.read_csv(shared / "jobs" / case.get("file", f"{case['name']}.csv"))
        options = case["options"] | {keyword: data[name] for keyword, name in case["columns"].items()}
        result = gradfit.fit(data[case["x"]], data[case["y"]], case["model"], **options)
        for name, (value, stderr) in case["expect"]["params"].items():
            assert result.params[name].value == pytest.approx(value, abs=0.05 * stderr), case["name"]
            assert result.params[name].stderr == pytest.approx(stderr, rel=0.01), case["name"]


def test_the_time_is_no_response():
    with pytest.raises(gradfit.InputError, match="No equation explains the column 't'"):
        gradfit.fit(T, {"t": T, **CURVES}, RATES)


def test_the_time_must_come_first():
    with pytest.raises(gradfit.InputError, match="Put Time first"):
        gradfit.fit({"dose": 500 + 0 * T, "Time": T}, CURVES["A"], "y' = -k*y\ny(0) = dose")


@pytest.mark.parametrize("fit", [gradfit.fit, lambda x, y, model: gradfit.fit_many(x, y[None], model)])
@pytest.mark.parametrize("u", [1 + T, T // 4, T // 2 % 2, 100 * (T == 0)])
def test_a_column_that_changes_within_an_experiment_is_refused_by_name(fit, u):
    for t, own in (T, u), (T[::-1], u), (np.tile(T, 2), np.append(u, u[::-1])):
        with pytest.raises(gradfit.InputError, match=r"u changes within an experiment.* write u\(t\)"):
            fit({"t": t, "u": own}, np.exp(-t), "rate = k*u; y' = -rate*y; y(0) = 1")


def test_experiments_are_told_apart_by_a_common_first_time_or_by_their_order():
    shuffled = np.random.default_rng(0).permutation(2 * T.size)
    for t, rows in (np.tile(T, 2), shuffled), (np.append(T + 0.1, T + 0.2), slice(None)):
        t, u = t[rows], np.repeat([1, 3], T.size)[rows]
        result = gradfit.fit({"t": t, "u": u}, np.exp(-0.2 * u * t), "y' = -k*u*y; y(0) = 1")
        assert result.params["k"].value == pytest.approx(0.2)
    gain = 2 + np.sin(T)  # It drives no state, so it may change freely.
    result = gradfit.fit({"t": T, "g": gain}, gain * np.exp(-0.2 * T), "A' = -k*A; A(0) = 1; y = g*A")
    assert result.params["k"].value == pytest.approx(0.2)


def test_a_measured_input_is_interpolated_in_each_group_whatever_points_are_left_out(tmp_path):
    rooms = np.random.default_rng(0).uniform(10, 30, (2, T.size))
    body = np.array([signal.lsim(([[-0.7]], [[0.7]], [[1]], [[0]]), u, T, [80])[1] for u in rooms])
    x, y = {"t": np.tile(T, 2), "room": rooms.ravel()}, np.where(np.arange(T.size) % 3, body, np.nan).ravel()
    model = "y' = k*(room(t) - y); y(0) = y0"
    result = gradfit.fit(x, y, model, group=np.repeat(["a", "b"], T.size), share=["k"], exclude=(3, 5))
    assert [p.value for p in result.params.values()] == pytest.approx([0.7, 80, 80], rel=1e-6)
    result.save(tmp_path / "fit.json")
    loaded = gradfit.load(tmp_path / "fit.json")
    np.testing.assert_allclose(loaded.predict(T, group="b"), body[1], rtol=1e-6)
    with pytest.raises(gradfit.InputError, match="room is not the input that was fitted"):
        loaded.band({"t": T, "room": 0 * T})
    with pytest.raises(gradfit.InputError, match="room has two values at the time 0"):
        gradfit.fit(x, y, model)
    with pytest.raises(gradfit.InputError, match=r"no equation or column of x gives room\(t\)"):
        gradfit.fit(T, body[0], model)


def test_a_new_line_parts_equations_that_have_no_prime():
    result = gradfit.fit(T, CURVES["A"], "dA/dt = -k*A\nA(0) = A0")
    assert result.params["k"].value == pytest.approx(0.8)


def test_steps_that_only_wander_at_the_minimum_have_converged_but_those_that_still_gain_have_not():
    found = gradfit.fit(T, CURVES["A"] + np.cos(9 * T), "y' = -k*y; y(0) = a").solution
    for gain, has_converged in (1e-9, True), (1e-3, False):
        trace = np.array([[found.cost * (1 + k * gain), *found.theta] for k in (3, 2, 1, 0)])
        assert _at_rest(replace(found, trace=trace, failure=FAILURES[EXHAUSTED])).converged == has_converged


def test_experiments_with_times_of_their_own_may_come_in_any_order():
    rng = np.random.default_rng(0)
    t = np.sort(rng.uniform(0, 10, 45))
    for dose in rng.choice([1.0, 2, 4], t.size), rng.uniform(1, 4, t.size):
        for rows in slice(None), rng.permutation(t.size):
            x, y = {"t": t[rows], "dose": dose[rows]}, (dose / 2 * np.exp(-0.3 * t))[rows]
            found = gradfit.fit(x, y, "C' = -k*C; C(0) = dose/V").params
            assert (found["k"].value, found["V"].value) == pytest.approx((0.3, 2), rel=1e-5)

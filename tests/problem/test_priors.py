"""Gaussian priors against SciPy on the stacked residuals, closed forms and a published case."""

import json
import pickle

import numpy as np
import pytest
from scipy.optimize import least_squares, minimize
from scipy.signal import lfilter

import gradfit
from gradfit import InputError
from gradfit.cli.app import run

DECAY = "a*exp(-x/tau) + c"
X = np.linspace(0, 4, 40)
CLEAN = 5 * np.exp(-X / 3) + 1
Y = CLEAN + np.random.default_rng(0).normal(0, 0.1, X.size)
PRIOR = {"c": (1.1, 0.1)}


def decay(x, a, tau, c):
    return a * np.exp(-x / tau) + c


def black_box(x, a, tau, c):
    return decay(x, float(a), tau, c)


def by_scipy(prior_residuals, sigma=0.1):
    tight = dict.fromkeys(["xtol", "ftol", "gtol"], 1e-14)
    found = least_squares(
        lambda v: np.append((decay(X, *v) - Y) / sigma, prior_residuals(*v)), [5, 3, 1], "cs", **tight
    )
    return found.x, np.sqrt(np.linalg.inv(found.jac.T @ found.jac).diagonal())


def assert_agrees(result, values, errors, within=1e-4):
    assert result.converged
    assert (np.abs([p.value for p in result.params.values()] - values) < within * errors).all()
    assert [p.stderr for p in result.params.values()] == pytest.approx(errors, rel=within)


@pytest.mark.parametrize("model", [DECAY, decay, black_box])
def test_a_prior_is_one_more_residual(model):
    result = gradfit.fit(X, Y, model, sigma=0.1, priors=PRIOR)
    assert_agrees(result, *by_scipy(lambda a, tau, c: (c - 1.1) / 0.1))
    assert result.rss == pytest.approx((((Y - result.predict(X)) / 0.1) ** 2).sum())
    assert any(note.startswith("c has a prior of 1.1 ± 0.1") for note in result.notes) and not result.warnings


def test_a_prior_on_a_derived_value():
    result = gradfit.fit(X, Y, "exponential + constant", sigma=0.1, priors={"half_life": (2, 0.05)})
    assert_agrees(result, *by_scipy(lambda a, tau, c: (tau * np.log(2) - 2) / 0.05))


@pytest.mark.parametrize("options", [{}, {"sigma": 7.0, "relative_sigma": True}])
def test_unknown_noise_is_estimated_along_with_the_fit(options):
    result = gradfit.fit(X, Y, DECAY, priors=PRIOR, **options)
    absorbed = 3 - (result.params["c"].stderr / 0.1) ** 2
    noise = np.sqrt(((Y - result.predict(X)) ** 2).sum() / (X.size - absorbed))
    assert_agrees(result, *by_scipy(lambda a, tau, c: (c - 1.1) / 0.1, noise), within=1e-3)


@pytest.mark.parametrize("options", [{}, {"sigma": 0.1}, {"loss": "poisson"}])
@pytest.mark.parametrize(("deviation", "same"), [(1e6, {}), (1e-7, {"fixed": {"c": 1.1}})])
def test_a_wide_prior_is_none_and_a_tight_one_fixes(options, deviation, same):
    result = gradfit.fit(X, Y, DECAY, priors={"c": (1.1, deviation)}, **options)
    wanted = gradfit.fit(X, Y, DECAY, **same, **options)
    for name in ("a", "tau"):
        assert result.params[name].stderr == pytest.approx(wanted.params[name].stderr, rel=1e-3)
        # Where the data leave an end open, even the wide prior closes it, far away.
        found, expected = (np.minimum(fit.params[name].interval, 1e5) for fit in (result, wanted))
        assert found == pytest.approx(expected, rel=1e-3)
    assert result.bic == pytest.approx(wanted.bic, abs=1e-3)


def test_counts():
    y = np.random.default_rng(1).poisson(10 * CLEAN)
    result = gradfit.fit(X, y, DECAY, loss="poisson", priors={"c": (11, 1)})

    def cost(v):
        return (decay(X, *v) - y * np.log(decay(X, *v))).sum() + (v[2] - 11) ** 2 / 2

    wanted = minimize(cost, [50, 3, 10], method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-12}).x
    assert [p.value for p in result.params.values()] == pytest.approx(wanted, rel=1e-5)


def test_a_robust_loss_does_not_take_the_prior_for_an_outlier():
    y = Y + 3 * (np.arange(X.size) % 13 == 5)
    result = gradfit.fit(X, y, "a*b*exp(-x/tau) + 1", loss="huber", priors={"b": (2, 0.01)})
    assert (result.params["b"].value, result.params["b"].stderr) == pytest.approx((2, 0.01), rel=1e-6)
    assert result.params["a"].value == pytest.approx(2.5, abs=0.06)


def test_a_polynomials_coefficient_far_from_zero():
    x = X + 2000
    result = gradfit.fit(x, Y, "line", sigma=0.1, priors={"slope": (-1, 0.01)})
    precision = X.size * X.var() / 0.1**2
    wanted = (np.polyfit(X, Y, 1)[0] * precision - 1 / 0.01**2) / (precision + 1 / 0.01**2)
    slope = result.params["slope"]
    assert (slope.value, slope.stderr) == pytest.approx((wanted, (precision + 1 / 0.01**2) ** -0.5), rel=1e-8)


def test_fewer_points_than_parameters():
    result = gradfit.fit([2.0], [7.0], "line", sigma=0.3, priors={"intercept": (1, 0.4)})
    assert (result.params["slope"].value, result.params["slope"].stderr) == pytest.approx((3, 0.25))


def test_a_prior_chooses_between_minima_and_keeps_its_peak():
    x, noise = np.linspace(0, 10, 200), np.random.default_rng(2).normal(0, 0.02, 200)
    y = np.exp(-((x - 3) ** 2)) + np.exp(-((x - 7) ** 2)) + noise
    for center in (3, 7):
        one = gradfit.fit(x, y, "a*exp(-(x - m)^2)", priors={"m": (center, 0.3)})
        assert one.params["m"].value == pytest.approx(center, abs=0.05)
        both = gradfit.fit(x, y, "gaussians(2)", priors={"center1": (center, 0.3)})
        assert (both.params["center1"].value, both.params["center2"].value) == pytest.approx(
            (center, 10 - center), abs=0.05
        )


def test_every_kind_of_interval_includes_the_prior():
    noise = lfilter([0.06], [1, -0.8], np.random.default_rng(3).normal(size=300))
    x = np.linspace(0, 10, 300)
    result = gradfit.fit(x, 6 * np.exp(-x / 3) + noise, "a*b*exp(-x/tau)", priors={"b": (2, 0.01)})
    assert any("correlated" in note for note in result.notes)
    for low, high in (result.params["b"].interval, result.profile()["b"], result.bootstrap(400)["b"]):
        assert (low, high) == pytest.approx((1.98, 2.02), abs=0.003)
    plain = gradfit.fit(x, 6 * np.exp(-x / 3) + noise, "a*exp(-x/tau)")
    assert result.params["tau"].interval == pytest.approx(plain.params["tau"].interval, rel=0.01)


def test_intervals_cover_the_truth_when_the_prior_is_a_measurement():
    rng, hits = np.random.default_rng(4), []
    for _ in range(300):
        y, mean = CLEAN + rng.normal(0, 0.1, X.size), rng.normal(1, 0.2)
        low, high = (
            gradfit.fit(X, y, DECAY, start={"a": 5, "tau": 3, "c": 1}, priors={"c": (mean, 0.2)})
            .params["tau"]
            .interval
        )
        hits.append(low < 3 < high)
    assert 0.92 < np.mean(hits) < 0.98


def test_a_prior_that_the_data_contradict_is_pointed_out():
    result = gradfit.fit(X, Y, "a*exp(-x/3) + c", sigma=0.1, priors={"c": (2, 0.1)})
    assert any("The data disagree with c's prior" in warning for warning in result.warnings)


def test_a_curve_in_chunks_counts_its_prior_once():
    da = pytest.importorskip("dask.array")
    x = np.linspace(0, 4, 300_000)
    y = decay(x, 5, 3, 1) + np.random.default_rng(5).normal(0, 1, x.size)
    options = {"sigma": 1.0, "priors": {"c": (1.1, 0.05)}}
    wanted = gradfit.fit(x, y, DECAY, **options)
    found = gradfit.fit(da.from_array(x, 50_000), da.from_array(y, 50_000), DECAY, **options)
    assert_agrees(found, *np.array([(p.value, p.stderr) for p in wanted.params.values()]).T)
    assert (found.rss, found.bic) == pytest.approx((wanted.rss, wanted.bic), rel=1e-9)


def test_the_pendulum_whose_priors_alone_separate_its_parameters(shared):
    cases = json.loads((shared / "jobs" / "cases.json").read_text())
    [case] = [case for case in cases if case["name"] == "pendulum_priors"]
    t, y, sigma = np.loadtxt(shared / "jobs" / "pendulum_priors.csv", delimiter=",", skiprows=1).T
    result = gradfit.fit(t, y, case["model"], sigma=sigma, **case["options"])
    for name, (value, stderr) in case["expect"]["params"].items():
        assert result.params[name].value == pytest.approx(value, abs=0.01 * stderr)
        assert result.params[name].stderr == pytest.approx(stderr, rel=0.01)


@pytest.mark.parametrize("sigma", [None, 0.1])
def test_a_saved_fit_keeps_its_priors(tmp_path, sigma):
    result = gradfit.fit(X, Y, DECAY, sigma=sigma, priors=PRIOR)
    result.save(tmp_path / "fit.json")
    for restored in (gradfit.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(result))):
        assert restored.to_dict() == result.to_dict()
        assert restored.profile() == result.profile()


def test_the_command(tmp_path, capsys):
    np.savetxt(path := tmp_path / "decay.csv", np.transpose([X, Y]), delimiter=",", header="x,y", comments="")
    run(["fit", str(path), "--model", DECAY, "--prior", "c=1.1:0.1", "--json"])
    found = json.loads(capsys.readouterr().out)["parameters"]["c"]["value"]
    assert found == pytest.approx(gradfit.fit(X, Y, DECAY, priors=PRIOR).params["c"].value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": {"cc": (1, 1)}}, "In priors: Unknown parameter 'cc'"),
        ({"priors": {"c": 1}}, "must be \\(mean, standard deviation\\)"),
        ({"priors": {"c": (1, 0)}}, "above 0"),
        ({"priors": {"c": (np.nan, 1)}}, "finite"),
        ({"priors": [1, 1]}, "must map names"),
        ({"priors": PRIOR, "fixed": {"c": 1}}, "fixed"),
        ({"priors": PRIOR, "solver": "adam"}, "solver 'lm'"),
    ],
)
def test_bad_priors(options, message):
    with pytest.raises(InputError, match=message):
        gradfit.fit(X, Y, DECAY, **options)


def test_the_json_says_how_far_each_prior_was_moved():
    result = gradfit.fit([1, 2, 3], [4.0, 4, 4], "constant", sigma=3**0.5, priors={"offset": (2, 1)})
    assert result.to_dict()["priors"] == {"offset": {"mean": 2, "deviation": 1, "moved": pytest.approx(1)}}


@pytest.mark.parametrize(
    ("model", "y", "loss"),
    [("a + b*(x > k)", Y - CLEAN + 3 * (X > 2.05), "squares"), ("a + b*x", Y, "relative")],
)
def test_a_prior_as_good_as_the_data_halves_the_variance(model, y, loss):
    alone = gradfit.fit(X, y, model, loss=loss).params["b"]
    both = gradfit.fit(
        X, y, model, loss=loss, priors={"b": (alone.value + alone.stderr, alone.stderr)}
    ).params["b"]
    assert (both.value - alone.value) / alone.stderr == pytest.approx(0.5, abs=0.05)
    assert both.stderr == pytest.approx(alone.stderr / 2**0.5, rel=0.05)

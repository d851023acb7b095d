"""`convolve`, against NumPy's convolution, SciPy's quadrature and measured decays."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy import integrate

import gradfit
from gradfit import InputError
from gradfit.cli.app import run

T = np.arange(200) * 0.05 + 3
TWO = "convolve(a1*exp(-x/tau1) + a2*exp(-x/tau2), irf, shift) + c"
TRUTH = {"a1": 900, "tau1": 0.4, "a2": 500, "tau2": 2.5, "shift": 0.017, "c": 4}


def response(t):
    return 300 * np.exp(-0.5 * ((t - 4.2) / 0.15) ** 2) + 20 * np.exp(-0.5 * ((t - 5.5) / 0.3) ** 2)


X = {"x": T, "irf": response(T)}


def convolved(function, shift=0.0):
    return np.convolve(response(T - shift) / response(T).sum(), function(T - T[0]))[: T.size]


def two(a1, tau1, a2, tau2, shift, c):
    return convolved(lambda t: a1 * np.exp(-t / tau1) + a2 * np.exp(-t / tau2), shift) + c


COUNTS = np.random.default_rng(0).poisson(two(**TRUTH))


def values(result):
    return {name: own.value for name, own in result.params.items()}


@pytest.fixture(scope="module")
def decay():
    return gradfit.fit(X, COUNTS, TWO, loss="poisson")


@pytest.mark.parametrize("shift", [-0.15, 0.1])
@pytest.mark.parametrize(
    ("formula", "function"),
    [
        ("a*exp(-x/tau)", lambda t: 7 * np.exp(-t / 1.5)),
        ("a*(1 - exp(-4*x))/exp((x - 1)/tau)", lambda t: 7 * (1 - np.exp(-4 * t)) * np.exp((1 - t) / 1.5)),
        ("a*exp(-(x/tau)^0.7) - 1", lambda t: 7 * np.exp(-((t / 1.5) ** 0.7)) - 1),
    ],
)
def test_values_and_derivatives(formula, function, shift):
    y, truth = convolved(function, shift) + 0.01 * X["irf"], {"a": 7, "tau": 1.5, "shift": shift, "b": 0.01}
    result = gradfit.fit(X, y, f"convolve({formula}, irf, shift) + b*irf", start=truth)
    assert values(result) == pytest.approx(truth, rel=1e-6)
    assert sum(result.components(T).values()) == pytest.approx(y, abs=1e-5)
    curve, theta = result.curve, result.solution.theta + 0.013
    steps = [curve.predict(theta + h, T[None]) - curve.predict(theta - h, T[None]) for h in 1e-6 * np.eye(4)]
    assert curve.jacobian(theta, T[None])[:-1] == pytest.approx(np.array(steps) / 2e-6, abs=1e-6)


def test_a_shift_within_a_channel_needs_no_start():
    """The data have the exact response, and the fit has only its channels."""
    assert values(gradfit.fit(X, two(**TRUTH), TWO)) == pytest.approx(TRUTH, rel=0.01)


def test_units_and_row_order_change_nothing(decay):
    rows = np.random.default_rng(1).permutation(T.size)
    other = gradfit.fit({"x": T[rows] * 1e-9, "irf": 5 * X["irf"][rows]}, COUNTS[rows], TWO, loss="poisson")
    assert other.predict(T * 1e-9) == pytest.approx(decay.predict(X), rel=1e-6)
    assert other.params["tau1"].value == pytest.approx(1e-9 * decay.params["tau1"].value, rel=1e-6)


def test_windows_and_gaps_keep_the_whole_response():
    y = two(**TRUTH | {"shift": 0})
    y[40:45] = np.nan
    options = {"range": (4.3, 12), "exclude": (6, 7), "fixed": {"shift": 0}}
    assert values(gradfit.fit(X, y, TWO, **options)) == pytest.approx(TRUTH | {"shift": 0}, rel=1e-6)
    assert gradfit.fit_many(X, [y, y], TWO, **options).values["tau1"] == pytest.approx([0.4, 0.4])


def test_the_commands_keep_the_whole_response(tmp_path, capsys):
    y = two(**TRUTH | {"shift": 0})
    y[60], file = np.nan, str(tmp_path / "decay.csv")
    pd.DataFrame({"time": T, "irf": X["irf"], "counts": y}).to_csv(file, index=False)
    options = [file, "--model", TWO, "--range", "4.3:12", "--fix", "shift=0"]
    run(["batch", *options])
    assert pd.read_csv(io.StringIO(capsys.readouterr().out)).tau1[0] == pytest.approx(0.4)
    run(["fit", *options, "--json"])
    assert json.loads(capsys.readouterr().out)["parameters"]["tau1"]["value"] == pytest.approx(0.4)


def test_predictions_go_on_past_the_data(decay):
    late = decay.predict([T[-1] + 5, T[-1] + 6]) - decay.params["c"].value
    assert late[1] / late[0] == pytest.approx(np.exp(-1 / decay.params["tau2"].value))
    with pytest.raises(InputError, match="not the response that was fitted"):
        decay.predict({"x": T, "irf": response(T - 0.3)})


def test_a_saved_fit_keeps_its_response(decay, tmp_path):
    decay.save(tmp_path / "fit.json")
    loaded = gradfit.load(tmp_path / "fit.json")
    assert np.array_equal(loaded.band(T + 0.01), decay.band(T + 0.01))
    low, high = loaded.profile()["tau2"]
    assert (low, high) == pytest.approx(decay.params["tau2"].interval, rel=0.02)


def test_groups_share_lifetimes():
    x = {name: np.tile(column, 2) for name, column in X.items()}
    y, group = np.append(two(**TRUTH), two(**TRUTH | {"a1": 200})), np.repeat(["A", "B"], T.size)
    found = values(gradfit.fit(x, y, TWO, group=group, share=["tau1", "tau2"], range=(4.1, None)))
    assert [found[name] for name in ("tau1", "a1[A]", "a1[B]")] == pytest.approx([0.4, 900, 200], rel=5e-3)


def test_an_image_of_lifetimes_has_honest_errors():
    rng = np.random.default_rng(2)
    taus = rng.uniform(0.5, 3, (20, 20))
    image = rng.poisson([[two(0, 1, 300, tau, 0.02, 1) for tau in row] for row in taus])
    model = "convolve(a*exp(-x/tau), irf, shift) + c"
    fits = gradfit.fit_many(X, image, model, loss="poisson")
    assert np.std((fits.values["tau"] - taus) / fits.stderr["tau"]) == pytest.approx(1, abs=0.12)
    alone = gradfit.fit(X, image[3, 4], model, loss="poisson")
    assert fits.predict(T)[3, 4] == pytest.approx(alone.predict(T), rel=1e-6)


@pytest.mark.parametrize("power", [1, 0.6])
def test_a_gaussian_response_takes_any_x(power):
    x, sigma = np.append(np.linspace(-1, 1, 30), np.geomspace(1.1, 40, 25)), 0.3 / np.sqrt(np.log(256))

    def integrand(u, t):
        return 5 * np.exp(-((u / 2) ** power) - 0.5 * ((t - u) / sigma) ** 2) / (sigma * np.sqrt(2 * np.pi))

    y = [integrate.quad(integrand, max(t - 2, 0), t + 2, (t,))[0] for t in x - 0.2]
    result = gradfit.fit(x, y, f"convolve(a*exp(-(x/tau)^{power}), gaussian(width), t0)")
    assert values(result) == pytest.approx({"a": 5, "tau": 2, "width": 0.3, "t0": 0.2}, rel=1e-4)


@pytest.mark.parametrize(
    ("x", "model", "cause"),
    [
        (X | {"x": T**1.1}, TWO, "evenly spaced x"),
        (X | {"irf": 0 * T}, TWO, "positive sum"),
        (X | {"irf": np.where(T > 9, np.nan, 1)}, TWO, "irf is missing at index 121"),
        (T, TWO, "must be a further column"),
        (X, "convolve(a*exp(-x/tau))", "response"),
        (X, "convolve(convolve(a*exp(-x/tau), irf), irf)", "another convolve"),
        (X, "convolve(a*exp(-x/tau), irf, s*x)", "cannot depend on x"),
    ],
)
def test_refusals_name_the_cause(x, model, cause):
    with pytest.raises(InputError, match=cause):
        gradfit.fit(x, COUNTS, model)


@pytest.mark.parametrize("name", ["decay_atto550_dna", "decay_fret_three_lifetimes"])
def test_measured_decays(name, shared):
    [case] = [c for c in json.loads((shared / "spectra/instrument.json").read_text()) if c["name"] == name]
    x, y, irf = np.loadtxt(shared / f"spectra/{name}.csv", delimiter=",", skiprows=1).T
    numbers = range(len(case["taus"]))
    model = f"convolve({' + '.join(f'a{k}*exp(-x/tau{k})' for k in numbers)}, irf, shift) + c"
    found = values(gradfit.fit({"x": x, "irf": irf}, y, model, loss="poisson"))
    assert [found[f"tau{k}"] for k in numbers] == pytest.approx(case["taus"], rel=case["tolerance"])


def test_the_components_of_groups_add_up_to_the_fit():
    x, y = {name: np.tile(own, 2) for name, own in X.items()}, np.append(COUNTS, 2 * COUNTS)
    frame = gradfit.fit(x, y, TWO, group=np.repeat(["a", "b"], T.size)).to_frame("components")
    assert frame.iloc[:, -3:].sum(axis=1).to_numpy() == pytest.approx(frame["fit"].to_numpy())


def test_no_growing_exponential_patches_the_dark_counts_of_a_response():
    t = np.arange(600) * 0.1
    irf = 2e4 * np.exp(-0.5 * ((t - 12) / 0.15) ** 2)
    decay = 1000 * np.exp(-t / 2) + 3000 * np.exp(-t / 3)
    counts = np.random.default_rng(0).poisson(np.convolve(irf / irf.sum(), decay)[: t.size] + 0.1)
    found = values(gradfit.fit({"x": t, "irf": irf + 0.3}, counts, TWO, loss="poisson"))
    assert min(found["a1"], found["a2"]) > 0 and 1 < found["tau1"] < found["tau2"] < 4


def test_dark_pixels_do_not_spoil_faint_decays():
    means = [two(**TRUTH) / 100] * 20 + [np.full(T.size, level) for level in (0.05, 5) for _ in range(10)]
    fits = gradfit.fit_many(X, np.random.default_rng(0).poisson(means), TWO, loss="poisson")
    assert fits.converged[:20].all() and np.median(fits.values["tau2"][:20]) == pytest.approx(2.5, rel=0.2)

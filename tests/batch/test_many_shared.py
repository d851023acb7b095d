"""Shared parameters against one dense fit of all the curves in SciPy."""

import numpy as np
import pytest
from scipy.optimize import least_squares
from test_many import PEAK, peak

import gradfit
from gradfit import fit_many
from gradfit.batch import local

DECAY = "a*exp(-x/tau) + c"
X = np.linspace(0, 10, 30)


def decays(count, x=X, seed=0):
    rng = np.random.default_rng(seed)
    a, c = rng.uniform(1, 5, (count, 1)), rng.uniform(-1, 1, (count, 1))
    return a * np.exp(-x / 2.5) + c + 0.05 * rng.normal(size=(count, x.size))


def dense(x, y, shared, sigma=None, least_c=-np.inf):
    """The values and errors of a, tau and c for each curve."""
    sizes = [1 if name in shared else len(y) for name in ("a", "tau", "c")]

    def spread(vector):
        return [np.broadcast_to(part, len(y)) for part in np.split(vector, np.cumsum(sizes)[:-1])]

    def residuals(vector):
        a, tau, c = (part[:, None] for part in spread(vector))
        return ((a * np.exp(-x / tau) + c - y) / (1 if sigma is None else sigma))[np.isfinite(y)]

    lower, tight = np.repeat([-np.inf, 0, least_c], sizes), dict.fromkeys(["xtol", "ftol", "gtol"], 1e-15)
    found = least_squares(residuals, np.repeat([3.0, 2, 0.5], sizes), "cs", (lower, np.inf), **tight)
    noise = 2 * found.cost / (found.fun.size - found.x.size) if sigma is None else 1
    return spread(found.x), spread(np.sqrt(np.linalg.inv(found.jac.T @ found.jac).diagonal() * noise))


def assert_like_dense(fits, values, errors, rows=slice(None)):
    assert fits.converged[rows].all()
    for name, value, error in zip(("a", "tau", "c"), values, errors, strict=True):
        assert np.abs((fits.values[name][rows] - value) / error).max() < 1e-4
        assert fits.stderr[name][rows] == pytest.approx(error, rel=1e-5)


@pytest.mark.parametrize("shared", [["tau"], ["c"], ["tau", "c"], ["a", "tau", "c"]])
@pytest.mark.parametrize("weighted", [False, True])
def test_values_and_joint_errors(shared, weighted):
    y = decays(8) - (decays(8)[:, -1:] if "c" in shared else 0)
    y[2, ::4] = np.nan
    sigma = np.random.default_rng(1).uniform(0.03, 0.1, y.shape) if weighted else None
    fits = fit_many(X, y, DECAY, share=shared, sigma=sigma)
    assert_like_dense(fits, *dense(X, y, shared, sigma))
    low, high = fits.shared[shared[0]].interval
    if "c" in shared:  # The curves differ in it, which makes each of them one measurement.
        alone = fit_many(X, y, DECAY, share=["tau"]).values[shared[0]] if "a" in shared else None
        assert (high - low) / 2 > 1.2 * 1.96 * fits.stderr[shared[0]][0]
        assert alone is None or (high - low) / 2 == pytest.approx(2.36 * alone.std(ddof=1) / 8**0.5, rel=0.4)
    else:
        assert (high - low) / 2 == pytest.approx(1.96 * fits.stderr[shared[0]][0], rel=0.01)


def test_bounds_of_the_curves_own_parameters():
    y = decays(8)
    fits = fit_many(X, y, DECAY, share="tau", bounds={"c": (0, None)})
    assert (fits.values["c"] == 0).any()
    assert_like_dense(fits, *dense(X, y, ["tau"], least_c=0))


def test_bad_curves_take_no_part_and_a_bad_start_does_no_harm():
    y = decays(10)
    y[0], y[1, 4] = np.nan, np.inf
    fits = fit_many(X, y, DECAY, {"tau": 1e-5}, share="tau")
    assert list(fits.status[:2]) == ["empty", "invalid data"]
    assert_like_dense(fits, *dense(X, y[2:], ["tau"]), slice(2, None))


def test_curves_too_short_to_be_fitted_alone():
    x = np.array([0, 2, 8.0])
    y = decays(30, x)
    assert_like_dense(fit_many(x, y, DECAY, share="tau"), *dense(x, y, ["tau"]))


def test_an_untraceable_function():
    def decay(x, a, tau, c):
        return float(a) * np.exp(-x / tau) + c

    y = decays(5)
    assert not gradfit.fit(X, y[0], decay).curve.layout.evaluator.is_compiled
    fits = fit_many(X, y, decay, share="tau")
    assert_like_dense(fits, *dense(X, y, ["tau"]))


def test_a_shared_slope_is_the_analysis_of_covariance():
    rng = np.random.default_rng(2)
    y = 0.5 * X + rng.normal(size=(6, 1)) + 0.1 * rng.normal(size=(6, X.size))
    fits = fit_many(X, y, "line", share="slope")
    assert fits.shared["slope"].value == pytest.approx(np.polyfit(X, y.mean(axis=0), 1)[0], rel=1e-10)
    noise = fits.rss.sum() / (y.size - 7)
    assert fits.shared["slope"].stderr == pytest.approx(np.sqrt(noise / (6 * X.size * X.var())), rel=1e-9)


@pytest.mark.parametrize("loss", ["squares", "poisson", "huber"])
def test_one_curve_with_shared_parameters_is_a_single_fit(loss):
    y = np.random.default_rng(3).poisson(500 * np.exp(-X / 2.5) + 20)
    fits = fit_many(X, y[None], "exponential + constant", share="tau", loss=loss)
    single = gradfit.fit(X, y, "exponential + constant", loss=loss)
    rel, tau = 1e-3 if loss == "huber" else 1e-6, single.params["tau"]
    assert fits.values["tau"][0] == pytest.approx(tau.value, abs=rel * tau.stderr)
    assert fits.derived_stderr["half_life"][0] == pytest.approx(single.derived["half_life"].stderr, rel=rel)


def test_shared_widths_of_wandering_peaks():
    rng, x = np.random.default_rng(4), np.linspace(0, 20, 100)
    centres = rng.uniform([2, 12], [8, 18], (500, 2))
    y = sum(np.exp(-4 * np.log(2) * ((x - centres[:, [k]]) / w) ** 2) for k, w in enumerate((1, 2)))
    fits = fit_many(x, y + 0.05 * rng.normal(size=y.shape), "gaussians(2)", share="fwhm")
    for name, width in (("fwhm1", 1), ("fwhm2", 2)):
        assert abs(fits.shared[name].value - width) < 4 * fits.shared[name].stderr < 0.01
    assert fits.values["center1"] == pytest.approx(centres[:, 0], abs=0.1)


@pytest.mark.parametrize(("name", "truth"), [("s", 4), ("c", 10)])
def test_blank_curves_do_not_hold_back_the_others(name, truth):
    rng, x = np.random.default_rng(0), np.arange(64.0)
    heights = rng.uniform(50, 100, (500, 1)) * (rng.random((500, 1)) > 0.2)
    y = peak(x, heights, rng.uniform(10, 50, (500, 1)), 4, 10) + rng.normal(0, 3, (500, 64))
    fits = fit_many(x, y, PEAK, share=name)
    assert fits.converged[heights[:, 0] > 0].all()
    assert abs(fits.shared[name].value - truth) < 4 * fits.shared[name].stderr


def test_the_work_is_linear_in_the_number_of_curves(monkeypatch):
    solved, run = [], local.run
    monkeypatch.setattr(
        local, "run", lambda problem, *rest: solved.append(len(problem)) or run(problem, *rest)
    )
    totals = []
    for count in (1000, 10_000):
        assert fit_many(X, decays(count), DECAY, share="tau").converged.all()
        totals.append(sum(solved) - sum(totals))
    assert totals[1] <= 12 * totals[0]

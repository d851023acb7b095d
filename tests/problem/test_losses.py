"""The Poisson and robust losses, against SciPy's minimisers and simulated truth."""

import numpy as np
import pytest
from scipy import optimize, special

import gradfit

X = np.linspace(0, 10, 100)
MODELS = {
    "line": ({"slope": 0.8, "intercept": 1}, 0.8 * X + 1),
    "a*exp(-x/tau) + c": ({"a": 9, "tau": 2.5, "c": 1}, 9 * np.exp(-X / 2.5) + 1),
    "gaussian + constant": (
        {"height": 9, "center": 4, "fwhm": 2, "offset": 1},
        9 * np.exp(-np.log(2) * (X - 4) ** 2) + 1,
    ),
}
DECAY = "a*exp(-x/tau) + c"


def decay(p):
    return p[0] * np.exp(-X / p[1]) + p[2]


def spoiled(curve, seed, size=30):
    rng = np.random.default_rng(seed)
    y, rows = curve + rng.normal(0, 0.2, X.size), rng.choice(X.size, 10, replace=False)
    y[rows] += rng.uniform(3, size, 10)
    return y, rows


def values(result):
    return np.array([p.value for p in result.params.values()])


def recovers(result, truth):
    return all(abs(result.params[k].value - v) < 3 * result.params[k].stderr < 1 for k, v in truth.items())


def test_poisson_maximises_the_likelihood_with_zero_counts():
    y = np.random.default_rng(0).poisson(decay([9, 1.5, 0.3]))
    result = gradfit.fit(X, y, DECAY, loss="poisson")
    best = optimize.minimize(
        lambda p: special.kl_div(y, decay(p)).sum(), [9, 1.5, 0.3], method="Nelder-Mead", tol=1e-10
    )
    assert (y == 0).sum() > 30 and values(result) == pytest.approx(best.x, rel=1e-6)
    slopes = optimize.approx_fprime(best.x, decay)
    assert result.covariance == pytest.approx(np.linalg.inv(slopes.T / decay(best.x) @ slopes), rel=1e-4)
    assert result.aic == pytest.approx(2 * best.fun + 6) and result.outliers is None


def test_fluorescence_lifetimes(shared):
    x, y = np.loadtxt(shared / "measured" / "fluorescence_decay.csv", delimiter=",", skiprows=1).T
    result = gradfit.fit(x, y, "exponentials(2) + constant", loss="poisson")
    assert [round(result.params[name].value, 2) for name in ("tau1", "tau2")] == [3.12, 5.76]


@pytest.mark.parametrize("loss", ["huber", "soft_l1", "cauchy"])
def test_robust_losses_match_scipy_at_the_scale_they_find(loss):
    y, rows = spoiled(MODELS[DECAY][1], 0)
    result = gradfit.fit(X, y, DECAY, loss=loss)
    problem, exact = result.solution.problem, dict.fromkeys(["xtol", "ftol", "gtol"], 1e-14)
    best = optimize.least_squares(
        lambda p: decay(p) - y, [9, 2.5, 1], loss=loss, f_scale=problem.scale, **exact
    )
    assert values(result) == pytest.approx(best.x, rel=1e-6)
    deviation = np.median(np.sort(np.abs(best.fun))[2:]) / special.ndtri(0.75)
    assert problem.scale == pytest.approx(problem.loss.cutoff * deviation, rel=1e-5)
    assert set(np.flatnonzero(result.outliers)) == set(rows) and result.warnings == []
    default = np.array([p.interval for p in result.params.values()])
    for found in (result.profile(), result.bootstrap()):
        assert (list(found.values()) - default) / np.diff(default) == pytest.approx(0, abs=0.2)


@pytest.mark.parametrize("loss", ["huber", "soft_l1", "cauchy"])
def test_robust_stderr_is_the_scatter_of_the_estimates(loss):
    results = [gradfit.fit(X, spoiled(X, seed)[0], "line", loss=loss).params["slope"] for seed in range(200)]
    assert np.mean([p.stderr for p in results]) == pytest.approx(np.std([p.value for p in results]), rel=0.15)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("size", [30, 1e9])
def test_cauchy_recovers_the_truth_with_no_start(model, size):
    truth, curve = MODELS[model]
    results = (gradfit.fit(X, spoiled(curve, seed, size)[0], model, loss="cauchy") for seed in range(20))
    assert sum(recovers(result, truth) for result in results) >= 19


@pytest.mark.parametrize("model", MODELS)
def test_a_run_of_outliers_is_not_taken_for_the_curve(model):
    (truth, curve), rng = MODELS[model], np.random.default_rng(0)
    y = curve + rng.normal(0, 0.2, X.size)
    y[75:85] += rng.uniform(20, 50, 10)
    assert recovers(gradfit.fit(X, y, model, loss="cauchy"), truth)


def test_exact_points_with_one_outlier():
    result = gradfit.fit(X, np.where(np.arange(X.size) == 7, 50, 2 * X + 1), "line", loss="cauchy")
    assert values(result) == pytest.approx([2, 1], rel=1e-10) and result.warnings == []
    assert np.flatnonzero(result.outliers).tolist() == [7]

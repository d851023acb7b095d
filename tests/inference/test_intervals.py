"""Default intervals, bands, profiles, the bootstrap and cross-validation."""

import numpy as np
import pytest
from scipy import fft, optimize, signal, special, stats

import gradfit
from gradfit.noise import drift, series
from gradfit.noise.correlation import AR1Likelihood, Process, sandwiches

DECAY, TRUTH = "a*exp(-x/tau) + c", {"a": 9.0, "tau": 2.5, "c": 1.0}


def decay(x, a, tau, c):
    return a * np.exp(-x / tau) + c


def ar1(rng, n, rho=0.8):
    return signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.standard_normal(n + 200))[200:]


NOISES = {
    "white": lambda rng, f: f + 0.2 * rng.standard_normal(f.size),
    "counts": lambda rng, f: rng.poisson(f),
    "correlated": lambda rng, f: f + 0.2 * ar1(rng, f.size),
    "uneven": lambda rng, f: f * (1 + 0.05 * rng.standard_normal(f.size)),
    "both": lambda rng, f: f * (1 + 0.05 * ar1(rng, f.size)),
    "drift": lambda rng, f: f + 0.1 * ar1(rng, f.size, 0.95) + 0.2 * rng.standard_normal(f.size),
}


def simulated(kind, n, seed=0, repeats=1):
    x = np.tile(np.linspace(0, 10, n), repeats)
    return x, NOISES[kind](np.random.default_rng(seed), decay(x, **TRUTH))


def fitted(kind, n, seed=0, repeats=1):
    loss = "poisson" if kind == "counts" else "squares"
    return gradfit.fit(*simulated(kind, n, seed, repeats), DECAY, start=TRUTH, loss=loss)


def intervals(result):
    return np.array([p.interval for p in result.params.values()])


@pytest.mark.parametrize(
    ("kind", "n", "repeats"),
    [
        *[("white", 10, 1), ("white", 400, 1), ("white", 12, 3), ("counts", 200, 1)],
        *[("correlated", 200, 1), ("uneven", 200, 1), ("both", 200, 1), ("drift", 1000, 1)],
    ],
)
def test_coverage(kind, n, repeats):
    """With 300 draws, chance moves a share by 1.3 %. benchmarks/inference_accuracy.py takes 2,000."""
    results = [fitted(kind, n, seed, repeats) for seed in range(300)]
    ends, truth = np.array([intervals(result) for result in results]), list(TRUTH.values())
    covered = ((ends[..., 0] < truth) & (truth < ends[..., 1])).mean(axis=0)
    assert covered.min() >= 0.9 and covered.max() <= 0.99
    said = " ".join(note for result in results for note in result.notes)
    if kind in ("white", "counts"):
        assert sum(bool(result.warnings) for result in results) <= 2 and said.count("allow for") <= 15
    else:
        assert said.count("uneven" if kind == "uneven" else "correlated") >= 290


def test_under_white_noise_the_interval_is_the_textbook_one():
    for p in fitted("white", 30).params.values():
        assert p.interval == pytest.approx(stats.t.interval(0.95, 27, p.value, p.stderr))


@pytest.mark.parametrize("kind", ["both", "drift"])
@pytest.mark.parametrize("repeats", [1, 2])
def test_row_order_and_units_change_nothing(kind, repeats):
    x, y = simulated(kind, 600, repeats=repeats)
    order = np.random.default_rng(1).permutation(x.size)
    units = np.array([[1e-12], [1e9], [1e-12]])
    first, second = gradfit.fit(x, y, DECAY), gradfit.fit(x[order] * 1e9, y[order] * 1e-12, DECAY)
    assert first.uncertainty.noise is not None
    assert intervals(second) / units == pytest.approx(intervals(first))
    for method in ("profile", "bootstrap"):
        expected, found = (np.array(list(getattr(result, method)().values())) for result in (first, second))
        assert found / units == pytest.approx(expected, rel=1e-5)
    assert second.cross_validate().rmse * 1e12 == pytest.approx(first.cross_validate().rmse)


@pytest.mark.parametrize("count", [0, 1, 12])
def test_few_counts_get_wilsons_interval(count):
    y = (np.arange(20) * 7 % 20 < count) * 1.0
    result = gradfit.fit(np.arange(20) // 2, y, "constant", loss="poisson", bounds={"offset": (0, None)})
    z = stats.norm.ppf(0.975)
    expected = np.sort(np.roots([1, -2 * count - z**2, count**2])) / 20
    assert result.params["offset"].interval == pytest.approx(expected, abs=1e-6)


def test_an_understated_sigma_widens_the_interval_but_not_stderr():
    x, y = simulated("white", 100)
    small, none, large = (gradfit.fit(x, y, DECAY, sigma=sigma) for sigma in (0.02, None, 2))
    assert large.params["a"].stderr == pytest.approx(100 * small.params["a"].stderr)
    assert intervals(small) == pytest.approx(intervals(none))
    assert "as much as sigma allows" in small.warnings[0] and large.warnings == []
    a = large.params["a"]
    assert a.interval == pytest.approx(stats.norm.interval(0.95, a.value, a.stderr))


def test_curves_laid_end_to_end_are_not_merged():
    def two(x, a, b):
        return np.concatenate([a * x[:50], b * x[50:]])

    x = np.tile(np.linspace(1, 2, 50), 2)
    result = gradfit.fit(x, two(x, 1, 3) + 0.1 * ar1(np.random.default_rng(0), 100), two)
    assert 2 < np.diff(result.params["b"].interval) / (4 * result.params["b"].stderr) < 6


@pytest.mark.parametrize("peaks", [2, 12])
def test_sums_in_blocks_match_dense_algebra(monkeypatch, peaks):
    monkeypatch.setattr(series, "NUMBERS_AT_A_TIME", 1000)
    x, rng = np.linspace(0, 10 * peaks, 1100), np.random.default_rng(0)
    start = {
        f"{k}{i + 1}": v
        for i in range(peaks)
        for k, v in (("height", 4), ("center", 10 * i + 5), ("fwhm", 1))
    }
    y = 4 * np.exp(-np.log(16) * (x % 10 - 5) ** 2) + 0.1 * ar1(rng, x.size)
    result = gradfit.fit(x, y, f"gaussians({peaks})", start=start)
    own, shape = result.uncertainty.examine()[0], rng.uniform(1, 3, x.size)
    basis = result.curve.jacobian(own.theta, x[None])[:-1].T @ own.factor.root
    lags, scales = np.abs(np.subtract.outer(*[np.arange(x.size)] * 2)), np.sqrt(np.outer(shape, shape))

    expected = basis.T @ (2 * scales * (0.7 * 0.995**lags + 0.3 * (lags == 0))) @ basis
    assert sandwiches(own, [(shape, Process(0.995, 2, 0.7))])[0] == pytest.approx(expected, abs=1e-7)

    def restricted(rho):
        factor = np.linalg.cholesky(scales * rho**lags)
        white = np.linalg.solve(factor, np.column_stack([basis, own.residuals]))
        logs = 2 * np.log(np.abs(np.linalg.qr(white, mode="r").diagonal()))
        return -2 * np.log(factor.diagonal()).sum() - logs[:-1].sum() - (x.size - 3 * peaks) * logs[-1]

    found = AR1Likelihood(own, own.residuals, np.sqrt(shape)).at(np.array([0.0, 0.7]))[0]
    assert found[1] - found[0] == pytest.approx(restricted(0.7) - restricted(0.0))
    left = own.unexplained(own.residuals, np.sqrt(shape))[0]
    assert left / np.sqrt(shape) @ basis == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("n", [50, 51])
def test_cosine_spectrum(n):
    values = np.random.default_rng(0).standard_normal((2, n))
    assert drift._cosine_power(values) == pytest.approx(fft.dct(values, norm="ortho") ** 2)


def test_bands_of_a_line_are_the_textbook_ones():
    x, at = np.linspace(0, 10, 20), np.array([[-3.0, 4], [5, 20]])
    result = gradfit.fit(x, 2 * x + np.random.default_rng(1).standard_normal(20), "line")
    leverage = 1 / 20 + (at - 5) ** 2 / ((x - 5) ** 2).sum()
    for kind, extra in (("confidence", 0), ("prediction", 1)):
        expected = stats.t.interval(
            0.95, 18, result.predict(at), np.sqrt(result.rss / 18 * (leverage + extra))
        )
        assert np.array(result.band(at, kind)) == pytest.approx(np.array(expected))
    assert result.band([])[0].shape == (0,) and np.isnan(result.band(np.nan)).all()
    with pytest.raises(gradfit.InputError, match="prediction"):
        result.band(at, "predictive")


@pytest.mark.parametrize("kind", ["white", "uneven", "correlated", "counts"])
def test_a_prediction_band_holds_new_points_everywhere(kind):
    x, new = simulated(kind, 20_000, seed=1)
    low, high = fitted(kind, 3000).band(x, "prediction")
    for part in np.split((low <= new) & (new <= high), 4):
        assert 0.925 < part.mean() < (0.995 if kind == "counts" else 0.975)


def profile_by_scipy(cost, best, rise, reach):
    """The ends for each parameter, by a root finder around a minimiser."""

    def excess(value, k):
        rest = optimize.minimize(
            lambda p: cost(np.insert(p, k, value)), np.delete(best, k), method="Nelder-Mead", tol=1e-7
        )
        return rest.fun - cost(best) - rise

    return [
        [optimize.brentq(excess, best[k], best[k] + side * reach[k], (k,), xtol=1e-5) for side in (-1, 1)]
        for k in range(best.size)
    ]


@pytest.mark.parametrize("model", [DECAY, "a*exp(-x*x) + line"])
def test_poisson_profile(model):
    def function(x, a, b, c):
        return decay(x, a, b, c) if model == DECAY else a * np.exp(-x * x) + b * x + c

    x, y = simulated("counts", 200)
    result = gradfit.fit(x, y + 3, model, loss="poisson")
    best, stderr = np.array([(p.value, p.stderr) for p in result.params.values()]).T

    def cost(p):
        return 2 * special.kl_div(y + 3, np.maximum(function(x, *p), 1e-9)).sum()

    expected = profile_by_scipy(cost, best, stats.chi2.ppf(0.95, 1), 3.5 * stderr)
    assert (np.array(list(result.profile().values())) - expected) / stderr[:, None] == pytest.approx(
        0, abs=2e-3
    )


@pytest.mark.parametrize("model", [DECAY, lambda x, a, tau, c: decay(np.array(list(x)), a, tau, c)])
def test_profile_matches_lmfit(model):
    import lmfit

    x = np.linspace(0, 6, 15)
    y = decay(x, **TRUTH) + np.random.default_rng(0).normal(0, 0.4, 15)
    fitter = lmfit.Minimizer(lambda p: decay(x, **p.valuesdict()) - y, lmfit.create_params(**TRUTH))
    expected = lmfit.conf_interval(fitter, fitter.minimize(), sigmas=[0.95])
    for name, ends in gradfit.fit(x, y, model).profile().items():
        assert ends == pytest.approx((expected[name][0][1], expected[name][-1][1]), rel=2e-4)


def test_a_profile_can_be_open_or_end_at_a_gap():
    x = np.linspace(0.1, 1, 10)
    result = gradfit.fit(x, 10 * x / (9 + x) + 0.08 * (-1) ** np.arange(10), "michaelis_menten")
    assert 0 < result.profile()["km"][0] < result.params["km"].value < result.profile()["km"][1] == np.inf
    x, rng = np.arange(40.0), np.random.default_rng(0)
    step = gradfit.fit(x, 3 * (x > 20.5) + rng.normal(0, 0.1, 40), "a + b*(x > x0)")
    assert step.profile()["x0"] == pytest.approx((20, 21), abs=1e-3)
    assert "x0 places a step" in step.warnings[0]


@pytest.mark.parametrize("kind", ["white", "counts", "correlated", "uneven", "drift"])
def test_the_bootstrap_agrees_with_the_default_interval(kind):
    result = fitted(kind, 2000)
    found = np.array(list(result.bootstrap(600).values()))
    assert (found - intervals(result)) / np.diff(intervals(result)) == pytest.approx(0, abs=0.12)


def test_the_bootstrap_follows_its_seed_and_any_kind_of_model():
    x, y = simulated("white", 40)
    result = gradfit.fit(x, y, DECAY)
    assert result.bootstrap(40, seed=1) == result.bootstrap(40, seed=1) != result.bootstrap(40, seed=2)
    untraced = gradfit.fit(x, y, lambda x, a, tau, c: decay(np.array(list(x)), a, tau, c), start=TRUTH)
    assert untraced.bootstrap(40)["tau"] == pytest.approx(result.bootstrap(40)["tau"], rel=1e-3)
    tied = gradfit.fit(x, y, DECAY, ties={"c": "-a/9 + 2"})
    for found in (tied.bootstrap(), tied.profile()):
        assert found["c"] == pytest.approx(2 - np.array(found["a"])[::-1] / 9)


def test_leave_one_out_matches_the_press_statistic():
    x, y = simulated("white", 25)
    result, design = gradfit.fit(x, y, "poly(3)"), np.vander(x, 4)
    left_out = (y - result.predict(x)) / (1 - (design @ np.linalg.pinv(design)).diagonal())
    found = result.cross_validate(25)
    assert found.converged and found.rmse == pytest.approx(np.sqrt(np.mean(left_out**2)))


@pytest.mark.parametrize(
    ("method", "options"),
    [
        *[("bootstrap", {"n": n}) for n in (0, 10**9, 2.5, "many")],
        *[("cross_validate", {"folds": folds}) for folds in (1, 2, 6)],
        ("bootstrap", {"seed": -1}),
    ],
)
def test_bad_options(method, options):
    with pytest.raises(gradfit.InputError):
        getattr(fitted("white", 5), method)(**options)

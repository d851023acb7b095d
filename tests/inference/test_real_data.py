"""Intervals and warnings on data as people measure them. The benchmark takes more draws."""

import numpy as np
import pytest
from scipy import signal, stats

import gradfit
from gradfit.inference import uncertainty
from gradfit.noise.correlation import AR1Likelihood, Process, sandwiches

X = np.linspace(0, 10, 200)
DECAY = 10 * np.exp(-X / 2) + 1
PEAK = 10 * np.exp(-((X - 5) ** 2) / 2)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def ar1(count, n, rho=0.8):
    return signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], normal(count, n + 100))[:, 100:]


def intervals(x, curves, model, name, **options):
    return np.array([gradfit.fit(x, y, model, **options).derive(name).interval for y in curves])


def coverage(found, truth):
    low, high = np.transpose(found)
    return np.mean((low <= truth) & (truth <= high))


def half_width(found):
    return np.median(np.diff(found)) / 2


@pytest.mark.parametrize(("n", "noise"), [(2000, 4e-7), (300, 1e-3), (2000, 3e-3)])
def test_a_smooth_misfit_is_not_noise(n, noise):
    x = np.linspace(0, 10, n)
    result = gradfit.fit(x, stats.exponnorm.pdf(x, 0.6, 5, 0.8) + noise * normal(n), "gaussian + line")
    low, high = result.peaks[0].area.interval
    assert low <= 1 <= high and high - low <= 0.12
    assert not result.warnings and "% of the signal" in result.notes[-1]


def test_a_misfit_at_one_peak_leaves_distant_ones_alone():
    x, centers = np.linspace(0, 80, 1600), np.arange(5, 80, 10)
    y = stats.exponnorm.pdf(x, 1, 4.5, 0.5) * 20 + stats.norm.pdf(x[:, None], centers[1:], 0.6).sum(axis=1)
    places = {f"center{k + 1}": (center - 1, center + 1) for k, center in enumerate(centers)}
    peaks = gradfit.fit(x, y + 0.003 * normal(1600), "gaussians(8)", bounds=places).peaks
    assert coverage([peaks[0].area.interval], 20) and half_width(peaks[0].area.interval) < 2
    assert coverage([peaks[-1].area.interval], 1) and half_width(peaks[-1].area.interval) < 0.05


def test_a_gross_misfit_names_what_it_pulls():
    y = PEAK + 0.2 * X + 3 * np.exp(-4 * (X - 6.8) ** 2) + 0.05 * normal(200)
    [warning] = gradfit.fit(X, y, "gaussian + line").warnings
    assert "near x = 6.8" in warning and "probably wrong" in warning and "fwhm" in warning


@pytest.mark.parametrize(
    ("y", "model", "term"),
    [
        (DECAY - 0.4, "exponential", "a constant"),
        (PEAK + 0.15 * X, "gaussian + constant", "a slope"),
        (X + 0.04 * X**2, "line", "a curved term"),
        (PEAK + 0.8 * np.exp(-9 * (X - 9.15) ** 2), "gaussian + constant", "a peak near 9"),
    ],
)
def test_a_forgotten_term_is_named(y, model, term):
    [warning] = gradfit.fit(X, y + 0.04 * normal(200), model).warnings
    assert f"Add {term}" in warning


def test_correlated_noise_is_no_wrong_model():
    assert not any(gradfit.fit(X, y, "exponential + constant").warnings for y in DECAY + 0.3 * ar1(20, 200))


def test_duplicates_with_independent_noise():
    x = np.repeat(np.geomspace(0.02, 1.1, 8), 2)
    for y in 212 * x / (0.064 + x) + 10 * normal(200, 16):
        km = gradfit.fit(x, y, "michaelis_menten").params["km"]
        assert half_width(km.interval) < 2.5 * stats.t.ppf(0.975, 14) * km.stderr


def test_a_lack_of_fit_does_not_follow_the_law_of_the_scatter():
    x = np.repeat(np.geomspace(0.05, 12, 8), 2)
    curve, signs = 2 * x / (3 + x), (-1.0) ** np.arange(16)
    result = gradfit.fit(x, curve + 0.002 * curve * signs + 0.012 * signs[:8].repeat(2), "michaelis_menten")
    means = gradfit.fit(x[::2], curve[::2] + 0.012 * signs[:8], "michaelis_menten")
    assert result.params["vmax"].interval == pytest.approx(means.params["vmax"].interval, rel=2e-3)


def test_the_root_of_the_counts_as_sigma_is_not_correlation():
    x = np.linspace(0, 10, 1000)
    for y in np.random.default_rng(0).poisson(200 * np.exp(-((x - 5) ** 2)) + 3, (10, 1000)):
        center = gradfit.fit(x, y, "gaussian + constant", sigma=np.sqrt(np.maximum(y, 1))).params["center"]
        assert half_width(center.interval) < 1.5 * 1.96 * center.stderr


def test_rounding_is_not_structure():
    tau, level = np.random.default_rng(0).uniform([[[1.8]], [[1]]], [[[2.2]], [[3]]], (2, 80, 1))
    curves = np.round(2 * (10 * np.exp(-X / tau) + level + 0.02 * normal(80, 200))) / 2
    fits = [gradfit.fit(X, y, "exponential + constant") for y in curves]
    found, errors = [r.params["tau"].interval for r in fits], [r.params["tau"].value for r in fits] - tau.T
    assert half_width(found) < 1.4 * np.percentile(abs(errors), 95) and coverage(found, tau.T) >= 0.88
    assert not any(r.warnings for r in fits) and "steps of 0.5" in fits[0].notes[0]


@pytest.mark.parametrize("work", [uncertainty.MOST_WORK, 0], ids=["profile", "second order"])
@pytest.mark.parametrize(
    ("model", "name", "truth", "x", "curve", "sd"),
    [
        ("dose_response", "ec50", 2, np.geomspace(1e-3, 1e3, 7), lambda x: 100 / (1 + x / 2), 6),
        ("michaelis_menten", "km", 3, np.geomspace(0.5, 8, 5), lambda x: 10 * x / (3 + x), 0.6),
        ("exponential + constant", "half_life", 1.386, X[:121:30], lambda x: 10 * np.exp(-x / 2) + 1, 0.5),
    ],
)
def test_positive_quantities_stay_positive(monkeypatch, work, model, name, truth, x, curve, sd):
    monkeypatch.setattr(uncertainty, "MOST_WORK", work)
    found = intervals(x, curve(x) + sd * normal(60, x.size), model, name)
    assert np.mean(found[:, 0] <= 0) <= 0.1 and coverage(found, truth) >= 0.85


@pytest.mark.parametrize("y", [[11.1, 6.6, 5.0, 3.3, 2.1, 2.0, 2.2], [10.9, 5.5, 3.9, 1.4, 1.7]])
def test_a_formula_has_the_profile_of_the_model_rewritten_in_it(y):
    x = np.linspace(0, 6, len(y))
    result, rewritten = (gradfit.fit(x, y, m) for m in ("exponential + constant", "a/tau*exp(-x/tau) + c"))
    assert result.derive("amplitude*tau").interval == pytest.approx(rewritten.profile()["a"], rel=0.01)
    assert result.params["tau"].interval == pytest.approx(rewritten.profile()["tau"], rel=0.01)
    assert result.derived["decay_rate"].interval == pytest.approx(1 / np.flip(result.params["tau"].interval))


def test_an_end_that_only_overflow_has_set_is_shown_as_open():
    result = gradfit.fit(np.linspace(0, 6, 5), [10.8, 5.1, 4.1, 1.8, 1.7], "exponential + constant")
    assert 0 <= result.params["tau"].interval[0] < 1e-300
    assert "e-30" not in str(result) and "e30" not in str(result) and "above" in str(result)


def test_a_rate_under_uneven_noise_does_not_depend_on_where_x_begins():
    y = np.exp(X / 3) * (1 + 0.1 * normal(200))
    near, far = (gradfit.fit(x, y, "a*exp(k*x)").params["k"].interval for x in (X, X + 1000))
    assert far == pytest.approx(near, abs=0.05 * np.ptp(near))


def test_a_ratio_gets_fiellers_interval():
    x, t = np.linspace(0, 1, 6), stats.t.ppf(0.975, 4)
    result = gradfit.fit(x, x + 1 + 0.15 * (-1) ** np.arange(6), "line")
    (b, a), v = (p.value for p in result.params.values()), t**2 * result.covariance
    ends = np.roots([b * b - v[0, 0], -2 * (a * b - v[0, 1]), a * a - v[1, 1]])
    assert result.derive("intercept/slope").interval == pytest.approx(np.sort(ends), rel=0.01)
    level = gradfit.fit(x, 0.1 * x + 1 + 0.15 * (-1) ** np.arange(6), "line")
    assert level.derive("1/slope").interval == (-np.inf, np.inf)


def test_a_sharp_step_lies_between_its_points():
    x = np.arange(40.0)
    result = gradfit.fit(x, 3 * (x > 20.5) + 0.1 * normal(40), "a + b*(x > x0)")
    assert result.params["x0"].interval == pytest.approx((20, 21), abs=0.01)


def test_an_asymmetric_interval_is_shown_as_one(tmp_path):
    x = np.linspace(-4, 4, 15)
    result = gradfit.fit(x, 1 / (1 + x**2) + 0.15 * normal(15), "lorentzian + constant")
    result.report(tmp_path / "fit.html")
    area, row = result.peaks[0].area, result.to_frame("peaks").iloc[0]
    above, below = area.interval[1] - area.value, area.value - area.interval[0]
    assert above > 1.5 * below and (row["area_low"], row["area_high"]) == area.interval
    for text in (str(result), (tmp_path / "fit.html").read_text(), result._repr_html_()):
        assert f"+{above:.1f}/-{below:.1f}" in text


@pytest.mark.parametrize("loss", ["huber", "cauchy"])
def test_a_robust_loss_with_uneven_noise(loss):
    curves = (100 * np.exp(-X / 2) + 1) * (1 + 0.05 * normal(80, 200))
    assert coverage(intervals(X, curves, "exponential + constant", "amplitude", loss=loss), 100) >= 0.87


def test_a_calibration_with_noise_in_proportion_to_the_signal():
    x = np.array([1, 2, 5, 10, 20, 50, 100, 200])
    found = intervals(x, (2 * x + 0.5) * (1 + 0.05 * normal(300, 8)), "line", "slope")
    assert coverage(found, 2) >= 0.9 and half_width(found) < 0.25


@pytest.mark.parametrize("kind", ["correlated", "uneven"])
def test_a_batch_learns_what_no_short_curve_shows(kind):
    x, curve = X[::12], DECAY[::12]
    noise = 0.1 * ar1(200, x.size, 0.7) if kind == "correlated" else 0.05 * curve * normal(200, x.size)
    fits = gradfit.fit_many(x, curve + noise, "exponential + constant")
    assert coverage(np.transpose(fits.intervals["amplitude"]), 10) >= 0.9
    assert coverage(np.transpose(fits.intervals["offset"]), 1) >= 0.88


def test_shared_parameters_allow_for_the_noise_as_groups_do():
    curves, group = DECAY + 0.1 * ar1(5, 200), np.repeat(range(5), 200)
    fits = gradfit.fit_many(X, curves, "exponential + constant", share=["tau"])
    one = gradfit.fit(np.tile(X, 5), curves.ravel(), "exponential + constant", group=group, share=["tau"])
    tau = fits.shared["tau"]
    assert 2.3 < half_width(tau.interval) / (1.96 * tau.stderr) < 4
    assert half_width(tau.interval) == pytest.approx(half_width(one.params["tau"].interval), rel=0.25)
    expected = half_width([one.params[f"offset[{k}]"].interval for k in range(5)])
    assert half_width(np.transpose(fits.intervals["offset"])) == pytest.approx(expected, rel=0.25)


def test_groups_are_not_each_others_neighbours():
    x, group = np.tile(X[::5], 3), np.repeat(range(3), 40)
    noise = 0.1 * ar1(3, 40).ravel()
    result = gradfit.fit(x, group * x + noise, "line", group=group, share=["intercept"])
    series, _ = result.uncertainty.examine()
    basis = result.curve.jacobian(series.theta, series.points.x)[:-1].T @ series.factor.root
    correlations = np.kron(np.eye(3), 0.7 ** np.abs(np.subtract.outer(range(40), range(40))))
    found = sandwiches(series, [(np.ones(120), Process(0.7))])[0]
    assert found == pytest.approx(basis.T @ correlations @ basis, abs=1e-5)
    white = np.linalg.solve(np.linalg.cholesky(correlations), np.column_stack([basis, series.residuals]))
    variance = AR1Likelihood(series, series.residuals, np.ones(120)).at(np.array([0.7]))[1]
    assert variance == pytest.approx(np.linalg.qr(white, mode="r")[-1, -1] ** 2 / 116)


def test_each_group_has_a_prediction_band_of_its_own():
    group, sizes = np.repeat(["quiet", "noisy"], 200), np.repeat([0.1, 1], 200)
    result = gradfit.fit(np.tile(X, 2), np.tile(X, 2) + sizes * normal(400), "line", group=group)
    halves = {label: np.diff(ends)[0] / 2 for label, ends in result.band(5.0, "prediction").items()}
    assert halves == pytest.approx({"quiet": 0.196, "noisy": 1.96}, rel=0.2)


def test_an_area_allows_for_the_shapes_that_fit_about_as_well(tmp_path):
    curve = 0.7 * np.exp(-4 * np.log(2) * (X - 5) ** 2) + 0.3 / (1 + 4 * (X - 5) ** 2) + 0.2 + 0.01 * X
    area = 0.7 * np.sqrt(np.pi / np.log(16)) + 0.3 * np.pi / 2
    fits = [gradfit.fit(X, y, "peaks") for y in curve + 0.03 * normal(25, 200)]
    found = [result.peaks[0].area.interval for result in fits]
    assert coverage(found, area) >= 0.88 and half_width(found) < 0.12 * area
    fits[0].save(tmp_path / "fit.json")
    assert gradfit.load(tmp_path / "fit.json").peaks[0].area.interval == found[0]


def test_so_does_an_area_after_auto_or_in_a_batch():
    curve = 0.85 * np.exp(-4 * np.log(2) * (X - 5) ** 2) + 0.15 / (1 + 4 * (X - 5) ** 2) + 0.2
    area, curves = 0.85 * np.sqrt(np.pi / np.log(16)) + 0.15 * np.pi / 2, curve + 0.03 * normal(30, 200)
    batch = np.transpose(gradfit.fit_many(X, curves, "peaks").intervals["area"])
    for found in (batch, intervals(X, curves[:12], "auto", "area")):
        assert coverage(found, area) >= 0.8 and half_width(found) < 0.12 * area


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("gaussian + constant", "area"),
        ("sine + constant", "amplitude"),
        ("damped_sine", "amplitude"),
        ("a*sin(w*x) + b*cos(w*x)", "a"),
    ],
)
def test_a_search_finds_nothing_in_a_blank(model, name):
    assert coverage(intervals(X[::2], normal(40, 100), model, name), 0) >= 0.85


def test_a_weak_peak_counts_only_where_it_was_expected():
    y = 0.1 * PEAK[::2] + (-1.0) ** np.arange(100)
    free, known = (gradfit.fit(X[::2], y, "gaussian + constant", fixed=f) for f in ({}, {"center": 5}))
    assert free.params["height"].interval[0] < 0 < known.params["height"].interval[0]
    assert "height is no larger than a search finds" in free.warnings[0] and not known.warnings


def test_saturated_readings_are_lower_limits():
    curves = np.minimum(PEAK + 0.1 * normal(30, 200), 7)
    found = intervals(X, curves, "gaussian", "height")
    assert coverage(found, 10) >= 0.85 and half_width(found) < 0.4
    order = np.random.default_rng(0).permutation(200)
    result = gradfit.fit(X[order], curves[0, order], "peaks")
    assert result.peaks[0].height.value == pytest.approx(10, abs=0.4) and "at least" in result.notes[0]


@pytest.mark.parametrize(("noise", "limit"), [(0.1, 9.6), (0.7, 8)])
def test_a_limit_within_reach_of_the_noise(noise, limit):
    curves = np.minimum(PEAK + noise * normal(30, 200), limit)
    assert coverage(intervals(X, curves, "gaussian", "height"), 10) >= 0.8
    assert coverage(intervals(X, limit - curves, "gaussian + constant", "height"), -10) >= 0.8


def test_two_equal_readings_among_exact_ones_are_saturated():
    x = np.linspace(0, 10, 40)
    curves = np.minimum(10 * np.exp(-np.log(16) * (x - 5) ** 2) + 0.1 * normal(20, 40), 7)
    assert coverage(intervals(x, curves, "gaussian", "height"), 10) >= 0.8


@pytest.mark.parametrize("loss", ["squares", "poisson"])
def test_a_batch_treats_saturated_readings_as_a_single_fit_does(loss):
    curves = np.random.default_rng(0).poisson(np.outer([20, 40, 60, 50], PEAK) + 9).clip(0, 300) * 1.0
    curves[3, ::7] = np.nan
    fits = gradfit.fit_many(X, curves, "gaussian + constant", loss=loss)
    for k, one in enumerate(gradfit.fit(X, y, "gaussian + constant", loss=loss) for y in curves):
        row = [
            table[k] for table in (fits.values["height"], fits.stderr["height"], *fits.intervals["height"])
        ]
        height = one.params["height"]
        assert row == pytest.approx([height.value, height.stderr, *height.interval], rel=1e-5)
        assert fits.n_points[k] == one.n_train
    shared = gradfit.fit_many(X, curves, "gaussian + constant", loss=loss, share=["fwhm"])
    for found in (fits, shared):
        assert found.values["height"] == pytest.approx([200, 400, 600, 500], rel=0.04)
        assert "In 3 of the curves" in found.notes[0]


def test_a_wave_is_clipped_on_both_sides():
    result = gradfit.fit(X, np.clip(3 * np.sin(2 * X) + 0.05 * normal(200), -2, 2.5), "sine + constant")
    assert result.params["amplitude"].value == pytest.approx(3, abs=0.05)
    assert "at least" in result.notes[0] and "at most" in result.notes[1]


@pytest.mark.parametrize(
    ("y", "model"),
    [
        (np.minimum(X, 6), "broken_line"),
        (np.round(PEAK), "gaussian"),
        (np.round(stats.exponnorm.pdf(X, 1, 3, 0.3), 3) + 1, "gaussian + constant"),
        (np.minimum(100 / (1 + np.exp(8 - 2 * X)) + normal(200), 100), "logistic"),
    ],
)
def test_a_plateau_or_a_baseline_is_no_saturation(y, model):
    assert gradfit.fit(X, y, model).n_train == 200


def test_a_comparison_allows_for_the_search_for_one_more_peak():
    def p_value(y):
        test = gradfit.compare(*(gradfit.fit(X, y, m) for m in ("constant", "gaussian + constant")))
        return 1.0 if test.p_value is None else test.p_value

    assert np.mean([p_value(y) < 0.05 for y in 0.3 * normal(12, 200) + 0.01 * PEAK]) <= 0.25
    assert p_value(PEAK + normal(200)) < 1e-20


def test_a_prediction_band_adds_the_scatter_of_repeats_to_what_they_share():
    rng, levels = np.random.default_rng(5), np.arange(7.0)
    x, held, widths = np.repeat(levels, 6), [], []
    for _ in range(200):
        result = gradfit.fit(x, 2 * x + np.repeat(rng.normal(0, 0.7, 7), 6) + rng.normal(0, 1, 42), "line")
        low, high = result.band(levels, "prediction")
        new = 2 * levels + rng.normal(0, np.hypot(0.7, 1), 7)
        held.append(np.mean((low < new) & (new < high)))
        widths.append(np.mean(high - low) / (2 * 1.96 * np.hypot(0.7, 1)))
    assert np.mean(held) > 0.93
    assert np.quantile(widths, 0.9) < 1.7

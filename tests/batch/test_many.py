"""`fit_many` against single fits and SciPy."""

import tracemalloc
from concurrent.futures import CancelledError
from threading import Event

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import curve_fit
from scipy.special import voigt_profile

import gradfit
from gradfit import InputError, fit_many
from gradfit.batch import local, rescue
from gradfit.batch.canonical import canonicalise_stack
from gradfit.batch.curves import Curves
from gradfit.solvers import minimise

PEAK = "a*exp(-0.5*((x-m)/s)**2)+c"
X = np.arange(64.0)


def peak(x, a, m, s, c):
    return a * np.exp(-0.5 * ((x - m) / s) ** 2) + c


def untraceable(x, a, m, s, c):
    return peak(x, float(a), m, s, c)


def peaks(count, seed=0, noise=3.0, x=X):
    rng = np.random.default_rng(seed)
    truth = rng.uniform([50, 10, 2, 5], [150, 54, 7, 15], (count, 4))
    y = peak(x, *truth.T[..., None]) + noise * rng.normal(size=(count, x.shape[-1]))
    return y, dict(zip("amsc", truth.T, strict=True))


def assert_like_single_fits(fits, x, y, model, rows=None, sigma=None, within=1e-4, **options):
    """Values within a share of a standard error, and the errors to the same share."""
    for row in range(len(y)) if rows is None else rows:
        own = None if sigma is None else np.broadcast_to(sigma, y.shape)[row]
        single = gradfit.fit(x[row] if np.ndim(x) == 2 else x, y[row], model, sigma=own, **options)
        assert fits.converged[row]
        assert fits.rss[row] == pytest.approx(single.rss, rel=within / 10)
        values, errors = {**fits.values, **fits.derived}, {**fits.stderr, **fits.derived_stderr}
        for name, wanted in {**single.params, **single.derived}.items():
            assert values[name][row] == pytest.approx(wanted.value, abs=within * wanted.stderr), (row, name)
            assert errors[name][row] == pytest.approx(wanted.stderr, rel=within), (row, name)


@pytest.mark.parametrize("count", [1, 20, 300, 3000])
@pytest.mark.parametrize("started", [False, True])
def test_values_and_errors_are_scipys(count, started):
    y, truth = peaks(count)
    fits = fit_many(X, y, PEAK, {name: 1.05 * v for name, v in truth.items()} if started else None)
    assert fits.converged.all() and (fits.values["s"] > 0).all()
    assert (fits.rss <= ((y - peak(X, *(v[:, None] for v in truth.values()))) ** 2).sum(axis=1)).all()
    for row in range(0, count, count // 7 + 1):
        values, covariance = curve_fit(peak, X, y[row], [v[row] for v in truth.values()], ftol=1e-14)
        errors = np.sqrt(covariance.diagonal())
        assert np.abs(([v[row] for v in fits.values.values()] - values) / errors).max() < 3e-3
        assert [e[row] for e in fits.stderr.values()] == pytest.approx(errors, rel=5e-3)


GRID, DOSES = np.linspace(0, 10, 120), np.geomspace(1e-9, 1e-5, 24)
MODELS = {
    "gaussians(2) + line": (
        GRID,
        lambda x, u: (
            3 * u[0] * np.exp(-((x - 3 * u[1]) ** 2)) + 2 * np.exp(-2 * (x - 7 * u[2]) ** 2) + 0.1 * x
        ),
    ),
    "voigt + constant": (GRID, lambda x, u: 5 * voigt_profile(x - 5 * u[0], 0.5 * u[1], 0.4 * u[2])),
    "exponentials(2)": (GRID, lambda x, u: 9 * u[0] * np.exp(-x * 2 * u[1]) + 5 * np.exp(-x / 5 / u[2])),
    "dose_response": (DOSES, lambda x, u: u[0] + 2 / (1 + (x / 1e-7 / u[1] ** 5) ** (1.5 * u[2]))),
    "sine + constant": (GRID, lambda x, u: u[0] * np.sin(4 * u[1] ** 3 * x + 40 * u[2]) - 1),
    "a*exp(-x/t)*cos(w*x + p)": (GRID, lambda x, u: np.exp(-x / 4) * np.cos(5 * u[1] * x + 40 * u[2])),
    "poly(4)": (GRID + 2000, lambda x, u: u[0] * (x - 2005) ** 3 / 50 + u[1]),
    "spline(7)": (GRID, lambda x, u: np.sin(u[0] * x / 2)),
    "a + b*max(x - k, 0)": (GRID, lambda x, u: u[0] + np.maximum(x - 5 * u[1] ** 2, 0)),
}


@pytest.mark.parametrize("model", MODELS)
def test_every_kind_of_model_gives_what_fit_gives(model):
    (x, function), rng = MODELS[model], np.random.default_rng(1)
    count = 30 if "max" in model else 400
    clean = function(x, rng.uniform(0.8, 1.2, (3, count, 1)))
    y = clean + 0.02 * rng.normal(size=clean.shape)
    fits = fit_many(x, y, model)
    assert (fits.rss < 1.5 * ((y - clean) ** 2).sum(axis=1)).all()
    assert ((y - fits.predict(x)) ** 2).sum(axis=1) == pytest.approx(fits.rss, rel=1e-8)
    assert_like_single_fits(fits, x, y, model, range(0, count, count // 8), within=1e-3)


@pytest.mark.parametrize("model", [peak, untraceable])
def test_python_functions(model):
    y, _ = peaks(20)
    y[3, 5] = np.nan
    assert gradfit.fit(X, y[0], model).curve.layout.evaluator.is_compiled == (model is peak)
    fits, written = fit_many(X, y, model), fit_many(X, y, PEAK)
    assert fits.predict(written.values["m"][:, None])[:, 0] == pytest.approx(
        fits.values["a"] + fits.values["c"]
    )
    for name in "amsc":
        assert fits.values[name] == pytest.approx(written.values[name], rel=1e-6)
        assert fits.stderr[name] == pytest.approx(written.stderr[name], rel=1e-4)


@pytest.mark.parametrize("loss", ["huber", "soft_l1", "cauchy", "poisson"])
def test_losses(loss):
    rng, (y, _) = np.random.default_rng(2), peaks(300, noise=0 if loss == "poisson" else 3)
    y = rng.poisson(y) if loss == "poisson" else y + 200 * (rng.random(y.shape) < 0.03)
    assert_like_single_fits(
        fit_many(X, y, PEAK, loss=loss), X, y, PEAK, range(0, 300, 50), within=2e-3, loss=loss
    )


@pytest.mark.parametrize("shape", [(), (64,), (30, 1), (30, 64)])
@pytest.mark.parametrize("relative", [False, True])
def test_sigma(shape, relative):
    y, sigma = peaks(30)[0], np.random.default_rng(3).uniform(1, 5, shape)
    fits = fit_many(X, y, PEAK, sigma=sigma[:, 0] if shape == (30, 1) else sigma, relative_sigma=relative)
    assert_like_single_fits(fits, X, y, PEAK, [0, 29], sigma, relative_sigma=relative)


def test_bounds_fixed_values_and_ties():
    y, truth = peaks(30)
    options = {"bounds": {"s": (0, 4)}, "ties": {"c": "a/10"}}
    fits = fit_many(X, y, PEAK, fixed={"m": truth["m"]}, **options)
    assert fits.values["s"].max() == 4 and not fits.stderr["m"].any()
    for row in range(0, 30, 6):
        assert_like_single_fits(fits, X, y, PEAK, [row], fixed={"m": truth["m"][row]}, **options)


def test_an_x_for_each_curve_in_any_order_with_missing_points():
    rng = np.random.default_rng(4)
    x = rng.uniform(0, 64, (400, 80))
    y, _ = peaks(400, x=x)
    y[rng.random(y.shape) < 0.1], x[rng.random(y.shape) < 0.05] = np.nan, np.nan
    before = x.copy(), y.copy()
    fits = fit_many(x, y, PEAK + "+b*x")
    assert (fits.n_points == np.isfinite(x + y).sum(axis=1)).all()
    assert_like_single_fits(fits, x, y, PEAK + "+b*x", range(0, 400, 40))
    np.testing.assert_array_equal(before, (x, y))


def test_curves_of_different_lengths_far_apart():
    rng = np.random.default_rng(5)
    xs = [1000 * k + np.linspace(0, 64, 40 + k) for k in range(24)]
    ys = [peak(x, 80, x[0] + 30, 5, 0) + rng.normal(size=x.size) for x in xs]
    assert fit_many(xs, ys, PEAK).values["m"] == pytest.approx(1000 * np.arange(24) + 30, abs=0.3)


def test_several_variables():
    rng, (u, v) = np.random.default_rng(6), np.mgrid[:9, :9].reshape(2, -1)
    centres = rng.uniform(2.5, 5.5, (2, 500, 1))
    y = 50 * np.exp(-((u - centres[0]) ** 2 + (v - centres[1]) ** 2) / 4) + rng.normal(size=(500, 81))
    fits = fit_many({"u": u, "v": v}, y, "a*exp(-((u-u0)^2 + (v-v0)^2)/w^2)")
    assert np.abs([fits.values["u0"], fits.values["v0"]] - centres[..., 0]).max() < 0.1
    assert (fits.values["w"] > 0).all()


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (4, 5), (2, 1, 10)])
def test_any_leading_shape_and_layout(shape):
    y = peaks(int(np.prod(shape)))[0].astype(np.float32)
    flat = fit_many(X, y.astype(float), PEAK)
    fits = fit_many(X, np.asfortranarray(y.reshape(*shape, 64)), PEAK)
    assert fits.rss.shape == fits.status.shape == fits.converged.shape == fits.stderr["a"].shape == shape
    np.testing.assert_array_equal(fits.values["m"].ravel(), flat.values["m"])
    assert len(fits.table()) == len(y) and "curve" in repr(fits)


@pytest.mark.parametrize(("count", "started"), [(40, False), (600, False), (5000, True)])
def test_bad_curves_get_a_status_and_shift_no_other(count, started):
    y, truth = peaks(count)
    start, spoilt = truth if started else None, y.copy()
    spoilt[0], spoilt[1, 3:], spoilt[2, 7], spoilt[3], spoilt[4] = np.nan, np.nan, np.inf, 5, 1e300 * X
    clean, fits = fit_many(X, y, PEAK, start), fit_many(X, spoilt, PEAK, start)
    assert list(fits.status[:3]) == ["empty", "too few points", "invalid data"]
    assert np.isnan(fits.values["a"][:3]).all() and not fits.converged[[0, 1, 2, 4]].any()
    assert fits.undetermined["m"][3] and not fits.undetermined["m"][5:].any()
    for name in "amsc":
        assert fits.values[name][5:] == pytest.approx(clean.values[name][5:], rel=0 if started else 1e-8)


@pytest.mark.parametrize("options", [{}, {"start": {"m": 30, "s": 5}}, {"share": "c"}, {"loss": "huber"}])
def test_workers_change_nothing(options):
    y, _ = peaks(2500, noise=10)
    y[::50, ::3] = np.nan
    one, three = (fit_many(X, y, PEAK, workers=workers, **options).table() for workers in (1, 3))
    assert one.equals(three)


def test_bad_starts_and_odd_curves_are_rescued():
    y, truth = peaks(5000)
    start = {name: values.copy() for name, values in truth.items()}
    start["m"][::100], start["s"][1::100], start["a"][2] = -500, -start["s"][1::100], np.nan
    y[7] = peak(X, -1e-3, 61, 0.8, 0) + 1e-5 * np.random.default_rng(0).normal(size=64)
    truth["m"][7] = 61
    for fits, signs in ((fit_many(X, y, PEAK, start), start["s"]), (fit_many(X, y, PEAK), 1)):
        assert fits.converged.all() and (fits.values["s"] * signs > 0).all()
        assert (np.abs(fits.values["m"] - truth["m"]) < 6 * fits.stderr["m"]).all()


def test_noise_and_empty_curves_cost_few_searches(monkeypatch):
    searches, search = [], rescue.searched_start
    monkeypatch.setattr(rescue, "searched_start", lambda *args: searches.append(1) or search(*args))
    y, truth = peaks(6000)
    background = np.arange(6000) % 20 != 0
    y[background] = np.random.default_rng(7).normal(10, 3, (background.sum(), 64))
    y[1::4] = np.nan
    fits = fit_many(X, y, PEAK)
    assert len(searches) < 150
    assert fits.values["m"][~background] == pytest.approx(truth["m"][~background], abs=1)


def test_decays_and_growths_in_one_batch():
    rates = np.r_[np.linspace(0.02, 0.1, 500), -np.geomspace(1e-4, 1e-2, 20)]
    y = np.exp(-rates[:, None] * X) + 1e-3 * np.random.default_rng(0).normal(size=(520, 64))
    assert 1 / fit_many(X, y, "exponential", {"tau": 20}).values["tau"] == pytest.approx(rates, abs=5e-4)


def test_a_wave_is_reported_at_its_lowest_alias():
    y = np.sin(0.9 * X + np.arange(3.0)[:, None]) + 0.01 * np.random.default_rng(0).normal(size=(3, 64))
    problem = fit_many(X, y, "a*sin(w*x + p)")._fitted.problem.on(Curves(X, y, None, ()).stack(slice(0, 3)))
    solved = local.solve_stack(problem, np.tile([1, 2 * np.pi - 0.9, 1], (3, 1)))
    assert (solved.theta[:, 1] > np.pi).all()
    assert canonicalise_stack(solved).theta == pytest.approx(
        np.array([[1, 0.9, p] for p in range(3)]), abs=0.02
    )


@pytest.mark.parametrize(
    ("model", "envelope"), [("sine", 1), ("a*exp(-x/t)*cos(2*pi*x/T + p) + c", 2 * np.exp(-X / 30))]
)
def test_faint_waves_among_blank_curves_reach_the_minimum_of_a_single_fit(model, envelope):
    rng = np.random.default_rng(0)
    y, waves = rng.normal(size=(400, 64)), np.arange(0, 400, 16)
    y[waves] += 1.1 * envelope * np.sin(rng.uniform(0.3, 2.8, (25, 1)) * X + rng.uniform(0, 6, (25, 1)))
    alone = np.array([gradfit.fit(X, row, model).rss for row in y[waves]])
    assert (fit_many(X, y, model).rss[waves] < alone + 1).all()  # In χ².


def test_the_values_of_a_fit_to_noise_are_those_of_its_rss():
    y = np.random.default_rng(0).normal(size=(2500, 64))
    fits = fit_many(X, y, PEAK, {"a": 1, "m": 30, "s": 4, "c": 0})
    assert ((y - fits.predict(X)) ** 2).sum(axis=1) == pytest.approx(fits.rss, rel=1e-3)


def test_units_change_nothing():
    y, _ = peaks(400)
    plain, scaled = fit_many(X, y, PEAK), fit_many(X[::-1] * 1e-9, y[:, ::-1] * 1e12, PEAK)
    assert scaled.values["s"] == pytest.approx(plain.values["s"] * 1e-9, rel=1e-7)
    assert scaled.stderr["a"] == pytest.approx(plain.stderr["a"] * 1e12, rel=1e-6)


def test_exact_data():
    y, truth = peaks(3000, noise=0)
    for start in (None, {name: 1.05 * values for name, values in truth.items()}):
        fits = fit_many(X, y, PEAK, start)
        assert fits.converged.all()
        assert fits.values["s"] == pytest.approx(truth["s"], rel=1e-12)


def test_parameters_that_only_repeat_each_other_have_no_finite_error():
    y = 3 * np.exp(-X / 20) + 0.01 * np.random.default_rng(8).normal(size=(40, 64))
    fits, plain = fit_many(X, y, "a*b*exp(-x/t)"), fit_many(X, y, "a*exp(-x/t)")
    assert fits.undetermined["a"].all() and fits.undetermined["b"].all()
    assert fits.stderr["t"] == pytest.approx(plain.stderr["t"], rel=1e-5)


def test_an_open_count_is_chosen_once_and_covers_peaks_that_come_and_go():
    rng, x = np.random.default_rng(9), np.linspace(0, 10, 150)
    third = (np.arange(60)[:, None] < 20) * peak(x, 1, 8, 0.3, 0)
    y = peak(x, 2, 2, 0.4, 1) + peak(x, 1, 5, 0.5, 0) + third + 0.03 * rng.normal(size=(60, 150))
    fits = fit_many(x, y, "gaussians + constant")
    assert fits.model == "gaussians(3) + constant"
    assert fits.values["center3"][:20] == pytest.approx(8, abs=0.05)


def test_dates():
    days = np.datetime64("2024-01-01") + np.arange(10)
    fits = fit_many(days, np.outer([1, 2], np.arange(10)), "line")
    assert fits.values["slope"] == pytest.approx([1, 2]) and "days since" in fits.notes[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": X[1:]}, "last axis"),
        ({"Y": np.ones((64, 3))}, "Transpose"),
        ({"x": np.ones((2, 64))}, "one for each"),
        ({"Y": [["a"] * 64]}, "numbers only"),
        ({"Y": {"a": X}}, "one array"),
        ({"sigma": 0}, "positive"),
        ({"sigma": 1, "loss": "poisson"}, "Leave sigma out"),
        ({"start": {"m": [1, 2]}}, "one for each curve"),
        ({"start": {"mm": [1, 2, 3]}}, "Did you mean 'm'"),
        ({"start": [1, 2, 3, 4]}, "must map names"),
        ({"share": ["tau"]}, "Unknown parameter"),
        ({"share": ["c"], "fixed": {"c": 0}}, "cannot be shared"),
        ({"workers": 0}, "workers"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(InputError, match=message):
        fit_many(**{"x": X, "Y": np.ones((3, 64)), "model": PEAK} | change)


@pytest.mark.parametrize("sigma", [None, 3.0])
def test_intervals_are_students_or_the_normal_ones(sigma):
    y = 2 * X[:8] + np.random.default_rng(0).normal(0, 3, (3, 8))
    y[1, :3] = np.nan
    low, high = fit_many(X[:8], y, "line", sigma=sigma).intervals["slope"]
    for row, known in enumerate(np.isfinite(y)):
        x = X[:8][known]
        line = stats.linregress(x, y[row, known])
        law = (
            stats.norm(line.slope, 3 / np.sqrt(x.size * x.var()))
            if sigma
            else stats.t(x.size - 2, line.slope, line.stderr)
        )
        assert (low[row], high[row]) == pytest.approx(law.interval(0.95))


def test_an_interval_ends_at_a_bound():
    fits = fit_many(X, np.outer([1, 3], X) + np.cos(X), "line", bounds={"slope": (None, 2)})
    assert fits.on_bound["slope"].tolist() == [False, True]
    assert fits.intervals["slope"][0][1] < fits.intervals["slope"][1][1] == 2


@pytest.mark.parametrize("loss", ["squares", "huber", "poisson"])
def test_a_dose_response_is_never_upside_down(loss):
    rng, x = np.random.default_rng(0), np.tile(np.geomspace(1e-9, 1e-5, 9), 2)
    y = 20 + 90 / (1 + x / 10 ** rng.uniform(-8, -6, (30, 1))) + rng.normal(0, 4, (30, x.size))
    problem = fit_many(x, y, "dose_response", loss=loss)._fitted.problem.on(
        Curves(x, y, None, ()).stack(slice(0, 30))
    )
    solved = local.solve_stack(problem, np.tile([110, 20, 1e-7, -1.0], (30, 1)))
    assert (solved.theta[:, 3] < 0).all()
    bottom, top, _, hill = canonicalise_stack(solved).theta.T
    assert (hill > 0).all() and (top > bottom).all()


def test_short_curves_do_not_pass_wrong_minima_on():
    rng, x = np.random.default_rng(40), np.linspace(0, 10, 40)
    for _ in range(8):
        height, center, width = rng.uniform([20, 1, 0.3], [80, 9, 1.5], (40, 3)).T
        y = peak(x, height[:, None], center[:, None], width[:, None], 10) + rng.normal(0, 3, (40, 40))
        true = {"height": height, "center": center, "fwhm": 2.35 * width, "offset": 10}
        found, best = (fit_many(x, y, "gaussian + constant", s, loss="huber").rss for s in (None, true))
        assert (found < 1.01 * best).all()


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units_too_far_from_one_are_refused_but_one_wild_curve_is_not(unit):
    y = peaks(5)[0]
    with pytest.raises(InputError, match="Change its unit"):
        fit_many(X, y * unit, PEAK)
    y[0] *= unit
    assert fit_many(X, y, PEAK).converged[1:].all()


def test_one_long_curve_among_short_ones_is_not_padded_whole():
    x = [np.arange(1 << 15), *[X[:4]] * 1023]
    tracemalloc.start()
    fits = fit_many(x, [3.0 * own for own in x], "line", workers=1)
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fits.values["slope"] == pytest.approx(3) and most < 8 << 24
    with pytest.raises(InputError, match="too large a table"):
        fit_many(x[0], x + x[1:] * 16, "line")
    with pytest.raises(InputError, match="x has 4 values for the curve at index 1, but Y has 5"):
        fit_many([X, X[:4]], [X, X[:5]], "line")


def test_long_fits_go_step_by_step_to_the_same_end(monkeypatch):
    y = peaks(20)[0]
    wanted = fit_many(X, y, PEAK)
    monkeypatch.setattr(minimise, "_stays_compiled", lambda *_: False)
    for name, column in fit_many(X, y, PEAK).columns(codes=True).items():
        assert column == pytest.approx(wanted.columns(codes=True)[name], rel=1e-7), name


def test_an_interruption_stops_the_other_threads(monkeypatch):
    run, busy, stopped = local.run, Event(), Event()

    def interrupted(problem, starts, *rest):
        if problem.points.rows[0] == 0:
            busy.wait(30)
            raise KeyboardInterrupt
        busy.set()
        try:
            for _ in range(100_000):  # Stands for a long fit.
                run(problem.take(slice(1)), starts[:1], *rest)
        except CancelledError:
            stopped.set()
        raise CancelledError

    monkeypatch.setattr(local, "run", interrupted)
    y, start = peaks(4000)
    with pytest.raises(KeyboardInterrupt):
        fit_many(X, y, PEAK, start, workers=2)
    assert stopped.wait(30)

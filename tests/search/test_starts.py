"""A user's start says which solution they want, and hard problems need none."""

import re

import formulas
import given_starts
import numpy as np
import pytest
from scipy import optimize
from scipy.special import lambertw

import gradfit

X = np.linspace(0, 10, 200)
NOISE = np.random.default_rng(7).normal(0, 1, X.size)
TIMES = np.array([0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24])


def bell(x, a, mu, s):
    return a * np.exp(-((x - mu) ** 2) / (2 * s**2))


def wave(x, a, w, p):
    return a * np.sin(w * x + p)


def oral(t, ka, ke, volume):
    return 100 * ka / (volume * (ka - ke)) * (np.exp(-ke * t) - np.exp(-ka * t))


def untraced(function):
    """`float` refuses a traced value."""

    def of_three(x, a, b, c):
        return function(x, float(a), float(b), float(c))

    assert gradfit.fit(
        X + 1, of_three(X + 1, 3, 2, 1), of_three, start={"a": 3, "b": 2, "c": 1}
    ).curve.model.black_box
    return of_three


def values(result):
    return [estimate.value for estimate in result.params.values()]


@pytest.fixture(params=["fit", "curve_fit", "untraced"])
def from_start(request):
    def fitted(function, x, y, start):
        if request.param == "fit":
            names = function.__code__.co_varnames[1 : 1 + len(start)]
            return values(gradfit.fit(x, y, function, start=dict(zip(names, start, strict=True))))
        function = untraced(function) if request.param == "untraced" else function
        return list(gradfit.curve_fit(function, x, y, start)[0])

    return fitted


@pytest.mark.filterwarnings("ignore:This is the minimum at the given start")
class TestALesserFeatureIsKept:
    @pytest.mark.parametrize("height", [0.3, 1.5, 4.5, -1])
    def test_the_smaller_of_several_peaks(self, from_start, height):
        y = bell(X, 5, 3, 0.4) + bell(X, 4, 1, 0.2) + bell(X, height, 7, 0.3) + 0.03 * NOISE
        found = from_start(bell, X, y, [0.8 * height, 7.1, 0.4])
        assert found == pytest.approx([height, 7, 0.3], rel=0.1)

    def test_the_weaker_of_two_waves(self, from_start):
        y = wave(X, 3, 2, 0) + wave(X, 1, 11, 1) + 0.05 * NOISE
        assert from_start(wave, X, y, [1, 11, 0.8])[1] == pytest.approx(11, abs=0.1)


@pytest.mark.parametrize(
    ("model", "start", "centre"),
    [
        (bell, {"mu": 7.3}, 7),
        (bell, {"s": 0.3}, 3),
        (bell, {"a": 1.5}, 3),
        (bell, {"mu": 9.5}, 3),
        ("a/(1 + ((x - mu)/s)^2) + c", {"mu": 6.8}, 7),
        ("gaussian + constant", {"center": 7.1}, 7),
        ("gaussian", {"center": 7.1, "height": 1, "fwhm": 1}, 7),
    ],
)
def test_a_start_for_the_centre_alone_picks_the_peak(model, start, centre):
    result = gradfit.fit(X, bell(X, 5, 3, 0.4) + bell(X, 1.5, 7, 0.3) + 0.05 * NOISE, model, start=start)
    assert values(result)[1] == pytest.approx(centre, abs=0.1)


def test_a_start_for_the_frequency_alone_picks_the_wave():
    y = wave(X, 3, 2, 0) + wave(X, 1, 11, 1) + 0.05 * NOISE
    result = gradfit.fit(X, y, "sine", start={"frequency": 1.73})
    assert values(result)[1] == pytest.approx(11 / (2 * np.pi), abs=0.02)


@pytest.mark.parametrize("loss", ["squares", "poisson"])
def test_a_much_better_minimum_is_named(loss):
    y = np.random.default_rng(0).poisson(20 + bell(X, 500, 3, 0.4) + bell(X, 150, 7, 0.3))
    start = {"a": 150, "m": 7, "s": 0.3, "c": 20}
    result = gradfit.fit(X, y, "a*exp(-(x - m)^2/(2*s^2)) + c", start=start, loss=loss)
    assert result.params["m"].value == pytest.approx(7, abs=0.1)
    caution = result.warnings[0]
    assert float(re.search(r"Another has .* m = ([\d.]+)", caution)[1]) == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize(
    ("function", "truth", "start"),
    [
        (bell, [1, 7, 0.7], [1, -50, 1]),
        (bell, [1, 7, 0.3], [0.02, 2, 0.1]),
        (wave, [2, 3, 1], [2, 3.9, 1]),
    ],
    ids=["no effect", "a bump in the noise", "a side lobe"],
)
def test_the_search_takes_over_from_a_fit_that_describes_nothing(from_start, function, truth, start):
    assert from_start(function, X, function(X, *truth) + 0.01 * NOISE, start) == pytest.approx(
        truth, rel=0.02
    )


def test_a_takeover_is_noted():
    result = gradfit.fit(X, bell(X, 1, 7, 0.7) + 0.01 * NOISE, bell, start={"a": 1, "mu": -50, "s": 1})
    assert "searched for instead" in " ".join(result.notes)


@pytest.mark.parametrize("start", [[1, 0.1, 1], [0.1, 1, 1], [2, 0.3, 100]])
def test_rates_keep_the_order_of_their_starts(from_start, start):
    for seed in range(4):
        y = oral(TIMES, 1.2, 0.15, 20) * np.random.default_rng(seed).normal(1, 0.08, TIMES.size)
        ka, ke, _ = from_start(oral, TIMES, y, start)
        assert (ka > ke) == (start[0] > start[1])
        assert sorted([ka, ke]) == pytest.approx([0.15, 1.2], rel=0.35)


def test_like_terms_keep_the_order_of_their_starts():
    y = 2 * np.exp(-X / 0.5) + np.exp(-X / 4)
    result = gradfit.fit(X, y, "a*exp(-x/s) + b*exp(-x/t)", start={"a": 1, "s": 5, "b": 1, "t": 1})
    assert values(result) == pytest.approx([1, 4, 2, 0.5])


def test_peaks_are_not_exchanged_for_the_sake_of_their_widths():
    model = "a/s*exp(-(x - m)^2/s^2) + b/t*exp(-(x - n)^2/t^2)"
    y = np.exp(-((X - 3) ** 2) / 1.44) + np.exp(-((X - 7) ** 2) / 0.81) + 0.01 * NOISE
    result = gradfit.fit(X, y, model, start={"a": 1, "s": 1, "m": 3, "b": 1, "t": 1.1, "n": 7})
    assert values(result) == pytest.approx([1.2, 1.2, 3, 0.9, 0.9, 7], rel=0.02)


@pytest.mark.parametrize("centres", [(4, 6), (4, 7.1), (6, 4)])
def test_a_doublet_on_few_points(centres):
    def doublet(x, left, right, a, b, s, level):
        return bell(x, a, left, s) + bell(x, b, right, s) + level

    x = np.linspace(0, 10, 12)
    y = doublet(x, 3.4, 6.5, 17, 16, 1, 8) + np.random.default_rng(0).normal(0, 0.3, 12)
    found = gradfit.curve_fit(doublet, x, y, [*centres, 13, 13, 0.35, 8])[0]
    assert found[:2] == pytest.approx([3.4, 6.5][:: 1 if centres[0] < centres[1] else -1], rel=0.03)


@pytest.mark.parametrize("width", [2, -2, 0.1, -0.1])
def test_a_width_keeps_the_sign_of_its_start(from_start, width):
    found = from_start(bell, X, bell(X, 5, 4, 0.4) + 0.1 * NOISE, [1, 2, width])
    assert found == pytest.approx([5, 4, np.copysign(0.4, width)], rel=0.03)


@pytest.mark.parametrize(
    "start", [(-2, 3, 1 + np.pi), (2, -3, np.pi - 1), (2, 3, 1 + 6 * np.pi), (2, 3 + 2 * np.pi / X[1], 1)]
)
def test_of_equal_waves_the_one_that_was_started_is_reported(from_start, start):
    assert from_start(wave, X, wave(X, 2, 3, 1) + 0.01 * NOISE, start) == pytest.approx(start, abs=0.01)


def test_a_wave_that_turns_over_on_the_way_is_turned_back():
    result = gradfit.fit(X, wave(X, 2, 3, 2.9) + 0.01 * NOISE, wave, start={"a": 1, "w": 3, "p": 0})
    assert values(result) == pytest.approx([2, 3, 2.9], abs=0.01)


@pytest.mark.parametrize("name", ["beats", "morse", "weibull", "fermi edge", "thermal unfolding"])
def test_curve_fit_ends_no_worse_than_scipys(name):
    for seed in range(12):
        ours, scipys = given_starts.beside_scipy((formulas.DEVELOPMENT | formulas.LATER)[name], seed)
        assert ours <= scipys * (1 + 1e-6), seed


def test_published_problems(shared):
    for name, problem in given_starts.published(shared).items():
        for options in ({"start": problem.start}, {"seed": 0}, {"seed": 2}):
            assert problem.is_solved(gradfit.fit(problem.x, problem.y, problem.model, **options).rss), name


@pytest.mark.parametrize(
    "level", ["c^2", "(c - 3)^2", "c^4", "abs(c)", "sqrt(c)", "1 - cos(c)", "c^2 + d^2*x"]
)
@pytest.mark.parametrize("started", [False, True])
def test_a_parameter_whose_best_value_is_at_a_turning_point(level, started):
    y = 3 * np.exp(-X / 2) - 0.03 + 0.02 * NOISE
    expected = optimize.curve_fit(lambda x, a, tau: a * np.exp(-x / tau), X, y)[0]
    start = dict.fromkeys(["a", "tau", "c", *"d" * ("d" in level)], 1) if started else None
    result = gradfit.fit(X, y, f"a*exp(-x/tau) + {level}", start=start)
    assert result.converged and values(result)[:2] == pytest.approx(expected, rel=1e-4)


@pytest.mark.filterwarnings("ignore:Covariance")
def test_a_turning_point_in_an_untraced_function():
    def decay(x, a, tau, c):
        return a * np.exp(-x / tau) + c**2

    y = decay(X, 3, 2, 0) - 0.03 + 0.02 * NOISE
    expected = optimize.curve_fit(lambda x, a, tau: decay(x, a, tau, 0), X, y)[0]
    assert gradfit.curve_fit(untraced(decay), X, y, [1, 1, 1])[0] == pytest.approx([*expected, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("model", "y", "truth"),
    [
        ("exponential + constant", 5 * np.exp(-X / 2) + 1, [5, 2, 1]),
        ("exponentials(2)", 2 * np.exp(-X / 0.5) + np.exp(-X / 4), [2, 0.5, 1, 4]),
        ("exponentials + constant", 2 * np.exp(-X / 0.5) + np.exp(-X / 4) + 1, [2, 0.5, 1, 4, 1]),
        ("damped_sine", np.exp(-X / 3) * np.sin(2 * np.pi * X + 1), [1, 3, 1, 1]),
        ("a*exp(-k*x) + c", 5 * np.exp(-X / 2) + 1, [5, 0.5, 1]),
        ("a*2^(x/doubling)", 2 ** (X / 3), [1, 3]),
    ],
)
@pytest.mark.parametrize("origin", [1.7e9, 2000, -5e4])
def test_decays_far_from_zero_are_counted_from_the_first_x(model, y, truth, origin, tmp_path):
    result = gradfit.fit(origin + X, y + 0.002 * NOISE, model)
    assert result.converged and values(result) == pytest.approx(truth, rel=0.02)
    assert "counted from" in " ".join(result.notes)
    result.save(tmp_path / "fit.json")
    assert gradfit.load(tmp_path / "fit.json").predict(origin + X) == pytest.approx(y, abs=0.01)


@pytest.mark.parametrize(
    ("tau", "noise", "fixed"), [(3, 0.3, None), (3, 0.01, {"tau": 3}), (-3, 0.01, {"tau": -3})]
)
def test_a_faint_decay_or_a_known_rate_on_timestamps(tau, noise, fixed):
    y = np.exp(-X / tau) + noise * NOISE
    near, far = (gradfit.fit(x, y, "exponential + constant", fixed=fixed) for x in (X, 1.7e9 + X))
    assert values(far) == pytest.approx(values(near), rel=1e-4)


def test_auto_finds_two_decays_on_timestamps():
    result = gradfit.fit(1.7e9 + X, 2 * np.exp(-X / 0.5) + np.exp(-X / 4) + 1 + 0.003 * NOISE)
    assert values(result) == pytest.approx([2, 0.5, 1, 4, 1], rel=0.02)


def test_a_decay_on_timestamps_keeps_its_half_life():
    result = gradfit.fit(1.7e9 + X, np.exp(-X / 2) + 0.002 * NOISE, "exponential")
    assert result.derived["half_life"].value == pytest.approx(2 * np.log(2), rel=0.01)


@pytest.mark.parametrize("wrapped", [lambda function: function, untraced], ids=["traced", "untraced"])
def test_a_function_that_cannot_reach_timestamps_says_so(wrapped):
    def decay(x, a, tau, c):
        return a * np.exp(-x / tau) + c

    with pytest.raises(RuntimeError, match="Measure x from a point near the data, such as 1700000000"):
        gradfit.curve_fit(wrapped(decay), 1.7e9 + X, decay(X, 5, 2, 1) + 0.01 * NOISE)


def test_log_doses_are_refused_with_a_formula_that_fits_them():
    dose = np.linspace(-9, -4, 27)
    y = 10 + 90 / (1 + 10 ** (dose + 6.5)) + 0.1 * NOISE[:27]
    with pytest.raises(gradfit.InputError, match="negative") as refusal:
        gradfit.fit(dose, y, "dose_response")
    result = gradfit.fit(dose, y, str(refusal.value).split("'")[1])
    assert values(result) == pytest.approx([10, 100, 1, -6.5], rel=0.02)


@pytest.mark.parametrize("solver", ["gd", "adam"])
@pytest.mark.parametrize("seed", range(3))
def test_descent_reports_the_natural_values_along_a_path_that_leads_to_them(solver, seed):
    y = wave(X, 2, 3, 1) + 0.05 * NOISE
    result = gradfit.fit(X, y, "a*sin(w*x + p)", solver=solver, seed=seed)
    assert values(result) == pytest.approx([2, 3, 1], rel=0.03)
    first = wave(X, *result.solution.trace[0, 1:])
    assert np.sum((y - first) ** 2) == pytest.approx(result.solution.trace[0, 0])


@pytest.mark.parametrize("truth", [(2e-13, 12, 1.7), (1e-18, 900, 1.2)])
def test_a_diode_over_many_decades(truth):
    def diode(x, saturation, resistance, ideality):
        thermal = 0.02585 * ideality
        return (thermal / resistance * lambertw(saturation * resistance / thermal * np.exp(x / thermal))).real

    x, noise = np.linspace(0.2, 1.5, 120), NOISE[:120]
    current = diode(x, *truth)
    assert gradfit.fit(x, current * (1 + 0.02 * noise), diode, sigma=0.02 * current).rss <= noise @ noise


def test_a_formula_that_is_finite_only_in_a_small_region():
    u, v = np.random.default_rng(1).uniform(-0.6, 0.6, (2, X.size))
    z = np.sqrt(1 - abs(u - 0.05) ** 2.4 - abs(v + 0.1) ** 1.7) + 0.3 + 0.01 * NOISE
    result = gradfit.fit({"u": u, "v": v}, z, "sqrt(r^2 - abs(u - u0)^2.4 - abs(v - v0)^1.7) + z0")
    assert values(result) == pytest.approx([1, 0.05, -0.1, 0.3], abs=0.03)


def test_curve_fit_warns_of_a_much_better_minimum():
    y = bell(X, 5, 3, 0.4) + bell(X, 1.5, 7, 0.3) + np.random.default_rng(0).normal(0, 0.05, X.size)
    with pytest.warns(optimize.OptimizeWarning, match="minimum at the given start"):
        assert gradfit.curve_fit(bell, X, y, [1.5, 7, 0.3])[0][1] == pytest.approx(7, abs=0.1)


def test_a_broken_line_whose_corner_sits_on_a_point_has_converged():
    x, rng = np.linspace(0, 10, 40), np.random.default_rng(0)
    curves = 1 + 0.2 * x + 0.8 * np.maximum(x - 5, 0) + rng.normal(0, 0.4, (30, x.size))
    assert all(gradfit.fit(x, y, "broken_line").converged for y in curves)

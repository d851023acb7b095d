import json

import numpy as np
import pandas
import pytest
from scipy import optimize

import gradfit
from gradfit import InputError
from gradfit.cli.app import run

RNG = np.random.default_rng(5)
TRUE_X, SX = np.linspace(0.5, 9, 24), RNG.uniform(0.05, 0.2, 24)
X, NOISE = TRUE_X + SX * RNG.normal(size=24), RNG.normal(size=24)
DECAY = "a*exp(-x/tau) + c"
COVARIANCE = 0.01 * np.eye(24) + 0.02 * np.exp(-abs(TRUE_X - TRUE_X[:, None]))


def decay(x, a=5.0, tau=2.0, c=1.0):
    return a * np.exp(-x / tau) + c


def peak(x, a=5.0, middle=4.0, width=1.5):
    return a * np.exp(-(((x - middle) / width) ** 2))


Y, CORRELATED = decay(TRUE_X) + 0.05 * NOISE, decay(TRUE_X) + np.linalg.cholesky(COVARIANCE) @ NOISE


def numbers(result):
    return np.array([(own.value, own.stderr) for own in result.params.values()])


def with_every_x_fitted(function, x, y, sx, sy, start):
    """The definition of orthogonal distance regression. Each x moves by so many of its sigmas."""

    def residuals(values):
        shifts = values[len(start) :]
        return np.append((y - function(x + sx * shifts, *values[: len(start)])) / sy, shifts)

    found = optimize.least_squares(residuals, np.append(start, 0 * x), "3-point", xtol=1e-14, ftol=1e-14)
    errors = np.sqrt(np.linalg.inv(found.jac.T @ found.jac).diagonal())
    return np.column_stack([found.x, errors])[: len(start)], 2 * found.cost


@pytest.mark.parametrize("function", [decay, peak])
@pytest.mark.parametrize("sy", [0.05, 0.002])
def test_errors_in_x_give_the_fit_in_which_every_x_is_free(function, sy):
    y, sx = function(TRUE_X) + sy * NOISE, np.where(np.arange(24) == 23, 0, SX)
    expected, cost = with_every_x_fitted(function, X, y, sx, sy, function.__defaults__)
    result = gradfit.fit(X, y, function, sigma=sy, sigma_x=sx)
    assert result.converged
    assert np.abs(numbers(result)) == pytest.approx(expected, rel=1e-3)
    assert result.rss == pytest.approx(cost, rel=1e-6)


def test_a_line_is_the_same_whichever_variable_is_called_x():
    y = 2 * TRUE_X + 0.3 * NOISE
    one, other = (
        gradfit.fit(X, y, "line", sigma=0.3, sigma_x=SX),
        gradfit.fit(y, X, "line", sigma=SX, sigma_x=0.3),
    )
    assert one.params["slope"].value * other.params["slope"].value == pytest.approx(1, rel=1e-6)
    assert np.prod([one.profile()["slope"], other.profile()["slope"][::-1]], axis=0) == pytest.approx(
        1, rel=1e-4
    )


def test_a_foot_may_lie_at_the_end_of_the_curve():
    x, y = np.append(0.0, X), np.append(-0.1, 2 * TRUE_X**1.5 + 0.1 * NOISE)
    result, rest = (gradfit.fit(x[k:], y[k:], "a*x^b", sigma=0.1, sigma_x=0.1) for k in (0, 1))
    assert numbers(result) == pytest.approx(numbers(rest), rel=1e-4)
    assert result.rss == pytest.approx(rest.rss + 1)


def test_units_order_gaps_and_the_kind_of_model_change_no_fit():
    expected, order = numbers(gradfit.fit(X, Y, DECAY, sigma=0.05, sigma_x=SX)), RNG.permutation(24)
    gaps = (
        np.append(X[order], [3, 4]) * 1e-9,
        np.append(Y[order], [np.nan, 9]),
        np.append(SX[order], [1, np.nan]),
    )
    scaled = gradfit.fit(*gaps[:2], DECAY, sigma=0.05, sigma_x=gaps[2] * 1e-9)
    assert numbers(scaled) * [[1], [1e9], [1]] == pytest.approx(expected, rel=1e-4)
    assert scaled.data.dropped == 2
    untraced = gradfit.fit(X, Y, lambda x, a, tau, c: decay(x, float(a), tau, c), sigma=0.05, sigma_x=SX)
    assert not untraced.solution.problem.evaluator.has_graph
    assert numbers(untraced) == pytest.approx(expected, rel=1e-4)
    equation = gradfit.fit(X, Y, "y' = (c - y)/tau; y(0) = a + c", sigma=0.05, sigma_x=SX)
    assert equation.params["tau"].value == pytest.approx(expected[1, 0], rel=1e-4)


def test_groups_with_errors_in_x_or_a_covariance_are_their_separate_fits():
    labels = np.arange(24) % 2
    matrix = COVARIANCE * (labels == labels[:, None])
    for y, options in (
        (Y, lambda rows: {"sigma": 0.05, "sigma_x": SX[rows]}),
        (CORRELATED, lambda rows: {"sigma": matrix[rows][:, rows]}),
    ):
        both = gradfit.fit(X, y, DECAY, group=labels, **options(slice(None)))
        one = gradfit.fit(X[1::2], y[1::2], DECAY, **options(slice(1, None, 2)))
        assert numbers(both)[1::2] == pytest.approx(numbers(one), rel=1e-4)


def test_a_robust_loss_judges_the_distance():
    spoilt = gradfit.fit(X, Y + 3 * (np.arange(24) == 12), DECAY, sigma=0.05, sigma_x=SX, loss="cauchy")
    clean = numbers(gradfit.fit(X, Y, DECAY, sigma=0.05, sigma_x=SX))
    assert np.flatnonzero(spoilt.outliers).tolist() == [12]
    assert (np.abs(numbers(spoilt)[:, 0] - clean[:, 0]) < clean[:, 1]).all()


def test_a_covariance_gives_generalised_least_squares_in_any_order_and_window():
    rows = np.flatnonzero(TRUE_X < 8)
    values, matrix = optimize.curve_fit(
        decay, TRUE_X[rows], CORRELATED[rows], [5, 2, 1], COVARIANCE[np.ix_(rows, rows)], True, xtol=1e-13
    )
    order = RNG.permutation(24)
    result = gradfit.fit(
        TRUE_X[order], CORRELATED[order], DECAY, sigma=COVARIANCE[order][:, order], range=(0, 8)
    )
    assert numbers(result)[:, 0] == pytest.approx(values, rel=1e-4)
    assert result.covariance == pytest.approx(matrix, rel=1e-3)


@pytest.mark.parametrize(
    ("y", "options"), [(Y, {"sigma": 0.05, "sigma_x": SX}), (CORRELATED, {"sigma": COVARIANCE})]
)
def test_intervals_reports_and_saving_follow_the_stated_errors(y, options, tmp_path):
    result = gradfit.fit(X if "sigma_x" in options else TRUE_X, y, DECAY, test=0.1, **options)
    c = result.params["c"]
    for interval in (c.interval, result.profile()["c"], result.bootstrap(200)["c"], result.band(99.0)):
        assert np.ptp(interval) == pytest.approx(3.92 * c.stderr, rel=0.25)
    assert not result.warnings
    assert result.cross_validate().rmse < 0.3
    result.save(tmp_path / "fit.json")
    loaded = gradfit.load(tmp_path / "fit.json")
    assert loaded.to_dict() == result.to_dict()
    assert loaded.profile()["c"] == pytest.approx(result.profile()["c"], rel=1e-3)
    bars = loaded.plot().axes[0].containers[0]
    assert (bars.has_xerr, bars.has_yerr) == ("sigma_x" in options, True)


def test_the_command_reads_errors_in_x_and_a_matrix_file(tmp_path, capsys):
    data, matrix = tmp_path / "d.csv", tmp_path / "m.csv"
    pandas.DataFrame({"t": X, "dt": SX, "y": Y, "keep": np.arange(24) % 5 > 0}).astype(float).to_csv(
        data, index=False
    )
    np.savetxt(matrix, COVARIANCE, delimiter=",")
    rows = np.arange(24) % 5 > 0
    for flags, options in (
        (["--sigma", "0.05", "--sigma-x", "dt"], {"sigma": 0.05, "sigma_x": SX[rows]}),
        (["--covariance", str(matrix)], {"sigma": COVARIANCE[rows][:, rows]}),
    ):
        assert run(["fit", str(data), "--x", "t", "-m", DECAY, "--where", "keep=1", "--json", *flags]) == 0
        tau, expected = (
            json.loads(capsys.readouterr().out)["parameters"]["tau"],
            gradfit.fit(X[rows], Y[rows], DECAY, **options),
        )
        assert (tau["value"], tau["stderr"]) == pytest.approx(numbers(expected)[1], rel=1e-4)
    assert run(["fit", str(data), "--covariance", str(matrix), "--save", str(matrix)]) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sigma": 1.0, "sigma_x": -SX}, "sigma_x is -0.* at index 0"),
        ({"sigma": 1.0, "sigma_x": SX[1:]}, "sigma_x has length 23"),
        ({"sigma_x": SX}, "sigma for y"),
        ({"sigma": 1.0, "sigma_x": SX, "solver": "adam"}, "sigma_x cannot go with descent"),
        ({"sigma_x": SX, "loss": "poisson"}, "sigma_x"),
        ({"sigma": COVARIANCE, "sigma_x": SX}, "cannot go with a covariance"),
        ({"sigma": COVARIANCE[1:, 1:]}, "24 by 24"),
        ({"sigma": np.tril(COVARIANCE)}, r"symmetric, but has 0 at \[0, 1\]"),
        ({"sigma": np.ones((24, 24))}, "positive definite"),
        ({"sigma": COVARIANCE - 0.025}, "positive definite"),
        ({"sigma": -COVARIANCE}, "positive definite"),
        ({"sigma": COVARIANCE, "loss": "huber"}, "cannot go with the huber loss"),
    ],
)
def test_unusable_errors_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        gradfit.fit(X, Y, DECAY, **options)


def test_the_shared_cases(shared):
    jobs = shared / "jobs"
    cases = [
        case
        for case in json.loads((jobs / "cases.json").read_text())
        if case["kind"] in ("sigma_x", "covariance")
    ]
    assert cases
    for case in cases:
        table, columns = pandas.read_csv(jobs / f"{case['name']}.csv"), case["columns"]
        if "covariance" in columns:
            options = {"sigma": np.loadtxt(jobs / columns["covariance"], delimiter=",")}
        else:
            options = {key: table[column] for key, column in columns.items()}
        result = gradfit.fit(table[case["x"]], table[case["y"]], case["model"], **options, **case["options"])
        for name, (value, stderr) in case["expect"]["params"].items():
            assert result.params[name].value == pytest.approx(value, abs=0.01 * stderr)
            assert result.params[name].stderr == pytest.approx(stderr, rel=0.01)


@pytest.mark.parametrize("unit", [1e-3, 1e-9])
def test_only_the_ratio_of_relative_sigmas_matters(unit):
    usual = gradfit.fit(X, Y, DECAY, sigma=0.1, sigma_x=0.1, relative_sigma=True).params["tau"]
    small = gradfit.fit(X * unit, Y * unit, DECAY, sigma=1, sigma_x=1, relative_sigma=True)
    assert small.converged
    tau = small.params["tau"]
    assert (tau.value / unit, tau.stderr / unit) == pytest.approx((usual.value, usual.stderr), rel=1e-4)


def test_each_point_takes_the_nearest_flank_of_a_wave():
    def wave(x, a, tau, w):
        return a * np.exp(-x / tau) * np.cos(w * x)

    rng, true_x = np.random.default_rng(1), np.linspace(0, 10, 200)
    x, y = rng.normal(true_x, 0.15), rng.normal(wave(true_x, 2, 5, 2.3), 0.005)
    result = gradfit.fit(x, y, wave, sigma=0.005, sigma_x=0.15)
    shifts = np.linspace(-6, 6, 12001)[:, None]
    squares = shifts**2 + ((y - wave(x + 0.15 * shifts, *numbers(result)[:, 0])) / 0.005) ** 2
    assert result.rss == pytest.approx(squares.min(axis=0).sum(), rel=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_a_corner_under_a_covariance_is_the_best_of_a_scan(seed):
    factor = np.linalg.cholesky(COVARIANCE)
    y = 2 * TRUE_X - 0.3 * abs(TRUE_X - 4.6) + factor @ np.random.default_rng(seed).normal(size=24)
    designs = (np.c_[TRUE_X**0, TRUE_X, abs(TRUE_X - at), y] for at in np.linspace(1, 8, 400))
    least = min(np.linalg.qr(np.linalg.solve(factor, design), "r")[-1, -1] ** 2 for design in designs)
    result = gradfit.fit(TRUE_X, y, "broken_line", sigma=COVARIANCE)
    assert result.converged and result.rss <= least + 1e-6

"""Descent with no settings, against the least-squares minimum."""

import csv
import json
import math

import numpy as np
import pytest
from PIL import Image

import gradfit
from gradfit import Descent, InputError
from gradfit.solvers import marquardt, rows
from gradfit.solvers.descent import METHODS

every_solver = pytest.mark.parametrize("solver", METHODS)
X = np.linspace(0, 10, 300)
NOISE = np.random.default_rng(0).normal(size=X.size)


def gaussian(height, center, fwhm):
    return height * np.exp(-np.log(16) * ((X - center) / fwhm) ** 2)


PEAKS = gaussian(1, 3, 1.2) + gaussian(0.6, 6.5, 1.2) + 0.02 * NOISE
DECAY = 5 * np.exp(-X / 2) + 1 + 0.05 * NOISE


def untraceable(x, a, tau, c):
    return np.array([a * math.exp(-t / tau) + c for t in x])


def assert_agrees(x, y, model, solver, **options):
    """Every value within a fifth of its standard error of the default solver's."""
    found, best = gradfit.fit(x, y, model, solver=solver, **options), gradfit.fit(x, y, model, **options)
    assert found.converged, found.warnings
    assert found.solution.solver == getattr(solver, "method", solver)
    for name, estimate in best.params.items():
        assert found.params[name].value == pytest.approx(estimate.value, abs=0.2 * estimate.stderr, rel=1e-12)
    assert [path[-1] for path in found.path.values()] == pytest.approx(
        [found.params[n].value for n in found.path]
    )
    return found


@every_solver
def test_four_peaks_with_no_other_solver(shared, solver, monkeypatch):
    for kernel in (rows.solve_rows, marquardt.advance):
        monkeypatch.setitem(vars(kernel), "run", None)
    x, y = np.loadtxt(shared / "four_peaks.csv", delimiter=",").T
    for seed in range(3):
        result = gradfit.fit(x, y, "gaussians(4)", solver=solver, test=0.2, seed=seed)
        assert result.converged
        assert result.test_rmse < 1e-5
        assert result.history[0] > 1e6 * result.history[-1]
        assert [result.params[f"center{k}"].value for k in range(1, 5)] == pytest.approx([0.3, 0.5, 1, 5])


@every_solver
def test_traps(shared, solver):
    for case in json.loads((shared / "traps" / "cases.json").read_text()):
        x, y, *sigma = np.loadtxt(shared / "traps" / f"{case['name']}.csv", delimiter=",", skiprows=1).T
        result = gradfit.fit(x, y, case["formula"], sigma=sigma[0] if sigma else None, solver=solver)
        assert result.rss <= 1.01 * case["best_rss"], case["name"]
        assert result.converged or "no slope in x0" in result.warnings[0], case["name"]


@every_solver
@pytest.mark.parametrize(
    ("y", "model", "options"),
    [
        (PEAKS, "gaussians(2)", {"share": ["fwhm"], "sigma": 0.02 + X / 1000}),
        (PEAKS, "gaussians(2)", {"ties": {"center2": "center1 + 3.5"}, "fixed": {"height1": 1}}),
        (PEAKS, "gaussians(2)", {"bounds": {"height1": (0, 0.9), "center1": (2, 4), "center2": (5, 8)}}),
        (PEAKS, "gaussians", {}),
        (PEAKS, "pseudo_voigts(2)", {}),
        (4 - PEAKS + 0.1 * X, "gaussians(2) + line", {}),
        (PEAKS + DECAY, "gaussians(2) + a*exp(-x/tau) + c", {}),
        (gaussian(1, 4.5, 1.5) + gaussian(0.6, 5.6, 1.5) + 0.003 * NOISE, "gaussians(2)", {}),
        (gaussian(1, 3, 1) - gaussian(0.6, 7, 1) + 0.02 * NOISE, "gaussians(2)", {}),
        (DECAY, untraceable, {}),
        (DECAY, "spline(8)", {}),
        (DECAY, "poly(4)", {"start": {"c0": 1}}),
        (DECAY, "a*exp(-x/tau) + c", {"bounds": {"c": (1.2, None)}}),
        (DECAY + 3 * (NOISE > 1.5), "a*exp(-x/tau) + c", {"loss": "huber"}),
        (DECAY + 3 * (NOISE > 1.5), "a*exp(-x/tau) + c", {"loss": "cauchy"}),
        (2 * X + NOISE**3, "line", {"loss": "soft_l1"}),
        (
            np.random.default_rng(1).poisson(gaussian(30, 4, 2) + 0.5),
            "gaussian + constant",
            {"loss": "poisson"},
        ),
        (np.random.default_rng(1).poisson(1 + X), "line", {"loss": "poisson"}),
    ],
)
def test_models_constraints_and_losses(solver, y, model, options):
    assert_agrees(X, y, model, solver, **options)


@every_solver
def test_several_variables_far_from_zero(solver):
    rng = np.random.default_rng(3)
    year, size = rng.uniform(1990, 2020, 400), rng.normal(1e-6, 1e-7, 400)
    y = 3 * year - 4e8 * size + rng.normal(size=400)
    assert_agrees({"x1": year, "x2": size}, y, "b0 + b1*x1 + b2*x2", solver)


@pytest.mark.parametrize(
    "solver",
    [
        Descent("sgd", shuffle=False),
        Descent("sgd", momentum=0.9),
        Descent("sgd", schedule="exponential"),
        Descent("gd", momentum=0),
        Descent("gd", momentum=0.8),
        Descent("minibatch", batch_size=7, epochs=300),
        Descent("adam", batch_size=1),
        Descent("adam", batch_size=10_000),
    ],
)
def test_settings_beside_a_chosen_rate(solver):
    assert_agrees(X, DECAY, "a*exp(-x/tau) + c", solver)


@every_solver
def test_units_and_row_order_change_nothing(solver):
    base = gradfit.fit(X, PEAKS, "gaussians(2) + line", solver=solver)
    order = np.random.default_rng(0).permutation(X.size)
    for across, up in [(2.0**-60, 2.0**70), (2.0**40, 2.0**-90)]:
        other = gradfit.fit(X[order] * across, PEAKS[order] * up, "gaussians(2) + line", solver=solver)
        np.testing.assert_allclose(other.history / up**2, base.history, rtol=1e-8)


@every_solver
def test_a_run_begins_at_the_users_start_and_leaves_a_hopeless_one(solver):
    start = {"a": 3.0, "tau": 4.0, "c": 0.0}
    result = assert_agrees(X, DECAY, "a*exp(-x/tau) + c", solver, start=start)
    assert result.solution.trace[0, 1:].tolist() == list(start.values())
    assert result.history[-1] == pytest.approx(np.mean((DECAY - result.predict(X)) ** 2))
    far = {"height": 1, "center": 500, "fwhm": 1}
    rescued = assert_agrees(X, gaussian(1, 4, 1) + 0.02 * NOISE, "gaussian", solver, start=far)
    assert any("began again" in note for note in rescued.notes)


@pytest.mark.parametrize("solver", ["sgd", "minibatch", "adam"])
def test_noise_dies_down_before_the_epochs_run_out(solver):
    y = gaussian(1, 4.6, 1.5) + gaussian(0.8, 5.3, 1.5) + 0.01 * NOISE
    found = gradfit.fit(X, y, "gaussians(2)", solver=Descent(solver, epochs=400))
    assert found.history[-1] < 1.01 * found.history.min()


@every_solver
def test_too_few_epochs_are_not_convergence(solver):
    result = gradfit.fit(
        X, DECAY, "a*exp(-x/tau) + c", start={"a": 1, "tau": 9, "c": 0}, solver=Descent(solver, epochs=2)
    )
    assert len(result.history) == 2
    assert not result.converged


@every_solver
@pytest.mark.parametrize("y", [0 * X, 0 * X + 7, 1e9 + X])
def test_exact_data(solver, y):
    result = gradfit.fit(X, y, "line", solver=solver)
    assert result.converged
    assert result.rmse <= 1e-13 * y.max()


@every_solver
def test_nothing_to_fit_and_hardly_any_points(solver):
    assert gradfit.fit([1, 2], [3, 5], "line", solver=solver).params["slope"].value == pytest.approx(2)
    assert gradfit.fit([1], [3], "a*x", solver=solver).params["a"].value == pytest.approx(3)
    assert gradfit.fit([1, 2], [3, 5], "a*x", fixed={"a": 2}, solver=solver).rss == 2


@pytest.mark.parametrize("x", [X, {"x": X, "z": NOISE}])
def test_the_history_as_files(x, tmp_path):
    result = gradfit.fit(x, DECAY, "a*exp(-x/tau) + c" + " + b*z" * isinstance(x, dict), solver="adam")
    result.write_history(tmp_path / "history.csv")
    header, *rows = csv.reader((tmp_path / "history.csv").read_text().splitlines())
    assert header == ["epoch", "loss", *result.params]
    assert [float(row[1]) for row in rows] == result.history.tolist()
    assert [float(row[3]) for row in rows] == result.path["tau"].tolist()

    [curve] = result.plot_history(tmp_path / "loss.png").axes[0].lines
    assert curve.get_ydata()[1:].tolist() == result.history.tolist()
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")

    result.animate(tmp_path / "descent.gif")
    with Image.open(tmp_path / "descent.gif") as animation:
        assert animation.n_frames > 10
    with pytest.raises(InputError, match=r"\.gif"):
        result.animate(tmp_path / "descent.mp4")

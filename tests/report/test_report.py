"""The text, the JSON, the data frames and the notebook's view."""

import json
import pickle
import re
import textwrap
from dataclasses import replace

import numpy as np
import pytest

import gradfit
from gradfit.search.ranking import Rival

X = np.linspace(0, 10, 200)
NOISE = np.random.default_rng(1).normal(0, 0.02, X.size)
TWO_PEAKS = np.exp(-((X - 3) ** 2)) + 0.5 * np.exp(-((X - 7) ** 2)) + NOISE


@pytest.fixture(scope="module")
def peaks():
    return gradfit.fit(X, TWO_PEAKS, "gaussians(2)", test=0.2)


def row(result, name):
    [line] = (line for line in str(result).splitlines() if line.startswith(f"  {name}  "))
    return re.split(r"\s{2,}", line.strip())


def test_the_text_of_a_line_that_can_be_checked_by_hand():
    # The residuals are 0.06 times (1, -2, 0, 2, -1), and the errors are 0.1 times √0.1 and √0.6.
    result = gradfit.fit([0, 1, 2, 3, 4], [1.06, 2.88, 5.0, 7.12, 8.94], "line", sigma=0.1)
    expected = """\
        Model: line
        Converged on 5 points.

        Parameters
          name        value   95 % interval    std. error
          slope       2.000   1.938 to 2.062   0.032
          intercept   1.000   0.848 to 1.152   0.077

        Quality of fit
          RMSE                 0.08485
          chi²                 3.6
          reduced chi²         1.2
          degrees of freedom   3
        """
    assert str(result).startswith(textwrap.dedent(expected))
    assert "absolute" in str(result)
    assert repr(result) == "<Result 'line': slope=2.000, intercept=1.000; rmse=0.08485>"


def test_each_parameter_says_what_holds_it():
    result = gradfit.fit(
        X,
        2 * X + NOISE,
        "a + b*c*x + d*x^2 + e*sin(x) + f*cos(x)",
        fixed={"a": 0.125},
        bounds={"d": (0.01, None)},
        ties={"f": "2*e"},
    )
    assert row(result, "a") == ["a", "0.125", "fixed"]
    assert row(result, "b")[2:] == ["unbounded", "none", "not determined"]
    assert row(result, "d")[-1] == "on its lower bound"
    assert row(result, "f")[-1] == "= 2*e"
    assert "Warnings" in str(result)
    found = json.loads(result.to_json(), parse_constant=pytest.fail)["parameters"]["b"]
    assert (found["stderr"], found["interval"]) == (None, [None, None])


def test_json_holds_every_digit(peaks):
    found = json.loads(peaks.to_json())
    area = peaks.peaks[1].area
    assert found["peaks"][1]["area"] == {
        "value": area.value,
        "stderr": area.stderr,
        "interval": [*area.interval],
    }
    assert list(found["parameters"]) == list(peaks.params)
    for name in ("model", "rss", "rmse", "test_rmse", "n_train", "n_test", "converged", "warnings"):
        assert found[name] == getattr(peaks, name)


def test_the_ranking_lists_models_to_paste(peaks):
    ranked = replace(peaks, rank=[Rival("gaussians(2)", 0.0), Rival("gaussians(3) + line", 12.34)].copy)
    assert row(ranked, "chosen") == ["chosen", "gaussians(2)"]
    assert row(ranked, "12.3") == ["12.3", "gaussians(3) + line"]


def test_extras_reach_every_view_and_leave_the_original_alone(peaks):
    fuller = peaks.including(derive="ratio = area2/area1", profile=True, bootstrap=200, folds=4, seed=3)
    found = fuller.to_dict()
    assert found["derived"]["ratio"]["value"] == pytest.approx(0.5, abs=0.03)
    assert found["parameters"]["fwhm1"]["profile"] == list(peaks.profile()["fwhm1"])
    assert found["parameters"]["fwhm1"]["bootstrap"] == list(peaks.bootstrap(200, 3)["fwhm1"])
    assert found["cross_validation"] == {"folds": 4, "rmse": peaks.cross_validate(4, 3).rmse}
    assert fuller.to_frame().loc["fwhm1", "profile_low"] == peaks.profile()["fwhm1"][0]
    for word in ("ratio", "by profile", "by bootstrap", "4-fold"):
        assert word in str(fuller) and word in fuller._repr_html_() and word not in str(peaks)
    assert str(pickle.loads(pickle.dumps(fuller))) == str(fuller)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames(peaks, library):
    parameters, table, points = (
        peaks.to_frame(t, library=library) for t in ("parameters", "peaks", "points")
    )
    assert type(points).__module__.startswith(library)
    assert list(parameters["value"])[:6] == [estimate.value for estimate in peaks.params.values()]
    assert list(table["center_low"]) == [peak.center.interval[0] for peak in peaks.peaks]
    np.testing.assert_allclose(points["residual"], TWO_PEAKS - peaks.predict(X))
    assert points["test"].sum() == 40


def test_many_peaks_are_listed_once():
    x, centers = np.linspace(0, 120, 1200), np.arange(5, 120, 10.0)
    y = np.exp(-((x[:, None] - centers) ** 2)).sum(axis=1) + np.tile(NOISE, 6)
    start = {f"center{k}": center for k, center in enumerate(centers, 1)} | {"height": 1, "fwhm": 2}
    result = gradfit.fit(x, y, "gaussians(12)", start=start)
    assert float(row(result, "12")[1].split()[0]) == pytest.approx(115, abs=0.05)
    assert "center12" not in str(result) and "center12" in result.to_dict()["parameters"]


def test_users_text_stays_text(peaks):
    noted = replace(peaks, search_notes=("<script>alert(1)</script> \x1b[2J",))
    assert "<script>" not in noted._repr_html_() and "&lt;script&gt;" in noted._repr_html_()
    assert "\x1b" not in str(noted)


def test_a_loaded_result_shows_the_same(peaks, tmp_path):
    peaks.save(tmp_path / "fit.json")
    loaded = gradfit.load(tmp_path / "fit.json")
    assert (str(loaded), loaded.to_dict()) == (str(peaks), peaks.to_dict())


def test_a_long_spline_is_left_to_the_json():
    result = gradfit.fit(X, TWO_PEAKS, "spline(30)")
    assert not re.search(r"\bs\d", str(result)) and "30 coefficients" in str(result)
    assert "s29" in result.params and row(gradfit.fit(X, TWO_PEAKS, "spline(6)"), "s5")


def test_a_limit_of_the_search_is_not_shown_as_a_bound(peaks, tmp_path):
    solution, k = peaks.solution, peaks.curve.free.index("fwhm1")
    bounds = solution.problem.bounds.copy()
    bounds[1, k] = solution.theta[k]
    held = replace(peaks, solution=replace(solution, problem=replace(solution.problem, bounds=bounds)))
    held.save(tmp_path / "fit.json")
    for result in (held, gradfit.load(tmp_path / "fit.json")):
        assert row(result, "fwhm1")[-1] == "at the search's limit"
        assert "that the search set" in result.warnings[0] and "bound" not in str(result)
    own = gradfit.fit(X, TWO_PEAKS, "gaussians(2)", bounds={"fwhm1": (None, 1.65)})
    assert row(own, "fwhm1")[-1] == "on its upper bound"


def test_wide_bounds_do_not_round_an_undetermined_value_away():
    result = gradfit.fit(X, X + NOISE, lambda x, a, b: a * x, start={"b": 2}, bounds={"b": (0.5, 1e4)})
    assert float(row(result, "b")[1]) == pytest.approx(result.params["b"].value, rel=1e-5)
    assert row(result, "b")[2] == "0.5 to 10000"

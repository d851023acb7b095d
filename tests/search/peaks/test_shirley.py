"""Shirley's background, against SciPy's running integrals and measured spectra."""

import json

import numpy as np
import pytest
from scipy.integrate import cumulative_simpson
from scipy.special import voigt_profile

import gradfit
from gradfit.models.functions import compute
from gradfit.models.shapes import SHAPES

X = np.linspace(280, 294, 281)
LINES = 900 * voigt_profile(X - 285, 0.4, 0.15) + 500 * voigt_profile(X - 287.5, 0.4, 0.15)
RISE = 0.2 * cumulative_simpson(LINES, x=X, initial=0)
NOISE = np.random.default_rng(0).normal(0, 3, X.size)


@pytest.mark.parametrize("name", SHAPES)
def test_each_shape_has_its_running_area(name):
    shape, x = SHAPES[name], np.sinh(np.linspace(-6, 6, 4001))
    leaves = {"height": 2, "center": 0.3, "fwhm": 0.5, "x": x, **shape.usual_extras(1)}
    running, expected = (
        compute(shape.running_area, leaves),
        cumulative_simpson(compute(shape.graphs[0], leaves), x=x),
    )
    assert running[1:] - running[0] == pytest.approx(expected, abs=5e-4)


@pytest.mark.parametrize("sign", [1, -1])
def test_it_is_refitted_with_the_peaks_in_either_direction(sign):
    result = gradfit.fit(sign * X, 100 + LINES + RISE, "voigts(2) + shirley")
    assert [peak.area.value for peak in result.peaks[::sign]] == pytest.approx([900, 500], rel=1e-4)
    assert result.derived["shirley_step"].value == pytest.approx(sign * 0.2 * 1400, rel=1e-4)
    assert result.components(sign * X)["shirley"] == pytest.approx(100 + RISE, abs=0.05)


def test_another_background_holds_the_level_and_the_fit_can_be_saved(tmp_path):
    result = gradfit.fit(X, LINES + RISE + 2 * X + NOISE, "shirley + voigts(2) + line", share=["fwhm"])
    low, high = result.params["shirley_factor"].interval
    assert "shirley_level" not in result.params and low < 0.2 < high < low + 0.02
    result.save(tmp_path / "fit.json")
    assert np.array_equal(gradfit.load(tmp_path / "fit.json").band(X), result.band(X))


def test_peaks_finds_the_step_only_where_there_is_one():
    assert gradfit.fit(X, 100 + LINES + RISE + NOISE, "peaks").model.endswith("voigts(2) + shirley")
    assert gradfit.fit(X, LINES + 5 * X + NOISE, "peaks").model.endswith("voigts(2) + line")
    assert gradfit.fit(X, NOISE, "voigts + shirley").model == "constant"


def test_groups_and_batches_have_a_step_each():
    rows, model = [100 + LINES + RISE, 50 + LINES + RISE / 2], "voigts(2) + shirley"
    steps = pytest.approx([280, 140], rel=1e-4)
    assert gradfit.fit_many(X, rows, model).derived["shirley_step"] == steps
    both = gradfit.fit(
        np.tile(X, 2), np.ravel(rows), model, group=np.repeat([1, 2], X.size), share=["center"]
    )
    assert [both.derived[f"shirley_step[{k}]"].value for k in (1, 2)] == steps
    assert both.predict(X, group=2) == pytest.approx(rows[1], rel=1e-4)


@pytest.mark.parametrize("number", range(3))
def test_measured_spectra(number, shared):
    case = json.loads((shared / "spectra/instrument.json").read_text())[number]
    x, y = np.loadtxt(shared / f"spectra/{case['name']}.csv", delimiter=",", skiprows=1).T
    peaks, (ratio, tolerance) = gradfit.fit(x, y, case["model"]).peaks, case["area_ratio"]
    assert [peak.center.value for peak in peaks] == pytest.approx(case["apexes"], abs=case["tolerance"])
    assert peaks[1].area.value / peaks[0].area.value == pytest.approx(ratio, rel=tolerance)


@pytest.mark.parametrize("model", ["peaks", "peaks + shirley"])
def test_a_broad_line_beyond_the_step_is_counted(model, shared):
    x, y = np.loadtxt(shared / "spectra/xps_shirley_w4f.csv", delimiter=",", skiprows=1).T
    result = gradfit.fit(x, y, model)
    assert result.model.endswith("(3) + shirley")
    assert result.peaks[2].center.value == pytest.approx(39.5, abs=0.5)


def test_a_lopsided_line_does_not_hide_the_step_at_low_noise():
    line = 2e5 * voigt_profile(X - 286, 0.4, 0.12)
    counts = np.random.default_rng(0).poisson(line + 1000 + 0.07 * cumulative_simpson(line, x=X, initial=0))
    assert gradfit.fit(X, counts, "peaks").model == "voigts(1) + shirley"

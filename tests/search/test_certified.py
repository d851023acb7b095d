"""NIST's certified problems, the traps and the measured spectra, all with default settings."""

import json

import nist
import numpy as np
import pytest

import gradfit

TRAPS = [
    "line_timestamp",
    "poly5_years",
    "decay_nano_units",
    "growth_overflow",
    "peak_far_narrow",
    "three_peaks_shoulder",
    "sine_many_cycles",
    "step_location",
    "threshold_power_domain",
    "dose_response_molar",
    "biexponential",
    "resonance_ghz",
    "zero_slope_covariance",
    "absolute_sigma",
    "sgd_unscaled",
    "sgd_small_units",
]
SPECTRA = ["raman_paracetamol", "raman_glass", "xrd_sic_zn", "gamma_hpge", "hplc_sugars"]


def column(result, field):
    return {name: getattr(estimate, field) for name, estimate in result.params.items()}


def points(path):
    x, y, *sigma = np.loadtxt(path, delimiter=",", skiprows=1).T
    return {"x": x, "y": y, "sigma": sigma[0] if sigma else None}


def test_nonlinear_from_both_starts(shared):
    found = []
    for name in nist.NONLINEAR:
        problem = nist.nonlinear(shared, name)
        for start in problem.starts:
            result = gradfit.fit(problem.x, problem.y, problem.formula, start=start)
            found.append(nist.digits(column(result, "value"), problem.values))
            assert result.converged and found[-1] >= 8, name
            assert name == "Lanczos1" or nist.digits(column(result, "stderr"), problem.stderr) >= 6, name
    assert len(found) == 54 and np.mean(found) >= 10


@pytest.mark.parametrize("name", nist.NONLINEAR)
def test_nonlinear_with_no_start(shared, name):
    problem = nist.nonlinear(shared, name)
    for seed in range(5):
        result = gradfit.fit(problem.x, problem.y, problem.formula, seed=seed)
        assert result.converged and nist.reaches(result.rss, problem)


@pytest.mark.parametrize("name", nist.LINEAR)
def test_linear(shared, name):
    problem = nist.linear(shared, name)
    result = gradfit.fit(problem.x, problem.y, problem.formula)
    assert nist.digits(column(result, "value"), problem.values) >= 8
    assert nist.digits(column(result, "stderr"), problem.stderr) >= 8


@pytest.mark.parametrize("name", TRAPS)
def test_traps(shared, name):
    [case] = [c for c in json.loads((shared / "traps" / "cases.json").read_text()) if c["name"] == name]
    result = gradfit.fit(model=case["formula"], **points(shared / "traps" / f"{name}.csv"))
    assert result.converged and result.rss == pytest.approx(case["best_rss"], rel=1e-9, abs=0)
    for parameter, stderr in case["stderr"].items():
        assert abs(result.params[parameter].value - case["params"][parameter]) < 1e-5 * stderr
        assert result.params[parameter].stderr == pytest.approx(stderr, rel=1e-6, abs=0)


def test_four_peaks_for_every_split(shared):
    x, y = np.loadtxt(shared / "four_peaks.csv", delimiter=",").T
    for seed in range(100):
        result = gradfit.fit(x, y, "gaussians", test=0.2, seed=seed)
        assert result.model == "gaussians(4)" and result.test_rmse < 1e-10 and result.n_test == 200
    for model in ("gaussians", "peaks", "auto"):
        result = gradfit.fit(x, y, model)
        assert result.model == "gaussians(4)" and result.converged
        assert [peak.center.value for peak in result.peaks] == pytest.approx([0.3, 0.5, 1, 5])


@pytest.mark.parametrize("name", SPECTRA)
def test_stated_models_of_measured_spectra(shared, name):
    reference = json.loads((shared / "measured" / "references.json").read_text())[name]
    data = points(shared / "measured" / f"{name}.csv")
    stated = gradfit.fit(model=reference["model"], share=["fwhm"] * (name == "gamma_hpge"), **data)
    assert stated.converged and stated.rss <= reference["best_rss"] * (1 + 1e-6)


GLASS = pytest.mark.xfail(strict=True, reason="its 3 to 6 bands show as two maxima with no shoulder")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[GLASS] * (name == "raman_glass")) for name in SPECTRA]
)
def test_the_peaks_of_measured_spectra(shared, name):
    reference = json.loads((shared / "measured" / "references.json").read_text())[name]
    found = gradfit.fit(model="peaks", **points(shared / "measured" / f"{name}.csv"))
    assert found.converged and len(found.peaks) in reference["acceptable_counts"]
    for apex in reference.get("apexes", []):
        assert any(abs(peak.center.value - apex) < 0.1 * peak.fwhm.value for peak in found.peaks)


def test_gaussians_that_pad_out_another_shape_do_not_win(shared):
    data = points(shared / "measured" / "raman_paracetamol.csv")
    assert len(gradfit.fit(data["x"][3:], data["y"][3:], "peaks").peaks) in (7, 8)


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("raman_paracetamol.txt", [392, 655, 861, 1173, 1241, 1328, 1566, 1615, 1654]),
        ("ftir_pva.csv", [917, 1016, 1240, 1735, 3688]),
        ("gamma_hpge.spe", [244, 1350, 1610, 3860, 6909]),
    ],
)
def test_whole_spectra(shared, name, lines):
    table = gradfit.read(shared / "instruments" / name)
    result = gradfit.fit(table.x, table.y, "peaks")
    assert result.converged and result.r_squared > 0.99
    for line in lines:
        assert any(abs(peak.center.value - line) < 0.5 * peak.fwhm.value for peak in result.peaks)
    widths = [peak.fwhm.value for peak in result.peaks]
    assert max(widths) < 0.1 * np.ptp(table.x)  # No peak stands in for the background.
    assert max(abs(peak.height.value) for peak in result.peaks) < 1.1 * np.ptp(table.y)

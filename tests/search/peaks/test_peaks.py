"""Finding peaks: their count, shape and background, and what the user knows about them."""

import pickle

import numpy as np
import pytest
from peaks_accuracy import finds_the_peaks, sees_a_peak_in_noise
from scipy import optimize, stats

import gradfit
from gradfit.data.points import Points
from gradfit.search.peaks.series import prepared
from gradfit.search.peaks.spectrum import Spectrum

X = np.linspace(0, 20, 400)
NOISE = np.random.default_rng(2).normal(0, 0.01, X.size)


def gaussian(height, center, fwhm, x=X):
    return height * np.exp(-np.log(16) * ((x - center) / fwhm) ** 2)


def lorentzian(height, center, fwhm):
    return height / (1 + 4 * ((X - center) / fwhm) ** 2)


def centres(result):
    return [peak.center.value for peak in result.peaks]


def numbered(result, role, count):
    return [result.params[f"{role}{k + 1}"].value for k in range(count)]


@pytest.mark.parametrize(
    ("kind", "seeds"),
    [
        ({}, 30),
        ({"counts": (12, 20)}, 4),
        ({"shape": "lorentzian"}, 5),
        ({"shape": "voigt"}, 3),
        ({"noise": "counts"}, 5),
        ({"noise": "correlated"}, 5),
    ],
)
def test_generated_spectra(kind, seeds):
    assert [seed for seed in range(seeds) if not finds_the_peaks(seed, **kind)] == []


@pytest.mark.parametrize("model", ["gaussians + line", "peaks"])
def test_noise_has_no_peaks(model):
    assert not any(sees_a_peak_in_noise(seed, model) for seed in range(25))


@pytest.mark.parametrize("seed", range(6))
def test_the_same_four_peaks_in_any_units_and_order(seed):
    rng, x = np.random.default_rng(seed), np.linspace(0, 10, 1000)
    y = sum(
        np.exp(-((x - m) ** 2) / (2 * v)) for m, v in ((0.3, 0.0015), (0.5, 0.0125), (1, 0.025), (5, 0.25))
    )
    y += rng.normal(0, 0.02, x.size)
    (x_unit, y_unit), order = 10 ** rng.uniform(-9, 9, 2), rng.permutation(x.size)
    found = (
        np.array(numbered(gradfit.fit(x[order] * x_unit, y[order] * y_unit, "gaussians"), "center", 4))
        / x_unit
    )
    assert found == pytest.approx([0.3, 0.5, 1, 5], abs=0.01)
    assert found == pytest.approx(centres(gradfit.fit(x, y, "gaussians")), rel=1e-7)


@pytest.mark.parametrize(
    ("y", "model"),
    [
        (gaussian(1, 6, 2) + gaussian(0.3, 7.8, 1.5), "gaussians(2)"),
        (lorentzian(1, 6, 1) + lorentzian(0.6, 12, 2) + 0.02 * X + 0.3, "lorentzians(2) + line"),
        (5 - gaussian(1, 5, 1) - gaussian(0.4, 13, 2), "gaussians(2) + constant"),
        (1 + gaussian(1, 5, 1) - gaussian(0.8, 13, 2), "gaussians(2) + constant"),
        (gaussian(1, 9, 1) + 3 * np.exp(-X / 4) + 1, "gaussians(1) + exponential + constant"),
        (3 * stats.exponnorm(4, 5, 0.4).pdf(X), "emgs(1)"),
        (3 * stats.skewnorm(-5, 12, 2).pdf(X), "skew_normals(1)"),
    ],
)
def test_peaks_chooses_shape_count_and_background(y, model):
    result = gradfit.fit(X, y + NOISE, "peaks")
    assert result.model == model == result.ranking[0].model
    assert all(rival.behind >= 0 for rival in result.ranking) and len(result.ranking) > 3


def test_a_wrong_shape_is_not_patched_with_more_peaks():
    lopsided = sum(stats.skewnorm(1.3, center, 1).pdf(X) for center in (4, 10, 15))
    assert len(gradfit.fit(X, lopsided + NOISE / 100, "gaussians + line").peaks) == 3


def test_a_spike_is_no_peak():
    y = gaussian(1, 6, 2) + NOISE
    y[300] += 3
    assert centres(gradfit.fit(X, y, "gaussians + constant")) == pytest.approx([6], abs=0.02)


def test_a_long_spectrum():
    rng, x = np.random.default_rng(0), np.linspace(0, 600, 12_000)
    truth = 10 * np.arange(60) + rng.uniform(3, 7, 60)
    y = sum(gaussian(rng.uniform(1, 5), center, rng.uniform(0.8, 3), x) for center in truth) + x / 300
    assert centres(gradfit.fit(x, y + rng.normal(0, 0.03, x.size), "gaussians + line")) == pytest.approx(
        truth, abs=0.05
    )


def test_a_formula_as_background():
    result = gradfit.fit(
        X, gaussian(1, 8, 1.5) + gaussian(0.7, 10, 2) + 4 * np.exp(-0.2 * X), "gaussians + a*exp(-k*x)"
    )
    assert result.model == "gaussians(2) + a*exp(-k*x)" and result.params["k"].value == pytest.approx(0.2)


def test_a_spline_as_background():
    result = gradfit.fit(X, gaussian(1, 8, 0.5) + np.sin(X / 2.5) + NOISE, "gaussians + spline")
    assert centres(result) == pytest.approx([8], abs=0.01) and result.rmse < 0.011


def test_mixed_shapes_find_their_places():
    result = gradfit.fit(X, lorentzian(1, 5, 1) + gaussian(1, 12, 2) + NOISE, "gaussian + lorentzian")
    assert numbered(result, "center", 2) == pytest.approx([12, 5], abs=0.01)


def test_a_peak_whose_apex_lies_outside_the_data():
    assert centres(gradfit.fit(X, gaussian(4, 23, 9), "gaussian")) == pytest.approx([23])


@pytest.mark.parametrize("model", ["gaussians(2)", "gaussians"])
@pytest.mark.parametrize("gap", [3.67, -3.67, 0.6])
def test_a_tied_doublet(model, gap):
    ties = {"center2": f"center1 + {gap}", "height2": "0.75*height1"}
    result = gradfit.fit(
        X, gaussian(1, 9, 2) + gaussian(0.75, 9 + gap, 2) + NOISE, model, ties=ties, share=["fwhm"]
    )
    assert numbered(result, "center", 2) == pytest.approx([9, 9 + gap], abs=0.01)
    assert numbered(result, "fwhm", 2) == pytest.approx([2, 2], abs=0.02) and len(result.curve.free) == 3


def test_known_centres_keep_their_numbers():
    y = gaussian(1, 5, 1) + gaussian(0.02, 9, 1) + gaussian(0.5, 15, 1) + NOISE
    result = gradfit.fit(X, y, "gaussians(3)", start={"center1": 15}, fixed={"center3": 9})
    assert numbered(result, "center", 3) == pytest.approx([15, 5, 9], abs=0.02)


def test_a_bound_with_no_number_holds_for_every_peak():
    result = gradfit.fit(
        X, gaussian(1, 5, 1) + gaussian(1, 12, 3) + NOISE, "gaussians(2)", bounds={"fwhm": (1.5, 2.5)}
    )
    assert numbered(result, "fwhm", 2) == [1.5, 2.5]


def test_more_peaks_than_there_are_never_cancel():
    result = gradfit.fit(X, gaussian(1, 10, 3) + NOISE, "gaussians(3)")
    assert len(result.peaks) == 3 and max(abs(peak.height.value) for peak in result.peaks) < 1.1


def test_clean_peaks_take_few_trial_fits_and_the_runners_up_wait(monkeypatch):
    fits, fit = [], Spectrum.fit
    monkeypatch.setattr(Spectrum, "fit", lambda *given, **named: fits.append(1) or fit(*given, **named))
    y = sum(gaussian(1 + k / 4, 3 + 2.7 * k, 1.5) for k in range(6)) + 0.05 * X + NOISE
    result = gradfit.fit(X, y, "gaussians + line")
    assert result.model == "gaussians(6) + line" and (before := len(fits)) <= 6
    copied = pickle.loads(pickle.dumps(result))
    assert len(fits) > before
    assert copied.ranking == result.ranking
    assert {"gaussians(5) + line", "gaussians(7) + line"} < {rival.model for rival in result.ranking}


@pytest.mark.parametrize("seed", [20, 87])
def test_a_close_pair_is_divided_the_better_way(seed):
    assert finds_the_peaks(seed, noise="counts")


@pytest.mark.parametrize("model", ["gaussians(2)", "gaussians", "voigts(2)"])
def test_a_ratio_of_areas_holds_between_unequal_widths(model, tmp_path):
    y = gaussian(2, 6, 1) + gaussian(0.5, 12, 3) + NOISE
    result = gradfit.fit(X, y, model, ties={"area2": "0.75*area1"})
    assert centres(result) == pytest.approx([6, 12], abs=0.03)
    assert result.derive("area2/area1").value == pytest.approx(0.75, rel=1e-12)
    tied = optimize.least_squares(
        lambda p: gaussian(*p[:3]) + gaussian(0.75 * p[0] * p[2] / p[4], *p[3:]) - y, [2, 6, 1, 12, 3]
    )
    assert result.rss <= 2 * tied.cost * (1 + 1e-9)
    result.save(tmp_path / "fit.json")
    assert str(gradfit.load(tmp_path / "fit.json")) == str(result)
    many = gradfit.fit_many(X, [y, 2 * y], result.model, ties={"area2": "0.75*area1"})
    assert many.rss == pytest.approx([result.rss, 4 * result.rss], rel=1e-6)


def test_an_area_and_its_height_cannot_both_be_set():
    with pytest.raises(gradfit.InputError, match="sets height2"):
        gradfit.fit(X, NOISE, "gaussians(2)", ties={"area2": "area1"}, fixed={"height2": 1})


@pytest.mark.parametrize("model", ["gaussians + constant", "gaussians(3) + constant", "peaks"])
def test_a_dip_between_peaks(model):
    result = gradfit.fit(
        X, gaussian(1, 4, 2) + gaussian(-0.5, 10, 2) + gaussian(0.8, 16, 2) + 2 + NOISE, model
    )
    assert [peak.height.value for peak in result.peaks] == pytest.approx([1, -0.5, 0.8], abs=0.01)


def test_many_repeats_of_each_x_make_no_false_peak():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x = np.repeat(np.linspace(0, 1, 60), rng.integers(1, 200, 60))
        y = gaussian(1, 0.5, 0.25, x) + 2 + rng.normal(0, 0.03, x.size)
        assert len(gradfit.fit(x, y, "gaussians + line").peaks) == 1


def test_precise_duplicates_are_not_taken_for_uneven_noise():
    x = np.repeat(X[::2], 2)
    y = gaussian(3, 7, 2.4, x) + gaussian(4, 13, 1.3, x) + 0.2 * NOISE
    assert np.ptp(prepared(Points(x[None], y).in_order()).variances) == 0

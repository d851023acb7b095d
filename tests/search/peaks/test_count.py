"""The count of peaks where no shape is exact: measured spectra, odd lines, crowds and blanks."""

import measured_spectra as measured
import numpy as np
import pytest
from peaks_accuracy import BLANKS, INEXACT, counts_the_lines, sees_a_peak_in_a_blank
from scipy import stats
from spectra import odd_spectrum, spectrum

import gradfit
from gradfit.data.points import Points
from gradfit.search.peaks.curvature import curvatures, quiet_size
from gradfit.search.peaks.series import prepared

X = np.linspace(0, 10, 400)
NOISE = np.random.default_rng(0).normal(size=X.size)


def peak(x, height, center, fwhm):
    return height * np.exp(-np.log(16) * ((x - center) / fwhm) ** 2)


def centres(result):
    return [peak.center.value for peak in result.peaks]


def test_measured_counts_apexes_and_areas(shared):
    fits = [(case, measured.fitted(case)) for case in measured.cases()]
    assert all(result.converged for _, result in fits)
    assert np.mean([measured.is_right(*fit) for fit in fits]) >= 0.9
    assert np.mean([verdict for fit in fits for verdict in measured.areas_agree(*fit)]) >= 0.9
    assert not any(result.peaks for case, result in fits if case["count"] == [0, 0])


@pytest.mark.parametrize(
    ("model", "rows", "share"),
    [
        ("peaks", slice(0, None, 2), 0.8),
        ("peaks", slice(5, -3), 0.9),
        ("gaussians + line", slice(None), 0.9),
        ("auto", slice(None), 0.9),
    ],
)
def test_measured_counts_hold_on_fewer_points_and_with_other_models(shared, model, rows, share):
    counted = [measured.has_the_count(case, measured.fitted(case, model, rows)) for case in measured.cases()]
    assert np.mean(counted) >= share


@pytest.mark.parametrize(("kind", "least"), list(zip(INEXACT, (19, 18, 17), strict=True)))
def test_generated_lines_of_inexact_shapes(kind, least):
    assert sum(counts_the_lines(INEXACT[kind](seed)) for seed in range(20)) >= least


@pytest.mark.parametrize("noise", BLANKS)
def test_blanks_have_no_peaks(noise):
    assert sum(sees_a_peak_in_a_blank(seed, noise) for seed in range(20)) <= 1


@pytest.mark.parametrize("seed", range(4))
def test_units_and_row_order_never_change_an_inexact_fit(seed):
    drawn, rng = odd_spectrum(seed), np.random.default_rng(seed)
    (x_unit, y_unit), order = 10 ** rng.uniform(-9, 9, 2), rng.permutation(drawn.x.size)
    plain = gradfit.fit(drawn.x, drawn.y, "peaks")
    changed = gradfit.fit(drawn.x[order] * x_unit, drawn.y[order] * y_unit, "peaks")
    assert changed.model == plain.model
    assert np.array(centres(changed)) / x_unit == pytest.approx(centres(plain), rel=1e-4)


@pytest.mark.parametrize("model", ["peaks", "gaussians + line", "voigts"])
@pytest.mark.parametrize(
    "line",
    [1 / (1 + ((X - 5) / np.where(X < 5, 0.2, 0.25)) ** 2), stats.lognorm.pdf(X, 0.15, 3, 2)],
    ids=["split_lorentzian", "lognormal"],
)
def test_one_clean_lopsided_line_is_one_peak(line, model):
    assert len(gradfit.fit(X, line / line.max() + 0.001 * NOISE, model).peaks) == 1


def test_a_weak_line_beside_a_tall_inexact_one():
    y = np.tanh(2 * peak(X, 1, 4, 0.4)) + peak(X, 0.004, 6, 0.4) + 1e-4 * NOISE
    assert centres(gradfit.fit(X, y, "peaks")) == pytest.approx([4, 6], abs=0.05)


def test_lines_two_points_wide():
    x, truth = np.arange(300.0), [40.3, 47.8, 120, 190.5, 197.1, 260.7]
    y = sum((1 + k % 3) / (1 + (x - center) ** 2) for k, center in enumerate(truth)) + 0.003 * NOISE[:300]
    assert centres(gradfit.fit(x, y, "peaks")) == pytest.approx(truth, abs=0.05)


def test_a_broad_band_under_a_line_is_no_background():
    y = peak(X, 1, 4, 0.15) + peak(X, 0.4, 4.8, 2) + 0.05 * X + 0.01 * NOISE
    assert centres(gradfit.fit(X, y, "peaks")) == pytest.approx([4, 4.8], abs=0.03)


def test_no_peak_appears_where_a_window_was_left_out():
    y = peak(X, 1, 2, 0.5) + peak(X, 3, 5, 1) + peak(X, 1, 8, 0.5) + X + 0.01 * NOISE
    assert centres(gradfit.fit(X, y, "peaks", exclude=(3.5, 6.5))) == pytest.approx([2, 8], abs=0.01)


@pytest.mark.parametrize(("loss", "unit"), [("poisson", 1), ("squares", 1), ("squares", 0.37)])
def test_sparse_counts_have_one_peak(loss, unit):
    x = np.arange(500.0)
    spectra = unit * np.random.default_rng(0).poisson(0.05 + peak(x, 8, 250, 24), (6, 500))
    assert [len(gradfit.fit(x, y, "peaks", loss=loss).peaks) for y in spectra] == [1] * 6


def test_counts_are_recognised_and_other_whole_numbers_are_not():
    mean = 50 + peak(X, 5000, 5, 1)
    counts, readings = np.random.default_rng(0).poisson(mean) * 1.0, np.round(mean + NOISE)
    assert prepared(Points(X[None], counts)).variances == pytest.approx(mean, rel=0.3)
    assert np.ptp(prepared(Points(X[None], readings)).variances) == 0
    assert prepared(Points(X[None], 1e-7 * counts)).variances == pytest.approx(1e-14 * mean, rel=0.3, abs=0)
    fits = (
        gradfit.fit(X, y, "peaks", loss=loss)
        for y, loss in ((counts, "squares"), (counts, "poisson"), (readings, "squares"))
    )
    assert ["as counts do" in " ".join(result.notes) for result in fits] == [True, False, False]


@pytest.mark.parametrize(
    "truth", [[(1, 4.5, 0.8), (-0.8, 5.5, 0.8)], [(2, 5, 3), (-0.8, 5.2, 0.4)]], ids=["beside", "within"]
)
@pytest.mark.parametrize("model", ["peaks", "gaussians(2) + line"])
def test_a_peak_and_a_dip(model, truth):
    y = 2 + 0.05 * X + sum(peak(X, *p) for p in truth) + 0.02 * NOISE
    heights = sorted(p.height.value for p in gradfit.fit(X, y, model).peaks)
    assert heights == pytest.approx(sorted(p[0] for p in truth), rel=0.1)


@pytest.mark.parametrize("n", range(5, 26, 2))
@pytest.mark.parametrize("model", ["peaks", "gaussians + constant", "gaussian"])
def test_very_few_points(n, model):
    x = np.linspace(0, 10, n)
    result = gradfit.fit(x, peak(x, 5, 5, 3) + 0.02 * NOISE[:n], model)
    assert centres(result) == pytest.approx([5], abs=0.05) or (
        n < 9 and model != "gaussian" and not result.peaks
    )


def test_the_transform_is_a_smoothed_second_difference_with_unit_scores():
    y = np.random.default_rng(1).normal(size=20_000)
    for lag, bends, scores in curvatures(y, np.ones(y.size)):
        if lag in (1, 3, 16):
            triangle = np.convolve(np.ones(lag), np.ones(lag)) / lag**2
            smooth, inner = np.convolve(y, triangle, "same"), slice(100, -100)
            expected = 2 * smooth - np.roll(smooth, lag) - np.roll(smooth, -lag)
            assert bends[inner] == pytest.approx(expected[inner], abs=1e-7)
            assert scores[inner].std() == pytest.approx(1, abs=0.05)


def test_the_quiet_size_ignores_signal():
    values = np.concatenate([np.random.default_rng(1).normal(0, 3, 6000), np.linspace(30, 3000, 4000)])
    assert quiet_size.run(values, 1e-9, 1) == pytest.approx(3, rel=0.05)


def test_a_long_spectrum_of_voigts_is_not_taken_for_another_shape_on_a_spline():
    drawn = spectrum(77, (50, 50), "voigt", points=4000, gaps=(1.5, 6))
    assert gradfit.fit(drawn.x, drawn.y, "peaks").model == "voigts(50) + line"

"""Which law `auto` answers with."""

from collections import Counter

import auto_accuracy
import numpy as np
import pytest
from scipy.signal import lfilter

import gradfit
from gradfit.search.evidence import _outliers


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def choices(x, ys, **options):
    return Counter(gradfit.fit(x, y, **options).model for y in ys)


def says(result, words):
    return any(words in note for note in result.notes)


@pytest.mark.parametrize("seed", range(len(auto_accuracy.FAMILIES)), ids=auto_accuracy.FAMILIES)
def test_names_a_generated_family(seed):
    assert auto_accuracy.names_the_family(seed)


def test_names_the_kind_of_small_noisy_designs():
    assert sum(auto_accuracy.names_the_kind(*auto_accuracy.small_design(seed)) for seed in range(60)) >= 54


def test_names_the_kind_of_measured_data(shared):
    sets = auto_accuracy.measured_sets(shared / "curves")
    wrong = [name for name, case in sets.items() if not auto_accuracy.names_the_kind(*case)]
    assert len(wrong) <= 0.1 * len(sets), wrong


@pytest.mark.parametrize("seed", range(len(auto_accuracy.DESIGNS)), ids=auto_accuracy.DESIGNS)
def test_units_and_row_order_do_not_change_the_choice(seed):
    x, y, _ = auto_accuracy.small_design(seed)
    rows = np.random.default_rng(seed).permutation(x.size)
    assert gradfit.fit(3e-7 * x[rows], 7e11 * y[rows]).model == gradfit.fit(x, y).model


def test_growth_with_relative_noise_is_one_exponential():
    x = np.linspace(0, 20, 30)
    ys = 2 * np.exp(x / 3) * (1 + 0.03 * normal(12, 30))
    assert choices(x, ys)["exponential"] >= 11
    assert says(gradfit.fit(x, ys[0]), "scatter grows")


def test_a_number_of_decays_is_chosen_under_relative_noise_too():
    x = np.linspace(0, 20, 60)
    ys = 50 * np.exp(-x / 3) * (1 + 0.05 * normal(8, 60))
    assert choices(x, ys, model="exponentials") == {"exponentials(1)": 8}


def test_a_second_sine_does_not_chase_the_noise_of_few_points():
    x = np.linspace(0, 10, 10)
    assert choices(x, np.sin(1.3 * x) + 0.2 * normal(12, 10), model="sines")["sines(1)"] >= 11


def test_four_points_on_a_line_are_a_line():
    assert gradfit.fit([0, 1, 2, 3], [1.49, 2.39, 5.1, 6.86]).model == "line"


@pytest.mark.parametrize(("n", "sd"), [(4, 0.15), (5, 0.4), (6, 0.5)])
def test_few_points_of_a_decay_are_a_decay(n, sd):
    x = np.arange(float(n))
    found = choices(x, 10 * np.exp(-x) + 5 + sd * normal(30, n))
    assert not found["constant"] and found["exponential + constant"] >= 22


def test_noise_is_a_constant():
    assert choices(np.arange(100.0), 5 + normal(40, 100))["constant"] >= 39


def test_correlated_noise_is_no_part_of_the_law():
    x = np.linspace(0, 20, 200)
    assert choices(x, x + lfilter([0.5], [1, -0.8], normal(8, 200)))["line"] >= 7


def test_a_million_points_of_a_line():
    x = np.linspace(0, 10, 1_000_000)
    assert gradfit.fit(x, 2 * x + 1 + 0.1 * normal(x.size)).model == "line"


def test_a_million_points_of_a_smooth_curve_with_no_law_hold_no_peak():
    x = np.linspace(0, 10, 1_000_000)
    assert not gradfit.fit(x, np.sqrt(x + 1) + 0.3 * np.sin(x / 2) + 0.1 * normal(x.size)).peaks


def test_a_narrow_peak_among_a_million_points_is_found():
    x = np.linspace(0, 10, 1_000_000)
    [peak] = gradfit.fit(x, 3 * np.exp(-(((x - 4) / 0.002) ** 2)) + 0.1 * normal(x.size)).peaks
    assert peak.center.value == pytest.approx(4, abs=1e-4)


def test_a_high_polynomial_says_that_no_law_fitted():
    x = np.linspace(0, 1, 100)
    result = gradfit.fit(x, (x - 0.1) * (x - 0.5) * (x - 0.9) + 3e-4 * normal(100))
    assert result.model == "poly(3)" and says(result, "No law fitted")


def test_a_law_beats_a_polynomial_that_fits_a_little_better():
    x = np.linspace(0, 1, 2000)
    y = np.exp(-3 * x) + 0.004 * np.polynomial.Legendre.basis(5, (0, 1))(x) + 0.004 * normal(2000)
    result = gradfit.fit(x, y)
    assert gradfit.fit(x, y, "poly(5)").bic < result.bic - 50
    assert result.model.startswith("exponential") and not says(result, "No law")


def test_an_outlier_does_not_choose_the_law_and_is_named():
    x = np.arange(20.0)
    result = gradfit.fit(x, 1 + x + 0.1 * normal(20) + 9 * (x == 12))
    assert result.model == "line" and says(result, "outlier at x = 12")


def test_leaving_outliers_out_gains_what_a_refit_without_them_does():
    x = np.arange(30.0)
    y = x**2 + normal(30) + 40 * (x == 3) - 25 * (x == 17)
    solution = gradfit.fit(x, y, "poly(2)").solution
    (first, gain), (second, further), _ = _outliers(solution, solution.problem.residuals(solution.theta))
    kept = ~np.isin(x, [3, 17])
    assert (first, second) == (3, 17)
    assert solution.cost - gain - further == pytest.approx(np.polyfit(x[kept], y[kept], 2, full=True)[1][0])


@pytest.mark.parametrize(("before", "after"), [(0, 1), (1, 0), (11, 8.5)])
def test_a_sharp_change_is_a_step_and_not_a_sigmoid(before, after):
    years = np.arange(1900.0, 1960)
    result = gradfit.fit(years, np.where(years < 1925, before, after) + 0.05 * normal(60))
    assert result.model == "step + constant" and result.converged and says(result, "x = 1924 and 1925")


def test_constraints_keep_the_laws_that_have_those_parameters():
    x = np.append(0, np.geomspace(0.1, 30, 9))
    result = gradfit.fit(x, 1 + 4 / (1 + (x / 2) ** 2) + 0.02 * normal(10), fixed={"bottom": 1})
    assert result.model == "dose_response" and result.params["bottom"].value == 1


@pytest.mark.parametrize("loss", ["poisson", "cauchy"])
def test_other_losses(loss):
    x = np.linspace(0, 10, 80)
    y = np.random.default_rng(0).poisson(400 * np.exp(-x / 2) + 20)
    assert gradfit.fit(x, y, loss=loss).model == "exponential + constant"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(40))
def test_awkward_little_data_gets_a_fit_no_worse_than_a_constant(seed):
    rng = np.random.default_rng(seed)
    n = rng.choice([3, 4, 7, 15, 45])
    x = rng.choice([0, 1, 2, 3, 10, 100, 1e4][: rng.integers(2, 8)], n) + rng.choice([0, 0, -2, 2000])
    y = [rng.integers(0, 2, n), np.exp(8 * rng.normal(size=n)), np.arange(n) == 0, -x][seed % 4] * 1.0
    assert gradfit.fit(x, y).rss <= n * y.var() * (1 + 1e-6) + 1e-20 * (y @ y)

import numpy as np
import pytest
from scipy import optimize, special, stats

import gradfit
from gradfit import InputError

DOSE, TRIALS = np.array([1.0, 2, 4, 8, 16, 32]), np.array([30, 28, 31, 40, 25, 30])
DEAD, LOGIT = np.array([0, 5, 11, 30, 23, 30]), "expit(a + b*log(x))"
TIME = np.linspace(0, 20, 30)
DECAY = (5 * np.exp(-TIME / 2) + 0.002) * (1 + 0.1 * np.random.default_rng(0).normal(size=30))


def numbers(result):
    return np.array([(own.value, own.stderr) for own in result.params.values()])


def logistic_regression(dose, dead, trials):
    """By Newton's method, with the errors of the Fisher information."""
    design, theta = np.column_stack([np.ones(dose.size), np.log(dose)]), np.zeros(2)
    for _ in range(30):
        p = special.expit(design @ theta)
        information = design.T * (trials * p * (1 - p)) @ design
        theta += np.linalg.solve(information, design.T @ (dead - trials * p))
    return np.column_stack([theta, np.sqrt(np.linalg.inv(information).diagonal())])


def test_binomial_fits_are_logistic_regression_whether_counted_or_one_by_one():
    expected = logistic_regression(DOSE, DEAD, TRIALS)
    assert numbers(gradfit.fit(DOSE, DEAD, LOGIT, loss="binomial", trials=TRIALS)) == pytest.approx(expected)
    each = np.concatenate([np.arange(n) < r for n, r in zip(TRIALS, DEAD, strict=True)])
    assert numbers(gradfit.fit(DOSE.repeat(TRIALS), each, LOGIT, loss="binomial")) == pytest.approx(expected)


@pytest.mark.parametrize("unit", [1e-7, 1.0, 1e4])
def test_a_place_and_a_slope_need_no_search_in_any_unit(monkeypatch, unit):
    monkeypatch.setattr("gradfit.search.single.searched", None)
    (a, _), (b, _) = logistic_regression(DOSE, DEAD, TRIALS)
    result = gradfit.fit(unit * DOSE, DEAD, "1/(1 + (e/x)^b)", loss="binomial", trials=TRIALS)
    assert numbers(result)[:, 0] == pytest.approx([unit * np.exp(-a / b), b])


def test_overdispersion_widens_the_interval_and_leaves_the_standard_error():
    dead, trials = np.array([45, 20, 170, 150, 285, 260]), np.full(6, 300)
    result = gradfit.fit(DOSE, dead, LOGIT, loss="binomial", trials=300)
    expected, p = logistic_regression(DOSE, dead, trials), result.predict(DOSE)
    chi2 = ((dead - 300 * p) ** 2 / (300 * p * (1 - p))).sum()
    assert numbers(result) == pytest.approx(expected)
    assert result.rss == pytest.approx(chi2)
    half = stats.t.ppf(0.975, 4) * np.sqrt(chi2 / 4) * expected[1, 1]
    assert np.ptp(result.params["b"].interval) / 2 == pytest.approx(half, rel=0.25)


def test_a_control_changes_nothing_and_is_warned_of_where_it_responded():
    model = "ndtr(b*log10(x/ld50))"
    plain = gradfit.fit(DOSE, DEAD, model, loss="binomial", trials=TRIALS)
    for dead in (0, 2):
        result = gradfit.fit([0, *DOSE], [dead, *DEAD], model, loss="binomial", trials=[30, *TRIALS])
        assert numbers(result) == pytest.approx(numbers(plain))
        assert result.params["b"].interval == pytest.approx(plain.params["b"].interval, rel=0.01)
        assert (result.rss, *result.lack_of_fit[1::2]) == pytest.approx((plain.rss, *plain.lack_of_fit[1::2]))
        assert any("natural response" in text for text in result.warnings) == bool(dead)


@pytest.mark.parametrize("between", [0, 4])
def test_complete_separation_is_named_and_has_no_finite_slope(between):
    result = gradfit.fit(DOSE, [0, 0, between, 10, 10, 10], "1/(1 + (ld50/x)^b)", loss="binomial", trials=10)
    assert result.params["b"].stderr == result.params["b"].interval[1] == np.inf
    assert any("complete separation" in text for text in result.warnings)


def test_a_group_that_never_responds_has_a_lower_limit_and_differs():
    x, dead, group = np.tile(DOSE, 2), np.append(0 * DEAD, DEAD), np.repeat(["none", "some"], 6)
    options = {"loss": "binomial", "trials": np.tile(TRIALS, 2), "group": group}
    apart, together = (gradfit.fit(x, dead, "1/(1 + (e/x)^b)", share=s, **options) for s in ("b", ["b", "e"]))

    def deviance(log_e_of_none):
        def cost(p):
            share = special.expit(p[1] * (np.log(x) - np.where(group == "none", log_e_of_none, p[0])))
            return -2 * stats.binom.logpmf(dead, options["trials"], share).sum()

        return optimize.minimize(cost, [1.5, 2], method="Nelder-Mead").fun

    low = np.exp(optimize.brentq(lambda u: deviance(u) - deviance(15) - 3.8415, 3, 15))
    assert apart.params["e[none]"].interval == pytest.approx((low, np.inf), rel=0.02)
    test = gradfit.compare(together, apart)
    assert test.dof == (1,) and test.p_value < 1e-10


def test_the_plateaus_of_a_dose_response_are_probabilities():
    result = gradfit.fit(DOSE, [0, 2, 5, 14, 15, 26], "dose_response", loss="binomial", trials=TRIALS)
    assert all(0 <= end <= 1 for name in ("top", "bottom") for end in result.params[name].interval)


def test_a_natural_response_that_was_not_seen_keeps_the_limit_of_its_control():
    model, y = "c + (1 - c)/(1 + (ld50/x)^b)", [0, 0, 0, 3, 15, 20, 20]
    low, high = gradfit.fit([0, *DOSE], y, model, loss="binomial", trials=20).params["c"].interval
    assert low == pytest.approx(0, abs=1e-4)
    assert 1 - np.exp(-3.84 / 2 / 80) < high < 1 - np.exp(-3.84 / 2 / 20)  # Of none in 80, and none in 20.


def test_binomial_groups_and_batches_agree_with_single_fits():
    table = np.array([DEAD, [1, 2, 7, 15, 17, 26], [1, 2, 70, 15, 17, 26]])
    fits = gradfit.fit_many(DOSE, table, LOGIT, loss="binomial", trials=TRIALS)
    options = {"loss": "binomial", "trials": np.tile(TRIALS, 2), "group": np.repeat([0, 1], 6)}
    groups = gradfit.fit(np.tile(DOSE, 2), table[:2].ravel(), LOGIT, **options)
    for k in (0, 1):
        expected = pytest.approx(logistic_regression(DOSE, table[k], TRIALS)[1], rel=1e-5)
        assert (fits.values["b"][k], fits.stderr["b"][k]) == expected
        assert (groups.params[f"b[{k}]"].value, groups.params[f"b[{k}]"].stderr) == expected
    assert not fits.converged[2]


@pytest.mark.parametrize("unit", [1.0, -1e20, 1e-20])
def test_the_relative_loss_is_least_squares_reweighted_by_its_own_curve(unit):
    def model(x, amplitude, tau, offset):
        return amplitude * np.exp(-x / tau) + offset

    values = [5, 2, 0.002]
    for _ in range(20):
        values, covariance = optimize.curve_fit(model, TIME, DECAY, values, model(TIME, *values), xtol=1e-14)
    expected = np.column_stack([values, np.sqrt(covariance.diagonal())])
    found = numbers(gradfit.fit(TIME, DECAY * unit, "exponential + constant", loss="relative"))
    assert np.abs(found / [[unit], [1], [unit]]) == pytest.approx(expected, rel=1e-4)
    fits = gradfit.fit_many(TIME, [DECAY * unit] * 2, "exponential + constant", loss="relative")
    assert (fits.values["tau"][1], fits.stderr["tau"][1]) == pytest.approx(expected[1], rel=1e-4)


def test_prediction_bands_and_the_bootstrap_follow_the_modelled_noise(tmp_path):
    decay = gradfit.fit(TIME, DECAY, "exponential + constant", loss="relative")
    low, high = decay.band([1, 15], "prediction") / decay.predict([1, 15])
    assert (high - low) / 2 == pytest.approx(2.05 * np.sqrt(decay.rss / 27), rel=0.12)
    quantal = gradfit.fit(DOSE, DEAD, LOGIT, loss="binomial", trials=TRIALS)
    assert 1 < np.ptp(quantal.band(5, "prediction")) / (2 * 1.96 * 0.5 / np.sqrt(30)) < 1.3
    for result, name in ((decay, "tau"), (quantal, "b")):
        assert np.ptp(result.bootstrap(400)[name]) == pytest.approx(4 * result.params[name].stderr, rel=0.25)
        result.save(tmp_path / "fit.json")
        assert gradfit.load(tmp_path / "fit.json").to_dict() == result.to_dict()


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([0, 5, 41, 9, 9, 9], {"trials": TRIALS}, "index 2, where x is 4, y is 41 successes in 31 trials"),
        (DEAD, {}, "Give the trials"),
        (DEAD / TRIALS, {"trials": TRIALS}, "Multiply y by the trials"),
        (DEAD, {"trials": TRIALS * (DOSE != 2)}, "trials is 0 at index 1"),
        (DEAD, {"trials": TRIALS[1:]}, "trials has length 5"),
        (DEAD, {"trials": TRIALS, "sigma": 1.0}, "Leave sigma out"),
        (DEAD, {"trials": TRIALS, "loss": "squares"}, "takes no trials"),
        (DEAD, {"loss": "relative"}, "index 0, where x is 1, y is 0"),
        (DEAD - 1, {"loss": "relative"}, "y is -1"),
    ],
)
def test_impossible_data_are_refused(y, options, message):
    with pytest.raises(InputError, match=message):
        gradfit.fit(DOSE, y, LOGIT, **{"loss": "binomial"} | options)


@pytest.mark.parametrize(("asymmetry", "hill"), [(0.3, 2.0), (3.0, 0.9), (0.5, -1.5)])
def test_the_five_parameter_logistic_is_found_and_its_ec50_is_halfway(asymmetry, hill):
    x = np.geomspace(0.01, 1e4, 14)
    result = gradfit.fit(x, 0.1 + 2 / (1 + (x / 10) ** hill) ** asymmetry, "dose_response5")
    assert (result.params["asymmetry"].value, result.params["hill"].value) == pytest.approx((asymmetry, hill))
    assert result.predict(result.params["ec50"].value) == pytest.approx(1.1)


def test_auto_answers_with_a_probability_and_allows_for_controls_that_respond():
    plain = gradfit.fit(DOSE, DEAD, loss="binomial", trials=TRIALS)
    (level, _), (slope, _) = logistic_regression(DOSE, DEAD, TRIALS)
    assert numbers(plain)[:, 0] == pytest.approx([np.exp(-level / slope), slope], rel=1e-5)
    natural = gradfit.fit([0, *DOSE], [20, 22, 26, 41, 66, 88, 96], loss="binomial", trials=100)
    assert natural.params["natural"].value == pytest.approx(0.2, abs=0.03)


def test_r_squared_and_the_deviance_of_a_binomial_fit():
    dose, dead = np.array([0.1, 1, 2, 4, 8, 100]), np.array([1, 2, 9, 21, 35, 39])
    result = gradfit.fit(dose, dead, "ndtr(b*log(x/m))", loss="binomial", trials=40)
    share, fitted = dead / 40, result.predict(dose)
    assert result.r_squared == pytest.approx(
        1 - np.sum((share - fitted) ** 2) / np.sum((share - share.mean()) ** 2)
    )
    deviance = 80 * np.sum(share * np.log(share / fitted) + (1 - share) * np.log((1 - share) / (1 - fitted)))
    assert float(str(result).split("deviance")[1].split()[0]) == pytest.approx(deviance, rel=1e-3)

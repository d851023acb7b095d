import math
import pickle

import numpy as np
import pytest
from scipy import optimize, stats

import gradfit
from gradfit import InputError

X = np.repeat([0.0, 1, 2, 4, 6, 8, 10], 2)
NOISE = np.random.default_rng(4).normal(size=X.size)
DOSES = np.repeat([0, *np.geomspace(1, 1000, 6)], 2)


def logistic(x, ec50=30):
    return 2 - 1.9 / (1 + (x / ec50) ** 1.2)


@pytest.fixture(scope="module")
def line():
    return gradfit.fit(X, 0.3 + 0.5 * X + 0.1 * NOISE, "line")


@pytest.fixture(scope="module")
def sigmoid():
    return gradfit.fit(DOSES, logistic(DOSES) + 0.02 * NOISE, "dose_response")


@pytest.mark.parametrize("replicates", [1, 3, math.inf])
def test_a_line_gives_fiellers_interval_and_the_textbook_error(line, replicates):
    slope, intercept = np.polyfit(X, line.train.y, 1)
    s, sxx, t = math.sqrt(line.rss / 12), ((X - X.mean()) ** 2).sum(), stats.t.ppf(0.975, 12)

    def deviation(x):
        return s * math.sqrt(1 / replicates + 1 / X.size + (x - X.mean()) ** 2 / sxx)

    x = (4 - intercept) / slope
    ends = [
        optimize.brentq(lambda v: abs(4 - intercept - slope * v) - t * deviation(v), x, far)
        for far in (-9, 99)
    ]
    found = line.invert(4, replicates)
    assert (found.value, found.stderr, *found.interval) == pytest.approx((x, deviation(x) / slope, *ends))
    assert found.status == "ok"
    assert pickle.loads(pickle.dumps(found)).interval == found.interval


def test_readings_without_one_answer_among_the_standards_say_so(line, sigmoid):
    with pytest.warns(UserWarning, match="1 below the standards, 1 above the standards"):
        below, above, missing = line.invert([0, 9, np.nan])
    assert below.value == pytest.approx(-line.derive("intercept/slope").value)
    assert below.interval[0] < below.value < 0 < 10 < above.value < above.interval[1]
    assert missing.status == "missing"
    with pytest.warns(UserWarning, match="2 beyond the curve"):
        blank, saturated = sigmoid.invert([sigmoid.params["top"].value - 0.01, 3])
    assert np.isnan([blank.value, saturated.value, *saturated.interval]).all()
    assert blank.interval[0] == 0 < blank.interval[1] < 2


def test_a_reading_above_a_saturating_curve_is_not_solved_beyond_its_pole():
    result = gradfit.fit(X, 5 * X / (2 + X) + 0.02 * NOISE, "michaelis_menten")
    with pytest.warns(UserWarning, match="beyond the curve"):
        assert result.invert(7).answers == ()


def test_a_curve_that_turns_has_two_answers_until_a_range_picks_one():
    result = gradfit.fit(X, X * (12 - X) + 0.1 * NOISE, "poly(2)")
    with pytest.warns(UserWarning, match="several answers"):
        both = result.invert(27)
    assert math.isnan(both.value)
    assert both.answers == pytest.approx((3, 9), abs=0.05)
    assert both.interval[0] < both.answers[0] < both.answers[1] < both.interval[1]
    assert result.invert(27, range=(0, 5)).value == pytest.approx(both.answers[0])
    assert result.invert(11).value == pytest.approx(1, abs=0.05)


def test_units_and_saving_change_no_answer(sigmoid, tmp_path):
    sigmoid.save(tmp_path / "curve.json")
    scaled = gradfit.fit(DOSES * 1e-9, sigmoid.train.y * 1e6, "dose_response")
    own, loaded, other = (
        sigmoid.invert(1.0),
        gradfit.load(tmp_path / "curve.json").invert(1.0),
        scaled.invert(1e6),
    )
    assert (loaded.value, *loaded.interval) == pytest.approx((own.value, *own.interval))
    assert np.array([other.value, other.stderr, *other.interval]) * 1e9 == pytest.approx(
        [own.value, own.stderr, *own.interval], rel=1e-4
    )


def test_readings_go_through_the_left_side():
    result = gradfit.fit(X, np.exp(0.3 * X + 0.01 * NOISE), "log(y) = a*x + b")
    assert result.invert(math.exp(1.5)).value == pytest.approx(5, abs=0.05)


def test_each_group_has_its_own_curve():
    y = np.append(logistic(DOSES, 10), logistic(DOSES, 100)) + 0.01 * np.append(NOISE, NOISE[::-1])
    result = gradfit.fit(
        np.tile(DOSES, 2), y, "dose_response", group=np.repeat(["a", "b"], 14), share=["hill"]
    )
    for label, ec50 in (("a", 10), ("b", 100)):
        assert result.invert(1.05, group=label).value == pytest.approx(ec50, rel=0.05)
        assert result.effective_dose(50, label).value == pytest.approx(result.params[f"ec50[{label}]"].value)
    with pytest.raises(InputError, match="Name one group, of a, b"):
        result.invert(1.0)


@pytest.mark.parametrize(
    ("x", "model", "formula"),
    [
        (DOSES, "dose_response", "ec50*(1/9)^(1/hill)"),
        (DOSES, "a + b*x/(k + x)", "k/9"),
        (DOSES, "a - b*exp(-x/tau)", "-tau*log(0.9)"),
        (np.log(DOSES + 0.1), "a + b/(1 + exp(-rate*(x - middle)))", "middle - log(9)/rate"),
    ],
)
def test_an_effective_dose_is_that_of_the_closed_form(x, model, formula):
    result = gradfit.fit(x, logistic(DOSES) + 0.02 * NOISE, model)
    found, expected = result.effective_dose(10), result.derive(formula)
    assert (found.value, found.stderr) == pytest.approx((expected.value, expected.stderr), rel=1e-4)
    assert found.interval == pytest.approx(expected.interval, abs=0.25 * expected.stderr)


def test_a_lines_limits_and_standards_are_the_textbook_ones(line):
    slope, intercept = np.polyfit(X, line.train.y, 1)
    assert line.limits() == pytest.approx(np.array([3.3, 10]) * math.sqrt(line.rss / 12) / slope)
    own = ((line.train.y - intercept) / slope)[X == 4]
    expected = (
        4,
        2,
        line.train.y[X == 4].mean(),
        own.mean(),
        25 * own.mean(),
        100 * stats.variation(own, ddof=1),
    )
    assert line.standards()[3] == pytest.approx(expected)


def test_what_cannot_be_asked_is_refused(line):
    with pytest.raises(InputError, match="levels off"):
        line.effective_dose(10)
    with pytest.raises(InputError, match="between 0 and 100"):
        line.effective_dose(100)
    with pytest.raises(InputError, match="replicates from 1"):
        line.invert(1.0, replicates=0)
    with pytest.raises(InputError, match="one variable"):
        gradfit.fit({"u": X, "v": NOISE}, X + NOISE, "a*u + b*v").invert(1.0)

"""`group=`: one fit with parameters by group, against SciPy on the same problem."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import gradfit

LABELS = ("a", "b", "c")
X = np.tile(np.geomspace(0.05, 20, 9), 3)
GROUP = np.repeat(LABELS, 9)
K = np.repeat(range(3), 9)
Y = np.array([100, 140, 60])[K] * X / (1.5 + X) + 2 * np.random.default_rng(0).normal(size=27)
MODEL = "vmax*x/(km + x)"


def by_scipy(residuals, start, **options):
    found = optimize.least_squares(residuals, start, xtol=1e-14, ftol=1e-14, gtol=1e-14, **options)
    variance = 2 * found.cost / (Y.size - len(start))
    return found.x, np.linalg.inv(found.jac.T @ found.jac) * variance


def table(result, names=None):
    return np.array([(result.params[n].value, result.params[n].stderr) for n in names or result.params]).T


def test_shared_parameter_agrees_with_scipy():
    result = gradfit.fit(X, Y, MODEL, group=GROUP, share=["km"])
    values, covariance = by_scipy(lambda p: p[K] * X / (p[3] + X) - Y, [100, 100, 100, 1])
    assert list(result.params) == ["vmax[a]", "vmax[b]", "vmax[c]", "km"]
    np.testing.assert_allclose(table(result), [values, np.sqrt(covariance.diagonal())], rtol=1e-5)
    np.testing.assert_allclose(result.covariance, covariance, rtol=1e-4)
    gradient = np.array([1, -values[0] / values[1], 0, 0]) / values[1]
    assert result.derive("vmax[a]/vmax[b]").stderr == pytest.approx(
        np.sqrt(gradient @ covariance @ gradient), 1e-4
    )


def test_groups_that_share_nothing_still_pool_their_noise():
    values, covariance = by_scipy(lambda p: p[K] * X / (p[3 + K] + X) - Y, [100] * 3 + [1] * 3)
    found = table(gradfit.fit(X, Y, MODEL, group=GROUP))
    np.testing.assert_allclose(found, [values, np.sqrt(covariance.diagonal())], rtol=1e-5)


def test_it_is_the_same_as_a_batch_that_shares():
    result = gradfit.fit(X, Y, "michaelis_menten", group=GROUP, share="km")
    fits = gradfit.fit_many(X[:9], Y.reshape(3, 9), "michaelis_menten", share="km")
    np.testing.assert_allclose(table(result)[:, :3], [fits.values["vmax"], fits.stderr["vmax"]], rtol=1e-7)
    assert result.derived["efficiency[b]"].value == pytest.approx(fits.derived["efficiency"][1])


@pytest.mark.parametrize(
    ("options", "vmax", "start", "bounds"),
    [
        ({"ties": {"vmax[b]": "1.5*vmax[a]"}}, lambda p: [p[0], 1.5 * p[0], p[1]], [100, 60, 1], np.inf),
        ({"fixed": {"vmax[b]": 150}}, lambda p: [p[0], 150, p[1]], [100, 60, 1], np.inf),
        ({"ties": {"vmax": "vmax[a]"}}, lambda p: [p[0]] * 3, [100, 1], np.inf),
        (
            {"bounds": {"vmax[c]": (None, 50)}},
            lambda p: p[:3],
            [100, 100, 40, 1],
            [np.inf, np.inf, 50, np.inf],
        ),
        ({"start": {"vmax[c]": 50, "km": 3}}, lambda p: p[:3], [100, 100, 40, 1], np.inf),
    ],
    ids=["tie", "fixed", "tie for all", "bound", "start"],
)
def test_constraints_name_a_group(options, vmax, start, bounds):
    result = gradfit.fit(X, Y, MODEL, group=GROUP, share=["km"], **options)
    p, covariance = by_scipy(
        lambda p: np.array(vmax(p))[K] * X / (p[-1] + X) - Y, start, bounds=(-np.inf, bounds)
    )
    np.testing.assert_allclose(table(result)[0], [*vmax(p), p[-1]], rtol=1e-5)
    assert result.params["km"].stderr == pytest.approx(covariance[-1, -1] ** 0.5, 1e-3)


def test_a_prior_on_a_shared_parameter_counts_once():
    result = gradfit.fit(X, Y, MODEL, sigma=2.0, group=GROUP, share=["km"], priors={"km": (1.2, 0.05)})
    values, _ = by_scipy(
        lambda p: np.append((p[K] * X / (p[3] + X) - Y) / 2, (p[3] - 1.2) / 0.05), [99, 99, 99, 1]
    )
    np.testing.assert_allclose(table(result)[0], values, rtol=1e-5)


def test_a_bound_on_one_group_picks_its_other_peak():
    x = np.tile(np.linspace(0, 10, 100), 2)
    y = 3 * np.exp(-8 * (x - 3) ** 2) + 2 * np.exp(-8 * (x - 7) ** 2) + 0.01 * np.sin(57 * x)
    result = gradfit.fit(x, y, "gaussian", group=np.repeat([1, 2], 100), bounds={"center[2]": (5, 10)})
    np.testing.assert_allclose(table(result, ["center[1]", "center[2]"])[0], [3, 7], atol=0.01)


@pytest.mark.parametrize("loss", ["squares", "huber", "poisson"])
def test_row_order_and_units_change_nothing(loss):
    order, y = np.random.default_rng(1).permutation(27), abs(Y)
    first = gradfit.fit(X, y, MODEL, group=GROUP, share=["km"], loss=loss)
    second = gradfit.fit(1e3 * X[order], y[order], MODEL, group=GROUP[order], share=["km"], loss=loss)
    np.testing.assert_allclose(table(second), table(first) * [1, 1, 1, 1e3], rtol=1e-3)


def test_an_untraced_function_gets_each_groups_whole_x():
    def summed(x, step, level):
        return level + np.cumsum(np.full(len(x), float(step)))

    y = np.concatenate([1 + 2 * np.arange(1, 10), 5 + 2 * np.arange(1, 10), 2 * np.arange(1, 10)]) + 0.0
    y[[3, 11]] = np.nan
    result = gradfit.fit(X, y, summed, group=GROUP, share=["step"])
    np.testing.assert_allclose(table(result)[0], [2, 1, 5, 0], atol=1e-6)


def test_predictions_bands_and_tables_go_by_group():
    result = gradfit.fit(X, Y, MODEL, group=GROUP, share=["km"])
    vmax, km = table(result)[0, :3], result.params["km"].value
    np.testing.assert_allclose(result.predict(X, GROUP), vmax[K] * X / (km + X))
    assert result.predict(2.0) == pytest.approx(
        {label: v * 2 / (km + 2) for label, v in zip(LABELS, vmax, strict=True)}
    )
    low, high = result.band(1e9, group="b")
    assert (high - low) / 2 == pytest.approx(np.ptp(result.params["vmax[b]"].interval) / 2, rel=0.05)
    assert result.to_frame("points")["group"].tolist() == GROUP.tolist()


@pytest.mark.parametrize("model", [MODEL, "spline(4)", lambda x, vmax, km: vmax * x / (km + x)])
def test_a_saved_or_pickled_fit_is_the_same(tmp_path, model):
    result = gradfit.fit(X * (1 + K), Y, model, group=GROUP, test=0.1)
    result.save(tmp_path / "fit.json")
    for again in gradfit.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(result)):
        assert again.to_dict() == result.to_dict()
        np.testing.assert_array_equal(again.predict(X, GROUP), result.predict(X, GROUP))
    fitted = result.to_frame("points")
    assert result.rmse == pytest.approx(np.sqrt(np.mean(fitted["residual"][~fitted["test"]] ** 2)))


@pytest.mark.parametrize(
    ("group", "labels", "dropped"),
    [
        (np.array([10.0, 2, np.nan])[K], ("2", "10"), 9),
        (pd.Series(np.array(["A10", "A2", None])[K], dtype="category"), ("A2", "A10"), 9),
        ([" x", "x ", "$y$ = 1"] * 9, ("$y$ = 1", "x"), 0),
        (np.ma.masked_equal(K, 0), ("1", "2"), 9),
    ],
    ids=["numbers", "categories", "text", "masked"],
)
def test_labels_become_text_in_their_natural_order(group, labels, dropped):
    result = gradfit.fit(X, Y, MODEL, group=group)
    assert (result.groups, result.data.dropped) == (labels, dropped)
    assert result.derive(f"2*km[{labels[0]}]").value == 2 * result.params[f"km[{labels[0]}]"].value


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": GROUP[1:]}, "26 labels"),
        ({"group": ["x[1]"] * 27}, r"'x\[1\]' has a square bracket"),
        ({"group": [*GROUP[1:], "lone"]}, "'lone' has 1 point for 2 parameters"),
        ({"group": GROUP, "share": ["kn"]}, "In share: Unknown parameter 'kn'"),
        ({"group": GROUP, "start": {"km[d]": 1}}, "Unknown group 'd'"),
        ({"group": GROUP, "share": ["km"], "fixed": {"km[a]": 1}}, "km is shared"),
        ({"group": GROUP, "solver": "adam"}, "solver"),
    ],
)
def test_bad_input_names_the_cause(options, message):
    with pytest.raises(gradfit.InputError, match=message):
        gradfit.fit(X, Y, MODEL, **options)


def test_the_data_say_which_of_two_like_terms_is_shared_unless_a_start_does():
    t, fast = np.tile(np.geomspace(0.1, 12, 9), 3), np.array([1.5, 2.5, 4])[K]
    y = np.exp(-fast * t) + 0.4 * np.exp(-0.2 * t) + 0.002 * np.random.default_rng(0).normal(size=27)
    for name in "kq":
        result = gradfit.fit(t, y, "a*exp(-k*x) + b*exp(-q*x)", group=GROUP, share=[name])
        assert result.params[name].value == pytest.approx(0.2, rel=0.02)
    start = {"a": 1, "k": 2.5, "b": 0.4, "q": 0.2}
    assert gradfit.fit(t, y, result.model, group=GROUP, share=["k"], start=start).params["k"].value > 1


def test_rates_that_can_change_places_have_one_order_in_all_groups():
    rng, group = np.random.default_rng(0), np.repeat(range(12), 11)
    t, ka, ke = np.tile(np.geomspace(0.2, 24, 11), 12), *rng.uniform([0.7, 0.05], [6, 0.2], (12, 2))[group].T
    y = ka / (ka - ke) * (np.exp(-ke * t) - np.exp(-ka * t)) + rng.normal(0, 0.04, t.size)
    found = gradfit.fit(t, y, "a*ka/(ka - ke)*(exp(-ke*x) - exp(-ka*x))", group=group).params
    assert len({found[f"ka[{k}]"].value > found[f"ke[{k}]"].value for k in range(12)}) == 1


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("michaelis_menten", {"share": ["km"]}),
        ("michaelis_menten", {"share": ["km"], "sigma": 2.0}),
        ("michaelis_menten", {}),
        ("a + b*x + c*x^2", {"share": ["c"], "ties": {"a": "b/10"}}),
        ("a*b*x/(km + x)", {"share": ["km"]}),
    ],
)
def test_intervals_found_group_by_group_are_those_of_the_whole(monkeypatch, tmp_path, model, options):
    rng, group = np.random.default_rng(1), np.repeat(range(30), 9)
    x, size = np.tile(X[:9], 30), rng.uniform(80, 120, 30)[group]
    y = (size * x / (1.5 + x) if "c*" not in model else size * (x + 0.1) - x**2) + rng.normal(0, 2, x.size)
    whole = gradfit.fit(x, y, model, group=group, **options)
    monkeypatch.setattr("gradfit.batch.groups.MANY_GROUPS", 10)
    apart = gradfit.fit(x, y, model, group=group, **options)
    assert type(apart.uncertainty) is not type(whole.uncertainty)
    apart.save(tmp_path / "fit.json")
    ratio = {"m": "vmax[3]/vmax[7]", "a": "a[3]*b[3]/(a[7]*b[7])"}[model[0]]

    def answers(fit):
        found = [*fit.params.values(), *fit.derived.values(), fit.derive(ratio), fit.invert(50.0, group=4)]
        found = [own for own in found if 0 < own.stderr < np.inf]
        band = np.ptp(fit.band(x, "prediction", group), axis=0)
        return [own.stderr for own in found], [*(np.ptp(own.interval) for own in found), *band]

    errors, widths = answers(whole)
    for fit in apart, gradfit.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(apart)):
        own_errors, own_widths = answers(fit)
        assert own_errors == pytest.approx(errors, rel=1e-5)
        # Now and then one group's nine points seem correlated or uneven, and its intervals follow that.
        is_same = np.isclose(own_widths, widths, rtol=0.05, atol=0)
        assert is_same.mean() > 0.85 and min(own_widths) > 0
        assert fit.aic == pytest.approx(whole.aic)
        np.testing.assert_allclose(fit.covariance, whole.covariance, rtol=1e-4, atol=1e-9)


def test_a_ratio_of_two_among_many_groups_follows_their_own_noise():
    rng, group = np.random.default_rng(2), np.repeat(range(130), 27)
    x, noise = np.tile(X, 130), np.where(group < 65, 1.0, 5.0)
    result = gradfit.fit(
        x, 100 * x / (1.5 + x) + noise * rng.normal(size=x.size), MODEL, group=group, share="km"
    )
    true_width = 2 * 1.96 * np.sqrt(2 / np.square(X / (1.5 + X)).sum()) / 100
    widths = [np.ptp(result.derive(f"vmax[{k}]/vmax[{k + 1}]").interval) for k in range(0, 130, 5)]
    assert np.median(np.reshape(widths, (2, -1)), axis=1) == pytest.approx(
        [true_width, 5 * true_width], rel=0.25
    )


@pytest.mark.parametrize(("unit", "blank"), [(1.0, False), (1e-9, False), (1.0, True)])
def test_a_plate_reaches_scipys_minimum_in_any_unit_and_with_a_doubtful_well(unit, blank):
    rng, group = np.random.default_rng(3), np.repeat(range(50), 12)
    x, ec50 = np.tile(np.geomspace(0.01, 100, 12), 50), rng.uniform(0.3, 3, 50)
    y = 1 / (1 + (x / ec50[group]) ** 1.3) + rng.normal(0, 0.02, x.size) + 0.5 * blank * (np.arange(600) == 8)
    found = optimize.least_squares(
        lambda p: p[group] / (1 + (x / p[50 + group]) ** p[-1]) - y, [*np.ones(50), *ec50, 1.3], method="lm"
    )
    errors = np.sqrt(np.linalg.inv(found.jac.T @ found.jac).diagonal() * 2 * found.cost / (600 - 101))
    result = gradfit.fit(unit * x, y, "top/(1 + (x/ec50)^hill)", group=group, share="hill")
    np.testing.assert_allclose(table(result) / np.repeat([1, unit, 1], [50, 50, 1]), [found.x, errors], 1e-4)


def test_a_plateau_at_a_rate_of_one_is_not_taken_for_the_minimum():
    rng, group = np.random.default_rng(4), np.repeat(range(48), 7)
    t = np.tile(np.linspace(100, 12_000, 7), 48)
    y = rng.uniform(1, 2, 48)[group] * np.exp(-0.0012 * t) + 0.2 + rng.normal(0, 0.005, t.size)
    rate = gradfit.fit(t, y, "a*exp(-k*x) + c", group=group, share="k").params["k"]
    assert rate.value == pytest.approx(0.0012, rel=0.02)

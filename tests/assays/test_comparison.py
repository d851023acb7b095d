import numpy as np
import pytest
from scipy import stats

import gradfit
from gradfit import InputError

X = np.repeat(np.arange(1.0, 9), 3)
RNG = np.random.default_rng(2)
Y = 1 + X + 0.04 * X**2 + RNG.normal(0, 0.5, X.size)


def rss(degree):
    return ((np.polyval(np.polyfit(X, Y, degree), X) - Y) ** 2).sum()


def test_nested_fits_get_the_f_test_in_either_order_and_all_get_weights():
    fits = [gradfit.fit(X, Y, model) for model in ("line", "poly(2)")]
    f = (rss(1) - rss(2)) / (rss(2) / 21)
    for found in (gradfit.compare(*fits), gradfit.compare(*fits[::-1])):
        assert (found.f, found.p_value, *found.dof) == pytest.approx((f, stats.f.sf(f, 1, 21), 1, 21))
    aicc = np.array(
        [24 * np.log(rss(d) / 24) + 2 * (k := d + 2) + 2 * k * (k + 1) / (23 - k) for d in (1, 2)]
    )
    assert gradfit.compare(*fits).weights == pytest.approx(np.exp(-aicc / 2) / np.exp(-aicc / 2).sum())


def test_known_noise_gets_the_likelihood_ratio():
    found = gradfit.compare(*(gradfit.fit(X, Y, model, sigma=0.5) for model in ("line", "poly(2)")))
    assert found.f is None
    assert (found.chi2, found.p_value) == pytest.approx(
        (chi2 := 4 * (rss(1) - rss(2)), stats.chi2.sf(chi2, 1))
    )


def test_overdispersed_counts_get_an_f_test():
    counts = np.random.default_rng(0).poisson(20 * X) * 9.0
    simple, full = (gradfit.fit(X, counts, model, loss="poisson") for model in ("a*x", "a*x + b"))
    pearson = ((counts - full.predict(X)) ** 2 / full.predict(X)).sum() / 22
    drop = simple.solution.cost - full.solution.cost
    assert gradfit.compare(simple, full).f == pytest.approx(drop / pearson, rel=0.01)


def test_a_robust_comparison_is_not_swayed_by_an_outlier():
    clean = gradfit.compare(*(gradfit.fit(X, Y, model) for model in ("a*x", "poly(2)")))
    spoilt = [gradfit.fit(X, Y + 50 * (np.arange(24) == 10), m, loss="cauchy") for m in ("a*x", "poly(2)")]
    assert clean.f / 2 < gradfit.compare(*spoilt).f < clean.f * 2


def test_fits_that_are_not_nested_get_no_test():
    found = gradfit.compare(gradfit.fit(X, Y, "a*log(x) + b"), gradfit.fit(X, Y, "poly(2)"))
    assert found.p_value is None
    assert found.weights[1] > 0.99
    assert "not nested" in str(found)


def test_many_groups_that_share_different_parameters_are_not_nested():
    x, group = np.tile(np.arange(6.0), 110), np.repeat(range(110), 6)
    y = group / 50 * x + np.sin(group) + np.random.default_rng(0).normal(0, 0.1, x.size)
    one, other, both = (
        gradfit.fit(x, y, "a + b*x + c*x^2", group=group, share=s) for s in ("c", "a", ["a", "b"])
    )
    assert gradfit.compare(both, one).p_value is None
    assert gradfit.compare(both, other).dof == (109, 439)


def test_one_curve_is_nested_in_one_for_each_group_whatever_the_order_of_the_rows():
    labels = np.arange(24) % 3
    own = sum(gradfit.fit(X[labels == k], Y[labels == k], "line").rss for k in range(3))
    found = gradfit.compare(gradfit.fit(X[::-1], Y[::-1], "line"), gradfit.fit(X, Y, "line", group=labels))
    assert found.f == pytest.approx((rss(1) - own) / 4 / (own / 18))


@pytest.mark.parametrize(
    ("x", "y", "options", "word"),
    [
        (X, Y + 1, {}, r"data \(y\)"),
        (X + 1, Y, {}, r"data \(x\)"),
        (X, Y, {"test": 0.2}, "data"),
        (X, Y, {"sigma": X, "relative_sigma": True}, r"data \(sigma\)"),
        (X, Y, {"loss": "huber"}, "losses"),
    ],
)
def test_fits_of_other_data_or_losses_are_refused(x, y, options, word):
    with pytest.raises(InputError, match=word):
        gradfit.compare(gradfit.fit(X, Y, "line"), gradfit.fit(x, y, "poly(2)", **options))


def test_lack_of_fit_is_the_test_against_the_replicates_means():
    pure = Y.reshape(8, 3).var(axis=1).sum() * 3
    result = gradfit.fit(X, Y, "line")
    f = (rss(1) - pure) / 6 / (pure / 16)
    assert result.to_dict()["lack_of_fit"] == {
        "f": pytest.approx(f),
        "chi2": None,
        "dof": [6, 16],
        "p_value": pytest.approx(stats.f.sf(f, 6, 16)),
    }
    assert "on 6 and 16 degrees of freedom" in str(result)
    assert gradfit.fit(X[::3], Y[::3], "line").lack_of_fit is None


def test_replicates_count_only_within_their_group():
    labels = np.arange(24) % 3
    assert gradfit.fit(X, Y, "line", group=labels).lack_of_fit is None
    assert gradfit.fit(X, Y, "line", group=labels > 0).lack_of_fit.dof == (12, 8)


def test_responses_with_a_noise_level_each_are_not_compared_with_plain_least_squares():
    x, noise = np.arange(9.0), np.random.default_rng(0).normal(size=(2, 9))
    y = {"A": x + 0.01 * noise[0], "B": 2 * x + noise[1]}
    plain = gradfit.fit(x, y, "A = a*x; B = b*x", sigma=1, relative_sigma=True)
    with pytest.raises(gradfit.InputError, match="kinds of sigma"):
        gradfit.compare(plain, gradfit.fit(x, y, "A = a*x; B = b*x + c"))

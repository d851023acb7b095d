"""The short ways to a fit must end where the long ones do."""

import numpy as np
import pytest

import gradfit
from gradfit.search import single
from gradfit.solvers import breaks

X = np.linspace(0.1, 10, 100)


def noise(seed):
    return np.random.default_rng(seed).normal(0, 0.05, X.size)


def test_a_plain_decay_needs_no_search_and_ends_where_the_search_does(monkeypatch):
    y = 3 * np.exp(-X / 2) + 0.5 + noise(0)
    with monkeypatch.context() as patch:
        patch.setattr(single, "from_ones", lambda _: None)
        searched = gradfit.fit(X, y, "a*exp(-x/tau) + c")
    monkeypatch.setattr(single, "searched", None)
    found = gradfit.fit(X, y, "a*exp(-x/tau) + c")
    assert found.params["tau"].value == pytest.approx(searched.params["tau"].value, rel=1e-8)


def test_a_lesser_peak_near_1_does_not_end_the_search():
    y = np.exp(-((X - 1) ** 2)) + 2 * np.exp(-((X - 7) ** 2)) + noise(0)
    assert gradfit.fit(X, y, "a*exp(-((x - m)/w)^2)").params["m"].value == pytest.approx(7, abs=0.1)


@pytest.mark.parametrize(
    ("model", "is_corner"),
    [("a*abs(x - k)", True), ("where(x < k, 0, a*(x - k))", True), ("where(x < k, 0, a*(x - k) + 1)", False)],
)
def test_a_given_corner_ends_where_a_scan_of_every_gap_does(model, is_corner):
    for seed in range(10):
        y = (abs(X - 4) if "abs" in model else np.where(X < 4, 0, X - 4 + (not is_corner))) + noise(seed)
        found = gradfit.fit(X, y, model, start={"a": 1.1, "k": 4.4})
        assert breaks._has_one_corner(found.curve.layout) == is_corner
        assert found.converged and found.rss == pytest.approx(gradfit.fit(X, y, model).rss, rel=1e-7)

"""Finding starts, degrees and families, and reporting the natural one of equal answers."""

import formulas
import numpy as np
import pytest

import gradfit

X = np.linspace(0, 10, 200)
NOISE = np.random.default_rng(7).normal(0, 0.01, X.size)


def values(result):
    return {name: estimate.value for name, estimate in result.params.items()}


@pytest.mark.parametrize("name", formulas.DEVELOPMENT | formulas.LATER)
def test_everyday_formulas_in_any_units(name):
    for seed in (0, 1):
        formula, x, y, truth = formulas.draw((formulas.DEVELOPMENT | formulas.LATER)[name], seed)
        result = gradfit.fit(x, y, formula)
        assert result.converged and result.rss <= gradfit.fit(x, y, formula, start=truth).rss * (1 + 1e-6)


@pytest.mark.parametrize(
    ("model", "y", "truth"),
    [
        ("exponentials(2)", 2 * np.exp(-X / 0.5) + np.exp(-X / 4), [2, 0.5, 1, 4]),
        ("power_law", 2 * X**0.7, [2, 0.7]),
        ("logistic", 3 / (1 + np.exp(-2 * (X - 4))), [3, 2, 4]),
        ("dose_response", 1 + 4 / (1 + (X / 3) ** 2), [1, 5, 3, 2]),
        ("michaelis_menten", 3 * X / (2 + X), [3, 2]),
        ("sine", 2 * np.sin(2 * np.pi * 1.3 * X - 2.5), [2, 1.3, -2.5]),
        ("damped_sine", 2 * np.exp(-X / 3) * np.sin(2 * np.pi * 0.8 * X + 3), [2, 3, 0.8, 3]),
        ("a*exp(-(x - m)^2/s^2)/s", np.exp(-((X - 4) ** 2) / 4), [2, 4, 2]),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_named_models_give_their_natural_parameters(model, y, truth, seed):
    assert list(values(gradfit.fit(X, y + NOISE, model, seed=seed)).values()) == pytest.approx(
        truth, rel=0.03
    )


def test_a_bound_can_choose_a_higher_alias():
    alias = 3 + 2 * np.pi / X[1]
    result = gradfit.fit(X, np.sin(3 * X) + NOISE, "a*sin(w*x + p)", bounds={"w": (alias - 2, alias + 2)})
    assert values(result)["w"] == pytest.approx(alias, abs=0.01)


def test_two_steps_match_an_exhaustive_scan():
    x, y = X[::5], (1.0 * (X > 3.1) + 2.0 * (X > 7.3) + 30 * NOISE)[::5]
    splits = [(i, j) for j in range(2, x.size) for i in range(1, j)]
    best = min(sum(part.size * part.var() for part in np.split(y, split)) for split in splits)
    assert gradfit.fit(x, y, "a + b*(x > s) + c*(x > t)").rss == pytest.approx(best)


@pytest.mark.parametrize("degree", [0, 1, 2, 5, 9])
@pytest.mark.parametrize("noise", [0, 1])
def test_poly_chooses_its_degree(degree, noise):
    y = np.polynomial.Chebyshev.basis(degree, (0, 10))(X) + noise * NOISE
    assert gradfit.fit(X, y, "poly").model == f"poly({degree})"


def test_exponentials_choose_their_number():
    y = 2 * np.exp(-X / 0.3) + np.exp(-X / 3) + 0.5 + NOISE
    assert gradfit.fit(X, y, "exponentials + constant").model == "exponentials(2) + constant"


def test_auto_finds_a_decay_on_timestamps():
    result = gradfit.fit(1.7e9 + X, np.exp(-X / 2) + 3 + NOISE)
    assert values(result) == pytest.approx({"amplitude": 1, "tau": 2, "offset": 3}, rel=0.02)


def test_autos_ranking_can_be_pasted_back():
    y = np.exp(-X / 2) + NOISE
    result = gradfit.fit(X, y)
    assert result.ranking[0] == (result.model, 0) and len(result.ranking) > 5
    assert all(gradfit.fit(X, y, rival.model).model == rival.model for rival in result.ranking[:5])


@pytest.mark.parametrize("n", [1, 2, 3, 5, 8])
@pytest.mark.parametrize("model", ["auto", "poly", "peaks", "gaussians + constant"])
def test_very_few_or_identical_points(model, n):
    for x, y in ((X[:n], NOISE[:n]), (X[:n], np.zeros(n)), (np.ones(n), NOISE[:n])):
        try:
            assert gradfit.fit(x, y, model).rss <= y @ y * (1 + 1e-9)
        except gradfit.InputError as error:
            assert "same x" in str(error) or "fewer points" in str(error)


@pytest.mark.parametrize("seed", range(4))
def test_a_faint_step_among_many_points_is_put_in_the_best_gap(seed):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.uniform(0, 10, 20_000))
    y = 0.3 * (x > rng.uniform(2, 8)) + rng.normal(0, 0.5, x.size)
    left, sums = np.arange(1, x.size), np.cumsum(y)[:-1]
    every_gap = y @ y - sums**2 / left - (y.sum() - sums) ** 2 / (x.size - left)
    assert gradfit.fit(x, y, "a*(x > k) + c").rss == pytest.approx(every_gap.min(), rel=1e-9)


@pytest.mark.parametrize(
    ("formula", "high", "truth"),
    [
        ("a*(exp(-k1*x) - exp(-k2*x))", 20, {"a": 3, "k1": 0.2, "k2": 1.5}),
        ("D*ka/(ka - ke)*(exp(-ke*x) - exp(-ka*x))", 20, {"D": 3, "ka": 1.5, "ke": 0.2}),
        ("j*(exp(al*(x - E)/V) - exp(-(1 - al)*(x - E)/V))", 0.5, {"j": 2, "al": 0.4, "E": 0.3, "V": 0.04}),
        ("A*exp(kappa*cos(x - mu)) + b", 6.28, {"A": 1, "kappa": 2.5, "mu": -1.2, "b": 0.5}),
        ("a*sin(w*x + p)^2 + c", 10, {"a": 2, "w": 8.5, "p": 0.3, "c": 0.5}),
        ("1 - exp(-z*w*x)*sin(w*sqrt(1 - z^2)*x + p)/sqrt(1 - z^2)", 10, {"z": 0.3, "w": 3, "p": 1.27}),
    ],
)
def test_of_equal_curves_the_one_that_people_write_is_given(formula, high, truth):
    x = np.linspace(0, high, 90)
    clean = formulas.function_of(formula, truth)(x, *truth.values())
    for seed in range(6):
        y = clean + np.random.default_rng(seed).normal(0, 0.002 * np.ptp(clean), x.size)
        found = gradfit.fit(x, y, formula, seed=seed).params
        assert {name: found[name].value for name in truth} == pytest.approx(truth, rel=0.2), seed

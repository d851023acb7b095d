"""Model text: what it means, and what is said about mistakes in it."""

import random
from pathlib import Path

import numpy as np
import pytest

import gradfit
from gradfit.models.functions import compute
from gradfit.models.language import KEYWORDS, TERMS, parse_model
from gradfit.models.model import build_model
from gradfit.models.parser import parse_formula

X = np.linspace(0.1, 2, 9)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x^2", -(X**2)),
        ("2**-x", 2**-X),
        ("2^3^x", 2 ** (3**X)),
        ("1/2/x - 3 - 1", 0.5 / X - 4),
        ("y = 1e-1*x + .5", 0.1 * X + 0.5),
        ("f(x) = np.exp(x)*π", np.exp(X) * np.pi),
        ("x² − 2×x", X**2 - 2 * X),
        ("where(0.5 < x <= 1.5, x, 0)", np.where((X > 0.5) & (X <= 1.5), X, 0)),
        ("(x < 0.5 or x > 1.5) * 3", 3.0 * ((X < 0.5) | (X > 1.5))),
        ("max(x, 1, 2*x - 1.5)", np.maximum(np.maximum(X, 1), 2 * X - 1.5)),
        ("x % 0.7 + log10(x) + ln(x)", X % 0.7 + np.log10(X) + np.log(X)),
    ],
)
def test_reads_as_python_would(text, expected):
    np.testing.assert_allclose(compute(parse_formula(text), {"x": X}), expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("text", "parameters"),
    [
        ("line", "slope intercept"),
        ("poly(2)", "c0 c1 c2"),
        ("gaussian", "height center fwhm"),
        ("gaussian + voigt + constant", "height1 center1 fwhm1 height2 center2 fwhm2 fraction2 offset"),
        ("exponentials(2)", "amplitude1 tau1 amplitude2 tau2"),
        ("gaussian + a*exp(-k*x)", "height center fwhm a k"),
        ("lambda*exp(-x/τ) + gamma*gamma(x)", "lambda τ gamma"),
    ],
)
def test_names_the_parameters(text, parameters):
    assert build_model(parse_model(text)).parameters == tuple(parameters.split())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gausian", "Did you mean 'gaussian'"),
        ("voigts(2) + lien", "Did you mean 'line'"),
        ("gausians(2) + line", "Did you mean 'gaussians'"),
        ("gauss + line", "Did you mean 'gaussian'"),
        ("gaussian + polynomial", "Did you mean 'poly'"),
        ("gaussian + expo", "Did you mean 'exponential'"),
        ("Gompertz + constant", "Did you mean 'gompertz'"),
        ("line + steps", "Did you mean 'step'"),
        ("line + shirley", "shirley follows the area of named peaks"),
        ("voigt + 2*shirley", "whole term"),
        ("voigt + shirly", "Did you mean 'shirley'"),
        ("line - step", "whole term"),
        ("step*x + step", "both a term and a parameter"),
        ("a*exq(x)", "Did you mean 'exp'"),
        ("a*(x + 1", r"never closed(.|\n)*\n    \^$"),
        ("2x + a", "operator is missing"),
        ("a*x +", "is expected"),
        ("a*t + b", "does not use the variable x"),
        ("2*gaussian", "whole term"),
        ("poly(2.5)", "whole number"),
        ("gaussians(0)", "from 1 to 500"),
        ("poly(2) + c1*sin(x)", "called 'c1'"),
        ("exp(x, a)", "takes 1 argument"),
        ("2*x", "no parameter"),
        ("", "empty"),
        ('__import__("os").system("ls")', "Unknown function"),
        ("(" * 60 + "a*x" + ")" * 60, "nested more than 50"),
        ("a*x" + "%2" * 200, "nested too deeply"),
        ("a*x" + " + x" * 6000, "limit is 20,000"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(gradfit.InputError, match=message):
        gradfit.fit(X, X, text)


EVERYDAY = "offset background baseline base level bg slope intercept const y0 top bottom rate dose step0"


@pytest.mark.parametrize("word", EVERYDAY.split())
def test_an_everyday_name_is_a_constant(word):
    assert build_model(parse_model(f"a*x + {word}")).parameters == ("a", word)


@pytest.mark.parametrize("word", [word for word in TERMS if word not in KEYWORDS])
def test_a_later_term_is_a_parameter_in_a_product_or_a_call(word):
    for text in (f"{word}*x", f"x/{word}", f"exp(x + {word})", f"x^{word}", f"-{word}*x"):
        assert build_model(parse_model(text)).parameters == (word,)


def test_a_saved_fit_may_use_constant_both_ways(tmp_path):
    gradfit.fit(X, 2 * X + 1, "constant*x + constant").save(tmp_path / "fit.json")
    assert gradfit.load(tmp_path / "fit.json").predict(3) == pytest.approx(7)


def test_a_column_may_have_a_later_terms_name():
    assert gradfit.fit({"step": X, "other": -X}, 3 * X, "a*step").params["a"].value == pytest.approx(3)
    assert "step_height" in gradfit.fit({"step": X}, 1.0 * (X > 1), "step").params


def test_a_saved_fit_keeps_parameters_whose_names_became_terms():
    result = gradfit.load(Path(__file__).parents[1] / "fixtures" / "format1_later_terms.json")
    assert list(result.params) == ["fano", "arrhenius", "step", "gauss", "shirley", "gompertz"]
    np.testing.assert_allclose(result.predict([1.5, 7.0]), [5.41934695, 15.0783239], rtol=1e-8)


def test_random_text_gives_a_model_or_our_own_error():
    pieces = [
        "x",
        "a",
        "b",
        "2",
        "0",
        "1e9",
        ".5",
        "+",
        "-",
        "*",
        "/",
        "^",
        "**",
        "%",
        "(",
        "(",
        ")",
        ")",
        ",",
        "<",
        "==",
        "=",
        "exp(",
        "log(",
        "where(",
        "max(",
        "gaussian",
        "poly(",
        "line",
        "`",
        "²",
        "\x00",
        "pi",
    ]
    rng, fitted = random.Random(0), 0
    for _ in range(6000):
        try:
            gradfit.fit(X, X**2, "a*" * rng.randrange(2) + "".join(rng.choices(pieces, k=rng.randint(1, 7))))
            fitted += 1
        except gradfit.InputError:
            pass
    assert fitted > 30

"""The compiled engine against NumPy, SciPy and mpmath."""

from itertools import pairwise

import mpmath
import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

from gradfit.engine.evaluate import gram_matrix, tabulate
from gradfit.engine.program import compile_program
from gradfit.models.functions import FUNCTIONS, PUBLIC, compute
from gradfit.models.language import parse_model
from gradfit.models.model import build_model
from gradfit.models.shapes import SHAPES
from gradfit.problem.likelihoods import SQUARES

RNG = np.random.default_rng(0)
WIDE = np.concatenate([RNG.normal(0, 3, 700), RNG.choice([-1, 1], 700) * 10 ** RNG.uniform(-12, 2.5, 700)])
EDGES = np.array([0.0, 1.0, -1.0, 800.0, -800.0, 1e-310, np.inf, -np.inf, np.nan])


def program_of(text, loss=None, weighted=False):
    model = build_model(parse_model(text))
    pieces = [piece for component in model.components for piece in component.pieces]
    return compile_program(pieces, model.parameters, len(model.parameters), ["x"], loss, weighted)


def table(text, values, x):
    return tabulate(program_of(text), np.array(values, float), np.array([x], float))


@pytest.mark.parametrize("name", [name for name, function in PUBLIC.items() if function.arity == 1])
def test_functions_match_numpy_and_scipy(name):
    x = np.concatenate([WIDE, EDGES[:5] if name.startswith(("gamma", "erfcx")) else EDGES])
    if name.startswith("gamma"):
        x = x[(x > 0) | ((x != np.round(x)) & (x > -20))]
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[name].compute(x)
    # erfc's argument is squared, which loses digits far out in its tail.
    digits = 1e-12 if name.startswith(("erfc", "gamma")) else 3e-14
    floor = 5e-15 if name.startswith("bessel") else 1e-300  # At their zeros, SciPy has no more digits either.
    np.testing.assert_allclose(table(f"a*{name}(x)", [1], x)[-1], expected, rtol=digits, atol=floor)


def test_sines_of_huge_angles_keep_their_digits():
    x = RNG.uniform(1e9, 1e13, 500)
    np.testing.assert_allclose(
        table("a*sin(x) + b*cos(x)", [1, 1], x)[:2], [np.sin(x), np.cos(x)], atol=1e-15
    )


@pytest.mark.parametrize("exponent", [0, 1, 2, -3, 0.5, -1.5, 2.7, 41])
def test_powers_match_numpy_whether_written_or_fitted(exponent):
    x = np.concatenate([WIDE[:700], [0.0]])
    with np.errstate(all="ignore"):
        expected = x ** float(exponent)
    for text, values in ((f"a*x^({exponent})", [1]), ("a*x^n", [1, exponent])):
        np.testing.assert_allclose(table(text, values, x)[-1], expected, rtol=1e-13)


@pytest.mark.parametrize(
    "text",
    [
        f"{name}(a*x + b)"
        for name in [
            "exp",
            "expm1",
            "log",
            "log1p",
            "sqrt",
            "cbrt",
            "sin",
            "cos",
            "tan",
            "sinh",
            "cosh",
            "tanh",
            "erf",
            "erfc",
            "gamma",
        ]
    ]
    + ["a*x^b", "(a + x)^(b*x)", "a/(1 + b*x^2)", "b*gamma(-a*x - b)", "(a - b)*exp(-(x - a)^2/b^2)"]
    + [f"{name}(a*x + b)" for name in ("asin", "acos", "atan", "asinh", "atanh")],
)
def test_derivatives_match_mpmath(text):
    x, values = [0.11, 0.4, 0.93], (0.7, 0.2)
    function = eval("lambda a, b, x: " + text.replace("^", "**"), vars(mpmath))
    order = [1, 0] if text.startswith("b") else [0, 1]
    with mpmath.workdps(30):
        expected = [
            [float(mpmath.diff(function, (*values, t), n)) for t in x] for n in ((1, 0, 0), (0, 1, 0))
        ]
    found = table(text, np.array(values)[order], x)[:2]
    np.testing.assert_allclose(found[order], expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("text", "values", "x", "expected"),
    [
        ("a*x^n", [2, 0.5], 0, [0, 0, 0]),
        ("b + (x/b)^n", [2, 0.5], 0, [1, 0, 2]),
        ("a/(1 + exp(k*x))", [2, 1], 1000, [0, 0, 0]),
        ("where(x > m, sqrt(x - m), k*m)", [2, 3], 1, [3, 2, 6]),
        ("a*exp(-e/x)", [2, 3], 0, [0, 0, 0]),
        ("a*sqrt(1 - (x/49)^2) + floor(x/49)", [2], 49, [0, 1]),
    ],
)
def test_derivatives_at_the_edge_of_a_domain(text, values, x, expected):
    assert table(text, values, [x])[:, 0].tolist() == expected


@pytest.mark.parametrize("n", [1, 15, 256, 257, 70_000])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_the_gram_is_the_jacobians_product(n, count):
    x, y, weights = np.sort(RNG.uniform(0, 30, n)), RNG.normal(size=n), RNG.uniform(0.5, 2, n)
    peaks = [(1.5, 4.0, 0.6), (2.0, 5.0, 1.0), (0.7, 25.0, 2.0)][:count]
    columns, residual = [], y - 0.1 * x - 0.3
    for height, center, fwhm in peaks:
        u = (x - center) / fwhm
        bell = np.exp(-np.log(16) * u**2)
        columns += [bell, *(2 * np.log(16) * height / fwhm * bell * u**k for k in (1, 2))]
        residual -= height * bell
    rows = np.array([*columns, x, np.ones(n), residual]) * weights
    program = program_of(f"gaussians({count}) + line", SQUARES, True)
    gram = gram_matrix(program, np.append(peaks, [0.1, 0.3]), x[None], y, weights)
    np.testing.assert_allclose(gram, rows @ rows.T, rtol=1e-10, atol=1e-12 * n)


def test_the_number_of_threads_changes_no_bit(monkeypatch):
    x, y = RNG.uniform(0, 5, (2, 300_000))
    grams = []
    for threads in (1, 2, 5):
        monkeypatch.setenv("NUMBA_NUM_THREADS", str(threads))
        grams.append(gram_matrix(program_of("a*sin(k*x)", SQUARES), np.array([1.0, 2.0]), x[None], y, y))
    assert (grams[0] == grams[1]).all() and (grams[0] == grams[2]).all()


EXTRAS = {
    "gaussian": [()],
    "lorentzian": [()],
    "pseudo_voigt": [0.3],
    "voigt": [0, 0.4, 0.999],
    "pearson7": [1.3, 50],
    "skew_normal": [-6, 0, 0.7, 30],
    "emg": [0.001, 0.8, 300],
    "split_pseudo_voigt": [(0.4, 0.1, 0.8), (-0.7, 1, 0)],
    "split_pearson7": [(0.4, 1.2, 9)],
    "super_gaussian": [1, 1.4],
}


def peak(kind, extra):
    values = [2.0, 1.0, 0.5, *np.atleast_1d(extra)]
    program, named = program_of(kind), dict(zip(SHAPES[kind].parameters, values, strict=True))
    derived = {name: compute(node, named) for name, node in SHAPES[kind].graphs[1].items()}
    return lambda x: tabulate(program, np.array(values), np.array(x, float).reshape(1, -1))[
        -1
    ].squeeze(), derived


@pytest.mark.parametrize(("kind", "extra"), [(kind, extra) for kind in EXTRAS for extra in EXTRAS[kind]])
def test_every_shape_has_the_apex_width_and_area_that_it_reports(kind, extra):
    f, derived = peak(kind, extra)
    assert f(1) == pytest.approx(2, rel=1e-12) and f(1 - 1e-6) < f(1) > f(1 + 1e-6)
    left, right = (optimize.brentq(lambda x: f(x) - 1, *ends) for ends in ((0, 1), (1, 2)))
    assert right - left == pytest.approx(0.5, rel=1e-6)
    ends = (-np.inf, 0, 0.98, 1, 1.02, 3, np.inf)
    area = sum(integrate.quad(f, *pair)[0] for pair in pairwise(ends))
    assert derived["area"] == pytest.approx(area, rel=1e-7)


@pytest.mark.parametrize("fraction", [0.01, 0.5, 0.99])
def test_the_voigt_is_scipys(fraction):
    f, derived = peak("voigt", fraction)
    x = np.linspace(-30, 30, 4001)
    expected = special.voigt_profile(
        x - 1, derived["fwhm_gaussian"] / np.sqrt(np.log(256)), derived["fwhm_lorentzian"] / 2
    )
    np.testing.assert_allclose(f(x), derived["area"] * expected, rtol=1e-10)


def test_the_emg_is_scipys():
    f, derived = peak("emg", 2.0)
    density = stats.exponnorm(2.0, scale=derived["sigma"]).pdf
    apex = optimize.minimize_scalar(lambda t: -density(t), (0, 0.2), tol=1e-12).x
    x = np.linspace(0, 5, 200)
    np.testing.assert_allclose(f(x), derived["area"] * density(x - 1 + apex), atol=1e-6)


@pytest.mark.parametrize("asymmetry", [0, 0.15, -0.3, 0.5])
def test_the_doniach_line_is_the_published_one(asymmetry):
    f, derived = peak("doniach", asymmetry)
    x, alpha = np.linspace(-3, 5, 200), abs(asymmetry)
    energy = (derived["position"] - x) / (derived["fwhm_lorentzian"] / 2) * (-1 if asymmetry < 0 else 1)
    published = np.cos(np.pi * alpha / 2 + (1 - alpha) * np.arctan(energy)) / (1 + energy**2) ** (
        (1 - alpha) / 2
    )
    np.testing.assert_allclose(f(x) / f(x)[100], published / published[100], rtol=1e-9)
    assert f(1) == pytest.approx(2) and f(1 - 1e-6) < f(1) > f(1 + 1e-6)
    left, right = (optimize.brentq(lambda x: f(x) - 1, *ends) for ends in ((0, 1), (1, 2)))
    assert right - left == pytest.approx(0.5, rel=1e-6)
    assert derived["area"] == pytest.approx(integrate.quad(f, -4, 6, points=[1])[0], rel=1e-6)


@pytest.mark.parametrize("asymmetry", [0.05, -0.4, 1])
def test_the_fano_line_is_the_published_one_less_its_continuum(asymmetry):
    f, derived = peak("fano", asymmetry)
    x, q = np.linspace(-3, 5, 200), derived["q"]
    detuning = (x - derived["position"]) / (derived["linewidth"] / 2)
    np.testing.assert_allclose(f(x), 2 / q**2 * ((q + detuning) ** 2 / (1 + detuning**2) - 1), atol=1e-12)
    left, right = (optimize.brentq(lambda x: f(x) - 1, *ends) for ends in ((0, 1), (1, 2)))
    assert right - left == pytest.approx(0.5) and f(1 - 1e-6) < f(1) > f(1 + 1e-6)
    assert derived["area"] == pytest.approx(
        integrate.quad(lambda u: f(1 + u) + f(1 - u), 0, np.inf)[0], abs=1e-7
    )


@pytest.mark.parametrize("kind", ["gaussian", "lorentzian"])
def test_a_derivative_line_is_the_slope_of_a_peak_with_its_area(kind):
    (slope, derived), (line, of_line) = peak(f"{kind}_derivative", ()), peak(kind, ())
    x, scale = np.linspace(-1, 3, 101), derived["area"] / of_line["area"]
    np.testing.assert_allclose(slope(x), scale * (line(x + 1e-6) - line(x - 1e-6)) / 2e-6, atol=1e-7)
    top = 1 - derived["peak_to_peak"] / 2
    assert slope(top) == pytest.approx(2) and slope(top - 1e-5) < slope(top) > slope(top + 1e-5)


@pytest.mark.parametrize("kind", SHAPES)
def test_the_shapes_derivatives_match_differences(kind):
    values = np.array([2.0, 1.0, 0.5, *(extra.starts[0] + 0.1 for extra in SHAPES[kind].extras)])
    x = np.linspace(0, 3, 32)  # Not the apex, where a split shape's curvature jumps and spoils a difference.
    steps = 1e-6 * np.eye(values.size)
    expected = [
        (table(kind, values + step, x)[-1] - table(kind, values - step, x)[-1]) / 2e-6 for step in steps
    ]
    np.testing.assert_allclose(table(kind, values, x)[:-1], expected, atol=1e-7)

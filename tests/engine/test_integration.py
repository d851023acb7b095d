"""The integrator's values and derivatives, against closed forms and SciPy's integrators."""

import numpy as np
import pytest
from ode_systems import SYSTEMS
from scipy import special

from gradfit.data.points import RESPONSE
from gradfit.models.functions import PUBLIC, compute
from gradfit.models.parser import parse_formula
from gradfit.models.system import system_model
from gradfit.problem.curve import Curve, layout_of
from gradfit.problem.evaluators.ode import MOST_STEPS, TOLERANCE, Integration

X = np.random.default_rng(0).permutation(np.repeat(np.linspace(0, 10, 38), 2))


def integrated(text, values, x=X, variables=("x",), responses=()):
    """The derivatives in the order of `values`, then the model; and the steps taken."""
    curve = Curve(layout_of(system_model(text, variables, responses), (), (), frozenset()), np.empty(0))
    job, theta = Integration(curve, np.atleast_2d(x)), np.array([values[name] for name in curve.free], float)
    table, steps = job.run(theta, TOLERANCE, job.budget)
    return table[[*map(curve.free.index, values), -1]], steps


def differenced(function, values):
    def slope(name, h=1e-6):
        up, down = (function(**values | {name: values[name] * (1 + by)}) for by in (h, -h))
        return (up - down) / (2 * h * values[name])

    return np.array([*map(slope, values), function(**values)])


def after(time):
    return np.maximum(X - time, 0)


def infused(k, begin, length):
    return (np.exp(-k * after(begin + length)) - np.exp(-k * after(begin))) / k


def with_friction(w, f, y0):
    """Each half swing is about a centre f/w² to one side, until the spring is too weak to begin another."""
    dead, half = f / w**2, w * X // np.pi
    half = np.minimum(half, last := np.ceil((y0 - dead) / (2 * dead)))
    phase = np.where(half < last, w * X, np.pi * last)
    return (-1) ** half * dead + (y0 - (2 * half + 1) * dead) * np.cos(phase)


CLOSED_FORMS = {
    "dry friction": (
        "y'' = -w^2*y - f*sign(y'); y(0) = y0; y'(0) = 0",
        {"w": 3, "f": 4, "y0": 5.1},
        with_friction,
    ),
    "dry friction, by comparisons": (
        "y'' = -w^2*y - where(y' > 0, f, where(y' < 0, -f, 0)); y(0) = y0; y'(0) = 0",
        {"w": 3, "f": 4, "y0": 5.1},
        with_friction,
    ),
    "held at zero until the inflow exceeds the outflow": (
        "y' = a*x - k*(y > 0); y(0) = 0",
        {"a": 0.7, "k": 2.1},
        lambda a, k: a / 2 * after(k / a) ** 2,
    ),
    "thermostat that is switched off": (
        "y' = 5*(y < level)*(x < stop) - k*y; y(0) = 0",
        {"level": 3, "stop": 6.1, "k": 0.4},
        lambda level, stop, k: np.minimum(5 / k * (1 - np.exp(-k * X)), level) * np.exp(-k * after(stop)),
    ),
    "logistic": (
        "y' = r*y*(1 - y/K); y(0) = y0",
        {"r": 3, "K": 1e9, "y0": 1},
        lambda r, K, y0: K / (1 + (K / y0 - 1) * np.exp(-r * X)),
    ),
    "second derivative": (
        "y'' = -w^2*y; y(0) = 0; y'(0) = v",
        {"w": 7, "v": 1e-12},
        lambda w, v: v / w * np.sin(w * X),
    ),
    "earlier start": (
        "y' = -k*y*t; y(-2) = sqrt(a)",
        {"k": 0.1, "a": 4},
        lambda k, a: a**0.5 * np.exp(k * (4 - X**2) / 2),
    ),
    "infusion placed by parameters": (
        "y' = ((x > begin) & (x < begin + length)) - k*y; y(0) = 0",
        {"k": 0.7, "begin": 3.1, "length": 0.01},
        infused,
    ),
    "infusion by distance": (
        "y' = (abs(x - c) < 0.01) - k*y; y(0) = 0",
        {"k": 0.7, "c": 3.1},
        lambda k, c: infused(k, c - 0.01, 0.02),
    ),
    "repeated doses": (
        "y' = where(mod(x, every) < 0.1, 1, 0) - k*y; y(0) = 0",
        {"k": 0.7, "every": 1.37},
        lambda k, every: sum(infused(k, j * every, 0.1) for j in range(8)),
    ),
    "square wave": (
        "y' = sin(w*x) > 0; y(0) = 0",
        {"w": 41},
        lambda w: (np.pi * (w * X // (2 * np.pi)) + np.minimum(w * X % (2 * np.pi), np.pi)) / w,
    ),
    "switched by the state": (
        "y' = where(y > level, -1, -k*y); y(0) = y0",
        {"level": 2, "k": 0.9, "y0": 5.3},
        lambda level, k, y0: np.where(y0 - level > X, y0 - X, level * np.exp(-k * after(y0 - level))),
    ),
    "smooth pulse": (
        "y' = exp(-((x - c)/w)^2); y(0) = 0",
        {"c": 7, "w": 0.05},
        lambda c, w: np.pi**0.5 * w * special.ndtr(2**0.5 * (X - c) / w),
    ),
    "tank that drains": (
        "y' = -k*sqrt(y); y(0) = 4",
        {"k": 0.7},
        lambda k: np.maximum(2 - k * X / 2, 0) ** 2,
    ),
    "long chain from zero": (
        "a0 = 1; "
        + "; ".join(f"a{j + 1}' = k*(a{j} - a{j + 1}); a{j + 1}(0) = 0" for j in range(12))
        + "; y = a12",
        {"k": 3},
        lambda k: special.gammainc(12, k * X),
    ),
    "stiff follower": (
        "y' = 1e7*(sin(w*x) - y) + w*cos(w*x); y(0) = 0",
        {"w": 2},
        lambda w: np.sin(w * X),
    ),
    "stiff from zero, with a jump": (
        "a' = (x < stop) - 1e9*a; y' = 1e9*a - k*y; a(0) = 0; y(0) = 0",
        {"k": 0.7, "stop": 4.1},
        lambda k, stop: infused(k, 0, stop),
    ),
}


@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_values_and_derivatives_match_closed_forms(name):
    text, values, function = CLOSED_FORMS[name]
    (found, steps), truth = integrated(text, values), differenced(function, values)
    errors = np.abs(found - truth).max(axis=1) / np.abs(truth).max(axis=1)
    assert errors[-1] < 3e-7 and (errors[:-1] < 1e-5).all()
    assert 0 < steps < 20_000


@pytest.mark.parametrize("name", ["van_der_pol", "repeated_doses", "enzyme", "robertson"])
def test_each_response_matches_scipy(name):
    system = SYSTEMS[name]
    truth, count = system.solve(tolerance=1e-9), len(system.outputs)
    x = np.array([np.tile(system.times, count), np.repeat(range(count), system.times.size)])[
        : 1 + (count > 1)
    ]
    found, steps = integrated(system.text, system.values, x, ("x", RESPONSE)[: len(x)], tuple(system.outputs))
    assert (np.abs(found[-1].reshape(truth.shape) - truth).max(axis=1) < 3e-7 * truth.max(axis=1)).all()
    assert steps < 3000


def test_every_function_is_compiled_with_its_derivative():
    calls = (f"{name}({', '.join(['u', 'a', '0.2'][: f.arity])})" for name, f in PUBLIC.items())
    formula = " + ".join(calls).replace("arccosh(u)", "arccosh(1 + u)") + " + u^a"
    found = integrated(f"u' = a/20; u(0) = 0.1; y = {formula}", {"a": 0.77})[0]
    node = parse_formula(formula)
    truth = differenced(lambda a: compute(node, {"a": a, "u": 0.1 + a * X / 20}), {"a": 0.77})
    np.testing.assert_allclose(found, truth, rtol=1e-6, atol=1e-7)


def test_rows_with_other_constants_are_other_experiments():
    dose, rate = np.random.default_rng(1).choice([1.0, 2.0, 5.0], (2, X.size))
    found = integrated("y' = -k*u*y; y(0) = d", {"k": 0.1}, [X, dose, rate], ("t", "d", "u"))[0]
    np.testing.assert_allclose(found[-1], dose * np.exp(-0.1 * rate * X), rtol=1e-7)


@pytest.mark.parametrize(
    "text",
    [
        "y' = k*y^2; y(0) = 0.25",
        "y' = 300*k*y; y(0) = 1",
        "y'' = -exp(8*k*x)*y; y(0) = 1; y'(0) = 0",
        "y' = k*log(4 - x); y(0) = 0",
    ],
)
def test_a_solution_that_blows_up_is_nan_from_there_on_and_is_given_up_early(text):
    found, steps = integrated(text, {"k": 1})
    assert np.isfinite(found[:, X < 1]).all() and np.isnan(found[:, X > 4.1]).all()
    assert 0 < -steps < MOST_STEPS / 2

"""Everyday formulas with seeded parameters, for measuring the search for starts.

Each entry is a formula, the range of x, and for each parameter its range and its units as powers of x's and
y's. A parameter written with no units must be a pure number.
"""

import re
from typing import NamedTuple

import numpy as np
from scipy import special

# The search was developed on these.
DEVELOPMENT = {
    "decay": ("a*exp(-x/tau) + c", "0 10", "a 1 5 y; tau 0.3 5 x; c -1 1 y"),
    "rise": ("a*(1 - exp(-k*x))", "0 10", "a 1 5 y; k 0.2 3 /x"),
    "two decays": (
        "a*exp(-x/t1) + b*exp(-x/t2) + c",
        "0 20",
        "a 1 3 y; t1 0.3 0.8 x; b 1 3 y; t2 3 7 x; c 0 1 y",
    ),
    "stretched decay": ("a*exp(-(x/tau)**beta)", "0 10", "a 1 5 y; tau 1 4 x; beta 0.4 2"),
    "arrhenius": ("A*exp(-E/(8.314*x))", "280 400", "A 1e5 1e7 y; E 2e4 6e4 x"),
    "planck": ("A/(x**5*(exp(b/x) - 1))", "0.2 4", "A 1 5 yxxxxx; b 2 6 x"),
    "michaelis": ("v*x/(K + x)", "0.05 10", "v 1 5 y; K 0.3 4 x"),
    "substrate inhibition": ("v*x/(K + x + x**2/Ki)", "0.05 20", "v 1 5 y; K 0.5 2 x; Ki 3 12 x"),
    "hill": ("lo + (hi - lo)/(1 + (K/x)**n)", "log 0.01 100", "lo 0 1 y; hi 3 6 y; K 0.1 10 x; n 0.6 3"),
    "logistic": (
        "L/(1 + exp(-k*(x - x0))) + b",
        "1990 2030",
        "L 1 5 y; k 0.2 1.5 /x; x0 2000 2020 x; b -1 1 y",
    ),
    "verhulst": ("K*P*exp(r*x)/(K + P*(exp(r*x) - 1))", "0 10", "K 5 10 y; P 0.05 0.5 y; r 0.7 2 /x"),
    "gompertz": ("a*exp(-b*exp(-c*x))", "0 10", "a 1 5 y; b 3 20; c 0.5 1.5 /x"),
    "bateman": ("D*ka/(ka - ke)*(exp(-ke*x) - exp(-ka*x))", "0 24", "D 1 5 y; ka 0.8 3 /x; ke 0.08 0.3 /x"),
    "gaussian on slope": (
        "a*exp(-(x - m)**2/(2*s**2)) + b*x + c",
        "100 200",
        "a 1 3 y; m 115 185 x; s 1 8 x; b -0.02 0.02 y/x; c 0 2 y",
    ),
    "lorentzian": ("A*g/((x - x0)**2 + g**2) + c", "0 10", "A 1 3 yx; x0 2 8 x; g 0.1 1 x; c 0 1 y"),
    "fano": (
        "A*(q + (x - e)/g)**2/(1 + ((x - e)/g)**2) + c",
        "0 10",
        "A 1 3 y; q 0.5 3; e 3 7 x; g 0.2 1 x; c 0 1 y",
    ),
    "driven oscillator": (
        "F/sqrt((w0**2 - x**2)**2 + (g*x)**2)",
        "0.1 10",
        "F 1 5 yxx; w0 3 7 x; g 0.2 1.5 x",
    ),
    "sine": ("a*sin(w*x + p) + c", "0 10", "a 1 3 y; w 1 15 /x; p -3 3; c -2 2 y"),
    "damped cosine": (
        "a*exp(-x/tau)*cos(2*pi*f*x + p) + c",
        "0 10",
        "a 1 3 y; tau 1.5 8 x; f 0.3 2 /x; p -3 3; c -1 1 y",
    ),
    "beats": (
        "a*sin(2*pi*x/T1 + p1) + b*sin(2*pi*x/T2 + p2)",
        "0 20",
        "a 1 2 y; T1 1 1.5 x; p1 -3 3; b 0.5 2 y; T2 1.8 4 x; p2 -3 3",
    ),
    "rabi": ("a*sin(w*x/2)**2*exp(-x/T) + c", "0 10", "a 1 2 y; w 2 10 /x; T 4 20 x; c 0 1 y"),
    "single slit": (
        "I*(sin(k*(x - x0))/(k*(x - x0)))**2 + c",
        "-5 5",
        "I 1 5 y; k 1.5 4 /x; x0 -1 1 x; c 0 0.3 y",
    ),
    "power law": ("a*x**b + c", "0.1 10", "a 1 3 y^b; b 0.3 2.5; c 0 2 y"),
    "critical": ("a*(Tc - x)**beta", "0 9.5", "a 1 3 y^beta; Tc 9.6 11 x; beta 0.2 0.6"),
    "diode": ("I0*(exp(x/V) - 1)", "0 0.7", "I0 1e-6 1e-4 y; V 0.04 0.1 x"),
    "lennard-jones": ("4*eps*((s/x)**12 - (s/x)**6)", "0.98 3", "eps 1 3 y; s 0.95 1.05 x"),
    "morse": ("D*(1 - exp(-a*(x - r)))**2 + c", "0.7 5", "D 1 5 y; a 1 2 /x; r 1.1 1.6 x; c -5 0 y"),
    "edge": ("a*erf((x - x0)/w) + c", "0 10", "a 1 3 y; x0 2 8 x; w 0.1 2 x; c -1 1 y"),
    "log-normal": ("A/x*exp(-log(x/m)**2/(2*s**2))", "0.05 20", "A 1 5 yx; m 1 6 x; s 0.2 0.8"),
    "weibull": ("A*(x/l)**(k - 1)*exp(-(x/l)**k)", "0.05 10", "A 1 5 y; l 2 5 x; k 1.5 5"),
    "broken line": ("a + b*x + c*abs(x - x0)", "0 10", "a 0 2 y; b -1 1 y/x; c 0.5 2 y/x; x0 2 8 x"),
    "delayed rise": (
        "where(x > t0, A*(1 - exp(-(x - t0)/tau)), 0) + c",
        "0 10",
        "t0 1 5 x; A 1 3 y; tau 0.5 2 x; c 0 1 y",
    ),
    "low pass": ("G/sqrt(1 + (x/fc)**(2*n))", "log 0.01 100", "G 1 5 y; fc 0.1 10 x; n 1 3"),
    "fcs": (
        "G/((1 + x/tD)*sqrt(1 + x/(25*tD))) + c",
        "log 0.001 1000",
        "G 0.5 2 y; tD 0.1 10 x; c 0.9 1.1 y",
    ),
    "tight binding": (
        "F*((P + x + K) - sqrt((P + x + K)**2 - 4*P*x))/(2*P)",
        "0 10",
        "F 1 3 y; P 1 4 x; K 0.1 1 x",
    ),
    "antoine": ("10**(A - B/(C + x))", "10 100", "A 7 8.5 log; B 1200 1800 x; C 200 240 x"),
    "steinhart": ("1/(a + b*log(x))", "log 100 100000", "a 1e-3 1.5e-3 none; b 2e-4 3e-4 none"),
    "chirp": ("a*sin(w*x + k*x**2 + p)", "0 10", "a 1 2 y; w 2 5 /x; k 0.02 0.15 /x/x; p -3 3"),
}
# These were written after the search was frozen.
LATER: dict[str, tuple[str, str, str]] = {}

_NUMPY = {
    name: getattr(np, name)
    for name in [
        "exp",
        "log",
        "sqrt",
        "sin",
        "cos",
        "tan",
        "tanh",
        "cosh",
        "sinh",
        "arctan",
        "abs",
        "where",
        "pi",
        "log10",
        "maximum",
    ]
}


class Draw(NamedTuple):
    formula: str
    x: np.ndarray
    y: np.ndarray
    truth: dict


def _in_units(value, units, x_unit, y_unit, values):
    if units == "log":
        return value + np.log10(y_unit)
    units, _, power = units.partition("^")
    for divides, letter in re.findall(r"(/?)([xy])", units):
        value *= (x_unit if letter == "x" else y_unit) ** (-1 if divides else 1)
    return value / x_unit ** values[power] if power else value


def draw(entry, seed):
    """Random parameters, even or uneven x, noise of 1 % of y's range, and units from 1e-9 to 1e9."""
    formula, span, parameters = entry
    rng = np.random.default_rng(seed)
    *logarithmic, low, high = span.split()
    n = int(rng.integers(60, 400))
    places = np.linspace(0, 1, n) if seed % 2 else np.sort(rng.random(n))
    low, high = float(low), float(high)
    x = low * (high / low) ** places if logarithmic else low + (high - low) * places
    specs = [(*part.split(), "")[:4] for part in parameters.split(";")]
    values = {name: rng.uniform(float(least), float(most)) for name, least, most, _ in specs}
    x_unit, y_unit = (1.0, 1.0) if "none" in parameters else 10 ** rng.uniform(-9, 9, 2)
    truth = {name: _in_units(values[name], units, x_unit, y_unit, values) for name, _, _, units in specs}
    with np.errstate(all="ignore"):
        # The formulas are this file's own, and Python's reading of them is independent of gradfit's.
        y = eval(formula, _NUMPY | {"erf": special.erf, "erfc": special.erfc, "x": x * x_unit} | truth)
    return Draw(formula, x * x_unit, y + rng.normal(0, 0.01 * np.ptp(y), n), truth)

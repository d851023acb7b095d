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
LATER = {
    "fermi edge": (
        "(a + b*x)/(exp((x - mu)/kT) + 1) + c",
        "0 10",
        "a 2 4 y; b -0.1 0.1 y/x; mu 3 7 x; kT 0.1 0.6 x; c 0 1 y",
    ),
    "einstein heat": ("C*(th/x)**2*exp(th/x)/(exp(th/x) - 1)**2", "10 400", "C 1 5 y; th 80 400 x"),
    "schottky anomaly": (
        "R*(D/x)**2*exp(-D/x)/(1 + exp(-D/x))**2 + g*x",
        "0.2 10",
        "R 2 5 y; D 2 8 x; g 0.01 0.1 y/x",
    ),
    "langevin": ("M*(1/tanh(x/h) - h/x) + chi*x", "0.1 20", "M 1 5 y; h 0.5 3 x; chi 0 0.03 y/x"),
    "curie-weiss": ("C/(x - theta) + chi", "50 300", "C 50 200 yx; theta -60 40 x; chi 0 1 y"),
    "varshni": ("E - a*x**2/(x + b)", "5 600", "E 1 3 y; a 3e-4 6e-4 y/x; b 100 400 x"),
    "beam waist": ("w*sqrt(1 + ((x - z0)/zR)**2)", "100 200", "w 1 3 y; z0 130 170 x; zR 4 20 x"),
    "fabry-perot": ("T/(1 + F*sin(pi*(x - x0)/fsr)**2)", "0 10", "T 1 3 y; F 3 30; x0 0 2 x; fsr 1.5 4 x"),
    "sech pulse": ("A/cosh((x - t0)/w)**2 + c", "-10 10", "A 1 5 y; t0 -6 6 x; w 0.4 2 x; c 0 1 y"),
    "sellmeier": ("n*sqrt(1 + B*x**2/(x**2 - C))", "0.3 2", "n 1 2 y; B 0.8 1.5; C 0.03 0.07 xx"),
    "ramsey": (
        "a*exp(-(x/T)**2)*cos(d*x + p) + c",
        "0 10",
        "a 0.3 0.5 y; T 3 8 x; d 2 10 /x; p -3 3; c 0.4 0.6 y",
    ),
    "double slit": (
        "I*cos(k*(x - x0))**2*exp(-((x - x0)/w)**2) + c",
        "-5 5",
        "I 1 5 y; k 2 5 /x; x0 -1 1 x; w 1.5 3 x; c 0 0.3 y",
    ),
    "spin resonance": ("-A*(x - B)/(w**2 + (x - B)**2)**2", "330 350", "A 1 5 yxxx; B 335 345 x; w 0.4 2 x"),
    "woods-saxon tail": (
        "V/(1 + exp((x - R)/a)) + Z/x",
        "1 12",
        "V -5 -3 y; R 4 7 x; a 0.3 0.9 x; Z 0.5 2 yx",
    ),
    "butler-volmer": (
        "j*(exp(al*(x - E)/V) - exp(-(1 - al)*(x - E)/V))",
        "0.1 0.5",
        "j 1 3 y; al 0.35 0.65; E 0.27 0.33 x; V 0.025 0.05 x",
    ),
    "bet isotherm": ("v*c*x/((p - x)*(1 + (c - 1)*x/p))", "0.01 0.8", "v 1 3 y; c 10 100; p 0.95 1.1 x"),
    "toth isotherm": ("q*b*x/(1 + (b*x)**t)**(1/t)", "log 0.01 100", "q 1 5 y; b 0.5 5 /x; t 0.4 0.9"),
    "van deemter": ("A + B/x + C*x", "0.2 10", "A 1 2 y; B 0.5 3 yx; C 0.1 0.5 y/x"),
    "tailing peak": (
        "A*exp(s**2/(2*t**2) - (x - m)/t)*erfc((s/t - (x - m)/s)/sqrt(2))",
        "0 10",
        "A 1 5 y; s 0.2 0.5 x; t 0.5 1.5 x; m 2 5 x",
    ),
    "vogel-fulcher": ("A*exp(B/(x - T0))", "280 400", "A 0.01 0.1 y; B 400 800 x; T0 130 190 x"),
    "two pKa": ("V/(1 + 10**(p1 - x) + 10**(x - p2)) + c", "2 12", "V 1 5 none; p1 4 6; p2 7.5 10; c 0 0.5"),
    "thermal unfolding": (
        "(n + (u + m*x)*exp(H*(1/Tm - 1/x)))/(1 + exp(H*(1/Tm - 1/x)))",
        "290 370",
        "n 1 2 y; u 4 6 y; m -0.003 0.003 y/x; H 2e4 6e4 x; Tm 315 345 x",
    ),
    "richards": ("K/(1 + v*exp(-r*(x - t)))**(1/v)", "0 30", "K 1 5 y; v 0.3 3; r 0.4 1 /x; t 8 18 x"),
    "bertalanffy weight": ("W*(1 - exp(-K*(x - t0)))**3", "0.5 15", "W 1 5 y; K 0.2 0.6 /x; t0 -1 0.3 x"),
    "ricker": ("a*x*exp(-b*x)", "0 10", "a 1 5 y/x; b 0.3 1.5 /x"),
    "light response": (
        "P*(1 - exp(-a*x/P))*exp(-b*x/P) - R",
        "0 2000",
        "P 5 10 y; a 0.02 0.08 y/x; b 0.001 0.004 y/x; R 0.2 1 y",
    ),
    "briere": ("a*x*(x - T0)*sqrt(Tm - x)", "12 35", "a 1e-4 3e-4 none; T0 5 11; Tm 35.2 38"),
    "bolus": (
        "A*(maximum(x - t0, 0)/b)**al*exp(-(x - t0)/b) + c",
        "0 60",
        "A 1 5 y; t0 5 20 x; b 2 5 x; al 1.5 3.5; c 0 0.5 y",
    ),
    "tuning curve": ("A*exp(kappa*cos(x - mu)) + b", "0 6.28", "A 0.5 2 none; kappa 1 5; mu 0 6.28; b 0 2"),
    "carreau": (
        "ei + (e0 - ei)*(1 + (l*x)**2)**((n - 1)/2)",
        "log 0.01 10000",
        "ei 0.05 0.3 y; e0 2 5 y; l 0.1 5 /x; n 0.2 0.6",
    ),
    "step response": (
        "K*(1 - exp(-z*w*x)*sin(w*sqrt(1 - z**2)*x + p)/sqrt(1 - z**2))",
        "0 10",
        "K 1 5 y; z 0.1 0.5; w 1.5 6 /x; p 1 1.5",
    ),
    "magic tyre": ("D*sin(C*arctan(B*x))", "-0.5 0.5", "D 1 5 y; C 1.3 1.9; B 8 20 /x"),
    "creep": (
        "e + a*(1 - exp(-x/t)) + b*(exp(x/u) - 1)",
        "0 10",
        "e 0 1 y; a 1 3 y; t 0.3 1 x; b 0.02 0.1 y; u 2 3 x",
    ),
    "van genuchten": (
        "r + (s - r)/(1 + (a*x)**n)**(1 - 1/n)",
        "log 1 10000",
        "r 0.03 0.1 y; s 0.35 0.5 y; a 0.005 0.1 /x; n 1.4 3",
    ),
    "catenary": ("s*cosh((x - x0)/a) + h", "0 100", "s 1 3 y; x0 30 70 x; a 15 40 x; h 5 10 y"),
    "breakthrough": ("C/2*erfc((T - x)/sqrt(D*x))", "0.1 10", "C 1 5 y; T 2 6 x; D 0.1 1 x"),
}

# Less usual ways of writing a formula, with extreme values. They show which rules of the search are needed.
UNUSUAL = {
    "compound growth": ("a*r**x + c", "0 1e6", "a 1 5 none; r 0.99999 0.999998; c 0 1"),
    "two ratios": ("a*r**x + b*q**x", "0 2000", "a 1 3 none; r 0.97 0.99; b 1 3; q 0.998 0.9995"),
    "detuning": (
        "a/(1 + (Q*(x/f - 1))**2) + c",
        "999.99 1000.01",
        "a 1 3 y; Q 5e5 2e6; f 999.993 1000.007 x; c 0 1 y",
    ),
    "resonator": ("a/sqrt(1 + Q**2*(x/f - f/x)**2)", "990 1010", "a 1 3 y; Q 300 2000; f 993 1007 x"),
    "log-quadratic": ("exp(a + b*x + c*x**2)", "0 10", "a -160 -140 none; b 1 2; c -0.3 -0.1"),
    "two logs of amplitudes": (
        "10**(a - x/s) + 10**(b - x/t)",
        "0 10",
        "a 0 1 log; s 1 2 x; b -1 0 log; t 8 20 x",
    ),
    "delayed wave": ("a*sin(w*(x - d)) + c", "100 110", "a 1 3 y; w 2 12 /x; d 0 1 x; c 0 1 y"),
    "fast chirp": ("a*cos(w*x + k*x**2 + p)", "0 10", "a 1 3 y; w 4 8 /x; k 0.05 0.3 /xx; p -3 3"),
    "squared wave": ("a*sin(w*x + p)**2 + c", "0 10", "a 1 3 y; w 3 9 /x; p -1 1; c 0 1 y"),
    "rectified wave": ("a*abs(sin(w*x + p))", "0 10", "a 1 3 y; w 2 7 /x; p -1 1"),
    "refraction": ("a*arcsin((x - m)/s) + c", "0 10", "a 1 3 y; m 4.9 5.1 x; s 5.2 7 x; c 0 1 y"),
    "crossover": ("a/(1 + (k*x)**n)**m", "log 0.01 100", "a 1 5 y; k 0.3 3 /x; n 1 4; m 0.3 2"),
    "quadrature": (
        "sqrt(a**2 + (b*x)**2 + (c/x)**2)",
        "log 0.01 100",
        "a 1 3 y; b 0.1 0.3 y/x; c 0.1 0.3 yx",
    ),
    "no free height": ("g**2/((x - m)**2 + g**2)/sqrt(h)", "0 10", "g 0.2 1 x; m 3 7 x; h 1 3 /y/y"),
    "height in a root": ("(k*x)**n*exp(-x/t)", "0 10", "k 1e19 1e20 none; n 1 2; t 1 3"),
    "height in a ratio": ("x/(a + b*x**n)", "0.1 10", "a 1e-9 3e-9 none; b 1e-10 1e-9; n 1 2.5"),
    "height in a sum of roots": ("(sqrt(a) + sqrt(b*x))**2", "0.1 10", "a 1 3 y; b 1 3 y/x"),
    "height under a log": ("log(1 + a*x)/b", "0.1 10", "a 1 30 /x; b 1 3 /y"),
    "dome": ("sqrt(r**2 - abs(k*(x - m))**2.4) + c", "0 10", "r 1 1.1 none; k 0.15 0.17; m 4.5 5.5; c 0 1"),
}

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
        "arcsin",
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


def function_of(formula, parameters, variables=("x",)):
    """Python's reading of one of the benchmarks' own formulas, which is independent of gradfit's."""
    functions = _NUMPY | {"erf": special.erf, "erfc": special.erfc, "erfcx": special.erfcx}
    plain = eval(f"lambda {', '.join([*variables, *parameters])}: {formula.replace('^', '**')}", functions)
    return plain if len(variables) == 1 else lambda x, *values: plain(*x, *values)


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
        y = function_of(formula, truth)(x * x_unit, *truth.values())
    return Draw(formula, x * x_unit, y + rng.normal(0, 0.01 * np.ptp(y), n), truth)

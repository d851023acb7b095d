"""Differential equations from several fields, with data from SciPy's integrators. Python reads their text
here, so the data owe nothing to gradfit."""

import itertools
import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.integrate import solve_ivp

FUNCTIONS = {"where": lambda test, a, b: a if test else b, "mod": lambda a, b: a % b, **vars(math)}


class System(NamedTuple):
    rates: dict[str, str]
    initial: tuple[str, ...]
    outputs: dict[str, str]
    values: dict[str, float]
    times: np.ndarray
    noise: float = 0.02  # Of each output's range.
    jumps: tuple[str, ...] = ()  # The times at which the forcing jumps.
    is_stiff: bool = False

    @property
    def text(self):
        rates = [f"{state}' = {rate}" for state, rate in self.rates.items()]
        outputs = [f"{name} = {formula}" for name, formula in self.outputs.items() if name != formula]
        initial = [f"{state}(0) = {value}" for state, value in zip(self.rates, self.initial, strict=True)]
        return "; ".join(rates + outputs + initial)

    def function(self, formulas):
        """Of the time, the states and the parameters."""
        return _function(tuple(formulas), tuple(self.rates), tuple(self.values))

    def solve(self, values=None, tolerance=1e-11):
        """A row for each output. Each smooth stretch is integrated on its own."""
        values = tuple(self.values.values()) if values is None else tuple(values)
        rates, unknown = self.function(self.rates.values()), [0] * len(self.rates)
        now, found = self.function(self.initial)(0, unknown, *values), []
        for begin, end in itertools.pairwise(
            [0, *self.function(self.jumps)(0, now, *values), self.times[-1]]
        ):
            inside = (begin + 1e-13 * end, end * (1 - 1e-13))
            solution = solve_ivp(
                lambda t, y, inside=inside: rates(min(max(t, inside[0]), inside[1]), y, *values),
                *((begin, end), now, "Radau" if self.is_stiff else "DOP853"),
                dense_output=True,
                rtol=tolerance,
                atol=1e-7 * tolerance,
            )
            found += [solution.sol(t) for t in self.times[len(found) :] if t <= end]
            now = solution.y[:, -1]
        return np.array(self.function(self.outputs.values())(self.times, np.transpose(found), *values))


@cache
def _function(formulas, states, parameters):
    body = "".join(f"{formula}, " for formula in formulas).replace("^", "**")
    source = f"def f(x, states, {', '.join(parameters)}):\n {', '.join(states)}, = states\n return ({body})"
    exec(source, scope := dict(FUNCTIONS))
    return scope["f"]


@cache
def exact(name):
    return SYSTEMS[name].solve(tolerance=1e-9)


def measured(name, seed=0):
    system, curves = SYSTEMS[name], exact(name)
    noise = np.random.default_rng(seed).normal(size=curves.shape) * np.ptp(curves, axis=1, keepdims=True)
    return dict(zip(system.outputs, curves + system.noise * noise, strict=True))


def system(rates, initial, outputs, values, times, **more):
    def pairs(text):
        parts = (part.split("=", 1) for part in text.split(";"))
        return {part[0].strip(): part[-1].strip() for part in parts}

    numbers = {name: float(value) for name, value in pairs(values).items()}
    return System(
        pairs(rates), tuple(initial.split(", ")), pairs(outputs), numbers, np.asarray(times, float), **more
    )


CLINIC = 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 36, 48
SYSTEMS = {
    "consecutive": system(
        "A = -k*A; B = k*A - q*B", "A0, 0", "A; B", "k = 0.8; q = 0.25; A0 = 5", np.linspace(0, 12, 25),
    ),
    "reversible": system(
        "A = -kf*A*B + kr*C; B = -kf*A*B + kr*C; C = kf*A*B - kr*C", "A0, 0.003, 0", "A; C",
        "kf = 40; kr = 0.02; A0 = 0.002", np.linspace(0, 60, 30),
    ),
    "substrate": system(
        "S = -vmax*S/(km + S)", "S0", "S", "vmax = 3; km = 12; S0 = 50", np.linspace(0, 40, 40), noise=0.01,
    ),
    "seir": system(
        "S = -beta*S*I/1e6; E = beta*S*I/1e6 - E/5; I = E/5 - nu*I", "1e6, 0, I0", "cases = rho*I",
        "beta = 0.6; nu = 0.2; rho = 0.1; I0 = 20", np.arange(0, 150, 3),
    ),
    "predators": system(
        "u = a*u - b*u*v; v = d*u*v - c*v", "u0, v0", "u; v",
        "a = 1.1; b = 0.4; d = 0.1; c = 0.4; u0 = 10; v0 = 5", np.linspace(0, 50, 100), noise=0.04,
    ),
    "pendulum": system(
        "angle = speed; speed = -w2*sin(angle) - c*speed", "angle0, speed0", "angle",
        "w2 = 19; c = 0.15; angle0 = -1.2; speed0 = 0.8", np.linspace(0, 20, 300),
    ),
    "van_der_pol": system(
        "u = v; v = mu*(1 - u^2)*v - w2*u", "u0, v0", "u", "mu = 2; w2 = 1.5; u0 = 0.5; v0 = -1",
        np.linspace(0, 30, 150),
    ),
    "driven": system(
        "u = v; v = F*cos(2.1*x) - c*v - k*u - b*u^3", "0, 0", "u", "F = 1.5; c = 0.4; k = 2.5; b = 0.8",
        np.linspace(0, 30, 150),
    ),
    "fitzhugh": system(
        "V = c*(V - V^3/3 + R); R = -(V - a + b*R)/c", "-1, 1", "V; R", "c = 3; a = 0.2; b = 0.2",
        np.linspace(0, 20, 80), noise=0.05,
    ),
    "oral_two_compartments": system(
        "gut = -ka*gut; A = ka*gut - (CL + Q)*A/V + Q*P/Vp; P = Q*A/V - Q*P/Vp", "500, 0, 0", "conc = A/V",
        "ka = 1.8; CL = 4; Q = 6; V = 20; Vp = 45", CLINIC, noise=0.003,
    ),
    "lagged_infusion": system(
        "C = where((x > lag) & (x < lag + 4), 50, 0)/V - ke*C", "0", "C", "lag = 0.9; V = 12; ke = 0.2",
        CLINIC, jumps=("lag", "lag + 4"),
    ),
    "repeated_doses": system(
        "gut = where(mod(x, 12) < 0.25, 400, 0) - ka*gut; C = ka*gut/V - vmax*C/(km + C)", "0, 0", "C",
        "ka = 0.9; V = 30; vmax = 0.6; km = 3", np.linspace(1, 70, 47), noise=0.01,
        jumps=tuple(str(12 * k + d) for k in range(6) for d in (0, 0.25))[1:],
    ),
    "indirect_response": system(
        "C = -0.3*C; R = kin*(1 - imax*C/(ic50 + C)) - kout*R", "20, kin/kout", "R",
        "kin = 40; imax = 0.85; ic50 = 1.5; kout = 0.5", CLINIC, noise=0.01,
    ),
    "monod": system(
        "X = mu*X*S/(Ks + S); S = -mu*X*S/(Ks + S)/Y", "X0, S0", "X; S",
        "mu = 0.5; Ks = 2; Y = 0.4; X0 = 0.05; S0 = 10", np.linspace(0, 16, 25), noise=0.01,
    ),
    "richards": system(
        "N = r*N*(1 - (N/K)^m)", "N0", "N", "r = 0.3; K = 2e9; m = 1.7; N0 = 1e7", np.linspace(0, 35, 40),
        noise=0.01,
    ),
    "order_n": system(
        "A = -k*A^n", "A0", "A", "k = 3e-4; n = 1.6; A0 = 250", np.linspace(0, 900, 30), noise=0.005,
    ),
    "cooling": system(
        "T = -h*(T - room) + where(x < 300, P, 0)", "T0", "T", "h = 0.006; room = -8; P = 0.2; T0 = 15",
        np.linspace(0, 900, 60), jumps=("300",),
    ),
    "enzyme": system(
        "S = -k1*S*(0.05 - C) + k2*C; C = k1*S*(0.05 - C) - (k2 + k3)*C; P = k3*C", "10, 0, 0", "C; P",
        "k1 = 200; k2 = 500; k3 = 8", np.geomspace(1e-4, 60, 40), is_stiff=True,
    ),
    "fast_equilibrium": system(
        "A = -kf*A + 2e4*B; B = kf*A - 2e4*B - k*B^2; C = k*B^2", "A0, 0, 0", "A; C",
        "kf = 1e4; k = 1.5; A0 = 2", np.linspace(0.2, 15, 30), is_stiff=True,
    ),
    "target_binding": system(
        "L = -kel*L - kon*L*R + koff*B; R = 0.1*R0 - 0.1*R - kon*L*R + koff*B; B = kon*L*R - (koff + kint)*B",
        "100, R0, 0", "L; B", "kel = 0.15; kon = 30; koff = 60; R0 = 12; kint = 0.04",
        np.geomspace(2e-4, 60, 40), is_stiff=True,
    ),
    "hires": system(
        "a = -k1*a + k2*b + 8.32*c + 0.0007; b = k1*a - 8.75*b; c = -10.03*c + k2*d + 0.035*e;"
        "d = 8.32*b + k1*c - 1.12*d; e = -1.745*e + k2*f + k2*g; f = -k3*f*h + k4*d + k1*e - k2*f + k4*g;"
        "g = k3*f*h - 1.81*g; h = -k3*f*h + 1.81*g",
        "1, 0, 0, 0, 0, 0, 0, 0.0057", "a; d; f; h", "k1 = 1.71; k2 = 0.43; k3 = 280; k4 = 0.69",
        np.geomspace(0.05, 320, 30), is_stiff=True,
    ),
}  # fmt: skip

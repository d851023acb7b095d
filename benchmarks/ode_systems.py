"""Differential equations from several fields, with data from SciPy's integrators. Python reads their text
here, so the data owe nothing to gradfit."""

import itertools
import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.integrate import solve_ivp

FUNCTIONS = {"where": lambda test, a, b: a if test else b, "mod": lambda a, b: a % b, **vars(math)}
FUNCTIONS |= {"log": np.log, "log10": np.log10}  # Outputs take them of arrays.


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
    return noisy(SYSTEMS[name], exact(name), seed)


def noisy(system, curves, seed=0):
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
# These came after the search, which reached them all before any change.
LATER = {
    "brusselator": system(
        "u = a - (b + 1)*u + c*u^2*v; v = b*u - c*u^2*v", "u0, v0", "u",
        "a = 1; b = 3; c = 1.2; u0 = 1.5; v0 = 2", np.linspace(0, 30, 120),
    ),
    "ringing": system(
        "u = v; v = -w^2*(u - rest) - c*v", "u0, v0", "u",
        "w = 310; rest = 2; c = 2.5; u0 = 1; v0 = -200", np.linspace(0, 1, 1500), noise=0.05,
    ),
    "coupled_springs": system(
        "u = p; p = -k*u - kc*(u - v) - c*p; v = q; q = -k*v - kc*(v - u) - c*q", "u0, 0, v0, 0", "u",
        "k = 9; kc = 1.3; c = 0.04; u0 = 0.1; v0 = -0.03", np.linspace(0, 40, 400),
    ),
    "lorenz": system(
        "u = s*(v - u); v = u*(r - w) - v; w = u*v - b*w", "u0, v0, w0", "u; v; w",
        "s = 10; r = 28; b = 2.667; u0 = -8; v0 = 7; w0 = 27", np.linspace(0, 3, 100),
    ),
    "sirs": system(
        "S = -beta*S*I + w*(1 - S - I); I = beta*S*I - nu*I", "S0, I0", "cases = 5e4*I",
        "beta = 1.2; nu = 0.3; w = 0.008; S0 = 0.6; I0 = 1e-4", np.arange(0, 400, 4), noise=0.01,
    ),
    "lockdown": system(
        "S = -where(x < t1, b1, b2)*S*I; I = where(x < t1, b1, b2)*S*I - I/7", "1, I0", "cases = 1e6*I",
        "t1 = 31.5; b1 = 0.4; b2 = 0.08; I0 = 2e-6", np.arange(0, 90), jumps=("t1",),
    ),
    "virus": system(
        "T = -beta*T*V; I = beta*T*V - delta*I; V = p*I - 5*V", "4e8, 0, V0", "titre = log10(V)",
        "beta = 3e-5; delta = 3; p = 0.012; V0 = 0.3", np.linspace(0.5, 8, 16),
    ),
    "three_compartments": system(
        "A = where(x < 30, 10, 0) - (k10 + k12 + k13)*A + k21*B + k31*C;"
        "B = k12*A - k21*B; C = k13*A - k31*C",
        "0, 0, 0", "level = log(A/V)",
        "k10 = 0.12; k12 = 0.11; k13 = 0.04; k21 = 0.055; k31 = 0.0033; V = 16",
        [1, 2, 4, 8, 15, 29, 31, 32, 34, 38, 45, 60, 80, 100, 130, 180, 240, 360, 480, 720, 1000],
        noise=0.003, jumps=("30",),
    ),
    "transit": system(
        "a = -k*a; b = k*(a - b); c = k*(b - c); d = k*(c - d); g = k*(d - g); h = k*(g - h); j = k*(h - j);"
        "C = k*j/V - ke*C", "100, 0, 0, 0, 0, 0, 0, 0", "C", "k = 3; V = 40; ke = 0.1", CLINIC,
    ),
    "arrhenius_ramp": system(
        "a = exp(lnA - E/(8.314*(400 + 10*x)))*(1 - a)", "0", "a", "lnA = 25; E = 1.2e5",
        np.linspace(0, 22, 60), noise=0.01, is_stiff=True,
    ),
    "signed": system(
        "u = a*u + b*v; v = c*u + d*v", "1, 0", "u; v", "a = -0.4; b = 2; c = -1.5; d = 0.1",
        np.linspace(0, 12, 50),
    ),
    "gene_switch": system(
        "m = a*P^n/(K^n + P^n) + 0.05 - dm*m; P = 20*m - dp*P", "0, 0", "m; P",
        "a = 2; n = 2.5; K = 60; dm = 0.3; dp = 0.08", np.linspace(0, 80, 40), noise=0.01,
    ),
    "aggregation": system(
        "P = kn*(5e-6 - M)^2 + k2*(5e-6 - M)^2*M; M = 6e6*(5e-6 - M)*P", "0, 0", "signal = gain*M + base",
        "kn = 3e-4; k2 = 1e4; gain = 4e8; base = 150", np.linspace(0, 2.5e3, 80),
    ),
    "falling": system(
        "h = v; v = -g + c*v^2", "h0, 0", "h", "g = 9.81; c = 0.11; h0 = 20",
        np.linspace(0, 2.5, 40), noise=0.003
    ),
    "draining": system("h = -k*sqrt(max(h, 0))", "h0", "h", "k = 0.02; h0 = 0.8", np.linspace(0, 120, 50)),
    "gompertz": system("N = r*N*log(K/N)", "N0", "N", "r = 0.08; K = 2500; N0 = 30", np.linspace(0, 60, 20)),
    "chemostat": system(
        "X = (mu*S/(Ks + S + S^2/Ki) - 0.1)*X; S = 0.1*(20 - S) - mu*S/(Ks + S + S^2/Ki)*X/Y;"
        "P = a*X - 0.1*P",
        "X0, 20, 0", "X; S; P", "mu = 0.7; Ks = 1.5; Ki = 15; Y = 0.5; a = 0.03; X0 = 0.1",
        np.linspace(0, 40, 40), noise=0.005,
    ),
    "robertson": system(
        "A = -k1*A + k3*B*C; B = k1*A - k3*B*C - k2*B^2; C = k2*B^2", "1, 0, 0", "A; B",
        "k1 = 0.3; k2 = 2e8; k3 = 5e3", np.geomspace(1e-5, 1e4, 40), is_stiff=True,
    ),
}  # fmt: skip
SYSTEMS |= LATER

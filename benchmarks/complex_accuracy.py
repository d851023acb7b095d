"""How often complex models are found with no start: as a fit from the truth finds them, or better.

python benchmarks/complex_accuracy.py [DRAWS] [FIRST SEED] [PART OF A NAME]
"""

import sys
import time

import numpy as np

import gradfit
from gradfit.models.functions import compute
from gradfit.models.language import parse_model

JW = "(2j*pi*x)"
CIRCUITS = {
    "R + RC": f"R0 + R1/(1 + {JW}*R1*C1)",
    "R + two RC": f"R0 + R1/(1 + {JW}*R1*C1) + R2/(1 + {JW}*R2*C2)",
    "R + three RC": f"R0 + R1/(1 + {JW}*R1*C1) + R2/(1 + {JW}*R2*C2) + R3/(1 + {JW}*R3*C3)",
    "R + RQ": f"R0 + 1/(1/R1 + Q1*{JW}^n1)",
    "L + R + two RQ": f"{JW}*L + R0 + R1/(1 + R1*Q1*{JW}^n1) + R2/(1 + R2*Q2*{JW}^n2)",
    "Randles": f"R0 + 1/({JW}*C1 + 1/(R1 + W*(1 - 1j)/sqrt(2*pi*x)))",
    "Randles with Q": f"R0 + 1/(Q1*{JW}^n1 + 1/(R1 + W/sqrt{JW}))",
    "coating": f"R0 + 1/({JW}*C1 + 1/(R1 + 1/({JW}*C2 + 1/R2)))",
    "battery": f"R0 + R1/(1 + {JW}*R1*C1) + 1/({JW}*C2 + 1/(R2 + R3/(sqrt({JW}*t3)*tanh(sqrt({JW}*t3)))))",
    "three nested arcs": f"R0 + 1/(Q1*{JW}^n1 + 1/(R1 + 1/(Q2*{JW}^n2 + 1/(R2 + 1/({JW}*C3 + 1/R3)))))",
    "blocking": f"R0 + R1/(1 + {JW}*R1*C1) + 1/(Q3*{JW}^n3)",
    "Havriliak-Negami": f"R0 + R1/(1 + ({JW}*t1)^n1)^n2",
}
NOTCH = "(1 - Ql/Qc*exp(1j*phi)/(1 + 2j*Ql*(x/fr - 1)))"
RESONATORS = {
    "notch": f"a*exp(1j*(alpha - 2*pi*(x - 6e9)*delay))*{NOTCH}",
    "notch, delay from 0 Hz": f"a*exp(1j*alpha)*exp(-2j*pi*x*delay)*{NOTCH}",
    "reflection": "a*exp(1j*(alpha - 2*pi*(x - 6e9)*delay))"
    "*(2*Ql/Qc - 1 + 2j*Ql*(fr - x)/fr)/(1 - 2j*Ql*(fr - x)/fr)",
    "crystal": f"{JW}*C0 + 1/(R + {JW}*L + 1/({JW}*C))",
    "transmission": "a*exp(1j*(alpha - 2*pi*(x - 6e9)*delay))/(1 + 2j*Ql*(x - fr)/fr)",
}


def circuit(rng):
    """Six or seven decades, in any units, with the time constants a decade or more apart."""
    low, ohm = rng.uniform(-2, 1), 10 ** rng.uniform(-3, 6)
    x = np.logspace(low, low + rng.uniform(6, 7), 65)
    times = 10 ** -(low + np.array([4.8, 3, 1.2]) + rng.uniform(-0.4, 0.4, 3)) / (2 * np.pi)
    truth = {"R0": ohm * 10 ** rng.uniform(-1.5, 0)}
    for k, tau in enumerate(times, 1):
        r, n = ohm * 10 ** rng.uniform(0, 1.5), rng.uniform(0.6, 0.95)
        truth |= {f"R{k}": r, f"C{k}": tau / r, f"Q{k}": tau**n / r, f"n{k}": n, f"t{k}": tau}
    return x, truth | {"W": truth["R1"] / times[2] ** 0.5, "L": truth["R0"] / (2 * np.pi * x[-1])}


def resonator(rng):
    """From 5 to 100 linewidths, and up to ten turns of the phase across them."""
    quality = 10 ** rng.uniform(3, 6)
    span = 6e9 / quality * 10 ** rng.uniform(0.7, 2)
    truth = {"a": 10 ** rng.uniform(-3, 1), "alpha": rng.uniform(-3, 3), "phi": rng.uniform(-0.8, 0.8)}
    truth |= {"delay": 10 ** rng.uniform(-2, 1) / span, "fr": 6e9 + span * rng.uniform(-0.3, 0.3)}
    truth |= {"Ql": quality, "Qc": quality / rng.uniform(0.2, 0.95)}
    w, r = 2 * np.pi * truth["fr"], 1 / truth["a"]
    truth |= {"R": r, "L": quality * r / w, "C": 1 / (quality * r * w), "C0": abs(truth["phi"]) / (r * w)}
    return 6e9 + span * np.linspace(-0.5, 0.5, 801), truth


def drawn(model, seed):
    rng, is_circuit = np.random.default_rng(seed), model in CIRCUITS.values()
    x, truth = (circuit if is_circuit else resonator)(rng)
    nodes = [term.formula for term in parse_model(model)]
    z = sum(compute(node, truth | {"x": x}) for node in nodes)
    noise = 10 ** rng.uniform(-3, -1.7) * (np.abs(z) if is_circuit else np.abs(z).max())
    own = {name: truth[name] for node in nodes for name in node.parameters}
    return x, z + noise * (rng.normal(size=x.size) + 1j * rng.normal(size=x.size)), own


def is_found(model, loss, seed):
    x, z, truth = drawn(model, seed)
    found, best = (gradfit.fit(x, z, model, loss=loss, start=start) for start in (None, truth))
    # Like arcs may change places, and half a turn of the phase may change the sign of a.
    ours, true = (
        sorted(p.value for n, p in fit.params.items() if n not in ("a", "alpha")) for fit in (found, best)
    )
    is_same = found.rss <= best.rss * 1.001 and np.allclose(ours, true, rtol=0.02, atol=0)
    return found.converged >= best.converged and (is_same or found.rss < best.rss * 0.9999)


if __name__ == "__main__":
    draws, first, part = [*sys.argv[1:], *["20", "0", ""][len(sys.argv) - 1 :]]
    for name, model in (CIRCUITS | RESONATORS).items():
        for loss in ("squares", "relative")[: (1 + (name in CIRCUITS)) * (part in name)]:
            began, seeds = time.process_time(), range(int(first), int(first) + int(draws))
            missed = [seed for seed in seeds if not is_found(model, loss, seed)]
            each = (time.process_time() - began) / len(seeds)
            print(
                f"{name}, {loss}: {len(seeds) - len(missed)} of {draws}, {each:.2f} s each. Missed: {missed}"
            )

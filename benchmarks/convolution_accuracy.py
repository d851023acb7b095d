"""How often a convolved decay is found with no start: at a deviance as low as that of a fit from the truth.

python benchmarks/convolution_accuracy.py [DRAWS] [FIRST SEED]
"""

import sys

import numpy as np

import gradfit

KINDS = {
    "one lifetime": ("a1*exp(-x/tau1)", lambda t, a1, tau1, **_: a1 * np.exp(-t / tau1)),
    "two lifetimes": (
        "a1*exp(-x/tau1) + a2*exp(-x/tau2)",
        lambda t, a1, tau1, a2, tau2, **_: a1 * np.exp(-t / tau1) + a2 * np.exp(-t / tau2),
    ),
    "three lifetimes": (
        "a1*exp(-x/tau1) + a2*exp(-x/tau2) + a3*exp(-x/tau3)",
        lambda t, **p: sum(p[f"a{k}"] * np.exp(-t / p[f"tau{k}"]) for k in (1, 2, 3)),
    ),
    "a rise and a fall": (
        "a1*(exp(-x/tau3) - exp(-x/tau1))",
        lambda t, a1, tau1, tau3, **_: a1 * (np.exp(-t / tau3) - np.exp(-t / tau1)),
    ),
    "stretched": ("a1*exp(-(x/tau2)^b)", lambda t, a1, tau2, b, **_: a1 * np.exp(-((t / tau2) ** b))),
}


def is_found(text, decay, is_measured, seed):
    """In any unit of time, with a noisy response that is up to its own width off."""
    rng = np.random.default_rng(seed)
    t = np.linspace(0, span := 10 ** rng.uniform(-9, 3), 2 ** rng.integers(8, 11))
    width, middle, top = (
        span * rng.uniform(0.01, 0.03),
        span * rng.uniform(0.1, 0.3),
        10 ** rng.uniform(3, 4.5),
    )
    truth = {"shift": width * rng.uniform(-1, 1), "c": rng.uniform(1, 20), "b": rng.uniform(0.5, 0.9)}
    for k, share in enumerate((0.012, 0.05, 0.2), 1):
        truth |= {f"a{k}": top * rng.uniform(0.3, 1), f"tau{k}": span * share * rng.uniform(0.7, 1.4)}
    irf, late = (16 ** -(((t - middle - by) / width) ** 2) for by in (0, truth["shift"]))
    y = rng.poisson(np.convolve(late / late.sum(), decay(t, **truth))[: t.size] + truth["c"])
    x, response = {"x": t, "irf": rng.poisson(2e4 * irf)}, "irf" if is_measured else "gaussian(width)"
    truth |= {} if is_measured else {"width": width, "shift": middle + truth["shift"]}
    found = gradfit.fit(x, y, model := f"convolve({text}, {response}, shift) + c", loss="poisson")
    best = gradfit.fit(x, y, model, loss="poisson", start={name: truth[name] for name in found.params})
    return found.converged >= best.converged and found.solution.cost <= best.solution.cost + 0.01


if __name__ == "__main__":
    draws, first = map(int, [*sys.argv[1:], *["20", "0"][len(sys.argv) - 1 :]])
    for name, kind in KINDS.items():
        for is_measured in (True, False):
            missed = [s for s in range(first, first + draws) if not is_found(*kind, is_measured, s)]
            response = "measured" if is_measured else "Gaussian"
            print(f"{name}, {response}: {draws - len(missed)} of {draws}. Missed: {missed}")

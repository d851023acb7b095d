"""How often the peak search and `auto` are right.

python benchmarks/peaks_accuracy.py [DRAWS] [FIRST SEED]
"""

import sys

import numpy as np
from spectra import spectrum

import gradfit

KINDS = {
    "1 to 8 Gaussians": ({}, 1),
    "9 to 20 Gaussians": ({"counts": (9, 20)}, 0.4),
    "1 to 8 Lorentzians": ({"shape": "lorentzian"}, 0.4),
    "1 to 8 Voigts": ({"shape": "voigt"}, 0.2),
    "1 to 8 Gaussians, AR(1) noise of 0.8": ({"noise": "correlated"}, 0.4),
    "1 to 8 Gaussians, Poisson counts": ({"noise": "counts"}, 0.4),
}
# A family, how its curves are drawn on x from 0 to 1, and the terms by which it may be named.
FAMILIES = {
    "line": (lambda x, u: 1 + u(0.5, 2) * x, {"line"}),
    "cubic": (lambda x, u: (x - u(0.05, 0.2)) * (x - u(0.4, 0.6)) * (x - u(0.8, 0.95)), {"poly"}),
    "decay": (lambda x, u: np.exp(-x / u(0.08, 0.3)) + u(0, 1), {"exponential"}),
    "two decays": (lambda x, u: np.exp(-x / u(0.02, 0.04)) + np.exp(-x / u(0.2, 0.4)), {"exponentials"}),
    "power law": (lambda x, u: x ** u(0.25, 0.6), {"power_law"}),
    "sigmoid": (lambda x, u: 1 / (1 + np.exp(-u(12, 40) * (x - u(0.3, 0.7)))), {"logistic"}),
    "saturation": (lambda x, u: x / (x + u(0.04, 0.15)), {"michaelis_menten"}),
    "sine": (lambda x, u: np.sin(u(15, 90) * x + u(0, 6)) + u(-2, 2), {"sine"}),
    "damped sine": (lambda x, u: np.sin(u(25, 90) * x + u(0, 6)) * np.exp(-x / u(0.2, 0.6)), {"damped_sine"}),
    "peak": (
        lambda x, u: np.exp(-(((x - u(0.3, 0.7)) / u(0.03, 0.12)) ** 2)) + u(0, 1),
        {"gaussian", "gaussians"},
    ),
    "noise": (lambda x, u: np.ones_like(x), {"constant"}),
}


def finds_the_peaks(seed, **kind):
    """The right count, and a loss as low as that of a fit started at the truth."""
    drawn, shape = spectrum(seed, **kind), kind.get("shape", "gaussian")
    loss = "poisson" if kind.get("noise") == "counts" else "squares"
    found = gradfit.fit(drawn.x, drawn.y, f"{shape}s + line", loss=loss)
    truth = gradfit.fit(drawn.x, drawn.y, f"{shape}s({drawn.count}) + line", start=drawn.truth, loss=loss)
    as_low = found.solution.cost <= truth.solution.cost * (1 + 1e-6)
    return found.converged and len(found.peaks) == drawn.count and as_low


def sees_a_peak_in_noise(seed, model):
    rng = np.random.default_rng(seed)
    x = np.linspace(0, 1, int(10 ** rng.uniform(1.5, 3.3)))
    return bool(gradfit.fit(x, 5 + 3 * x + rng.normal(size=x.size), model).peaks)


def names_the_family(seed):
    rng = np.random.default_rng(seed)
    draw, names = list(FAMILIES.values())[seed % len(FAMILIES)]
    x = np.linspace(0.002, 1, rng.integers(80, 400))
    y = draw(x, rng.uniform)
    y = y + rng.normal(0, 0.01 * (np.ptp(y) or 1), x.size)
    x_unit, y_unit = 10 ** rng.uniform(-9, 9, 2)
    return gradfit.fit(x * x_unit, y * y_unit).model.split(" ")[0].split("(")[0] in names


def report(label, outcomes):
    print(f"{label}: {sum(outcomes)} of {len(outcomes)} ({np.mean(outcomes):.1%})")


if __name__ == "__main__":
    draws, first = (*map(int, sys.argv[1:]), 1000, 0)[:2] if len(sys.argv) != 2 else (int(sys.argv[1]), 0)
    for label, (kind, share) in KINDS.items():
        report(label, [finds_the_peaks(seed, **kind) for seed in range(first, first + int(draws * share))])
    for model in ("gaussians + line", "peaks"):
        report(
            f"A peak in noise, {model}",
            [sees_a_peak_in_noise(seed, model) for seed in range(first, first + draws)],
        )
    report("auto names the family", [names_the_family(seed) for seed in range(first, first + draws // 2)])

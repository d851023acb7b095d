"""How often `auto` names the right kind of law, on generated curves and on measured ones.

python benchmarks/auto_accuracy.py [DRAWS] [FIRST SEED]
"""

import json
import re
import sys
from pathlib import Path

import numpy as np

import gradfit

MEASURED = Path(__file__).resolve().parents[2] / "shared" / "data" / "curves"
KINDS = {
    "amplitude": "exponential",  # A decay from the first x, written as a formula.
    "power_law": "power",
    "michaelis_menten": "saturation",
    "sines": "sine",
    **dict.fromkeys(["logistic", "gompertz", "dose_response"], "sigmoid"),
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
    "logarithm": (lambda x, u: np.log(x) + u(-5, 10), {"logarithm"}),
    "gompertz": (lambda x, u: np.exp(-np.exp(-u(8, 20) * (x - u(0.25, 0.5)))), {"gompertz"}),
    "arrhenius": (lambda x, u: np.exp(-u(2.5, 4) / x), {"arrhenius"}),
    "rise and fall": (lambda x, u: np.exp(-u(2, 5) * x) - np.exp(-u(12, 40) * x), {"rise_and_fall"}),
    "step": (lambda x, u: u(-2, 2) + (x > u(0.2, 0.8)), {"step"}),
    "broken line": (lambda x, u: u(-1, 0.4) * x + np.maximum(x - u(0.25, 0.75), 0), {"broken_line"}),
}
# Designs of a few levels of x, as a laboratory has them: the levels, the curve, and the acceptable kinds.
DESIGNS = {
    "calibration": (lambda n: np.linspace(0, 1, n), lambda x, u: u(0, 0.2) + x, {"line"}),
    "decay": (lambda n: np.linspace(0, 1, n), lambda x, u: np.exp(-x * u(2.5, 5)), {"exponential"}),
    "growth": (lambda n: np.linspace(0, 1, n), lambda x, u: np.exp(x * u(2.5, 5)), {"exponential"}),
    "cooling": (
        lambda n: np.linspace(0, 1, n),
        lambda x, u: u(0.3, 2) + np.exp(-x * u(3, 5)),
        {"exponential"},
    ),
    "enzyme": (lambda n: np.geomspace(0.02, 1, n), lambda x, u: x / (x + u(0.05, 0.3)), {"saturation"}),
    "allometry": (lambda n: np.geomspace(1e-3, 1, n), lambda x, u: x ** u(0.5, 0.8), {"power"}),
    "dose response": (
        lambda n: np.append(0, np.geomspace(0.005, 1, n - 1)),
        lambda x, u: u(0, 0.2) + 1 / (1 + (x / u(0.03, 0.15)) ** u(1, 3)),
        {"sigmoid"},
    ),
    "population": (
        lambda n: np.linspace(0, 1, n),
        lambda x, u: 1 / (1 + np.exp(-u(8, 14) * (x - u(0.35, 0.6)))),
        {"sigmoid"},
    ),
    "oral dose": (
        lambda n: np.geomspace(0.015, 1, n),
        lambda x, u: np.exp(-u(2, 4) * x) - np.exp(-u(15, 40) * x),
        {"rise_and_fall"},
    ),
    "blank": (lambda n: np.linspace(0, 1, n), lambda x, u: np.ones_like(x), {"constant"}),
}


def leading_term(result):
    return re.match(r"\w+", result.model)[0]


def kind_of(result):
    if result.peaks:
        return "peak"
    return KINDS.get(term := leading_term(result), term)


def names_the_family(seed):
    """80 to 400 points in any units, with noise of 1 % of the curve's range."""
    rng = np.random.default_rng(seed)
    draw, names = list(FAMILIES.values())[seed % len(FAMILIES)]
    x = np.linspace(0.002, 1, rng.integers(80, 400))
    y = draw(x, rng.uniform)
    y = y + rng.normal(0, 0.01 * (np.ptp(y) or 1), x.size)
    x_unit, y_unit = 10 ** rng.uniform(-9, 9, 2)
    return leading_term(gradfit.fit(x * x_unit, y * y_unit)) in names


def small_design(seed):
    """7 to 12 levels, each measured 1 to 3 times, with even or proportional noise and at times an outlier."""
    rng = np.random.default_rng(seed)
    levels, draw, kinds = list(DESIGNS.values())[seed % len(DESIGNS)]
    x = np.repeat(levels(rng.integers(7, 13)), rng.integers(1, 4))
    y = draw(x, rng.uniform)
    size = rng.uniform(0.01, 0.04) * (2 * y if rng.random() < 0.5 else np.full(x.size, np.ptp(y) or 1))
    noise = rng.normal(size=x.size)
    noise[rng.integers(x.size)] += rng.choice([-8, 8]) * (rng.random() < 0.15)
    return x, y + size * noise, kinds


def names_the_kind(x, y, kinds):
    return kind_of(gradfit.fit(x, y)) in kinds


def measured_sets(folder=MEASURED):
    """By name: x, y and the acceptable kinds, which are model-labelled."""
    return {
        case["name"]: (
            *np.loadtxt(folder / f"{case['name']}.csv", delimiter=",", skiprows=1).T,
            case["kinds"],
        )
        for case in json.loads((folder / "cases.json").read_text())
    }


def report(label, outcomes):
    print(f"{label}: {sum(outcomes)} of {len(outcomes)} ({np.mean(outcomes):.1%})")


if __name__ == "__main__":
    draws, first = (*map(int, sys.argv[1:]), *(850, 0)[len(sys.argv) - 1 :])
    seeds = range(first, first + draws)
    report("Generated families", [names_the_family(seed) for seed in seeds])
    report("Generated small designs", [names_the_kind(*small_design(seed)) for seed in seeds])
    if MEASURED.is_dir():
        report("Measured data sets", [names_the_kind(*case) for case in measured_sets().values()])
    else:
        print("Measured data sets: skipped, as ../shared/data is absent")

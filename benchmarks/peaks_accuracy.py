"""How often the peak search is right on generated spectra.

python benchmarks/peaks_accuracy.py [DRAWS] [FIRST SEED]
"""

import sys

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter
from spectra import crowded_spectrum, mixed_spectrum, odd_spectrum, spectrum

import gradfit

KINDS = {
    "1 to 8 Gaussians": ({}, 1),
    "9 to 20 Gaussians": ({"counts": (9, 20)}, 0.4),
    "1 to 8 Lorentzians": ({"shape": "lorentzian"}, 0.4),
    "1 to 8 Voigts": ({"shape": "voigt"}, 0.2),
    "1 to 8 Gaussians, AR(1) noise of 0.8": ({"noise": "correlated"}, 0.4),
    "1 to 8 Gaussians, Poisson counts": ({"noise": "counts"}, 0.4),
}
INEXACT = {
    "Separate lines of odd shapes, on bent backgrounds": odd_spectrum,
    "Lines that fill the window": crowded_spectrum,
    "Peaks and dips": mixed_spectrum,
}
BLANKS = {
    "smoothed noise": lambda white, rng: gaussian_filter1d(white, rng.uniform(0.7, 5)),
    "a running mean of noise": lambda white, rng: np.convolve(white, np.ones(rng.integers(2, 12)), "same"),
    "AR(1) noise of 0.85": lambda white, _: lfilter([1], [1, -0.85], white),
    "sparse counts": lambda white, rng: rng.poisson(10 ** rng.uniform(-1.7, 0.5), white.size),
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


def counts_the_lines(drawn):
    """With each sign right, whatever the shape."""
    heights = [peak.height.value for peak in gradfit.fit(drawn.x, drawn.y, "peaks").peaks]
    return np.array_equal(np.sign(heights), np.sign(drawn.truth["heights"]))


def sees_a_peak_in_a_blank(seed, noise):
    rng = np.random.default_rng(seed)
    x = np.arange(int(10 ** rng.uniform(2.3, 3.3)))
    return bool(gradfit.fit(x, BLANKS[noise](rng.normal(size=x.size), rng), "peaks").peaks)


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
    seeds = range(first, first + draws)
    for label, draw in INEXACT.items():
        report(label, [counts_the_lines(draw(seed)) for seed in seeds])
    for noise in BLANKS:
        report(f"A peak in {noise}", [sees_a_peak_in_a_blank(seed, noise) for seed in seeds])

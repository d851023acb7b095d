"""How often descent with no settings arrives. Arguments: the number of seeds, and the first of them."""

import json
import sys
import time
from pathlib import Path

import numpy as np

import gradfit

SOLVERS = ("gd", "sgd", "minibatch", "adam")
DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
PROFILES = {"gaussians": lambda u: np.exp(-np.log(16) * u**2), "lorentzians": lambda u: 1 / (1 + 4 * u**2)}


def noisy_peaks(seed):
    """One to five peaks, some overlapping, at 0.3 % to 5 % noise, in units that span 24 decades."""
    rng = np.random.default_rng(seed)
    count, n, shape = rng.integers(1, 6), int(rng.choice([200, 500, 2000])), rng.choice(list(PROFILES))
    widths, heights = rng.uniform(0.5, 1.5, count), rng.uniform(0.2, 1, count)
    gaps = rng.uniform(0.7, 3, count) * (widths + np.roll(widths, 1)) / 2
    centers = 2 + np.cumsum(gaps)
    x = np.linspace(0, centers[-1] + 3, n) if seed % 2 else rng.uniform(0, centers[-1] + 3, n)
    y = sum(h * PROFILES[shape]((x - c) / w) for h, c, w in zip(heights, centers, widths, strict=True))
    y = y + rng.normal(0, 10 ** rng.uniform(-2.5, -1.3), n)
    across, up, origin = 10 ** rng.uniform(-12, 12), 10 ** rng.uniform(-12, 12), rng.choice([0, 1000])
    model, truth = f"{shape}({count})", {}
    for k, values in enumerate(
        zip(heights * up, (centers + origin) * across, widths * across, strict=True), 1
    ):
        truth |= dict(zip((f"height{k}", f"center{k}", f"fwhm{k}"), values, strict=True))
    if seed % 3 == 0:
        model, y = f"{model} + line", y + rng.uniform(0, 2) + rng.uniform(-0.5, 0.5) * x / x.max()
        truth |= {"slope": 0.0, "intercept": up}
    x, y = (x + origin) * across, y * up
    return x, y, model, gradfit.fit(x, y, model, start=truth).rss


def four_peaks(seeds):
    x, y = np.loadtxt(DATA / "four_peaks.csv", delimiter=",").T
    for solver in SOLVERS:
        fits = [gradfit.fit(x, y, "gaussians(4)", solver=solver, test=0.2, seed=seed) for seed in seeds]
        errors = np.array([fit.test_rmse for fit in fits])
        print(
            f"four peaks, {solver}: test RMSE below 1e-5 for {(errors < 1e-5).sum()} of {len(fits)}, worst "
            f"{errors.max():.1e}, median {np.median([len(fit.history) for fit in fits]):.0f} epochs"
        )


def traps(seeds):
    for case in json.loads((DATA / "traps" / "cases.json").read_text()):
        if case["name"].startswith("sgd_"):
            x, y = np.loadtxt(DATA / "traps" / f"{case['name']}.csv", delimiter=",", skiprows=1).T
            for solver in SOLVERS:
                worst = max(
                    gradfit.fit(x, y, case["formula"], solver=solver, seed=seed).rss for seed in seeds
                )
                print(f"{case['name']}, {solver}: at worst {worst / case['best_rss'] - 1:.1e} above the best")


def peaks(seeds):
    cases = {seed: noisy_peaks(seed) for seed in seeds}
    for solver in SOLVERS:
        began = time.process_time()
        fits = {seed: gradfit.fit(*case[:3], solver=solver, seed=seed) for seed, case in cases.items()}
        missed = [seed for seed, fit in fits.items() if not fit.rss <= 1.01 * cases[seed][3]]
        print(
            f"noisy peaks, {solver}: within 1 % of the best for {len(fits) - len(missed)} of {len(fits)}, "
            f"{sum(fit.converged for fit in fits.values())} converged, "
            f"{(time.process_time() - began) / len(fits):.2f} s each; missed seeds: {missed}"
        )


if __name__ == "__main__":
    count, first = map(int, [*sys.argv[1:], *["100", "0"][len(sys.argv) - 1 :]])
    for study in (four_peaks, traps, peaks) if DATA.is_dir() else (peaks,):
        study(range(first, first + count))

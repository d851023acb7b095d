"""Intervals and warnings on data as people measure them: coverage, width and false alarms.

python benchmarks/inference_real.py [cases] [blanks] [batches] [spectra] [--draws 400] [--only TEXT]

The width is as in inference_accuracy.py.
"""

import argparse

import measured_spectra
import numpy as np
from inference_accuracy import ar1, width_ratio
from scipy import ndimage

import gradfit

X = np.linspace(0, 10, 200)
DECAY, BELL = 10 * np.exp(-X / 2) + 1, np.exp(-4 * np.log(2) * (X - 5) ** 2)
STANDARDS, DUPLICATES = np.array([1.0, 2, 5, 10, 20, 50, 100, 200]), np.repeat(np.geomspace(0.02, 1.1, 8), 2)
DOSES, SUBSTRATE, TIMES = np.geomspace(1e-3, 1e3, 7), np.geomspace(0.5, 8, 5), np.linspace(0, 6, 5)
LINE, FADING = 2 * STANDARDS + 0.5, "exponential + constant"


def white(curve, size, **options):
    return lambda rng: (curve + size * rng.standard_normal(curve.size), options)


def smoothed(rng):
    return DECAY + 0.4 * ndimage.gaussian_filter1d(rng.standard_normal(300), 3)[50:-50], {}


def counted(rng):
    y = rng.poisson(200 * BELL + 3)
    return y, {"sigma": np.sqrt(np.maximum(y, 1))}


def rounded(rng):
    return np.round(2 * (DECAY + rng.uniform(0, 1) + 0.02 * rng.standard_normal(X.size))) / 2, {}


def clipped(rng):
    return np.minimum(10 * BELL + 0.1 * rng.standard_normal(X.size), 7), {}


def mixed(fraction, model="peaks"):
    """A pseudo-Voigt on a slope, and its area."""
    curve = (1 - fraction) * BELL + fraction / (1 + 4 * (X - 5) ** 2) + 0.2 + 0.01 * X
    area = (1 - fraction) * np.sqrt(np.pi / np.log(16)) + fraction * np.pi / 2
    return X, white(curve, 0.03), model, "area", area


# x, a draw of y and the options, the model, a quantity and its true value.
CASES = {
    "smoothed noise": (X, smoothed, FADING, "tau", 2),
    "duplicates": (
        DUPLICATES,
        white(212 * DUPLICATES / (0.064 + DUPLICATES), 10),
        "michaelis_menten",
        "km",
        0.064,
    ),
    "sigma of root y": (X, counted, "gaussian + constant", "center", 5),
    "EC50, 7 points": (DOSES, white(100 / (1 + DOSES / 2), 6), "dose_response", "log10_ec50", np.log10(2)),
    "Km, 5 points": (SUBSTRATE, white(10 * SUBSTRATE / (3 + SUBSTRATE), 0.6), "michaelis_menten", "km", 3),
    "a product, 5 points": (TIMES, white(10 * np.exp(-TIMES / 2) + 1, 0.5), FADING, "amplitude*tau", 20),
    "huber, proportional": (X, white(DECAY, 0.05 * DECAY, loss="huber"), FADING, "amplitude", 10),
    "cauchy, proportional": (X, white(DECAY, 0.05 * DECAY, loss="cauchy"), FADING, "amplitude", 10),
    "huber, proportional, 29 points": (
        X[::7],
        white(3 * X[::7] + 1, 0.15 * X[::7] + 0.05, loss="huber"),
        "line",
        "slope",
        3,
    ),
    "8 standards, proportional": (STANDARDS, white(LINE, 0.05 * LINE), "line", "slope", 2),
    "8 standards, root": (STANDARDS, white(LINE, 0.1 * LINE**0.5), "line", "slope", 2),
    "area after peaks, Gaussian": mixed(0.0),
    "area after peaks, 30 % Lorentzian": mixed(0.3),
    "area after auto, 30 % Lorentzian": mixed(0.3, "auto"),
    "rounded": (X, rounded, FADING, "tau", 2),
    "saturated": (X, clipped, "gaussian", "height", 10),
}


def report(name, values, ends, truth, warned=None):
    low, high = np.transpose(ends)
    covered, alarms = (
        np.mean((low <= truth) & (truth <= high)),
        "" if warned is None else f"{warned:6.1%} warned",
    )
    print(
        f"{name:46} {covered:6.1%} covered, width {width_ratio(values, ends, truth):5.2f} {alarms}",
        flush=True,
    )


def cases(rng, options):
    for name, (x, draw, model, quantity, truth) in CASES.items():
        if options.only in name:
            fits = [gradfit.fit(x, y, model, **own) for y, own in (draw(rng) for _ in range(options.draws))]
            found = [fit.derive(quantity) for fit in fits if quantity != "area" or len(fit.peaks) == 1]
            warned = np.mean([bool(fit.warnings) for fit in fits])
            report(name, [e.value for e in found], [e.interval for e in found], truth, warned)


def blanks(rng, options):
    for model, name in (
        ("gaussian + constant", "height"),
        ("sine + constant", "amplitude"),
        ("damped_sine", "amplitude"),
    ):
        for n in (30, 100, 500):
            fits = (gradfit.fit(np.arange(n), y, model) for y in rng.standard_normal((options.draws, n)))
            share = np.mean([np.prod(fit.params[name].interval) > 0 for fit in fits])
            print(f"{model} on {n} points of noise: {share:.1%} significant", flush=True)


def batches(rng, options):
    for step in (8, 1):
        x, curve = X[::step], DECAY[::step]
        noises = {
            "white": lambda curve=curve: 0.1 * rng.standard_normal(curve.size),
            "AR(1)": lambda curve=curve: 0.1 * ar1(rng, curve.size),
            "proportional": lambda curve=curve: 0.05 * curve * rng.standard_normal(curve.size),
        }
        for kind, noise in noises.items():
            fits = gradfit.fit_many(x, [curve + noise() for _ in range(options.draws)], FADING)
            ends = np.transpose(fits.intervals["amplitude"])
            report(f"fit_many, {x.size} points, {kind}", fits.values["amplitude"], ends, 10)
            sets = ([curve + noise() for _ in range(6)] for _ in range(options.draws // 2))
            found = [gradfit.fit_many(x, y, FADING, share=["tau"]).shared["tau"] for y in sets]
            report("  a tau that 6 curves share", [e.value for e in found], [e.interval for e in found], 2)
    for name in "saturated", "area after peaks, 30 % Lorentzian", "8 standards, root":
        x, draw, model, quantity, truth = CASES[name]
        fits = gradfit.fit_many(x, [draw(rng)[0] for _ in range(options.draws)], model)
        values = {**fits.values, **fits.derived}[quantity]
        report(f"fit_many, {name}", values, np.transpose(fits.intervals[quantity]), truth)


def spectra(rng, options):
    warned, held, caught = [], [], []
    for case in measured_spectra.cases():
        fit = measured_spectra.fitted(case)
        warned += [case["name"]] * bool(fit.warnings)
        if 2 <= (count := len(fit.peaks)) <= 7:
            short = measured_spectra.fitted(case, fit.model.replace(f"s({count})", f"s({count - 1})", 1))
            caught.append(any("probably wrong" in warning for warning in short.warnings))
        for apex, area, _ in case.get("areas", []):
            ends = np.abs(min(fit.peaks, key=lambda peak: abs(peak.center.value - apex)).area.interval)
            held.append((ends.min() <= area <= ends.max(), np.ptp(ends) / 2 / area))
    print(f"{len(warned)} of {len(measured_spectra.cases())} spectra get a warning: {', '.join(warned)}")
    print(f"With one peak too few, {sum(caught)} of {len(caught)} are called wrong")
    covered, halves = np.transpose(held)
    print(f"{covered.sum():.0f} of {len(held)} areas are covered, at a median ±{np.median(halves):.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["cases", "blanks", "batches", "spectra"])
    parser.add_argument("--draws", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="")
    arguments = parser.parse_args()
    for part in (cases, blanks, batches, spectra):
        if part.__name__ in arguments.parts:
            part(np.random.default_rng(arguments.seed), arguments)

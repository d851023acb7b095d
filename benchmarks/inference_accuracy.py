"""Coverage and width of the default interval, false alarms and recovery from outliers, by simulation.

python benchmarks/inference_accuracy.py [coverage] [refits] [outliers] [--draws 2000] [--seed 0] [--only TEXT]

The width is the median one over that of an interval which is told the true noise: one that holds the middle
95 % of the fitted values' errors.
"""

import argparse

import numpy as np

import gradfit

MODELS = {
    "line": ("line", {"slope": 0.8, "intercept": 1.0}, lambda x, a, b: a * x + b),
    "decay": ("a*exp(-x/tau) + c", {"a": 9, "tau": 2.5, "c": 1}, lambda x, a, t, c: a * np.exp(-x / t) + c),
    "peak": (
        "gaussian + constant",
        {"height": 9, "center": 4.6, "fwhm": 2.8, "offset": 1},
        lambda x, h, m, w, c: h * np.exp(-np.log(16) * ((x - m) / w) ** 2) + c,
    ),
    "saturation": ("michaelis_menten", {"vmax": 10, "km": 2}, lambda x, v, k: v * x / (k + x)),
}


def ar1(rng, n, rho=0.8):
    noise = rng.standard_normal(n)
    for i in range(1, n):
        noise[i] = rho * noise[i - 1] + np.sqrt(1 - rho**2) * noise[i]
    return noise


def white(rng, x, f):
    return x, f + 0.2 * rng.standard_normal(f.size), {}


def correlated(rng, x, f):
    return x, f + 0.2 * ar1(rng, f.size), {}


def proportional(rng, x, f):
    return x, f * (1 + 0.05 * rng.standard_normal(f.size)), {}


def both(rng, x, f):
    return x, f * (1 + 0.05 * ar1(rng, f.size)), {}


def drifting(rng, x, f):
    return x, f + 0.1 * ar1(rng, f.size, 0.95) + 0.2 * rng.standard_normal(f.size), {}


def growing_along_x(rng, x, f):
    return x, f + 0.03 * (1 + x) * rng.standard_normal(f.size), {}


def shuffled(rng, x, f):
    order = rng.permutation(x.size)
    return x[order], correlated(rng, x, f)[1][order], {}


def with_sigma(rng, x, f):
    sigma = rng.uniform(0.1, 0.4, f.size)
    return x, f + sigma * rng.standard_normal(f.size), {"sigma": sigma}


def counts(rng, x, f):
    return x, rng.poisson(f), {"loss": "poisson"}


def spoiled(rng, x, f):
    y = white(rng, x, f)[1]
    rows = rng.choice(x.size, x.size // 10, replace=False)
    y[rows] += rng.uniform(4, 40, rows.size) * (rng.choice([-1, 1], rows.size) if rng.random() < 0.5 else 1)
    return x, y, {"loss": "cauchy"}


def even(n):
    return np.linspace(0.1, 10, n)


# The x, the noise, and whether the last parameter is bounded at its true value.
SETTINGS = {
    "white, 10": (even(10), white, False),
    "white, 400": (even(400), white, False),
    "white, 12 x 3 repeats": (np.tile(even(12), 3), white, False),
    "white, 50, given sigma": (even(50), with_sigma, False),
    "white, 50, on a bound": (even(50), white, True),
    "Poisson, 200": (even(200), counts, False),
    "AR(1), 50": (even(50), correlated, False),
    "AR(1), 100, shuffled": (even(100), shuffled, False),
    "AR(1), 400": (even(400), correlated, False),
    "proportional, 20": (even(20), proportional, False),
    "proportional, 12 x 3 repeats": (np.tile(even(12), 3), proportional, False),
    "proportional, 400": (even(400), proportional, False),
    "proportional AR(1), 200": (even(200), both, False),
    "growing along x, 200": (even(200), growing_along_x, False),
    "drift and white, 1000": (even(1000), drifting, False),
    "outliers, cauchy, 100": (even(100), spoiled, False),
}


def simulate(model, setting, draws, seed, started=True):
    (text, truth, function), (grid, noise, bounded) = MODELS[model], setting
    rng, last = np.random.default_rng(seed), list(truth)[-1]
    for _ in range(draws):
        x, y, options = noise(rng, grid, function(grid, *truth.values()))
        bounds = {last: (truth[last], None)} if bounded else None
        yield gradfit.fit(x, y, text, start=truth if started else None, bounds=bounds, **options), truth


def width_ratio(values, ends, truth):
    """Along the first axis, which has the draws."""
    needed = np.ptp(np.quantile(np.subtract(values, truth), [0.025, 0.975], axis=0), axis=0)
    return np.median(np.diff(ends)[..., 0], axis=0) / needed


def coverage(model, setting, draws, seed, intervals=None):
    """For each parameter the share of intervals that hold the truth, and the width; the share that warn."""
    values, ends, warned = [], [], []
    for result, truth in simulate(model, setting, draws, seed):
        found = intervals(result) if intervals else {name: p.interval for name, p in result.params.items()}
        values.append([result.params[name].value for name in truth])
        ends.append([found[name] for name in truth])
        warned.append(bool(result.warnings))
    (low, high), true = np.moveaxis(ends, -1, 0), list(truth.values())
    return np.mean((low <= true) & (true <= high), axis=0), width_ratio(values, ends, true), np.mean(warned)


def recovery(model, n, draws, seed):
    """The share of fits, with no start, that have every parameter within 3 standard errors of the truth."""
    return np.mean(
        [
            all(
                abs(result.params[k].value - v) <= 3 * result.params[k].stderr < np.inf
                for k, v in truth.items()
            )
            for result, truth in simulate(model, (even(n), spoiled, False), draws, seed, started=False)
        ]
    )


def print_coverage(title, names, options, intervals=None):
    print(f"{title:30}", *(f"{model:>22}" for model in MODELS), "  (% covered, largest width, % warned)")
    for name in names:
        if options.only in name:
            found = [coverage(m, SETTINGS[name], options.draws, options.seed, intervals) for m in MODELS]
            cells = (
                f"{100 * c.min():.1f}-{100 * c.max():.1f} {r.max():.2f} {100 * w:5.1f}" for c, r, w in found
            )
            print(f"{name:30}", *(f"{cell:>22}" for cell in cells), flush=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["coverage", "refits", "outliers"])
    parser.add_argument("--draws", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    if "coverage" in options.parts:
        print_coverage("interval", SETTINGS, options)
    if "refits" in options.parts:
        print_coverage("profile", ["white, 10", "Poisson, 200"], options, lambda result: result.profile())
        names = ["white, 10", "Poisson, 200", "AR(1), 100, shuffled", "proportional, 20"]
        print_coverage("bootstrap", names, options, lambda result: result.bootstrap(400))
    if "outliers" in options.parts:
        for n in (40, 100, 400):
            shares = (f"{m} {100 * recovery(m, n, options.draws // 4, options.seed):.1f} %" for m in MODELS)
            print(f"cauchy, 10 % outliers, {n} points:", ", ".join(shares), flush=True)


if __name__ == "__main__":
    main()

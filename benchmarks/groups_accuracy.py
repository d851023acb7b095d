"""How often a fit of groups with no starts is as good as SciPy's from the true values.

python benchmarks/groups_accuracy.py [--first 0] [--runs 400]

Units, designs and what is shared are random. In a third of the runs, the groups differ in what they share.
"""

import argparse

import numpy as np
from scipy import optimize

import gradfit

DOSES, TIMES = (0.01, 100), (0.1, 12)
# Each parameter's range, and the powers of the units of x and of y in it.
LEVEL, AMPLITUDE, SLOPE = (0.05, 0.2, 0, 1), (0.8, 2, 0, 1), (0.7, 2.5, 0, 0)
MODELS = [
    ("c + (d - c)/(1 + (x/e)**b)", DOSES, {"c": LEVEL, "d": AMPLITUDE, "e": (0.2, 5, 1, 0), "b": SLOPE}),
    ("d*exp(-(x/e)**b)", DOSES, {"d": AMPLITUDE, "e": (0.2, 5, 1, 0), "b": SLOPE}),
    ("v*x/(k + x)", DOSES, {"v": AMPLITUDE, "k": (0.2, 5, 1, 0)}),
    ("v*x/(k + x + x**2/i)", DOSES, {"v": AMPLITUDE, "k": (0.2, 2, 1, 0), "i": (10, 50, 1, 0)}),
    ("a*exp(-k*x) + c", TIMES, {"a": AMPLITUDE, "k": (0.2, 1.5, -1, 0), "c": LEVEL}),
    ("a/(1 + exp((m - x)/s))", TIMES, {"a": AMPLITUDE, "m": (3, 7, 1, 0), "s": (0.6, 1.5, 1, 0)}),
    ("a*exp(-b*exp(-k*x))", TIMES, {"a": AMPLITUDE, "b": (2, 6, 0, 0), "k": (0.3, 0.8, -1, 0)}),
    ("a*exp(-((x - m)/w)**2)", TIMES, {"a": AMPLITUDE, "m": (3, 8, 1, 0), "w": (1.5, 3, 1, 0)}),
    ("a*(exp(-q*x) - exp(-k*x))", TIMES, {"a": AMPLITUDE, "k": (1, 3, -1, 0), "q": (0.08, 0.25, -1, 0)}),
    (
        "a*exp(-k*x) + b*exp(-q*x)",
        TIMES,
        {"a": AMPLITUDE, "k": (1.5, 3, -1, 0), "b": (0.3, 0.8, 0, 1), "q": (0.1, 0.3, -1, 0)},
    ),
]
FUNCTIONS = [  # The same, for SciPy.
    lambda x, c, d, e, b: c + (d - c) / (1 + (x / e) ** b),
    lambda x, d, e, b: d * np.exp(-((x / e) ** b)),
    lambda x, v, k: v * x / (k + x),
    lambda x, v, k, i: v * x / (k + x + x**2 / i),
    lambda x, a, k, c: a * np.exp(-k * x) + c,
    lambda x, a, m, s: a / (1 + np.exp((m - x) / s)),
    lambda x, a, b, k: a * np.exp(-b * np.exp(-k * x)),
    lambda x, a, m, w: a * np.exp(-(((x - m) / w) ** 2)),
    lambda x, a, k, q: a * (np.exp(-q * x) - np.exp(-k * x)),
    lambda x, a, k, b, q: a * np.exp(-k * x) + b * np.exp(-q * x),
]


def reaches_the_minimum(seed):
    rng, (text, ends, ranges) = np.random.default_rng(seed), MODELS[seed % len(MODELS)]
    count, n = rng.choice([2, 2, 3, 4, 6, 12]), rng.choice([7, 9, 12, 16])
    units = 10.0 ** rng.integers(-6, 6, 2) if rng.random() < 0.5 else np.ones(2)
    spaced = np.geomspace if ends is DOSES or "q" in ranges else np.linspace
    x, group = units[0] * np.tile(spaced(*ends, n), count), np.repeat(range(count), n)
    share = rng.choice(list(ranges), rng.integers(1, len(ranges)), replace=False).tolist()
    is_true, truth, start, places = rng.random() > 1 / 3, {}, [], {}
    for name, (low, high, *powers) in ranges.items():
        values = rng.uniform(low, high, 1 if name in share and is_true else count) * np.prod(units**powers)
        truth[name], places[name] = np.resize(values, count)[group], len(start) + group * (name not in share)
        start += [values.mean()] if name in share else values.tolist()
    function = FUNCTIONS[seed % len(MODELS)]
    y = function(x, **truth) + units[1] * rng.choice([0.01, 0.03, 0.08]) * rng.normal(size=x.size)

    def residuals(shares):
        values = shares * np.array(start)
        return (function(x, **{name: values[k] for name, k in places.items()}) - y) / units[1]

    with np.errstate(all="ignore"):
        best = 2 * optimize.least_squares(residuals, np.ones(len(start))).cost * units[1] ** 2
    rss = gradfit.fit(x, y, text, group=group, share=share).rss
    if not rss <= best * (1 + 1e-4):
        print(
            f"seed {seed}: {text}, {count} groups of {n} that share {share}: {rss / best:.4g} times the rss"
        )
    return rss <= best * (1 + 1e-4)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--runs", type=int, default=400)
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.runs)
    print(f"{sum(map(reaches_the_minimum, seeds))} of {options.runs} reach the minimum.")

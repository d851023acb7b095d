"""The error of integration beside SciPy's at a tolerance of 1e-11, and how often no start is needed.

python benchmarks/ode_accuracy.py errors
python benchmarks/ode_accuracy.py starts [--seeds 20] [--first 0] [--only NAME ...]
"""

import argparse
import re
import time

import numpy as np
from ode_systems import LATER, SYSTEMS, measured

import gradfit

UNITLESS = "n", "m", "lnA"  # Exponents and logarithms.


def error(name):
    """The largest, as a share of the output's largest value, and of the noise."""
    system = SYSTEMS[name]
    result = gradfit.fit(system.times, measured(name), system.text, start=system.values)
    truth = system.solve(result.params[key].value for key in system.values)
    missed = np.abs(list(result.predict(system.times).values()) - truth).max(axis=1)
    return (missed / np.abs(truth).max(axis=1)).max(), (missed / np.ptp(truth, axis=1)).max() / system.noise


def in_other_units(system, y, rng):
    """The times, data, text and true values, with a random unit for time, each output and each parameter."""
    clock = 10 ** rng.uniform(-6, 6)
    units = {name: 1.0 if name in UNITLESS else 10 ** rng.uniform(-6, 6) for name in ("x", *system.values)}
    gains, units["x"] = {name: 10 ** rng.uniform(-9, 9) for name in y}, clock

    def converted(formula):
        return re.sub(r"\b\w+", lambda w: f"({units[w[0]]!r}*{w[0]})" if w[0] in units else w[0], formula)

    other = system._replace(
        rates={state: f"{clock!r}*({converted(rate)})" for state, rate in system.rates.items()},
        initial=tuple(map(converted, system.initial)),
        outputs={f"{name}_seen": f"{gains[name]!r}*({converted(f)})" for name, f in system.outputs.items()},
    )
    values = {name: value / units[name] for name, value in system.values.items()}
    return system.times / clock, {f"{name}_seen": gains[name] * y[name] for name in y}, other.text, values


def search(name, seed):
    """Whether a fit with no start is as good as that from the truth, and its time. Odd seeds change units."""
    system, y = SYSTEMS[name], measured(name, seed)
    *job, truth = (
        in_other_units(system, y, np.random.default_rng(seed))
        if seed % 2
        else (system.times, y, system.text, system.values)
    )
    best = gradfit.fit(*job, start=truth)
    began = time.process_time()
    found = gradfit.fit(*job, seed=seed)
    return found.converged and found.solution.cost <= best.solution.cost * (
        1 + 1e-5
    ), time.process_time() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["errors", "starts"])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--only", nargs="+", default=list(SYSTEMS))
    options = parser.parse_args()
    seeds, table = np.arange(options.seeds) + options.first, {}
    for name in options.only:
        if options.what == "errors":
            print("{:24}{:.0e} of the output, {:.0e} of the noise".format(name, *error(name)), flush=True)
            continue
        reached, seconds = table[name] = np.transpose([search(name, seed) for seed in seeds.tolist()])
        missed = f", missed on seeds {seeds[reached == 0]}" * (not reached.all())
        print(
            f"{name:24}{1e3 * np.median(seconds):.0f} ms, at most {1e3 * seconds.max():.0f}{missed}",
            flush=True,
        )
    for title, names in (("All", table.keys()), ("Later", table.keys() & LATER.keys())):
        if names:
            reached, seconds = np.hstack([table[name] for name in names])
            print(f"{title}: {reached.sum():.0f} of {reached.size}, median {1e3 * np.median(seconds):.0f} ms")


if __name__ == "__main__":
    main()

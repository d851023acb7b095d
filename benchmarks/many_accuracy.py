"""How often `fit_many` misses the best minimum with no starts, and how often its errors cover the truth.

Usage: python benchmarks/many_accuracy.py [CURVES]

A fit is a miss if it is worse, by more than one in χ², than the fit that starts from the true values.
"""

import sys
import time

import numpy as np
from many import DECAYS, DOSES, PEAK, Family

import gradfit


def two_peaks(x, a, m, s, b, n, t, slope):
    return PEAK.function(x, a, m, s, 0) + PEAK.function(x, b, n, t, slope * x)


FAMILIES = {
    "peak": PEAK,
    "faint peak anywhere": PEAK._replace(ranges={"a": (8, 20), "m": (4, 60), "s": (1, 6), "c": (-50, 50)}),
    "narrow peak in 1,000 points": PEAK._replace(
        x=np.arange(1000.0), ranges={"a": (30, 150), "m": (10, 990), "s": (1, 4), "c": (5, 15)}
    ),
    "two peaks on a slope": Family(
        "a*exp(-0.5*((x-m)/s)^2) + b*exp(-0.5*((x-n)/t)^2) + slope*x",
        two_peaks,
        np.arange(128.0),
        {
            "a": (10, 100),
            "m": (10, 60),
            "s": (2, 8),
            "b": (10, 100),
            "n": (70, 120),
            "t": (2, 8),
            "slope": (-1, 1),
        },
        2.0,
    ),
    "double exponential": DECAYS,
    "dose response": DOSES._replace(ranges=DOSES.ranges | {"ec50": (0.01, 20), "hill": (0.6, 3)}),
    "sine of any frequency": Family(
        "a*sin(w*x + p) + c",
        lambda x, a, w, p, c: a * np.sin(w * x + p) + c,
        np.arange(200.0),
        {"a": (1, 3), "w": (0.05, 3), "p": (-2.5, 2.5), "c": (-1, 1)},
        0.5,
    ),
}

if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 5000
    print(f"{'family':28} {'misses':>7} {'within 1.96 errors':>19} {'fits a second':>14}")
    for name, family in FAMILIES.items():
        rng = np.random.default_rng(0)
        truth = rng.uniform(*np.transpose(list(family.ranges.values())), (count, len(family.ranges)))
        y = family.function(family.x, *truth.T[..., None]) + family.noise * rng.normal(
            size=(count, family.x.size)
        )
        best = gradfit.fit_many(family.x, y, family.model, family.named(truth))
        began = time.process_time()
        fits = gradfit.fit_many(family.x, y, family.model, workers=1)
        rate = count / (time.process_time() - began)
        misses = (~(fits.rss <= best.rss + family.noise**2)).sum()
        covered = [
            np.abs(fits.values[n] - v) <= 1.96 * fits.stderr[n] for n, v in family.named(truth).items()
        ]
        print(f"{name:28} {misses:7} {np.mean(covered):19.1%} {rate:14,.0f}", flush=True)

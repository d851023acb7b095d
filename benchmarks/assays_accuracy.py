"""How often the 95 % intervals of assays hold the truth, and how often their tests pass a true hypothesis.

python benchmarks/assays_accuracy.py [--first 0] [--runs 2000] [--only TEXT]
"""

import argparse
import warnings

import numpy as np

import gradfit

LINE = np.repeat([0.0, 2, 4, 6, 8, 10], 2)
DOSES = np.repeat([0, *np.geomspace(1, 1000, 7)], 3)
QUANTAL, LOGIT = np.geomspace(1, 32, 8), "1/(1 + (ld50/x)^hill)"


def sigmoid(x, ec50=40):
    return 2.6 - 2.5 / (1 + (x / ec50) ** 1.1)


def holds(estimate, truth):
    return estimate.interval[0] <= truth <= estimate.interval[1]


def inverted(rng, curve, x, model, truths, deviation, replicates=1, **options):
    def measured(x):
        return curve(x) + deviation(curve(x)) * rng.normal(size=x.shape)

    result = gradfit.fit(x, measured(x), model, **options)
    readings = measured(np.outer(truths, np.ones(replicates))).mean(axis=1)
    found = zip(result.invert(readings, replicates), truths, strict=True)
    return {f"a reading at {truth:g}": holds(own, truth) for own, truth in found}


def line(rng):
    return inverted(rng, lambda x: 0.1 + 0.5 * x, LINE, "line", [1, 5], lambda y: 0.1)


def dose_response(rng):
    return inverted(rng, sigmoid, DOSES, "dose_response", [2, 40, 600], lambda y: 0.04, replicates=3)


def proportional_noise(rng):
    return inverted(rng, sigmoid, DOSES, "dose_response", [2, 40], lambda y: 0.05 * y, 2, loss="relative")


def two_groups(rng):
    x, labels = np.tile(DOSES, 2), np.repeat(["a", "b"], DOSES.size)
    y = sigmoid(x, np.where(labels == "a", 40, 100)) + 0.08 * rng.normal(size=x.size)
    parallel, free = (
        gradfit.fit(x, y, "dose_response", group=labels, share=["top", "bottom", *more])
        for more in (["hill"], [])
    )
    return {
        "potency": holds(parallel.derive("ec50[b]/ec50[a]"), 2.5),
        "EC10": holds(parallel.effective_dose(10, "a"), 40 / 9 ** (1 / 1.1)),
        "F test of the slopes": gradfit.compare(parallel, free).p_value > 0.05,
        "lack of fit": parallel.lack_of_fit.p_value > 0.05,
    }


def sparse_groups(rng):
    x, labels = np.tile(np.geomspace(1, 1000, 6), 2), np.repeat(["a", "b"], 6)
    y = sigmoid(x, np.where(labels == "a", 40, 100)) + 0.15 * rng.normal(size=x.size)
    parallel = gradfit.fit(x, y, "dose_response", group=labels, share=["top", "bottom", "hill"])
    return {"potency": holds(parallel.derive("ec50[b]/ec50[a]"), 2.5)}


def quantal(rng, dispersion=1.0, trials=40):
    p = 1 / (1 + (6 / QUANTAL) ** 2)
    if dispersion > 1:
        size = (trials - dispersion) / (dispersion - 1)
        p = rng.beta(p * size, (1 - p) * size)
    result = gradfit.fit(QUANTAL, rng.binomial(trials, p), LOGIT, loss="binomial", trials=trials)
    found = {"ld50": holds(result.params["ld50"], 6), "hill": holds(result.params["hill"], 2)}
    return found | {"EC10": holds(result.effective_dose(10), 2)}


def small_groups(rng):
    return quantal(rng, trials=5)


def overdispersed(rng):
    return quantal(rng, dispersion=3.0)


def errors_in_x(rng):
    x = np.linspace(0, 10, 30)
    y = 5 * np.exp(-x / 2) + 1 + 0.05 * rng.normal(size=30)
    result = gradfit.fit(
        x + 0.15 * rng.normal(size=30), y, "exponential + constant", sigma=0.05, sigma_x=0.15
    )
    return {"tau": holds(result.params["tau"], 2)}


def covariance(rng):
    x = np.linspace(0, 10, 30)
    matrix = 0.002 * np.eye(30) + 0.01 * np.exp(-np.abs(x - x[:, None]))
    y = rng.multivariate_normal(5 * np.exp(-x / 2) + 1, matrix)
    return {"tau": holds(gradfit.fit(x, y, "exponential + constant", sigma=matrix).params["tau"], 2)}


CASES = [
    line,
    dose_response,
    proportional_noise,
    two_groups,
    sparse_groups,
    quantal,
    small_groups,
    overdispersed,
    errors_in_x,
    covariance,
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Not every reading")
    for case in (case for case in CASES if options.only in case.__name__):
        runs = [case(np.random.default_rng(options.first + seed)) for seed in range(options.runs)]
        shares = (f"{name} {100 * np.mean([run[name] for run in runs]):.1f} %" for name in runs[0])
        print(f"{case.__name__}: {', '.join(shares)}", flush=True)


if __name__ == "__main__":
    main()

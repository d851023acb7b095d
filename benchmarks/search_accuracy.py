"""How often the search for starts finds the best fit, and how many of NIST's certified digits come out.

python benchmarks/search_accuracy.py [--seeds 40] [--first 0] [--only later]
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from formulas import DEVELOPMENT, LATER, UNUSUAL, draw
from given_starts import beside_scipy, published

import gradfit

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared" / "data"
sys.path.insert(0, str(ROOT / "tests"))
import nist  # noqa: E402


def reaches_the_truth(entry, seed):
    formula, x, y, truth = draw(entry, seed)
    return gradfit.fit(x, y, formula).rss <= gradfit.fit(x, y, formula, start=truth).rss * (1 + 1e-6)


def everyday(title, formulas, seeds):
    missed = {
        name: [seed for seed in seeds if not reaches_the_truth(entry, seed)]
        for name, entry in formulas.items()
    }
    total = len(formulas) * len(seeds)
    reached = total - sum(map(len, missed.values()))
    print(f"{title}, {len(formulas)} formulas: {reached} of {total} draws ({reached / total:.2%})")
    for name, failures in missed.items():
        if failures:
            print(f"  {name} missed on seeds {failures}")


def digits(result, problem, field, most=11):
    found = {name: getattr(estimate, field) for name, estimate in result.params.items()}
    return nist.digits(found, problem.values if field == "value" else problem.stderr, most)


def certified(seeds=range(20)):
    problems = {name: nist.nonlinear(SHARED, name) for name in nist.NONLINEAR}
    fits = [
        (name, gradfit.fit(p.x, p.y, p.formula, start=start), p)
        for name, p in problems.items()
        for start in p.starts
    ]
    values = [digits(result, p, "value") for _, result, p in fits]
    errors = [digits(result, p, "stderr") for name, result, p in fits if name != "Lanczos1"]
    print(
        f"NIST nonlinear, {len(fits)} starts: at least {min(values):.1f} digits, mean {np.mean(values):.1f}"
    )
    print(f"  standard errors, Lanczos1 aside: at least {min(errors):.1f} digits")
    solved = sum(
        all(nist.reaches(gradfit.fit(p.x, p.y, p.formula, seed=seed).rss, p) for p in problems.values())
        for seed in seeds
    )
    print(f"  no start: all {len(problems)} reach the certified rss for {solved} of {len(seeds)} seeds")
    linear = [nist.linear(SHARED, name) for name in nist.LINEAR]
    least = min(digits(gradfit.fit(p.x, p.y, p.formula), p, "value", 15) for p in linear)
    print(f"NIST linear, {len(linear)} problems: at least {least:.1f} digits")


def other_published(seeds=range(10)):
    problems = published(SHARED).values()
    solved = sum(
        all(p.is_solved(gradfit.fit(p.x, p.y, p.model, seed=seed).rss) for p in problems) for seed in seeds
    )
    ours = sum(p.is_solved(gradfit.fit(p.x, p.y, p.model, start=p.start).rss) for p in problems)
    scipys = sum(p.scipy_solves_it() for p in problems)
    print(f"Published, no start: all {len(problems)} reach the best rss for {solved} of {len(seeds)} seeds")
    print(f"  from the published start: {ours} do, and {scipys} with SciPy")


def from_random_starts(seeds):
    formulas = (DEVELOPMENT | LATER).values()
    ours, scipys = np.array([beside_scipy(entry, seed) for entry in formulas for seed in seeds]).T
    worse, better = (ours > scipys * (1 + 1e-6)).sum(), (ours < scipys * (1 - 1e-4)).sum()
    print(f"curve_fit from {ours.size} random starts: worse than SciPy's in {worse}, better in {better}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40, help="draws of each formula")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--only", choices=["development", "later", "unusual", "starts", "published"])
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.seeds)
    if options.only in (None, "development"):
        everyday("Development", DEVELOPMENT, seeds)
    if options.only in (None, "later"):
        everyday("Later", LATER, seeds)
    if options.only in (None, "unusual"):
        everyday("Unusual", UNUSUAL, seeds)
    if options.only in (None, "starts"):
        from_random_starts(seeds)
    if options.only in (None, "published"):
        if SHARED.is_dir():
            certified()
            other_published()
        else:
            print(f"The published problems are skipped: {SHARED} is absent.")


if __name__ == "__main__":
    main()

"""How often the search for starts finds the best fit, and how many of NIST's certified digits come out.

python benchmarks/search_accuracy.py [--seeds 40] [--first 0] [--only later]
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from formulas import DEVELOPMENT, LATER, draw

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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40, help="draws of each formula")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--only", choices=["development", "later", "nist"])
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.seeds)
    if options.only in (None, "development"):
        everyday("Development", DEVELOPMENT, seeds)
    if options.only in (None, "later"):
        everyday("Later", LATER, seeds)
    if options.only in (None, "nist"):
        if SHARED.is_dir():
            certified()
        else:
            print(f"NIST is skipped: {SHARED} is absent.")


if __name__ == "__main__":
    main()

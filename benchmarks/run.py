"""Time every feature beside its fastest peer, and list the worst ratio first.

python benchmarks/run.py [--scale 1 10] [--only TEXT] [PART ...]
"""

import argparse
import importlib
import re
import sys
from collections import Counter, defaultdict

from harness import measure

PARTS = (
    "core",
    "options",
    "everyday",
    "searching",
    "descent",
    "inference",
    "many",
    "groups",
    "ode",
    "instruments",
    "reading",
    "showing",
    "assays",
    "pointing",
)


def duration(seconds):
    unit, size = next(
        (unit, size) for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)) if seconds >= size
    )
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def rounded(number):
    return f"{float(f'{number:.2g}' if number < 100 else f'{number:.3g}'):g}"


def cells(found):
    """The time, the ratio, in bold where it is short of the goal, and the memory."""
    if found is None:
        return "", "", ""
    ratio = f"**{rounded(found.ratio)}**" if found.ratio < found.case.goal else rounded(found.ratio)
    return duration(found.seconds), ratio + " DISAGREE" * (not found.agrees), rounded(found.megabytes)


def line(*texts):
    return f"| {' | '.join(texts)} |"


def row(found):
    """One case, with a measurement or None for each scale."""
    case = next(filter(None, found)).case
    goals = dict.fromkeys(rounded(own.case.goal) for own in found if own)
    return line(case.name, case.peer_name, "; ".join(goals), *(cell for own in found for cell in cells(own)))


def measurements(parts, scale, only):
    """Each with a key that is the same at every scale."""
    seen = Counter()
    for part in parts:
        for case in importlib.import_module(part).cases(scale):
            seen[kind := (part, re.sub(r"[\d,]+", "", case.name + case.peer_name))] += 1
            if only in case.name:
                print(row([found := measure(case)]), file=sys.stderr, flush=True)
                yield (kind, seen[kind]), found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--scale", type=int, nargs="+", default=[1, 10], help="factors on the inputs' sizes")
    parser.add_argument("--only", default="", help="only the cases with this in their name")
    options = parser.parse_args()
    table = defaultdict(lambda: [None] * len(options.scale))
    for column, scale in enumerate(options.scale):
        for key, found in measurements(options.parts, scale, options.only):
            table[key][column] = found
    heads = [f"{head}{f' at {s}x' * (s != 1)}" for s in options.scale for head in ("time", "ratio", "MB")]
    print(line("case", "peer", "goal", *heads), line(*["---"] * (3 + len(heads))), sep="\n")
    for found in sorted(table.values(), key=lambda found: min(m.ratio / m.case.goal for m in found if m)):
        print(row(found))
    return 0 if all(m.agrees for found in table.values() for m in found if m) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Time every feature beside its fastest peer, and list the worst ratio first.

python benchmarks/run.py [--scale 10] [--only TEXT] [PART ...]
"""

import argparse
import importlib
import sys

from harness import measure

PARTS = ("core", "descent", "inference", "many", "showing")


def duration(seconds):
    return (
        f"{seconds:.3g} s"
        if seconds >= 1
        else f"{seconds * 1e3:.3g} ms"
        if seconds >= 1e-3
        else f"{seconds * 1e6:.3g} µs"
    )


def row(case, found):
    flags = " short" * (found.ratio < case.goal) + " DISAGREE" * (not found.agrees)
    cells = (
        case.name,
        duration(found.seconds),
        case.peer_name,
        duration(found.peer_seconds),
        f"{found.ratio:.3g}{flags}",
        f"{case.goal:.2g}",
        f"{found.megabytes:.3g}",
    )
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--scale", type=int, default=1, help="10 for ten times larger inputs")
    parser.add_argument("--only", default="", help="only the cases with this in their name")
    options, rows, agreed = parser.parse_args(), [], True
    for part in options.parts:
        for case in importlib.import_module(part).cases(options.scale):
            if options.only in case.name:
                found = measure(case)
                rows.append((found.ratio / case.goal, row(case, found)))
                agreed &= found.agrees
                print(rows[-1][1], file=sys.stderr, flush=True)
    print("| case | gradfit | peer | peer's time | ratio | goal | MB |\n" + "| --- " * 7 + "|")
    print("\n".join(text for _, text in sorted(rows)))
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())

"""How often the peak search is right on measured spectra, whose counts and apexes are model-labelled.

python benchmarks/measured_spectra.py
"""

import json
from pathlib import Path

import numpy as np

import gradfit

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data" / "spectra"
EVERY_POINT = slice(None)


def cases():
    return json.loads((FOLDER / "cases.json").read_text())


def fitted(case, model="peaks", rows=EVERY_POINT):
    x, y, *sigma = np.loadtxt(FOLDER / f"{case['name']}.csv", delimiter=",", skiprows=1)[rows].T
    return gradfit.fit(x, y, model, sigma=sigma[0] if sigma else None)


def has_the_count(case, result):
    return case["count"][0] <= len(result.peaks) <= case["count"][1]


def is_right(case, result):
    """The count, the sign, and a peak at every apex."""
    centers = np.array([peak.center.value for peak in result.peaks])
    placed = all((np.abs(centers - apex) <= case["tolerance"]).any() for apex in case["apexes"])
    signed = all((peak.height.value < 0) == case["dips"] for peak in result.peaks)
    return has_the_count(case, result) and placed and signed


def areas_agree(case, result):
    """For each isolated peak, with plain integration over a local baseline."""
    for apex, area, tolerance in case.get("areas", []):
        nearest = min(result.peaks, key=lambda peak: abs(peak.center.value - apex), default=None)
        yield nearest is not None and abs(abs(nearest.area.value) / area - 1) <= tolerance


def report(label, judge, model="peaks", rows=EVERY_POINT):
    wrong = [case["name"] for case in cases() if not judge(case, fitted(case, model, rows))]
    print(f"{label}: {len(cases()) - len(wrong)} of {len(cases())}. Wrong: {', '.join(wrong) or 'none'}")


if __name__ == "__main__":
    for model in ("peaks", "auto", "gaussians + line", "pseudo_voigts + poly"):
        report(f"{model}, count and apexes", is_right, model)
    report("peaks, less 5 and 3 points at the ends", is_right, rows=slice(5, -3))
    for first in (0, 1):
        report(
            f"peaks, the count on every second point from {first}", has_the_count, rows=slice(first, None, 2)
        )
    agree = [verdict for case in cases() if "areas" in case for verdict in areas_agree(case, fitted(case))]
    print(f"peaks, areas: {sum(agree)} of {len(agree)}")

"""Single fits, searches and predictions beside SciPy, NumPy, lmfit and fityk."""

import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import lmfit
import numpy as np
from harness import Case
from scipy import optimize, special
from spectra import spectrum

import gradfit

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
import nist

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
LOG_16 = np.log(16)


def bell(x, a, m, s, c):
    return a * np.exp(-0.5 * ((x - m) / s) ** 2) + c


def gaussians(x, *p):
    return sum(
        h * np.exp(-LOG_16 * ((x - c) / w) ** 2) for h, c, w in zip(p[::3], p[1::3], p[2::3], strict=True)
    )


def voigt(x, area, center, sigma, gamma):
    return area * special.voigt_profile(x - center, sigma, gamma)


# A function for the peer, its true values, and text for gradfit where that is not the function itself.
FUNCTIONS = {
    "log": (lambda x, a, b: a * np.log(x + b), [2, 0.5], None),
    "pow": (lambda x, a, b, c: a * x**b + c, [2, 0.7, 1], None),
    "sin": (lambda x, a, w, p: a * np.sin(w * x + p), [2, 0.6, 1], None),
    "erf": (lambda x, a, m, w: a * special.erf((x - m) / w), [2, 5, 1.5], None),
    "lorentzian": (lambda x, h, c, w: h / (1 + 4 * ((x - c) / w) ** 2), [2, 5, 1.5], "lorentzian"),
    "voigt": (voigt, [2, 5, 0.5, 0.4], "voigt"),
    "pseudo_voigt": (
        lambda x, h, c, w, f: (
            h * (f / (1 + 4 * ((x - c) / w) ** 2) + (1 - f) * np.exp(-LOG_16 * ((x - c) / w) ** 2))
        ),
        [2, 5, 1.5, 0.5],
        "pseudo_voigt",
    ),
    "pearson7": (
        lambda x, h, c, w, m: h * (1 + 4 * (2 ** (1 / m) - 1) * ((x - c) / w) ** 2) ** -m,
        [2, 5, 1.5, 2],
        "pearson7",
    ),
    "skew_normal": (
        lambda x, h, c, s, a: h * np.exp(-0.5 * ((x - c) / s) ** 2) * special.ndtr(a * (x - c) / s),
        [2, 4, 1.5, 3],
        "skew_normal",
    ),
    "emg": (
        lambda x, h, c, s, t: (
            h * np.exp(0.5 * (s / t) ** 2 - (x - c) / t) * special.erfc((s / t - (x - c) / s) / 2**0.5)
        ),
        [2, 4, 0.5, 1],
        "emg",
    ),
}


def rss_with_errors(result):
    assert all(p.stderr > 0 for p in result.params.values())
    return result.rss


def by_scipy(function, x, y, start, curve_fit=optimize.curve_fit):
    """Returns a call whose answer is the fitted curve, which is compared outside the timing."""
    return lambda: (curve_fit(function, x, y, start)[0], lambda popt: np.sum((y - function(x, *popt)) ** 2))


def _rss(answer):
    return answer[1](answer[0]) if isinstance(answer, tuple) else answer


def as_low(ours, theirs):
    return _rss(ours) <= _rss(theirs) * (1 + 1e-6)


def started(name, function, truth, model, x, rng, goal=2.0):
    y = function(x, *truth) + rng.normal(0, 0.02, x.size)
    near = np.array(truth) * rng.uniform(0.95, 1.05, len(truth))
    # A shape's parameters are not the peer's, so its start is the same curve in its own terms.
    start = {
        k: p.value
        for k, p in gradfit.fit(
            x[:: x.size // 2000 + 1], function(x, *near)[:: x.size // 2000 + 1], model
        ).params.items()
    }
    return Case(
        f"{name}, {x.size:,} points",
        lambda: rss_with_errors(gradfit.fit(x, y, model, start=start)),
        "curve_fit",
        by_scipy(function, x, y, near),
        as_low,
        goal,
    )


def local_fits(scale, rng):
    four = [1, 2, 1, 0.8, 4, 1.2, 1.3, 6, 0.9, 0.6, 8, 1.5]
    for n, goal in ((1000, 10), (1_000_000, 30)):
        yield started(
            "4 Gaussians", gaussians, four, "gaussians(4)", np.linspace(0, 10, n * scale), rng, goal
        )
    x, truth = np.arange(64.0 * scale), [1, 30 * scale, 5 * scale, 0.1]
    yield started("a Gaussian as text", bell, truth, "a*exp(-0.5*((x-m)/s)**2)+c", x, rng)
    yield started("a Gaussian as a function", bell, truth, bell, x, rng)
    y, near = bell(x, *truth) + rng.normal(0, 0.02, x.size), np.array(truth) * rng.uniform(0.95, 1.05, 4)
    ours = by_scipy(bell, x, y, near, gradfit.curve_fit)
    yield Case(f"gradfit.curve_fit, {x.size} points", ours, "curve_fit", by_scipy(bell, x, y, near), as_low)
    for name, (function, truth, text) in FUNCTIONS.items():
        for n in (200, 100_000):
            yield started(name, function, truth, text or function, np.linspace(0.1, 10, n * scale), rng)

    def untraced(x, a, tau, c):
        return np.convolve(a * np.exp(-x / tau), np.ones(9) / 9, "same") + c

    yield started(
        "an untraced function", untraced, [2, 2, 0.5], untraced, np.linspace(0, 10, 2000 * scale), rng
    )


def polynomials(scale, rng):
    for n, goal in ((100 * scale, 2), (10_000_000, 10)):
        x = rng.uniform(0, 10, n)
        y = np.sin(x / 3) + rng.normal(0, 0.1, n)
        for model, degree in (("line", 1), ("poly(5)", 5)):
            yield Case(
                f"{model}, {n:,} points",
                lambda x=x, y=y, model=model: rss_with_errors(gradfit.fit(x, y, model)),
                "numpy.polyfit",
                lambda x=x, y=y, degree=degree: (
                    np.polyfit(x, y, degree, cov=True)[0],
                    lambda c: np.sum((y - np.polyval(c, x)) ** 2),
                ),
                as_low,
                goal,
            )


def predictions(scale, rng):
    x, four = np.linspace(0, 10, 1000), [1, 2, 1, 0.8, 4, 1.2, 1.3, 6, 0.9, 0.6, 8, 1.5]
    result = gradfit.fit(x, gaussians(x, *four), "gaussians(4)")
    for n in (100, 1_000_000):
        new = rng.uniform(0, 10, n * scale)
        yield Case(
            f"predict, {new.size:,} points",
            lambda new=new: result.predict(new),
            "NumPy",
            lambda new=new: gaussians(new, *four),
            np.allclose,
        )


def certified():
    problems = [nist.nonlinear(SHARED, name) for name in nist.NONLINEAR]

    def by_lmfit(problem, code):
        columns = problem.x if isinstance(problem.x, dict) else {"x": problem.x}
        with warnings.catch_warnings(action="ignore"):
            found = lmfit.minimize(
                lambda p: eval(code, vars(np), columns | p.valuesdict()) - problem.y,
                lmfit.create_params(**problem.starts[0]),
                nan_policy="propagate",
            )
        return found.chisqr

    compiled = [compile(problem.formula, "NIST", "eval") for problem in problems]
    yield Case(
        "27 NIST problems, no start",
        lambda: [gradfit.fit(p.x, p.y, p.formula).rss for p in problems],
        "lmfit from NIST's first start",
        lambda: list(map(by_lmfit, problems, compiled)),
        lambda ours, _: all(map(nist.reaches, ours, problems)),
        goal=0.5,
    )


def by_fityk(drawn, folder):
    path = Path(folder) / "spectrum.xy"
    np.savetxt(path, np.column_stack([drawn.x, drawn.y]))
    script = [f"@0 < '{path}'", "S = 1", "guess Linear", *["guess Gaussian", "fit"] * drawn.count, "info fit"]
    output = subprocess.run(
        ["cfityk", "-q", "-I", "-n", "-c", "; ".join(script)], capture_output=True, text=True
    ).stdout
    return float(re.findall(r"WSSR=(\S+)", output)[-1])


def peak_searches(rng):
    drawn = (spectrum(seed, units=False) for seed in rng.integers(2**31, size=80))
    rising = [d for d in drawn if list(d.truth.values())[2] > 0][:30]  # fityk's guess finds no dips.
    if shutil.which("cfityk"):
        with tempfile.TemporaryDirectory() as folder:
            yield Case(
                "gaussians + line, 30 spectra, count unknown",
                lambda: [gradfit.fit(d.x, d.y, "gaussians + line").rss for d in rising],
                "cfityk told the count",
                lambda: [by_fityk(d, folder) for d in rising],
                lambda ours, theirs: np.mean(np.array(ours) <= np.array(theirs) * 1.001) > 0.9,
                goal=5,
            )

    def counts(k):
        spectra = [
            spectrum(seed, (k, k), points=500 * k, gaps=(1.5, 6)) for seed in rng.integers(2**31, size=5)
        ]
        return lambda: {len(gradfit.fit(d.x, d.y, "gaussians + line").peaks) for d in spectra}

    yield Case(
        "5 spectra of 200 peaks on 100,000 points",
        counts(200),
        "gradfit, 20 peaks on 10,000 points",
        counts(20),
        lambda many, few: (many, few) == ({200}, {20}),
        goal=1 / 15,
    )


def cases(scale):
    rng = np.random.default_rng()
    yield from local_fits(scale, rng)
    yield from polynomials(scale, rng)
    yield from predictions(scale, rng)
    if scale == 1:
        yield from certified() if SHARED.is_dir() else ()
        yield from peak_searches(rng)

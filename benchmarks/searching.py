"""Fits with no start, beside peers that guess, search or are told what gradfit has to find."""

import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import lmfit
import numpy as np
from core import as_low, bell, by_scipy, rss_with_errors
from harness import Case
from lmfit import models
from scipy import optimize
from spectra import spectrum

import gradfit

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
import nist

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
# Text for gradfit, the curve, and lmfit's model with a `guess`.
NAMED = {
    "gaussian + constant": (lambda x: bell(x, 2, 5, 1, 0.3), models.GaussianModel),
    "voigt + constant": (lambda x: 2 / (1 + (x - 5) ** 2) + bell(x, 1, 5, 1, 0.3), models.VoigtModel),
    "exponential + constant": (lambda x: 3 * np.exp(-x / 2) + 0.5, models.ExponentialModel),
    "sine + constant": (lambda x: 2 * np.sin(3 * x + 1) + 0.5, models.SineModel),
}


def noisy(curve, n, rng):
    x = np.linspace(0, 10, n)
    return x, curve(x) + rng.normal(0, 0.03, n)


def guessed(kind, x, y):
    """lmfit's own way to do without a start."""
    model = kind()
    start = model.guess(y, x=x) + (level := models.ConstantModel(prefix="level_")).make_params(c=0)
    with warnings.catch_warnings(action="ignore"):
        return (model + level).fit(y, start, x=x)


def named(text, n, rng):
    curve, kind = NAMED[text]
    x, y = noisy(curve, n, rng)
    return Case(
        f"{text}, no start, {n:,} points",
        lambda: rss_with_errors(gradfit.fit(x, y, text)),
        "lmfit's guess and fit",
        lambda: guessed(kind, x, y).chisqr,
    )


def formulas(n, rng):
    def decay(x, a, tau, c):
        return a * np.exp(-x / tau) + c

    def two_decays(x, a, fast, b, slow, c):
        return a * np.exp(-x / fast) + b * np.exp(-x / slow) + c

    x, y = noisy(NAMED["exponential + constant"][0], n, rng)
    yield Case(
        f"gradfit.curve_fit of a decay, no start, {n:,} points",
        by_scipy(decay, x, y, None, gradfit.curve_fit),
        "curve_fit from its default of ones",
        by_scipy(decay, x, y, None),
        as_low,
    )
    for function, truth in ((bell, (2, 7, 0.2, 0.3)), (two_decays, (3, 0.4, 2, 3, 0.5))):
        x, y = noisy(lambda x, function=function, truth=truth: function(x, *truth), n, rng)

        def evolved(function=function, x=x, y=y, truth=truth):
            few = slice(None, None, n // 200)
            found = optimize.differential_evolution(
                lambda p: ((function(x[few, None], *p) - y[few, None]) ** 2).sum(axis=0),
                [(0.01, 10)] * len(truth),
                vectorized=True,
                updating="deferred",
                polish=False,
            )
            return by_scipy(function, x, y, found.x)()

        yield Case(
            f"{function.__name__} as a function, no start, {n:,} points",
            lambda function=function, x=x, y=y: rss_with_errors(gradfit.fit(x, y, function)),
            "differential_evolution in given bounds, then curve_fit",
            evolved,
            as_low,
        )


def choices(n, rng):
    x, y = noisy(lambda x: np.polyval([0.01, -0.2, 1, 2], x), n, rng)

    def by_bic():
        costs = [np.polyfit(x, y, degree, full=True)[1][0] for degree in range(11)]
        return costs[np.argmin(n * np.log(costs) + np.arange(11) * np.log(n))]

    def alike(ours, theirs):
        """Two rules for choosing may differ by a parameter that gains next to nothing."""
        return ours <= theirs * (1 + 25 / n)

    yield Case(f"poly, {n:,} points", lambda: gradfit.fit(x, y, "poly").rss, "polyfit and BIC", by_bic, alike)
    u, v = noisy(NAMED["gaussian + constant"][0], n, rng)
    shapes = ("Gaussian", "Lorentzian", "Voigt", "PseudoVoigt", "Pearson7", "SkewedGaussian")
    others = ("Exponential", "Sine", "Step", "Quadratic")
    for text, names in (("peaks", shapes), ("auto", shapes + others)):
        kinds = [getattr(models, f"{name}Model") for name in names]
        yield Case(
            f"{text}, {n:,} points",
            lambda text=text: gradfit.fit(u, v, text).rss,
            f"lmfit's guess and fit for {len(kinds)} models",
            lambda kinds=kinds: min((guessed(kind, u, v) for kind in kinds), key=lambda fit: fit.bic).chisqr,
            alike,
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


def peak_searches(scale, rng):
    seeds = rng.integers(2**31, size=80)
    drawn = (spectrum(seed, units=False, points=spectrum(seed).x.size * scale) for seed in seeds)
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


def long_spectra(rng):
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


def whole_spectra(rng):
    """Long tails reach every point, which makes these the dearest peaks."""
    drawn = spectrum(rng.integers(2**31), (50, 50), "voigt", points=4000, gaps=(1.5, 6))
    yield Case(
        "peaks on 50 Voigts and 4,000 points",
        lambda: gradfit.fit(drawn.x, drawn.y, "peaks").rss,
        "gradfit, told the model and the truth",
        lambda: gradfit.fit(drawn.x, drawn.y, "voigts(50) + line", start=drawn.truth).rss,
        lambda ours, theirs: ours < 1.1 * theirs,
        goal=0.01,
    )


def cases(scale):
    rng = np.random.default_rng()
    for n in (200 * scale, 20_000 * scale):
        yield from (named(text, n, rng) for text in NAMED)
        yield from formulas(n, rng)
        yield from choices(n, rng)
    yield from peak_searches(scale, rng)
    if scale == 1:  # Their sizes are a part of what they are.
        yield from certified() if SHARED.is_dir() else ()
        yield from long_spectra(rng)
        yield from whole_spectra(rng)

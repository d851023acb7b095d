"""Responses, Shirley backgrounds, complex data and spots. The peers are given a start."""

import numpy as np
from complex_accuracy import CIRCUITS, RESONATORS, drawn
from harness import Case
from scipy import integrate, optimize, special

import gradfit

FEW = 100  # The curves of a batch that SciPy's loop is given.


def close(ours, theirs):
    return np.allclose(ours[: len(theirs)], theirs, rtol=0.01)


def by_deviance(model, counts, start):
    def residuals(p):
        fitted = np.maximum(model(*p), 1e-9)
        return np.sign(counts - fitted) * np.sqrt(2 * special.kl_div(counts, fitted).clip(0))

    return optimize.leastsq(residuals, start)[0]


def decays(scale, rng):
    t = np.arange(256) * 0.05
    irf = np.exp(-0.5 * ((t - 1.5) / 0.12) ** 2)

    def model(shift, c, *terms):
        decay = sum(a * np.exp(-t / tau) for a, tau in zip(terms[::2], terms[1::2], strict=True))
        return np.convolve(np.interp(t - shift, t, irf / irf.sum()), decay)[: t.size] + c

    def case(name, text, start, count):
        truths = start * rng.uniform(0.7, 1.4, (count, len(start)))
        image = rng.poisson([model(*truth) for truth in truths]).astype(float)
        call = {"x": t, "irf": irf}, image if count > 1 else image[0], f"convolve({text}, irf, shift) + c"
        given = dict(zip(("shift", "c", "b", "fast", "a", "tau"), start, strict=False))

        def ours():
            if count > 1:
                return gradfit.fit_many(*call, loss="poisson").values["tau"]
            return [gradfit.fit(*call, loss="poisson", start=given).params["tau"].value]

        return Case(
            f"{name}, {count:,} of 256 channels",
            ours,
            "leastsq on the deviance",
            lambda: [by_deviance(model, counts, start)[-1] for counts in image[:FEW]],
            close,
            goal=20 if count > 1 else 2,
            peer_share=min(1, FEW / count),
        )

    two = "b*exp(-x/fast) + a*exp(-x/tau)", [0.02, 2, 600, 0.5, 600, 3]
    yield case("lifetime image, one decay", "a*exp(-x/tau)", [0.02, 2, 200, 2.5], 16_384 * scale)
    yield case("lifetime image, two decays", *two, 16_384 * scale)
    yield case("two lifetimes from a start", *two, 1)


def shirley(scale, rng):
    x = np.linspace(80, 94, 300 * scale)

    def model(x, level, factor, *lines):
        peaks = sum(a * special.voigt_profile(x - c, s, g) for a, c, s, g in np.reshape(lines, (-1, 4)))
        return peaks + level + factor * integrate.cumulative_trapezoid(peaks, x, initial=0)

    truth = np.array([100, 0.1, 4000, 84, 0.3, 0.2, 3000, 87.7, 0.3, 0.2])
    y, start = (
        model(x, *truth) + rng.normal(0, 15, x.size),
        np.add(truth, [20, 0.02, *[300, 0.1, 0.05, 0.05] * 2]),
    )
    yield Case(
        f"two Voigts on a Shirley background, {x.size:,} points",
        lambda: [peak.area.value for peak in gradfit.fit(x, y, "voigts(2) + shirley").peaks],
        "curve_fit",
        lambda: optimize.curve_fit(model, x, y, start)[0][[2, 6]],
        close,
    )


def randles(f, R0, Q1, n1, R1, W):
    return R0 + 1 / (Q1 * (2j * np.pi * f) ** n1 + 1 / (R1 + W / np.sqrt(2j * np.pi * f)))


def notch(f, a, alpha, delay, Ql, Qc, phi, fr):
    dip = Ql / Qc * np.exp(1j * phi) / (1 + 2j * Ql * (f / fr - 1))
    return a * np.exp(1j * (alpha - 2 * np.pi * (f - 6e9) * delay)) * (1 - dip)


def sweep(name, text, function):
    """Both sides start 20 % off, but for the resonance's place."""
    f, z, truth = drawn(text, 1)
    start = {
        key: truth[key] * (1.2 if key != "fr" else 1)
        for key in function.__code__.co_varnames[1 : len(truth) + 1]
    }

    def peer():
        best = optimize.leastsq(
            lambda p: (function(f, *p) - z).view(float), list(start.values()), epsfcn=1e-20
        )[0]
        return np.sum(np.abs(function(f, *best) - z) ** 2)

    yield Case(f"{name}, from a start", lambda: gradfit.fit(f, z, text, start=start).rss, "leastsq", peer)
    if function is randles:
        box = [np.log([0.3, 1] if key == "n1" else [v / 30, v * 300]) for key, v in start.items()]

        def cost(logs):
            return np.sum(np.abs(function(f, *np.exp(logs)) - z) ** 2)

        yield Case(
            f"{name}, no start",
            lambda: gradfit.fit(f, z, text).rss,
            "differential_evolution within four decades",
            lambda: optimize.differential_evolution(cost, box, rng=0).fun,
        )


def spots(scale, rng):
    x, y = (grid.ravel() for grid in np.meshgrid(np.arange(11.0), np.arange(11.0)))

    def model(_, height, x0, y0, fwhm, offset):
        return height * 16 ** -(((x - x0) ** 2 + (y - y0) ** 2) / fwhm**2) + offset

    truths = rng.uniform([100, 3.5, 3.5, 2.5, 4], [300, 6.5, 6.5, 4, 9], (20_000 * scale, 5))
    stack = rng.poisson(model(None, *truths.T[..., None])).astype(float)
    yield Case(
        f"spots, {len(stack):,} of 11 by 11 pixels",
        lambda: gradfit.fit_many(None, stack.reshape(-1, 11, 11), "spot").values["center_x"],
        "a loop of curve_fit",
        lambda: [
            optimize.curve_fit(model, x, z, [z.max(), x[z.argmax()], y[z.argmax()], 3, 5])[0][1]
            for z in stack[:FEW]
        ],
        close,
        goal=20,
        peer_share=FEW / len(stack),
    )


def cases(scale):
    rng = np.random.default_rng(0)
    for family in (decays, shirley, spots):
        yield from family(scale, rng)
    if scale == 1:
        yield from sweep("a Randles circuit", CIRCUITS["Randles with Q"], randles)
        yield from sweep("a notch resonator", RESONATORS["notch"], notch)

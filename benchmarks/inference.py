"""Errors, intervals, refits, losses and saved fits, beside SciPy and lmfit."""

import tempfile
from functools import partial
from pathlib import Path

import lmfit
import numpy as np
from harness import Case
from scipy.optimize import curve_fit, least_squares, minimize

import gradfit


def decay(x, a, tau, c):
    return a * np.exp(-x / tau) + c


def peak(x, a, m, s, c):
    return a * np.exp(-((x - m) ** 2) / (2 * s**2)) + c


def two_decays(x, a, tau, b, slow, c):
    return a * np.exp(-x / tau) + b * np.exp(-x / slow) + c


TRUTHS = {
    decay: {"a": 9.0, "tau": 2.5, "c": 1.0},
    peak: {"a": 9.0, "m": 4.6, "s": 1.2, "c": 1.0},
    two_decays: {"a": 30.0, "tau": 0.4, "b": 15.0, "slow": 2.5, "c": 1.0},
}


def sample(function, n):
    x = np.linspace(0, 10, n)
    return x, function(x, *TRUTHS[function].values()) + np.random.default_rng().normal(0, 0.2, n)


def same_ends(tolerance):
    """Each end agrees to this share of the interval's width."""

    def agree(ours, theirs):
        return bool((np.abs(np.subtract(ours, theirs)) <= tolerance * np.diff(theirs)).all())

    return agree


def close(tolerance):
    return lambda ours, theirs: np.allclose(ours, theirs, rtol=tolerance, atol=0)


def bootstrap(function, n):
    (x, y), start = sample(function, n), TRUTHS[function]

    def ours():
        return list(gradfit.fit(x, y, function, start=start).bootstrap(1000).values())

    def peer():
        best, rng = curve_fit(function, x, y, list(start.values()))[0], np.random.default_rng(0)
        fitted = function(x, *best)
        refits = [curve_fit(function, x, fitted + rng.choice(y - fitted, n), best)[0] for _ in range(1000)]
        return np.quantile(refits, [0.025, 0.975], axis=0).T

    name = f"1,000 bootstrap refits, {function.__name__}, {n:,} points"
    return Case(name, ours, "curve_fit loop", peer, same_ends(0.15), goal=50)


def conf_interval(function, x, y):
    start = lmfit.create_params(**TRUTHS[function])
    fitter = lmfit.Minimizer(lambda p: function(x, **p.valuesdict()) - y, start)
    found = lmfit.conf_interval(fitter, fitter.minimize(), sigmas=[0.95])
    return [(ends[0][1], ends[-1][1]) for ends in found.values()]


def profile(function, n):
    (x, y), start = sample(function, n), TRUTHS[function]

    def ours():
        return list(gradfit.fit(x, y, function, start=start).profile().values())

    peer = partial(conf_interval, function, x, y)
    name = f"profile intervals, {function.__name__}, {n:,} points"
    # lmfit stops at a share of the value, which for a sharp centre is a few thousandths of the width.
    return Case(name, ours, "lmfit conf_interval", peer, same_ends(1e-2), goal=50)


def errors(n):
    (x, y), start = sample(peak, n), TRUTHS[peak]

    def ours():
        return [p.stderr for p in gradfit.fit(x, y, peak, start=start).params.values()]

    def peer():
        return np.sqrt(curve_fit(peak, x, y, list(start.values()))[1].diagonal())

    return Case(f"fit and stderr, {n:,} points", ours, "curve_fit", peer, close(1e-4))


def intervals(function, n):
    (x, y), start = sample(function, n), TRUTHS[function]

    def ours():
        return [p.interval for p in gradfit.fit(x, y, function, start=start).params.values()]

    peer = partial(conf_interval, function, x, y)
    # The default may find the noise uneven by chance, which the peer does not look for.
    return Case(
        f"default intervals, {function.__name__}, {n:,} points",
        ours,
        "lmfit conf_interval",
        peer,
        same_ends(0.5),
    )


def bands(n):
    (x, y), start = sample(peak, n), TRUTHS[peak]

    def ours():
        low, high = gradfit.fit(x, y, peak, start=start).band(x)
        return (high - low) / 2

    def peer():
        return lmfit.Model(peak).fit(y, x=x, **start).eval_uncertainty(sigma=0.95)

    return Case(f"fit and confidence band, {n:,} points", ours, "lmfit", peer, close(1e-2))


def cross_validation(n):
    (x, y), start = sample(peak, n), TRUTHS[peak]

    def peer():
        best, left = curve_fit(peak, x, y, list(start.values()))[0], np.empty(n)
        for out in np.random.default_rng(0).permutation(n) % 5 == np.arange(5)[:, None]:
            left[out] = y[out] - peak(x[out], *curve_fit(peak, x[~out], y[~out], best)[0])
        return np.sqrt(np.mean(left**2))

    def ours():
        return gradfit.fit(x, y, peak, start=start).cross_validate().rmse

    return Case(f"5-fold cross-validation, {n:,} points", ours, "curve_fit loop", peer, close(1e-5))


def robust(n):
    (x, y), start = sample(decay, n), TRUTHS[decay]
    y[3::10] += 20

    def ours():
        return [p.value for p in gradfit.fit(x, y, decay, start=start, loss="cauchy").params.values()]

    def peer():  # It is told the scale, which gradfit has to find.
        return least_squares(lambda p: decay(x, *p) - y, list(start.values()), loss="cauchy", f_scale=0.53).x

    return Case(f"cauchy loss, {n:,} points", ours, "least_squares", peer, close(2e-2))


def poisson(n):
    x, start = np.linspace(0, 10, n), TRUTHS[decay]
    y = np.random.default_rng().poisson(decay(x, *start.values()))

    def ours():
        return [p.value for p in gradfit.fit(x, y, decay, start=start, loss="poisson").params.values()]

    def cost(p):
        fading = np.exp(-x / p[1])
        f = p[0] * fading + p[2]
        pull = 1 - y / f
        return (f - y * np.log(f)).sum(), [pull @ fading, pull @ (fading * x) * p[0] / p[1] ** 2, pull.sum()]

    def peer():
        return minimize(cost, list(start.values()), jac=True, method="L-BFGS-B", bounds=[(1e-3, None)] * 3).x

    return Case(f"Poisson loss, {n:,} points", ours, "minimize, with a gradient", peer, close(1e-2))


def saving(n, folder):
    (x, y), start = sample(peak, n), TRUTHS[peak]
    ours_fit, peer_fit = gradfit.fit(x, y, peak, start=start), lmfit.Model(peak).fit(y, x=x, **start)

    def ours():
        ours_fit.save(folder / "fit.json")
        return gradfit.load(folder / "fit.json").predict(x)

    def peer():
        lmfit.model.save_modelresult(peer_fit, folder / "fit.sav")
        return lmfit.model.load_modelresult(folder / "fit.sav", funcdefs={"peak": peak}).eval(x=x)

    return Case(f"save, load and predict, {n:,} points", ours, "lmfit", peer, close(1e-5))


def cases(scale):
    yield from (intervals(decay, n * scale) for n in (15, 1000))
    for function, n in ((decay, 100), (peak, 200), (two_decays, 400)):
        yield bootstrap(function, n * scale)
        yield profile(function, n * scale)
    with tempfile.TemporaryDirectory() as folder:
        for n in (64 * scale, 100_000 * scale):
            yield from (case(n) for case in (errors, bands, cross_validation, robust, poisson))
            yield saving(n, Path(folder))

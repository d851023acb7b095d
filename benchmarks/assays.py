"""Errors in x, covariances, quantal data and calibration. Where the peer needs a start, both get it."""

import numpy as np
import odrpack
import statsmodels.api as sm
from harness import Case
from scipy import optimize, stats

import gradfit

DECAY, START = "a*exp(-x/tau) + c", {"a": 4.0, "tau": 1.5, "c": 0.5}


def decay(x, a, tau, c):
    return a * np.exp(-x / tau) + c


def decay_jacobian(x, a, tau, c):
    return np.array([fall := np.exp(-x / tau), a * fall * x / tau**2, np.ones(x.size)])


def errors(result):
    return [own.stderr for own in result.params.values()]


def same(ours, theirs):
    return bool(np.allclose(ours, theirs, rtol=1e-3))


def errors_in_x(n):
    rng, true_x = np.random.default_rng(0), np.linspace(0, 10, n)
    x, y = true_x + 0.1 * rng.normal(size=n), decay(true_x, 5, 2, 1) + 0.05 * rng.normal(size=n)

    def peer():
        derivatives = {
            "jac_beta": lambda x, b: decay_jacobian(x, *b),
            "jac_x": lambda x, b: -b[0] / b[1] * np.exp(-x / b[1]),
        }
        found = odrpack.odr_fit(
            lambda x, b: decay(x, *b), x, y, [*START.values()], weight_x=100.0, weight_y=400.0, **derivatives
        )
        return [*found.beta, *np.sqrt(found.cov_beta.diagonal())]

    def ours():
        result = gradfit.fit(x, y, DECAY, sigma=0.05, sigma_x=0.1, start=START)
        return [*map(float, result.params.values()), *errors(result)]

    return Case(f"errors in x, {n:,} points", ours, "odrpack, exact Jacobians", peer, same, goal=10)


def covariance(n):
    x = np.linspace(0, 10, n)
    matrix = 0.002 * np.eye(n) + 0.01 * np.exp(-np.abs(x - x[:, None]))
    y = decay(x, 5, 2, 1) + np.linalg.cholesky(matrix) @ np.random.default_rng(0).normal(size=n)

    def peer():
        found = optimize.curve_fit(
            decay, x, y, [*START.values()], matrix, True, jac=lambda *a: decay_jacobian(*a).T
        )
        return np.sqrt(found[1].diagonal())

    def ours():
        return errors(gradfit.fit(x, y, DECAY, sigma=matrix, start=START))

    return Case(f"a covariance matrix, {n:,} points", ours, "SciPy, exact Jacobian", peer, same)


def quantal(n):
    x = np.geomspace(1, 32, n)
    dead = np.random.default_rng(0).binomial(40, 1 / (1 + (6 / x) ** 2))

    def peer():
        counts, design = np.column_stack([dead, 40 - dead]), sm.add_constant(np.log(x))
        return sm.GLM(counts, design, sm.families.Binomial()).fit().bse

    def ours():
        return errors(gradfit.fit(x, dead, "expit(a + b*log(x))", loss="binomial", trials=40))

    return Case(f"binomial, {n:,} doses, no start", ours, "statsmodels GLM", peer, same)


def inverted(n):
    x = np.repeat(np.linspace(0, 6, 8), 3)
    result = gradfit.fit(x, decay(x, 5, 2, 1) + 0.02 * np.random.default_rng(4).normal(size=24), DECAY)
    values, matrix = [*map(float, result.params.values())], result.covariance
    readings, t = np.linspace(1.5, 5.5, n), stats.t.ppf(0.975, 21)

    def edge(x, y, side):
        gradient = decay_jacobian(np.array([x]), *values)[:, 0]
        return decay(x, *values) + side * t * np.sqrt(gradient @ matrix @ gradient + result.rss / 21) - y

    def peer():
        return [[optimize.brentq(edge, 0, 6, (y, side)) for side in (-1, 0, 1)] for y in readings]

    def ours():
        return [(own.interval[0], own.value, own.interval[1]) for own in result.invert(readings)]

    return Case(f"invert, {n:,} readings", ours, "SciPy's brentq", peer, same)


def cases(scale):
    yield from (errors_in_x(n * scale) for n in (100, 10_000))
    yield from (covariance(100 * scale), quantal(8 * scale), inverted(96 * scale))

"""Single fits of each shape and function from given starts, and predictions, beside SciPy and NumPy."""

import numpy as np
from harness import Case
from scipy import optimize, special

import gradfit

LOG_16 = np.log(16)


def bell(x, a, m, s, c):
    return a * np.exp(-0.5 * ((x - m) / s) ** 2) + c


def gaussians(x, *p):
    return sum(
        h * np.exp(-LOG_16 * ((x - c) / w) ** 2) for h, c, w in zip(p[::3], p[1::3], p[2::3], strict=True)
    )


def bell_jacobian(x, a, m, s, c):
    u = (x - m) / s
    shape = np.exp(-0.5 * u**2)
    by_m = a / s * shape * u
    return np.array([shape, by_m, by_m * u, np.ones(x.size)])


def gaussians_jacobian(x, *p):
    rows = np.empty((len(p), x.size))
    for k in range(0, len(p), 3):
        h, c, w = p[k : k + 3]
        u = (x - c) / w
        rows[k] = np.exp(-LOG_16 * u**2)
        rows[k + 1] = 2 * LOG_16 * h / w * rows[k] * u
        rows[k + 2] = rows[k + 1] * u
    return rows


# With these, which have a row for each parameter, SciPy is at its fastest.
JACOBIANS = {bell: bell_jacobian, gaussians: gaussians_jacobian}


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
    exact = {"jac": JACOBIANS[function], "col_deriv": True} if function in JACOBIANS else {}
    return lambda: (
        curve_fit(function, x, y, start, **exact)[0],
        lambda popt: np.sum((y - function(x, *popt)) ** 2),
    )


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
        "curve_fit, exact Jacobian" if function in JACOBIANS else "curve_fit",
        by_scipy(function, x, y, near),
        as_low,
        goal,
    )


def local_fits(scale, rng):
    four = [1, 2, 1, 0.8, 4, 1.2, 1.3, 6, 0.9, 0.6, 8, 1.5]
    for n, goal in ((1000, 10), (1_000_000, 30)):
        x = np.linspace(0, 10, n * scale)
        yield started("4 Gaussians", gaussians, four, "gaussians(4)", x, rng, goal)
        if x.size <= 1_000_000:  # As most people call SciPy: a function that has no Jacobian here.
            yield started("4 Gaussians", lambda *given: gaussians(*given), four, "gaussians(4)", x, rng, goal)
    x, truth = np.arange(64.0 * scale), [1, 30 * scale, 5 * scale, 0.1]
    yield started("a Gaussian as text", bell, truth, "a*exp(-0.5*((x-m)/s)**2)+c", x, rng)
    yield started("a Gaussian as a function", bell, truth, bell, x, rng)
    y, near = bell(x, *truth) + rng.normal(0, 0.02, x.size), np.array(truth) * rng.uniform(0.95, 1.05, 4)
    ours = by_scipy(bell, x, y, near, gradfit.curve_fit)
    yield Case(
        f"gradfit.curve_fit, {x.size} points",
        ours,
        "curve_fit, exact Jacobian",
        by_scipy(bell, x, y, near),
        as_low,
    )
    for name, (function, truth, text) in FUNCTIONS.items():
        for n in (200, 100_000):
            yield started(name, function, truth, text or function, np.linspace(0.1, 10, n * scale), rng)

    def untraced(x, a, tau, c):
        return np.convolve(a * np.exp(-x / tau), np.ones(9) / 9, "same") + c

    yield started(
        "an untraced function", untraced, [2, 2, 0.5], untraced, np.linspace(0, 10, 2000 * scale), rng
    )


def polynomials(scale, rng):
    for n, goal in ((100 * scale, 2), (1_000_000 * scale, 10 if scale == 10 else 2)):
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


def cases(scale):
    rng = np.random.default_rng()
    yield from local_fits(scale, rng)
    yield from polynomials(scale, rng)
    yield from predictions(scale, rng)

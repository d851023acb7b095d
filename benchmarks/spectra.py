"""Seeded spectra with known peaks, drawn with NumPy and SciPy alone."""

from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter
from scipy.special import voigt_profile

FWHM_PER_SIGMA = np.sqrt(8 * np.log(2))


def profile(shape, u, fraction):
    """A peak of height 1 and width 1; a Voigt's width is that to within 0.02 %."""
    if shape == "gaussian":
        return np.exp(-np.log(16) * u**2)
    if shape == "lorentzian":
        return 1 / (1 + 4 * u**2)
    sigma = np.sqrt((1 - 0.5346 * fraction) ** 2 - 0.2166 * fraction**2) / FWHM_PER_SIGMA
    return voigt_profile(u, sigma, fraction / 2) / voigt_profile(0, sigma, fraction / 2)


class Spectrum(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    count: int
    truth: dict


def spectrum(seed, counts=(1, 8), shape="gaussian", noise="white", points=None, units=True, gaps=(0.9, 3)):
    """Peaks on a sloped line. Heights and widths spread fivefold, neighbours lie `gaps` summed sigmas apart,
    and the noise is 0.1 to 1 % of the tallest peak. A third are dips."""
    rng = np.random.default_rng(seed)
    count = int(rng.integers(counts[0], counts[1] + 1))
    heights, sigmas = 5 ** rng.random((2, count))
    centers = np.concatenate([[0], np.cumsum(rng.uniform(*gaps, count - 1) * (sigmas[1:] + sigmas[:-1]))])
    low, high = (centers - 4 * sigmas).min(), (centers + 4 * sigmas).max()
    low, high = low - rng.uniform(2, 12), high + rng.uniform(2, 12)
    x = np.linspace(low, high, points or int((high - low) * rng.uniform(4, 10)))
    fractions = rng.uniform(0.2, 0.8, count)
    heights *= -1 if noise != "counts" and rng.random() < 1 / 3 else 1
    slope = rng.uniform(-1.5, 1.5) / (high - low)
    intercept = rng.uniform(1, 3) - slope * (low + high) / 2
    y = slope * x + intercept
    for height, center, sigma, fraction in zip(heights, centers, sigmas, fractions, strict=True):
        y += height * profile(shape, (x - center) / (sigma * FWHM_PER_SIGMA), fraction)
    level = rng.uniform(0.001, 0.01) * np.abs(heights).max()
    x_unit, y_unit = 10 ** (rng.uniform(-9, 9, 2) * units)
    x_shift, y_shift = rng.uniform(-1, 1, 2) * (3000, 50) * units
    if noise == "counts":
        y_unit, y_shift = heights.max() / level**2, 0.0
        y = rng.poisson(y * y_unit) / y_unit
    else:
        memory = 0.8 if noise == "correlated" else 0.0
        y += level * np.sqrt(1 - memory**2) * lfilter([1], [1, -memory], rng.normal(size=x.size))
    truth = {"slope": slope * y_unit / x_unit, "intercept": (intercept + y_shift - slope * x_shift) * y_unit}
    for k in range(count):
        number = str(k + 1) if count > 1 else ""
        truth[f"height{number}"] = heights[k] * y_unit
        truth[f"center{number}"] = (centers[k] + x_shift) * x_unit
        truth[f"fwhm{number}"] = sigmas[k] * FWHM_PER_SIGMA * x_unit
        if shape == "voigt":
            truth[f"fraction{number}"] = fractions[k]
    return Spectrum((x + x_shift) * x_unit, (y + y_shift) * y_unit, count, truth)


def odd_profile(rng):
    """A line of width about 1, with one maximum and no shoulder, for whose shape gradfit has no formula."""
    u, lean = np.linspace(-12, 12, 4801), rng.choice([-1, 1])
    bell = np.exp(-np.log(16) * u**2)

    def blurred(values, fwhm):
        return gaussian_filter1d(values, fwhm / FWHM_PER_SIGMA / (u[1] - u[0]), mode="nearest")

    kinds = {
        "lognormal": lambda: stats.lognorm.pdf(u, s := rng.uniform(0.15, 0.55), -0.42 / s, 0.42 / s),
        "gumbel": lambda: stats.gumbel_r.pdf(u, 0, 0.4),
        "tailed lorentzian": lambda: lfilter(
            [1], [1, -np.exp(-0.005 / rng.uniform(0.2, 0.8))], 1 / (1 + 8 * u**2)
        ),
        "two tails": lambda: blurred(np.exp(np.minimum(u / 0.15, -u / rng.uniform(0.3, 0.9))), 0.4),
        "triangle": lambda: blurred(np.interp(u, (-rng.uniform(0.1, 0.8), 0, 1.4), (0, 1, 0)), 0.25),
        "flat top": lambda: blurred(1.0 * (np.abs(u) < 0.5), rng.uniform(0.15, 0.6)),
        "saturated": lambda: np.tanh(rng.uniform(1, 4) * bell),
        "clipped": lambda: np.minimum(1 / (1 + 8 * u**2), rng.uniform(0.6, 0.9)),
        "step": lambda: bell + rng.uniform(0.03, 0.25) * bell.cumsum() / bell.sum(),
    }
    kind = rng.choice(list(kinds))
    values = kinds[kind]()
    return kind, lambda at: np.interp(lean * at, u, values / values.max())


def odd_spectrum(seed):
    """One to six separate lines of one odd shape on a bent background. Heights spread tenfold and widths
    twofold, and the noise is 0.01 to 1 % of the tallest line. A fifth are dips."""
    rng = np.random.default_rng(seed)
    count, (kind, line) = int(rng.integers(1, 7)), odd_profile(rng)
    heights, widths = 10 ** -rng.random(count), 2 ** rng.random(count)
    centers = np.cumsum(rng.uniform(7, 14, count))
    x = np.linspace(0, end := centers[-1] + rng.uniform(7, 14), int(end * rng.uniform(5, 20)))
    u = 2 * x / end - 1
    bends = (u**2, np.exp(-2 * (u + 1)), np.sin(rng.uniform(1, 3) * u + rng.uniform(0, 6)) / 2)
    y = rng.uniform(-0.3, 0.3) * u + rng.uniform(-0.4, 0.4) * bends[rng.integers(3)]
    y += sum(h * line((x - c) / w) for h, c, w in zip(heights / heights.max(), centers, widths, strict=True))
    sign = -1 if rng.random() < 0.2 else 1
    y = 2 + sign * y + rng.normal(0, 10 ** rng.uniform(-4, -2), x.size)
    reach = np.linspace(-5, 5, 2001)
    net = np.trapezoid(line(reach), reach) - 5 * (line(-5) + line(5))  # Above the chord of its ends.
    heights *= sign / heights.max()
    return Spectrum(
        x, y, count, {"kind": kind, "centers": centers, "heights": heights, "areas": net * widths * heights}
    )


def _leaning(u, lean, fraction):
    u = u / (1 + lean * np.tanh(3 * u))
    return fraction * profile("lorentzian", u, 0) + (1 - fraction) * profile("gaussian", u, 0)


def crowded_spectrum(seed):
    """2 to 24 leaning lines that fill the window, so that it has no baseline. Each spans 2.5 to 40 points."""
    rng = np.random.default_rng(seed)
    centers = np.cumsum(rng.uniform(1.5, 2.3, rng.integers(2, 25)))
    x = np.arange(
        centers[0] - rng.uniform(1, 2.5), centers[-1] + rng.uniform(1, 2.5), 0.4 / 16 ** rng.random()
    )
    heights = rng.choice([1.5, 4]) ** -rng.random(centers.size) * rng.choice([1, 1, -1])
    y = heights @ _leaning(x - centers[:, None], rng.uniform(-0.2, 0.2), rng.random())
    y += rng.uniform(-0.2, 0.2) * x / x[-1] + rng.normal(0, 10 ** rng.uniform(-4, -1.7), x.size)
    return Spectrum(x, y, centers.size, {"heights": heights})


def mixed_spectrum(seed):
    """2 to 6 peaks and dips, 1.3 to 7 widths apart. They are Gaussians for even seeds, and otherwise lean."""
    rng = np.random.default_rng(seed)
    centers = np.cumsum(rng.uniform(1.3, 7, count := rng.integers(2, 7)))
    x = np.arange(centers[0] - 6, centers[-1] + 6, 1 / rng.uniform(5, 20))
    heights = 3 ** -rng.random(count) * rng.permutation([1, -1, *rng.choice([1, -1], count - 2)])
    u = (x - centers[:, None]) / rng.uniform(0.8, 1.25, (count, 1))
    y = heights @ _leaning(u, rng.uniform(-0.3, 0.3) * (seed % 2), rng.random() * (seed % 2))
    y += rng.uniform(-0.3, 0.3) * x / x[-1] + rng.normal(0, 10 ** rng.uniform(-3.5, -1.7), x.size)
    return Spectrum(x, y, count, {"heights": heights})

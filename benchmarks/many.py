"""Many curves at once, beside Ceres and beside a loop over `curve_fit`."""

import atexit
import csv
import io
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from core import bell, bell_jacobian
from harness import Case, Timed, same_rss
from scipy.optimize import curve_fit, least_squares
from scipy.sparse import csr_array, eye_array, hstack, kron
from scipy.special import voigt_profile

import gradfit
from gradfit.cli.app import run

CERES = Path(__file__).resolve().parents[2] / "shared" / "peers" / "ceres_batch.cc"
LOOPED = 200  # The curves that a loop in Python is given.
# At any scale, the other slow peers get only as much as they do at the first.
FOR_CERES, FOR_SPARSE, FOR_SCRIPT, MAPPED_FOR_SCIPY = 100_000, 1000, 1000, 2_000_000


class Family(NamedTuple):
    model: str
    function: Callable
    x: np.ndarray
    ranges: dict[str, tuple[float, float]]
    noise: float

    def curves(self, count, seed=0):
        """Noisy curves, and a table of starts within 10 %."""
        rng = np.random.default_rng(seed)
        truth = rng.uniform(*np.transpose(list(self.ranges.values())), (count, len(self.ranges)))
        y = self.function(self.x, *truth.T[..., None])
        return y + self.noise * rng.normal(size=y.shape), truth * rng.uniform(0.9, 1.1, truth.shape)

    def named(self, starts):
        return dict(zip(self.ranges, starts.T, strict=True))


def three_voigts(x, *values):
    """Its width and mix are only roughly those of gradfit's shape: enough for data and starts."""
    total = 0.0
    for height, center, fwhm, mix in zip(*[iter(values)] * 4, strict=True):
        sigma, gamma = fwhm * np.sqrt(np.abs(1 - mix)) / 2.3548, np.abs(fwhm * mix) / 2
        total = total + height * voigt_profile(x - center, sigma, gamma) / voigt_profile(0, sigma, gamma)
    return total


PEAK = Family(
    "a*exp(-0.5*((x-m)/s)**2)+c",
    bell,
    np.arange(64.0),
    {"a": (50, 150), "m": (24, 40), "s": (3, 7), "c": (5, 15)},
    3.0,
)
DECAYS = Family(
    "a*exp(-x/t) + b*exp(-x/u)",
    lambda x, a, t, b, u: a * np.exp(-x / t) + b * np.exp(-x / u),
    np.arange(128.0),
    {"a": (50, 150), "t": (2, 6), "b": (30, 80), "u": (20, 50)},
    0.5,
)
DOSES = Family(
    "dose_response",
    lambda x, bottom, top, ec50, hill: bottom + (top - bottom) / (1 + (x / ec50) ** hill),
    np.geomspace(1e-3, 100, 16),
    {"bottom": (0.05, 0.15), "top": (0.9, 1.1), "ec50": (0.1, 2), "hill": (0.8, 2)},
    0.02,
)
VOIGTS = Family(
    "voigts(3)",
    three_voigts,
    np.linspace(-8, 8, 256),
    {
        name + str(k): ends
        for k, center in enumerate((-3.5, 0.5, 3.5), 1)
        for name, ends in zip(
            ("height", "center", "fwhm", "fraction"),
            ((1, 2), (center - 0.3, center + 0.3), (1.2, 1.8), (0.3, 0.6)),
            strict=True,
        )
    },
    0.01,
)


@cache
def scratch():
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    return Path(folder.name)


@cache
def ceres_program():
    """None where its source, a compiler or Ceres' headers are absent."""
    program, flags = scratch() / "ceres_batch", ["-O3", "-march=native", "-DNDEBUG", "-I/usr/include/eigen3"]
    try:
        subprocess.run(["g++", *flags, CERES, "-o", program], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return program


def ceres(y, starts):
    paths = scratch() / "curves", scratch() / "starts"
    for array, path in zip((y, starts), paths, strict=True):
        array.tofile(path)
    rate, rss = map(float, subprocess.check_output([ceres_program(), *paths]).split())
    return Timed(len(y) / rate, rss)


def looped(function, x, y, starts, bounds=None, **options):
    """The rss of the first curves, with the errors computed as ours are.

    Bounds switch SciPy to a much slower method, so it gets them only for the curves that break them.
    """
    quick = options
    if function is bell:
        options = {**options, "jac": lambda *arguments: bell_jacobian(*arguments).T}
        quick = options if quick else {"jac": bell_jacobian, "col_deriv": True}
    rss = []
    for row, start in zip(y[:LOOPED], starts, strict=False):
        known = np.isfinite(row)
        values, covariance = curve_fit(function, x[known], row[known], start, **quick)
        if bounds and (values != values.clip(*bounds)).any():
            values, covariance = curve_fit(function, x[known], row[known], start, bounds=bounds, **options)
        np.sqrt(covariance.diagonal())
        rss.append(((row - function(x, *values))[known] ** 2).sum())
    return np.array(rss)


def beside_a_loop(name, family, y, starts, started=True, model=None, agree=same_rss, peer=None, **options):
    start = family.named(starts) if started else None
    return Case(
        f"{len(y):,} {name}, {'given' if started else 'no'} starts",
        lambda: gradfit.fit_many(family.x, y, model or family.model, start, 1, **options).rss[:LOOPED],
        "curve_fit loop, given starts",
        partial(looped, family.function, family.x, y, starts, **peer or {}),
        agree,
        peer_share=min(1.0, LOOPED / len(y)),
    )


def sparse_joint_fit(x, y):
    """The decays' shared lifetime, from SciPy's solver with the exact sparse Jacobian."""

    def residuals(v):
        return (v[1::2, None] * np.exp(-x / v[0]) + v[2::2, None] - y).ravel()

    def jacobian(v):
        decay = np.exp(-x / v[0])
        shared = csr_array((v[1::2, None] * decay * x / v[0] ** 2).reshape(-1, 1))
        return hstack([shared, kron(eye_array(len(y)), np.column_stack([decay, np.ones(x.size)]))]).tocsr()

    return 2 * least_squares(residuals, np.r_[15, np.tile([3, 0.1], len(y))], jacobian, x_scale="jac").cost


def shared_cases(scale):
    x, rng = np.arange(64.0), np.random.default_rng(0)
    y = rng.uniform(1, 5, (10_000 * scale, 1)) * np.exp(-x / 12) + 0.05 * rng.normal(
        size=(10_000 * scale, 64)
    )

    def joint(count):
        return gradfit.fit_many(x, y[:count], "a*exp(-x/tau) + c", {"tau": 15}, 1, share=["tau"]).rss.sum()

    few, many = FOR_SPARSE * scale, 10_000 * scale
    yield Case(
        f"{few:,} decays, shared tau",
        partial(joint, few),
        "sparse least_squares",
        partial(sparse_joint_fit, x, y[:FOR_SPARSE]),
        lambda _, theirs: same_rss(joint(FOR_SPARSE), theirs),
        peer_share=1 / scale,
    )
    yield Case(
        f"{many:,} decays, shared tau",
        partial(joint, many),
        "a tenth of them",
        partial(joint, few),
        lambda ours, theirs: abs(ours / theirs / 10 - 1) < 0.05,
        goal=1 / 12,
    )


def interface_cases(scale):
    """Through the command, xarray and a memory map."""
    y, starts = PEAK.curves(FOR_SCRIPT * scale)
    wide, table = scratch() / "wide.csv", scratch() / "table.csv"
    header = ",".join(["x", *(f"s{k}" for k in range(len(y)))])
    np.savetxt(wide, np.column_stack([PEAK.x, y.T]), delimiter=",", header=header, comments="")

    def command():
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            run(["batch", str(wide), "--model", PEAK.model, "--out", str(table), "--workers", "1"])
        with table.open() as rows:
            return [float(row["rss"]) for row in csv.DictReader(rows)][:FOR_SCRIPT]

    def script():
        x, *rows = np.loadtxt(wide, delimiter=",", skiprows=1, usecols=range(FOR_SCRIPT + 1)).T
        return np.concatenate(
            [looped(PEAK.function, x, rows[k:], starts[k:]) for k in range(0, FOR_SCRIPT, LOOPED)]
        )

    yield Case(
        f"gradfit batch, {len(y):,} peaks, no starts",
        command,
        "loadtxt + curve_fit, given starts",
        script,
        peer_share=1 / scale,
    )

    x = np.linspace(0, 64, MAPPED_FOR_SCIPY * scale)
    np.save(
        scratch() / "y.npy", PEAK.function(x, 100, 30, 4, 10) + np.random.default_rng(0).normal(size=x.size)
    )
    mapped, start = np.load(scratch() / "y.npy", mmap_mode="r"), [95.0, 31, 4.3, 9]
    yield Case(
        f"one mapped curve of {x.size:,} points, no start",
        lambda: gradfit.fit(x, mapped, PEAK.model).rss,
        "curve_fit, given a start",
        lambda: curve_fit(PEAK.function, x[::scale], mapped[::scale], start)[0],
        lambda ours, theirs: same_rss(ours, ((mapped - PEAK.function(x, *theirs)) ** 2).sum()),
        peer_share=1 / scale,
    )

    try:
        import xarray as xr
    except ImportError:
        return
    cube = xr.DataArray(PEAK.curves(20_000 * scale)[0], {"x": PEAK.x}, ("curve", "x"))

    def by_xarray():
        few = cube[:LOOPED]
        found = few.curvefit(
            "x", PEAK.function, p0={"a": 100, "m": 32, "s": 5, "c": 10}
        ).curvefit_coefficients
        return ((few.values - PEAK.function(PEAK.x, *found.values.T[..., None])) ** 2).sum(axis=1)

    yield Case(
        f"{len(cube):,} peaks in a chunked DataArray, no starts",
        lambda: gradfit.fit_many("x", cube.chunk(curve=10_000), PEAK.model).rss.values[:LOOPED],
        "DataArray.curvefit, given a start",
        by_xarray,
        peer_share=LOOPED / len(cube),
    )


def cases(scale):
    y, starts = PEAK.curves(FOR_CERES * scale)

    def peaks(start, workers):
        return gradfit.fit_many(PEAK.x, y, PEAK.model, start, workers).rss

    given, name = PEAK.named(starts), f"{len(y):,} peaks"
    if CERES.exists() and ceres_program():
        peer = (
            "Ceres TinySolver",
            partial(ceres, y[:FOR_CERES], starts[:FOR_CERES]),
            lambda ours, theirs: same_rss(ours[:FOR_CERES], theirs),
        )
        yield Case(f"{name}, given starts", partial(peaks, given, 1), *peer, goal=4, peer_share=1 / scale)
        yield Case(f"{name}, no starts", partial(peaks, None, 1), *peer, goal=1.5, peer_share=1 / scale)
    one = partial(peaks, given, 1)
    yield Case(f"{name}, two workers", partial(peaks, given, 2), "one worker", one, np.array_equal, goal=1.8)

    for name, family, count in (
        ("peaks", PEAK, 96),
        ("double exponentials", DECAYS, 20_000),
        ("dose responses", DOSES, 20_000),
        ("sums of three Voigts", VOIGTS, 2500),
    ):
        y, starts = family.curves(count * scale)
        yield beside_a_loop(name, family, y, starts)
        yield beside_a_loop(name, family, y, starts, started=False)

    y, starts = PEAK.curves(10_000 * scale)
    gappy = np.where(np.random.default_rng(1).random(y.shape) < 0.05, np.nan, y)
    yield beside_a_loop("peaks with gaps", PEAK, gappy, starts)
    yield beside_a_loop("peaks as a function", PEAK, y, starts, model=PEAK.function)
    yield beside_a_loop(
        "peaks with bounds",
        PEAK,
        y,
        starts,
        bounds={"c": (4, 17)},
        peer={"bounds": ([-np.inf] * 3 + [4], [np.inf] * 3 + [17])},
    )
    robust = {"method": "trf", "loss": "huber", "f_scale": 1.345 * PEAK.noise}
    yield beside_a_loop(
        "peaks, Huber's loss",
        PEAK,
        y,
        starts,
        loss="huber",
        peer=robust,
        agree=lambda ours, theirs: abs(ours.mean() / theirs.mean() - 1) < 0.005,
    )
    yield from shared_cases(scale)
    yield from interface_cases(scale)

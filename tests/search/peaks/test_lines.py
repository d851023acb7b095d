"""The lines of particular techniques, found with no starts: XPS, Fano, EPR and doublets."""

import numpy as np
import pytest
from scipy import optimize, special

import gradfit

X = np.linspace(80, 100, 600)
NOISE = np.random.default_rng(3).normal(0, 0.01, X.size)


def values(result, role):
    found = result.params | result.derived
    return [found[name].value for name in found if name.rstrip("0123456789") == role]


def doniach(center, alpha, half_width):
    u = (center - X) / half_width
    return np.cos(np.pi * alpha / 2 + (1 - alpha) * np.arctan(u)) / (1 + u * u) ** ((1 - alpha) / 2)


def voigt(center):
    return special.voigt_profile(X - center, 0.25, 0.15)


@pytest.mark.parametrize("mirror", [1, -1])
@pytest.mark.parametrize("model", ["doniachs + line", "doniachs(2) + line"])
def test_doniach_lines(model, mirror):
    result = gradfit.fit(mirror * X, 2 * doniach(86, 0.15, 0.3) + doniach(92, 0.15, 0.3) + 1 + NOISE, model)
    assert values(result, "position") == pytest.approx(sorted([86 * mirror, 92 * mirror]), abs=0.01)
    assert values(result, "asymmetry") == pytest.approx([0.15 * mirror] * 2, abs=0.01)


@pytest.mark.parametrize("q", [6, -2.5, 1.2, 0.4, -0.7])
@pytest.mark.parametrize("model", ["fano + constant", "fanos + constant"])
def test_a_fano_resonance(model, q):
    detuning = (X - 91) / 0.6
    result = gradfit.fit(X, (q + detuning) ** 2 / (1 + detuning**2) + NOISE, model)
    found = [result.derived[name].value for name in ("q", "position", "linewidth")]
    assert found == pytest.approx([q, 91, 1.2], abs=0.02)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("count", ["", "(3)"])
@pytest.mark.parametrize("shape", ["gaussian", "lorentzian"])
def test_an_epr_triplet(shape, count, sign):
    u = X - np.array([[86], [90], [92.5]])
    slopes = -u * np.exp(-2 * u * u) if shape == "gaussian" else -u / (1 + 4 * u * u / 3) ** 2
    result = gradfit.fit(
        X, sign * np.array([3, 4, 2]) @ slopes + 0.2 + NOISE, f"{shape}_derivatives{count} + constant"
    )
    assert values(result, "center") == pytest.approx([86, 90, 92.5], abs=0.01)
    assert values(result, "peak_to_peak") == pytest.approx([1, 1, 1], abs=0.02)


@pytest.mark.parametrize("splitting", [3.67, -3.67, 0.5])
@pytest.mark.parametrize("model", ["voigts({}) + line", "voigts(2, {}) + line", "peaks({})"])
def test_doublets_are_stated_once(model, splitting):
    y = sum(area * (voigt(at) + 0.75 * voigt(at + splitting)) for area, at in ((2, 88), (1, 89.6)))
    result = gradfit.fit(X, y + 0.01 * X + NOISE, model.format(f"splitting={splitting}, ratio=0.75"))
    assert f"(2, splitting={splitting}, ratio=0.75)" in result.model
    assert values(result, "center") == pytest.approx([88, 88 + splitting, 89.6, 89.6 + splitting], abs=0.01)
    assert values(result, "area") == pytest.approx([2, 1.5, 1, 0.75], rel=0.03)


def test_a_partner_by_braggs_law_is_scipys_fit_and_is_saved_and_batched(tmp_path):
    def pattern(x, *p):
        pairs = (
            (c, h, w, 360 / np.pi * np.arcsin(1.00248 * np.sin(np.radians(c) / 2)))
            for h, c, w in (p[:3], p[3:])
        )
        return sum(
            h / (1 + 4 * ((x - c) / w) ** 2) + h / 2 / (1 + 4 * ((x - other) / w) ** 2)
            for c, h, w, other in pairs
        )

    truth = [3, 84, 0.2, 1, 96, 0.25]
    y = pattern(X, *truth) + NOISE
    result = gradfit.fit(
        X, y, "lorentzians(partner=2*degrees(arcsin(1.00248*sin(radians(center)/2))), ratio=1/2)"
    )
    expected, covariance = optimize.curve_fit(pattern, X, y, truth)
    free = [result.params[name] for name in result.curve.free]
    assert [p.value for p in free] == pytest.approx(expected, rel=1e-6)
    assert [p.stderr for p in free] == pytest.approx(np.sqrt(covariance.diagonal()), rel=1e-3)
    result.save(tmp_path / "fit.json")
    assert gradfit.load(tmp_path / "fit.json").predict(X) == pytest.approx(result.predict(X))
    assert gradfit.fit_many(X, [y, 2 * y], result.model).rss == pytest.approx([result.rss, 4 * result.rss])


def test_what_the_user_states_overrides_a_doublet():
    y = 2 * voigt(88) + voigt(91) + NOISE
    model = "voigts(1, splitting=3, ratio=0.75)"
    result = gradfit.fit(X, y, model, ties={"area2": "area1/2"}, fixed={"fraction": 0.4})
    assert values(result, "area") == pytest.approx([2, 1], rel=0.03) and values(result, "fraction") == [
        0.4,
        0.4,
    ]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("voigts(splitting=3)", "ratio=0.75"),
        ("voigts(2, gap=3, ratio=0.5)", "splitting=3.67"),
        ("voigts(splitting=3, ratio=2)", "from 0 to 1"),
        ("voigts(splitting=gap, ratio=0.5)", "use ties"),
        ("voigts(splitting=3, ratio=0.5) + gaussian", "all the peaks"),
        ("voigts(partner=arcsin(center), ratio=0.5)", "no partner"),
        ("poly(2, splitting=3, ratio=0.5)", "expected"),
    ],
)
def test_a_wrong_doublet_is_explained(model, message):
    with pytest.raises(gradfit.InputError, match=message):
        gradfit.fit(X, voigt(88) + NOISE, model)

"""Complex data, against NumPy's complex arithmetic, SciPy's fits and measured sweeps."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import least_squares

import gradfit
from gradfit import InputError
from gradfit.cli.app import run
from gradfit.cli.specification import Specification
from gradfit.io import read
from gradfit.models.complex import parts_of
from gradfit.models.functions import compute
from gradfit.models.language import parse_model

F = np.logspace(-1, 5, 50)
ARC, TRUTH = "r0 + r1/(1 + r1*q*(2j*pi*x)^n)", {"r0": 20, "r1": 500, "q": 3e-5, "n": 0.85}


def arc(f, r0, r1, q, n):
    return r0 + r1 / (1 + r1 * q * (2j * np.pi * f) ** n)


def untraceable(f, r0, r1, q, n):
    return arc(f, float(r0), r1, q, n)


def noisy(z, seed=0, size=0.01):
    return z * (1 + size * np.random.default_rng(seed).normal(size=(*z.shape, 2)) @ [1, 1j])


Z = noisy(arc(F, **TRUTH))


def values(result):
    return {name: own.value for name, own in result.params.items()}


@pytest.fixture(scope="module")
def fitted():
    return gradfit.fit(F, Z, ARC)


@pytest.mark.parametrize(
    "name",
    [
        "sqrt",
        "exp",
        "log",
        "sin",
        "cos",
        "tan",
        "sinh",
        "cosh",
        "tanh",
        "abs",
        "real",
        "imag",
        "conj",
        "angle",
    ],
)
def test_functions_agree_with_numpy(name):
    x = np.linspace(-3, 3, 20)
    z = (x - 0.4j) ** -2 / (1 - 2j * x) + 2 ** (1j * x) * x
    [term] = parse_model(f"{name}((x - 0.4j)^-2/(1 - 2j*x) + 2^(1j*x)*x)")
    real, imaginary = (compute(part, {"x": x}) for part in parts_of(term.formula))
    assert real + 1j * imaginary == pytest.approx(getattr(np, name)(z), rel=1e-12)


@pytest.mark.parametrize("loss", ["squares", "relative"])
@pytest.mark.parametrize("model", [ARC, arc, untraceable])
def test_values_and_errors_are_scipys(model, loss):
    weights = 1 / np.abs(Z) if loss == "relative" else 1
    scale = np.array(list(TRUTH.values()))
    best = least_squares(
        lambda p: ((arc(F, *p * scale) - Z) * weights).view(float), np.ones(4), xtol=1e-14, ftol=1e-14
    )
    errors = scale * np.sqrt(
        np.linalg.inv(best.jac.T @ best.jac).diagonal() * 2 * best.cost / (2 * F.size - 4)
    )
    result = gradfit.fit(F, Z, model, loss=loss, start=TRUTH if model is untraceable else None)
    assert result.solution.problem.evaluator.has_graph == (model is not untraceable)
    assert list(values(result).values()) == pytest.approx(best.x * scale, rel=1e-6)
    assert [own.stderr for own in result.params.values()] == pytest.approx(errors, rel=1e-3)
    assert result.predict(2 * F) == pytest.approx(arc(2 * F, *best.x * scale), rel=1e-5)


def test_units_order_and_gaps(fitted):
    rows = np.random.default_rng(1).permutation(F.size)
    other = gradfit.fit([*F[rows] * 1e3, 7], [*Z[rows] * 1e-6, complex(1, np.nan)], ARC)
    assert other.predict(F * 1e3) == pytest.approx(fitted.predict(F) * 1e-6, rel=1e-6)
    assert other.data.dropped == 1


@pytest.mark.parametrize("model", [ARC, arc])
def test_a_saved_fit_has_complex_bands_and_components(model, tmp_path):
    result = gradfit.fit(F, Z, model, loss="relative", range=(1, None))
    result.save(tmp_path / "fit.json")
    loaded = gradfit.load(tmp_path / "fit.json")
    (low, high), middle = loaded.band(F), result.predict(F)
    assert (low.real < middle.real).all() and (middle.imag < high.imag).all()
    assert sum(loaded.components(F).values()) == pytest.approx(middle)
    assert loaded.profile()["n"] == pytest.approx(result.params["n"].interval, rel=0.01)


def test_nyquist_and_bode_plots(fitted, tmp_path):
    plane, modulus, _, phase, _ = fitted.plot().axes
    assert plane.lines[0].get_xydata() == pytest.approx(np.column_stack([Z.real, -Z.imag]))
    assert modulus.lines[0].get_ydata() == pytest.approx(np.abs(Z)) and modulus.get_xscale() == "log"
    assert phase.lines[0].get_ydata() == pytest.approx(np.angle(Z, deg=True))
    fitted.report(tmp_path / "fit.html", band="both")
    assert '"xaxis9"' in (tmp_path / "fit.html").read_text()


def test_batches_and_groups():
    rows = noisy(np.array([arc(F, **TRUTH | {"r1": r1}) for r1 in (500, 900, 2000)]))
    fits, alone = (
        fit(F, z, ARC, loss="relative") for fit, z in ((gradfit.fit_many, rows), (gradfit.fit, rows[1]))
    )
    assert fits.predict(F)[1] == pytest.approx(alone.predict(F), rel=1e-6)
    assert fits.stderr["q"][1] == pytest.approx(alone.params["q"].stderr, rel=1e-4)
    both = gradfit.fit(
        np.tile(F, 3), rows.ravel(), ARC, group=np.repeat([*"abc"], F.size), share=["n"], loss="relative"
    )
    assert both.params["r1[c]"].value == pytest.approx(2000, rel=0.02)
    assert both.predict(F, group="b") == pytest.approx(rows[1], rel=0.05)
    assert len(both.plot().axes[0].lines) == 6


def test_a_resonator_far_from_zero_needs_no_start():
    f = 6e9 + np.linspace(-1e6, 1e6, 400)
    z = (
        0.3
        * np.exp(0.7j - 2j * np.pi * f * 9e-7)
        * (1 - 0.6 * np.exp(0.2j) / (1 + 2j * 5e4 * (f / 6.0002e9 - 1)))
    )
    model = "a*exp(1j*alpha - 2j*pi*x*delay)*(1 - depth*exp(1j*phi)/(1 + 2j*Q*(x/f0 - 1)))"
    found = values(gradfit.fit(f, noisy(z, size=0.003), model))
    assert [found[name] for name in ("a", "delay", "depth", "Q")] == pytest.approx(
        [0.3, 9e-7, 0.6, 5e4], rel=0.01
    )


def test_the_modulus_of_a_formula_fits_real_data():
    assert values(gradfit.fit(F, np.abs(arc(F, **TRUTH)), f"abs({ARC})")) == pytest.approx(TRUTH)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"Z'": Z.real, "Z''": Z.imag}, {}),
        ({"-Im Z": -Z.imag, "Re Z": Z.real}, {"y": ["Re Z,2"]}),
        ({"|Z|": np.abs(Z), "phase (deg)": np.angle(Z, deg=True)}, {}),
        ({"gain (dB)": 20 * np.log10(np.abs(Z)), "b": np.angle(Z)}, {"polar": "radians"}),
        ({"Zimag": Z.imag, "Zreal": Z.real}, {}),
        ({"Zre": Z.real, "negZim": -Z.imag}, {}),
        ({"Zphz": np.angle(Z, deg=True), "Zmod": np.abs(Z)}, {}),
        ({"bias": np.cos(F), "Zreal": Z.real, "Zmod": np.abs(Z), "Zimag": Z.imag}, {}),
    ],
)
def test_two_columns_of_a_file(columns, options, fitted, tmp_path):
    pd.DataFrame({"f": F} | columns).to_csv(tmp_path / "z.csv", index=False)
    spec = Specification(ARC, **options)
    assert values(spec.fit(spec.dataset(read(tmp_path / "z.csv")))) == pytest.approx(values(fitted))


@pytest.mark.parametrize(
    ("y", "model", "options", "cause"),
    [
        (Z, "a*x + b", {}, "y is complex, but the model a.x . b is real"),
        (Z, lambda x, a, b: a * x + b, {}, "y is complex, but the model <lambda> is real"),
        (Z, "auto", {}, "y is complex, so the model must be stated"),
        (Z.real, ARC, {}, "is complex, but y is real"),
        (Z.real, arc, {}, "returned complex128 values"),
        (Z, "a*erf(1j*x)", {}, "erf is not defined for complex"),
        (Z, ARC, {"loss": "poisson"}, "not for complex y"),
        (Z * (F > 1), ARC, {"loss": "relative"}, "y is 0"),
    ],
)
def test_refusals_name_the_cause(y, model, options, cause):
    with pytest.raises(InputError, match=cause):
        gradfit.fit(F, y, model, **options)


@pytest.mark.parametrize("name", ["eis_rc", "resonator_s21"])
def test_measured_sweeps(name, shared):
    [case] = [c for c in json.loads((shared / "jobs/cases.json").read_text()) if c["name"] == name]
    table = pd.read_csv(shared / f"jobs/{name}.csv")
    result = gradfit.fit(table.f, table.re + 1j * table.im, case["model"], **case["options"])
    for own, (value, stderr) in case["expect"]["params"].items():
        assert result.params[own].value == pytest.approx(value, abs=0.05 * stderr)
        assert result.params[own].stderr == pytest.approx(stderr, rel=0.01)


@pytest.mark.parametrize("quality", [3e4, 1e6])
def test_a_crystal_needs_no_start(quality):
    f, truth = 1e6 * (1 + np.linspace(-12, 18, 401) / quality), {"c0": 5e-10, "r": 1.5e6 / quality, "l": 0.24}
    w, truth["c"] = 2j * np.pi * f, 1 / (0.24 * (2e6 * np.pi) ** 2)
    y = w * truth["c0"] + 1 / (truth["r"] + w * truth["l"] + 1 / (w * truth["c"]))
    result = gradfit.fit(f, y, "2j*pi*x*c0 + 1/(r + 2j*pi*x*l + 1/(2j*pi*x*c))")
    assert values(result) == pytest.approx(truth, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    "dip",
    [
        "(2*Q/Qc - 1 + 2j*Q*(f0 - x)/f0)/(1 - 2j*Q*(f0 - x)/f0)",
        "(1 - Q/(Q + Qc)/(1 + 2j*Q*Qc/(Q + Qc)*(x/f0 - 1)))",
    ],
)
def test_a_sharp_resonance_in_other_words_keeps_its_signs_and_its_phase(dip):
    f, model = 7e9 + np.linspace(-5e4, 5e4, 301), f"a*exp(1j*(alpha - 2*pi*(x - 7e9)*delay))*{dip}"
    truth = {"a": 0.04, "alpha": -2.0, "delay": 4e-8, "Q": 5e5, "Qc": 7e5, "f0": 7e9 + 3e3}
    z = compute(parse_model(model)[0].formula, truth | {"x": f})
    assert values(gradfit.fit(f, z, model)) == pytest.approx(truth, rel=1e-5, abs=0)


@pytest.mark.parametrize(
    ("headers", "label"),
    [(("Re(Z)/Ohm", "Im(Z)/Ohm"), "Z/Ohm"), (("ReS21", "ImS21"), "S21"), (("re (V)", "im (V)"), "y (V)")],
)
def test_the_axes_take_their_names_from_the_headers(headers, label, tmp_path):
    columns = {"f": F, "Re zero": 0 * F, "Im zero": 0 * F} | dict(zip(headers, (Z.real, Z.imag), strict=True))
    pd.DataFrame(columns).to_csv(tmp_path / "z.csv", index=False)
    spec = Specification(ARC)
    plane, modulus, *_ = spec.fit(spec.dataset(read(tmp_path / "z.csv"))).plot().axes
    assert (plane.get_xlabel(), modulus.get_ylabel()) == (f"Re {label}", f"|{label}|")


def test_a_batch_of_files_in_either_notation(tmp_path):
    sweeps = {"a.csv": (F, Z), "b.csv": (F[5:], 2 * Z[5:])}
    pd.DataFrame({"f": F, "Z'": Z.real, "-Z''": -Z.imag}).to_csv(tmp_path / "a.csv", index=False)
    polar = {"freq": F, "|Z|": 2 * np.abs(Z), "phase (deg)": np.angle(Z, deg=True)}
    pd.DataFrame(polar)[5:].to_csv(tmp_path / "b.csv", index=False)
    outputs = "--out", str(tmp_path / "fits.csv"), "--plot", str(tmp_path / "fits.png")
    assert run(["batch", *(str(tmp_path / name) for name in sweeps), "-m", ARC, *outputs]) == 0
    alone = [values(gradfit.fit(f, z, ARC))["r1"] for f, z in sweeps.values()]
    assert pd.read_csv(tmp_path / "fits.csv").r1.tolist() == pytest.approx(alone, rel=1e-5)


def test_three_nested_arcs_need_no_start():
    model = "r0 + 1/(q1*(2j*pi*x)^n1 + 1/(r1 + 1/(q2*(2j*pi*x)^n2 + 1/(r2 + 1/(2j*pi*x*c3 + 1/r3)))))"
    for r1, r2, r3 in np.random.default_rng(0).uniform(1, 30, (5, 3)):
        truth = {"r0": 0.3, "q1": 1e-4 / r1, "n1": 0.8, "r1": r1, "q2": 3e-3 / r2, "n2": 0.9, "r2": r2}
        truth |= {"c3": 0.03 / r3, "r3": r3}
        z = sum(compute(term.formula, truth | {"x": F}) for term in parse_model(model))
        assert values(gradfit.fit(F, z, model, loss="relative")) == pytest.approx(truth, rel=1e-4)

"""The language of several equations."""

import numpy as np
import pytest

from gradfit import InputError
from gradfit.data.points import RESPONSE
from gradfit.models.functions import compute
from gradfit.models.structure import linear_parameters
from gradfit.models.system import defined_in, is_system, names_in_system, system_model

CHAIN = "A' = -k*A; B' = k*A - q*B; A(0) = A0; B(0) = 0"


def test_systems_are_told_from_formulas():
    assert all(map(is_system, [CHAIN, "u = a*x; v = u^2", "y' = -k*y", "`a b`' = 1"]))
    assert not any(map(is_system, ["a*x", "y = a*x", "a*`it's; so`", "a*x;"]))


def test_names():
    text = "theta'' = -w^2*theta - c*theta'; `angle (deg)` = theta + t*b; theta(0) = push; theta'(0) = 0"
    assert defined_in(text) == ("theta", "angle (deg)")
    assert names_in_system(text) == ("w", "c", "t", "b", "push")
    model = system_model(text, ("t", "push"))
    assert (model.parameters, model.responses) == (("w", "c", "b"), ("angle (deg)",))


def test_responses_are_selected_in_the_order_of_the_columns():
    model = system_model("u = a*x; v = u + b; w = c*exp(-x/tau); k = 1/tau", ("x", RESPONSE), ("w", "u", "v"))
    node, leaves = model.components[0].node, {"a": 2, "b": 1, "c": 5, "tau": 3, "x": 3.0}
    assert compute(node, leaves | {RESPONSE: np.arange(3)}) == pytest.approx([5 / np.e, 6, 7])
    assert sorted(linear_parameters([node], model.parameters)) == ["a", "b", "c"]
    assert list(model.derived) == ["k"]


@pytest.mark.parametrize(
    "text",
    [
        "dA/dt = -k*A; dB/dt = k*A - q*B; A(0) = A0; B(0) = 0;",
        "A′ = -k*A\n B′ = k*A\n - q*B\n A(0) = A0\n B(0) = 0",
        "A'(t) = -k*A(t); B' = flux - q*B; flux = k*A; A(0) = A0; B(0) = x",
    ],
)
def test_other_spellings_give_the_same_graphs(text):
    usual, other = (system_model(written, ("x",), ("B",)) for written in (CHAIN, text))
    assert (other.rates, other.initial) == (usual.rates, usual.initial)


@pytest.mark.parametrize(
    ("text", "responses", "message"),
    [
        ("A' = -k*A; B' = k*A; A(0) = 1", ("A",), r"B' = k\*A: B has no initial value"),
        ("A'' = -k*A; A(0) = 1", (), r"A' has no initial value. Add A'\(0\)"),
        ("A' = -k*A; A = 2*x; A(0) = 1", (), "A already has the equation A' ="),
        ("A' = -k*A; A(0) = 1; A(0.0) = 2", (), r"A\(0\) already has"),
        ("u = v + a; v = u*x", ("u",), "u = v \\+ a: .* cycle, u -> v -> u"),
        (CHAIN, ("a",), "No equation explains the column 'a'.*Did you mean 'A'"),
        (CHAIN, (), "any of A, B"),
        ("A' = -k*A; B' = A; A(0) = 1; B(1) = 0", ("A",), r"B\(1\) = 0: all initial values"),
        ("A = k*x; A(0) = 1", (), "takes no initial value"),
        ("A' = -k*A; A(t0) = 1", (), "must be a number"),
        ("A' = -k*A'' ; A(0) = 1", (), "gives A''"),
        ("u = line; v = a*x", ("u",), "gives line"),
        ("u = a*t; v = b*t", ("u",), "do not use the variable x"),
        ("A' = -A; A(0) = 1", (), "no parameter"),
        ("a*x; b*x", (), "An equation begins with"),
        ("; ".join(f"A{k}' = -k*A{k}; A{k}(0) = 1" for k in range(61)), ("A1",), "61 states.*limits are 60"),
    ],
)
def test_bad_systems_are_refused_by_name(text, responses, message):
    with pytest.raises(InputError, match=message):
        system_model(text, ("x",), responses)

"""Published analyses, where the reference data are at hand."""

import json

import pandas
import pytest

import gradfit


def agrees(found, value, stderr):
    return abs(found.value - value) <= 0.05 * stderr and found.stderr == pytest.approx(stderr, rel=0.01)


@pytest.mark.parametrize("kind", ["binomial", "invert", "groups"])
def test_the_shared_cases(shared, kind):
    cases = [
        case for case in json.loads((shared / "jobs" / "cases.json").read_text()) if case["kind"] == kind
    ]
    assert cases
    for case in cases:
        table, expected = (
            pandas.read_csv(shared / "jobs" / case.get("file", f"{case['name']}.csv")),
            case["expect"],
        )
        arguments = table[case["x"]], table[case["y"]], case["model"]
        options = {key: table[column] for key, column in case["columns"].items()} | case["options"]
        result = gradfit.fit(*arguments, **options)
        assert all(agrees(result.params[name], *pair) for name, pair in expected["params"].items())
        assert all(agrees(result.derive(text), *pair) for text, pair in expected.get("derive", {}).items())
        for reading in expected.get("invert", ()):
            found = result.invert(reading["y"], replicates=reading["replicates"])
            assert agrees(found, reading["value"], reading["stderr"])
            assert found.interval == pytest.approx(reading["interval"], abs=0.05 * reading["stderr"])
        if test := expected.get("compare"):
            found = gradfit.compare(gradfit.fit(*arguments, **options | {"share": test["share"]}), result)
            assert (found.f, found.p_value) == pytest.approx((test["f"], test["p_value"]), rel=1e-3)

"""SciPy's own tests of `curve_fit`, which ship with it, run against gradfit's."""

import pytest

import gradfit

theirs = pytest.importorskip("scipy.optimize.tests.test_minpack")


class AnyWording:
    """Stands for a module, or for its `raises`, and leaves the messages out of the comparison."""

    def __getattr__(self, name):
        return self if name == "raises" else getattr(pytest, name)

    def __call__(self, *args, match=None, **kwargs):
        return pytest.raises(*args, **kwargs)


@pytest.fixture(autouse=True)
def _with_gradfit(monkeypatch):
    monkeypatch.setattr(theirs, "curve_fit", gradfit.curve_fit)
    monkeypatch.setattr(theirs.optimize, "curve_fit", gradfit.curve_fit)
    monkeypatch.setattr(theirs, "assert_raises", AnyWording())
    monkeypatch.setattr(theirs, "pytest", AnyWording())


class TestCurveFit(theirs.TestCurveFit):
    test_gh4555b = None  # It compares with the rounding of MINPACK's finite differences.
    test_gh13670 = None  # It is about the order in which MINPACK calls the function.

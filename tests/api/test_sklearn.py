import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, SGDRegressor
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from gradfit import Descent
from gradfit.sklearn import CurveRegressor
from gradfit.solvers.descent import METHODS

RNG = np.random.default_rng(0)
X = RNG.normal([0, 2000, 1e-6], [1, 10, 1e-7], (6000, 3))
Y = X @ [2, -0.3, 4e7] + 5 + RNG.normal(0, 0.5, 6000)
TIME = RNG.uniform(0, 10, (2000, 1))
DECAY = 5 * np.exp(-TIME[:, 0] / 2) + 1 + RNG.normal(0, 0.05, 2000)


def decay(x, a, tau, c):
    return a * np.exp(-x / tau) + c


def untraceable_decay(x, a, tau, c):
    return decay(np.array(x.tolist()), a, tau, c)


@parametrize_with_checks([CurveRegressor(), CurveRegressor(solver="sgd")])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("redundant", [False, True])
def test_the_default_is_linear_regression(redundant):
    x = StandardScaler().fit_transform(X)
    x, weights = np.column_stack([x, x[:, 0] - 2 * x[:, 1]]) if redundant else x, np.arange(6000) % 4
    ours, theirs = CurveRegressor().fit(x, Y, weights), LinearRegression().fit(x, Y, weights)
    np.testing.assert_allclose([ours.intercept_, *ours.coef_], [theirs.intercept_, *theirs.coef_], rtol=1e-9)


def test_a_grid_search_over_models_in_a_pipeline():
    grid = {
        "curveregressor__model": ["line", "a*exp(-k*x) + c"],
        "curveregressor__solver": ["lm", Descent("gd")],
    }
    search = GridSearchCV(make_pipeline(StandardScaler(), CurveRegressor()), grid, cv=KFold(3)).fit(
        TIME, DECAY
    )
    assert search.best_params_["curveregressor__model"] == "a*exp(-k*x) + c"
    assert search.best_score_ > 0.99


def test_columns_go_by_their_names():
    frame = pd.DataFrame({"unused": Y[:2000], "time": TIME[:, 0]})
    regressor = CurveRegressor("a*exp(-time/tau) + c").fit(frame, DECAY)
    assert regressor.params_ == pytest.approx({"a": 5, "tau": 2, "c": 1}, rel=0.01)
    np.testing.assert_allclose(regressor.predict(frame), decay(TIME[:, 0], **regressor.params_))


@pytest.mark.parametrize("model", ["exponential + constant", "poly", decay, untraceable_decay])
@pytest.mark.parametrize("solver", ["lm", "adam"])
def test_a_pickle_is_small_and_goes_on_learning(model, solver):
    regressor = CurveRegressor(model, solver=solver).partial_fit(TIME, DECAY)
    stored = pickle.dumps(regressor)
    assert len(stored) < TIME.nbytes
    copy = pickle.loads(stored)
    for _ in range(20):
        copy.partial_fit(TIME, DECAY), regressor.partial_fit(TIME, DECAY)
    assert copy.params_ == regressor.params_
    assert copy.score(TIME, DECAY) > 0.995


@pytest.mark.parametrize(
    ("solver", "rows"), [*((solver, 100) for solver in METHODS), ("sgd", 7), ("sgd", 1), ("adam", 1)]
)
def test_one_pass_over_an_unscaled_stream(solver, rows):
    regressor, n = CurveRegressor(solver=solver), min(6000, 1000 * rows)
    for first in range(0, n, rows):
        regressor.partial_fit(X[first : first + rows], Y[first : first + rows])
    assert np.mean((regressor.predict(X) - Y) ** 2) < 1.05 * 0.5**2


def test_partial_fit_at_a_rate_is_sgd_regressor():
    ours = CurveRegressor(solver=Descent("sgd", rate=0.01, shuffle=False), start={"b0": 0, "b1": 0})
    theirs = SGDRegressor(penalty=None, learning_rate="constant", eta0=0.02, shuffle=False)
    for rows in np.split(np.arange(6000), 4):
        for regressor in (ours, theirs):
            regressor.partial_fit(X[rows, :1], Y[rows])
        np.testing.assert_allclose(
            [ours.intercept_, *ours.coef_], [*theirs.intercept_, *theirs.coef_], rtol=1e-10
        )


def test_partial_fit_goes_on_from_a_fit():
    regressor = CurveRegressor().fit(X[:5000], Y[:5000])
    before = regressor.coef_
    assert regressor.partial_fit(X[5000:], Y[5000:]).coef_ == pytest.approx(before, rel=0.02)
    assert (regressor.coef_ != before).all()
    regressor.set_params(solver=Descent("sgd", rate=1e-15))
    assert regressor.partial_fit(X[5000:], Y[5000:]).coef_ == pytest.approx(before, rel=0.02)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_divergence_is_a_warning(method):
    with pytest.warns(ConvergenceWarning, match="diverged"):
        getattr(CurveRegressor(solver=Descent("sgd", rate=0.1)), method)(X, Y)


def test_without_scikit_learn_the_error_names_the_extra():
    code = "import sys; sys.modules['sklearn'] = None; import gradfit; gradfit.sklearn"
    assert (
        "gradfit[sklearn]"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )

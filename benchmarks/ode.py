"""Differential equations from one start to one minimum, beside odeint under least_squares, and COPASI.

Each has its own default tolerances. COPASI's time is that of its task alone, with the model already built.
It needs `pip install copasi-basico`.
"""

import re
import tempfile
import time

import numpy as np
from harness import Case, Timed
from ode_systems import SYSTEMS, measured, noisy
from scipy.integrate import odeint
from scipy.optimize import least_squares

import gradfit

TIMED = ["consecutive", "reversible", "substrate", "monod", "seir", "oral_two_compartments"]
TIMED_STIFF = ["enzyme", "fast_equilibrium", "target_binding"]
OSCILLATORS = ["predators", "pendulum"]  # From 15 % off, they slip a cycle.


def start_of(name):
    off = 0.03 if name in OSCILLATORS else 0.15
    return {key: value * (1 + off * (-1) ** k) for k, (key, value) in enumerate(SYSTEMS[name].values.items())}


def by_gradfit(system, text, y, sigma, start):
    result = gradfit.fit(system.times, y, text, start=start, sigma=sigma, relative_sigma=True)
    return result.solution.cost


def by_scipy(system, y, sigma, start):
    rates, initial, outputs = map(
        system.function, (system.rates.values(), system.initial, system.outputs.values())
    )
    times, data, unknown = np.append(0, system.times), np.array(list(y.values())), [0] * len(system.rates)
    weights = 1 / np.array(list(sigma.values()))[:, None]

    def residuals(values):
        values = tuple(values.tolist())
        states = odeint(rates, initial(0, unknown, *values), times, values, tfirst=True, mxstep=5000)[1:]
        return ((outputs(system.times, states.T, *values) - data) * weights).ravel()

    first = np.array(list(start.values()))
    return 2 * least_squares(residuals, first, x_scale=abs(first), diff_step=1e-6).cost


def by_copasi(system, y, sigma, start):
    """A call that runs Levenberg-Marquardt from the start."""
    import basico
    import pandas as pd

    def expression(formula, suffix=""):
        known = {*system.values, *system.rates}
        return re.sub(
            r"\b[A-Za-z]\w*", lambda w: f"Values[{w[0]}]{suffix}" if w[0] in known else w[0], formula
        )

    model, folder = basico.new_model(name="benchmark"), tempfile.TemporaryDirectory()
    for name, value in (start | dict.fromkeys(system.rates, 0.0)).items():
        basico.add_parameter(name, value)
    for (state, rate), initial in zip(system.rates.items(), system.initial, strict=True):
        basico.set_parameters(
            state,
            exact=True,
            type="ode",
            expression=expression(rate),
            initial_expression=expression(initial, ".InitialValue"),
        )
    for name, formula in system.outputs.items():  # The weights go into the outputs, and COPASI adds none.
        basico.add_parameter(
            f"seen_{name}", type="assignment", expression=f"({expression(formula)})/{sigma[name]:.17g}"
        )
    table = {"Time": system.times} | {f"Values[seen_{name}]": y[name] / sigma[name] for name in y}
    basico.add_experiment("data", pd.DataFrame(table), data_dir=folder.name)
    task = model.getTask("Parameter Estimation")
    columns = task.getProblem().getExperimentSet().getExperiment(0).getObjectMap()
    for column in range(1, len(table)):
        columns.setScale(column, 1.0)
    ranges = {name: sorted((value / 1e3, value * 1e3)) for name, value in start.items()}
    basico.set_fit_parameters(
        [
            {"name": f"Values[{name}].InitialValue", "lower": low, "upper": high, "start": start[name]}
            for name, (low, high) in ranges.items()
        ]
    )
    basico.set_task_settings(
        "Parameter Estimation",
        {
            "update_model": False,
            "problem": {"Calculate Statistics": False},
            "method": {"name": basico.PE.LEVENBERG_MARQUARDT},
        },
    )

    def run(_kept=folder):
        began = time.perf_counter()
        task.process(True)
        return Timed(time.perf_counter() - began, task.getProblem().getSolutionValue())

    return run


def same_minimum(ours, theirs):
    return abs(theirs / ours - 1) < 1e-3


def cases(scale):
    for name in TIMED + OSCILLATORS + TIMED_STIFF:
        system, y, start = SYSTEMS[name], measured(name), start_of(name)
        if scale > 1:  # More readings between the same times.
            places = np.linspace(0, system.times.size - 1, scale * system.times.size)
            system = system._replace(times=np.interp(places, range(system.times.size), system.times))
            y = noisy(system, system.solve(tolerance=1e-9))
        sigma = {key: system.noise * np.ptp(values) for key, values in y.items()}
        title = f"ODE, {name.replace('_', ' ')}{', stiff' * system.is_stiff}"
        job = system, y, sigma, start

        def ours(job=job, text=system.text):
            return by_gradfit(job[0], text, *job[1:])

        goals = (10, 2) if system.is_stiff else (20, 5)
        yield Case(
            title, ours, "odeint and least_squares", lambda job=job: by_scipy(*job), same_minimum, goals[0]
        )
        yield Case(title, ours, "COPASI", by_copasi(*job), same_minimum, goals[1])

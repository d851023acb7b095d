"""Saving a fit as versioned JSON, and loading it. docs/saving.md describes the format.

A file holds the errors as they were found, so that loading computes nothing and no later change of method
alters a published interval.
"""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from gradfit.data.columns import Clock
from gradfit.data.points import GROUP, RESPONSE, Dataset, Points
from gradfit.errors import InputError, printable
from gradfit.inference.covariance import Covariance
from gradfit.inference.fit import Fit, Remarks
from gradfit.inference.quality import Quality, Statistics
from gradfit.inference.standard_errors import ParameterErrors
from gradfit.inference.uncertainty import Effort, Uncertainty
from gradfit.inference.widths import NoiseModel
from gradfit.io.output import FilePath, replacing
from gradfit.models.constraints import Constraints
from gradfit.models.grouped import GroupedModel
from gradfit.models.model import Model
from gradfit.models.system import Ode
from gradfit.noise.pattern import Findings, Noise
from gradfit.problem.blocks import blocks_for
from gradfit.problem.likelihoods import loss_named
from gradfit.problem.problem import Problem
from gradfit.problem.stated import posed_on
from gradfit.saving.document import Field, checksum, compact, plain
from gradfit.saving.format_1 import intervals_of_format_1
from gradfit.saving.stated import describe_stated, read_stated
from gradfit.saving.stored_model import describe_model, read_model
from gradfit.search.ranking import Rival
from gradfit.solvers.factor import CovarianceFactor
from gradfit.solvers.levels import level_weights, responses_of
from gradfit.solvers.solution import Solution

FORMAT = 2
MOST_POINTS, SAMPLED_POINTS = 100_000, 20_000  # Of larger data, only a sample is kept, for plots.
MOST_BYTES = 1 << 30
Loaded = TypeVar("Loaded", bound=Fit)


def save(fit: Fit, path: FilePath) -> None:
    content = compact(plain(_describe(fit)))
    text = f'{{"format":{FORMAT},"program":"gradfit","checksum":"{checksum(content)}",\n"fit":{content}}}\n'
    with replacing(_path(path)) as draft:
        draft.write_text(text, encoding="ascii")


def load(path: FilePath, cls: type[Loaded]) -> Loaded:
    source = _path(path)
    name = printable(str(source))
    try:
        with source.open("rb") as file:
            raw = file.read(4096)
            # Anything else is refused by its first bytes, however large it is.
            if raw.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
                while len(raw) <= MOST_BYTES and (more := file.read(max(len(raw), 1 << 22))):
                    raw += more
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.") from None
    if len(raw) > MOST_BYTES:
        raise InputError(f"{name} is not a saved fit: it is larger than 1 GiB.")
    try:
        document = json.loads(raw)
    except (ValueError, RecursionError):
        raise InputError(f"{name} is damaged or is not a saved fit: it is not valid JSON.") from None
    if not isinstance(document, dict) or document.get("program") != "gradfit":
        raise InputError(f"{name} is not a saved fit. Write one with result.save(...) or --save.")
    if type(version := document.get("format")) is int and version > FORMAT:
        raise InputError(
            f"{name} has format version {version!s:.20}, which is newer than the {FORMAT} that this "
            "gradfit reads. Upgrade gradfit."
        )
    try:
        top = Field(document)
        top["format"].whole(1, FORMAT)
        if top["checksum"].text() != checksum(compact(top["fit"].value)):
            raise InputError("its content does not match its checksum.")
        if version == 1:
            _migrate_format_1(top["fit"])
        fit = _read(Field(top["fit"].value), cls)
        if version == 1:
            fit.uncertainty.intervals.update(intervals_of_format_1(fit.uncertainty))
        return fit
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise InputError(f"{name} is damaged: {printable(str(error)):.400} Save the fit again.") from None


def _migrate_format_1(fit: Field) -> None:
    """It had no left sides, no windows, no priors, no groups or responses, and no units but times'."""
    for clock in fit["data"]["clocks"].named([*fit["model"]["variables"].texts(), "y", "sigma"]).values():
        clock.value |= {"unit": clock["unit"].text(), "zoned": None}
    fit["data"].value |= {"left_side": "", "left_out": None, "responses": [], "levels": None}
    fit["model"].value |= {"groups": None, "responses": []}
    fit.value.setdefault("held_by_search", [])
    fit["model"].value |= {"irfs": [], "inputs": []}
    fit.value["priors"], fit.value["intervals"] = {}, {}
    if isinstance((noise := fit["errors"]["noise"]).value, dict):
        noise.value |= {"step": 0.0, "ceiling": None}
    fit["errors"].value["effort"] = Effort.TANGENT.value


def _path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"The path is a {type(path).__name__}. Give a file name, such as 'fit.json'.")
    return Path(path)


def _describe(fit: Fit) -> dict[str, Any]:
    solution = fit.solution
    return {
        "model": describe_model(solution),
        "loss": {"name": solution.problem.loss.name, "scale": solution.problem.scale, "cost": solution.cost},
        "priors": fit.constraints.resolve(fit.curve.model).priors
        if fit.constraints and fit.constraints.priors
        else {},
        "solver": {"name": solution.solver, "failure": solution.failure, "steps": solution.trace},
        "data": _describe_data(fit),
        "errors": _describe_errors(fit.uncertainty),
        "intervals": {name: own.interval for name, own in {**fit.params, **fit.derived}.items()},
        "relative_sigma": bool(fit.relative_sigma),
        "statistics": {name: getattr(fit, name) for name in ("n_train", "n_test", "rss", "rmse", "test_rmse")}
        | fit.quality._asdict(),
        "notes": fit.notes,
        "warnings": fit.warnings,
        "held_by_search": fit.held_by_search,
        "ranking": [{"model": rival.model, "behind": rival.behind} for rival in fit.ranking],
    }


def _read(field: Field, cls: type[Loaded]) -> Loaded:
    curve, theta, bounds = read_model(field["model"])
    data, is_test = _read_data(field["data"], curve.model)
    train = data.points if is_test is None else data.points.take(~is_test)
    if levels := field["data"]["levels"]:
        weights = levels.array(len(data.responses), finite=True, least=5e-324)
        train = replace(train, weights=weights[responses_of(train, data.variables)])
    loss, solver = loss_named(field["loss"]["name"].text(), field["relative_sigma"].flag()), field["solver"]
    priors = field["priors"].named([*curve.model.parameters, *curve.model.derived])
    constraints = Constraints.checked(priors={name: pair.array(2).tolist() for name, pair in priors.items()})
    problem = posed_on(Problem(curve, train, bounds, loss, blocks=blocks_for(constraints)), train)
    is_unused = loss.is_quadratic and not problem.estimates_scale
    problem.scale = field["loss"]["scale"].number(least=0 if is_unused else 5e-324)
    solution = Solution(
        problem,
        theta,
        field["loss"]["cost"].number(),
        solver["steps"].array(None, theta.size + 1),
        solver["failure"].text() if solver["failure"] else None,
        solver["name"].text(),
    )
    ranking = [Rival(rival["model"].text(), rival["behind"].number()) for rival in field["ranking"].items()]
    uncertainty = _read_errors(field["errors"], solution, len(train) < field["statistics"]["n_train"].whole())
    saved = field["intervals"]  # A model that is saved as a formula has lost some of their names.
    for name, ends in saved.named(list(saved.value) if isinstance(saved.value, dict) else []).items():
        uncertainty.intervals[name] = tuple(ends.array(2).tolist())
    return cls(
        solution,
        data,
        is_test,
        rank=ranking.copy,
        constraints=constraints,
        given_uncertainty=uncertainty,
        given_statistics=_read_statistics(field["statistics"], len(train), len(data.points) - len(train)),
        given_remarks=Remarks(*(field[key].texts() for key in Remarks._fields)),
    )


def _read_statistics(field: Field, n_train: int, n_test: int) -> Statistics:
    """The counts are those of the points that were kept."""
    rss, rmse = (field[key].number(least=0) for key in ("rss", "rmse"))
    test_rmse, chi2 = (
        field[key].number(least=0) if field[key] else None for key in ("test_rmse", "reduced_chi2")
    )
    quality = Quality(field["r_squared"].number(), field["aic"].number(), field["bic"].number(), chi2)
    found = Statistics(
        field["n_train"].whole(n_train), field["n_test"].whole(n_test), rss, rmse, test_rmse, quality
    )
    if (n_test == 0) != (test_rmse is None) or (n_test == 0) != (found.n_test == 0):
        raise field.wrong("for the same held-out points as the data")
    return found


def _describe_data(fit: Fit) -> dict[str, Any]:
    data, points, is_test = fit.data, fit.data.points, fit.is_test
    left_out = data.left_out
    has_levels = len(data.responses) > 1 and points.weights is None and fit.train.weights is not None
    if len(points) > MOST_POINTS:
        order = np.argsort(points.x[0], kind="stable")
        parts = [order] if is_test is None else [order[~is_test[order]], order[is_test[order]]]
        counts = (max(2, SAMPLED_POINTS * part.size // order.size) for part in parts)
        samples = (part[np.linspace(0, part.size - 1, next(counts)).astype(int)] for part in parts)
        rows = np.unique(np.concatenate(list(samples)))
        points, is_test = points.take(rows), None if is_test is None else is_test[rows]
        left_out = left_out and left_out.take(slice(None, None, len(left_out) // SAMPLED_POINTS + 1))
    return {
        **_describe_points(points),
        "left_out": left_out and _describe_points(left_out),
        "left_side": data.left_side,
        "responses": list(data.responses.items()),
        "levels": level_weights(fit.train, data.variables, len(data.responses)) if has_levels else None,
        "held_out": None if is_test is None else np.flatnonzero(is_test),
        "x_label": data.x_label,
        "y_label": data.y_label,
        "clocks": {name: clock._asdict() for name, clock in data.clocks.items()},
        "dropped": data.dropped,
    }


def _describe_points(points: Points) -> dict[str, Any]:
    return {"x": points.x, "y": points.y, "weights": points.weights} | describe_stated(points)


def _read_points(field: Field, variables: int) -> Points:
    if not (y := field["y"].array(None, finite=True)).size:
        raise field["y"].wrong("at least one number")
    weights = field["weights"].array(y.size, finite=True, least=5e-324) if field["weights"] else None
    return read_stated(field, Points(field["x"].array(variables, y.size, finite=True), y, weights))


def _read_data(field: Field, model: Model) -> tuple[Dataset, np.ndarray | None]:
    variables = model.variables
    points, is_test = _read_points(field, len(variables)), None
    left_out = _read_points(field["left_out"], len(variables)) if field["left_out"] else None
    if left_out and (left_out.weights is None) != (points.weights is None):
        raise field["left_out"].wrong("weighted as the other points are")
    if field["held_out"]:
        is_test = np.zeros(len(points), bool)
        is_test[[row.whole(0, len(points) - 1) for row in field["held_out"].items()]] = True
        if is_test.all() or not is_test.any():
            raise field["held_out"].wrong("some of the rows")
    clocks = {name: _clock(own) for name, own in field["clocks"].named([*variables, "y", "sigma"]).items()}
    labels = field["x_label"].text(), field["y_label"].text()
    data = Dataset(points, variables, *labels, clocks, field["dropped"].whole(), left_out=left_out)
    data.left_side = field["left_side"].text()
    data.groups = model.groups if isinstance(model, GroupedModel) else ()
    data.inputs = one.inputs if isinstance(one := model.of_one_group, Ode) else data.inputs
    data.responses = {pair[0]: pair[-1] for item in field["responses"].items() if (pair := item.texts())}
    for name, count in {RESPONSE: len(data.responses), GROUP: len(data.groups)}.items():
        if name in variables and not np.isin(points.x[variables.index(name)], range(count)).all():
            raise field["x"].wrong(f"numbered from 0 in its row {name}")
    return data, is_test


def _clock(field: Field) -> Clock:
    origin, zoned = field["origin"], field["zoned"]
    clock = Clock(field["unit"].text(), origin.text() if origin else None, zoned.flag() if zoned else None)
    if origin and (clock.unit not in ("days", "hours", "seconds") or np.isnat(np.datetime64(origin.text()))):
        raise field.wrong("days, hours or seconds since a date")
    return clock


def _describe_errors(uncertainty: Uncertainty) -> dict[str, Any]:
    factor, noise, weak = uncertainty.factor, uncertainty.noise, uncertainty.errors.weakly_identified
    return {
        "stderr": uncertainty.stderr,
        "variance": uncertainty.variance,
        "freedom": uncertainty.dof,
        "root": factor.root,
        "blind": factor.null_space,
        "lengths": factor.column_norms,
        "vague": [] if weak is None else np.flatnonzero(weak),
        "jumps": uncertainty.jumps,
        "scatter": uncertainty.noise_model.scatter,
        "leans": uncertainty.noise_model.variance_derivative,
        "noise": noise
        and noise.findings._asdict()
        | {
            "covariance": noise.covariance,
            "variants": noise.variants,
            "freedom": noise.dof,
            "ceiling": noise.ceiling,
        },
        "effort": uncertainty.effort.value,
    }


def _read_errors(field: Field, solution: Solution, is_sample: bool) -> Uncertainty:
    p = solution.theta.size
    root, scatter = field["root"].array(p, None), field["scatter"].array(None, None)
    rank, own, noise = root.shape[1], field["noise"], None
    if rank > p or not scatter.size or not 2 <= len(scatter) <= len(solution.problem.points.x) + 1:
        raise field.wrong("of the model's size")
    if own:
        noise = Noise(
            Findings(
                own["rho"].number(),
                own["uneven"].flag(),
                own["excess"].number(least=1),
                own["structure"].flag(),
                own["step"].number(least=0),
            ),
            own["covariance"].array(rank, rank),
            own["variants"].array(None, rank, rank),
            own["freedom"].number(finite=True, least=1),
            own["ceiling"].array(rank, rank) if own["ceiling"] else None,
        )
    weak, jumps = (
        np.isin(range(p), [k.whole(0, p - 1) for k in field[key].items()]) for key in ("vague", "jumps")
    )
    factor = CovarianceFactor(root, field["blind"].array(p, p - rank), field["lengths"].array(p, least=0))
    return Uncertainty(
        solution,
        Covariance(factor, jumps, field["freedom"].whole(-p), field["variance"].number(least=0)),
        ParameterErrors(field["stderr"].array(p, least=0).tolist(), weak if weak.any() else None),
        NoiseModel(noise, scatter, field["leans"].array(p, finite=True)),
        Effort.TANGENT if is_sample else Effort(field["effort"].text()),
    )

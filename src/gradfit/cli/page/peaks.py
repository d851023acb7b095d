"""Edits of the peaks and their background. The fit goes on from what is on show."""

import re
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from gradfit.cli.page.edits import constrained, digits, renamed, settled, with_window
from gradfit.cli.specification import Specification
from gradfit.errors import InputError
from gradfit.models.language import Term, text_of
from gradfit.models.left_side import with_left_side
from gradfit.models.shapes import SHAPES
from gradfit.result import Result

# A click on the curve asks for a share of the peak that is there: so much of its height and of its width.
LEAST_HEIGHT, LEAST_WIDTH = 0.2, 0.5


class Peak(NamedTuple):
    """With its partner, in a model of doublets."""

    shape: str
    values: dict[str, float]  # By role.
    numbers: tuple[str, ...] = ()  # Those that its parameters carry in the fit.


def peaks_of(fit: Result) -> list[Peak]:
    model, values = fit.curve.model.of_one_group, fit.curve.named(fit.solution.theta)
    numbers, size = [peak.number for peak in model.peaks], 2 if model.doublet else 1
    return [
        Peak(
            peak.kind,
            {r: values[n] for r, n in peak.names.items() if n in values},
            tuple(numbers[k * size :][:size]),
        )
        for k, peak in enumerate(model.leaders)
    ]


def background_of(fit: Result) -> str:
    return text_of(tuple(term for term in fit.curve.model.of_one_group.terms if term.kind not in SHAPES))


def with_peaks(spec: Specification, fit: Result, peaks: list[Peak], background: str) -> Specification:
    doublet = (model := fit.curve.model.of_one_group).doublet
    terms = (Term(kind, len([*own]), doublet=doublet) for kind, own in groupby(p.shape for p in peaks))
    text = " + ".join(filter(None, [*(term.text for term in terms), background])) or "constant"
    size, starts = 2 if doublet else 1, dict[str, float]()
    names: dict[str, str | None] = {n: None for p in model.peaks for n in (*p.names.values(), *p.names)}
    names |= dict.fromkeys(model.areas if background == background_of(fit) else model.parameters)
    for k, peak in enumerate(peaks):
        shape = SHAPES[peak.shape]
        numbers = [str(k * size + j + 1) if len(peaks) * size > 1 else "" for j in range(size)]
        for role in (*shape.parameters, "area"):
            names |= {role: role} | {role + a: role + b for a, b in zip(peak.numbers, numbers, strict=False)}
        starts |= {
            r + numbers[0]: v
            for r, v in (shape.usual_extras() | peak.values).items()
            if r in shape.parameters
        }
    kept = renamed(settled(spec, fit), lambda name: names.get(name, name))
    known = replace(kept, share=spec.share if len(peaks) * size > 1 else None).constraints()
    new = [
        f"{n}={digits(v, 0)}" for n, v in starts.items() if n not in {*known.start, *known.fixed, *known.ties}
    ]
    return replace(
        kept,
        model=with_left_side(fit.data.left_side, re.sub(r"s\(1\)", "", text)),
        start=[*(kept.start or ()), *new] if peaks else None,
        solver="local" if peaks and not fit.data.groups else "lm",
    )


def added(spec: Specification, fit: Result, x: float, y: float) -> Specification:
    if len(fit.data.variables) > 1 or not fit.curve.model.terms:
        raise InputError("A peak can be added by pointing only to one curve. Write it in the model.")
    peaks, (across,), curve = peaks_of(fit), fit.train.x, float(fit.predict(x))
    parts = fit.components(x)
    above_background = y - curve + sum(float(parts[peak.label]) for peak in fit.curve.model.peaks)
    height = np.copysign(max(abs(y - curve), LEAST_HEIGHT * abs(above_background)), above_background)
    # What the fit leaves there shows the width, unless that is only a gap in the noise.
    feet = across[(fit.train.y - fit.predict(across)) / height < 0.5]
    width = feet[feet > x].min(initial=across.max()) - feet[feet < x].max(initial=across.min())
    like = min(peaks, key=lambda peak: abs(peak.values["center"] - x), default=Peak("gaussian", {}))
    width = max(width, LEAST_WIDTH * like.values.get("fwhm", 0), 2 * np.ptp(across) / across.size)
    new = Peak(like.shape, {"height": float(height), "center": x, "fwhm": float(width)})
    peaks.insert(sum(peak.values["center"] < x for peak in peaks), new)
    return with_peaks(spec, fit, peaks, background_of(fit))


def _nearest(fit: Result, center: float) -> int:
    """A gesture names a peak by its place, since an edit just before it may have changed the numbers."""
    if not fit.peaks:
        raise InputError("The model has no peaks.")
    return int(np.argmin([abs(peak.values["center"] - center) for peak in peaks_of(fit)]))


def removed(spec: Specification, fit: Result, center: float) -> Specification:
    index = _nearest(fit, center)
    return with_peaks(spec, fit, [p for k, p in enumerate(peaks_of(fit)) if k != index], background_of(fit))


def moved(spec: Specification, fit: Result, center: float, x: float, stays: bool) -> Specification:
    """The fit starts from there, and may return. A centre that is fixed, or that `stays`, does not."""
    index = _nearest(fit, center)
    name, spec = fit.curve.model.leaders[index].names["center"], settled(spec, fit)
    place = digits(x, abs(peaks_of(fit)[index].values["fwhm"]) / 10)
    if name in fit.curve.layout.ties:
        raise InputError(f"{name} is tied to {fit.curve.layout.ties[name]}. Move that, or undo the tie.")
    if stays or name in fit.curve.layout.fixed:
        return constrained(spec, fit, name, "fix", place)
    return replace(
        spec, start=[f"{name}={place}" if s.startswith(f"{name}=") else s for s in spec.start or ()]
    )


def windowed(spec: Specification, fit: Result, option: str, ends: list[float]) -> Specification:
    """Peaks go with the points that showed them. An open count is made anew only for a new range."""
    peaks = peaks_of(fit) if fit.peaks else []
    kept = [p for p in peaks if (min(ends) <= p.values["center"] <= max(ends)) == (option == "range")]
    if peaks and option == "exclude":
        spec = settled(spec, fit)
    elif (
        kept and spec.model == "auto"
    ):  # Whoever frames peaks wants peaks, and the laws take most of the time.
        spec = replace(spec, model="peaks")
    changed = with_window(spec, fit, option, ends)
    is_added = option == "range" and len(changed.range or ()) > 1
    stays = is_added or kept == peaks or not spec.start
    return changed if stays else with_peaks(changed, fit, kept, background_of(fit))


def reshaped(spec: Specification, fit: Result, shape: str) -> Specification:
    peaks = [
        Peak(shape, {r: v for r, v in p.values.items() if r in ("height", "center", "fwhm")}, p.numbers)
        for p in peaks_of(fit)
    ]
    return with_peaks(spec, fit, peaks, background_of(fit))


def on_background(spec: Specification, fit: Result, background: str) -> Specification:
    return with_peaks(spec, fit, peaks_of(fit), background)

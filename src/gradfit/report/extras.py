"""What a report holds only on request."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from gradfit.data.windows import pairs_of
from gradfit.errors import InputError
from gradfit.inference.net_area import net_area

if TYPE_CHECKING:
    from gradfit.inference.estimate import Estimate
    from gradfit.inference.fit import Fit
    from gradfit.report.tables import Table

Intervals = Mapping[str, tuple[float, float]]

_NAMED_FORMULA = re.compile(r"\s*(?:(\w+)\s*=(?!=))?(.*)", re.DOTALL)


def named_formulas(texts: str | Iterable[str]) -> dict[str, str]:
    """From "ratio = a/b", or from a bare formula, which is then its own name."""
    found: dict[str, str] = {}
    for text in [texts] if isinstance(texts, str) else texts:
        match = _NAMED_FORMULA.fullmatch(text)
        assert match
        name, formula = match[1] or match[2].strip(), match[2].strip()
        if found.setdefault(name, formula) != formula:
            raise InputError(f"Two derived values are called {name!r}. Rename one.")
    return found


class Section(NamedTuple):
    """An entry of the JSON, and the table that shows it."""

    key: str
    entry: Any
    table: Table


@dataclass(frozen=True)
class Extras:
    derived: Mapping[str, Estimate] = field(default_factory=dict)
    intervals: Mapping[str, Intervals] = field(default_factory=dict)  # By method.
    folds: int = 0
    validation_rmse: float | None = None
    sections: tuple[Section, ...] = ()

    @classmethod
    def of(
        cls,
        fit: Fit,
        derive: str | Iterable[str],
        profile: bool,
        bootstrap: int,
        folds: int,
        seed: int,
        areas: Any,
    ) -> Extras:
        derived = {name: fit.derive(formula) for name, formula in named_formulas(derive).items()}
        for pair in pairs_of(areas, "net_area"):
            ends = (
                f"{end:.12g}" if isinstance(end, float) else "" if end is None else str(end) for end in pair
            )
            derived[f"net_area({':'.join(ends)})"] = net_area(fit, *pair)
        intervals: dict[str, Intervals] = {}
        if profile:
            intervals["profile"] = fit.profile()
        if bootstrap:
            intervals["bootstrap"] = (
                fit.bootstrap(seed=seed) if bootstrap is True else fit.bootstrap(bootstrap, seed)
            )
        return cls(derived, intervals, folds, fit.cross_validate(folds, seed).rmse if folds else None)


NO_EXTRAS = Extras()

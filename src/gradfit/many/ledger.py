"""From fits to the values and errors that are reported, written into arrays for the whole batch."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gradfit.engine.derivatives import gradient
from gradfit.inference.fit import Estimate
from gradfit.many.block import Block, Rows
from gradfit.many.fits import EMPTY, INVALID, TOO_FEW, Fits
from gradfit.many.fitter import Fitted, Fitter
from gradfit.models.functions import compute
from gradfit.models.graph import parameter, substitute
from gradfit.models.losses import POISSON, SQUARES
from gradfit.solvers.marquardt import UNDEFINED
from gradfit.solvers.shared import Swept

TRUSTED_INFLATION = 1e11  # Beyond it, the kernel's variances may be rounding of what should be infinite.


def usable(fitter: Fitter, block: Block) -> np.ndarray:
    return np.broadcast_to(block.counts >= max(1, fitter.moving.sum()), len(block))


def noise_sums(fitter: Fitter, block: Block, fitted: Fitted) -> tuple[np.ndarray, np.ndarray]:
    """Each curve's rss, and the sum of squares from which its noise is estimated."""
    if fitter.loss is SQUARES:
        return fitted.cost, fitted.cost
    residuals = fitter.residuals(block, fitted.theta)
    return np.einsum("ij,ij->i", residuals, residuals), fitted.cost


class Ledger:
    """Threads may write at once, each to rows of its own."""

    def __init__(self, fitter: Fitter, size: int, relative_sigma: bool) -> None:
        self.fitter, self.relative_sigma = fitter, relative_sigma
        model, layout = fitter.model, fitter.layout
        written = {name: parameter(name) for name in model.parameters} | model.derived
        self.nodes = {name: substitute(node, layout.tied) for name, node in written.items()}
        self.slopes = {name: gradient(node, layout.free) for name, node in self.nodes.items()}
        self.values, self.stderr = np.empty((2, len(written), size))
        self.rss, self.counts, self.codes = np.empty(size), np.empty(size, np.int64), np.empty(size, np.int8)

    def admit(self, block: Block) -> Block:
        """The curves that can be fitted. The others are entered with the reason."""
        if block.counts.min() >= max(1, self.fitter.moving.sum()):
            return block
        good = usable(self.fitter, block)
        counts = np.broadcast_to(block.counts, len(block))[~good]
        self.blank(block.rows[~good], np.select([counts < 0, counts == 0], [INVALID, EMPTY], TOO_FEW))
        self.counts[block.rows[~good]] = counts.clip(0)
        return block.take(good)

    def blank(self, rows: np.ndarray, codes: np.ndarray | int) -> None:
        self.values[:, rows] = self.stderr[:, rows] = self.rss[rows] = np.nan
        self.codes[rows] = codes

    def knows_noise(self, block: Block) -> bool:
        return self.fitter.loss is POISSON or (block.weights is not None and not self.relative_sigma)

    def enter(self, block: Block, fitted: Fitted, joint: Swept | None = None, pooled: float = 1.0) -> None:
        """`joint` and `pooled` are the swept gram of the shared parameters and the noise of all curves."""
        fitter, outcomes = self.fitter, fitted.outcomes
        if not len(block):
            return
        first, last = block.rows[[0, -1]]
        rows: Rows = slice(first, last + 1) if last - first + 1 == len(block) else block.rows
        rss, squares = noise_sums(fitter, block, fitted)
        self.rss[rows], self.counts[rows], self.codes[rows] = rss, block.counts, outcomes.status
        values = self._named(block, fitted.theta)
        for k, node in enumerate(self.nodes.values()):
            self.values[k, rows] = values[node.value] if node.op == "parameter" else compute(node, values)

        if fitter.keeps_grams:
            variances, rank = self._variances(block, outcomes.gram, values, joint)
        else:
            variances, rank = np.zeros((len(self.nodes), len(block))), np.full(len(block), outcomes.p)
            variances[[name in fitter.layout.free for name in self.nodes]] = outcomes.variances.T
            if (shaky := np.flatnonzero(outcomes.inflation > TRUSTED_INFLATION)).size:
                part, theta = block.take(shaky), fitted.theta[shaky]
                grams = fitter.measure(part, theta, fitted.scale[shaky]).outcomes.gram
                variances[:, shaky], rank[shaky] = self._variances(
                    part, grams, self._named(part, theta), None
                )
        noise: Any = pooled
        if joint is None and not self.knows_noise(block):
            noise = np.where(block.counts > rank, squares / (block.counts - rank), np.inf)
        errors = np.sqrt(variances * noise)
        if np.isnan(errors.sum()):  # Of 0 × ∞, the parameter's own factor counts.
            errors = np.where(np.isnan(errors), np.where(variances == 0, 0, np.inf), errors)
        self.stderr[:, rows] = errors
        self.blank(block.rows[outcomes.status == UNDEFINED], UNDEFINED)

    def _named(self, block: Block, theta: np.ndarray) -> dict[str, Any]:
        layout = self.fitter.layout
        values = dict(zip(layout.values, [*theta.T, *self.fitter.constants(block)], strict=True))
        if layout.polynomial:
            converted = np.einsum(
                "...ij,...j->i...", self.fitter.conversion(block), theta[:, layout.coefficients]
            )
            values.update(zip(layout.polynomial.names, converted, strict=True))
        return values

    def _variances(
        self, block: Block, grams: np.ndarray, values: Mapping[str, Any], joint: Swept | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For unit noise, a row for each reported value; and how many parameters each curve determines."""
        fitter, layout = self.fitter, self.fitter.layout
        swept, variances = Swept.of(grams, fitter.moving), np.zeros((len(self.nodes), len(block)))
        conversion = fitter.conversion(block) if layout.polynomial else None
        for k, by_name in enumerate(self.slopes.values()):
            slopes = np.zeros((len(layout.free), len(block)))
            for name, (scale, part) in by_name.items():
                slopes[layout.free.index(name)] = compute(scale * part, values)
            if conversion is not None:
                slopes[layout.coefficients] = np.einsum(
                    "i...,...ij->j...", slopes[layout.coefficients], conversion
                )
            variances[k] = swept.variance(slopes, fitter.shared_places, joint)
        return variances, swept.eliminated.sum(axis=0)

    def fits(self, shape: tuple[int, ...], shared: Mapping[str, Estimate], notes: tuple[str, ...]) -> Fits:
        model = self.fitter.model
        values, stderr = (
            {name: row.reshape(shape) for name, row in zip(self.nodes, table, strict=True)}
            for table in (self.values, self.stderr)
        )
        tables = (
            {name: t[name] for name in names}
            for names in (model.parameters, model.derived)
            for t in (values, stderr)
        )
        own, own_errors, derived, derived_errors = tables
        rss, counts, codes = (array.reshape(shape) for array in (self.rss, self.counts, self.codes))
        return Fits(model.text, own, own_errors, derived, derived_errors, rss, counts, codes, shared, notes)

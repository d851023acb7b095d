"""What each curve's intervals rest on: its own noise, and all that it shares with the others."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from gradfit.batch.joint_errors import JointErrors, sums_of
from gradfit.inference.covariance import Covariance, noise_squares
from gradfit.inference.uncertainty import Effort, Uncertainty
from gradfit.inference.widths import NoiseModel
from gradfit.noise.character import character_of
from gradfit.noise.entries import series_of
from gradfit.noise.pattern import WHITE, Character, Findings, Noise
from gradfit.noise.unevenness import SHORT
from gradfit.solvers.factor import CovarianceFactor
from gradfit.solvers.stack import StackedSolution

MOST_SAMPLED = 64  # Curves, from which the noise's character is learnt.
# The fewest curves and the most points for that. Others show their noise better alone, as in a single fit.
IF_APART, IF_JOINT = (25, 32), (3, SHORT)
UNEQUAL = 3.0  # Standard deviations by which the curves must differ beyond chance.
NO_CEILING = 25.0  # Times a variance: above the square of any half-width.


def sampled(rss: np.ndarray) -> np.ndarray:
    """Curves from the quietest to the noisiest, whatever their order."""
    fitted = np.argsort(rss)[: np.count_nonzero(np.isfinite(rss))]
    return np.sort(fitted[np.linspace(0, fitted.size - 1, min(fitted.size, MOST_SAMPLED)).astype(int)])


@np.errstate(all="ignore")
def usual_noise(sample: StackedSolution) -> Character:
    fewest, longest = IF_JOINT if sample.problem.shared else IF_APART
    if len(sample) < fewest or np.median(sample.problem.n_points) > longest:
        return WHITE
    series = (series_of(one, CovarianceFactor.of(one)) for one in map(sample.row, range(len(sample))))
    return character_of([one for one in series if one.sizes.sum() > one.factor.rank + 1])


def _held(solved: StackedSolution) -> StackedSolution:
    problem = solved.problem
    return replace(solved, problem=problem.holding(solved.theta[0, problem.shared_places]))


def _moderation(squares: np.ndarray, dof: np.ndarray) -> float:
    """As how many degrees of freedom the pooled variance counts beside a curve's own (Smyth, 2004)."""
    usable = (dof >= 1) & (squares > 0)
    if (count := np.count_nonzero(usable)) < 2:
        return math.inf
    dof = dof[usable]
    by_chance = np.mean(2 / dof + 2 / dof**2 + 4 / (3 * dof**3))  # The variance of a variance's logarithm.
    excess = np.var(np.log(squares[usable] / dof) + 1 / dof, ddof=1) - by_chance
    return (
        2 / excess
        if excess > UNEQUAL * by_chance * math.sqrt((2 + 4 / dof.mean()) / (count - 1))
        else math.inf
    )


def joint_uncertainties(
    pieces: Callable[[], Iterable[StackedSolution]], usual: Character
) -> Iterator[Uncertainty]:
    """For each curve of a joint fit. `pieces` gives their solutions with Gram matrices, three times.

    A curve's noise moves its own parameters, and through the shared ones those of all the others.
    """
    sums, squares, dofs = [], [], []
    for solved in map(_held, pieces()):
        sums.append(sums_of(solved))
        squares.append(noise_squares(solved))
        dofs.append(np.zeros(len(solved)) + solved.problem.n_points - solved.problem.moving.sum())
    joint, shared = JointErrors.of(sums, solved.problem.noise_is_known), solved.problem.shared_places
    own_dofs = np.concatenate(dofs).clip(0)
    weight = math.inf if solved.problem.noise_is_known else _moderation(np.concatenate(squares), own_dofs)
    variances = joint.variance + (np.concatenate(squares) - joint.variance * own_dofs) / (weight + own_dofs)

    def each() -> Iterator[tuple[Uncertainty, Covariance, np.ndarray]]:
        """With its pull on the fit: that pull's square, and its covariance, ceiling and variants."""
        first = 0
        for solved in pieces():
            factors = joint.covariance(_held(solved)).factor
            for k, factor in enumerate(map(CovarianceFactor._make, zip(*factors, strict=True))):
                alone = Uncertainty(solved.row(k), usual=usual)
                alone.covariance = alone.covariance._replace(variance=variances[first + k])  # For its bands.
                gram, root = solved.gram[k, :-1, :-1], factor.root
                white = root.T @ gram @ root * variances[first + k]
                noise = Noise(Findings(), white, white[None][:0], weight + own_dofs[first + k])
                if alone.noise is not None:
                    noise = alone.noise.through(root.T @ gram @ alone.factor.root)
                ceiling = NO_CEILING * noise.covariance if noise.ceiling is None else noise.ceiling
                doubted = noise.covariance * math.exp(math.sqrt(2 / noise.dof))
                pull = root.T @ solved.gram[k, :-1, -1] * math.sqrt(1 + 1 / max(own_dofs.size - 1, 1))
                matrices = np.array(
                    [np.outer(pull, pull), noise.covariance, ceiling, doubted, *noise.variants]
                )
                covariance = Covariance(
                    factor, np.zeros(len(root), bool), min(joint.dof, 2.0**53), joint.variance
                )
                yield alone, covariance, matrices
            first += len(solved)

    among, count = (..., slice(solved.p, None), slice(solved.p, None)), own_dofs.size  # The shared come last.
    total, is_white = np.zeros((3, shared.size, shared.size)), weight == math.inf
    with np.errstate(all="ignore"):
        for alone, _, matrices in each():
            total, is_white = total + np.nan_to_num(matrices[:3][among]), is_white and alone.noise is None
        # The curves may pull the shared parameters apart by more than their noise explains.
        ratio, error = np.trace(total[0]) / np.trace(total[1]), math.sqrt(2 / max(count - 1, 1))
        apart = total[0] * (1 - 1 / ratio if ratio > (1 + UNEQUAL * error / 3) ** 3 else 0.0)
        for alone, covariance, matrices in each():
            others, ceiling = total[1:] - matrices[1:3][among] + [apart, NO_CEILING * apart]
            matrices[0] = matrices[1]
            matrices[among] += others
            matrices[2][among] += ceiling - others
            matrices[0][among] += apart * math.expm1(error)
            noise = Noise(
                Findings(), matrices[1], np.delete(matrices, [1, 2], axis=0), joint.dof, matrices[2]
            )
            is_plain = is_white and not apart.any()
            model = NoiseModel(None if is_plain else noise, alone.noise_model.scatter, np.zeros(solved.p))
            found = Uncertainty(alone.solution, covariance, noise_model=model, effort=Effort.BEND)
            found.shared = shared.tolist()
            yield found

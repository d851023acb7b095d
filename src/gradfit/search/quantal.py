"""`auto` for successes among trials. The usual laws would not keep a probability from 0 to 1."""

from gradfit.data.points import Points
from gradfit.errors import InputError
from gradfit.models.constraints import Constraints
from gradfit.models.language import parse_model
from gradfit.models.model import build_model
from gradfit.problem.likelihoods import Likelihood
from gradfit.problem.problem import Problem
from gradfit.search.ranking import Found, rivals
from gradfit.search.score import schwarz, score
from gradfit.search.selection import DISGUISE
from gradfit.search.single import best_fit

# With their rarities, as in laws.py. Those with ec50 take doses, which are not negative.
LAWS = {
    "1/(1 + (ec50/x)^hill)": 0.0,
    "1/(1 + exp(-rate*(x - midpoint)))": 2.0,
    "natural + (1 - natural)/(1 + (ec50/x)^hill)": 2.0,
    "top/(1 + (ec50/x)^hill)": 2.0,
    "constant": 2.0,
}


def choose_quantal(
    variables: tuple[str, ...], points: Points, constraints: Constraints, loss: Likelihood, seed: int
) -> Found:
    """By BIC. Weighted least squares, which ranks the other laws, is a poor guide among small counts."""
    scored, refusals = [], []
    for text in (text for text in LAWS if points.extent[0] >= 0 or "ec50" not in text):
        try:
            resolved = constraints.resolve(model := build_model(parse_model(text), variables))
            fit, notes = best_fit(Problem.of(model, resolved, points, loss), resolved.start, seed)
        except InputError as error:  # The constraints may name the parameters of another law.
            refusals.append(error)
            continue
        values = fit.problem.curve.named(fit.theta)
        is_probability = all(0 <= values.get(level, 0) <= 1 for level in ("natural", "top"))
        is_sound = is_probability and fit.converged and fit.variances is not None
        rarity = LAWS[text] + DISGUISE * (not is_sound)
        scored.append((score(fit.cost, fit.theta.size, schwarz(len(points))) + rarity, text, fit, notes))
    if not scored:
        raise refusals[0]
    scored.sort(key=lambda entry: entry[0])
    least, _, fit, notes = scored[0]
    return Found(fit, notes, rivals((text, own - least) for own, text, *_ in scored).copy)

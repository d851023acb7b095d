"""From an ordinary fit to the nearby one under errors in x or a covariance matrix."""

from gradfit.data.points import Points
from gradfit.problem.likelihoods import Likelihood
from gradfit.problem.stated import posed_on
from gradfit.solvers.breaks import finish_at_breaks
from gradfit.solvers.local import THOROUGH, solve
from gradfit.solvers.marquardt import Settings
from gradfit.solvers.solution import Solution

PRECISION = 1e-4  # In standard errors. The feet of the points on the curve are not much more exact.
MOST_SCANNED = 200  # Points. Among more, the ordinary fit has placed a corner well, and a scan is dear.


def refined(
    ordinary: Solution, points: Points, loss: Likelihood, settings: Settings | None = None
) -> Solution:
    points.source = ordinary.problem.points.source
    settings = settings or THOROUGH._replace(tolerance=PRECISION**2 / len(points), damping=1e-6)
    solution = solve(posed_on(ordinary.problem, points, loss), ordinary.theta, settings)
    return finish_at_breaks(solution, nearby=len(points) > MOST_SCANNED)

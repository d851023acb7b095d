"""Gradient descent: one compiled loop, run either as the textbook has it or with its steps chosen."""

from gradfit.solvers.descent.rules import METHODS
from gradfit.solvers.descent.settings import SCHEDULES, Descent, Step

__all__ = ["METHODS", "SCHEDULES", "Descent", "Step"]

"""One model fitted to many curves: which curves are fitted when, and from which starts.

The problem, the solver, the canonical form and the errors are those of a single fit, with a curve axis.
docs/architecture.md follows a batch through these files.
"""

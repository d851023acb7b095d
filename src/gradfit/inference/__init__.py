"""Covariance, intervals, bands and diagnostics."""

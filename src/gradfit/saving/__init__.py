"""Fits as versioned JSON files."""

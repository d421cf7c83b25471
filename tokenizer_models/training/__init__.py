"""Runs: `train`, `solve` and their results."""

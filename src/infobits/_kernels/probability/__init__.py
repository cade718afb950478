"""Kernels for measures of probabilities and counts."""

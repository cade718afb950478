"""Measures of probabilities, counts and joint tables."""

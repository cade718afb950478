"""Measures of `scipy.stats` distributions, and fitting them to data."""

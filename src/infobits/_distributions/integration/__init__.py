"""Numerical integration and summation over a distribution's support."""

"""Kernels for closed-form divergences between parametric families."""

"""Numba kernels. They compute, and leave checks, units and threads to their callers."""

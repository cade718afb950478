"""Kernels for softmax and sigmoid losses."""

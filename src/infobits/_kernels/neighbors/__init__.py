"""Kernels for nearest-neighbor search."""

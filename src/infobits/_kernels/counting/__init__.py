"""Kernels for hashing, counting and Dirichlet estimates."""

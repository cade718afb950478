"""Solve many small ridge regressions, for which LAPACK's inverse is several times slower."""

import numpy as np

from .._jit.cache import jit_kernel


@jit_kernel
def _eliminate_rows(systems: np.ndarray, solutions: np.ndarray, variances: np.ndarray) -> None:
    """Factor each augmented system as LDLᵀ, overwriting its lower triangle with L⁻¹."""
    size = systems.shape[1]
    for index in range(len(systems)):
        for k in range(size):
            pivot_row = systems[index, k]
            inverse, pivot_row[k] = 1 / pivot_row[k], 1.0
            for i in range(k + 1, size):
                row = systems[index, i]
                factor, row[k] = row[k] * inverse, 0.0
                for j in range(size + 1):
                    row[j] -= factor * pivot_row[j]
            for j in range(k + 1):
                solutions[index, j] += pivot_row[j] * pivot_row[size] * inverse
                variances[index, j] += pivot_row[j] ** 2 * inverse


def solve_ridge_systems(
    hessians: np.ndarray, penalties: np.ndarray, right_sides: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Solve (H + diag(penalty)) x = b for each positive semidefinite H of `hessians`.

    Return the solutions, and the diagonal of each inverse.
    """
    systems = np.concatenate([hessians, right_sides[..., None]], axis=-1, dtype=np.float64)
    size = hessians.shape[-1]
    np.einsum("...ii->...i", systems[..., :size])[...] += penalties
    solutions, variances = np.zeros((2, right_sides.size // size, size))
    _eliminate_rows(systems.reshape(-1, size, size + 1), solutions, variances)
    return solutions.reshape(right_sides.shape), variances.reshape(right_sides.shape)

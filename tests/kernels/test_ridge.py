"""The ridge solver, against LAPACK's inverse."""

import numpy as np
import pytest

from infobits._kernels.ridge import solve_ridge_systems


@pytest.mark.parametrize("size", [1, 2, 37, 150])
@pytest.mark.parametrize("batch", [(1,), (4, 3)])
def test_solutions_and_variances_match_the_inverse(size, batch):
    rng = np.random.default_rng(size)
    design = rng.normal(size=(*batch, size, size // 2 + 1))
    hessians, right_sides = design @ design.mT, rng.normal(size=(*batch, size))
    penalties = 10.0 ** rng.uniform(-3, 9, (batch[-1], size))
    inverse = np.linalg.inv(hessians + penalties[..., None] * np.eye(size))
    solutions, variances = solve_ridge_systems(hessians, penalties, right_sides)
    np.testing.assert_allclose(solutions, np.matvec(inverse, right_sides), rtol=1e-7, atol=1e-14)
    np.testing.assert_allclose(variances, np.einsum("...ii->...i", inverse), rtol=1e-9)

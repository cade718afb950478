"""Cubic B-spline bases."""

import numpy as np

from .._jit.cache import jit_kernel


@jit_kernel
def fill_spline_basis(
    values: np.ndarray, intervals: np.ndarray, knots: np.ndarray, out: np.ndarray
) -> None:
    """Write the four nonzero basis functions at each value into its column of a zeroed `out`.

    `knots` repeats each end three more times, and `intervals` counts from the first distinct knot.
    """
    for column in range(len(values)):
        value, first = values[column], intervals[column]
        out[first, column] = 1.0
        for degree in range(1, 4):  # the Cox-de Boor recursion
            carry = 0.0
            for j in range(degree):
                low, high = knots[first + 4 + j - degree], knots[first + 4 + j]
                ratio = out[first + j, column] / (high - low)
                out[first + j, column] = carry + (high - value) * ratio
                carry = (value - low) * ratio
            out[first + degree, column] = carry

"""Passes over a message of unsigned codes. Every code must be an index into the table."""

import numpy as np

from ..._jit.cache import jit_kernel


@jit_kernel
def gather_values(codes: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    """Write `table[codes]` to `out`."""
    for i in range(len(codes)):
        out[i] = table[codes[i]]


@jit_kernel
def sum_gathered_values(codes: np.ndarray, table: np.ndarray) -> int:
    """Return `table[codes].sum()`."""
    total = 0
    for i in range(len(codes)):
        total += table[codes[i]]
    return total

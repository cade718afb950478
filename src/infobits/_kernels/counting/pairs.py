"""Count pairs of integer codes."""

import numpy as np

from ..._jit.cache import jit_kernel
from .margins import Cells


@jit_kernel
def add_pairs(first: np.ndarray, second: np.ndarray, table: np.ndarray) -> None:
    """Add 1 to `table[first[i], second[i]]` for each i. The codes must lie within its shape."""
    for i in range(len(first)):
        table[np.uint64(first[i]), np.uint64(second[i])] += 1


@jit_kernel
def extract_cells(table: np.ndarray, out_cells: Cells, out_masses: np.ndarray) -> None:
    """List the nonzero cells of a table with axes (z, y, x). The outputs have one spare entry."""
    count = 0
    for z in range(table.shape[0]):
        for y in range(table.shape[1]):
            for x in range(table.shape[2]):  # without a branch, which sparse tables mispredict
                out_cells[0][count], out_cells[1][count], out_cells[2][count] = z, x, y
                out_masses[count] = table[z, y, x]
                count += table[z, y, x] != 0


@jit_kernel
def _map_codes(codes: np.ndarray, mapping: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(codes)):
        out[i] = mapping[np.uint32(codes[i])]


def map_codes(codes: np.ndarray, mapping: np.ndarray) -> np.ndarray:
    """Return `mapping[codes]` as int32. Unlike NumPy, this does not copy the codes to int64."""
    out = np.empty(len(codes), np.int32)
    _map_codes(codes.astype(np.int32, copy=False), mapping.astype(np.int64, copy=False), out)
    return out

"""Margins of sparse contingency tables, and the merging of their bins."""

import math

import numpy as np

from ..._jit.cache import jit_helper, jit_kernel
from .hash_table import GOLDEN_RATIO

type Cells = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The z, x and y codes of the nonempty cells of a table. Cells of one z are adjacent."""

type CellWeights = tuple[np.ndarray, np.ndarray]
"""The total weight of each cell, and the total squared weight, which is empty for counts."""

type ArrayPair = tuple[np.ndarray, np.ndarray]

ROW, COLUMN, STRATUM, IS_FIRST_IN_ROW, IS_FIRST_IN_COLUMN = range(5)
"""The rows of a margins array, which has a column for each cell."""


@jit_helper
def find_stratum_stop(z: np.ndarray, start: int) -> int:
    """Return the index after the last cell of the stratum that begins at `start`."""
    stop = start + 1
    while stop < len(z) and z[stop] == z[start]:
        stop += 1
    return stop


@jit_helper
def fill_margins(cells: Cells, values: np.ndarray, sums: np.ndarray, out: np.ndarray) -> None:
    """Write the row, column and stratum totals of `values` for each cell to the margins `out`.

    `sums` has two rows and a column for each code of x or y. It is all zero on entry and on exit.
    """
    z, x, y = cells
    start = 0
    while start < len(z):
        stop, total = find_stratum_stop(z, start), 0.0
        for i in range(start, stop):
            sums[0, x[i]] += values[i]
            sums[1, y[i]] += values[i]
            total += values[i]
        for i in range(start, stop):
            out[ROW, i], out[COLUMN, i], out[STRATUM, i] = sums[0, x[i]], sums[1, y[i]], total
        for i in range(start, stop):
            out[IS_FIRST_IN_ROW, i] = sums[0, x[i]] != 0
            out[IS_FIRST_IN_COLUMN, i] = sums[1, y[i]] != 0
            sums[0, x[i]] = sums[1, y[i]] = 0.0
        start = stop


@jit_helper
def merge_cells(cells: Cells, weights: CellWeights, groups: ArrayPair, out: ArrayPair) -> int:
    """Map x and y through `groups`, add up the cells that coincide, and return their number.

    The cells must be sorted by z and y, and the groups of y must not decrease. `out` holds integer
    rows for z, x, y and a slot for each group of x; and float rows for the two weights.
    """
    (z, x, y), (masses, squares), (codes, values) = cells, weights, out
    out_z, out_x, out_y, slots = codes[0], codes[1], codes[2], codes[3]
    count = run_start = 0
    for i in range(len(z)):
        x_group, y_group = groups[0][x[i]], groups[1][y[i]]
        if count and (out_z[count - 1] != z[i] or out_y[count - 1] != y_group):
            run_start = count
        slot = slots[x_group]
        if not (run_start <= slot < count and out_x[slot] == x_group):
            slot = slots[x_group] = count
            out_z[slot], out_x[slot], out_y[slot] = z[i], x_group, y_group
            values[0, slot] = values[1, slot] = 0.0
            count += 1
        values[0, slot] += masses[i]
        if len(squares):
            values[1, slot] += squares[i]
    return count


merge_cells_kernel = jit_kernel(merge_cells)


@jit_helper
def append_term(
    terms: np.ndarray, count: int, cache: np.ndarray, key: tuple[float, float], multiplicity: float
) -> int:
    """Add the column (*key, multiplicity) to the first `count` of `terms`; return their number.

    A direct-mapped `cache`, whose initial contents do not matter, merges most repeated keys.
    """
    word = np.float64(key[0] * math.pi + key[1]).view(np.uint64)
    word = (word ^ (word >> np.uint64(32))) * GOLDEN_RATIO
    slot = (word >> np.uint64(40)) & np.uint64(len(cache) - 1)
    index = cache[slot]
    if 0 <= index < count and terms[0, index] == key[0] and terms[1, index] == key[1]:
        terms[2, index] += multiplicity
        return count
    terms[0, count], terms[1, count], terms[2, count] = key[0], key[1], multiplicity
    cache[slot] = count
    return count + 1
